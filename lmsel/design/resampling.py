"""The one loop: split the rows, rerun a procedure, and collect what is wanted of the result.

Cross-validation, tuning, nesting, stability and simulation differ only in those three parts.
"""

from collections.abc import Callable, Iterable
from functools import partial

from lmsel.design.design import Design
from lmsel.design.splits import Split
from lmsel.errors import LmselError, counted, warn
from lmsel.schedule import Schedule

IN_A_FOLD = "In a training set of the cross-validation (more folds would make it larger)"


def resample[S: Split, Result, T](
    design: Design,
    splits: Iterable[S],
    rerun: Callable[[S], Result],
    collect: Callable[[Result, S], T],
    schedule: Schedule,
    where: str = IN_A_FOLD,
) -> list[T]:
    """Give what is collected from each split. An error says `where` it arose."""
    return design.rows.together(partial(_run, design, rerun, collect, where), splits, schedule)


def _run[S: Split, Result, T](
    design: Design,
    rerun: Callable[[S], Result],
    collect: Callable[[Result, S], T],
    where: str,
    split: S,
) -> T:
    try:
        result = rerun(split)
    except LmselError as error:
        if "overflow" in str(error):  # as an undefined value looks to a factorisation
            design.with_rows(split.training()).check_defined()
        raise LmselError(f"{where}: {error}") from error
    return collect(result, split)


def warn_of_separation(separated: int, total: int) -> None:
    """Give one warning for all the training sets whose classes were separated, if any were."""
    if separated:
        warn(
            f"The classes are separated in {counted(separated, 'training set')} of {total:,}, "
            "so some held-out predictions are all but certain, and a wrong one has a huge deviance."
        )
