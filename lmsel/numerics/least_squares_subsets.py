"""Best subsets by residual sum of squares, from the triangular factor of [X y] alone.

The compiled search needs independent, tolerably conditioned columns. Nodes that lack them are
split here, with orthogonal factorisations, until their parts have them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.dive import Dive, Subproblem, rounding
from lmsel.numerics.subset_search import Job, Step
from lmsel.numerics.subset_space import Extent, Leaderboard, Model, Node, Space, Terms
from lmsel.numerics.swaps import good_subsets

# Up to this many terms, the exact search finds good models sooner than swaps do.
FEW_TERMS = 48
# Enumerating this many subsets takes about as long as setting up one node.
SUBSETS_PER_NODE = 20_000
# A node is split if the allowance for rounding would be more than this share of what it blurs.
BLUR = 1e-4


class LeastSquares:
    """The residual sum of squares of the subsets in a space."""

    def __init__(self, R: Floats, independent: Callable[[list[int]], Bools], space: Space) -> None:
        self.R, self.space = np.asfortranarray(R), space
        self._independent = independent
        self._full_rank = bool(independent(space.columns_of(range(len(space.columns)))).all())

    def basis(self, columns: list[int]) -> list[int]:
        """Leave out the columns that depend on earlier ones."""
        if self._full_rank:
            return columns
        return [c for c, kept in zip(columns, self._independent(columns), strict=True) if kept]

    def factor(self, columns: list[int], given: int) -> Floats:
        """Factor some columns and y, adjusted for the first `given`, which are independent."""
        packed: Floats = dgeqrf(self.R[:, [*columns, -1]], overwrite_a=True)[0]
        return np.triu(packed[given : len(columns) + 1, given:])

    def has_idle_term(self, terms: Terms, rank: int, suspects: list[int]) -> bool:
        """Tell whether one of the suspects adds nothing to the rest of the terms."""
        return rank < len(self.space.columns_of(terms)) and any(
            len(self.basis(self.space.columns_of(terms - {term}))) == rank for term in suspects
        )

    def score(self, terms: Terms) -> Model | None:
        columns = self.space.columns_of(terms)
        basis = self.basis(columns)
        rank = len(basis)
        if rank > self.space.max_rank or (
            rank < len(columns) and self.has_idle_term(terms, rank, self.space.droppable(terms))
        ):
            return None
        packed = dgeqrf(self.R[:, [*basis, -1]], overwrite_a=True)[0]
        return Model(terms, float(packed[rank, rank]) ** 2, rank)

    def guesses(self, board: Leaderboard, urgent: bool) -> Iterator[Terms]:
        if urgent or len(self.space.columns) > FEW_TERMS:
            yield from good_subsets(self.R, self.space, board)

    def root(self) -> Job:
        space = self.space
        free = frozenset(range(len(space.columns))) - space.forced
        columns = self.basis(space.columns_of(range(len(space.columns))))
        loss = float(np.sum(self.factor(columns, len(columns)) ** 2))
        rank = len(self.basis(space.columns_of(space.forced)))
        return _Unopened(self, Node(space.forced, free, loss * (1 - 1e-9), rank))


@dataclass(frozen=True)
class _Unopened:
    """A node that has no factors yet."""

    objective: LeastSquares
    node: Node

    def extents(self, board: Leaderboard) -> list[Extent]:
        return [board.extent(self.node)]

    def advance(self, board: Leaderboard) -> Step:
        objective, space, node = self.objective, self.objective.space, self.node
        if not board.admits(node):
            return Step()
        given = objective.basis(space.columns_of(node.fixed))
        node = node._replace(rank=len(given))
        suspects = [t for t in space.droppable(node.fixed | node.free) if t in node.fixed]
        if node.rank > space.max_rank or objective.has_idle_term(node.fixed, node.rank, suspects):
            return Step()
        own = float(np.sum(objective.factor(given, node.rank) ** 2))
        alone = Node(node.fixed, frozenset(), own * (1 - 1e-9), node.rank)
        if not node.free or len(node.fixed) == space.max_terms:
            return Step(candidates=[alone])
        opened = self._open(board, node, given)
        if isinstance(opened, Subproblem):
            step = Dive(opened, board, lambda part: _Unopened(objective, part)).advance(board)
            return step._replace(candidates=[alone, *step.candidates])
        return Step([_Unopened(objective, part) for part in opened], [alone])

    def _open(self, board: Leaderboard, node: Node, given: list[int]) -> Subproblem | list[Node]:
        """Start the compiled search, or split the node on a term that stands in its way."""
        objective, space = self.objective, self.objective.space
        columns = {term: list(space.columns[term]) for term in sorted(node.free)}
        basis = objective.basis(given + [c for own in columns.values() for c in own])
        independent = set(basis)
        tangled: list[int] = []  # the terms that depend on other free terms
        for term, own in list(columns.items()):
            if not independent.issuperset(own):
                columns[term] = own = objective.basis(given + own)[len(given) :]
                if not own and space.dependants[term] & node.free:
                    return space.split(node, term)
                if not own:
                    del columns[term]
                elif not independent.issuperset(own):
                    tangled.append(term)
        if not columns:
            return []
        terms = sorted(columns, key=lambda term: len(columns[term]) > 1)
        widths = np.array([len(columns[term]) for term in terms])
        R = objective.factor(given + [c for term in terms for c in columns[term]], len(given))
        p = int(widths.sum())
        R[:, :p] /= np.linalg.norm(R[:, :p], axis=0)
        floor = objective.factor(basis, len(basis)) if tangled else R[p:, p:]
        node = node._replace(free=frozenset(terms), loss=float(np.sum(floor**2)) * (1 - 1e-9))
        if not board.admits(node):
            return []

        inverse, obstacle, nullity = None, None, p + len(given) - len(basis)
        if tangled or len(R) <= p:
            obstacle = (tangled or terms)[0]
        else:
            inverse = dtrtri(R[:p, :p])[0]
            inflation = np.sum(inverse**2, axis=1)
            if rounding(p) * inflation.max() > BLUR:
                obstacle = np.repeat(terms, widths)[np.argmax(inflation)].item()
            elif board.exact < node.loss < rounding(p) * np.sum(R[:, p] ** 2) / BLUR:
                strongest = np.argmax((inverse @ R[:p, p]) ** 2 / inflation)
                return space.split(node, np.repeat(terms, widths)[strongest].item())
        if obstacle is not None:
            # Without bounds the search enumerates, which beats splitting if the subsets are few.
            spare = space.max_terms - len(node.fixed)
            if _count_subsets(len(terms), spare) > SUBSETS_PER_NODE * 2**nullity:
                return space.split(node, obstacle)
            inverse = None
        regular = len(space.columns_of(node.fixed | node.free)) == len(basis) <= space.max_rank
        return Subproblem(node, terms, widths, R, inverse, regular)


def _count_subsets(n_terms: int, max_terms: int) -> int:
    return sum(math.comb(n_terms, size) for size in range(min(n_terms, max_terms) + 1))
