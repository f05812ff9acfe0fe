"""The terms among which a search may move."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lmsel.design.building import check_mentioned
from lmsel.design.design import Design
from lmsel.errors import LmselError, check_choice, listing
from lmsel.formula.syntax import formula_text, parse_formula
from lmsel.formula.terms import Formula, Term, margins, read_formula
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Ints


@dataclass(frozen=True, eq=False)
class Scope:
    """A starting model, the terms that must stay, and all terms. Terms go by place in `upper`.

    `texts` holds the lower and upper formulas as the user wrote them.
    """

    start: Formula
    lower: frozenset[Term]
    upper: Formula
    forward: bool
    backward: bool
    texts: tuple[str | None, str | None] = (None, None)

    @cached_property
    def place(self) -> dict[Term, int]:
        return {term: place for place, term in enumerate(self.upper.terms)}

    @cached_property
    def has_interactions(self) -> bool:
        return bool(self.upper.terms) and len(self.upper.terms[-1]) > 1

    @cached_property
    def nesting(self) -> tuple[Ints, Ints]:
        """Pairs of places, as two arrays: a term, and a term that contains it."""
        inside = margins(self.upper.terms) if self.has_interactions else {}
        pairs = [(self.place[part], self.place[term]) for term in inside for part in inside[term]]
        parts, wholes = np.array(pairs, dtype=np.intp).reshape(-1, 2).T.copy()
        return parts, wholes

    def restarted(self, design: Design) -> Scope:
        """Read the scope again for another starting model, which it is widened to hold."""
        start = design.formula
        lower, upper = (None if end is None else read_terms(design, end) for end in self.texts)
        terms = dict.fromkeys([*(upper or start).terms, *start.terms])
        kept = frozenset(lower.terms if lower else ()) & frozenset(start.terms)
        return replace(self, start=start, lower=kept, upper=start.with_terms(terms, upper))


def read_scope(design: Design, scope: Any, direction: str | None) -> Scope:
    """Read `step`'s arguments, with R's defaults."""
    if direction is None:
        direction = "backward" if scope is None else "both"
    check_choice("direction", direction, ("both", "backward", "forward"))
    ends = scope if isinstance(scope, Mapping) else {"upper": scope}
    if unknown := ends.keys() - {"lower", "upper"}:
        raise LmselError(f"scope takes the keys 'lower' and 'upper', not {listing(unknown)}.")
    texts = _text(ends.get("lower")), _text(ends.get("upper"))
    lower, upper = (None if text is None else read_terms(design, text) for text in texts)
    start = design.formula
    if upper and (outside := set(start.terms).difference(upper.terms)):
        labels = listing(sorted(map(start.label, outside)))
        raise LmselError(
            f"The scope must hold the model's own terms, but lacks {labels}. "
            "To keep them, start it with a dot, as in '~ . + x'."
        )
    if lower and (outside := set(lower.terms).difference(start.terms)):
        labels = listing(sorted(map(lower.label, outside)))
        raise LmselError(f"The starting model must hold the lower scope, but lacks {labels}.")
    if direction == "forward" and len((upper or start).terms) == len(start.terms):
        raise LmselError(
            "A forward search has nothing to add. Start from a smaller model, and name the "
            "candidates in scope, as in step(lm('y ~ 1', data), scope='~ a + b')."
        )
    if upper:
        upper = replace(
            upper,
            response=start.response,
            intercept=start.intercept,
            offsets=start.offsets,
            variables={**upper.variables, **start.variables},
            written=None,
        )
    return Scope(
        start,
        frozenset(lower.terms if lower else ()),
        upper.with_terms(upper.terms) if upper else start,
        forward=direction != "backward" and (scope is None or upper is not None),
        backward=direction != "forward",
        texts=texts,
    )


def _text(end: Any) -> str | None:
    if isinstance(end, Fit):
        return end.formula
    if isinstance(end, list | tuple) and all(isinstance(label, str) for label in end):
        return "~ " + (" + ".join(end) or "1")
    return None if end is None else formula_text(end)


def read_terms(design: Design, scope: Any) -> Formula:
    """Expand a scope, where a dot is the model's terms or, if it has none, every other column."""
    table, model = design.table, design.formula
    text = _text(scope)
    if not model.terms and model.response:
        text = f"{model.response.text} ~ {parse_formula(formula_text(text)).right.text}"
    formula = read_formula(
        text, design.rows.encoding.options.dot(table.names), model if model.terms else None
    )
    check_mentioned(formula, table)
    return formula
