"""The fitted mean against one predictor, with the others held still."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from lmsel.design.design import Design
from lmsel.errors import LmselError, check_choice, listing, suggestion, warn
from lmsel.formula.nodes import names_in
from lmsel.formula.times import clock_of
from lmsel.formula.values import Factor, level_text
from lmsel.likelihoods.links import Log, Power
from lmsel.models.fit import Fit
from lmsel.models.significance import critical_value
from lmsel.numerics.arrays import Floats, Ints
from lmsel.plots.canvas import (
    BESIDE,
    COLOURS,
    GREY,
    MARKERS,
    add_legend,
    axes_for,
    label_axes,
    name_rows,
    short,
)
from lmsel.plots.scatter import MOST_POINTS, draw_points
from lmsel.selection.penalised.fit import PenalisedFit

_GRID_SIZE = 400
# How to take a row's fitted mean out of its response, and to put the curve's in. Under other links
# the other predictors cannot be taken out on the response's scale.
_ADJUSTMENTS = {Power(1): (np.subtract, np.add), Log(): (np.divide, np.multiply)}
_CURVE = "fitted"
_DASHES = ("-", "--", "-.", ":")


class _Predictor:
    """A column of the data, on the rows of a fit."""

    def __init__(self, design: Design, name: str) -> None:
        self.design, self.name = design, name
        self._column = design.table[name]

    @cached_property
    def numbers(self) -> Floats:
        """Each row's value; for text and categories, its code."""
        column, rows = self._column, self.design.local.positions
        if isinstance(column, Factor):
            return np.where(column.codes[rows] < 0, np.nan, column.codes[rows])
        return column[rows]

    @cached_property
    def distinct(self) -> Floats:
        found = np.sort(pd.unique(self.numbers))
        return found[np.isfinite(found)]

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it is a factor, or the formula gives each of its values a level."""
        variables = self.design.formula.variables
        return isinstance(self._column, Factor) or any(
            self.name in names_in(variables[text]) and len(self.distinct) <= len(factor.levels)
            for text, factor in self.design.factors.items()
        )

    @property
    def is_date(self) -> bool:
        raw = self.design.table.raw(self.name)
        return pd.api.types.infer_dtype(raw[:100]).startswith("date")

    def held_at(self, given: Any) -> Any:
        """Check the user's value, or give the commonest level, or the lower median."""
        if given is not None:
            if self.is_discrete:
                check_choice(f"at[{self.name!r}]", level_text(given), self.labels())
            return given
        known = self.numbers[np.isfinite(self.numbers)]
        if self.is_discrete:
            return self.values(self.distinct)[np.bincount(self.places(known)).argmax()]
        return self.values(np.quantile(known, [0.5], method="lower"))[0]

    def places(self, numbers: Floats) -> Ints:
        return np.searchsorted(self.distinct, numbers)

    def values(self, numbers: Floats) -> Any:
        """Turn numbers back into what new data would hold."""
        if not isinstance(self._column, Factor):
            clock = clock_of(self.design.table.timed(self.name))
            return clock.values(numbers) if clock else numbers
        example = np.zeros(len(self._column.levels) + 1, dtype=np.intp)
        example[self._column.codes] = np.arange(len(self._column.codes))
        return self.design.table.raw(self.name)[example[numbers.astype(np.intp)]]

    def labels(self) -> list[str]:
        return [level_text(value) for value in self.values(self.distinct)]

    def grid(self) -> Floats:
        """Give the values to predict at. Those of a small sample are all among them."""
        if self.is_discrete:
            return self.distinct
        known = self.numbers[np.isfinite(self.numbers)]
        even = np.linspace(known.min(), known.max(), _GRID_SIZE)
        return np.union1d(even, known[:: 1 + (len(known) - 1) // MOST_POINTS])


def plot_curve(
    fit: Fit,
    x: str,
    by: str | None,
    at: Mapping[str, Any],
    interval: str | None,
    level: float,
    points: bool,
    ax: Axes | None,
) -> Axes:
    """Draw the curve, or for a factor the mean at each level, over the rows."""
    predictors = _predictors(fit.design, x, by, at)
    across, split = predictors.pop(x), None if by is None else predictors.pop(by)
    if split and len(split.distinct) > len(COLOURS):
        raise LmselError(
            f"by={by!r} has {len(split.distinct):,} values, past the limit of {len(COLOURS)} "
            "curves. Draw a few on the same axes with at=."
        )
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"))
    if isinstance(fit, PenalisedFit) or fit.reference_df <= 0:
        interval = None
    elif fit.selected and interval:
        critical_value(level, math.inf)
        try:
            fit.adjusted_uncertainty(interval, level)
        except LmselError as error:
            warn(f"The curve has no band. {error}")
            interval = None

    grid = across.grid()
    held = {name: other.held_at(at.get(name)) for name, other in predictors.items()}
    held[x] = across.values(grid)
    settings = [{by: value} for value in split.values(split.distinct)] if split else [{}]
    options: dict[str, Any] = {"type": "response", "interval": interval, "level": level}
    curves = [pd.DataFrame(fit.predict(held | each, weights=1, **options)) for each in settings]

    names = split.labels() if split else ["Fitted"]
    rows = across.labels() if across.is_discrete else []
    ax = axes_for(ax, rows=rows * (1 + len(names)), beside=names if split else ())
    adjustment = _ADJUSTMENTS.get(fit.family.link) if points and predictors else None
    y = fit.design.outcome.y
    y = adjustment[0](y, fit.fitted.to_numpy()) if adjustment else y
    earlier = sum(line.get_gid() == _CURVE for line in ax.lines)
    entries: dict[str, Artist] = {}
    for group, (name, curve) in enumerate(zip(names, curves, strict=True)):
        among = split.numbers == split.distinct[group] if split else slice(None)
        xs, ys = across.numbers[among], y[among]
        if adjustment:
            ys = adjustment[1](ys, np.interp(xs, grid, curve["fit"]))
        style, shown = (earlier + group) % len(COLOURS), slice(None if points else 0)
        if across.is_discrete:
            lane = 0.8 / len(names)
            places = np.where(np.isnan(xs), np.nan, across.places(xs))
            series = _Series(curve, places[shown], ys[shown], style)
            entries[name] = _draw_levels(ax, series, lane * (group - (len(names) - 1) / 2), lane)
        else:  # a group's curve stops where its rows do
            within = ~((grid < np.fmin.reduce(xs)) | (grid > np.fmax.reduce(xs)))
            origin = _date_axis(ax) if across.is_date else 0.0
            curve = curve.set_index(grid + origin)[within]
            series = _Series(curve, xs[shown] + origin, ys[shown], style)
            entries[name] = _draw_line(ax, series, COLOURS[style] if split else GREY)

    response = _response_label(fit) + (" (partial residuals)" if adjustment else "")
    band = f"{100 * level:g}% {interval} interval" + ", search repeated" * fit.selected
    if across.is_discrete:
        name_rows(ax, rows)
        label_axes(ax, response, x)
    else:
        label_axes(ax, x, response)
    if interval:
        ax.set_title(band, loc="right", fontsize="small")
    if split:
        add_legend(ax, entries, title=split.name, **BESIDE)
    return ax


def _predictors(
    design: Design, x: str, by: str | None, at: Mapping[str, Any]
) -> dict[str, _Predictor]:
    """Give the columns that the model reads, having checked that the user's names are such."""
    formula, table = design.formula, design.table
    nodes = [formula.variables[text] for text in (*formula.predictors, *formula.offsets)]
    used = dict.fromkeys(name for node in nodes for name in names_in(node) if name in table)
    if not isinstance(at, Mapping) or not all(map(pd.api.types.is_scalar, at.values())):
        raise LmselError("at must give one value for each column that it names, as in {'age': 50}.")
    named = [x, *([] if by is None else [by]), *at]
    for name in named:
        if not isinstance(name, str) or name not in used:
            raise LmselError(
                f"The model uses no column {name!r}.{suggestion(str(name), used)} It uses "
                f"{listing(map(repr, used)) or 'none'}."
            )
    if len(set(named)) < len(named):
        raise LmselError("x, by and at must name different columns.")
    return {name: _Predictor(design, name) for name in used}


def _response_label(fit: Fit) -> str:
    response, outcome = fit.design.formula.response, fit.design.rows.outcome
    assert response is not None
    if outcome.classes:
        return f"P({short(response.text, 24)} = {short(outcome.classes[1], 12)})"
    return short(response.text) if outcome.trials is None else "Proportion of successes"


class _Series(NamedTuple):
    """Predictions, indexed by where they are drawn, and the rows that go with them."""

    curve: pd.DataFrame
    x: Floats
    y: Floats
    style: int


def _date_axis(ax: Axes) -> float:
    """Show dates, and give matplotlib's number for the day from which the table counts."""
    untyped: Any = dates
    locator = untyped.AutoDateLocator()
    ax.xaxis.set(major_locator=locator, major_formatter=untyped.ConciseDateFormatter(locator))
    return float(untyped.date2num(np.datetime64("1970-01-01")))


def _draw_line(ax: Axes, series: _Series, point_colour: str) -> Artist:
    curve, x, y, style = series
    colour, dashes = COLOURS[style], _DASHES[style % len(_DASHES)]
    draw_points(ax, x, y, point_colour, MARKERS[style])
    if "lwr" in curve:
        ax.fill_between(curve.index, curve["lwr"], curve["upr"], color=colour, alpha=0.2, lw=0)
    (line,) = ax.plot(curve.index, curve["fit"], color=colour, linestyle=dashes, gid=_CURVE)
    if len(x) > MOST_POINTS:  # the cloud is solid, and may be of the line's own colour
        line.set_path_effects([withStroke(linewidth=3, foreground=ax.get_facecolor())])
    return line


def _draw_levels(ax: Axes, series: _Series, shift: float, lane: float) -> Artist:
    curve, places, y, style = series
    jitter = np.random.default_rng(0).uniform(-0.35 * lane, 0.35 * lane, len(y))
    draw_points(ax, y, places + shift + jitter, "#B4B4B4", MARKERS[style])
    colour, rows = COLOURS[style], curve.index + shift
    if "lwr" in curve:
        ax.hlines(rows, curve["lwr"], curve["upr"], color=colour, linewidth=2)
    return ax.plot(curve["fit"], rows, MARKERS[style], color=colour, markersize=5, gid=_CURVE)[0]
