"""Tell numbers, dates and identifiers that are held as text from real factors.

A real factor's labels are names that its rows share. So a column is refused if most of its rows
have a label to themselves, or if most of its labels are one kind of value, not names.
"""

import itertools
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, listing, warn
from lmsel.formula.table import Table
from lmsel.formula.values import MAX_LEVELS, Factor
from lmsel.numerics.arrays import Floats

FEW_IDENTIFIERS = 10  # as many rows may each have a level, as in a small saturated model
_FEW = 20  # as many doses, waves or scores are the levels of a designed factor
_NUMERAL = re.compile(r"(\D*+)(\d++(?:[.,'’\s]\d++)*+(?:e[-+]?\d++)?)(\D*+|\D++\d)")
_DAY_MONTH_YEAR = re.compile(
    r"\d{1,4}([-/.]) ?\w{1,3}\1 ?\d{1,4}\b|(\d\d?\W*+[^\W\d]{3,}+|[^\W\d]{3,}+\W++\d\d?\b)\D*+\d{4}"
)
_NAME = re.compile(r"(?!nan$|null$|missing$)[^\W\d]{3}[\w ]*")  # "other" is a level, "n/a" is not
_SIGNS = str.maketrans("", "", "+-−()., ")


def check_text(factor: Factor, name: str, table: Table, counts: Floats | None = None) -> None:
    """Refuse a column that is no real factor, and warn of levels that nearly match.

    `counts` are the rows in use of each level, if those are not the table's.
    """
    declared = factor.kind != "text"
    if declared and len(factor.levels) <= FEW_IDENTIFIERS:
        return
    levels, unshared = factor.levels, False
    if len(levels) > FEW_IDENTIFIERS:
        counts = factor.counts(slice(None)) if counts is None else counts
        unshared = bool((counts == 1).sum() > max(FEW_IDENTIFIERS, counts.sum() / 2))
        levels = tuple(itertools.compress(levels, counts)) if declared else levels
        levels = levels[:: len(levels) // MAX_LEVELS + 1]
    plain = [_plainly(level) for level in levels]
    many, found = unshared or len(levels) > _FEW, None
    if not declared or (many and pd.api.types.is_string_dtype(_labels(table, name))):
        found = _find_values(plain, many, unshared)
    if found or unshared:
        kind, place = found or ("", 0)
        row = table.row_name(int(np.argmax(factor.codes == factor.levels.index(levels[place]))))
        what = f"{kind} that were read as text" if kind else "an identifier, with few rows alike"
        remedy = f"Convert it to {kind}" if kind else "Leave it out, as in 'y ~ . - id'"
        raise LmselError(
            f"Column {name!r} looks like {what}: {row} holds {levels[place]!r}. {remedy}, or wrap "
            "it in factor() if its values are categories."
        )
    if not declared and len(set(plain)) < len(plain):
        spellings = defaultdict(list)
        for key, level in zip(plain, levels, strict=True):
            spellings[key].append(repr(level))
        alike = (" / ".join(group) for group in spellings.values() if len(group) > 1)
        warn(
            f"Column {name!r} has levels that differ only in case, spaces or the form of their "
            f"characters, and are fitted apart: {listing(alike)}."
        )


def _labels(table: Table, name: str) -> pd.Index:
    return pd.Categorical(table.raw(name)).categories


def _find_values(labels: Sequence[str], many: bool, unshared: bool) -> tuple[str, int] | None:
    """Give the kind of value that most labels spell, if any, and the place of a telling one."""
    if not re.search(r"\d", "".join(labels)):
        return None
    dates = [i for i, label in enumerate(labels) if many and _DAY_MONTH_YEAR.match(label)]
    if 2 * len(dates) > len(labels):
        return "dates", dates[0]
    parts = {i: match for i, label in enumerate(labels) if (match := _NUMERAL.fullmatch(label))}
    units = {i: (m[1].translate(_SIGNS), m[3].translate(_SIGNS)) for i, m in parts.items()}
    before, after = statistics.mode(units.values() or [("", "")])
    numerals = {i: parts[i][2] for i, unit in units.items() if unit == (before, after)}
    if 2 * len(numerals) <= len(labels):
        return None
    fractional = [i for i, numeral in numerals.items() if not numeral.replace(" ", "").isdigit()]
    # A class such as "4+" or "<5" belongs among numbers. Any other label is why they are text.
    strays = [i for i, x in enumerate(labels) if i not in numerals and not re.match(r"[\d<>≤≥]", x)]
    widths = set(map(len, numerals.values()))
    is_worded = any(map(str.isalpha, before + after))
    if not many:
        strays = [i for i in strays if not _NAME.fullmatch(labels[i])]
        is_value = not is_worded and bool(strays or fractional)
    elif fractional or after or before:  # a word before a whole number makes a code: "firm 12"
        is_value = bool(fractional) or not (is_worded and before)
    else:  # long whole numbers are codes too, such as postcodes
        is_value = unshared or max(widths) < 4 or bool(strays and (len(widths) > 1 or 4 in widths))
    return ("numbers", [*strays, *fractional, *numerals][0]) if is_value else None


def _plainly(level: str) -> str:
    """Spell a level without the differences that a reader does not see, or does not mean."""
    if not level.isascii():
        normal = unicodedata.normalize("NFKC", level)
        level = "".join(char for char in normal if unicodedata.category(char) != "Cf")
    return " ".join(level.casefold().split())
