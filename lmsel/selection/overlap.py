"""Tell rows that were copied from one frame to another from rows that agree by chance.

Equal rows prove nothing alone: discrete data repeats itself, and a replicated experiment repeats
its predictors. So each test here asks whether independent samples could agree so well.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmsel.formula.table import Table
from lmsel.formula.values import Factor, level_text
from lmsel.numerics.arrays import Bools, Floats, Ints

CHANCE = 1e-4
"""Agreement that independent samples would show less often than this is taken for copying."""

_BITS = 36  # a trip through a text file may change the last few of a number's 53


class _Codes(NamedTuple):
    """Codes for the rows of both frames, equal where the rows are."""

    old: Ints
    new: Ints

    @classmethod
    def of(cls, values: Any, count: int) -> "_Codes":
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        return cls(codes[:count], codes[count:])

    def refined(self, other: "_Codes") -> "_Codes":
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


class _Column(NamedTuple):
    codes: _Codes
    resolution: float
    """The chance that two values agree if they are continuous; 1 if they look rounded."""


def copied_rows(
    old: Table, rows: Ints, new: Table, response: Sequence[str], predictors: Sequence[str]
) -> Ints:
    """Give the positions of the new rows that, in these columns, copy any of the old `rows`."""
    none = np.empty(0, dtype=np.intp)
    whole = design = _Codes(np.zeros(len(rows), np.intp), np.zeros(new.size, np.intp))
    columns = []
    for name in (*response, *predictors):
        columns.append(_read(old, rows, new, name))
        whole = whole.refined(columns[-1].codes)
        if not whole.matched().any():
            return none
        if name not in response:
            design = design.refined(columns[-1].codes)
    same_label = _kept_labels(whole, old.frame.index[rows], new.frame.index)
    if len(same_label):
        return same_label
    if _is_rearrangement(whole) or _is_crowded(whole, design):
        return np.flatnonzero(whole.matched())
    return none if whole.repeats() else _fingerprinted(whole, columns)


def _read(old: Table, rows: Ints, new: Table, name: str) -> _Column:
    first, second = old[name], new[name]
    if isinstance(first, Factor) or isinstance(second, Factor):
        labels = np.concatenate([_as_text(first)[rows], _as_text(second)])
        return _Column(_Codes.of(labels, len(rows)), 1.0)
    is_single = any(str(table.raw(name).dtype).lower() == "float32" for table in (old, new))
    bits, values = 24 if is_single else _BITS, np.concatenate([first[rows], second])
    mantissas, exponents = np.frexp(values)
    codes = _Codes.of(np.ldexp(np.rint(mantissas * 2**bits), exponents - bits), len(rows))
    is_rounded = np.mean([value == float(f"{value:.8g}") for value in values[:50]]) > 0.5
    return _Column(codes, 1.0 if is_rounded else 2.0**-bits)


def _as_text(column: Floats | Factor) -> Any:
    if isinstance(column, Factor):
        return column.per_row(map(str, column.levels), missing=None)
    codes, distinct = pd.factorize(column)
    return np.array([*map(level_text, distinct), None])[codes]


def _kept_labels(whole: _Codes, old: "pd.Index[Any]", new: "pd.Index[Any]") -> Ints:
    """Find rows of one frame: every label that both sides have comes with the same contents."""
    labels = _Codes.of(old.to_flat_index().append(new.to_flat_index()), len(old))
    shared = np.flatnonzero(labels.matched())
    # Any two frames that are numbered from 0 share labels, so there the contents must convince.
    is_numbered = new.equals(pd.RangeIndex(len(new))) or old.equals(pd.RangeIndex(len(old)))
    starts_anew = is_numbered and new.is_monotonic_increasing and 0 in new
    if not whole.refined(labels).matched()[shared].all() or (
        starts_anew and whole.repeat_rate() ** len(shared) > CHANCE
    ):
        return shared[:0]
    return shared


def _is_rearrangement(whole: _Codes) -> bool:
    """Tell whether the frames hold the same rows, too many for a random halving to give that."""
    old, new = whole.counts()
    if not np.array_equal(old, new):
        return False

    def halvings(half: Any) -> Floats:
        return np.asarray(special.gammaln(2 * half + 1) - 2 * special.gammaln(half + 1))

    return bool(halvings(old).sum() - halvings(old.sum()) < math.log(CHANCE))


def _is_crowded(whole: _Codes, design: _Codes) -> bool:
    """Tell whether too many rows occur in both frames, and not because the design is replicated."""
    if _chance_of_sharing(whole) > CHANCE:
        return False
    old, new = whole.counts()
    rest = _Codes(design.old[new[whole.old] == 0], design.new[old[whole.new] == 0])
    # Copying repeats whole rows. Only replication repeats predictors with another response.
    is_replicated = rest.matched().any() and (
        not design.repeats() or _chance_of_sharing(rest) < 0.01
    )
    return not is_replicated


def _chance_of_sharing(codes: _Codes) -> float:
    """Bound the chance that a random split puts so many values on both sides (after Chernoff)."""
    old, new = codes.counts()
    share = len(codes.new) / (len(codes.old) + len(codes.new))
    sizes, values = np.unique((old + new)[old + new > 1], return_counts=True)
    on_both = 1 - share**sizes - (1 - share) ** sizes
    tilts = np.geomspace(0.01, 30, 60)
    cumulants = np.log1p(np.outer(np.expm1(tilts), on_both)) @ values
    return math.exp(min((cumulants - tilts * np.count_nonzero(old * new)).min(), 0))


def _fingerprinted(whole: _Codes, columns: Iterable[_Column]) -> Ints:
    """Find rows whose values are together too unusual to be drawn twice."""
    rows = np.flatnonzero(whole.matched())
    log_chances = np.full(len(rows), math.log(len(whole.old) * len(whole.new)))
    for codes, resolution in columns:
        shares = np.add(*codes.counts())[codes.new[rows]] / (len(codes.old) + len(codes.new))
        log_chances += np.log(shares if codes.repeats() else np.minimum(shares, resolution))
    return rows[log_chances < math.log(CHANCE)]
