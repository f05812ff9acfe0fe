"""Tell rows that were copied from one frame to another from rows that agree by chance.

Equal rows prove nothing alone: discrete data repeats itself, and a replicated experiment repeats
its predictors. So each test here asks whether independent samples could agree so well.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmsel.errors import LmselError
from lmsel.formula.table import Table
from lmsel.formula.values import Factor, level_text
from lmsel.numerics.arrays import Bools, Floats, Ints

CHANCE = 1e-4
"""Agreement that independent samples would show less often than this is taken for copying."""

_BITS = 36  # a trip through a text file may change the last few of a number's 53
_POWERS = 10.0 ** np.arange(11)


class _Codes(NamedTuple):
    """Codes for the rows of both frames, equal where the rows are."""

    old: Ints
    new: Ints

    @classmethod
    def of(cls, values: Any, count: int) -> _Codes:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        return cls(codes[:count], codes[count:])

    def refined(self, other: _Codes) -> _Codes:
        mine, theirs = np.concatenate(self), np.concatenate(other)
        return _Codes.of(mine * (theirs.max() + 1) + theirs, len(self.old))

    def counts(self) -> tuple[Ints, Ints]:
        size = max(self.old.max(initial=0), self.new.max(initial=0)) + 1
        return np.bincount(self.old, minlength=size), np.bincount(self.new, minlength=size)

    def matched(self) -> Bools:
        """Tell which new rows equal an old one."""
        return np.asarray(self.counts()[0][self.new] > 0)

    def repeats(self) -> int:
        """Count the pairs of equal rows that lie within one frame."""
        return sum(int(counts @ (counts - 1)) // 2 for counts in self.counts())

    def repeat_rate(self) -> float:
        """Estimate, erring high, the chance that two rows agree."""
        return (self.repeats() + 1) / (
            math.comb(len(self.old), 2) + math.comb(len(self.new), 2) + 1
        )


class _SharedColumn(NamedTuple):
    codes: _Codes
    resolution: float
    """The chance that two values agree if they are continuous; 1 if they look rounded."""


def copied_rows(
    old: Table, rows: Ints, new: Table, response: Sequence[str], predictors: Sequence[str]
) -> Ints:
    """Give the positions of the new rows that copy any of the old `rows`.

    Rows are compared in the model's columns, so that a change to another hides no copy. Where that
    leaves equal rows unexplained, the other shared columns, such as an identifier, may settle it.
    """
    modelled = dict.fromkeys([*response, *predictors])
    if not _may_match(old, rows, new, modelled):
        return np.empty(0, dtype=np.intp)
    others = [name for name in old.names if name not in modelled]
    labels = old.index[rows], new.index
    whole = design = _Codes(np.zeros(len(rows), np.intp), np.zeros(new.size, np.intp))
    columns: dict[str, _SharedColumn] = {}
    for names in (modelled, others):
        for name in (name for name in names if name in old and name in new):
            with contextlib.suppress(LmselError):  # a column that no model could use, such as lists
                columns[name] = _read(old, rows, new, name)
                whole = whole.refined(columns[name].codes)
                design = design if name in response else design.refined(columns[name].codes)
            if not whole.matched().any():
                return np.empty(0, dtype=np.intp)
        if len(copies := _kept_labels(whole, *labels)):
            break
        is_replicated = _is_replicated(whole, design)
        if _is_rearrangement(whole) or (not is_replicated and _chance_of_sharing(whole) < CHANCE):
            return np.flatnonzero(whole.matched())
        telling = [columns[name] for name in columns if name in response or not is_replicated]
        if not whole.repeats() and len(copies := _fingerprinted(whole, telling)):
            break
    return copies


def _may_match(old: Table, rows: Ints, new: Table, names: Iterable[str]) -> bool:
    """Rule out copies by a hash of the first few numbers, which is quick and nearly always does."""
    keys, count = np.zeros(len(rows) + new.size, np.uint64), len(rows)
    for name in itertools.islice((name for name in names if name in old and name in new), 6):
        try:
            first, second = old[name], new[name]
        except LmselError:  # a column that no model could use
            continue
        if not (isinstance(first, Factor) or isinstance(second, Factor)):
            with np.errstate(all="ignore"):
                values = _rounded_alike(first[rows], second).astype(np.float32) + 0
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + values.view(np.uint32)
            known = np.sort(keys[:count])
            if not (
                known.take(known.searchsorted(keys[count:]), mode="clip") == keys[count:]
            ).any():
                return False
    return True


def _rounded_alike(first: Floats, second: Floats) -> Floats:
    """Join two columns, with no more decimals than the coarser of them has."""
    values = np.concatenate([first, second])
    fewer, more = sorted(map(_decimals, (first, second)))
    return values.round(fewer) if fewer < more else values


def _decimals(values: Floats) -> int:
    """Count the decimals of a sample of the values, up to a limit that stands for any more."""
    scaled = values[:: len(values) // 50 + 1, None] * _POWERS
    with np.errstate(invalid="ignore"):
        return int((np.abs(scaled - np.rint(scaled)) > 1e-14 * np.abs(scaled)).any(axis=0).sum())


def _read(old: Table, rows: Ints, new: Table, name: str) -> _SharedColumn:
    first, second = old[name], new[name]
    if isinstance(first, Factor) or isinstance(second, Factor):
        labels = np.concatenate([_as_text(first)[rows], _as_text(second)])
        return _SharedColumn(_Codes.of(labels, len(rows)), 1.0)
    is_single = any(str(table.raw(name).dtype).lower() == "float32" for table in (old, new))
    bits, values = 24 if is_single else _BITS, _rounded_alike(first[rows], second)
    mantissas, exponents = np.frexp(values)
    codes = _Codes.of(np.ldexp(np.rint(mantissas * 2**bits), exponents - bits), len(rows))
    is_rounded = np.mean([value == float(f"{value:.8g}") for value in values[:50]]) > 0.5
    return _SharedColumn(codes, 1.0 if is_rounded else 2.0**-bits)


def _as_text(column: Floats | Factor) -> Any:
    if isinstance(column, Factor):
        return column.per_row(map(str, column.levels), missing=None)
    codes, distinct = pd.factorize(column)
    return np.array([*map(level_text, distinct), None])[codes]


def _kept_labels(whole: _Codes, old: pd.Index, new: pd.Index) -> Ints:
    """Find rows of one frame: every label that both sides have comes with the same contents."""
    if not (old.is_unique and new.is_unique):
        return np.empty(0, dtype=np.intp)
    partners = old.to_flat_index().get_indexer(new.to_flat_index())
    shared = np.flatnonzero(partners >= 0)
    agree = np.array_equal(whole.new[shared], whole.old[partners[shared]])
    # A frame that is numbered from 0 shares labels with many, so there the contents must convince.
    is_numbered = new.equals(pd.RangeIndex(len(new)))
    by_chance = is_numbered and whole.repeat_rate() ** len(shared) > CHANCE
    return shared if agree and not by_chance else shared[:0]


def _is_rearrangement(whole: _Codes) -> bool:
    """Tell whether the frames hold the same rows, too many for a random halving to give that."""
    old, new = whole.counts()
    if not np.array_equal(old, new):
        return False

    def halvings(half: Any) -> Floats:
        return np.asarray(special.gammaln(2 * half + 1) - 2 * special.gammaln(half + 1))

    return bool(halvings(old).sum() - halvings(old.sum()) < math.log(CHANCE))


def _is_replicated(whole: _Codes, design: _Codes) -> bool:
    """Tell whether the frames repeat each other's predictors with other responses."""
    old, new = whole.counts()
    if np.array_equal(*design.counts()):
        return not np.array_equal(old, new)
    rest = _Codes(design.old[new[whole.old] == 0], design.new[old[whole.new] == 0])
    return bool(rest.matched().any()) and (not design.repeats() or _chance_of_sharing(rest) < 0.01)


def _chance_of_sharing(codes: _Codes) -> float:
    """Bound the chance that a random split puts so many values on both sides (after Chernoff)."""
    old, new = codes.counts()
    share = len(codes.new) / (len(codes.old) + len(codes.new))
    sizes, values = np.unique((old + new)[old + new > 1], return_counts=True)
    on_both = 1 - share**sizes - (1 - share) ** sizes
    tilts = np.geomspace(0.01, 30, 60)
    cumulants = np.log1p(np.outer(np.expm1(tilts), on_both)) @ values
    return math.exp(min((cumulants - tilts * np.count_nonzero(old * new)).min(), 0))


def _fingerprinted(whole: _Codes, columns: Iterable[_SharedColumn]) -> Ints:
    """Find rows whose values are together too unusual to be drawn twice."""
    rows = np.flatnonzero(whole.matched())
    log_chances = np.full(len(rows), math.log(len(whole.old) * len(whole.new)))
    for codes, resolution in columns:
        shares = np.add(*codes.counts())[codes.new[rows]] / (len(codes.old) + len(codes.new))
        log_chances += np.log(shares if codes.repeats() else np.minimum(shares, resolution))
    return rows[log_chances < math.log(CHANCE)]
