"""The models that stepwise searches meet, which an unproved subset search must at least match."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.models.estimators import MaximumLikelihood
from lmsel.numerics.subsets.space import Space, Subtree
from lmsel.selection.stepwise.position import Position
from lmsel.selection.stepwise.rules import LeastCriterion
from lmsel.selection.stepwise.scope import Scope
from lmsel.selection.stepwise.walk import walk

_MAX_MOVES = 5_000
_SHADE = 1 - 1e-6  # turns a stepwise loss, which is updated and not refitted, into a lower bound


def stepwise_models(
    design: Design,
    estimator: MaximumLikelihood,
    space: Space,
    criterion: str,
    k: Sequence[float],
    sigma2: float | None = None,
) -> Iterator[Subtree]:
    """Walk from the least model and from the largest, one way and both ways, at each penalty."""
    upper = design.formula
    lower = [upper.terms[place] for place in sorted(space.forced)]
    starts = [space.forced, *[frozenset(range(len(upper.terms)))] * (design.width < design.nobs)]
    for start, both in itertools.product(starts, (False, True)):
        grows = start == space.forced
        first = upper.with_terms(lower) if grows else upper
        scope = Scope(first, frozenset(lower), upper, grows or both, not grows or both)
        is_capped = grows and space.max_terms < len(upper.terms)
        moves = (space.max_terms - len(start)) * (1 + both) if is_capped else _MAX_MOVES
        with suppress(LmselError):  # where `step` is refused, there is nothing to match
            position = Position(design, scope, estimator)
            rule = LeastCriterion(criterion, position, np.array(k, dtype=float))
            rule.base.sigma2 = sigma2
            rule.criterion.check(rule.base)
            for ending in walk(position, rule, moves):
                terms = start
                for move, _, loss, rank in ending.stages:
                    terms ^= {move.place} if move else set()
                    if len(terms) <= space.max_terms:
                        yield Subtree(terms, frozenset(), loss * _SHADE, rank)
