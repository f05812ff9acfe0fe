"""Set up the compiled search for one node, so that rounding can never prune a winner.

Rounding is allowed for on one side only, which holds however ill-conditioned the columns are:

- A computed Cholesky factor of a matrix with a unit diagonal is exact for a matrix within
  `rounding` of it. Adding that much to the diagonal of the inverse can only understate the cost of
  dropping columns, and taking it from the diagonal of the cross-product can only understate an RSS.
- The computed inverse of R has its rows turned by an angle of at most `rounding` times the
  condition number, which moves the root of any cost by at most e, that angle times the length of
  the fit. Since (root - e)**2 >= (1 - t) * root**2 - e**2 / t, scaling the coefficients and
  lowering the floor covers it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.subsets import kernel
from lmsel.numerics.subsets.search import JOBS_PER_ROUND, Expansion, Job
from lmsel.numerics.subsets.space import TIE, Extent, Leaderboard, Space, Subtree

# Multiplications between pauses: some tens of milliseconds.
WORK_PER_STEP = 2**28


class Subproblem(NamedTuple):
    """A node with its factors."""

    node: Subtree
    terms: list[int]  # the free terms, those of one column first
    widths: Ints
    R: Floats  # for their columns, of unit length, and y, all adjusted for the fixed terms
    inverse: Floats | None  # of the columns' part of R; None to enumerate without bounds
    regular: bool  # whether every model in the node has independent columns


def rounding(n_columns: int) -> float:
    """Bound the 2-norm of the error in forming and factoring a matrix with a unit diagonal."""
    return 2 * (n_columns + 4) ** 2 * float(np.finfo(float).eps)


def _cholesky(matrix: Floats, border: Floats, depth: int) -> kernel.Cholesky:
    rows, diagonals, borders = np.zeros((3, depth + 1, len(matrix)))
    diagonals[0], borders[0] = np.diag(matrix), border
    return kernel.Cholesky(matrix, rows, diagonals, borders, np.zeros(depth + 1))


def _bounds(R: Floats, inverse: Floats, error: float) -> tuple[kernel.Cholesky, Floats, float]:
    """Give the factor of the inverse cross-product, the curvatures and the least RSS."""
    p = len(inverse)
    lengths = np.linalg.norm(inverse, axis=1)
    unit = inverse / lengths[:, None]
    fit, residual = R[:p, p], abs(R[p, p])
    drift = error * np.sqrt(p) * np.linalg.norm(lengths) * np.linalg.norm(R[:, p])
    shrink = drift / (residual + 2 * drift) if drift else 0.5
    matrix = unit @ unit.T + error * np.eye(p)
    # Any diagonal matrix that dominates the inverse gives a bound that adds up over columns.
    crowding = np.sum(matrix**2, axis=1)
    largest = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(crowding, crowding)))[-1]
    curvature = (1 - np.sqrt(error)) / (largest * crowding)
    coef = unit @ fit * np.sqrt(1 - shrink - error)
    return _cholesky(matrix, coef, p), curvature, residual**2 - drift**2 / shrink


def _links(space: Space, terms: list[int]) -> tuple[Ints, Ints]:
    place = {term: index for index, term in enumerate(terms)}
    links = [
        [place[term], *(place[other] for other in related[term] if other in place)]
        for term in terms
        for related in (space.margins, space.dependants)
    ]
    return np.array([index for link in links for index in link]), np.cumsum([0, *map(len, links)])


class Dive:
    """A depth-first search of a node, which pauses often and gives branches to `reopen`."""

    def __init__(
        self, problem: Subproblem, board: Leaderboard, reopen: Callable[[Subtree], Job]
    ) -> None:
        node, terms, widths, R, inverse, regular = problem
        space = board.space
        self._node, self._terms, self._reopen = node, np.array(terms), reopen
        self._offset = board.extent(node).least
        p, spare = R.shape[1] - 1, min(space.max_terms - len(node.fixed), len(terms))
        error = rounding(max(R.shape))
        cross = R.T @ R
        depth = int(np.sort(widths)[-spare:].sum())
        self._gram = _cholesky(cross[:p, :p] - error * np.eye(p), cross[p, :p], depth)
        slack = np.inf
        if inverse is None:
            # A model may have less rank than columns, so under a criterion no size is ruled out.
            floor = 0.0 if board.by_rank and (p > len(terms) or any(space.margins)) else node.loss
            self._inverse, curvature = _cholesky(np.zeros((1, 1)), np.zeros(1), 0), np.zeros(p)
        else:
            self._inverse, curvature, floor = _bounds(R, inverse, error)
            # A score errs by at most 2 * error * (1 + the squared length of its coefficients).
            blur = 2 * error * (1 + float(np.sum(inverse**2)))
            if regular and blur < 0.5:
                slack = (2 * blur + TIE) * cross[p, p]
        weight = widths if board.by_rank else np.ones_like(widths)
        links, link_start = _links(space, terms)
        self._tree = kernel.Tree(
            start=np.cumsum([0, *widths]),
            weight=weight,
            heaviest=int(weight.max()),
            n_single=int(np.sum(widths == 1)),
            links=links,
            link_start=link_start,
            curvature=curvature,
            floor=float(floor),
            ceiling=float(cross[p, p] * (1 - error)),
            slack=float(slack),
            bounded=inverse is not None,
        )
        self._limit = np.full(int(weight.sum()) + 1, np.inf)
        self._walk = kernel.new_walk(self._tree, len(self._inverse.total), spare, board.nbest)

    def _least_loss(self, row: Ints) -> float:
        level, term = row[kernel.N_DROPPED], row[kernel.TERM]
        cost = self._inverse.total[level] + (self._walk.cost[level, term] if term >= 0 else 0.0)
        return max(float(self._tree.floor + cost), self._node.loss)

    def _give_away(self, row: Ints) -> Job:
        tree, walk = self._tree, self._walk
        decided = walk.trail[: row[kernel.DECIDED]]
        fixed = decided[walk.status[decided] == kernel.FIXED]
        if (term := row[kernel.TERM]) >= 0:
            dropped = tree.links[tree.link_start[2 * term + 1] : tree.link_start[2 * term + 2]]
            decided = np.append(decided, dropped)
        return self._reopen(
            Subtree(
                self._node.fixed.union(self._terms[fixed].tolist()),
                self._node.free.difference(self._terms[decided].tolist()),
                self._least_loss(row),
                self._node.rank + (int(row[kernel.N_FIXED]) if tree.bounded else 0),
            )
        )

    def extents(self, board: Leaderboard) -> list[Extent]:
        bottom, top = self._walk.cursor[[kernel.BOTTOM, kernel.TOP]]
        extents = []
        for row in self._walk.pending[bottom:top]:
            least, most = (row[[kernel.LEAST, kernel.MOST]] + self._offset).tolist()
            if board.by_rank and not self._tree.bounded:
                least = self._offset
            extents.append(Extent(self._least_loss(row), least, most))
        return extents

    def advance(self, board: Leaderboard, waiting: int) -> Expansion:
        walk, cursor, limit = self._walk, self._walk.cursor, self._limit
        shared = board.limits[self._offset : self._offset + len(limit)]
        limit[: len(shared)] = np.minimum(limit[: len(shared)], shared)
        limit[len(shared) :] = -np.inf
        if board.by_rank and not self._tree.bounded:
            np.maximum(limit, 0.0, out=limit)
        cursor[kernel.FOUND] = 0
        reason, visited, work = kernel.explore(
            self._tree, self._inverse, self._gram, walk, limit, WORK_PER_STEP
        )

        n_found = cursor[kernel.FOUND]
        sizes, losses = walk.found_size[:n_found], walk.found_rss[:n_found]
        exact_rank = board.by_rank and self._tree.bounded
        candidates = [
            Subtree(
                self._node.fixed.union(self._terms[walk.found[index]].tolist()),
                frozenset(),
                float(losses[index]),
                self._node.rank + (int(sizes[index]) if exact_rank else 0),
            )
            for index in np.flatnonzero(losses <= limit[sizes])
        ]
        jobs: list[Job] = []
        if reason == kernel.SINGULAR:
            cursor[kernel.TOP] -= 1
            jobs.append(self._give_away(walk.pending[cursor[kernel.TOP]]))
        elif cursor[kernel.TOP] - cursor[kernel.BOTTOM] > 1 and waiting < JOBS_PER_ROUND:
            # The oldest branch is the largest. As a job of its own it occupies another thread, and
            # its fresh, smaller factors give tighter bounds.
            jobs.append(self._give_away(walk.pending[cursor[kernel.BOTTOM]]))
            cursor[kernel.BOTTOM] += 1
        paused = self if cursor[kernel.TOP] > cursor[kernel.BOTTOM] else None
        return Expansion(jobs, paused, candidates, visited=visited, work=work)
