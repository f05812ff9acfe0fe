"""What the training rows teach about a formula's variables: transforms and factor levels."""

import itertools
from typing import Any

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.contrasts import Coding, choose_scheme
from lmsel.formula.expressions import Variable, evaluate
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.schema import Options, Schema
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.text_checks import check_text
from lmsel.formula.values import Factor
from lmsel.numerics.arrays import Floats, Ints


def nodes_in_use(formula: Formula) -> list[Node]:
    """Give the variables that a row must have: the response, predictors and offsets."""
    nodes = [formula.variables[text] for text in (*formula.predictors, *formula.offsets)]
    return [formula.response, *nodes] if formula.response else nodes


class Encoding:
    """Variables, evaluated on every row of a table when first asked for.

    Transforms learn from the rows `learn_on`. As in R, those include rows that are dropped later,
    while factor levels come from `rows`, the ones in use. None means all rows.
    """

    def __init__(self, table: Table, options: Options, learn_on: Ints | None = None) -> None:
        self.table, self.options, self.learn_on = table, options, learn_on
        self.rows: Ints | None = None
        self.weights: Floats | None = None
        self._variables: dict[str, Variable] = {}
        self._codings: dict[str, Coding] = {}

    def variable(self, node: Node) -> Variable:
        variable = self._variables.get(node.text)
        if variable is None:
            variable = self._variables[node.text] = self._evaluate(node)
        return variable

    def coding(self, node: Node) -> Coding:
        if node.text not in self._codings:
            self._codings[node.text] = self._learn_coding(node)
        return self._codings[node.text]

    def using(self, rows: Ints | None, weights: Floats | None) -> Encoding:
        """Keep the transforms, and take factor levels from these rows."""
        other = Encoding(self.table, self.options, self.learn_on)
        other.rows, other.weights, other._variables = rows, weights, self._variables
        return other

    def schema(self, formula: Formula, **rest: Any) -> Schema:
        """Give what was learned of a formula's variables."""
        memories, codings = {}, {}
        for node in nodes_in_use(formula):
            variable = self.variable(node)
            memories[node.text] = variable.learned
            if isinstance(variable.values, Factor) and node is not formula.response:
                codings[node.text] = self.coding(node)
        return Schema(formula, self.options.without_rows(), memories, codings, **rest)

    def _evaluate(self, node: Node) -> Variable:
        try:
            return evaluate(node, self.table, self.options.env, learn_on=self.learn_on)
        except LmselError:
            # If numbers read as text are the cause, that message is the one that helps.
            for name in filter(self.table.__contains__, names_in(node)):
                if isinstance(column := self.table[name], Factor) and column.kind == "text":
                    check_text(column, name, self.table)
            raise

    def _learn_coding(self, node: Node) -> Coding:
        factor = self.variable(node).values
        assert isinstance(factor, Factor)
        totals = self._level_weights(node, factor)
        used = np.ones(2, dtype=bool) if factor.kind == "logical" else totals > 0
        scheme = choose_scheme(factor, self.options.contrast_for(node.text), node.text)
        levels = tuple(itertools.compress(factor.levels, used))
        return Coding(levels, totals[used] / totals.sum(), scheme)

    def _level_weights(self, node: Node, factor: Factor) -> Floats:
        rows = slice(None) if self.rows is None else self.rows
        return factor.counts(rows, None if self.weights is None else self.weights[rows])


class Relearned(Encoding):
    """An encoding learned afresh from some of the rows, as in a fold. The rest is shared."""

    def __init__(self, parent: Encoding, rows: Ints) -> None:
        super().__init__(parent.table, parent.options, rows)
        self.parent, self.rows, self.weights = parent, rows, parent.weights

    def _evaluate(self, node: Node) -> Variable:
        variable = self.parent.variable(node)
        return super()._evaluate(node) if variable.memory and variable.adaptive else variable


class Applied(Encoding):
    """A schema applied to new data. It learns nothing."""

    def __init__(self, learned: Schema, table: Table) -> None:
        super().__init__(table, learned.options)
        self.learned = learned

    def _evaluate(self, node: Node) -> Variable:
        return evaluate(node, self.table, self.options.env, recall=self.learned.memories[node.text])

    def _learn_coding(self, node: Node) -> Coding:
        return self.learned.codings[node.text]
