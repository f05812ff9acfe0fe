"""Reference distributions for tests and intervals, from `scipy.special`, which imports quickly."""

import math
from typing import Any

import numpy as np
from scipy import special

from lmsel.errors import check_number
from lmsel.numerics.arrays import Floats


def critical_value(level: float, df: float) -> float:
    """Give the multiple of a standard error that a two-sided interval spans."""
    return float(critical_values(level, df))


def critical_values(level: float, df: Floats | float) -> Floats:
    """Give `critical_value` for each of the degrees of freedom."""
    upper = (1 + check_number("level", level, 0, 1, ends=False)) / 2
    return np.asarray(special.ndtri(upper) if _is_normal(df) else special.stdtrit(df, upper))


def two_sided_p(statistics: Floats, df: Floats | float) -> Floats:
    """Give the p-values of t or z statistics."""
    lower = -np.abs(statistics)
    return np.asarray(2 * (special.ndtr(lower) if _is_normal(df) else special.stdtr(df, lower)))


def _is_normal(df: Floats | float) -> bool:
    return isinstance(df, float) and math.isinf(df)


def chi_squared_p(statistics: Any, df: Any) -> Floats:
    """Give upper tail probabilities, with NaN where there are no degrees of freedom."""
    return np.where(np.asarray(df) > 0, special.chdtrc(df, np.maximum(statistics, 0)), np.nan)


def f_test(change: Any, df: Any, dispersion: Any, dispersion_df: Any) -> tuple[Floats, Floats]:
    """Give the F statistics and p-values of falls in deviance."""
    with np.errstate(all="ignore"):
        statistics = np.where(np.asarray(df) > 0, np.maximum(change, 0) / df / dispersion, np.nan)
    return statistics, np.asarray(special.fdtrc(df, dispersion_df, statistics))
