"""Generalised linear models."""

import functools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmsel.errors import warn
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.irls import Optimum, maximise, reweighted
from lmsel.models.linear import LeastSquares
from lmsel.models.procedure import Procedure, Refit, Refitter, Split
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import columns_of
from lmsel.numerics.triangle import Triangle, invert


def estimator_for(family: Family, *, as_glm: bool = True) -> Procedure:
    """Give the procedure that fits a design's terms by maximum likelihood."""
    return LeastSquares(as_glm) if family.is_least_squares else MaximumLikelihood(family)


@dataclass(frozen=True)
class MaximumLikelihood(Procedure):
    """Fit the design's terms by iteratively reweighted least squares."""

    distribution: Family

    @property
    def family(self) -> Family:
        return self.distribution

    def __call__(self, design: Design, start: Floats | None = None) -> GeneralisedFit:
        """Fit, perhaps from coefficients for all the design's columns."""
        kept: Ints | None = None
        # A fit to a few of many rows is a cheap start, and if it has full rank so has the whole.
        pilot = design.thinned(max(20_000, 400 * design.width)) if start is None else None
        if pilot and len(pilot.triangle.independent) == design.width:
            kept, rough = np.arange(design.width), maximise(pilot, self.family, precision=1.0)
            start = rough.beta if rough.converged and not rough.flat else None
        if kept is None:
            kept = design.triangle.independent
        optimum = maximise(
            columns_of(design, kept), self.family, None if start is None else start[kept]
        )
        if not optimum.converged:
            edge = " Its optimum seems to lie on the boundary." if optimum.boundary else ""
            warn(f"The fit of {design.formula.text} did not converge.{edge} Try another link.")
        return GeneralisedFit(design, self, kept, optimum)

    def refitter(self, design: Design, known: Fit | None = None) -> Refitter:
        if not design.fixed_span:
            return super().refitter(design)
        return _WarmRefitter(known if isinstance(known, GeneralisedFit) else self(design))


class GeneralisedFit(Fit):
    """A fit by maximum likelihood or quasi-likelihood."""

    optimum: Optimum
    _kept: Ints

    def __init__(self, design: Design, estimator: Procedure, kept: Ints, optimum: Optimum) -> None:
        super().__init__(design, estimator)
        vars(self).update(
            _kept=kept,
            optimum=optimum,
            converged=optimum.converged,
            boundary=optimum.boundary,
            iterations=optimum.iterations,
        )

    @cached_property
    def beta(self) -> Floats:
        beta = np.zeros(self.design.width)
        beta[self.kept] = self.optimum.beta
        return beta

    @property
    def kept(self) -> Ints:
        return self._kept

    @cached_property
    def covariance_root(self) -> Floats:
        working = functools.partial(reweighted, self.family, self.optimum.beta)
        R = Triangle.of(columns_of(self.design, self.kept), working).R
        return invert(R[: self.rank, : self.rank])

    @property
    def deviance(self) -> float:
        return self.optimum.deviance

    @cached_property
    def null_deviance(self) -> float:
        return null_deviance(self.design, self.family)

    def as_refit(self) -> Refit:
        return super().as_refit()._replace(separated=self.optimum.flat and self.family.discrete)


def null_deviance(design: Design, family: Family) -> float:
    """Give the deviance of the model with only the design's intercept and offset."""
    null = design.with_terms(())
    if design.formula.offsets or not design.intercept:
        deviance = maximise(null, family).deviance
        return deviance if math.isfinite(deviance) else math.nan
    weight, total, ends = null.total(
        lambda b: (b.weights.sum(), b.weights @ b.y, [b.y.min(), b.y.max()])
    )
    if min(ends) == max(ends):
        return 0.0
    return null.total(lambda b: float(b.weights @ family.unit_deviance(b.y, total / weight)))


class _WarmRefitter(Refitter):
    """Refit from the full fit's coefficients, when that cannot change where the fit ends."""

    def __init__(self, fit: GeneralisedFit) -> None:
        super().__init__(fit.estimator, fit.design)
        self.fit = fit
        self.threaded = fit.design.is_small and fit.nobs * fit.rank**2 > 5e6

    def __call__(self, split: Split) -> Refit:
        design, fit = self.design, self.fit
        rows = design.sample.rows[split.training(design.nobs)]
        optimum = maximise(columns_of(design.at(rows), fit.kept), fit.family, fit.optimum.beta)
        if not optimum.converged or not optimum.identified:
            return super().__call__(split)  # the fold takes a level or a direction with it
        return GeneralisedFit(design, fit.estimator, fit.kept, optimum).as_refit()
