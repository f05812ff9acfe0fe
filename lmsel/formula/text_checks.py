"""Catch text columns that were probably not meant as the factors that they would become."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from lmsel.errors import LmselError, listing, warn
from lmsel.formula.table import Table
from lmsel.formula.values import MAX_LEVELS, Factor

# The quantifiers are possessive, so that a long run of spaces or digits is read only once.
_NUMBER = re.compile(
    r"\s*+[-+−(]?\s*+[$€£¥]?\s*+[-−]?[.,]?\d[\d.,'’\s]*+(?:[eE][-+]?\d++)?\s*+[%$€£)-]?\s*+"
)
_WITH_UNIT = re.compile(r"\s*+[-+−]?\d[\d.,]*+\s*+([^\d\s]{1,10}\d?)\s*+")
_CODE = re.compile(r"-?\d+")
_DATE = re.compile(
    r"""\s*+(?: \d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}    # 2024-02-05, 5-Feb-24
              | \d{1,2}\.?[ ][^\W\d]{3,9}\.?,?[ ]\d{4}             # 5 February 2024
              | [^\W\d]{3,9}\.?[ ]\d{1,2},?[ ]\d{4}                # Feb 5, 2024
        )(?:[T, ].*)?""",
    re.VERBOSE,
)
_MISSING_MARKS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "missing"}
)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_MANY_LEVELS = 20


def check_text(factor: Factor, name: str, table: Table) -> None:
    """Refuse numbers or dates that were read as text, and warn of levels that nearly match."""
    levels = factor.levels
    if len(levels) > MAX_LEVELS:  # an even spread and the likely marks, which sort to the ends
        levels = levels[:10] + levels[10 : -10 : len(levels) // 1000] + levels[-10:]
    # A few whole numbers, dates or doses, each in many rows, are the levels of a real factor.
    few = min(_MANY_LEVELS, table.size / 2)
    if len(levels) > few:
        dates = [level for level in levels if _DATE.fullmatch(level)]
        if 2 * len(dates) >= len(levels):
            _refuse(factor, name, table, dates[0], "dates", "pandas.to_datetime")
    if len(levels) > _MANY_LEVELS:
        amounts = [match for level in levels if (match := _WITH_UNIT.fullmatch(level))]
        if 2 * len(amounts) >= len(levels) and len({match[1] for match in amounts}) == 1:
            _refuse(factor, name, table, amounts[0][0], "numbers", "Series.str.removesuffix")
    numbers = [level for level in levels if _NUMBER.fullmatch(level)]
    if numbers and 2 * len(numbers) >= len(levels):
        words = sorted(set(levels).difference(numbers))
        marks = [word for word in words if word.strip().casefold() in _MISSING_MARKS]
        formatted = [number for number in numbers if not _CODE.fullmatch(number)]
        if marks or len(numbers) > few or len(formatted) > len(words):
            cell = (marks or words or formatted or numbers)[0]
            _refuse(
                factor, name, table, cell, "numbers", "read_csv's decimal, thousands or na_values"
            )

    spellings = defaultdict(list)
    for level in levels:
        spellings[_plainly(level)].append(level)
    if len(spellings) < len(levels):
        alike = (" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1)
        warn(
            f"Column {name!r} has levels that differ only in case, spaces or the form of their "
            f"characters, and are fitted apart: {listing(alike)}."
        )


def _plainly(level: str) -> str:
    """Spell a level without the differences that a reader does not see, or does not mean."""
    if not level.isascii():
        level = _INVISIBLE.sub("", unicodedata.normalize("NFKC", level))
    return " ".join(level.casefold().split())


def _refuse(factor: Factor, name: str, table: Table, cell: str, kind: str, tool: str) -> None:
    row = table.row_name(int(np.argmax(factor.codes == factor.levels.index(cell))))
    raise LmselError(
        f"Column {name!r} looks like {kind} that were read as text: {row} holds {cell!r}. "
        f"Convert it (see {tool}), or wrap it in factor() if its values are categories."
    )
