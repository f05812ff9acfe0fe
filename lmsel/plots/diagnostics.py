"""R's four diagnostic plots of a fit."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from lmsel.errors import LmselError, check_choice
from lmsel.inference.influence import cooks_distance, rstandard
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.plots.canvas import (
    BLUE,
    GREY,
    GUIDE,
    RED,
    axes_for,
    label_axes,
    label_points,
    names_of,
    new_axes,
    short,
)
from lmsel.plots.scatter import draw_points, trend
from lmsel.selection.penalised.fit import PenalisedFit

_PANELS = {
    "residuals": "Residuals against fitted",
    "qq": "Q–Q",
    "scale": "Scale–location",
    "leverage": "Residuals against leverage",
}
_NAMED_ROWS = 3
_COOK_CONTOURS = {0.5: "--", 1.0: "-."}


def plot_diagnostics(fit: Fit, which: str | Sequence[str] | None, ax: Any) -> Any:
    """Draw some of the panels, and give their axes."""
    panels = _Panels(fit)
    if which is None:
        names = list(_PANELS)[: 3 if panels.penalised else 4][: None if ax is None else np.size(ax)]
    else:
        names = names_of("which", which, len(_PANELS))
    for name in names:
        check_choice("which", name, _PANELS)
    if names != ["residuals"]:
        _ = panels.standardised  # any refusal comes before a figure is opened
    if "leverage" in names and panels.penalised:
        raise LmselError("A penalised fit has no Cook's distances, so it has no leverage plot.")

    if ax is None and len(names) > 1:
        rows, columns = (2, 2) if len(names) == 4 else (1, len(names))
        ax = np.array(new_axes(rows, columns, (3.7 * columns, 3.1 * rows)))
        ax = ax.reshape(rows, columns).squeeze()
    if np.size(ax) != len(names):
        raise LmselError(f"ax must hold one Axes for each plot: {len(names)}, not {np.size(ax)}.")
    targets = [axes_for(each) for each in np.ravel(ax)]
    for name, target in zip(names, targets, strict=True):
        getattr(panels, name)(target)
        target.set_title(_PANELS[name], fontsize="medium", y=1)
    return targets[0] if len(targets) == 1 else np.asarray(ax)


class _Panels:
    """One method for each panel, and the values that they share."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.penalised = fit, isinstance(fit, PenalisedFit)
        self.predictor_label = "Linear predictor" if fit.is_glm else "Fitted value"
        kind = "Scaled" if self.penalised else "Std."
        self.label = f"{kind} Pearson residual" if fit.is_glm else f"{kind} residual"

    @cached_property
    def predictor(self) -> Floats:
        return np.asarray(self.fit.predict())

    @cached_property
    def standardised(self) -> Floats:
        return self._standardise("pearson")

    def _standardise(self, type: str) -> Floats:
        fit = self.fit
        if not self.penalised:
            return np.asarray(rstandard(fit, type=type))
        return fit.design.per_row(fit.residual_function(type)) / (math.sqrt(fit.dispersion) or 1)

    def residuals(self, ax: Axes) -> None:
        fit = self.fit
        y = fit.design.per_row(fit.residual_function("pearson" if fit.is_glm else "response"))
        ax.axhline(0, **GUIDE)
        self._cloud(ax, self.predictor, y, np.abs(y))
        label_axes(ax, self.predictor_label, "Pearson residual" if fit.is_glm else "Residual")

    def qq(self, ax: Axes) -> None:
        """A glm's deviance residuals have no sign to speak of, so they go on a half-normal plot."""
        half = self.fit.is_glm
        y = np.abs(self._standardise("deviance")) if half else self.standardised
        known = np.flatnonzero(np.isfinite(y))
        order = known[np.argsort(y[known])]
        shift = 3 / 8 if len(order) <= 10 else 1 / 2
        shares = (np.arange(len(order)) + 1 - shift) / (len(order) + 1 - 2 * shift)
        x = np.full(len(y), np.nan)
        x[order] = special.ndtri((1 + shares) / 2 if half else shares)
        if len(order):
            quartiles = np.array([0.25, 0.75])
            across = special.ndtri((1 + quartiles) / 2 if half else quartiles)
            up = np.quantile(y[order], quartiles)
            ax.axline((across[0], up[0]), (across[1], up[1]), color=RED, linewidth=1, zorder=1.5)
        self._cloud(ax, x, y, np.abs(y), smooth=False)
        label = f"|{self.label.replace('Pearson', 'deviance')}|" if half else self.label
        label_axes(ax, "Half-normal quantile" if half else "Normal quantile", label)

    def scale(self, ax: Axes) -> None:
        y = np.sqrt(np.abs(self.standardised))
        ax.update_datalim([(0, 0)], updatex=False)
        self._cloud(ax, self.predictor, y, y)
        label_axes(ax, self.predictor_label, f"√|{self.label}|")

    def leverage(self, ax: Axes) -> None:
        fit = self.fit
        # Rounding keeps the equal leverages of a balanced design from being spread out.
        leverages = np.asarray(fit.leverages).round(14)
        ax.axhline(0, **GUIDE)
        ax.update_datalim([(0, 0)])
        self._cloud(ax, leverages, self.standardised, np.asarray(cooks_distance(fit)))
        self._cook_contours(ax)
        label = "Leverage"
        if alone := np.count_nonzero(leverages == 1):
            label += f" (not shown: {alone:,} at 1)"
        label_axes(ax, label, self.label)

    def _cook_contours(self, ax: Axes) -> None:
        (left, right), (low, high) = ax.get_xlim(), ax.get_ylim()
        h, ends = np.linspace(0, min(right, 1), 200)[1:], {}
        for distance, dashes in _COOK_CONTOURS.items():
            y = np.sqrt(distance * self.fit.rank * (1 - h) / h)
            if self.fit.rank and y[-1] < max(high, -low):
                ax.plot(h, y, h, -y, color=GREY, linewidth=0.8, linestyle=dashes)
                ends[f"D = {distance:g}"] = y[-1] if y[-1] < high else -y[-1]
        ax.set(xlim=(left, right), ylim=(low, high))
        x, y = np.full(len(ends), h[-1]), np.array([*ends.values()])
        label_points(ax, list(ends), x, y, outside=True)

    def _cloud(self, ax: Axes, x: Floats, y: Floats, size: Floats, *, smooth: bool = True) -> None:
        """Draw the rows, and name those whose `size` is greatest."""
        draw_points(ax, x, y, BLUE)
        if smooth:
            ax.plot(*trend(x, y), color=RED, linewidth=1.3)
        ax.margins(y=0.08)
        ax.locator_params(nbins=5)
        rows = np.flatnonzero(np.isfinite(size) & np.isfinite(x) & np.isfinite(y))
        if len(rows) > _NAMED_ROWS:
            rows = rows[np.argpartition(-size[rows], _NAMED_ROWS)[:_NAMED_ROWS]]
        names = [short(name, 16) for name in self.fit.design.local.index[rows]]
        label_points(ax, names, x[rows], y[rows])
