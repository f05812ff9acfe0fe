"""Ways to cut rows into training and test sets. They know nothing of models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_count
from lmsel.formula.design import Design
from lmsel.formula.encoding import Options
from lmsel.formula.screening import read_per_row
from lmsel.formula.table import Table, as_array
from lmsel.formula.values import Factor, check_cells, numeric_column
from lmsel.models.procedure import Split
from lmsel.numerics.arrays import Ints
from lmsel.numerics.seeds import Seed, generator

MAX_STRATA = 20
MAX_REPEATS = 100_000


def draw_seeds(seed: Seed, count: int) -> list[int]:
    """Give a seed for each task, so that results do not depend on where the tasks run."""
    return list(generator(seed).integers(2**63, size=count).tolist())


def check_repeats(option: str, value: object, least: int = 1) -> int:
    """Give a number of repeats, resamples or draws, refusing one that would never finish."""
    count = check_count(option, value, least)
    if count > MAX_REPEATS:
        raise LmselError(f"{option} is past the limit of {MAX_REPEATS:,}.")
    return count


@dataclass(frozen=True, eq=False)
class Folds:
    """A scheme of cross-validation for a table. It can be applied to any sample of its rows.

    `labels`, `groups` and `strata` hold a code for each row of the table, so a search that is
    tuned on given folds keeps to them when it is rerun on fewer rows.
    """

    K: int | None
    seed: int
    repeats: int = 1
    labels: Ints | None = None
    splitter: Any = None
    groups: Ints | None = None
    strata: Ints | None = None

    @classmethod
    def of(
        cls,
        design: Design,
        *,
        K: int | None = None,
        folds: Any = None,
        groups: Any = None,
        stratify: Any = None,
        repeats: int = 1,
        seed: Seed = None,
    ) -> Folds:
        """Read the user's options. `K` of None leaves one row, or one group, out at a time."""
        repeats = check_repeats("repeats", repeats)
        check_cells(design.nobs, repeats)  # each repeat keeps a fold and a prediction for each row
        is_splitter = hasattr(folds, "split") and not isinstance(folds, str | bytes)
        stratify = None if stratify is False else stratify
        if folds is not None and (
            repeats > 1 or stratify is not None or (groups is not None and not is_splitter)
        ):
            raise LmselError(
                "folds fixes the splits, so repeats, stratify and groups cannot apply."
            )
        if stratify is True:
            stratify = design.outcome.y
        scheme = cls(
            None if K is None or folds is not None else check_count("K", K, least=2),
            draw_seeds(seed, 1)[0],
            repeats,
            None if folds is None or is_splitter else row_codes(folds, "folds", design),
            folds if is_splitter else None,
            None if groups is None else row_codes(groups, "groups", design),
            None if stratify is None else row_codes(stratify, "stratify", design, binned=True),
        )
        if scheme.K is not None and (units := scheme.count_units(design)) < scheme.K:
            kind = "rows in use" if groups is None else "groups"
            raise LmselError(f"K = {scheme.K} is more than the {units:,} {kind}.")
        return scheme

    def units(self, design: Design) -> Ints | None:
        """Give codes for what must stay together: groups, or copies of one row in a resample."""
        rows = design.sample.chosen
        if self.groups is not None:
            return pd.factorize(self.groups[design.sample.rows])[0]
        return None if rows is None or (rows[1:] > rows[:-1]).all() else pd.factorize(rows)[0]

    def count_units(self, design: Design) -> int:
        """Count the rows, or the `units` if there are any."""
        units = self.units(design)
        return design.nobs if units is None else int(units.max()) + 1

    def assign(self, design: Design) -> list[Ints]:
        """Give, for each repeat, the fold of each of the design's rows, numbered from 0."""
        rows = design.sample.rows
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

    def splits(self, design: Design) -> list[list[Split]]:
        """Give the splits of each repeat."""
        if self.splitter is None:
            return [partition(labels) for labels in self.assign(design)]
        groups = None if self.groups is None else self.groups[design.sample.rows]
        n = design.nobs
        try:
            pairs = list(self.splitter.split(np.empty((n, 1)), design.outcome.y, groups))
        except ValueError as error:
            raise LmselError(f"The splitter in folds failed: {error}") from error
        # A splitter starts a new repeat, in effect, when it tests a row again.
        rounds: list[list[Split]] = []
        tested = np.ones(n, dtype=bool)
        for train, test in pairs:
            train, test = np.arange(n)[train], np.arange(n)[test]
            if not len(train) or not len(test) or np.isin(test, train).any():
                raise LmselError(
                    "The splitter must give separate, non-empty training and test rows."
                )
            if tested[test].any():
                rounds.append([])
                tested[:] = False
            tested[test] = True
            is_rest = len(train) + len(test) == n and len(np.unique(train)) == len(train)
            rounds[-1].append(Split(test, None if is_rest else train))
        if not rounds:
            raise LmselError("The splitter in folds gave no splits.")
        return rounds


def partition(labels: Ints) -> list[Split]:
    """Give one split for each label, from 0 up."""
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    edges = [0, *np.cumsum(np.bincount(labels)).tolist()]
    return [Split(order[edges[k] : edges[k + 1]]) for k in range(len(edges) - 1)]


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


def label_codes(values: Any, *, binned: bool = False) -> Ints:
    """Give a code for each label, and -1 if it is missing. `binned` groups numbers by quantile."""
    try:
        codes, distinct = pd.factorize(pd.Series(values), sort=True)
    except TypeError as error:
        raise LmselError(f"Labels must be numbers, text or dates: {error}.") from error
    if binned and len(distinct) > MAX_STRATA and pd.api.types.is_numeric_dtype(distinct):
        below = np.cumsum(np.bincount(codes[codes >= 0])) - 1
        return np.append(below * MAX_STRATA // len(codes), -1)[codes]
    return codes


def values_in_use(value: Any, what: str, design: Design) -> Any:
    """Read a column's name, or a value for each row of the data or each row in use."""
    sample = design.sample
    if not isinstance(value, str) and as_array(value, what).ndim == 1:
        if not isinstance(value, pd.Series):
            if len(value) == design.nobs != sample.encoding.table.size:
                return pd.Series(value).array
        elif value.index.equals(sample.encoding.table.index):
            return value.array[sample.rows]
        elif value.index.equals(sample.index):
            return value.array
        elif value.index.is_unique and sample.index.isin(value.index).all():
            return value.reindex(sample.index).array
    return values_by_row(value, what, sample.encoding.table, sample.encoding.options)[sample.rows]


def values_by_row(value: Any, what: str, table: Table, options: Options) -> Any:
    """Read a column's name, an expression, or a value for each row of a table."""
    if isinstance(value, str):
        column = table.exact(value) if value in table else read_per_row(value, what, table, options)
        if isinstance(column, Factor):
            return pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
        return numeric_column(column)
    if as_array(value, what).ndim != 1:
        raise LmselError(
            f"{what} must be a column's name or one value for each row, not {value!r}."
        )
    return table.aligned(value, what)


def row_codes(value: Any, what: str, design: Design, *, binned: bool = False) -> Ints:
    """Read labels for the rows in use, as codes by row of the table."""
    table, rows = design.sample.encoding.table, design.sample.rows
    codes = np.full(table.size, -1)
    codes[rows] = label_codes(values_in_use(value, what, design), binned=binned)
    if (absent := codes[rows] < 0).any():
        raise LmselError(f"{what} is missing in {table.row_name(int(rows[absent.argmax()]))}.")
    return codes
