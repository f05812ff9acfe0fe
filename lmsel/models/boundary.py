"""Families whose best fit can lie on the edge of the valid means, and barriers for that edge."""

import functools
from dataclasses import dataclass

import numpy as np

from lmsel.models.families import Family, InverseGaussian
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Rows, View

_LEAST_GAP = 1e-7


def has_edge(family: Family) -> bool:
    """Tell whether finite coefficients can reach an invalid mean at a finite deviance."""
    if isinstance(family, InverseGaussian):
        return family.link.name == "inverse"
    return (
        family.discrete and not family.natural and family.link.name in ("log", "identity", "sqrt")
    )


def touches_edge(rows: Rows, family: Family, beta: Floats) -> bool:
    """Tell whether some mean is at the edge, as nearly as a barrier lets it come."""

    def count(block: Block) -> int:
        mu = family.link.inverse(block.X @ beta + block.offset)
        if isinstance(family, InverseGaussian):  # the edge is an infinite mean
            gaps = block.y / mu
        elif family.link.name == "log":
            gaps = 1 - mu
        else:
            gaps = np.minimum(mu, family.mean_range[1] - mu)
        return int((~(gaps > _LEAST_GAP)).sum())

    return rows.total(count) > 0


def with_barrier(rows: Rows, family: Family, amount: float) -> tuple[Rows, Family]:
    """Give the problem whose deviance has a logarithmic barrier added, for the ordinary loop.

    For counts and proportions, moving each response a little inwards adds exactly that.
    """
    if isinstance(family, InverseGaussian):
        return rows, _BarredInverseGaussian(family.link, amount=amount)
    return View(rows, functools.partial(_inward, family, amount)), family


def _inward(family: Family, amount: float, block: Block) -> Block:
    return block._replace(y=block.y + amount * family.variance_slope(block.y))


@dataclass(frozen=True)
class _BarredInverseGaussian(InverseGaussian):
    """With the inverse link: the deviance plus a little of Gamma's, which is infinite at zero."""

    amount: float = 0.0

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return ((ratio - 1) ** 2 + 2 * self.amount * (ratio - 1 - np.log(ratio))) / y

    def derivatives(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        push = self.amount * mu / y
        return (1 - y * eta) * (1 + push), y + push * mu
