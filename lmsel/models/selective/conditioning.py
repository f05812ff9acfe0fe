"""Tests and intervals that hold given that the search chose these terms.

The search is repeated along a line of responses that changes only the tested statistic.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from lmsel.design.design import Design
from lmsel.formula.terms import Term
from lmsel.models.fit import Fit
from lmsel.models.sandwich import Covariance
from lmsel.models.selective.linearisation import LinearSearch, cannot_adjust
from lmsel.models.selective.truncation import Truncated, selection_set
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import cholesky, invert, lengths, solve
from lmsel.progress import tracked


class ConditionedSearch(LinearSearch):
    """Inference for the least-squares coefficients of the chosen terms."""

    def __init__(self, fit: Fit, model: Fit | None = None, null: Fit | None = None) -> None:
        super().__init__(fit, model, null)
        self._coefficients: dict[tuple[int, str | None], tuple[Truncated, float]] = {}
        self._sets: list[tuple[Floats, Floats]] = []
        self._meats: dict[str | None, tuple[Floats, Callable[[Floats], float]]] = {}

    def _meat(self, vcov: str | None) -> tuple[Floats, Callable[[Floats], float]]:
        """Give the covariance of the chosen fit's effects, and the df of a combination of them."""
        chosen, source = self.chosen, self.full or self.chosen
        if chosen.df_residual < 1 or chosen.exactness or source.exactness:
            raise cannot_adjust("the terms fit exactly, which leaves no noise to measure")
        if vcov is None and self.groups is None:
            return self.dispersion * np.eye(chosen.rank), lambda _: source.reference_df
        # The chosen model's own residuals have lost whatever noise the search could fit.
        own = self.refit(chosen.design.with_rows(source.design.rows))
        if own.rank < chosen.rank:
            raise cannot_adjust("the rows that it compared do not determine every coefficient")
        basis, effects = (fit.design.per_row(fit.whitening_function()) for fit in (source, own))
        overlap, covariance = basis.T @ effects, Covariance(source, vcov)
        if vcov and covariance.lost.any():
            raise cannot_adjust(f"{vcov} leaves some coefficients with no standard error")
        meat = overlap.T @ covariance.meat @ overlap * (self.dispersion / source.dispersion)
        to_coefficients = invert(source.covariance_root).T
        return meat, lambda contrast: float(covariance.df(to_coefficients @ overlap @ contrast))

    @cached_property
    def _reference(self) -> frozenset[Term]:
        """What the search chooses here. An approximation can differ from the original's choice."""
        is_original = self.procedure is self.fit.procedure
        return _terms(self.fit if is_original else self.rerun(self.design))

    @cached_property
    def shortcut(self) -> Callable[[Floats], Floats] | None:
        return self.procedure.shortcut(self.design, self.chosen.design)

    def _selection_set(self, shift: Floats, observed: float) -> Floats:
        """Give the values of a statistic that keep the choice, where a unit of it is a `shift`."""
        if observed < 0:
            return -self._selection_set(-shift, -observed)[::-1, ::-1]
        if self.shortcut:
            return observed + self.shortcut(shift)
        # An interval and a test of one coefficient move along the same line.
        for known, intervals in self._sets:
            if np.allclose(known, shift, rtol=1e-6, atol=0):
                return intervals
        moved = self.along(shift)

        def keeps(multiples: Floats) -> Bools:
            return np.array([_terms(self.rerun(moved(t))) == self._reference for t in multiples])

        self._sets.append((shift, selection_set(keeps, observed)))
        return self._sets[-1][-1]

    @serial_blas
    def truncated(
        self, contrasts: Floats, needed: frozenset[Term], vcov: str | None = None
    ) -> tuple[Truncated, float]:
        """Give the statistic for some rows of combinations of the chosen fit's effects.

        With it comes the standard error of the first. The `needed` terms are those under test.
        """
        if vcov not in self._meats:
            self._meats[vcov] = self._meat(vcov)
        chosen, (meat, df_of) = self.chosen, self._meats[vcov]
        root, size = chosen.covariance_root, len(contrasts)
        covariance, df = contrasts @ meat @ contrasts.T, np.min([*map(df_of, contrasts)])
        if vcov is None and self.groups is not None:  # Hotelling's correction
            if not df > size - 1:
                raise cannot_adjust("a tested coefficient rests on too few of the groups")
            covariance, df = covariance * df / (df - size + 1), df - size + 1
        if (factor := cholesky(covariance, 1e12)) is None:
            raise cannot_adjust("the tested coefficients have a singular covariance")
        whitened = solve(factor, contrasts, transposed=True)
        statistics = whitened @ solve(root, chosen.beta[chosen.kept])
        # One coefficient moves in either direction. Several move along their own estimate.
        observed = float(statistics[0]) if size == 1 else float(np.linalg.norm(statistics))
        axis = whitened[0] if size == 1 else statistics @ whitened / (observed or 1)
        shift = np.zeros(chosen.design.width)
        shift[chosen.kept] = root @ (meat @ axis)
        # Where an approximate search misses the term, only the bound for all models is left.
        is_chosen = needed <= self._reference
        intervals = self._selection_set(shift, observed) if is_chosen else np.empty((0, 2))
        dimensions = self.full.rank if self.full else min(self.widest.width, self.design.nobs)
        return Truncated(observed, intervals, df, max(dimensions, size), size), float(factor[0, 0])

    def coefficient(self, column: int, vcov: Any) -> tuple[Truncated, float] | None:
        """Give a coefficient's statistic and standard error, unless it is aliased or dropped."""
        if not isinstance(vcov, str | None):
            raise cannot_adjust("a given covariance says nothing of the terms left out")
        chosen = self.chosen
        places = np.flatnonzero(self.fit.chosen_columns[chosen.kept] == column)
        if not len(places):
            return None
        if (column, vcov) not in self._coefficients:
            edges = chosen.design.layout.edges
            term = np.searchsorted(edges, chosen.kept[places[0]], side="right")
            needed = frozenset(chosen.design.formula.terms[term - 1 : term] if term else ())
            row = chosen.covariance_root[places]
            statistic, se = self.truncated(row / (scale := float(lengths(row.T)[0])), needed, vcov)
            self._coefficients[column, vcov] = statistic, se * scale
        return self._coefficients[column, vcov]

    def limits(self, columns: Ints, level: float, vcov: Any) -> Floats:
        """Give both confidence limits for some of the fit's columns."""
        found = (self.coefficient(j, vcov) for j in tracked(columns, "Intervals", len(columns)))
        limits = [[np.nan] * 2 if one is None else one[0].limits(level) * one[1] for one in found]
        return np.array(limits).reshape(-1, 2)

    def p_values(self, vcov: Any) -> Floats:
        """Test each of the fit's coefficients."""
        width = self.fit.design.width
        found = (self.coefficient(j, vcov) for j in tracked(range(width), "Tests", width))
        return np.array([np.nan if one is None else one[0].p_value() for one in found])

    def _axes(self, design: Design) -> Floats:
        """Give an orthonormal basis of a model, as combinations of the chosen fit's effects."""
        chosen, part = self.chosen, Design(design.formula, self.chosen.design.rows, design.coded)
        columns = chosen.design.layout.find(part.layout)
        if columns is not None and chosen.rank == chosen.design.width:
            return np.asarray(np.linalg.qr(chosen.design.triangle.R[: chosen.rank, columns]).Q.T)
        fits = (self.refit(part), chosen)
        own, basis = (fit.design.per_row(fit.whitening_function()) for fit in fits)
        if not np.allclose(lengths(axes := basis.T @ own), 1, atol=1e-6):
            raise cannot_adjust("the test concerns terms that it did not choose")
        return np.asarray(axes.T)

    def test_within(self, larger: Design, smaller: Design) -> float:
        """Test what one model has beyond another, where both lie within the chosen one."""
        big, small = self._axes(larger), self._axes(smaller)
        if not (size := len(big) - len(small)):
            return math.nan
        contrasts = np.linalg.svd(big - big @ small.T @ small)[2][:size]
        needed = frozenset(larger.formula.terms) - frozenset(smaller.formula.terms)
        return self.truncated(contrasts, needed & _terms(self.fit))[0].p_value()


def _terms(fit: Fit) -> frozenset[Term]:
    return frozenset(fit.chosen_design.formula.terms)
