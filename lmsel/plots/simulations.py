"""The plots of `bias_variance` and `stability`."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from lmsel.errors import LmselError, check_count, counted
from lmsel.formula.values import numeric_column
from lmsel.plots.canvas import (
    ABOVE,
    BLUE,
    COLOURS,
    MARKERS,
    add_legend,
    axes_for,
    label_axes,
    name_rows,
)
from lmsel.plots.scatter import draw_points
from lmsel.plots.scores import Score, draw_by_label
lazy from lmsel.assessment.decomposition import BiasVariance
lazy from lmsel.selection.stability import Stability

_PARTS = {"bias2": "Squared bias", "variance": "Variance", "reducible": "Sum"}
_REDUCIBLE = "Reducible squared error"


def plot_bias_variance(
    result: BiasVariance, x: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the squared bias, the variance and their sum: by fit, or for one fit by row.

    Parameters
    ----------
    result
        What `bias_variance` gave; as a method, this is ``result.plot()``.
    x
        For one fit, a numeric column to draw the rows against. By default, their true means.
    ax
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from lmsel import bias_variance, datasets, lm
    >>> data = datasets.load("yesterday")
    >>> fits = {degree: lm(f"y.yesterday ~ poly(x, {degree})", data) for degree in range(1, 12)}
    >>> bias_variance(fits, "f", sigma=0.01).plot().get_xlabel()
    'Degrees of freedom'
    """
    if result.single:
        return _draw_by_row(result, x, ax)
    if x is not None:
        raise LmselError("x is for the rows of one fit, and this result has several.")
    table = result.to_frame()
    scores = [
        Score(
            name,
            table[part].to_numpy(),
            int(table[part].argmin()) if part == "reducible" else None,
            result.se[part].to_numpy() if result.draws else None,
        )
        for part, name in _PARTS.items()
    ]
    ax = draw_by_label(table.index, table["df"].to_numpy(), scores, _REDUCIBLE, ax)
    # A model that holds the truth has a bias at rounding level, far below all that matters.
    floor = table["reducible"].min() / 100
    if ax.get_yscale() == "log" and ax.get_ylim()[0] < floor:
        ax.set_ylim(floor, 2 * table["reducible"].max())
    if ax.get_xscale() == "log" and ax.get_xlim()[0] < floor:
        ax.set_xlim(floor, 2 * table["reducible"].max())
    return ax


def _draw_by_row(result: BiasVariance, x: str | None, ax: Axes | None) -> Axes:
    rows = result.pointwise.assign(reducible=lambda rows: rows["bias2"] + rows["variance"])
    across = rows["truth"].to_numpy()
    if x is not None:
        sample = result.design.local
        across = numeric_column(sample.encoding.table[x])[sample.positions]
    ax = axes_for(ax)
    entries: dict[str, Artist] = {}
    for (part, name), colour, marker in zip(_PARTS.items(), COLOURS, MARKERS, strict=False):
        draw_points(ax, across, rows[part].to_numpy(), colour, marker)
        entries[name] = Line2D([], [], color=colour, marker=marker, markersize=4, linestyle="")
    label_axes(ax, "True mean" if x is None else x, _REDUCIBLE)
    add_legend(ax, entries, **ABOVE)
    return ax


def plot_stability(result: Stability, *, top: int = 64, ax: Axes | None = None) -> Axes:
    """Draw how often each term was chosen, with the Monte Carlo error of that share.

    Parameters
    ----------
    result
        What `stability` gave; as a method, this is ``result.plot()``.
    top
        How many of the most frequent terms to draw. The fit's own terms are drawn in any case.
    ax
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from lmsel import datasets, lm, stability, step
    >>> fit = step(lm("y ~ bmi + ltg + age", datasets.load("diabetes")), criterion="BIC")
    >>> [label.get_text() for label in stability(fit, B=20, seed=1).plot().get_yticklabels()]
    ['bmi', 'ltg', 'age']
    """
    whole = result.to_frame()
    table = whole[(np.arange(len(whole)) < check_count("top", top)) | whole["chosen"]]
    ax = axes_for(ax, rows=list(table.index))
    rows, shares = np.arange(len(table)), table["inclusion"]
    colours = {"In the fit": BLUE, "Not in the fit": "#C8C8C8"}
    ax.barh(rows, shares, 0.7, color=np.where(table["chosen"], *colours.values()))
    ax.hlines(rows, shares - table["se"], shares + table["se"], color="0.15", linewidth=1)
    name_rows(ax, list(table.index))
    ax.set_xlim(0, 1)
    hidden = f" ({len(table):,} of {len(whole):,} terms)" * (len(table) < len(whole))
    label_axes(ax, f"Share of {counted(result.B, 'resample')} ± 1 s.e.{hidden}")
    add_legend(ax, {name: Patch(color=colour) for name, colour in colours.items()}, **ABOVE)
    return ax
