"""Catch text columns that were probably not meant as the factors that they would become."""

import re
from collections import defaultdict

import numpy as np

from lmsel.errors import LmselError, listing, warn
from lmsel.formula.table import Table
from lmsel.formula.values import MAX_LEVELS, Factor

_NUMBER = re.compile(
    r"\s*[-+−(]?\s*[$€£¥]?\s*[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s*[%$€£)-]?\s*"
)
_CODE = re.compile(r"-?\d+")
_DATE = re.compile(r"\s*\d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}(?:[T ].*)?")
_MISSING_MARKS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "missing"}
)
_MANY_LEVELS = 20


def check_text(factor: Factor, name: str, table: Table) -> None:
    """Refuse numbers or dates that were read as text, and warn of levels that nearly match."""
    levels = factor.levels
    if len(levels) > MAX_LEVELS:  # an even spread and the likely marks, which sort to the ends
        levels = levels[:10] + levels[10 : -10 : len(levels) // 1000] + levels[-10:]
    numbers = [level for level in levels if _NUMBER.fullmatch(level)]
    if numbers and 2 * len(numbers) >= len(levels):
        words = sorted(set(levels).difference(numbers))
        marks = [word for word in words if word.strip().casefold() in _MISSING_MARKS]
        formatted = [number for number in numbers if not _CODE.fullmatch(number)]
        # A few whole numbers, each in many rows, are the codes of a real factor.
        many = len(numbers) > min(_MANY_LEVELS, table.size / 2)
        if marks or many or len(formatted) > len(words):
            cell = (marks or words or formatted or numbers)[0]
            _refuse(
                factor, name, table, cell, "numbers", "read_csv's decimal, thousands or na_values"
            )
    if len(levels) > _MANY_LEVELS and _DATE.fullmatch(middle := levels[len(levels) // 2]):
        _refuse(factor, name, table, middle, "dates", "pandas.to_datetime")

    spellings = defaultdict(list)
    for level in levels:
        spellings[" ".join(level.casefold().split())].append(level)
    if len(spellings) < len(levels):
        alike = (" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1)
        warn(
            f"Column {name!r} has levels that differ only in case or spaces, and are fitted "
            f"apart: {listing(alike)}."
        )


def _refuse(factor: Factor, name: str, table: Table, cell: str, kind: str, tool: str) -> None:
    row = table.row_name(int(np.argmax(factor.codes == factor.levels.index(cell))))
    raise LmselError(
        f"Column {name!r} looks like {kind} that were read as text: {row} holds {cell!r}. "
        f"Convert it (see {tool}), or wrap it in factor() if its values are categories."
    )
