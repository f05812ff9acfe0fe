"""Separation: a direction in which the likelihood rises for ever, so that no estimate exists.

Such a direction moves some means towards responses at an end of their range and leaves the others
alone. A converged fit has already taken those means to their responses, so the direction lies in
the null space of the remaining rows. Usually there is none, and the check ends there.
"""

import bisect
import functools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lmsel.models.families import Family
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, Rows, columns_of
from lmsel.numerics.cone import NEGLIGIBLE, Cone
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle, cholesky, gram, lengths
lazy from lmsel.models.fit import Fit

_MAX_PRUNED_TERMS = 10


class Separation:
    """The directions along which a fit's likelihood never falls, in standardised columns."""

    def __init__(self, fit: Fit, cone: Cone, to_coefficients: Floats) -> None:
        self._fit, self._cone, self._to_coefficients = fit, cone, to_coefficients
        self.count = cone.count
        """The number of rows that are fitted exactly in the limit."""

    @cached_property
    def terms(self) -> list[str]:
        """A few terms that between them separate all of those rows."""
        design, kept, cone = self._fit.design, self._fit.kept, self._cone
        edges = np.searchsorted(kept, design.layout.edges)
        axes = np.split(np.eye(len(kept)), edges)[1:-1]

        def suffice(terms: Sequence[int]) -> bool:
            others = [axes[term] for term in ranked if term not in terms]
            return not others or cone.can_do_without(np.vstack(others))

        with serial_blas:
            moving = [
                t for t, rows in enumerate(axes) if np.linalg.norm(rows @ cone.basis) > NEGLIGIBLE
            ]
            ranked = sorted(moving, key=lambda t: -np.linalg.norm(axes[t] @ cone.direction))
            size = bisect.bisect_left(range(len(ranked)), True, key=lambda k: suffice(ranked[:k]))
            chosen = ranked[:size]
            for term in reversed(chosen[:-1]) if size <= _MAX_PRUNED_TERMS else ():
                if suffice(fewer := [other for other in chosen if other != term]):
                    chosen = fewer
        return [design.formula.labels[term] for term in sorted(chosen)]

    @property
    def diverging(self) -> Bools:
        """Which kept columns have no finite estimate. The rows that are left determine the rest."""
        rows = self._to_coefficients / lengths(self._to_coefficients.T)[:, None]
        return np.asarray(np.linalg.norm(rows @ self._cone.basis, axis=1) > NEGLIGIBLE)

    def is_unbounded(self, position: int, sign: float) -> bool:
        """Tell whether a kept column's coefficient can run to the infinity of this sign."""
        row = self._to_coefficients[position]
        return self._cone.reaches(sign * row / lengths(row[:, None]))


def find_separation(fit: Fit) -> Separation | None:
    """Give the complete or quasi-complete separation of a maximum likelihood fit, if it has any."""
    if not fit.rank or not _infinite_ends(fit.family):
        return None
    rows, pull = columns_of(fit.design, fit.kept), functools.partial(_pull, fit)
    with serial_blas:
        null = _free_directions(rows, fit)
        if null is None or not null.shape[1]:
            return None
        centre, scale = _location_and_scale(fit.design.triangle, fit.kept, rows.intercept)

        def standardised(coefficients: Floats) -> Floats:
            result = coefficients * scale[:, None]
            result[0] += scale[0] * (centre @ coefficients)
            return result

        def constraints(block: Block) -> Floats:
            signs = pull(block)
            pulled = (block.X[signs != 0] - centre) / scale
            sizes = np.maximum(np.linalg.norm(pulled, axis=1), 1e-300)
            return np.asarray(pulled * (signs[signs != 0] / sizes)[:, None])

        basis = np.linalg.qr(standardised(null))[0]
        cone = Cone(rows, constraints, basis, standardised(fit.beta[fit.kept, None])[:, 0])
    to_coefficients = np.diag(1 / scale)
    to_coefficients[0] -= centre / scale
    return Separation(fit, cone, to_coefficients) if cone.count else None


def _infinite_ends(family: Family) -> tuple[int, ...]:
    """Give the responses that a mean reaches only at an infinite linear predictor."""
    if not family.discrete or family.link.name in ("identity", "sqrt"):
        return ()
    return (0,) if family.link.name == "log" else (0, 1)


def _pull(fit: Fit, block: Block) -> Floats:
    """Give -1 or 1 for rows whose mean has reached a response at that end, and 0 for the rest.

    The iterations stop when the deviance gains under 1e-10 of itself; the test is more lenient,
    since a row too many costs only time.
    """
    X, y, weights, offset, _ = block
    gaps = np.abs(y - fit.family.link.inverse(X @ fit.beta[fit.kept] + offset))
    reached = (gaps < 1e-3 + 2e-9 * (fit.deviance + 0.1 * fit.nobs) / weights) | (not fit.converged)
    if not reached.any():
        return np.zeros(len(y))
    return np.where(reached & np.isin(y, _infinite_ends(fit.family)), 2 * y - 1, 0)


def _free_directions(rows: Rows, fit: Fit) -> Floats | None:
    """Give the null space of the rows that hold their means in place, or None if plainly empty."""

    def held(block: Block) -> Block:
        return block._replace(weights=(_pull(fit, block) == 0).astype(float))

    head = held(rows.first_block)
    if len(head.y) == rows.nobs and head.weights.all():
        return None
    if cholesky(gram(head.X * head.weights[:, None]), 1e10) is not None:
        return None
    count = rows.total(lambda block: int(held(block).weights.sum()))
    if count == rows.nobs:
        return None
    return Triangle.of(rows, held).dependencies if count else np.eye(rows.width)


def _location_and_scale(triangle: Triangle, kept: Ints, intercept: bool) -> tuple[Floats, Floats]:
    """Give each column's mean, if an intercept can absorb it, and its spread about that."""
    R = triangle.R[:, kept]
    if not intercept:
        return np.zeros(len(kept)), lengths(R)
    spreads = lengths(R[1:, 1:]) / abs(R[0, 0])
    return np.append(0, R[0, 1:] / R[0, 0]), np.append(1, spreads)
