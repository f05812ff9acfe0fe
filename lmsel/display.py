"""Show results as text in a terminal and as HTML in a notebook."""

import html
import itertools
import math
import re
import shutil
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_MAX_ROWS = 70
_MAX_TEXT = 600
_LONG_TEXT = 50
_GAP = "..."
_BACKTICKED = re.compile("`[^`]*`")

# Styles are inline, since notebooks strip style sheets from untrusted output. They name no colour
# but translucent grey, so they suit light and dark themes.
_RULE = "border-bottom:1px solid rgba(128,128,128,.6)"
_MARK = "font-weight:bold;background:rgba(128,128,128,.25)"
_PROSE = "margin:.5em 0;max-width:60em;white-space:pre-wrap;overflow-wrap:anywhere"


class Displayed(ABC):
    """A result that prints, shows as HTML, and gives its numbers as a frame."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Give the numbers."""

    @abstractmethod
    def _parts(self) -> Iterable[str | TextTable]:
        """Give paragraphs and tables, from the top. All text is plain, and is escaped here."""

    def __repr__(self) -> str:
        width = max(40, shutil.get_terminal_size((100, 24)).columns)
        return "\n\n".join(
            part.text(width) if isinstance(part, TextTable) else _wrapped(part, width)
            for part in self._parts()
            if part
        )

    def _repr_html_(self) -> str:
        body = "".join(
            part.html() if isinstance(part, TextTable) else _paragraph(part)
            for part in self._parts()
        )
        return f'<div class="lmsel tex2jax_ignore mathjax_ignore">{body}</div>'


@singledispatch
def draw(result: object, *args: Any, **options: Any) -> Any:
    """Draw a result. `lmsel.plots` registers a function for each kind."""
    raise NotImplementedError


class Plotted(Displayed):
    """A result that can also be drawn."""

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw it with matplotlib."""
        return draw(self, *args, **options)


@dataclass(frozen=True)
class TextTable:
    """Cells of text: a header row, then the others. The first column names the rows.

    Columns are set to the right, except those in `left`. The row `marked` is the chosen one.
    """

    rows: Sequence[Sequence[str]]
    left: Collection[int] = (0,)
    marked: int | None = None
    title: str = ""
    legend: str = ""
    spacing: int = 2

    @classmethod
    def of(cls, frame: pd.DataFrame, *, chosen: int | None = None, title: str = "") -> TextTable:
        """Spell a frame. A long one keeps its ends, and the rows around the position `chosen`."""
        shown = _shown_rows(len(frame), chosen)
        part = frame.iloc[shown]
        names = part.index.to_flat_index().to_series(name=frame.index.name or "")
        first, *others = (_Column.of(column) for column in (names, *(c for _, c in part.items())))
        # Long text goes last, where it does not push the numbers out of sight.
        others.sort(key=lambda column: max(map(len, column.cells), default=0) > _LONG_TEXT)
        columns = [first, *others]
        rows, marked = [[column.name for column in columns]], None
        spelt = zip(*(column.cells for column in columns), strict=True)
        for (previous, position), row in zip(itertools.pairwise([-1, *shown]), spelt, strict=True):
            if position > previous + 1:
                rows.append([_GAP, *[""] * len(others)])
            marked = len(rows) if position == chosen else marked
            rows.append(list(row))
        left = [place for place, column in enumerate(columns) if column.is_text]
        legend = f"{len(shown)} of {len(frame):,} rows are shown." * (len(shown) < len(frame))
        return cls(rows, left, marked, title, legend)

    def text(self, width: int) -> str:
        """Lay the table out. Columns that do not fit continue below, and long text wraps."""
        columns = [_printable_all(column) for column in zip(*self.rows, strict=True)]
        if self.marked is not None:
            names = self._padded(columns[0], 0, max(map(_length, columns[0])))
            columns[0] = [f"{' >'[row == self.marked]} {name}" for row, name in enumerate(names)]
        widths = [max(map(_ruler(column), column)) for column in columns]
        # Names give way before numbers are sent to another panel, but only down to half a line.
        room = width - sum(widths[1:]) - self.spacing * len(widths[1:])
        widths[0] = min(widths[0], max(room, width // 2))
        widths[1:] = [min(each, width - widths[0] - self.spacing) for each in widths[1:]]
        panels = (
            "\n".join(self._lines(panel, [columns[place] for place in panel], widths))
            for panel in self._panels(widths, width)
        )
        title, legend = _wrapped(self.title, width), _wrapped(self.legend, width)
        return "\n".join(filter(None, [title, "\n\n".join(panels), legend]))

    def _panels(self, widths: Sequence[int], width: int) -> list[list[int]]:
        panels = [[0]]
        for place in range(1, len(widths)):
            if sum(widths[other] + self.spacing for other in panels[-1]) + widths[place] > width:
                panels.append([0])
            panels[-1].append(place)
        return panels

    def _lines(
        self, panel: list[int], columns: Sequence[Sequence[str]], widths: Sequence[int]
    ) -> Iterator[str]:
        limits = [widths[place] for place in panel]
        if any(max(map(len, c)) > limit for c, limit in zip(columns, limits, strict=True)):
            lines = (
                line
                for row in zip(*columns, strict=True)
                for line in itertools.zip_longest(
                    *map(_wrap, row, limits, strict=False), fillvalue=""
                )
            )
            columns = list(zip(*lines, strict=True))
        padded = map(self._padded, columns, panel, limits, strict=False)
        return map(str.rstrip, map((" " * self.spacing).join, zip(*padded, strict=True)))

    def _padded(self, cells: Sequence[str], place: int, width: int) -> list[str]:
        pad, length = str.ljust if place in self.left else str.rjust, _ruler(cells)
        return [pad(cell, width + len(cell) - length(cell)) for cell in cells]

    def html(self) -> str:
        """Give the table as HTML, which scrolls sideways if it must."""
        header, *body = (self._html_row(row) for row in range(len(self.rows)))
        return (
            f'{_paragraph(self.title)}<div style="overflow-x:auto">'
            '<table style="border-collapse:collapse;table-layout:auto;margin:.5em 0;'
            f'font-variant-numeric:tabular-nums"><thead>{header}</thead>'
            f"<tbody>{''.join(body)}</tbody></table></div>{_paragraph(self.legend)}"
        )

    def _html_row(self, row: int) -> str:
        cells = []
        for place, cell in enumerate(self.rows[row]):
            tag = "th" if row == 0 else "td"
            style = f"padding:.2em .6em;text-align:{'left' if place in self.left else 'right'};"
            style += "min-width:24em" if len(cell) > _LONG_TEXT else "white-space:nowrap"
            cells.append(f'<{tag} style="{style}">{_escaped(printable(cell))}</{tag}>')
        style = _RULE if row == 0 else _MARK if row == self.marked else ""
        return f'<tr style="{style}">{"".join(cells)}</tr>'


def printable(text: str) -> str:
    """Spell out control characters, which would otherwise act on the terminal or the layout."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def abridged(text: str, limit: int = _MAX_TEXT) -> str:
    """Cut the middle out of a long text: names that begin alike often differ at their ends."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[limit // 2 + 1 - limit :]
    # Half a term would read as a name that the data lacks.
    if " + " in head and " + " in tail:
        head, tail = head[: head.rindex(" + ") + 3], tail[tail.index(" + ") :]
    return f"{head}…{tail}"


def _shown_rows(count: int, chosen: int | None) -> list[int]:
    if count <= _MAX_ROWS:
        return list(range(count))
    middle = range(0) if chosen is None else range(max(0, chosen - 5), min(count, chosen + 6))
    return sorted({*range(10), *middle, *range(count - 10, count)})


class _Column(NamedTuple):
    name: str
    cells: list[str]
    is_text: bool

    @classmethod
    def of(cls, column: pd.Series) -> _Column:
        if column.dtype.kind == "f":
            cells = _number_cells(column.to_numpy(dtype=float, na_value=np.nan).tolist())
        else:
            cells = [
                abridged(", ".join(map(str, value)) if isinstance(value, tuple) else str(value))
                for value in column.tolist()
            ]
        return cls(str(column.name), cells, column.dtype.kind == "O")


def _number_cells(numbers: list[float]) -> list[str]:
    """Line up the points, with six digits of the largest (four below 1) and three of the least."""
    sizes = [abs(number) for number in numbers if math.isfinite(number) and number]
    largest, least = (math.floor(math.log10(pick(sizes, default=1))) for pick in (max, min))
    digits = 6 if largest >= 0 else 4
    decimals = max(digits - 1 - largest, 2 - least, 0)
    while decimals and all(math.isclose(round(size, decimals - 1), size) for size in sizes):
        decimals -= 1
    style = f".{decimals}f" if decimals + max(largest, 0) < 10 else f".{digits}g"
    return ["NaN" if math.isnan(number) else format(number + 0.0, style) for number in numbers]


def _printable_all(cells: Sequence[str]) -> Sequence[str]:
    return cells if "".join(cells).isprintable() else [*map(printable, cells)]


def _ruler(cells: Sequence[str]) -> Callable[[str], int]:
    """Give the quickest function that counts the places that these cells take in a terminal."""
    return len if "".join(cells).isascii() else _length


def _length(text: str) -> int:
    spacing = itertools.filterfalse(unicodedata.combining, text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)


def _wrap(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    # A name in backticks stays on one line. NUL can stand for its spaces, as `line` is printable.
    tied = _BACKTICKED.sub(lambda name: name[0].replace(" ", "\0"), line)
    pieces = textwrap.wrap(tied, width, subsequent_indent="  ", break_on_hyphens=False)
    return [piece.replace("\0", " ") for piece in pieces]


def _plain_lines(text: str) -> list[str]:
    return ["\t".join(map(printable, line.split("\t"))) for line in text.split("\n")]


def _wrapped(text: str, width: int) -> str:
    if len(text) <= width and text.isprintable():
        return text
    return "\n".join(piece for line in _plain_lines(text) for piece in _wrap(line, width))


def _paragraph(text: str) -> str:
    lines = "<br>".join(map(_escaped, _plain_lines(text)))
    return f'<p style="{_PROSE}">{lines}</p>' if text else ""


def _escaped(text: str) -> str:
    # MathJax pairs dollar signs only within one run of text, so an element keeps each apart.
    return html.escape(text).replace("$", "<span>$</span>")
