"""The anytime branch-and-bound search that least squares and generalised linear models share.

Work is done in rounds. The jobs of a round see the leaderboard as it stood when the round began,
and their results are merged in order, so the search is the same on any number of threads.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from lmsel.numerics.subset_space import Extent, Leaderboard, Model, Node, Space, Terms
from lmsel.numerics.threads import serial_blas, threaded_map

JOBS_PER_ROUND = 32


class Job(Protocol):
    """A part of the search that is not done yet."""

    def extents(self, board: Leaderboard) -> Sequence[Extent]:
        """Describe the models that are still to be explored."""

    def advance(self, board: Leaderboard) -> "Step":
        """Do a few milliseconds of work, without changing the board."""


class Step(NamedTuple):
    """What came of advancing a job."""

    jobs: Sequence[Job] = ()  # the last is taken up first
    candidates: Sequence[Node] = ()  # single models that are worth scoring
    visited: int = 1


class Objective(Protocol):
    """A loss that cannot rise when a model gains terms."""

    space: Space

    def root(self) -> Job:
        """Give the job of searching the whole space."""

    def score(self, terms: Terms) -> Model | None:
        """Fit a subset, or give None if it is not admissible."""

    def guesses(self, board: Leaderboard, urgent: bool) -> Iterator[Terms]:
        """Give subsets that are likely to be good; `urgent` if the search may be cut short."""


class Outcome(NamedTuple):
    """The best models, each with a bound on how far ahead an unexplored model could be."""

    models: list[Model]
    gaps: list[float]
    visited: int


@serial_blas
def search(
    objective: Objective,
    board: Leaderboard,
    *,
    time_limit: float | None = None,
    on_progress: Callable[[int], object] = lambda visited: None,
) -> Outcome:
    """Fill the leaderboard, until it is proved best or `time_limit` seconds have passed."""
    deadline = time.monotonic() + (float("inf") if time_limit is None else time_limit)
    frontier = [objective.root()]
    unexplored: list[Extent] = []
    visited = 0

    def offer(terms: Terms) -> None:
        if model := objective.score(terms):
            board.offer(model)

    def advance(job: Job) -> Step:
        if time.monotonic() > deadline:
            return Step([job], visited=0)
        return job.advance(board)

    def settle(candidates: Iterable[Node]) -> None:
        for candidate in sorted(candidates, key=lambda node: node.loss):
            if time.monotonic() > deadline:
                unexplored.append(board.extent(candidate))
            elif board.admits(candidate):
                offer(candidate.fixed)

    offer(objective.space.forced)
    for terms in objective.guesses(board, time_limit is not None):
        offer(terms)
        if time.monotonic() > deadline:
            break
    while frontier and time.monotonic() <= deadline:
        jobs, frontier = frontier[-JOBS_PER_ROUND:], frontier[:-JOBS_PER_ROUND]
        steps = list(threaded_map(advance, jobs))
        frontier += [job for step in steps for job in step.jobs]
        settle(candidate for step in steps for candidate in step.candidates)
        visited += (count := sum(step.visited for step in steps))
        on_progress(count)
    unexplored += [extent for job in frontier for extent in job.extents(board)]
    return Outcome(board.models, board.gaps(unexplored), visited)
