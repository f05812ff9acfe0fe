"""Run many refits, here or on workers, with the same result either way."""

import numbers
import os
import warnings
from collections.abc import Callable, Iterator, Sequence

lazy import joblib

from lmsel.errors import LmselError, counted, warn
from lmsel.formula.design import Design
from lmsel.models.procedure import Refit, Split
from lmsel.numerics.threads import serial_blas, threaded_map
from lmsel.progress import Progress

MAX_JOBS = 1_024


def run_all[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    label: str,
    n_jobs: int | None = None,
    *,
    threaded: bool = False,
) -> list[Result]:
    """Map in order, with a progress bar. Tasks carry their own randomness, drawn beforehand."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise LmselError(
            f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}."
        )
    if n_jobs is not None and n_jobs > MAX_JOBS:
        raise LmselError(f"n_jobs is past the limit of {MAX_JOBS:,}.")
    results = []
    with Progress(label, len(tasks)) as progress, serial_blas:
        if n_jobs in (None, 1):
            for result in threaded_map(function, tasks) if threaded else map(function, tasks):
                results.append(result)
                progress.advance()
            return results
        jobs = (joblib.delayed(_run_on_worker)(function, task, os.getpid()) for task in tasks)
        with progress.waiting():
            for result, messages in joblib.Parallel(n_jobs, return_as=_delivery())(jobs):
                results.append(result)
                progress.advance()
                for message in messages:
                    warn(message)
    return results


def _delivery() -> str:
    backend = joblib.parallel.get_active_backend()[0]
    return "generator" if backend.supports_return_generator else "list"


def _run_on_worker[Task, Result](
    function: Callable[[Task], Result], task: Task, caller: int
) -> tuple[Result, list[str]]:
    """Run a task, and bring back the warnings that would be lost in another process."""
    if os.getpid() == caller:  # a thread warns directly, and must leave the shared filters alone
        return function(task), []
    with warnings.catch_warnings(record=True) as caught, serial_blas:
        warnings.simplefilter("always", UserWarning)
        return function(task), [str(warning.message) for warning in caught]


def refit_on[Task](refitter: Callable[[Task], Refit], split: Task) -> Refit:
    """Refit on a split's training rows. An error says that it arose there, not in the whole."""
    try:
        return refitter(split)
    except LmselError as error:
        raise LmselError(f"In a training set of the cross-validation: {error}") from error


def warn_of_separation(separated: int, total: int) -> None:
    """Give one warning for all the training sets whose classes were separated, if any were."""
    if separated:
        warn(
            f"The classes are separated in {counted(separated, 'training set')} of {total:,}, "
            "so some held-out predictions are all but certain, and a wrong one has a huge deviance."
        )


def fold_designs(design: Design, splits: Sequence[Split]) -> Iterator[tuple[Design, Design]]:
    """Yield each split's training design, and its test rows as the training rows encode them.

    When the splits partition many rows, a training triangle is a merge of the other folds' ones,
    so that each row is factored only once.
    """
    sample, n = design.sample, design.nobs
    is_partition = all(s.train is None for s in splits) and sum(len(s.test) for s in splits) == n
    shared = is_partition and not design.is_small and n > 20 * len(splits) * design.width
    pieces = [sample.at(sample.rows[split.test]) for split in splits] if shared else []
    for k, split in enumerate(splits):
        train = sample.take(split.training(n), pieces[:k] + pieces[k + 1 :])
        test = train.at(sample.rows[split.test], pieces[k : k + 1])
        yield design.with_sample(train), design.with_sample(test)
