"""Criteria and errors of candidate models, with standard errors and the choice."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lmsel.numerics.arrays import Floats
from lmsel.plots.canvas import (
    BESIDE,
    COLOURS,
    GREY,
    GUIDE,
    MARKERS,
    RED,
    add_legend,
    axes_for,
    label_axes,
    name_rows,
    penalty_axis,
    spans_decades,
)

COMPLEXITIES = {
    "lam": ("λ", "Penalty λ"),
    "k": ("k", "Penalty per coefficient, k"),
    "size": ("size", "Number of terms"),
    "df": ("df", "Degrees of freedom"),
}
"""The symbol and the axis label of each measure of complexity."""
_ALLOWANCE = "Least + 1 s.e."
_DASHED: dict[str, Any] = {**GUIDE, "linestyle": "--"}


class Score(NamedTuple):
    """A value for each model, and the position of the model that it chooses, if any."""

    name: str
    values: Floats
    chosen: int | None = None
    se: Floats | None = None
    verdict: str = "Chosen"

    @property
    def finite(self) -> Floats:
        return np.where(np.isfinite(self.values), self.values, np.nan)

    @property
    def allowance(self) -> float | None:
        """The least value plus its standard error, if a model above the least was chosen."""
        if self.se is None or self.chosen is None:
            return None
        least = np.nanargmin(self.values)
        if np.isclose(self.values[least], self.values[self.chosen], rtol=1e-9, atol=0):
            return None
        return float(self.values[least] + self.se[least])


def draw_by_label(
    labels: pd.Index, df: Floats, scores: Sequence[Score], title: str, ax: Axes | None
) -> Axes:
    """Draw the user's own fits: as a curve if numbers, such as degrees, label them."""
    if labels.dtype.kind in "iuf" and len(np.unique(df.round(6))) == len(df) > 1:
        return draw_by_complexity("df", df, scores, title, ax)
    return draw_by_name(list(labels), scores, title, ax, joined=False)


def draw_by_complexity(
    measure: str, x: Floats, scores: Sequence[Score], title: str, ax: Axes | None
) -> Axes:
    """Draw scores against a size or a penalty. Models that share one stand above each other."""
    ax, (symbol, label) = axes_for(ax), COMPLEXITIES[measure]
    if measure in ("lam", "k"):
        penalty_axis(ax, x)
    else:
        ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    if _needs_logarithms(scores):
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    first = np.unique(x, return_index=True)[1]
    entries: dict[str, Artist] = {}
    for score, colour, marker in zip(scores, COLOURS, MARKERS, strict=False):
        y, name = score.finite, score.name if len(scores) > 1 else score.verdict
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3}
        (key,) = ax.plot(x[first], y[first], linewidth=1.2, **style)
        ax.plot(np.delete(x, first), np.delete(y, first), linestyle="", alpha=0.4, **style)
        if score.se is not None:
            # As one broken line, and not a collection, the bars are avoided by the legend.
            ends = np.column_stack([y - score.se, y + score.se, np.full(len(y), np.nan)])
            ax.plot(x.repeat(3), ends.ravel(), color=colour, alpha=0.4, linewidth=1, gid="bars")
        if score.chosen is not None:
            name += f": {symbol} = {x[score.chosen]:.3g}"
            ring = _ring(ax, x[score.chosen], y[score.chosen], colour if len(scores) > 1 else RED)
            if len(scores) == 1:
                key = ring
                ax.axvline(x[score.chosen], **GUIDE)
        if len(scores) > 1 or score.chosen is not None:
            entries[name] = key
        if score.allowance is not None:
            entries[_ALLOWANCE] = ax.axhline(score.allowance, **_DASHED)
    label_axes(ax, label, _with_bars(title, scores))
    add_legend(ax, entries, loc="best")
    return ax


def draw_by_name(
    names: Sequence[object], scores: Sequence[Score], title: str, ax: Axes | None, *, joined: bool
) -> Axes:
    """Draw a row for each model, so that long names read across the page."""
    rows_of_room = [*names] * math.ceil(len(scores) / 2)
    ax = axes_for(ax, rows=rows_of_room, beside=[] if joined else [_ALLOWANCE])
    entries: dict[str, Artist] = {}
    shifts = 0.5 / len(scores) * (np.arange(len(scores)) - (len(scores) - 1) / 2)
    for score, shift, colour, marker in zip(scores, shifts, COLOURS, MARKERS, strict=False):
        x, rows = score.finite, np.arange(len(names)) + shift
        (key,) = ax.plot(x, rows, color=colour, marker=marker, markersize=4, linewidth=1.2 * joined)
        if score.se is not None:
            ax.hlines(rows, x - score.se, x + score.se, color=colour, alpha=0.5, linewidth=1)
        if len(scores) > 1:
            entries[score.name] = key
        if score.chosen is not None:
            ring = _ring(ax, x[score.chosen], rows[score.chosen], colour if entries else RED)
            entries = entries or {score.verdict: ring}
        if score.allowance is not None:
            entries[_ALLOWANCE] = ax.axvline(score.allowance, **_DASHED)
    name_rows(ax, names)
    ax.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.5)
    if _needs_logarithms(scores):
        ax.set_xscale("log")
    else:
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=5)
    label_axes(ax, _with_bars(title, scores))
    # A search runs from one side to the other, which leaves a lower corner empty.
    falls = not scores[0].values[-1] > scores[0].values[0]
    add_legend(
        ax, entries, **({"loc": f"lower {'right' if falls else 'left'}"} if joined else BESIDE)
    )
    return ax


def _needs_logarithms(scores: Sequence[Score]) -> bool:
    """Tell whether a few huge errors would flatten the rest."""
    deciding = (score.values for score in scores if score.chosen is not None)
    return any(spans_decades(values[np.isfinite(values)], 30) for values in deciding) and all(
        not (score.values < 0).any() for score in scores
    )


def _with_bars(title: str, scores: Sequence[Score]) -> str:
    return title + " ± 1 s.e." * any(score.se is not None for score in scores)


def _ring(ax: Axes, x: float, y: float, colour: str) -> Line2D:
    style: dict[str, Any] = {"markersize": 10, "markeredgewidth": 1.5, "fillstyle": "none"}
    return ax.plot(x, y, "o", color=colour, zorder=3, clip_on=False, gid="chosen", **style)[0]
