"""Polynomial bases and interpolation."""

import copy
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.interpolate import BarycentricInterpolator

from lmsel.errors import LmselError, check_count, check_flag
from lmsel.formula.table import as_array, read_column
from lmsel.formula.transforms import Transform
from lmsel.formula.values import PER_ROW, Matrix, check_cells, numeric, numeric_column
from lmsel.labels import labels
from lmsel.numerics.arrays import Floats

MAX_COLUMNS = 1_000
MAX_POINTS = 10_000


class Orthogonal:
    """Polynomials of degree 1 to `degree` that are orthonormal on the points `x`.

    The Arnoldi process with reorthogonalisation keeps them accurate up to degree n - 1, long
    after a QR factorisation of the raw powers has lost every digit. With `counts`, each point,
    which must then be finite, stands for that many rows.
    """

    def __init__(self, x: Floats, degree: int, counts: Floats | None = None) -> None:
        finite = np.isfinite(x)
        self.x = x = x.copy() if finite.all() else x[finite]
        is_varied = len(set(x[: 8 * degree].tolist())) > degree  # seldom is a sort needed
        if not is_varied and (distinct := len(np.unique(x))) <= degree:
            raise LmselError(
                f"Degree {degree} needs more than the {distinct} distinct values here."
            )
        self.centre = x.sum() / len(x)
        points = x - self.centre
        self.scale = np.abs(points).max()
        points /= self.scale
        self.recurrence = np.zeros((degree + 1, degree))
        basis = np.empty((len(x), degree + 1), order="F")
        self.constant = float(len(x) if counts is None else counts.sum()) ** -0.5
        basis[:, 0] = self.constant if counts is None else self.constant * np.sqrt(counts)
        for k in range(1, degree + 1):
            column, earlier = points * basis[:, k - 1], basis[:, :k]
            column -= earlier.dot(overlap := column.dot(earlier))
            column -= earlier.dot(remainder := column.dot(earlier))
            self.recurrence[:k, k - 1] = overlap + remainder
            self.recurrence[k, k - 1] = length = math.sqrt(column.dot(column))
            basis[:, k] = column / length
        self.basis = basis[:, 1:] if counts is None else basis[:, 1:] / np.sqrt(counts)[:, None]

    def __call__(self, x: Floats) -> Floats:
        if np.array_equal(x, self.x):
            return self.basis
        values = self._replay(x)
        if self._drifts:
            order = np.argsort(self.x)
            nearest = order[np.searchsorted(self.x, x, sorter=order).clip(max=len(order) - 1)]
            seen = self.x[nearest] == x
            values[seen] = self.basis[nearest[seen]]
        return values

    def without_rows(self) -> Orthogonal:
        """Keep only the recurrence, unless it needs the points to be accurate at them."""
        bare = copy.copy(self)
        if not self._drifts:
            bare.x, bare.basis, bare._drifts = self.x[:0].copy(), self.basis[:0].copy(), False
        return bare

    def _replay(self, x: Floats) -> Floats:
        points = (x - self.centre) / self.scale
        basis = np.empty((len(x), len(self.recurrence)), order="F")
        basis[:, 0] = self.constant
        for k, step in enumerate(self.recurrence.T, start=1):
            basis[:, k] = (points * basis[:, k - 1] - basis[:, :k] @ step[:k]) / step[k]
        # Infinity stays infinity, so that it is reported and not dropped as missing.
        basis[np.isinf(x)] = np.inf
        return basis[:, 1:]

    @cached_property
    def _drifts(self) -> bool:
        """At high degree the recurrence loses digits at the very points that it came from."""
        ends = [self.x.argmin(), self.x.argmax()]
        return bool(np.abs(self._replay(self.x[ends]) - self.basis[ends]).max() > 1e-14)


@dataclass(frozen=True)
class Poly(Transform):
    """All products of one-variable polynomials up to a total degree."""

    degree: int
    bases: tuple[Orthogonal, ...] | None
    adaptive: bool = True
    keeps_span = True

    def without_rows(self) -> Poly:
        return replace(self, bases=self.bases and tuple(each.without_rows() for each in self.bases))

    def __call__(self, *columns: Any) -> Matrix:
        points = _variables(columns)
        check_cells(len(points[0]), _width(self.degree, len(points)))
        if self.bases is None:
            powers = np.arange(1.0, self.degree + 1)[:, None]
            parts = [(x**powers).T for x in points]
        else:
            parts = [basis(x) for basis, x in zip(self.bases, points, strict=True)]
        if len(parts) == 1:
            return Matrix(parts[0], Matrix.numbered(parts[0]).names, raw_powers=self.bases is None)
        choices = itertools.combinations_with_replacement(range(len(parts) + 1), self.degree)
        counts = [tuple(map(choice.count, range(len(parts)))) for choice in choices]
        exponents = sorted(filter(any, counts), key=lambda powers: powers[::-1])
        products = [
            math.prod(part[:, k - 1] for part, k in zip(parts, powers, strict=True) if k)
            for powers in exponents
        ]
        names = tuple(".".join(map(str, powers)) for powers in exponents)
        return Matrix(np.array(products).T, names)


def learn_poly(x: Any, *others: Any, degree: Any = 1, raw: Any = False) -> Poly:
    """R's ``poly``: a lone constant after the columns is the degree."""
    if others and not isinstance(others[-1], PER_ROW):
        degree, others = others[-1], others[:-1]
    degree = check_count("degree", degree)
    points = _variables((x, *others))
    if degree > MAX_COLUMNS or _width(degree, len(points)) > MAX_COLUMNS:
        raise LmselError(f"The polynomial has more columns than the limit of {MAX_COLUMNS:,}.")
    check_cells(len(points[0]), _width(degree, len(points)))
    if check_flag("raw", raw):
        return Poly(degree, None, adaptive=False)
    return Poly(degree, tuple(Orthogonal(x, degree) for x in points))


def _width(degree: int, variables: int) -> int:
    return math.comb(degree + variables, degree) - 1


def _variables(columns: tuple[Any, ...]) -> list[Floats]:
    if len(columns) == 1 and isinstance(columns[0], Matrix):
        return list(columns[0].values.T)
    return [numeric_column(column) for column in columns]


def _points(values: ArrayLike, name: str) -> Floats:
    if as_array(values, name).ndim != 1:
        raise LmselError(f"{name} must be a one-dimensional sequence of numbers.")
    points = numeric(read_column(pd.Series(values).array, name))
    if np.isinf(points).any():
        raise LmselError(f"{name} is infinite at position {np.isinf(points).argmax()}.")
    return points


def poly(x: ArrayLike, degree: int = 1, raw: bool = False) -> pd.DataFrame:
    """Give a polynomial basis of `x`, without the constant.

    Parameters
    ----------
    x
        The points. A missing value gives a row of NaN.
    degree
        The highest degree; for orthogonal polynomials, less than the number of distinct points.
    raw
        Give the plain powers, in place of polynomials that are orthonormal on `x`.

    Returns
    -------
    pandas.DataFrame
        One column for each degree, on the index of `x` if it has one.

    Examples
    --------
    >>> from lmsel import poly
    >>> poly([1, 2, 4], 2).round(3)
           1      2
    0 -0.617  0.535
    1 -0.154 -0.802
    2  0.772  0.267
    """
    points = _points(x, "x")
    basis = learn_poly(points, degree=degree, raw=raw)(points)
    index = x.index if isinstance(x, pd.Series) else None
    return pd.DataFrame(basis.values, index=index, columns=labels(basis.names), copy=False)


def lagrange(x: ArrayLike, y: ArrayLike) -> Callable[[ArrayLike], Floats]:
    """Give the polynomial of least degree through the points, as a function.

    Parameters
    ----------
    x, y
        The points' coordinates. The values of `x` must be distinct.

    Examples
    --------
    >>> from lmsel import lagrange
    >>> parabola = lagrange([0, 1, 2], [0, 1, 4])
    >>> parabola([3, 4]).round(9)
    array([ 9., 16.])
    """
    nodes, heights = _points(x, "x"), _points(y, "y")
    if len(nodes) != len(heights) or not len(nodes):
        raise LmselError(
            f"x has {len(nodes)} values and y {len(heights)}; both need one per point."
        )
    if len(nodes) > MAX_POINTS:
        raise LmselError(f"There are more points than the limit of {MAX_POINTS:,}.")
    if np.isnan(nodes + heights).any():
        raise LmselError(f"The point at position {np.isnan(nodes + heights).argmax()} is missing.")
    distinct, counts = np.unique(nodes, return_counts=True)
    if counts.max() > 1:
        raise LmselError(f"x = {distinct[counts.argmax()]:g} appears twice, so no polynomial fits.")
    return BarycentricInterpolator(nodes, heights, rng=0)  # type: ignore[return-value]
