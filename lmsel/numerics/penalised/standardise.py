"""The coordinates in which penalties are measured: columns of variance one, terms orthonormal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.threads import threaded_map
from lmsel.numerics.triangle import NOISE, lengths

_BLOCK_CELLS = 2**16


class ColumnGroup(NamedTuple):
    """A term's columns, and those of the terms that are projected out of it.

    `everywhere` gives a constant, the margins and then the term's own columns on every combination
    of their factors' levels, seen or not.
    """

    own: Ints
    margins: Ints
    everywhere: Callable[[], Floats] | None


@dataclass(frozen=True)
class Basis:
    """Standardised columns, and the way back to coefficients of the original ones.

    ``columns[j]`` has norm one, or is zero where the data has nothing left to offer: a constant
    column, or the dimensions that a rank-deficient group lacks. With an intercept, which comes
    first, the others are orthogonal to it.
    """

    columns: Floats
    means: Floats
    spreads: Floats
    rotations: list[tuple[Ints, Ints, Floats]]

    def restore(self, path: Floats) -> Floats:
        """Turn each row of coefficients of `columns` into coefficients of the original columns."""
        coefs = path.copy()
        for own, _, _ in self.rotations:
            coefs[:, own] = 0
        for own, sources, rotation in self.rotations:
            coefs[:, sources] += path[:, own] @ rotation
        coefs /= self.spreads
        coefs[:, 0] -= coefs @ self.means
        return coefs


def standardise(
    source: Floats,
    root: Floats,
    *,
    intercept: bool,
    groups: Sequence[ColumnGroup],
) -> Basis:
    """Centre, scale and orthonormalise the columns ``source[j]``.

    The inner product weights each row by `root` squared. A Triangle's columns serve as well as
    the data's.
    """
    count = len(source)
    columns = np.empty((count, len(root)))
    means, spreads, noise = np.zeros(count), np.ones(count), np.zeros(count)
    axis = root * source[0] if intercept else 0 * root
    length = float(np.linalg.norm(axis)) or 1.0
    axis = axis / length

    def fill(part: slice) -> None:
        block = np.multiply(source[part], root, out=columns[part])
        along = block @ axis
        linalg.blas.dger(-1.0, axis, along, a=block.T, overwrite_a=True)
        spread = lengths(block.T)
        rounding = NOISE * np.hypot(along, spread)
        varies = spread > rounding
        spread[~varies] = 1.0
        block *= (varies / spread)[:, None]
        means[part], spreads[part], noise[part] = along / length, spread, rounding / spread

    width = max(1, _BLOCK_CELLS // len(root))
    parts = [slice(first, first + width) for first in range(0, count, width)]
    list((threaded_map if len(parts) > 8 else map)(fill, parts))
    if intercept:
        columns[0], means[0], spreads[0] = axis, 0.0, length

    rotations = []
    for own, margins, everywhere in groups:
        sources = np.concatenate([margins, own])
        floor = max(noise[sources].max(), NOISE)
        rotation, null = _rotation(columns[sources], len(own), floor)
        if len(null) and everywhere:
            # The rows leave these directions open, as an empty cell of an interaction does. The
            # term is made as small as can be there, which owes nothing to the reference levels.
            cells = everywhere()
            cells = (cells[1:] - np.outer(means[sources], cells[0])) / spreads[sources, None]
            cells /= np.abs(cells).max() or 1.0
            rotation -= rotation @ cells @ linalg.pinv(null @ cells, atol=1e-9) @ null
        rotations.append((own, sources, rotation))
    rotated = [rotation @ columns[sources] for _, sources, rotation in rotations]
    for (own, _, _), block in zip(rotations, rotated, strict=True):
        columns[own] = block
    return Basis(columns, means, spreads, rotations)


def repeats(columns: Floats, weights: Floats) -> Ints:
    """Give the penalised columns that equal, but for sign, an earlier one of the same weight."""
    keys = np.abs(columns @ np.random.default_rng(0).normal(size=columns.shape[1]))
    order = np.lexsort((keys, weights))
    order = order[(weights[order] > 0) & (keys[order] > 0)]
    tied = np.concatenate([[0], np.diff(keys[order]) < 10 * NOISE, [0]])
    found = []
    for start, stop in np.flatnonzero(np.diff(tied)).reshape(-1, 2):
        first, *others = np.sort(order[start : stop + 1])
        for j in others:
            aligned = columns[j] * np.sign(columns[j] @ columns[first])
            if weights[j] == weights[first] and np.abs(aligned - columns[first]).max() < NOISE:
                found.append(j)
    return np.array(found, dtype=np.intp)


def _rotation(columns: Floats, size: int, floor: float) -> tuple[Floats, Floats]:
    """Give the combinations that are an orthonormal basis of what the last `size` columns add.

    Rows of zeros make their number up to `size`. Also give the combinations that vanish.
    """
    count = len(columns)
    triangle = np.zeros((count, count))
    triangle[: columns.shape[1]] = np.linalg.qr(columns.T, mode="r")
    residual = np.eye(count)[count - size :]
    if size < count:
        overlap = linalg.pinv(triangle[:, :-size], atol=floor) @ triangle[:, -size:]
        residual[:, :-size] = -overlap.T
    left, values, _ = np.linalg.svd(residual @ triangle.T, full_matrices=False)
    kept = values > floor * np.abs(residual).max()
    rotation = np.zeros((size, count))
    rotation[: kept.sum()] = (left[:, kept] / values[kept]).T @ residual
    left, values, _ = np.linalg.svd(triangle.T)
    return rotation, left.T[values <= floor]
