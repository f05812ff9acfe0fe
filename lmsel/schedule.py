"""Run many tasks, here or on workers, with the same result either way."""

import numbers
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

lazy import joblib

from lmsel.errors import LmselError, warn
from lmsel.numerics.threads import serial_blas, threaded_map
from lmsel.progress import Progress, tracked

MAX_JOBS = 1_024


@dataclass(frozen=True)
class Schedule:
    """How to run tasks: on `n_jobs` workers, or else here, on threads if they can overlap.

    With a `label` they get a progress bar, towards a total of `count`.
    """

    label: str = ""
    count: int | None = None
    n_jobs: int | None = None
    threaded: bool = False

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise LmselError(
                f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}."
            )
        if n_jobs is not None and n_jobs > MAX_JOBS:
            raise LmselError(f"n_jobs is past the limit of {MAX_JOBS:,}.")

    def map[Task, T](self, function: Callable[[Task], T], tasks: Iterable[Task]) -> list[T]:
        """Map in order. Tasks carry their own randomness, drawn beforehand."""
        if self.n_jobs in (None, 1):
            results = threaded_map(function, tasks) if self.threaded else map(function, tasks)
            with serial_blas:
                return list(tracked(results, self.label, self.count) if self.label else results)
        jobs = (joblib.delayed(_run_on_worker)(function, task, os.getpid()) for task in tasks)
        streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        workers = joblib.Parallel(int(self.n_jobs), return_as="generator" if streams else "list")
        found = []
        with Progress(self.label, self.count) as progress, serial_blas, progress.waiting():
            for result, messages in workers(jobs):
                found.append(result)
                progress.advance()
                for message in messages:
                    warn(message)
        return found


IN_TURN = Schedule()


def _run_on_worker[Task, Result](
    function: Callable[[Task], Result], task: Task, caller: int
) -> tuple[Result, list[str]]:
    """Run a task, and bring back the warnings that would be lost in another process."""
    if os.getpid() == caller:  # a thread warns directly, and must leave the shared filters alone
        return function(task), []
    with warnings.catch_warnings(record=True) as caught, serial_blas:
        warnings.simplefilter("always", UserWarning)
        return function(task), [str(warning.message) for warning in caught]
