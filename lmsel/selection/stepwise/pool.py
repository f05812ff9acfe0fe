"""All the columns that a search might use, in one design."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from lmsel.design.design import Design
from lmsel.formula.terms import CodedTerm, Formula, Term, code_terms
from lmsel.numerics.arrays import Bools, Ints
from lmsel.selection.stepwise.scope import Scope


class Pool:
    """A run of columns for each term of a scope, and for each other coding that it might get.

    With an intercept, and every interaction's margins present, a term has only one coding, and
    then run i belongs to term i.
    """

    def __init__(self, design: Design, scope: Scope) -> None:
        self.scope = scope
        self.design = design = design.with_formula(scope.upper)
        self._is_factor = design.factors.__contains__
        self.recodes = False
        if design.factors and (scope.has_interactions or not design.intercept):
            start = set(scope.start.terms)
            coded = tuple(c for term in scope.upper.terms for c in self._codings(term, start))
            self.recodes = len(coded) > len(scope.upper.terms)
            if self.recodes:
                self.design = Design(scope.upper, design.rows, coded)
                self._run_of = {coding: run for run, coding in enumerate(coded)}
        edges = np.array(self.design.layout.edges)
        self.starts, self.widths = edges[:-1], edges[1:] - edges[:-1]

    def _codings(self, term: Term, start: set[Term]) -> Iterator[CodedTerm]:
        def is_settled(text: str) -> bool:
            """Marginality keeps the rest of the term in the model for as long as the term is."""
            rest = term - {text}
            is_held = rest in self.scope.place and (rest in start or term not in start)
            return self.design.intercept and (not rest or is_held)

        doubtful = [text for text in sorted(term) if self._is_factor(text) and not is_settled(text)]
        for size in range(len(doubtful) + 1):
            for dummies in itertools.combinations(doubtful, size):
                yield CodedTerm(term, frozenset(dummies))

    def runs(self, formula: Formula, places: Sequence[int] | Ints) -> Ints:
        """Give the runs of some terms, by their places in the scope, as `formula` codes them."""
        coded = {c.term: c for c in code_terms(formula, formula.terms, self._is_factor)}
        terms = self.scope.upper.terms
        return np.array([self._run_of[coded[terms[place]]] for place in places], dtype=np.intp)

    def columns(self, runs: Ints) -> Bools:
        """Mark the columns of some runs, and the intercept."""
        chosen = np.zeros(len(self.starts), dtype=bool)
        chosen[runs] = True
        return np.concatenate(
            [np.ones(self.design.intercept + 0, bool), chosen.repeat(self.widths)]
        )
