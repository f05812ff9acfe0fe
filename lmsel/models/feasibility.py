"""Coefficients that give every row a valid mean, for links that do not guarantee one."""

import math
from collections.abc import Iterator

import numpy as np

from lmsel.models.families import Family
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Rows
from lmsel.numerics.cone import Cone


def feasible_starts(rows: Rows, family: Family) -> Iterator[Floats]:
    """Yield valid coefficients if there are any: a last resort, when no constant mean will do.

    Giving the offset a positive coefficient of its own turns the valid set into a cone.
    """
    with np.errstate(all="ignore"):
        bounds = np.sort(family.link.apply(np.array(family.mean_range)))
    sides = [
        (sign, bound) for sign, bound in zip((1, -1), bounds, strict=True) if math.isfinite(bound)
    ]
    if not sides or not family.mean_range[0] > -math.inf:
        return
    squares = rows.total(lambda b: np.append((b.X**2).sum(axis=0), b.offset @ b.offset + len(b.y)))
    scale, axes = np.sqrt(squares), np.eye(rows.width + 1)

    def constraints(block: Block) -> Floats:
        each = [sign * np.column_stack([block.X, block.offset - bound]) for sign, bound in sides]
        scaled = np.vstack([*each, axes[-1]]) / scale
        lengths = np.linalg.norm(scaled, axis=1)
        # A row of zeros is on the edge whatever the coefficients, and the caller rejects the start.
        return np.asarray(scaled[lengths > 0] / lengths[lengths > 0, None])

    cone = Cone(rows, constraints, axes, axes[-1])
    if cone.basis.shape == axes.shape:
        direction = cone.direction / scale
        yield direction[:-1] / direction[-1]
