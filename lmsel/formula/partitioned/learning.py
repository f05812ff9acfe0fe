"""Learn transforms from summaries of the partitions, innermost first."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.encoding import Encoding, Options
from lmsel.formula.expressions import Variable, evaluate
from lmsel.formula.functions import FACTOR_MAKERS, LEARNERS
from lmsel.formula.nodes import Call, Name, Node
from lmsel.formula.partitioned.summaries import Claims, Quadrature, claims_of
from lmsel.formula.partitioned.table import ByKey
from lmsel.formula.polynomials import Orthogonal, Poly, learn_poly
from lmsel.formula.table import Table
from lmsel.formula.transforms import Statistic, Transform, learn_factor, learn_scale, vector
from lmsel.formula.values import PER_ROW, Factor, Matrix, numeric
from lmsel.numerics.arrays import Floats, Ints

Moments = ByKey[tuple[Quadrature, ...]]
"""A rule for each column of each call that was summarised; none if witnesses are enough."""

_BY_RANGE = ("min", "max", "cut", "bs", "ns")
_BY_MOMENTS = ("poly", "scale", "center", "mean", "sum", "sd", "var", "np.std", "np.var")
_BASES = ("poly", "scale", "center", "bs", "ns")


class Unlearned(Exception):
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
        self, table: Table, options: Options, learn_on: Ints | None, known: dict[str, Transform]
    ) -> None:
        super().__init__(table, options, learn_on)
        self.known = known
        self.moments: Moments = ByKey()
        self.claims: Claims = {}
        self._learning_rows = np.arange(table.size) if learn_on is None else learn_on

    def summarise(self, nodes: Iterable[Node]) -> bool:
        """Summarise the variables, and tell whether all of them could be evaluated."""
        self.claims.update(
            (("Any row", None), (0.0, row)) for row in self._learning_rows[:1].tolist()
        )
        settled = True
        for node in nodes:
            try:
                values = self.variable(node).values
            except Unlearned:
                settled = False
                continue
            if isinstance(values, Factor):
                self.claims.update(claims_of(node.text, values, self._learning_rows))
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
        _check_mergeable(name, given)
        if _is_fixed(name, given):
            return LEARNERS[name](*values, **options)
        if name in _BY_MOMENTS:
            size = 1 + (
                learn_poly(*values, **options | {"raw": True}).degree if name == "poly" else 1
            )
            columns = _columns([given["x"], *given.get("others", ())])
            self.moments[call.text] = tuple(Quadrature.of(x, size) for x in columns)
        else:
            self.moments[call.text] = ()
            text, positions = call.arguments[0][1].text, np.arange(len(self._learning_rows))
            claims = claims_of(text, given["x"], positions, distinct=name in FACTOR_MAKERS)
            for key, (score, position) in claims.items():
                self.claims[key] = score, int(self._learning_rows[position])
        if outermost and name in _BASES:
            return _StandIn()
        if outermost and name in FACTOR_MAKERS and "labels" not in given:
            return learn_factor(given["x"])
        raise Unlearned


@dataclass(eq=False)
class Lessons:
    """The transforms that the passes so far have taught, by the text of their calls."""

    options: Options
    known: dict[str, Transform] = field(default_factory=dict)

    def learn(self, node: Node, witnesses: Table, moments: Moments) -> Variable | None:
        """Learn what a pass summarised; give the variable on the witnesses, if that is all."""

        def learn(call: Call, name: str, /, *values: Any, **options: Any) -> Transform:
            if call.text not in self.known:
                if moments.get(call.text):
                    transform = _from_moments(name, moments[call.text], values, options)
                elif call.text in moments or _is_fixed(name, _arguments(name, values, options)):
                    transform = LEARNERS[name](*values, **options)
                else:
                    raise Unlearned
                self.known[call.text] = transform
            return self.known[call.text]

        try:
            return evaluate(
                node,
                witnesses,
                self.options.env,
                learner=lambda call, name: functools.partial(learn, call, name),
            )
        except Unlearned:
            return None


def _arguments(name: str, values: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(LEARNERS[name]).bind(*values, **options).arguments
    return {key: value for key, value in bound.items() if value is not None}


def _columns(values: Any) -> list[Floats]:
    arrays = [numeric(value) for value in values if isinstance(value, PER_ROW)]
    return list(np.column_stack(arrays).T)


def _is_fixed(name: str, given: dict[str, Any]) -> bool:
    """Tell whether the arguments settle the transform, so that any rows would teach the same."""
    return (
        not isinstance(given["x"], PER_ROW)
        or bool(given.get("raw"))
        or "levels" in given
        or (name == "cut" and len(vector(given["breaks"])) > 1)
    )


def _check_mergeable(name: str, given: dict[str, Any]) -> None:
    if not isinstance(given["x"], PER_ROW):
        return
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


def _from_moments(
    name: str, rules: tuple[Quadrature, ...], values: tuple[Any, ...], options: dict[str, Any]
) -> Transform:
    if name == "poly":
        degree = learn_poly(*values, **options | {"raw": True}).degree
        return Poly(degree, tuple(Orthogonal(r.points, degree, r.counts) for r in rules))
    if name not in ("scale", "center"):
        rule = functools.reduce(Quadrature.__add__, rules)
        if name in ("np.std", "np.var"):
            variance = rule.var(ddof=0)
            return Statistic(variance if name == "np.var" else variance**0.5)
        return Statistic(getattr(rule, name)())
    given = _arguments(name, values, options)
    centre, spread = given.get("center", True), given.get("scale", name == "scale")
    centres = [rule.mean() for rule in rules] if centre is True else numeric(centre)
    centres = np.broadcast_to(centres, len(rules))
    if spread is True:
        spread = np.array([rule.sd(c) for rule, c in zip(rules, centres, strict=True)])
    return learn_scale(given["x"], centres, spread)
