"""What tests, intervals and diagnostics share: the fits they take and the tables they give."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, warn
from lmsel.labels import labels
from lmsel.models.estimators import LikelihoodFit
from lmsel.models.fit import Fit, check_fit
from lmsel.numerics.arrays import Floats


def check_unpenalised(fit: Fit, function: str) -> None:
    """Refuse anything but a fit by least squares or maximum likelihood."""
    if not isinstance(check_fit(fit), LikelihoodFit):
        raise LmselError(
            f"{function} does not hold for a penalised fit, whose estimates are shrunk. Use "
            "confirm to refit its terms without the penalty, on rows that it has not seen."
        )


def clustered_columns(
    tests: Sequence[tuple[float, float, float]], df: Floats, name: str
) -> dict[str, Floats]:
    """Lay out results of `clustered_test`, and say why any row with degrees of freedom has none."""
    statistics, spare, p = np.transpose(tests)
    if (np.isnan(p) & (np.abs(df) > 0)).any():
        warn(
            "Where F is NaN there is no test: the groups are too few for the term, it rests on a "
            "single group, or the fit has no standard errors."
        )
    return {name: statistics, "Den Df": spare, "Pr(>F)": p}


def table(rows: pd.Index, columns: Mapping[str, Floats]) -> pd.DataFrame:
    """Give named columns as a frame of floats."""
    values = np.array(list(columns.values()), dtype=float).T
    return pd.DataFrame(values, index=rows, columns=labels(columns), copy=False)
