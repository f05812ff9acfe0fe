"""The summary of a fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmsel.models.significance import reference_df, two_sided_p

if TYPE_CHECKING:
    from lmsel.models.fit import Fit


class Summary:
    """A fit's coefficient table and statistics."""

    def __init__(self, fit: "Fit") -> None:
        self.fit = fit
        estimates, errors = fit.coef.to_numpy(), fit.se.to_numpy()
        with np.errstate(all="ignore"):
            statistics = estimates / errors
        letter = "z" if fit.family.fixed_dispersion else "t"
        heading = "naive p" if fit.selected else f"Pr(>|{letter}|)"
        self.coefficients = pd.DataFrame(
            np.column_stack(
                [estimates, errors, statistics, two_sided_p(statistics, reference_df(fit))]
            )[fit.kept],
            index=fit.design.names[fit.kept],
            columns=["Estimate", "Std. Error", f"{letter} value", heading],
        )

    def __repr__(self) -> str:
        return f"{self.fit.formula}\n\n{self.coefficients.to_string()}"
