"""The anytime branch-and-bound search that least squares and generalised linear models share.

Work is done in rounds. The jobs of a round see the leaderboard as it stood when the round began,
and their results are merged in order, so the search is the same on any number of threads.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lmsel.numerics.subsets.space import Extent, Leaderboard, Space, Subset, Subtree, TermSet
from lmsel.numerics.threads import serial_blas
from lmsel.progress import Progress

JOBS_PER_ROUND = 32
# A job holds about ten square matrices, so the widest problems run fewer at a time.
_CELLS_PER_ROUND = 2**23


class Limit(NamedTuple):
    """When a search gives up its proof.

    Work is counted in the time of one multiplication of the compiled loop. It comes from the sizes
    of the matrices and not from a clock, so the search stops at the same point on any machine.
    """

    seconds: float = math.inf
    work: float = math.inf

    def shared(self, count: int) -> Limit:
        """Give an equal share for each of several searches."""
        return Limit(self.seconds / count, self.work / count)


UNLIMITED = Limit()


class Job(Protocol):
    """A part of the search that is not done yet."""

    def extents(self, board: Leaderboard) -> Sequence[Extent]:
        """Describe the models that are still to be explored."""

    def advance(self, board: Leaderboard, waiting: int) -> Expansion:
        """Do a few milliseconds of work, without changing the board, while other jobs wait."""


class Expansion(NamedTuple):
    """What came of advancing a job."""

    jobs: Sequence[Job] = ()  # new ones, of which the last is taken up first
    paused: Job | None = None  # goes on in the next round
    candidates: Sequence[Subtree] = ()  # single models that are worth scoring
    models: Sequence[Subset] = ()
    doubtful: Sequence[Subtree] = ()  # models that could not be scored
    visited: int = 1
    work: float = 0


class Objective(Protocol):
    """A loss that cannot rise when a model gains terms."""

    space: Space
    exact: float
    """The loss of a perfect fit, after rounding."""

    def root(self) -> Job:
        """Give the job of searching the whole space."""

    def score(self, terms: TermSet) -> Subset | None:
        """Fit a subset, or give None if it is not admissible."""

    def work(self, terms: TermSet) -> float:
        """Give the work of fitting a subset, the interpreter's share included."""

    def guesses(self, board: Leaderboard, urgent: bool) -> Iterator[TermSet]:
        """Give subsets that are likely to be good; `urgent` if the search may be cut short."""

    def map(self, advance: Callable[[Job], Expansion], jobs: Sequence[Job]) -> Iterable[Expansion]:
        """Advance a round's jobs, together if that is faster."""


class SearchResult(NamedTuple):
    """The best models, each with a bound on how far ahead an unexplored model could be."""

    models: list[Subset]
    gaps: list[float]
    work: float


@serial_blas
def search(
    objective: Objective,
    board: Leaderboard,
    limit: Limit = UNLIMITED,
    rivals: Iterable[Subtree] = (),
) -> SearchResult:
    """Fill the leaderboard, until it is proved best or the limit is reached.

    An unproved result is no worse than the single models `rivals`. They are read only then.
    """
    deadline = time.monotonic() + limit.seconds
    lanes = min(
        max(_CELLS_PER_ROUND // (objective.space.triangle.width + 1) ** 2, 2), JOBS_PER_ROUND
    )
    frontier = [objective.root()]
    unexplored: list[Extent] = []
    work = 0.0

    def in_time() -> bool:
        return work < limit.work and time.monotonic() < deadline

    def offer(terms: TermSet) -> None:
        nonlocal work
        work += objective.work(terms)
        if model := objective.score(terms):
            board.offer(model)

    def advance(job: Job) -> Expansion:
        return job.advance(board, len(frontier)) if in_time() else Expansion(paused=job)

    def merge(steps: list[Expansion]) -> None:
        frontier.extend(job for step in steps for job in step.jobs)
        frontier.extend(step.paused for step in steps if step.paused)
        for step in steps:
            unexplored.extend(map(board.extent, step.doubtful))
            for model in step.models:
                board.offer(model)
        if candidates := [node for step in steps for node in step.candidates]:
            for index in np.argsort(board.promise(candidates), kind="stable"):
                if not in_time():
                    unexplored.append(board.extent(candidates[index]))
                elif board.admits(candidates[index]):
                    offer(candidates[index].fixed)

    with Progress("Nodes searched") as progress:
        offer(objective.space.forced)
        for terms in objective.guesses(board, limit.seconds < math.inf):
            offer(terms)
            progress.advance()
            if not in_time():
                break
        while frontier and in_time():
            jobs, frontier = frontier[-lanes:], frontier[:-lanes]
            steps = list(objective.map(advance, jobs))
            merge(steps)
            work += sum(step.work for step in steps)
            progress.advance(sum(step.visited for step in steps))
        unexplored += [extent for job in frontier for extent in job.extents(board)]
        if unexplored:
            for rival in sorted(rivals, key=lambda rival: board.promise([rival])[0]):
                if board.admits(rival):
                    offer(rival.fixed)
    return SearchResult(board.models, board.gaps(unexplored), work)
