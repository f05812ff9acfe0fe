"""Rows and a formula's terms: what every fitting procedure takes."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.layout import Layout
from lmsel.design.rows import LocalRows, Rows
from lmsel.errors import LmselError
from lmsel.formula.nodes import Node
from lmsel.formula.schema import Schema
from lmsel.formula.table import Table
from lmsel.formula.terms import CodedTerm, Formula, Term, code_terms
from lmsel.formula.values import Factor, check_cells, numeric
from lmsel.labels import labels
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, add_all, block_size
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle

_REMEMBERED_FACTORS = 3


class Design:
    """The response and columns of a model, on the rows in use. Immutable, and lazy.

    Terms are coded by R's rule unless `coded` says otherwise, as it does for the pool of columns
    that a search draws on.
    """

    def __init__(
        self, formula: Formula, rows: Rows, coded: tuple[CodedTerm, ...] | None = None
    ) -> None:
        self.formula, self.rows = formula, rows
        self.intercept, self.nobs = formula.intercept, rows.nobs
        if coded is not None:
            self.coded = coded

    @property
    def table(self) -> Table:
        return self.rows.encoding.table

    @property
    def local(self) -> LocalRows:
        return self.rows.local

    @property
    def total_weight(self) -> float:
        return self.rows.weight_sums[0]

    @property
    def log_weight(self) -> float:
        return self.rows.weight_sums[1]

    # Columns

    @property
    def nodes(self) -> list[Node]:
        """The variables that the terms use."""
        return [self.formula.variables[text] for text in self.formula.predictors]

    @cached_property
    def factors(self) -> dict[str, Factor]:
        """The variables that are factors, with codes for every row of the table."""
        variables = map(self.rows.encoding.variable, self.nodes)
        return {v.node.text: v.values for v in variables if isinstance(v.values, Factor)}

    @cached_property
    def coded(self) -> tuple[CodedTerm, ...]:
        if not self.factors:
            return tuple(map(CodedTerm, self.formula.terms))
        return code_terms(self.formula, self.formula.terms, self.factors.__contains__)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.formula, self.coded, self.rows.encoding)

    @property
    def width(self) -> int:
        return self.layout.width

    @cached_property
    def names(self) -> pd.Index:
        """R's names for the columns."""
        return labels(self.layout.names)

    @cached_property
    def spans(self) -> tuple[range, ...]:
        """The columns of each term."""
        return tuple(itertools.starmap(range, itertools.pairwise(self.layout.edges)))

    @cached_property
    def fixed_span(self) -> bool:
        """Whether the columns span the same space whichever rows the transforms learn from.

        ``poly`` and ``scale`` do if their margin is in the model; splines and ``cut`` do not.
        """
        present = {*self.formula.terms, *[frozenset[str]()] * self.intercept}
        for variable in map(self.rows.encoding.variable, self.nodes):
            if variable.memory and variable.adaptive:
                text = variable.node.text
                needed = {term - {text} for term in self.formula.terms if text in term}
                if not (variable.keeps_span and needed <= present):
                    return False
        return True

    @cached_property
    def schema(self) -> Schema:
        """What was learned, without the rows."""
        outcome = self.rows.outcome
        facts = {"classes": outcome.classes, "weighted": outcome.weights is not None}
        return self.rows.encoding.schema(self.formula, coded=self.coded, **facts)

    # Other designs

    def with_formula(self, formula: Formula) -> Design:
        """Give other terms on the same rows, which must be complete for them."""
        return self if formula is self.formula else Design(formula, self.rows)

    def with_terms(self, terms: Iterable[Term]) -> Design:
        """Give some of the terms, recoded as R would."""
        return self.with_formula(self.formula.with_terms(terms))

    def keeping(self, wanted: Iterable[object]) -> Design:
        """Give the terms that are marked as wanted, coded as they are here."""
        coded = tuple(itertools.compress(self.coded, wanted))
        formula = replace(self.formula, terms=tuple(term for term, _ in coded), written=None)
        return Design(formula, self.rows, coded)

    def joined(self, other: Formula) -> Design:
        """Give these terms, and then any others of another formula."""
        terms = dict.fromkeys([*self.formula.terms, *other.terms])
        is_same = len(terms) == len(self.formula.terms)
        return self if is_same else self.with_formula(self.formula.with_terms(terms, other))

    def with_rows(self, rows: Rows) -> Design:
        """Give the same terms on other rows."""
        design = Design(self.formula, rows, self.coded)
        # With thousands of columns, laying them out again would cost as much as a fold's fit.
        if design.table is self.table and (
            rows.encoding is self.rows.encoding or self.layout.is_fixed
        ):
            design.layout, design.factors = self.layout, self.factors
        return design

    def with_response(self, y: Floats) -> Design:
        """Give the same columns with another response, as in a simulation."""
        return self.with_rows(self.local.with_response(y))

    def at(self, positions: Ints) -> Design:
        """Give these columns, with nothing learned again, on any rows of the table."""
        return self.with_rows(self.local.at(positions))

    def thinned(self, count: int) -> Design | None:
        """Give about `count` evenly spread rows, if that is a small share of them."""
        stride = self.nobs // count
        rows = self.rows.thinned(stride, self.width) if stride >= 8 else None
        return self.with_rows(rows) if rows else None

    # Passes over the rows

    @cached_property
    def is_small(self) -> bool:
        """Whether the rows are one block in memory, which is then filled only once."""
        return self.nobs <= block_size(self.width) and isinstance(self.rows, LocalRows)

    @cached_property
    def first_block(self) -> Block:
        design = self if self.is_small else self.with_rows(self.rows.head)
        return design.local.block(design.layout, 0, design.nobs)

    def _map[T](self, function: Callable[[Block], T]) -> Iterable[T]:
        if not self.is_small:
            return self.local.map_blocks(self.layout, function)
        with serial_blas:
            return [function(self.first_block)]

    def on_part[T](self, function: Callable[[Design], T]) -> Callable[[LocalRows], T]:
        """Turn a function of a design into one of a part of these rows."""
        if isinstance(self.rows, LocalRows):
            return lambda _: function(self)
        formula, coded = self.formula, self.coded  # all that need travel to the part
        return lambda part: function(Design(formula, part, coded))

    def summed[T](self, statistic: Callable[[Design], T]) -> T:
        """Sum a statistic over the parts of the rows, each of which is in memory."""
        return self.rows.summed(self.on_part(statistic))

    def mapped(self, function: Callable[[Design], Any]) -> Any:
        """Join the pandas objects that a function gives for those parts, perhaps lazily."""
        return self.rows.mapped(self.on_part(function))

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        """Sum a statistic over the blocks."""
        if self.is_small:
            with serial_blas:
                return statistic(self.first_block)
        return self.summed(lambda part: add_all(part._map(statistic)))

    def per_row(self, function: Callable[[Block], Floats]) -> Floats:
        """Join a function's value for each row into a new array."""
        return np.concatenate(list(self._map(function)))

    def series(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        """Give a function's value for each row, on the data's index."""
        values: pd.Series = self.mapped(
            lambda part: pd.Series(part.per_row(function), part.local.index, name=name, copy=False)
        )
        return values

    @property
    def X(self) -> Floats:
        """The whole matrix, not to be changed. Prefer `total` and `per_row`, which need no room."""
        rows = self.local
        check_cells(self.nobs, self.width)
        return (
            self.first_block if self.is_small else rows.block(self.layout, 0, self.nobs)
        ).X.dense

    @cached_property
    def outcome(self) -> Block:
        """The response, weights and offset of all rows, with no columns."""
        empty = Formula(None, (), False, (), {})
        return self.local.block(Layout(empty, (), self.rows.encoding), 0, self.nobs)

    @cached_property
    def triangle(self) -> Triangle:
        """The R factor, taken from one that is already known if it can be."""
        rows = self.rows
        for layout, triangle in rows.factored:
            if (columns := layout.find(self.layout)) is not None:
                return triangle.select(columns)
        if rows.pieces and rows.encodes_like(rows.pieces[0], self.nodes):
            triangle = add_all(self.with_rows(piece).triangle for piece in rows.pieces)
        else:
            triangle = rows.factor(self)
        rows.factored[:] = [(self.layout, triangle), *rows.factored[: _REMEMBERED_FACTORS - 1]]
        return triangle

    def check_defined(self) -> None:
        """Refuse a row that a variable has no value in, once it is learned from other rows."""

        def check(part: Design) -> int:
            rows = part.local
            for node, values, _ in map(rows.encoding.variable, part.nodes):
                if not isinstance(values, Factor):
                    cells = numeric(values)[rows.positions].reshape(part.nobs, -1)
                    if not (defined := np.isfinite(cells).all(axis=1)).all():
                        raise LmselError(
                            f"{node.text} is undefined in {rows.name(defined.argmin())} when it is "
                            "learned from the training rows alone. Write its constants as numbers."
                        )
            return 0

        self.summed(check)
