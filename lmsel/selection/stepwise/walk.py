"""The stepwise loop. Variants of a rule share their moves until they part ways."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmsel.errors import LmselError
from lmsel.numerics.arrays import Ints
from lmsel.progress import Progress
from lmsel.selection.stepwise.position import Move, Neighbours, Position
from lmsel.selection.stepwise.rules import Minimise, Rule

_NO_BETTER = 1e-7  # R's margin


class Stage(NamedTuple):
    """A model on the path, and the move that led to it."""

    move: Move | None
    deviance: float
    loss: float
    rank: int


class Ending(NamedTuple):
    """Where some variants of the rule stopped. The position lasts until the next ending."""

    variants: Ints
    stages: tuple[Stage, ...]
    position: Position


type Observer = Callable[[Position, Sequence[Neighbours], Move | None], None]


def walk(
    position: Position, rule: Rule, steps: int, observe: Observer | None = None
) -> Iterator[Ending]:
    """Search from a position, which is used up, until every variant of the rule has stopped."""
    if position.rank >= position.nobs and not position.likelihood.fixed_dispersion:
        raise LmselError(
            f"The starting model has as many coefficients as rows ({position.nobs}), so it "
            "interpolates and no criterion can judge it. Search forward from a smaller model."
        )
    # A neighbour's score is its true criterion unless terms are recoded or a dispersion is held.
    may_mislead = position.pool.recodes or not position.scorer.is_exact
    pending = [Ending(np.arange(rule.variants), (_stage(position, None),), position)]
    with Progress("Steps") as progress:
        while pending:
            variants, stages, position = pending.pop()
            followers: defaultdict[Move | None, list[int]] = defaultdict(list)
            moves = _next_moves(position, rule, variants, observe) if len(stages) <= steps else []
            for variant, move in zip(
                variants.tolist(), moves or [None] * len(variants), strict=True
            ):
                followers[move].append(variant)
            if stopped := followers.pop(None, None):
                yield Ending(np.array(stopped), stages, position)
            for count, (move, group) in enumerate(followers.items(), start=1):
                assert move is not None
                moved = position.copy() if may_mislead or count < len(followers) else position
                moved.apply(move)
                going = variants if len(group) == len(variants) else np.array(group)
                if may_mislead and isinstance(rule, Minimise):
                    before = rule.values(position, going)
                    worse = rule.values(moved, going) >= before + _NO_BETTER * (
                        1 + 1e-5 * abs(before)
                    )
                    if worse.any():
                        yield Ending(going[worse], stages, position)
                        going = going[~worse]
                if len(going):
                    pending.append(Ending(going, (*stages, _stage(moved, move)), moved))
            progress.advance()


def _stage(position: Position, move: Move | None) -> Stage:
    return Stage(move, position.scorer.deviance, position.scorer.loss, position.rank)


def _next_moves(
    position: Position, rule: Rule, variants: Ints, observe: Observer | None
) -> list[Move | None]:
    options, moves = [], None
    if position.scope.backward and len(places := position.droppable()):
        options.append(position.neighbours(places, adding=False))
        # As in R, a term that adds no rank goes first, whatever the criterion; the last one first.
        if len(idle := places[options[0].trials.rank == position.rank]):
            moves = [Move(int(idle[-1]), False)] * len(variants)
    if not moves and position.scope.forward and len(places := position.addable()):
        options.append(position.neighbours(places, adding=True))
    if not options:
        return []
    chosen: list[Move | None] = [*moves] if moves else rule.choose(position, options, variants)
    if observe:
        observe(position, options, chosen[0])
    return chosen
