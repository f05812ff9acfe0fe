"""A sample of rows and a formula's terms: what every fitting procedure takes."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.formula.layout import Layout
from lmsel.formula.nodes import Node
from lmsel.formula.sample import Sample
from lmsel.formula.terms import CodedTerm, Formula, Term, code_terms
from lmsel.formula.values import Factor, check_cells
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

    out_of_core = False
    """Whether the rows are a Dask frame's, so that every pass over them reads the data again."""

    def __init__(
        self, formula: Formula, sample: Sample, coded: tuple[CodedTerm, ...] | None = None
    ) -> None:
        self.formula, self.sample = formula, sample
        self.intercept, self.nobs = formula.intercept, sample.nobs
        if coded is not None:
            self.coded = coded

    # Columns

    @property
    def nodes(self) -> list[Node]:
        """The variables that the terms use."""
        return [self.formula.variables[text] for text in self.formula.predictors]

    @cached_property
    def factors(self) -> dict[str, Factor]:
        """The variables that are factors, with codes for every row of the table."""
        variables = map(self.sample.encoding.variable, self.nodes)
        return {v.node.text: v.values for v in variables if isinstance(v.values, Factor)}

    @cached_property
    def coded(self) -> tuple[CodedTerm, ...]:
        if not self.factors:
            return tuple(map(CodedTerm, self.formula.terms))
        return code_terms(self.formula, self.formula.terms, self.factors.__contains__)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.formula, self.coded, self.sample.encoding)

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
        for variable in map(self.sample.encoding.variable, self.nodes):
            if variable.memory and variable.adaptive:
                text = variable.node.text
                needed = {term - {text} for term in self.formula.terms if text in term}
                if not (variable.keeps_span and needed <= present):
                    return False
        return True

    # Other designs

    def with_formula(self, formula: Formula) -> Design:
        """Give other terms on the same rows, which must be complete for them."""
        return self if formula is self.formula else self.rebuilt(formula, self.sample)

    def with_terms(self, terms: Iterable[Term]) -> Design:
        """Give some of the terms, recoded as R would."""
        return self.with_formula(self.formula.with_terms(terms))

    def with_sample(self, sample: Sample) -> Design:
        """Give the same terms on other rows."""
        design = self.rebuilt(self.formula, sample, self.coded)
        # With thousands of columns, laying them out again would cost as much as a fold's fit.
        if sample.encoding.table is self.sample.encoding.table and (
            sample.encoding is self.sample.encoding or self.layout.is_fixed
        ):
            design.layout, design.factors = self.layout, self.factors
        return design

    def take(self, positions: Ints) -> Design:
        """Give some of the rows as training data: transforms and levels are learned again."""
        return self.with_sample(self.sample.take(positions))

    def at(self, rows: Ints) -> Design:
        """Give these columns, with nothing learned again, on any rows of the table."""
        return self.with_sample(self.sample.at(rows))

    def thinned(self, count: int) -> Design | None:
        """Give about `count` evenly spread rows, if that is a small share of them."""
        stride = self.nobs // count
        return self.at(self.sample.rows[::stride]) if stride >= 8 else None

    def detached(self) -> Design:
        """Give what was learned, without the rows: small enough to send, and `apply_to` data."""
        encoding = self.sample.encoding.detached(self.formula)
        sample = Sample(encoding, self.sample.outcome.emptied(), None)
        return Design(self.formula, sample, self.coded)

    def rebuilt(
        self, formula: Formula, sample: Sample, coded: tuple[CodedTerm, ...] | None = None
    ) -> Design:
        """Make another design of this kind."""
        return type(self)(formula, sample, coded)

    # Passes over the rows

    @property
    def is_small(self) -> bool:
        """Whether the rows are one block, which is then filled only once."""
        return self.nobs <= block_size(self.width)

    @cached_property
    def first_block(self) -> Block:
        return self.sample.block(self.layout, 0, block_size(self.width) if self.is_small else 1024)

    def _map[T](self, function: Callable[[Block], T]) -> Iterable[T]:
        if not self.is_small:
            return self.sample.map_blocks(self.layout, function)
        with serial_blas:
            return [function(self.first_block)]

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        """Sum a statistic over the blocks."""
        return add_all(self._map(statistic))

    def summed[T](self, statistic: Callable[[Design], T]) -> T:
        """Sum a statistic over parts of the design that are in memory: here, one part."""
        return statistic(self)

    def mapped(self, function: Callable[[Design], Any]) -> Any:
        """Join the pandas objects that a function gives for such parts; lazily, out of core."""
        return function(self)

    def together[T, Item](self, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Map a function that passes over these rows. Out of core, the calls share their passes."""
        return [function(item) for item in items]

    def per_row(self, function: Callable[[Block], Floats]) -> Floats:
        """Join a function's value for each row into a new array."""
        return np.concatenate(list(self._map(function)))

    def series(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        """Give a function's value for each row, on the data's index."""
        return pd.Series(self.per_row(function), index=self.sample.index, name=name, copy=False)

    @property
    def X(self) -> Floats:
        """The whole matrix, not to be changed. Prefer `total` and `per_row`, which need no room."""
        check_cells(self.nobs, self.width)
        return (
            self.first_block if self.is_small else self.sample.block(self.layout, 0, self.nobs)
        ).X

    @cached_property
    def outcome(self) -> Block:
        """The response, weights and offset of all rows, with no columns."""
        empty = Formula(None, (), False, (), {})
        return self.sample.block(Layout(empty, (), self.sample.encoding), 0, self.nobs)

    @cached_property
    def triangle(self) -> Triangle:
        """The R factor, taken from one that is already known if it can be."""
        sample = self.sample
        for layout, triangle in sample.factored:
            if (columns := layout.find(self.layout)) is not None:
                return triangle.select(columns)
        if sample.pieces and sample.encodes_like(sample.pieces[0], self.nodes):
            triangle = add_all(self.with_sample(piece).triangle for piece in sample.pieces)
        else:
            triangle = self._factor_rows()
        sample.factored[:] = [(self.layout, triangle), *sample.factored[: _REMEMBERED_FACTORS - 1]]
        return triangle

    def _factor_rows(self) -> Triangle:
        return Triangle.of(self)
