"""Learn transforms from summaries of the partitions, innermost first."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsel.dask.summaries import Picks, Quadrature, pick_rows
from lmsel.dask.table import ByKey
from lmsel.errors import LmselError
from lmsel.formula.encoding import Encoding
from lmsel.formula.expressions import Variable, evaluate
from lmsel.formula.functions import FACTOR_MAKERS, LEARNERS
from lmsel.formula.nodes import Call, Name, Node
from lmsel.formula.polynomials import Orthogonal, Poly, learn_poly
from lmsel.formula.schema import Options
from lmsel.formula.table import Table
from lmsel.formula.transforms import (
    Statistic,
    Transform,
    as_factor,
    learn_factor,
    learn_scale,
    vector,
)
from lmsel.formula.values import PER_ROW, Factor, Matrix, numeric, take
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import add_all

type Transforms = dict[str, Transform]
"""What has been learned so far, by the text of each call."""
type Moments = ByKey[tuple[Quadrature, ...]]
"""A rule for each column of each call that was reached; none if representative rows are enough."""

_STATISTICS: dict[str, Callable[[Quadrature], float]] = {
    "sum": lambda rule: float(rule.counts @ rule.points),
    "mean": Quadrature.mean,
    "var": Quadrature.var,
    "sd": lambda rule: rule.var() ** 0.5,
    "np.var": lambda rule: rule.var(ddof=0),
    "np.std": lambda rule: rule.var(ddof=0) ** 0.5,
}
_BY_RANGE = ("min", "max", "cut", "bs", "ns")
_BY_MOMENTS = ("poly", "scale", "center", *_STATISTICS)
_BASES = ("poly", "scale", "center", "bs", "ns")


class _NeedsPass(Exception):
    """An expression needs a transform that takes another pass."""


@dataclass(frozen=True)
class _StandIn(Transform):
    """Is missing and infinite in the same rows as a basis of its arguments will be."""

    def __call__(self, *columns: Any) -> Any:
        values = np.array(_columns(columns)).T
        return values[:, 0] if values.shape[1] == 1 else Matrix.numbered(values)


class Summarising(Encoding):
    """Evaluates variables on a partition, and summarises what their transforms must learn from.

    An outermost basis or factor has a stand-in, so that the same pass can count rows and levels.
    """

    def __init__(
        self, table: Table, options: Options, learn_on: Ints | None, known: Transforms
    ) -> None:
        super().__init__(table, options, learn_on)
        self.known = known
        self.moments: Moments = ByKey()
        self._rows = np.arange(table.size) if learn_on is None else learn_on
        self.picks: Picks = {("Any row", None): (0.0, self._rows[0])} if len(self._rows) else {}

    def summarise(self, nodes: Iterable[Node]) -> bool:
        """Summarise the variables, and tell whether all of them could be evaluated."""
        settled = True
        for node in nodes:
            try:
                if isinstance(values := self.variable(node).values, Factor):
                    self.picks |= pick_rows(node.text, take(values, self._rows), self._rows)
            except _NeedsPass:
                settled = False
        return settled

    def _evaluate(self, node: Node) -> Variable:
        def learner(call: Call, name: str) -> Callable[..., Transform]:
            return functools.partial(self._summarise, call, name, call is node)

        env = self.options.env
        variable = evaluate(node, self.table, env, learn_on=self.learn_on, learner=learner)
        if not isinstance(node, Name) and any(map(callable, env.values())):
            # This refuses a function whose value for a row depends on the other rows.
            evaluate(node, self.table, env, recall=variable.memory)
        return variable

    def _summarise(
        self, call: Call, name: str, outermost: bool, /, *values: Any, **options: Any
    ) -> Transform:
        if call.text in self.known:
            return self.known[call.text]
        given = _arguments(name, values, options)
        self.moments[call.text] = ()
        if not _needs_rows(name, given):
            return LEARNERS[name](*values, **options)
        if name in _BY_MOMENTS:
            size = 1 + (_degree(values, options) if name == "poly" else 1)
            columns = _columns([given["x"], *given.get("others", ())])
            self.moments[call.text] = tuple(Quadrature.of(x, size) for x in columns)
        else:
            x = as_factor(given["x"]) if name in FACTOR_MAKERS else given["x"]
            self.picks |= pick_rows(call.arguments[0][1].text, x, self._rows)
        if outermost and name in _BASES:
            return _StandIn()
        if outermost and name in FACTOR_MAKERS and "labels" not in given:
            return learn_factor(x)
        raise _NeedsPass


def learn(
    nodes: Iterable[Node], table: Table, options: Options, moments: Moments, known: Transforms
) -> dict[str, Variable]:
    """Add what a pass summarised to `known`; give the variables that need no more, on `table`."""

    def transform(call: Call, name: str, /, *values: Any, **keywords: Any) -> Transform:
        if call.text not in known:
            if (rules := moments.get(call.text)) is None:
                raise _NeedsPass
            known[call.text] = _from_moments(name, rules, values, keywords)
        return known[call.text]

    learner = functools.partial(functools.partial, transform)
    variables = {}
    for node in nodes:
        with contextlib.suppress(_NeedsPass):
            variables[node.text] = evaluate(node, table, options.env, learner=learner)
    return variables


def _arguments(name: str, values: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(LEARNERS[name]).bind(*values, **options).arguments
    return {key: value for key, value in bound.items() if value is not None}


def _degree(values: tuple[Any, ...], options: dict[str, Any]) -> int:
    return learn_poly(*values, **options | {"raw": True}).degree


def _columns(values: Any) -> list[Floats]:
    arrays = [numeric(value) for value in values if isinstance(value, PER_ROW)]
    return list(np.column_stack(arrays).T)


def _needs_rows(name: str, given: dict[str, Any]) -> bool:
    """Tell whether the arguments leave anything to learn, and refuse what no summary gives."""
    if not isinstance(given["x"], PER_ROW):
        return False
    if name not in (*FACTOR_MAKERS, *_BY_RANGE, *_BY_MOMENTS):
        raise LmselError(
            "Exact quantiles of a Dask frame cannot be found in a pass. Write the numbers in the "
            "formula or pass them in env; frame['x'].quantile([...]).compute() approximates them."
        )
    if name in ("bs", "ns") and "df" in given and "knots" not in given:
        fewest = (given.get("degree", 3) if name == "bs" else 1) + bool(given.get("intercept"))
        if given["df"] > fewest:
            raise LmselError(
                "df puts the knots at quantiles, which cannot be found exactly in a pass over a "
                f"Dask frame. Give them, as in {name}(x, knots = c(1, 2)); "
                "frame['x'].quantile([...]).compute() approximates them."
            )
    has_breaks = name == "cut" and len(vector(given["breaks"])) > 1
    return not (has_breaks or given.get("raw") or "levels" in given)


def _from_moments(
    name: str, rules: tuple[Quadrature, ...], values: tuple[Any, ...], options: dict[str, Any]
) -> Transform:
    if not rules:
        return LEARNERS[name](*values, **options)
    if name in _STATISTICS:
        return Statistic(_STATISTICS[name](add_all(rules)))
    if name == "poly":
        degree = _degree(values, options)
        return Poly(degree, tuple(Orthogonal(r.points, degree, r.counts) for r in rules))
    given = _arguments(name, values, options)
    centre, spread = given.get("center", True), given.get("scale", name == "scale")
    centres = [rule.mean() for rule in rules] if centre is True else numeric(centre)
    centres = np.broadcast_to(centres, len(rules))
    if spread is True:
        spread = np.sqrt([rule.var(c) for rule, c in zip(rules, centres, strict=True)])
    return learn_scale(given["x"], centres, spread)
