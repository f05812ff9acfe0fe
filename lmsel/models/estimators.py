"""Maximum likelihood, and least squares, which gives the same answers by faster routes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmsel.design.design import Design
from lmsel.design.splits import Split
from lmsel.errors import warn
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.candidates.scorers import NewtonScorer, Scorer
from lmsel.models.candidates.subsets import SubsetLoss
from lmsel.models.criteria import Baseline
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Estimator, Fit, Procedure, Search
from lmsel.models.leave_one_out import LEAST_REMAINDER
from lmsel.models.model import Uncertainty
from lmsel.models.newton import Optimum, maximise, maximise_among
from lmsel.models.sandwich import Covariance, robust_vcov
from lmsel.models.selective.adjustment import adjustment
from lmsel.models.selective.linearisation import check_alike
from lmsel.models.separation import Separation, find_separation
from lmsel.models.summary import Summary
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, columns_of, gram
from lmsel.numerics.refinement import Solution, accurate_residuals, least_squares
from lmsel.numerics.subsets.search import Objective
from lmsel.numerics.subsets.space import Space
from lmsel.numerics.triangle import inflation_of, invert
lazy from lmsel.numerics.subsets.least_squares import SumOfSquares, load_kernel


def estimator_for(likelihood: Likelihood, *, as_glm: bool = True) -> MaximumLikelihood:
    """Give the estimator of a likelihood. Only here are the routes of least squares chosen."""
    if likelihood.least_squares:
        return LeastSquares(likelihood, as_glm)
    return MaximumLikelihood(likelihood)


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """Fit by Newton's method, and offer searches the losses of their candidates."""

    likelihood: Likelihood
    as_glm: bool = True

    def __call__(self, design: Design, start: Floats | None = None) -> Fit:
        """Fit, perhaps from coefficients for all the design's columns."""
        likelihood = self.likelihood
        # A fit to a few of many rows is a cheap start, and if it has full rank so has the whole.
        pilot = design.thinned(max(20_000, 400 * design.width)) if start is None else None
        if pilot and len(kept := pilot.triangle.independent) == design.width:
            rough = maximise(pilot, likelihood, precision=1.0)
            if rough.converged and not rough.flat:
                start, likelihood = rough.beta, rough.likelihood
        else:
            kept = design.triangle.independent
        optimum = maximise_among(design, kept, likelihood, start)
        if not optimum.converged:
            edge = " Its optimum seems to lie on the boundary." if optimum.boundary else ""
            warn(f"The fit of {design.formula.text} did not converge.{edge} Try another link.")
        return LikelihoodFit(design, self, optimum, kept)

    def overlaps(self, design: Design) -> bool:
        return design.is_small and design.nobs * design.width**2 > 5e6

    def refit(self, fit: Fit, split: Split) -> Estimate:
        """Start from the full fit's coefficients, when that cannot change where the fit ends."""
        if fit.design.fixed_span:
            training = fit.design.with_rows(split.kept())
            optimum = maximise_among(training, fit.kept, fit.likelihood, fit.beta)
            if optimum.converged and optimum.identified:  # else the fold takes a level with it
                return LikelihoodFit(fit.design, self, optimum, fit.kept).estimate
        return super().refit(fit, split)

    def linearised(self, old: Likelihood, new: Likelihood) -> Procedure:
        check_alike(self.likelihood, old)
        return estimator_for(new)

    def solve(self, design: Design, columns: Ints) -> Optimum:
        """Fit some independent columns."""
        return maximise_among(design, columns, self.likelihood)

    def scorer(self, design: Design, model: Bools, start: Callable[[], Floats | None]) -> Scorer:
        """Give the scorer of a model's neighbours among the design's columns."""
        return NewtonScorer(design, model, self.likelihood, start())

    def subsets(self, design: Design, space: Space) -> Objective:
        """Give the objective of a search among subsets of the design's terms."""
        return SubsetLoss(space, design, self.likelihood)

    def baseline(self, design: Design, **settings: Any) -> Baseline:
        """Give what criteria need to score models that lie within the design's."""
        return Baseline(design, self.likelihood, partial(self, design), **settings)


class LikelihoodFit(Fit):
    """A fit with no penalty."""

    @cached_property
    def covariance_root(self) -> Floats:
        optimum = self.optimum._replace(beta=self.beta[self.kept])
        R = optimum.linearised(columns_of(self.design, self.kept)).R
        return invert(R[: self.rank, : self.rank])

    @property
    def se(self) -> pd.Series:
        if not self.clusters:
            return super().se
        return self.by_column(Covariance(self, None).errors, "se")

    @property
    def vcov(self) -> pd.DataFrame:
        return robust_vcov(self, None) if self.clusters else super().vcov

    @property
    def uncertainty(self) -> Uncertainty:
        return Covariance(self, None).uncertainty() if self.clusters else super().uncertainty

    @cached_property
    def separation(self) -> Separation | None:
        return find_separation(self.design, self.kept, self.optimum)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "separation"}  # closures

    def adjusted_uncertainty(self, interval: str | None, level: float) -> Uncertainty:
        return adjustment(self).uncertainty(interval, level)

    def summary(self, **options: Any) -> Summary:
        return Summary(self, **options)

    def _cautions(self) -> Iterator[str]:
        if (width := self.design.width) > self.nobs:
            yield (
                f"There are more columns ({width:,}) than rows ({self.nobs:,}), so the last ones "
                "are aliased. Consider a forward search, ridge or lasso."
            )
        yield from super()._cautions()


class LeastSquares(MaximumLikelihood):
    """All of it follows from the design's triangle."""

    def __call__(self, design: Design, start: Floats | None = None) -> Fit:
        return LinearFit(design, self)

    def overlaps(self, design: Design) -> bool:
        return False

    def refit(self, fit: Fit, split: Split) -> Estimate:
        """Take the held-out rows out of the full fit, without reading the others."""
        assert isinstance(fit, LinearFit)
        if split.left_out is not None and fit.rank and fit.design.fixed_span:
            products = fit.products_of(split.left_out)
            R, failed = lapack.dpotrf(np.eye(fit.rank) - products[:-1, :-1])
            if not failed and inflation_of(R) * LEAST_REMAINDER < 1:  # else it takes a level away
                beta = fit.beta.copy()
                beta[fit.kept] -= fit.covariance_root @ lapack.dpotrs(R, products[:-1, -1])[0]
                return Estimate(fit.design, beta, [self.likelihood])
        return self.rerun(fit.design, split).estimate

    def solve(self, design: Design, columns: Ints) -> Optimum:
        part = design.triangle.select(columns)
        return Optimum(part.coefficients, part.rss, self.likelihood).spread(columns, design.width)

    def scorer(self, design: Design, model: Bools, start: Callable[[], Floats | None]) -> Scorer:
        return Scorer(design, model, self.likelihood)

    def subsets(self, design: Design, space: Space) -> Objective:
        load_kernel()
        return SumOfSquares(space)


class LinearFit(LikelihoodFit):
    """A least-squares fit, which is solved when first asked."""

    likelihood = family = property(attrgetter("estimator.likelihood"))
    converged, boundary, separation = True, False, None

    def __init__(self, design: Design, estimator: Estimator) -> None:
        vars(self).update(design=design, estimator=estimator, search=Search(estimator))

    @cached_property
    def _solution(self) -> Solution:
        return least_squares(self.design, self.design.triangle, self.design.layout.powers)

    @cached_property
    def optimum(self) -> Optimum:  # type: ignore[override]
        return Optimum(self._solution.beta, self._solution.rss, self.likelihood)

    @cached_property
    def kept(self) -> Ints:  # type: ignore[override]
        return self.design.triangle.independent

    @cached_property
    def covariance_root(self) -> Floats:
        return self.design.triangle.inverse

    def residual_function(self, type: str) -> Callable[[Block], Floats]:
        (beta, low, _), powers = self._solution, self.design.layout.powers
        if low is None:
            return super().residual_function(type)

        def residuals(block: Block) -> Floats:
            errors = accurate_residuals(block, (beta, low), powers)
            return errors if type in ("response", "working") else errors * np.sqrt(block.weights)

        return residuals

    def products_of(self, rows: Ints) -> Floats:
        """Give some rows' cross-products of the orthonormalised columns and the residuals."""
        if self.design.is_small:
            return gram(self._whitened[rows])
        held_out = self.design.at(self.design.local.positions[rows])
        return held_out.total(lambda block: gram(self._whiten(block)))

    @cached_property
    def _whitened(self) -> Floats:
        return self._whiten(self.design.first_block)

    def _whiten(self, block: Block) -> Floats:
        residuals = self.residual_function("pearson")(block)
        return np.column_stack([self.whitening_function()(block), residuals])
