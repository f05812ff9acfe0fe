"""Least squares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from lmsel.formula.design import Design
from lmsel.models.families import Family, gaussian
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure, Refit, Refitter, Split
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.refinement import Solution, accurate_residuals, least_squares
from lmsel.numerics.triangle import gram, inflation_of

_GAUSSIAN = gaussian()

LEAST_REMAINDER = 1e-5
"""Deletion formulas divide by what a direction keeps of its information. Below this, refit."""


@dataclass(frozen=True)
class LeastSquares(Procedure):
    """Fit the design's terms by least squares, as `lm` or as a Gaussian `glm`."""

    as_glm: bool = False

    @property
    def family(self) -> Family:
        return _GAUSSIAN

    def __call__(self, design: Design) -> LinearFit:
        return LinearFit(design, self)

    def refitter(self, design: Design, known: Fit | None = None) -> Refitter:
        return _Downdater(known or self(design)) if design.fixed_span else super().refitter(design)


class LinearFit(Fit):
    """A least-squares fit, which all follows from the design's triangle."""

    estimator: LeastSquares

    @property
    def is_glm(self) -> bool:  # type: ignore[override]
        return self.estimator.as_glm

    @cached_property
    def _solution(self) -> Solution:
        return least_squares(self.design, self.design.triangle, self.design.layout.powers)

    @property
    def beta(self) -> Floats:
        return self._solution.beta

    @property
    def kept(self) -> Ints:
        return self.design.triangle.independent

    @property
    def covariance_root(self) -> Floats:
        return self.design.triangle.inverse

    @property
    def deviance(self) -> float:
        return self._solution.rss

    @property
    def null_deviance(self) -> float:
        effects = self.design.triangle.R[int(self.design.intercept) :, -1]
        return float(effects @ effects)

    def residual_function(self, type: str) -> Callable[[Block], Floats]:
        (beta, low, _), powers = self._solution, self.design.layout.powers
        if low is None:
            return super().residual_function(type)

        def residuals(block: Block) -> Floats:
            errors = accurate_residuals(block, (beta, low), powers)
            return errors if type in ("response", "working") else errors * np.sqrt(block.weights)

        return residuals


class _Downdater(Refitter):
    """Refit by taking the held-out rows out of the full fit, without reading the others."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit.estimator, fit.design)
        self.fit = fit

    @cached_property
    def _small(self) -> Floats:
        return self._whiten(self.design.first_block)

    def _whiten(self, block: Block) -> Floats:
        residuals = self.fit.residual_function("pearson")(block)
        return np.column_stack([self.fit.whitening_function()(block), residuals])

    def __call__(self, split: Split) -> Refit:
        design, fit = self.design, self.fit
        if split.train is not None or not fit.rank:
            return super().__call__(split)
        if design.is_small:
            products = gram(self._small[split.test])
        else:
            held_out = design.at(design.sample.rows[split.test])
            products = held_out.total(lambda block: gram(self._whiten(block)))
        R, failed = lapack.dpotrf(np.eye(fit.rank) - products[:-1, :-1])
        if failed or inflation_of(R) * LEAST_REMAINDER > 1:
            return super().__call__(split)  # the fold takes a level or a direction with it
        beta = fit.beta.copy()
        beta[fit.kept] -= fit.covariance_root @ lapack.dpotrs(R, products[:-1, -1])[0]
        return Refit(design, beta, fit.family)
