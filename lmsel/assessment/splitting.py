"""Cut data at random into training, validation and test sets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.building import local_table
from lmsel.design.labels import label_codes, values_by_row
from lmsel.design.splits import shuffled_ranks
from lmsel.errors import LmselError, check_number
from lmsel.formula.schema import Options
from lmsel.numerics.arrays import Ints
from lmsel.numerics.seeds import Seed, generator


def split(
    data: Any,
    sizes: Iterable[float] = (0.6, 0.2, 0.2),
    *,
    stratify: Any = None,
    groups: Any = None,
    seed: Seed = None,
) -> tuple[pd.DataFrame, ...]:
    """Cut the rows of the data at random into parts, such as training, validation and test sets.

    Parameters
    ----------
    data
        A pandas or polars frame, an Arrow table, or a dict of columns.
    sizes
        Shares that sum to 1, or counts that sum to the number of rows.
    stratify
        A column's name or a label for each row, to balance over the parts. Numbers with many
        values are balanced by quantile, and missing labels form a stratum of their own.
    groups
        Given like `stratify`. A group's rows stay in one part, and `sizes` then counts groups.
    seed
        Makes the split reproducible.

    Returns
    -------
    tuple of pandas.DataFrame
        One for each size. Rows keep their order and their index labels.

    Examples
    --------
    >>> from lmsel import datasets, split
    >>> train, test = split(datasets.load("diabetes"), (0.75, 0.25), stratify="sex", seed=1)
    >>> len(train), len(test)
    (332, 110)
    """
    table, random = local_table(data, borrowed=True), generator(seed)
    if not table.size:
        raise LmselError("The data has no rows.")
    units = strata = None
    if groups is not None:
        units = label_codes(values_by_row(groups, "groups", table, Options()))
        if units.min() < 0:
            raise LmselError(f"groups is missing in {table.row_name(int(units.argmin()))}.")
    if stratify is not None:
        strata = label_codes(values_by_row(stratify, "stratify", table, Options()), binned=True)
    if units is None:
        counts = _counts(sizes, table.size, "rows")
    else:
        counts = _counts(sizes, int(units.max()) + 1, "groups")

    part_of_rank = np.repeat(np.arange(len(counts)), counts)
    if strata is not None:
        # Spread each part evenly over the ranks, and so over the strata. A random start gives
        # a rare stratum its fair chance of every part.
        places = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
        evenly = part_of_rank[np.argsort(places, kind="stable")]
        part_of_rank = np.roll(evenly, random.integers(len(evenly)))
    parts = part_of_rank[shuffled_ranks(table.size, units, strata, random)]
    return tuple(table.frame.take(np.flatnonzero(parts == part)) for part in range(len(counts)))


def _counts(sizes: Iterable[float], total: int, noun: str) -> Ints:
    """Share out the total, giving what rounding leaves over to the largest remainders."""
    listed = list(sizes) if np.iterable(sizes) and not isinstance(sizes, str) else []
    values = np.array([check_number("Each size", size, ends=False) for size in listed])
    are_counts = values.sum() == total and not (values % 1).any()
    if len(values) < 2 or not (are_counts or abs(values.sum() - 1) < 1e-9):
        raise LmselError(
            "sizes must be two or more shares that sum to 1, such as (0.8, 0.2), or counts that "
            f"sum to the {total:,} {noun}, not {sizes!r}."
        )
    exact = values if are_counts else np.round(values * total, 6)
    counts: Ints = exact.astype(np.intp)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    if not counts.all():
        raise LmselError(f"With only {total:,} {noun}, sizes {sizes!r} leaves a part empty.")
    return counts
