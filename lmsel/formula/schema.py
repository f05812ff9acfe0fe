"""What a formula learned from its training rows, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lmsel.formula.contrasts import Coding
from lmsel.formula.expressions import Env, Memory
from lmsel.formula.terms import CodedTerm, Formula


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments of `lm` and `glm` that shape a design, kept so that it can be built again."""

    weights: Any = None
    subset: Any = None
    contrasts: Any = None
    env: Env = field(default_factory=Env)

    def contrast_for(self, text: str) -> object:
        if not isinstance(self.contrasts, Mapping):
            return self.contrasts
        return self.contrasts.get(text, self.contrasts.get(text.strip("`")))

    def without_rows(self) -> Options:
        """Keep a column's name or an expression, but no array of one value for each row."""
        weights, subset = (a if isinstance(a, str) else None for a in (self.weights, self.subset))
        return Options(weights, subset, self.contrasts, self.env)


@dataclass(frozen=True, eq=False)
class Schema:
    """All that it takes to turn new rows into the same columns. It holds no row.

    `memories` has each variable's kinds of column, constants, knots and the like, and `codings`
    each factor's levels and contrasts. `classes` names the two of a categorical response.
    """

    formula: Formula
    options: Options
    memories: Mapping[str, Memory]
    codings: Mapping[str, Coding]
    coded: tuple[CodedTerm, ...] | None = None
    classes: tuple[str, ...] = ()
    weighted: bool = False
