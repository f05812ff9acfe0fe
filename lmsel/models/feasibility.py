"""Coefficients that give every row a valid mean, for links that do not guarantee one."""

import math
from collections.abc import Iterator

import numpy as np

from lmsel.likelihoods.likelihood import Likelihood
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks
from lmsel.numerics.cone import Cone
from lmsel.numerics.triangle import Triangle


def valid_starts(rows: Blocks, likelihood: Likelihood) -> Iterator[Floats]:
    """Yield coefficients that put the mean response in every row, or on one side of all offsets."""
    weight, total, offsets = rows.total(
        lambda b: (b.weights.sum(), b.weights @ b.y, [b.offset.min(), b.offset.max()])
    )
    level = likelihood.start(np.array(total / weight), np.array(weight))
    ones = Triangle.of(rows, lambda b: b._replace(y=np.ones_like(b.y), offset=np.zeros_like(b.y)))
    for offset in dict.fromkeys([max(offsets), min(offsets)]):
        yield ones.coefficients * (level - float(offset))
    yield from feasible_starts(rows, likelihood)


def feasible_starts(rows: Blocks, likelihood: Likelihood) -> Iterator[Floats]:
    """Yield valid coefficients if there are any: a last resort, when no constant mean will do.

    Giving the offset a positive coefficient of its own turns the valid set into a cone.
    """
    bounds = zip((1, -1), likelihood.eta_range, strict=True)
    if not (sides := [(sign, bound) for sign, bound in bounds if math.isfinite(bound)]):
        return
    squares = rows.total(
        lambda b: np.append((b.X.dense**2).sum(axis=0), b.offset @ b.offset + len(b.y))
    )
    scale, axes = np.sqrt(squares), np.eye(rows.width + 1)

    def constraints(block: Block) -> Floats:
        X, offset = block.X.dense, block.offset
        each = [sign * np.column_stack([X, offset - bound]) for sign, bound in sides]
        scaled = np.vstack([*each, axes[-1]]) / scale
        lengths = np.linalg.norm(scaled, axis=1)
        # A row of zeros is on the edge whatever the coefficients, and the caller rejects the start.
        return np.asarray(scaled[lengths > 0] / lengths[lengths > 0, None])

    cone = Cone(rows, constraints, axes, axes[-1])
    if cone.basis.shape == axes.shape:
        direction = cone.direction / scale
        yield direction[:-1] / direction[-1]
