"""Schemes of cross-validation. They know nothing of models."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.design.labels import row_codes
from lmsel.design.rows import Rows
from lmsel.design.splits import LocalSplit, Split, forward, lacking, partition, shuffled_ranks
from lmsel.errors import LmselError, check_count, check_repeats, listing, warn
from lmsel.formula.values import check_cells
from lmsel.numerics.arrays import Ints
from lmsel.numerics.seeds import Seed, draw_seeds

_FOLDS_IN_TIME = 10


class FoldOptions(TypedDict, total=False):
    """How users ask for folds; see `cv_glm`."""

    K: int | None
    folds: Any
    stratify: Any
    seed: Seed


class Folds[S: Split](ABC):
    """A scheme for a table. It suits any of its rows, so a search keeps to it when it is rerun.

    It takes the study design from the rows that it is asked to split.
    """

    @property
    def is_by_row(self) -> bool:
        """Whether it holds a value for each row of its table, and so suits no other."""
        return any(isinstance(value, np.ndarray) for value in vars(self).values())

    @abstractmethod
    def splits(self, design: Design, *, by_span: bool = False) -> list[list[S]]:
        """Give the splits of each repeat; `by_span` if fits see only what the columns span."""

    @abstractmethod
    def absent_levels(self, design: Design, splits: Sequence[S]) -> Iterable[tuple[str, str]]:
        """Give each factor and level that some split tests but does not train on."""

    def lacks_a_class(self, design: Design, splits: Sequence[S]) -> bool:
        """Tell whether the response has two classes, and a training set is known to hold one."""
        return False

    def warn_of_gaps(self, design: Design, splits: Sequence[S], *, discrete: bool) -> None:
        """Give one warning for all the levels that some training set lacks, and one for classes."""
        if absent := [f"{text} = {level!r}" for text, level in self.absent_levels(design, splits)]:
            warn(
                f"Some training sets lack the levels {listing(dict.fromkeys(absent), 20)}. "
                "Held-out rows with one are predicted with that factor at its training average."
            )
        if discrete and self.lacks_a_class(design, splits):
            warn("A training set holds only one class. Use more folds, or stratify=True.")


def is_splitter(folds: Any) -> bool:
    """Tell one of scikit-learn's splitters from labels."""
    return hasattr(folds, "split") and not isinstance(folds, str | bytes)


@singledispatch
def read_folds(
    rows: Rows,
    design: Design,
    *,
    K: int | None = None,
    folds: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    seed: Seed = None,
) -> Folds[Any]:
    """Read the user's options. `K` of None leaves one row, or one group, out at a time."""
    repeats = check_repeats("repeats", repeats)
    check_cells(design.nobs, repeats)  # each repeat keeps a fold and a prediction for each row
    stratify = design.outcome.y if stratify is True else None if stratify is False else stratify
    outcome, options = rows.outcome, rows.encoding.options
    if repeats > 1 or stratify is not None:
        if folds is not None:
            raise LmselError("folds fixes the splits, so repeats and stratify cannot apply.")
        if outcome.time is not None and (stratify is not None or outcome.groups is None):
            raise LmselError("time fixes the splits, so repeats and stratify cannot apply.")
    elif K is None and folds is None and outcome.time is not None and options.time is None:
        folds = options.folds  # the splitter that implied the order, with any gap that it leaves
    if is_splitter(folds):
        return SplitterFolds(folds).anchored(design)
    scheme = DealtFolds(
        None if K is None or folds is not None else check_count("K", K, least=2),
        draw_seeds(seed, 1)[0],
        repeats,
        None if folds is None else row_codes(folds, "folds", design),
        None if stratify is None else row_codes(stratify, "stratify", design, binned=True),
    )
    is_dealt = scheme.K is not None and outcome.time is None and outcome.blocks is None
    if is_dealt and (units := scheme.count_units(design)) < (scheme.K or 0):
        kind = "rows in use" if outcome.groups is None else "groups"
        raise LmselError(f"K = {scheme.K} is more than the {units:,} {kind}.")
    return scheme


class LocalFolds(Folds[LocalSplit]):
    """A scheme for rows in memory."""

    def absent_levels(
        self, design: Design, splits: Sequence[LocalSplit]
    ) -> Iterator[tuple[str, str]]:
        for text, factor in design.factors.items() if splits else ():
            for code in lacking(factor.codes[design.local.positions], splits):
                yield text, factor.levels[code]

    def lacks_a_class(self, design: Design, splits: Sequence[LocalSplit]) -> bool:
        y = design.outcome.y
        return not (y * (1 - y)).any() and bool(len(lacking(y.astype(np.intp), splits)))


@dataclass(frozen=True, eq=False)
class DealtFolds(LocalFolds):
    """Folds by given `labels`, in time, or dealt at random. Arrays go by row of the table."""

    K: int | None = None
    seed: int = 0
    repeats: int = 1
    labels: Ints | None = None
    strata: Ints | None = None

    def units(self, design: Design) -> Ints | None:
        """Give codes for what must stay together: groups, or copies of one row in a resample."""
        rows, outcome = design.local.chosen, design.rows.outcome
        if outcome.groups is not None:
            return pd.factorize(outcome.groups[design.local.positions])[0]
        if outcome.blocks is not None and np.ptp(blocks := outcome.blocks[design.local.positions]):
            return np.unique(blocks, return_inverse=True)[1]
        return None if rows is None or (rows[1:] > rows[:-1]).all() else pd.factorize(rows)[0]

    def count_units(self, design: Design) -> int:
        """Count the rows, or the `units` if there are any."""
        units = self.units(design)
        return design.nobs if units is None else int(units.max()) + 1

    def assign(self, design: Design) -> list[Ints]:
        """Give, for each repeat, the fold of each of the design's rows, numbered from 0."""
        rows = design.local.positions
        assignments: list[Ints]
        if self.labels is not None:
            assignments = [pd.factorize(self.labels[rows], sort=True)[0]]
        else:
            units, count = self.units(design), self.count_units(design)
            if self.K is None or count <= self.K:
                assignments = [np.arange(count) if units is None else units]
            else:
                random = np.random.default_rng(self.seed)
                strata = None if self.strata is None else self.strata[rows]
                assignments = [
                    shuffled_ranks(design.nobs, units, strata, random) % self.K
                    for _ in range(self.repeats)
                ]
        if not assignments[0].any():
            raise LmselError("Cross-validation needs at least two folds, but all rows are in one.")
        return assignments

    def splits(self, design: Design, *, by_span: bool = False) -> list[list[LocalSplit]]:
        if self.labels is not None or design.rows.outcome.time is None:
            return [partition(design, labels) for labels in self.assign(design)]
        random = np.random.default_rng(self.seed)
        return [forward(design, self.K or _FOLDS_IN_TIME, random) for _ in range(self.repeats)]


@dataclass(frozen=True, eq=False)
class SplitterFolds(LocalFolds):
    """The folds of a scikit-learn splitter. If it lists row numbers, they count `numbered`."""

    splitter: Any
    numbered: Ints | None = None

    def anchored(self, design: Design) -> SplitterFolds:
        """Tie a splitter that ignores the number of rows, such as PredefinedSplit, to these."""
        size, positions = design.table.size, design.local.positions
        highest, more = -1, np.resize(np.arange(design.nobs), 2 * size + 10)
        with suppress(LmselError):  # it insists on its own number of rows
            for pair in self._ask(design, positions[more]):
                if (highest := max(highest, *(int(rows.max(initial=0)) for rows in pair))) >= size:
                    return self
        counts_rows_in_use = highest in (-1, design.nobs - 1)
        return replace(self, numbered=positions if counts_rows_in_use else np.arange(size))

    def _ask(self, design: Design, positions: Ints) -> Iterator[list[Ints]]:
        outcome, numbers = design.rows.outcome, np.arange(len(positions))
        assert outcome.y is not None
        y, groups = (
            outcome.y[positions],
            None if outcome.groups is None else outcome.groups[positions],
        )
        try:
            for pair in self.splitter.split(np.empty((len(y), 1)), y, groups):
                yield [numbers[rows] for rows in pair]
        except (ValueError, IndexError) as error:
            raise LmselError(f"The splitter in folds failed: {error}") from error

    def _pairs(self, design: Design) -> Iterator[Sequence[Ints]]:
        rows, numbered = design.local, self.numbered
        if numbered is None:
            yield from self._ask(design, rows.positions)
            return
        for pair in self._ask(design, numbered):
            found = [np.flatnonzero(np.isin(rows.positions, numbered[part])) for part in pair]
            if len(found[1]):  # else a resample has left the whole fold out
                yield found

    def splits(self, design: Design, *, by_span: bool = False) -> list[list[LocalSplit]]:
        # A splitter starts a new repeat, in effect, when it tests a row again.
        rounds: list[list[LocalSplit]] = []
        tested = np.ones(design.nobs, dtype=bool)
        for train, test in self._pairs(design):
            if not len(train) or not len(test) or np.isin(test, train).any():
                raise LmselError(
                    "The splitter must give separate, non-empty training and test rows."
                )
            if tested[test].any():
                rounds.append([])
                tested[:] = False
            tested[test] = True
            is_rest = len(train) + len(test) == design.nobs and len(np.unique(train)) == len(train)
            rounds[-1].append(LocalSplit(design.local, test, None if is_rest else train))
        if not rounds:
            raise LmselError("The splitter in folds gave no splits.")
        return rounds
