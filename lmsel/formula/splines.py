"""B-spline and natural spline bases, with knots placed by R's rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from lmsel.errors import LmselError, check_count, check_flag
from lmsel.formula.polynomials import MAX_COLUMNS
from lmsel.formula.transforms import Transform, observed, vector
from lmsel.formula.values import Matrix, check_cells, numeric, numeric_column
from lmsel.numerics.arrays import Floats

MAX_DEGREE = 20


@dataclass(frozen=True)
class Spline(Transform):
    """A basis. Past the boundary a natural spline is straight; others continue their end piece."""

    knots: Floats
    mixture: Floats
    degree: int
    natural: bool
    adaptive: bool

    def __call__(self, *columns: Any) -> Matrix:
        x = numeric_column(columns[0])
        check_cells(len(x), self.mixture.shape[1])
        basis = BSpline.construct_fast(self.knots, self.mixture, self.degree)
        inside = x.clip(self.knots[0], self.knots[-1]) if self.natural else x
        values = basis(inside)
        beyond = np.abs(x - inside) > 0
        values[beyond] += (x - inside)[beyond, None] * basis(inside[beyond], nu=1)
        values[np.isinf(x)] = np.inf
        return Matrix.numbered(values)


def learn_bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Spline:
    """R's ``bs``."""
    degree = check_count("degree", degree)
    if degree > MAX_DEGREE:
        raise LmselError(f"The degree is past the limit of {MAX_DEGREE}.")
    return _learn(x, df, knots, degree, intercept, Boundary_knots, natural=False)


def learn_ns(
    x: Any, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> Spline:
    """R's ``ns``."""
    return _learn(x, df, knots, 3, intercept, Boundary_knots, natural=True)


def _learn(
    x: Any, df: Any, knots: Any, degree: int, intercept: Any, boundary: Any, *, natural: bool
) -> Spline:
    intercept = check_flag("intercept", intercept)
    learned = boundary is None or (knots is None and df is not None)
    values = observed(numeric_column(x))
    ends = np.sort(numeric((values.min(), values.max()) if boundary is None else vector(boundary)))
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise LmselError("A spline needs two distinct, finite boundary knots.")
    fewest = degree + intercept - 2 * natural
    if knots is not None:
        inner = np.sort(numeric(vector(knots)))
    else:
        count = 0 if df is None else check_count("df", df, least=fewest) - fewest
        inner = _quantile_knots(values, ends, min(count, MAX_COLUMNS))
    if len(inner) + fewest > MAX_COLUMNS:
        raise LmselError(f"The spline has more columns than the limit of {MAX_COLUMNS:,}.")
    if not ((ends[0] < inner) & (inner < ends[1])).all():
        raise LmselError(
            f"The knots must lie strictly between the boundary knots, {ends[0]:g} and {ends[1]:g}."
        )
    all_knots = np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])
    mixture = np.eye(len(inner) + degree + 1)[:, 0 if intercept else 1 :]
    if natural:
        # Keep the combinations that have no curvature at either boundary.
        curvature = BSpline(all_knots, mixture, degree)(ends, nu=2) + 0.0
        mixture = mixture @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return Spline(all_knots, np.ascontiguousarray(mixture), degree, natural, learned)


def _quantile_knots(values: Floats, ends: Floats, count: int) -> Floats:
    inside = observed(values[(ends[0] <= values) & (values <= ends[1])])
    knots: Floats = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    # Ties can put a quantile on the boundary; R then moves it an eighth of the way to the next.
    for end in ends:
        others = knots[knots != end]
        if 0 < len(others) < len(knots):
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots
