"""Best subsets by any likelihood. Each node fits its largest model, which bounds all the others."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.candidates.bounds import dual_bounds
from lmsel.models.newton import Optimum, maximise, maximise_among
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Blocks, columns_of
from lmsel.numerics.subsets.search import Expansion, Job
from lmsel.numerics.subsets.space import Extent, Leaderboard, Space, Subset, Subtree, TermSet
from lmsel.numerics.subsets.swaps import good_subsets
from lmsel.schedule import Schedule

_PRECISION = 1e-11
# Turns a converged deviance into a lower bound, even under separation, where it only settles.
_SHADE = 1 - 1e-7
# Fits of fewer cells spend their time in the interpreter, where threads only queue.
_CELLS_FOR_THREADS = 100_000


class SubsetLoss:
    """The loss of the subsets in a space."""

    def __init__(self, space: Space, pool: Design, likelihood: Likelihood) -> None:
        self.space, self.pool, self.likelihood = space, pool, likelihood
        least = space.basis(space.columns_of(space.forced))
        self._null = maximise_among(pool, np.array(least, dtype=int), likelihood)
        if not math.isfinite(self._null.loss):
            raise LmselError(
                f"The model with no terms has no valid means for {likelihood!r}. Add an "
                "intercept, or force a term in."
            )
        self.exact = 1e-10 * max(self._null.loss, likelihood.discrete)

    def rows(self, basis: list[int]) -> Blocks:
        """Give some independent columns."""
        return columns_of(self.pool, np.array(basis, dtype=int))

    def fit(self, rows: Blocks, start: Floats | None = None) -> Optimum:
        """Maximise the likelihood."""
        return maximise(rows, self.likelihood, start, _PRECISION)

    def score(self, terms: TermSet) -> Subset | None:
        basis = self.space.basis(self.space.columns_of(terms))
        if not self.space.is_viable(Subtree(terms, frozenset(), 0.0, len(basis))):
            return None
        return Subset(terms, self.fit(self.rows(basis)).loss, len(basis))

    def work(self, terms: TermSet) -> float:
        width = len(self.space.columns_of(terms))
        return 1e7 + self.pool.nobs * (2_000 + 100 * width + 2 * width**2)

    def guesses(self, board: Leaderboard, urgent: bool) -> Iterator[TermSet]:
        """Search the least-squares problem that approximates the deviance at the forced terms."""
        return good_subsets(self._null.linearised(self.pool).R, board)

    def map(self, advance: Callable[[Job], Expansion], jobs: Sequence[Job]) -> Iterable[Expansion]:
        is_large = self.pool.nobs * self.pool.width >= _CELLS_FOR_THREADS
        return self.pool.rows.together(advance, jobs, Schedule(threaded=is_large))

    def root(self) -> Job:
        return _Unfitted(self, self.space.root(), None)


@dataclass(frozen=True)
class _Unfitted:
    """A node, with a guess at its largest model's coefficients for all the pool's columns."""

    objective: SubsetLoss
    node: Subtree
    start: Floats | None

    def extents(self, board: Leaderboard) -> list[Extent]:
        return [board.extent(self.node)]

    def advance(self, board: Leaderboard, waiting: int) -> Expansion:
        objective, space, node = self.objective, self.objective.space, self.node
        if not (board.admits(node) and space.is_viable(node)):
            return Expansion(visited=0)
        spare = space.max_terms - len(node.fixed)
        node = node if spare else node._replace(free=frozenset())
        terms = node.fixed | node.free
        columns = space.columns_of(terms)
        basis = space.basis(columns)
        if len(node.free) > spare and (spare == 1 or len(basis) >= objective.pool.nobs):
            # The largest model would cost more than it could save.
            parts, whole = _parts(space, node, sorted(node.free))
            return Expansion(
                [_Unfitted(objective, part, None) for part in (*parts.values(), whole)]
            )

        rows = objective.rows(basis)
        optimum = objective.fit(rows, None if self.start is None else self.start[basis])
        largest = Subtree(terms, frozenset(), node.loss, len(basis))
        step = Expansion(work=2 * objective.work(terms))  # a fit, and the bounds of its parts
        if space.is_viable(largest):
            doubtful = [] if optimum.converged else [largest]
            model = Subset(terms, optimum.loss, len(basis))
            step = step._replace(models=[model], doubtful=doubtful)
        if optimum.converged:
            node = node._replace(loss=max(node.loss, optimum.loss * _SHADE - board.exact))
        if not (node.free and board.admits(node)):
            return step
        return step._replace(jobs=self._branch(board, node, rows, basis, optimum))

    def _branch(
        self, board: Leaderboard, node: Subtree, rows: Blocks, basis: list[int], optimum: Optimum
    ) -> list[Job]:
        """Split off the models that lack each free term, the costliest term first."""
        objective, space, beta = self.objective, self.objective.space, optimum.beta
        working = optimum.linearised(rows, observed=objective.likelihood.convex)
        if len(working.independent) < len(basis):
            parts, _ = _parts(space, node, sorted(node.free))
            return [_Unfitted(objective, part, None) for part in parts.values()]

        covariance = working.inverse @ working.inverse.T
        place = {column: index for index, column in enumerate(basis)}
        moves, wald = {}, {}  # the Newton step that takes each term to zero, and its cost
        for term in sorted(node.free):
            own = [place[column] for column in space.columns[term] if column in place]
            slopes = covariance[own]
            pull = np.linalg.solve(slopes[:, own], beta[own])
            moves[term], wald[term] = -pull @ slopes, float(beta[own] @ pull)
        parts, _ = _parts(space, node, sorted(wald, key=lambda term: -wald[term]))

        if len(basis) == len(space.columns_of(node.fixed | node.free)):
            shifts = np.array([moves[term] for term in parts])
            bounds = dual_bounds(rows, optimum, shifts, adding=False) * _SHADE
            for term, bound in zip(parts, np.fmax(bounds, node.loss).tolist(), strict=True):
                parts[term] = parts[term]._replace(loss=bound)

        jobs: list[Job] = []
        for term, part in parts.items():
            if board.admits(part):
                start = np.zeros(objective.pool.width)
                start[basis] = beta + moves[term]
                jobs.append(_Unfitted(objective, part, None if optimum.flat else start))
        return jobs


def _parts(space: Space, node: Subtree, order: list[int]) -> tuple[dict[int, Subtree], Subtree]:
    """Divide a node by the first term that a model lacks; give too the model that lacks none."""
    parts = {}
    for term in order:
        if term in node.free and len(node.fixed) <= space.max_terms:
            parts[term], node = space.split(node, term)
            node = node._replace(rank=len(space.basis(space.columns_of(node.fixed))))
    return parts, node
