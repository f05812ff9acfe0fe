"""The exact dependencies that leave a coefficient undefined."""

import numpy as np
import pandas as pd

from lmsel.models.fit import Fit, check_fit
from lmsel.printing import significant

_NEGLIGIBLE_SHARE = 1e-9
_SHOWN_PARTS = 8


def alias(fit: Fit) -> pd.DataFrame:
    """Write each aliased column as a combination of the columns that were kept.

    Parameters
    ----------
    fit : Fit
        A fitted model.

    Returns
    -------
    DataFrame
        R's ``alias(fit)$Complete``: a row for each aliased column, and a column for each kept one.
        It has no rows if nothing is aliased.

    Examples
    --------
    >>> from lmsel import alias, datasets, lm
    >>> alias(lm("y ~ bmi + tc + ldl + I(tc - 2 * ldl)", datasets.load("diabetes"))).round(9)
                     (Intercept)  bmi   tc  ldl
    I(tc - 2 * ldl)          0.0  0.0  1.0 -2.0
    """
    design = check_fit(fit).design
    if fit.rank == design.width:
        return pd.DataFrame(columns=design.names, dtype=float)
    triangle = design.triangle
    kept, aliased, multiples = triangle.independent, triangle.aliased, triangle.multiples.T.copy()
    shares = np.abs(multiples) * triangle.norms[kept]
    # The mean of a column far from zero must not make its true partners look like rounding noise.
    largest = shares[:, int(design.intercept) :].max(axis=1, keepdims=True, initial=0)
    floor = np.maximum(_NEGLIGIBLE_SHARE * largest, 1e-13 * triangle.norms[aliased, None])
    multiples[shares <= floor] = 0
    return pd.DataFrame(multiples, design.names[aliased], design.names[kept], copy=False)


def dependency_text(name: str, multiples: pd.Series) -> str:
    """Spell one row of `alias` as an equation."""
    used = multiples[multiples != 0]
    if len(used) > _SHOWN_PARTS:
        return f"{name} = a combination of {len(used):,} columns"
    right = ""
    for column, multiple in used.items():
        size = significant(abs(multiple), 6)
        part = size if column == "(Intercept)" else f"{size} * {column}".removeprefix("1 * ")
        right += f" {'-' if multiple < 0 else '+'} {part}"
    return f"{name} ={right.removeprefix(' +') or ' 0'}"
