"""Bare coefficients, as resampling needs them, and the null model that fits are measured by."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.newton import Optimum, maximise_at
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block


class Estimate(NamedTuple):
    """Coefficients for a design's columns, zero where aliased: one vector, or a row for each fit.

    There is one likelihood for all the fits, unless each has its own parameters.
    """

    design: Design
    beta: Floats
    likelihoods: Sequence[Likelihood]
    separated: bool = False

    @classmethod
    def stacked(cls, design: Design, optima: Sequence[Optimum]) -> Estimate:
        """Gather several fits."""
        likelihoods = [optimum.likelihood for optimum in optima]
        beta = np.array([optimum.beta for optimum in optima])
        return cls(design, beta, likelihoods if likelihoods[0].estimated else likelihoods[:1])

    def means(self, block: Block) -> Floats:
        """Predict a block."""
        return self.likelihoods[0].mean(block.eta(self.beta))

    def predict(self, whole: Design, rows: Ints) -> Floats:
        """Predict some of the rows of the design that was resampled, or say why one cannot be."""
        if self.design is whole and whole.is_small:
            means = self.likelihoods[0].mean(whole.first_block.eta(self.beta)[rows])
        else:
            means = self.design.at(whole.local.positions[rows]).per_row(self.means)
        if not math.isfinite(means.sum()):
            self.design.at(whole.local.positions[rows]).check_defined()
            if np.isnan(means).any():
                raise LmselError(
                    f"Held out, {whole.local.name(rows[np.isnan(means).argmax()])} gets a linear "
                    f"predictor that stands for no mean under {self.likelihoods[0]!r}. Choose a "
                    "link, such as the log, that gives a mean everywhere."
                )
        return means


def null_deviance(design: Design, likelihood: Likelihood) -> float:
    """Give the deviance of the model with only the design's intercept and offset."""
    if likelihood.least_squares:
        effects = design.triangle.R[int(design.intercept) :, -1]
        return float(effects @ effects)
    null = design.with_terms(())
    if design.formula.offsets or not design.intercept:
        deviance = maximise_at(null, likelihood).deviance
        return deviance if math.isfinite(deviance) else math.nan
    total, ends = null.total(
        lambda block: (block.weights @ block.y, [block.y.min(), block.y.max()])
    )
    if min(ends) == max(ends):
        return 0.0
    mean = np.array(total / design.total_weight)
    return null.total(lambda b: float(b.weights @ likelihood.deviances(b.y, mean)))
