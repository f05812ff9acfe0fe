"""A model within a scope, and the single terms that may join or leave it."""

import bisect
import copy
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from lmsel.design.design import Design
from lmsel.formula.terms import Formula
from lmsel.models.candidates.scorers import Scorer, Trials
from lmsel.models.estimators import MaximumLikelihood
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats, Ints
from lmsel.selection.stepwise.pool import Pool
from lmsel.selection.stepwise.scope import Scope


class Move(NamedTuple):
    """A term, by its place in the scope, that joins or leaves."""

    place: int
    adding: bool


class Neighbours(NamedTuple):
    """Terms that may all join, or all leave, with the model that they are measured against."""

    places: Ints
    adding: bool
    trials: Trials
    base: Scorer


def formula_after(scope: Scope, moves: Iterable[Move], start: Formula | None = None) -> Formula:
    """Make the moves. R rewrites the formula after each, which can turn ``a:b`` into ``b:a``."""
    formula = start or scope.start
    terms = dict.fromkeys(formula.terms)
    for place, adding in moves:
        if adding:
            terms[scope.upper.terms[place]] = None
        else:
            del terms[scope.upper.terms[place]]
        if scope.has_interactions:
            formula = formula.with_terms(terms, scope.upper)
    return formula if scope.has_interactions else formula.with_terms(terms, scope.upper)


class Position:
    """The current model of a search. `order` holds its terms as its formula lists them."""

    def __init__(
        self, design: Design, scope: Scope, estimator: MaximumLikelihood, known: Fit | None = None
    ) -> None:
        self.scope, self.estimator, self.nobs = scope, estimator, design.nobs
        self.likelihood = estimator.likelihood
        self.pool = pool = Pool(design, scope)
        self.order = [scope.place[term] for term in scope.start.terms]
        self.inside = np.zeros(len(scope.upper.terms), dtype=bool)
        self.inside[self.order] = True
        self._free = np.ones_like(self.inside)
        self._free[[scope.place[term] for term in scope.lower]] = False
        self._formula = scope.start  # kept up to date only if terms can be recoded

        model = pool.columns(self._runs(self._formula, self.order))
        self.scorer = estimator.scorer(pool.design, model, partial(self._spread, known))

    def _spread(self, fit: Fit | None) -> Floats | None:
        """Lay a fit's coefficients out over the pool, as a warm start."""
        columns = None if fit is None else self.pool.design.layout.find(fit.design.layout)
        if fit is None or columns is None:
            return None
        return fit.optimum.spread(columns, self.pool.design.width).beta

    def copy(self) -> Position:
        twin = copy.copy(self)
        twin.order, twin.inside, twin.scorer = (
            self.order.copy(),
            self.inside.copy(),
            self.scorer.copy(),
        )
        return twin

    @property
    def rank(self) -> int:
        return self.scorer.rank

    def _runs(self, formula: Formula, places: list[int] | Ints) -> Ints:
        return (
            self.pool.runs(formula, places)
            if self.pool.recodes
            else np.asarray(places, dtype=np.intp)
        )

    def droppable(self) -> Ints:
        """The free terms of the model that no other of its terms contains."""
        allowed, order = self._free, np.array(self.order, dtype=np.intp)
        if self.scope.has_interactions:
            parts, wholes = self.scope.nesting
            allowed = allowed.copy()
            allowed[parts[self.inside[wholes]]] = False
        return order[allowed[order]]

    def addable(self) -> Ints:
        """The terms outside the model that contain no other such term."""
        allowed = ~self.inside
        if self.scope.has_interactions:
            parts, wholes = self.scope.nesting
            allowed[wholes[allowed[parts]]] = False
        return allowed.nonzero()[0]

    def neighbours(self, places: Ints, *, adding: bool) -> Neighbours:
        """Score terms as R does: deletions in the model's coding, additions in one joint coding."""
        pool, base, runs = self.pool, self.scorer, places
        if pool.recodes:
            formula = self._formula
            if adding:
                terms = [*formula.terms, *(self.scope.upper.terms[place] for place in places)]
                formula = formula.with_terms(terms, self.scope.upper)
                base = base.copy()
                base.move(pool.columns(pool.runs(formula, self.order)))
            runs = pool.runs(formula, places)
        trials = base.trials(pool.starts[runs], pool.widths[runs], adding=adding)
        return Neighbours(places, adding, trials, base)

    def apply(self, move: Move) -> None:
        """Make a move, and recode the other terms if R would."""
        place, pool, terms = move.place, self.pool, self.scope.upper.terms
        self.inside[place] = move.adding
        if move.adding:
            bisect.insort(self.order, place, key=lambda other: len(terms[other]))
        else:
            self.order.remove(place)
        if pool.recodes:
            self._formula = formula_after(self.scope, [move], self._formula)
            self.scorer.move(pool.columns(pool.runs(self._formula, self.order)))
        else:
            edges = pool.design.layout.edges
            self.scorer.change(range(edges[place], edges[place + 1]), adding=move.adding)

    def design(self, move: Move | None = None) -> Design:
        """Give the design of this model, or of a neighbour, with its terms in no special order."""
        inside = self.inside.copy()
        if move:
            inside[move.place] = move.adding
        terms = self.scope.upper.terms
        places = [*(p for p in self.order if inside[p]), *np.flatnonzero(inside & ~self.inside)]
        return self.pool.design.with_terms(terms[place] for place in places)
