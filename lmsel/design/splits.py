"""Rows to train on, and rows to test on."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from lmsel.design.design import Design
from lmsel.design.rows import LocalRows, Rows
from lmsel.errors import LmselError
from lmsel.numerics.arrays import Ints


class Split(ABC):
    """One division of some rows."""

    left_out: Ints | None = None
    """Which of the rows are tested, if they are at hand and all the others train."""

    @abstractmethod
    def kept(self) -> Rows:
        """Give the training rows, encoded as the whole is."""

    @abstractmethod
    def training(self) -> Rows:
        """Give the training rows, with transforms and levels learned from them alone."""

    @abstractmethod
    def testing(self, training: Rows) -> Rows:
        """Give the test rows, as the training rows encode them."""


class LocalSplit(Split):
    """Row numbers to `test` on, and to `train` on if those are not simply the rest.

    If the rows were cut into `pieces`, of which number `own` is tested, the training triangle is a
    merge of the others', so that each row is factored only once.
    """

    pieces: Sequence[Rows] = ()
    own = 0

    def __init__(self, rows: LocalRows, test: Ints, train: Ints | None = None) -> None:
        self.rows, self.test, self.train = rows, test, train
        self.left_out = test if train is None else None

    @property
    def trained(self) -> Ints:
        return np.delete(np.arange(self.rows.nobs), self.test) if self.train is None else self.train

    def kept(self) -> Rows:
        return self.rows.at(self.rows.positions[self.trained])

    def training(self) -> Rows:
        if self.train is None and not len(self.test):
            return self.rows
        return self.rows.take(
            self.trained, [*self.pieces[: self.own], *self.pieces[self.own + 1 :]]
        )

    def testing(self, training: Rows) -> Rows:
        pieces = self.pieces[self.own : self.own + 1] if training.pieces else ()
        return training.local.at(self.rows.positions[self.test], pieces)


NO_ROWS: Ints = np.empty(0, dtype=np.intp)


def partition(design: Design, labels: Ints) -> list[LocalSplit]:
    """Give one split for each label, from 0 up."""
    rows, sizes = design.local, np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    edges = itertools.pairwise([0, *np.cumsum(sizes).tolist()])
    splits = [LocalSplit(rows, order[start:stop]) for start, stop in edges]
    if not design.is_small and design.nobs > 20 * len(splits) * design.width:
        pieces = [rows.at(rows.positions[split.test]) for split in splits]
        for own, split in enumerate(splits):
            split.pieces, split.own = pieces, own
    return splits


def forward(design: Design, K: int, random: np.random.Generator) -> list[LocalSplit]:
    """Cut the time into K + 1 periods, and test each but the first on those before it.

    With groups, each is tested once: from one of its periods on, by other groups' earlier rows.
    """
    rows, outcome = design.local, design.rows.outcome
    assert outcome.time is not None
    _, ranks, sizes = np.unique(
        outcome.time[rows.positions], return_inverse=True, return_counts=True
    )
    if len(sizes) > K + 1:  # a time goes whole to the period that holds its middle row
        ranks = ((np.cumsum(sizes) - sizes / 2) * (K + 1) / rows.nobs).astype(np.intp)[ranks]
    folds = ranks
    if outcome.groups is not None:
        groups, later = outcome.groups[rows.positions], random.permutation(np.flatnonzero(ranks))
        starts = np.zeros(groups.max() + 1, dtype=np.intp)
        starts[groups[later]] = ranks[later]
        folds = starts[groups]
    pairs = (((folds == k) & (ranks >= k), (folds != k) & (ranks < k)) for k in np.unique(folds))
    splits = [LocalSplit(rows, *map(np.flatnonzero, pair)) for pair in pairs if pair[1].any()]
    if not splits:
        others = "" if outcome.groups is None else " of other groups"
        raise LmselError(f"No rows can be predicted from earlier rows{others}. Check time.")
    return splits


def lacking(codes: Ints, splits: Iterable[LocalSplit]) -> Ints:
    """Give the codes that some split tests but does not train on."""
    everywhere = np.bincount(codes)
    size, lost = len(everywhere), np.zeros(len(everywhere), dtype=bool)
    for split in splits:
        tested, train = np.bincount(codes[split.test], minlength=size), split.train
        trained = (
            everywhere - tested if train is None else np.bincount(codes[train], minlength=size)
        )
        lost |= (tested > 0) & (trained == 0)
    return np.flatnonzero(lost)


def shuffled_ranks(
    size: int, units: Ints | None, strata: Ints | None, random: np.random.Generator
) -> Ints:
    """Rank rows at random, stratum by stratum; the rows of one unit share a rank.

    Dealing the ranks out in turn then balances the sizes and the strata of the parts.
    """
    count = size if units is None else int(units.max()) + 1
    order = random.permutation(count)
    if strata is not None:
        keys = strata if units is None else np.bincount(units, strata) / np.bincount(units)
        order = order[np.argsort(keys[order], kind="stable")]
    ranks = np.empty(count, dtype=np.intp)
    ranks[order] = np.arange(count)
    return ranks if units is None else ranks[units]
