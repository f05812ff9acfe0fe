"""A subset search on some rows: its columns, its objective and its criteria."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np
from scipy import special

from lmsel.assessment.criteria import cp_of, gcv_of, small_sample_correction_of
from lmsel.errors import LmselError, counted
from lmsel.formula.design import Design
from lmsel.formula.terms import CodedTerm, Term, margins
from lmsel.models.families import Family, GammaFamily, Gaussian
from lmsel.models.fit import Fit
from lmsel.models.generalised import estimator_for, null_deviance
from lmsel.models.irls import maximise
from lmsel.models.likelihood import log_likelihood
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import columns_of
from lmsel.numerics.subsets.search import Objective, SearchResult, search
from lmsel.numerics.subsets.space import (
    BestByCriterion,
    BestOfEachSize,
    RankCriterion,
    Space,
    TermSet,
)
from lmsel.selection.subsets.deviance import Deviance
lazy from lmsel.numerics.subsets.least_squares import SumOfSquares, load_kernel

MAX_COLUMNS = 2_500


def pool_of(design: Design) -> Design:
    """Code the terms so that any admissible subset of them spans what R's recoded model does.

    A factor gets contrasts only where the rest of its term is a margin, and so is always there.
    """
    if not design.factors:
        return design
    formula, factors = design.formula, design.factors.keys()
    always = {*formula.terms, *[frozenset[str]()] * formula.intercept}
    coded = tuple(
        CodedTerm(term, frozenset(text for text in term & factors if term - {text} not in always))
        for term in formula.terms
    )
    for position, ((term, full), (_, usual)) in enumerate(zip(coded, design.coded, strict=True)):
        for text in full - usual:
            rest = term - {text}
            if rest and not any(
                rest <= t and t - rest <= factors for t in formula.terms[:position]
            ):
                raise LmselError(
                    f"The columns of {formula.label(term)} would change with the other terms in "
                    f"the model. Add its margin {formula.label(rest)} to the formula."
                )
    return design if coded == design.coded else design.rebuilt(formula, design.sample, coded)


class SubsetProblem:
    """The subsets of a design's terms that hold the `forced` ones and at most `nvmax` in all."""

    def __init__(
        self,
        design: Design,
        family: Family,
        forced: Collection[Term] = (),
        nvmax: int | None = None,
    ) -> None:
        self.design, self.family, self.pool = design, family, pool_of(design)
        if self.pool.width > MAX_COLUMNS:
            raise LmselError(
                f"The formula makes {self.pool.width:,} columns, past the limit of {MAX_COLUMNS:,} "
                "for a subset search. Use a forward search or the lasso."
            )
        terms = design.formula.terms
        number = {term: position for position, term in enumerate(terms)}.__getitem__
        contained = [frozenset(map(number, inner)) for inner in margins(terms).values()]
        kept = frozenset(map(number, forced))
        kept = kept.union(*(contained[term] for term in kept))
        if nvmax is not None and nvmax < len(kept):
            raise LmselError(
                f"nvmax is {nvmax}, but force_in and its margins make {counted(len(kept), 'term')}."
            )
        # An estimated dispersion needs a residual degree of freedom.
        max_rank = min(self.pool.width, design.nobs - (not family.fixed_dispersion))
        self.space = Space(
            triangle=self.pool.triangle,
            base=range(design.intercept),
            columns=self.pool.spans,
            margins=contained,
            forced=kept,
            max_terms=min(len(terms), len(terms) if nvmax is None else nvmax),
            max_rank=max_rank,
        )
        if self.space.root().rank > max_rank:
            raise LmselError(
                f"With {counted(design.nobs, 'row')}, the terms that every model must have leave "
                "no residual. Use more rows, or force fewer terms in."
            )

    # Searching

    @cached_property
    def objective(self) -> Objective:
        if not self.family.is_least_squares:
            return Deviance(self.space, self.pool, self.family)
        load_kernel()
        return SumOfSquares(self.space)

    def best_of_each_size(
        self, nbest: int = 1, time_limit: float = math.inf, max_steps: float = math.inf
    ) -> SearchResult:
        """Find the models of least deviance with each number of terms."""
        board = BestOfEachSize(self.space, self.objective.exact, nbest)
        return search(self.objective, board, time_limit, max_steps)

    def best_by(self, criterion: RankCriterion, time_limit: float = math.inf) -> SearchResult:
        """Find the model with the least `criterion(deviance, rank)`, a function of arrays."""
        board = BestByCriterion(self.space, self.objective.exact, criterion)
        return search(self.objective, board, time_limit)

    def design_of(self, terms: TermSet) -> Design:
        """Give the design of a subset."""
        return self.design.with_terms(self.design.formula.terms[term] for term in sorted(terms))

    def fit(self, terms: TermSet) -> Fit:
        """Fit a subset, as if no search had led to it."""
        return estimator_for(self.family, as_glm=False)(self.design_of(terms))

    def coefficients(self, terms: TermSet) -> Floats:
        """Give a subset's coefficients for all the pool's columns."""
        basis = np.array(self.space.basis(self.space.columns_of(terms)), dtype=int)
        beta = np.zeros(self.pool.width)
        if self.family.is_least_squares:
            beta[basis] = self.space.triangle.select(basis).coefficients
        else:
            beta[basis] = maximise(columns_of(self.pool, basis), self.family).beta
        return beta

    # Criteria

    @property
    def weight(self) -> float:
        return self.design.sample.total_weight

    @cached_property
    def null_deviance(self) -> float:
        if self.family.is_least_squares:
            return float(np.sum(self.space.triangle.R[int(self.design.intercept) :, -1] ** 2))
        return null_deviance(self.design, self.family)

    @cached_property
    def dispersion(self) -> float:
        """The dispersion of the model with every term; NaN if that leaves no residual."""
        triangle = self.space.triangle
        if self.family.fixed_dispersion:
            return 1.0
        if (spare := self.design.nobs - len(triangle.independent)) < 1:
            return math.nan
        if self.family.is_least_squares:
            return max(triangle.rss, self.objective.exact) / spare
        return estimator_for(self.family)(self.design).dispersion

    def misfit(self, deviance: Floats) -> Floats:
        """Give -2 logLik, less a constant that is the same for all the subsets."""
        if self.family.fixed_dispersion:
            return deviance
        if isinstance(self.family, Gaussian):
            return self.design.nobs * np.log(deviance)
        if isinstance(self.family, GammaFamily):
            shape = self.weight / np.maximum(deviance, 1e-200)  # a perfect fit stays finite
            return np.asarray(
                2 * self.weight * (special.gammaln(shape) - shape * (np.log(shape) - 1))
            )
        return self.weight * np.log(deviance)

    @cached_property
    def misfit_constant(self) -> float:
        """What `misfit` leaves out."""
        if isinstance(self.family, Gaussian):
            return -2 * log_likelihood(self.design.with_terms(()), self.family, np.zeros(0), 1.0, 0)
        fit = self.fit(self.space.forced)
        return -2 * fit.logLik - float(self.misfit(np.array(fit.deviance)))

    def scores(
        self, name: str, deviance: Floats, rank: Ints, setting: float | None = None
    ) -> Floats:
        """Give a criterion, less `misfit_constant` if it comes from the likelihood.

        `setting` is the penalty per parameter of AIC, or the dispersion of Cp.
        """
        n, df = self.design.nobs, rank + (not self.family.fixed_dispersion)
        match name:
            case "Cp":
                sigma2 = self.dispersion if setting is None else setting
                return cp_of(deviance, rank, sigma2, self.weight)
            case "GCV":
                return gcv_of(deviance, rank, n, self.weight)
            case "AICc":
                return self.misfit(deviance) + 2 * df + small_sample_correction_of(df, n)
        usual = math.log(n) if name == "BIC" else 2
        return self.misfit(deviance) + (usual if setting is None else setting) * df
