"""What a subset search ranges over, and how it keeps the best models that it meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.triangle import Triangle

type TermSet = frozenset[int]
type RankCriterion = Callable[[Floats, Ints], Floats]

# Losses this close, in relative terms, differ by rounding alone.
TIE = 1e-12


class Subset(NamedTuple):
    """A scored subset. Its loss is the RSS or the deviance."""

    terms: TermSet
    loss: float
    rank: int


class Subtree(NamedTuple):
    """The models that have all the `fixed` terms and any of the `free` ones."""

    fixed: TermSet
    free: TermSet
    loss: float  # none of them has a smaller loss
    rank: int  # nor a smaller rank


class Extent(NamedTuple):
    """The least loss of some models, and the range of their sizes as a leaderboard counts them."""

    loss: float
    least: int
    most: int


@dataclass(frozen=True, eq=False)
class Space:
    """The admissible subsets of some terms, which are numbered from 0.

    A subset is admissible if it has the forced terms and the margins of all its terms, keeps to
    the limits, and has no term that could be dropped without a loss of rank.
    """

    triangle: Triangle
    base: Sequence[int]  # the columns of every model, such as the intercept
    columns: Sequence[Sequence[int]]
    margins: Sequence[TermSet]  # all the terms that each one contains
    forced: TermSet
    max_terms: int
    max_rank: int

    @cached_property
    def dependants(self) -> list[TermSet]:
        """The terms that contain each term."""
        found: list[set[int]] = [set() for _ in self.columns]
        for term, margins in enumerate(self.margins):
            for margin in margins:
                found[margin].add(term)
        return [frozenset(terms) for terms in found]

    def columns_of(self, terms: Iterable[int]) -> list[int]:
        """Give the columns of a model, in the order of its terms."""
        return [*self.base, *(column for term in sorted(terms) for column in self.columns[term])]

    def basis(self, columns: list[int]) -> list[int]:
        """Leave out the columns that depend on earlier ones."""
        if len(self.triangle.independent) == self.triangle.width or not columns:
            return columns
        return [columns[j] for j in self.triangle.select(np.array(columns)).independent]

    def is_viable(self, node: Subtree) -> bool:
        """Tell whether fixed terms of this rank leave room for an admissible model."""
        fixed, columns = node.fixed, self.columns_of(node.fixed)
        if len(fixed) > self.max_terms or node.rank > self.max_rank:
            return False
        if node.rank == len(columns) and all(self.columns[term] for term in fixed):
            return True
        return all(
            len(self.basis(self.columns_of(fixed - {term}))) < node.rank
            for term in fixed.intersection(self.droppable(fixed | node.free))
        )

    def root(self) -> Subtree:
        """Give the node of all the models."""
        free = frozenset(range(len(self.columns))) - self.forced
        return Subtree(self.forced, free, 0.0, len(self.basis(self.columns_of(self.forced))))

    def with_margins(self, terms: Iterable[int]) -> TermSet:
        """Give the smallest set that holds the terms and respects marginality."""
        given = frozenset(terms)
        return given.union(*(self.margins[term] for term in given))

    def droppable(self, terms: TermSet) -> list[int]:
        """Give the terms that are neither forced nor a margin of another."""
        return [t for t in sorted(terms - self.forced) if self.dependants[t].isdisjoint(terms)]

    def split(self, node: Subtree, term: int) -> list[Subtree]:
        """Give the part of a node that lacks a free term, and the part that has it."""
        fixed = node.fixed | self.with_margins([term])
        return [
            node._replace(free=node.free - self.dependants[term] - {term}),
            node._replace(fixed=fixed, free=node.free - fixed),
        ]


class Leaderboard(ABC):
    """The best models so far, and the losses that another must reach to join them.

    Losses up to `exact` are those of a perfect fit, which nothing can beat.
    """

    by_rank: bool  # whether `limits` goes by a model's rank, or by its number of terms
    limits: Floats
    nbest = 1

    def __init__(self, space: Space, exact: float, length: int) -> None:
        self.space, self.exact = space, max(exact, math.ulp(0.0))
        self.limits = np.full(length, np.inf)

    @property
    @abstractmethod
    def models(self) -> list[Subset]:
        """The models kept."""

    @abstractmethod
    def offer(self, model: Subset) -> None:
        """Keep an admissible model if it is among the best."""

    @abstractmethod
    def gaps(self, unexplored: Iterable[Extent]) -> list[float]:
        """Bound how far an unexplored model could be ahead of each model kept."""

    def promise(self, candidates: Sequence[Subtree]) -> Floats:
        """Give a key that sorts the likely winners first, so that the rest need no scoring."""
        return np.array([node.loss for node in candidates])

    def extent(self, node: Subtree) -> Extent:
        """Give the sizes that a node might reach."""
        if self.by_rank:
            return Extent(node.loss, node.rank, self.space.max_rank)
        return Extent(node.loss, len(node.fixed), len(node.fixed) + len(node.free))

    def admits(self, node: Subtree) -> bool:
        """Tell whether a node might hold a model to keep."""
        loss, least, most = self.extent(node)
        highest = self.limits[least : most + 1].max(initial=-np.inf)
        return len(node.fixed) <= self.space.max_terms and bool(loss <= highest)

    def _least_losses(self, unexplored: Iterable[Extent]) -> Floats:
        losses = np.full(len(self.limits), np.inf)
        for loss, least, most in unexplored:
            reached = losses[least : most + 1]
            np.minimum(reached, max(loss, self.exact), out=reached)
        return losses


def _comes_first(model: Subset, rival: Subset, loss_to_tie: float) -> bool:
    if not math.isclose(model.loss, loss_to_tie, rel_tol=TIE):
        return model.loss < loss_to_tie
    return (model.rank, sorted(model.terms)) < (rival.rank, sorted(rival.terms))


class BestOfEachSize(Leaderboard):
    """The `nbest` models of least loss for each number of terms."""

    by_rank = False

    def __init__(self, space: Space, exact: float, nbest: int) -> None:
        super().__init__(space, exact, space.max_terms + 1)
        self.nbest = nbest
        self._kept: list[list[Subset]] = [[] for _ in self.limits]

    @property
    def models(self) -> list[Subset]:
        return [model for kept in self._kept for model in kept]

    def offer(self, model: Subset) -> None:
        model = model._replace(loss=max(model.loss, self.exact))
        size = len(model.terms)
        kept = self._kept[size]
        if any(model.terms == rival.terms for rival in kept):
            return
        place = len(kept)
        while place and _comes_first(model, kept[place - 1], kept[place - 1].loss):
            place -= 1
        kept.insert(place, model)
        del kept[self.nbest :]
        if len(kept) == self.nbest:
            worst = kept[-1].loss
            self.limits[size] = worst * (1 + TIE) if worst > self.exact else -np.inf

    def gaps(self, unexplored: Iterable[Extent]) -> list[float]:
        bounds = self._least_losses(unexplored)
        return [max(model.loss - float(bounds[len(model.terms)]), 0.0) for model in self.models]


class BestByCriterion(Leaderboard):
    """The model with the least `criterion(loss, rank)`, which must rise with the loss."""

    by_rank = True

    def __init__(self, space: Space, exact: float, criterion: RankCriterion) -> None:
        super().__init__(space, exact, space.max_rank + 1)
        self._criterion = criterion
        self._best: list[Subset] = []
        self._value = np.inf

    @property
    def models(self) -> list[Subset]:
        return self._best

    def offer(self, model: Subset) -> None:
        model = model._replace(loss=max(model.loss, self.exact))
        tying = self.limits[model.rank] / (1 + TIE)
        if self._best and not _comes_first(model, self._best[0], tying):
            return
        self._best = [model]
        self._value = float(self._criterion(np.array([model.loss]), np.array([model.rank]))[0])
        losses = self._losses_that_tie()
        # The criterion may be too coarse to tell near losses apart, but at one rank they decide.
        losses[model.rank] = model.loss
        with np.errstate(over="ignore"):  # under a huge penalty, any loss at a lower rank wins
            self.limits = np.where(losses > self.exact, losses * (1 + TIE), -np.inf)

    def promise(self, candidates: Sequence[Subtree]) -> Floats:
        losses = np.maximum(super().promise(candidates), self.exact)
        return self._criterion(losses, np.array([node.rank for node in candidates]))

    def _losses_that_tie(self) -> Floats:
        """Invert the criterion at each rank, by finding a float's bits three at a time."""
        length, digits = len(self.limits), np.arange(1, 8)
        ranks = np.repeat(np.arange(length), len(digits))
        bits = np.zeros(length, dtype=np.int64)
        with np.errstate(all="ignore"):
            for shift in range(60, -1, -3):
                trials = (bits[:, None] + (digits << shift)).view(np.float64).ravel()
                within = self._criterion(np.maximum(trials, self.exact), ranks) <= self._value
                bits += within.reshape(length, -1).sum(axis=1) << shift
        return bits.view(np.float64)

    def gaps(self, unexplored: Iterable[Extent]) -> list[float]:
        losses = self._least_losses(unexplored)
        ranks = np.flatnonzero(losses <= self.limits)
        bound = self._criterion(losses[ranks], ranks).min(initial=self._value)
        return [self._value - float(bound) if bound < self._value else 0.0]
