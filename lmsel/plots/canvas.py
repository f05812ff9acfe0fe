"""What all plots share: axes, colours, scales, and ways to set the user's names as plain text."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.optimize import isotonic_regression

from lmsel.display import abridged, printable
from lmsel.errors import LmselError, listing
from lmsel.numerics.arrays import Floats

# Okabe and Ito's colours stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
BLUE, RED, GREEN = COLOURS[:3]
GREY = "#8C8C8C"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":", "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
ABOVE: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3}

_SIZE = (6.0, 4.0)
_NAME_LENGTH = 40
_INCHES_PER_LETTER = 0.07
_INCHES_PER_ROW = 0.17
_MOST_ROWS = 70
_SMALLEST_FONT = 5.0


def axes_for(
    ax: Axes | None, *, rows: Sequence[object] = (), beside: Iterable[object] = ()
) -> Axes:
    """Give the user's axes, or new ones with room for names down the `rows` or `beside` them."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise LmselError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
        return ax
    width, height = _SIZE
    # Letters on the left fit in the usual margin up to about eight.
    left, right = (max(map(len, short_names(names)), default=0) for names in (rows, beside))
    width += _INCHES_PER_LETTER * (max(left - 8, 0) + right) + 0.4 * bool(right)
    if len(rows):
        height = max(2.4, 1.2 + _INCHES_PER_ROW * min(len(rows), _MOST_ROWS))
    return new_axes(1, 1, (width, height))[0]


def new_axes(rows: int, columns: int, inches: tuple[float, float]) -> list[Axes]:
    """Give the panels of a new figure, row by row."""
    figure = plt.figure(figsize=inches, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in panels:
        ax.spines[["top", "right"]].set_visible(False)
    return panels


def short(name: object, limit: int = _NAME_LENGTH) -> str:
    """Give a name as one line that fits beside a plot."""
    return abridged(printable(str(name)), limit)


def short_names(names: Iterable[object]) -> list[str]:
    """Shorten names, but less if that would make two of them the same."""
    whole = list(map(str, names))
    for limit in (_NAME_LENGTH, 3 * _NAME_LENGTH // 2, 2 * _NAME_LENGTH):
        shortened = [short(name, limit) for name in whole]
        if len(set(shortened)) == len(set(whole)):
            break
    return shortened


def label_axes(ax: Axes, x: str, y: str = "") -> None:
    """Label both axes, with text that may hold the user's names."""
    ax.set_xlabel(short(x, 60), **PLAIN)
    ax.set_ylabel(short(y), **PLAIN)


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Name the rows 0, 1, ... from the top. Where they crowd, the type shrinks, then skips some."""
    points_per_row = _height_in_points(ax) / max(len(names), 1)
    size = min(max(0.85 * points_per_row, _SMALLEST_FONT), 0.9 * plt.rcParams["font.size"])
    named = range(0, len(names), math.ceil(1.1 * size / points_per_row))
    ax.set_yticks(named, short_names(names)[:: named.step], fontsize=size, **PLAIN)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def add_legend(ax: Axes, entries: Mapping[str, Artist], *, title: str = "", **place: Any) -> None:
    """Add a legend, in a frame so that its markers are not taken for data."""
    if not entries:
        return
    # Names are set afterwards, since matplotlib would drop one that begins with an underscore.
    legend = ax.legend(
        entries.values(), [""] * len(entries), edgecolor="0.85", fontsize="small", **place
    )
    for text, name in zip(legend.get_texts(), short_names(entries), strict=True):
        text.set(text=name, **PLAIN)
    if title:
        legend.set_title(short(title))
        legend.get_title().set(fontsize="small", **PLAIN)


def _heights_apart(ax: Axes, y: Floats) -> Floats:
    """Give fractions of the axes' height, as near to `y` as lines of small type can stand."""
    low, high = ax.get_ylim()
    gap = min(1.1 * plt.rcParams["font.size"] / _height_in_points(ax), 1 / max(len(y), 1))
    order, steps = np.argsort(y), gap * np.arange(len(y))
    # With the gaps taken out, labels need only keep their order: that is isotonic regression.
    bases = isotonic_regression((y[order] - low) / (high - low) - steps).x
    heights = np.empty(len(y))
    heights[order] = np.clip(bases, gap / 2, 1 + gap / 2 - gap * len(y)) + steps
    return heights


def label_points(
    ax: Axes,
    names: Sequence[str],
    x: Floats,
    y: Floats,
    *,
    colours: Iterable[str] = (),
    outside: bool = False,
) -> None:
    """Tie names to points, apart from each other: towards the middle, or `outside` on the right."""
    middle, ties = np.mean(ax.get_xlim()), itertools.chain(colours, itertools.repeat(GREY))
    for name, *point, height, colour in zip(names, x, y, _heights_apart(ax, y), ties, strict=False):
        rightwards = outside or point[0] < middle
        ax.annotate(
            name,
            (point[0], point[1]),
            (12 if rightwards else -12, height),
            textcoords=("offset points", "axes fraction"),
            horizontalalignment="left" if rightwards else "right",
            verticalalignment="center",
            fontsize="small",
            bbox={"facecolor": ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            arrowprops={
                "arrowstyle": "-",
                "color": colour,
                "linewidth": 0.6,
                "shrinkA": 0,
                "relpos": (0 if rightwards else 1, 0.5),
            },
            annotation_clip=False if outside else None,
            in_layout=outside,
            **PLAIN,
        )


def spans_decades(values: Floats, ratio: float) -> bool:
    """Tell whether the values are positive, and the largest is over `ratio` times the least."""
    return bool(len(values) and 0 < ratio * values.min() < values.max())


def penalty_axis(ax: Axes, penalties: Floats) -> None:
    """Let the penalty fall to the right, so that models grow that way as they do in other plots."""
    positive = penalties[penalties > 0]
    if spans_decades(positive, 10):
        if len(positive) < len(penalties):
            least = 10 ** math.floor(math.log10(positive.min()))
            ax.set_xscale("symlog", linthresh=least, linscale=0.3)
        else:
            ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.xaxis.set_inverted(True)


def names_of(option: str, value: object, most: int = len(COLOURS)) -> list[str]:
    """Read an option that takes one name or several."""
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not 0 < len(names) <= most or not all(isinstance(name, str) for name in names):
        raise LmselError(
            f"{option} must be a name or a list of 1 to {most} names, not [{listing(names)}]."
        )
    return list(map(str, names))


def _height_in_points(ax: Axes) -> float:
    return float(ax.bbox.height * 72 / ax.figure.dpi)
