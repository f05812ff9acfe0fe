"""A subset search on some rows: its columns and its objective."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property, partial

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import MAX_MAGNITUDE, LmselError, counted
from lmsel.formula.terms import CodedTerm, Term, margins
from lmsel.models.criteria import CRITERIA, Baseline
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import MaximumLikelihood
from lmsel.models.fit import Fit
from lmsel.numerics.subsets.search import UNLIMITED, Limit, Objective, SearchResult, search
from lmsel.numerics.subsets.space import (
    BestByCriterion,
    BestOfEachSize,
    RankCriterion,
    Space,
    TermSet,
)
from lmsel.selection.subsets.rivals import stepwise_models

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
    return design if coded == design.coded else Design(formula, design.rows, coded)


class SubsetProblem:
    """The subsets of a design's terms that hold the `forced` ones and at most `nvmax` in all."""

    def __init__(
        self,
        design: Design,
        estimator: MaximumLikelihood,
        forced: Collection[Term] = (),
        nvmax: int | None = None,
    ) -> None:
        self.design, self.estimator, self.pool = design, estimator, pool_of(design)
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
        max_rank = min(self.pool.width, design.nobs - (not estimator.likelihood.fixed_dispersion))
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

    @cached_property
    def objective(self) -> Objective:
        return self.estimator.subsets(self.pool, self.space)

    def best_of_each_size(self, nbest: int = 1, limit: Limit = UNLIMITED) -> SearchResult:
        """Find the models of least deviance with each number of terms."""
        board = BestOfEachSize(self.space, self.objective.exact, nbest)
        # No penalty takes a search through every size forwards, and a huge one backwards.
        name, k = "AIC", [0, 2, math.log(self.design.nobs), MAX_MAGNITUDE]
        if self.estimator.likelihood.quasi:
            name, k = "Cp", [2]
        rivals = stepwise_models(self.design, self.estimator, self.space, name, k)
        return search(self.objective, board, limit, rivals)

    def best_by_name(self, name: str, base: Baseline, limit: Limit) -> SearchResult:
        """Find the model that one of the `CRITERIA` prefers."""
        cost = partial(CRITERIA[name].cost, base)
        board = BestByCriterion(self.space, self.objective.exact, cost)
        rivals = stepwise_models(
            self.design, self.estimator, self.space, name, [base.k], base.sigma2
        )
        return search(self.objective, board, limit, rivals)

    def best_by(self, criterion: RankCriterion) -> SearchResult:
        """Find the model with the least `criterion(deviance, rank)`, a function of arrays."""
        board = BestByCriterion(self.space, self.objective.exact, criterion)
        return search(self.objective, board)

    def fit(self, terms: TermSet) -> Fit:
        """Fit a subset, as if no search had led to it."""
        offered = self.design.formula.terms
        return self.estimator(self.design.with_terms(offered[term] for term in sorted(terms)))

    def estimate(self, subsets: Sequence[TermSet]) -> Estimate:
        """Give the coefficients of several subsets, for all the pool's columns."""
        bases = {terms: self.space.basis(self.space.columns_of(terms)) for terms in subsets}
        optima = {t: self.estimator.solve(self.pool, np.array(b, int)) for t, b in bases.items()}
        return Estimate.stacked(self.pool, [optima[terms] for terms in subsets])
