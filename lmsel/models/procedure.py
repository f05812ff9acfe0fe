"""A recipe from a design to a fit. All resampling reruns one, so it validates whole searches."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.numerics.arrays import Floats, Ints
lazy from lmsel.models.fit import Fit


class Split(NamedTuple):
    """Positions in a design to test on, and to train on if those are not simply the rest."""

    test: Ints
    train: Ints | None = None

    def training(self, nobs: int) -> Ints:
        return np.delete(np.arange(nobs), self.test) if self.train is None else self.train


class Refit(NamedTuple):
    """The least that predicts: coefficients for a design's columns, zero where aliased."""

    design: Design
    beta: Floats
    family: Family
    separated: bool = False

    def means(self, parent: Design, positions: Ints) -> Floats:
        """Predict some of the rows of the design that was resampled."""
        beta, inverse = self.beta, self.family.link.inverse
        if self.design is parent and parent.is_small:
            block = parent.first_block
            return inverse((block.X @ beta + block.offset)[positions])
        held_out = self.design.at(parent.sample.rows[positions])
        return held_out.per_row(lambda block: inverse(block.X @ beta + block.offset))


class Procedure(ABC):
    """An immutable recipe. It holds no rows, and gives no advice: that is for the public call."""

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @abstractmethod
    def __call__(self, design: Design) -> Fit:
        """Fit on the design's rows. A search brings its own terms."""

    def reach(self, design: Design) -> Design:
        """Give the design with every term that the procedure might use."""
        return design

    def refitter(self, design: Design, known: Fit | None = None) -> Refitter:
        """Give a function that refits on a split's training rows.

        Subclasses add shortcuts, which may start from the `known` result on all the rows.
        """
        return Refitter(self, design)


class Refitter:
    """Rerun the procedure, with transforms and levels learned from the training rows alone."""

    threaded = False
    """Whether a refit mostly runs without the interpreter's lock, so that several can overlap."""

    def __init__(self, procedure: Procedure, design: Design) -> None:
        self.procedure, self.design = procedure, design

    def __call__(self, split: Split) -> Refit:
        return self.procedure(self.design.take(split.training(self.design.nobs))).as_refit()
