"""Separation: a direction in which the likelihood rises for ever, so that no estimate exists.

Such a direction moves some means towards responses at an end of their range and leaves the others
alone. A converged fit has already taken those means to their responses, so the direction lies in
the null space of the remaining rows. Usually there is none, and the check ends there.
"""

import bisect
import functools
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import counted, listing
from lmsel.models.newton import Optimum
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, Blocks, columns_of
from lmsel.numerics.cone import NEGLIGIBLE, Cone
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle, cholesky, lengths

_MAX_PRUNED_TERMS = 10


class Separation:
    """The directions along which a fit's likelihood never falls, in standardised columns."""

    def __init__(self, design: Design, kept: Ints, cone: Cone, to_coefficients: Floats) -> None:
        self._design, self._kept = design, kept
        self._cone, self._to_coefficients = cone, to_coefficients
        self.count = cone.count
        """The number of rows that are fitted exactly in the limit."""

    @cached_property
    def terms(self) -> list[str]:
        """A few terms that between them separate all of those rows."""
        design, kept, cone = self._design, self._kept, self._cone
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
    def description(self) -> str:
        nobs = self._design.nobs
        return (
            f"{'Complete' if self.count == nobs else 'Quasi-complete'} separation by "
            f"{listing(self.terms) or 'the intercept'}: the response is predicted exactly in "
            f"{self.count:,} of {counted(nobs, 'row')}, so some estimates are infinite. Their "
            "printed values show only where the iterations stopped, and they have no standard "
            "errors. Use confint and drop1 for inference, or merge levels, drop terms or fit ridge."
        )

    @property
    def diverging(self) -> Bools:
        """Which kept columns have no finite estimate. The rows that are left determine the rest."""
        rows = self._to_coefficients / lengths(self._to_coefficients.T)[:, None]
        return np.asarray(np.linalg.norm(rows @ self._cone.basis, axis=1) > NEGLIGIBLE)

    def is_unbounded(self, position: int, sign: float) -> bool:
        """Tell whether a kept column's coefficient can run to the infinity of this sign."""
        row = self._to_coefficients[position]
        return self._cone.reaches(sign * row / lengths(row[:, None]))


def find_separation(design: Design, kept: Ints, optimum: Optimum) -> Separation | None:
    """Give the complete or quasi-complete separation of a maximum likelihood fit, if it has any."""
    if not len(kept) or not optimum.likelihood.unreachable:
        return None
    optimum = optimum._replace(beta=optimum.beta[kept])
    rows, pull = columns_of(design, kept), functools.partial(_pull, optimum, design.nobs)
    with serial_blas:
        null = _free_directions(rows, pull)
        if null is None or not null.shape[1]:
            return None
        centre, scale = _location_and_scale(design.triangle, kept, rows.intercept)

        def standardised(coefficients: Floats) -> Floats:
            result = coefficients * scale[:, None]
            result[0] += scale[0] * (centre @ coefficients)
            return result

        def constraints(block: Block) -> Floats:
            signs = pull(block)
            pulled = (block.X.dense[signs != 0] - centre) / scale
            sizes = np.maximum(np.linalg.norm(pulled, axis=1), 1e-300)
            return np.asarray(pulled * (signs[signs != 0] / sizes)[:, None])

        basis = np.linalg.qr(standardised(null))[0]
        cone = Cone(rows, constraints, basis, standardised(optimum.beta[:, None])[:, 0])
    to_coefficients = np.diag(1 / scale)
    to_coefficients[0] -= centre / scale
    return Separation(design, kept, cone, to_coefficients) if cone.count else None


def _pull(optimum: Optimum, nobs: int, block: Block) -> Floats:
    """Give -1 or 1 for rows whose mean has reached a response at that end, and 0 for the rest.

    The iterations stop when the deviance gains under 1e-10 of itself; the test is more lenient,
    since a row too many costs only time.
    """
    y, likelihood = block.y, optimum.likelihood
    gaps = np.abs(y - likelihood.mean(block.eta(optimum.beta)))
    margin = 1e-3 + 2e-9 * (optimum.deviance + 0.1 * nobs) / block.weights
    if not (reached := (gaps < margin) | (not optimum.converged)).any():
        return np.zeros(len(y))
    ends = likelihood.unreachable.items()
    return np.where(reached, sum(sign * (y == end) for end, sign in ends), 0.0)


def _free_directions(rows: Blocks, pull: Callable[[Block], Floats]) -> Floats | None:
    """Give the null space of the rows that hold their means in place, or None if plainly empty."""

    def held(block: Block) -> Block:
        return block._replace(weights=(pull(block) == 0).astype(float))

    head = held(rows.first_block)
    if len(head.y) == rows.nobs and head.weights.all():
        return None
    if cholesky(head.X.gram(head.weights), 1e10) is not None:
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
