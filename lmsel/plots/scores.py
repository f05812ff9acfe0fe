"""Criteria and errors of candidate models, with standard errors and the choice."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from lmsel.numerics.arrays import Floats
from lmsel.plots.canvas import (
    COLOURS,
    GREY,
    GUIDE,
    MARKERS,
    RED,
    add_legend,
    axes_for,
    count_axis,
    error_axis,
    label_axes,
    name_rows,
    penalty_axis,
)

PARAMETERS = {
    "lam": ("λ", "Penalty λ"),
    "k": ("k", "Penalty per coefficient, k"),
    "size": ("size", "Number of terms"),
    "df": ("df", "Degrees of freedom"),
}
"""The symbol and the axis label of each measure of complexity."""


class Score(NamedTuple):
    """A value for each model. `least` is where it is least, if a rule may choose another model."""

    name: str
    values: Floats
    chosen: int
    se: Floats | None = None
    least: int | None = None


def draw_by_complexity(parameter: str, x: Floats, scores: Sequence[Score], ax: Axes | None) -> Axes:
    """Draw scores against a size or a penalty. Models that share one stand above each other."""
    ax, (symbol, label) = axes_for(ax), PARAMETERS[parameter]
    first = np.unique(x, return_index=True)[1]
    entries: dict[str, Artist] = {}
    for score, colour, marker in zip(scores, COLOURS, MARKERS, strict=False):
        y = np.where(np.isfinite(score.values), score.values, np.nan)
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3}
        (line,) = ax.plot(x[first], y[first], linewidth=1.2, **style)
        ax.plot(np.delete(x, first), np.delete(y, first), linestyle="", alpha=0.4, **style)
        if score.se is not None:
            bars = ax.vlines(x, y - score.se, y + score.se, color=colour, alpha=0.35, linewidth=1)
            entries["±1 standard error"] = bars
        choice = f"{symbol} = {x[score.chosen]:.3g}"
        ring = _ring(ax, x[score.chosen], y[score.chosen], colour if len(scores) > 1 else RED)
        if len(scores) > 1:
            entries[f"{score.name}: {choice}"] = line
        else:
            entries[f"Chosen: {choice}"] = ring
            ax.axvline(x[score.chosen], **GUIDE)
        if score.se is not None and score.least not in (None, score.chosen):
            bound = y[score.least] + score.se[score.least]
            entries["Least error + 1 s.e."] = ax.axhline(bound, color=GREY, lw=0.8, ls="--")
    if parameter in ("lam", "k"):
        penalty_axis(ax, x)
    else:
        count_axis(ax)
    error_axis(ax, np.concatenate([score.values for score in scores]))
    label_axes(ax, label, scores[0].name if len(scores) == 1 else "Criterion")
    add_legend(ax, entries, loc="best")
    return ax


def draw_by_name(
    names: Sequence[object], scores: Sequence[Score], ax: Axes | None, *, joined: bool
) -> Axes:
    """Draw a row for each model, so that names of any length read across the page."""
    ax = axes_for(ax, rows=names)
    entries: dict[str, Artist] = {}
    rows = np.arange(len(names))
    for score, colour, marker in zip(scores, COLOURS, MARKERS, strict=False):
        x = np.where(np.isfinite(score.values), score.values, np.nan)
        (line,) = ax.plot(
            x, rows, color=colour, marker=marker, markersize=4, linewidth=1.2 if joined else 0
        )
        if score.se is not None:
            bars = ax.hlines(rows, x - score.se, x + score.se, color=colour, alpha=0.5, linewidth=1)
            entries["±1 standard error"] = bars
        ring = _ring(ax, x[score.chosen], score.chosen, colour if len(scores) > 1 else RED)
        entries |= {score.name: line} if len(scores) > 1 else {"Chosen": ring}
    name_rows(ax, names)
    ax.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.5)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.locator_params(axis="x", nbins=6)
    label_axes(ax, scores[0].name if len(scores) == 1 else "Criterion")
    add_legend(ax, entries, loc="best")
    return ax


def _ring(ax: Axes, x: float, y: float, colour: str) -> Artist:
    style: dict[str, Any] = {"markersize": 10, "markeredgewidth": 1.5, "fillstyle": "none"}
    return ax.plot(x, y, "o", color=colour, zorder=3, clip_on=False, gid="chosen", **style)[0]
