"""Best subsets by residual sum of squares, from the triangular factor of [X y] alone.

The compiled search needs independent, tolerably conditioned columns. Nodes that lack them are
split here, with orthogonal factorisations, until their parts have them.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmsel.numerics.arrays import Floats
from lmsel.numerics.subsets.dive import Dive, Subproblem, rounding
from lmsel.numerics.subsets.search import Expansion, Job, search
from lmsel.numerics.subsets.space import (
    BestOfEachSize,
    Extent,
    Leaderboard,
    Space,
    Subset,
    Subtree,
    TermSet,
)
from lmsel.numerics.subsets.swaps import good_subsets
from lmsel.numerics.threads import threaded_map
from lmsel.numerics.triangle import NOISE, Triangle, householder, invert, lengths

# Up to this many terms, the exact search finds good models sooner than swaps do.
FEW_TERMS = 48
# Enumerating this many subsets takes about as long as setting up one node.
SUBSETS_PER_NODE = 20_000
# And so does this many fits of its largest model.
FITS_PER_NODE = 8
# A node is split if the allowance for rounding would be more than this share of what it blurs.
BLUR = 1e-4
# Turns an RSS from one orthogonal factorisation into a lower bound on that from another.
SHADE = 1 - 1e-9


class SumOfSquares:
    """The residual sum of squares of the subsets in a space."""

    def __init__(self, space: Space) -> None:
        self.space, R, norms = space, space.triangle.R, space.triangle.norms
        self.R = np.asfortranarray(R / np.append(np.where(norms > 0, norms, 1.0)[:-1], 1.0))
        spread = lengths(R[len(space.base) :, -1:])[0]
        self.exact = float(NOISE * (spread + norms[-1] / 100)) ** 2

    def factor(self, columns: list[int], given: int) -> Floats:
        """Factor some columns and y, adjusted for the first `given`, which are independent."""
        return householder(self.R[:, [*columns, -1]])[given:, given:]

    def rss(self, basis: list[int]) -> float:
        """Give the RSS of independent columns."""
        return float(np.square(self.factor(basis, len(basis))).sum())

    def score(self, terms: TermSet) -> Subset | None:
        basis = self.space.basis(self.space.columns_of(terms))
        if not self.space.is_viable(Subtree(terms, frozenset(), 0.0, len(basis))):
            return None
        return Subset(terms, self.rss(basis), len(basis))

    def work(self, terms: TermSet) -> float:
        return 5e5 + 2 * len(self.R) * len(self.space.columns_of(terms)) ** 2

    def guesses(self, board: Leaderboard, urgent: bool) -> Iterator[TermSet]:
        if urgent or len(self.space.columns) > FEW_TERMS:
            yield from good_subsets(self.R, board)

    def map(self, advance: Callable[[Job], Expansion], jobs: Sequence[Job]) -> Iterable[Expansion]:
        return threaded_map(advance, jobs)

    def root(self) -> Job:
        return _Unopened(self, self.space.root()._replace(loss=self.space.triangle.rss * SHADE))


@functools.cache
def load_kernel() -> None:
    """Compile the search, or load it from the cache, so that no time limit pays for that."""
    space = Space(Triangle(np.eye(2), 2), [], [[0]], [frozenset()], frozenset(), 1, 1)
    search(SumOfSquares(space), BestOfEachSize(space, 0.0, 1))


@dataclass(frozen=True)
class _Unopened:
    """A node that has no factors yet."""

    objective: SumOfSquares
    node: Subtree

    def extents(self, board: Leaderboard) -> list[Extent]:
        return [board.extent(self.node)]

    def advance(self, board: Leaderboard, waiting: int) -> Expansion:
        objective, space, node = self.objective, self.objective.space, self.node
        if not board.admits(node):
            return Expansion()
        given = space.basis(space.columns_of(node.fixed))
        node = node._replace(rank=len(given))
        if not space.is_viable(node):
            return Expansion()
        alone = Subtree(node.fixed, frozenset(), objective.rss(given) * SHADE, node.rank)
        if not node.free or len(node.fixed) == space.max_terms:
            return Expansion(candidates=[alone])
        opened, reopen = self._open(board, node, given), functools.partial(_Unopened, objective)
        work = FITS_PER_NODE * objective.work(node.fixed | node.free)
        if isinstance(opened, Subproblem):
            step = Dive(opened, board, reopen).advance(board, waiting)
            return step._replace(candidates=[alone, *step.candidates], work=work + step.work)
        return Expansion([*map(reopen, opened)], candidates=[alone], work=work)

    def _open(
        self, board: Leaderboard, node: Subtree, given: list[int]
    ) -> Subproblem | list[Subtree]:
        """Start the compiled search, or split the node on a term that stands in its way."""
        objective, space = self.objective, self.objective.space
        columns = {term: list(space.columns[term]) for term in sorted(node.free)}
        basis = space.basis(given + [c for own in columns.values() for c in own])
        independent = set(basis)
        tangled: list[int] = []  # the terms that depend on other free terms
        for term, own in list(columns.items()):
            if not (own and independent.issuperset(own)):
                columns[term] = own = space.basis(given + own)[len(given) :]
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
        floor = objective.rss(basis) if tangled else float(np.sum(R[p:, p] ** 2))
        node = node._replace(free=frozenset(terms), loss=floor * SHADE)
        if not board.admits(node):
            return []

        inverse, obstacle, nullity = None, None, p + len(given) - len(basis)
        if tangled or len(R) <= p:
            obstacle = (tangled or terms)[0]
        else:
            inverse = invert(R[:p, :p])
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
