"""What the models of a path contain: their terms, or their coefficients."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from lmsel.assessment.path import Path
from lmsel.plots.canvas import (
    ABOVE,
    BLUE,
    COLOURS,
    GREY,
    GUIDE,
    RED,
    add_legend,
    axes_for,
    label_axes,
    label_points,
    name_rows,
    penalty_axis,
    short_names,
)
from lmsel.plots.scores import COMPLEXITIES
lazy from lmsel.selection.penalised.search import PenaltyPath

_NAMED_COLUMNS = 10
_PALE_BLUE = "#9CC7E0"


def plot_inclusion_map(path: Path, ax: Axes | None) -> Axes:
    """Draw a column for each subset and a row for each term, in the order that they enter."""
    table, chosen = path.table, path.best_position(path.criterion)
    terms = list(dict.fromkeys(term for model in table["terms"] for term in model))
    kinds = np.where(table["optimal"], 1, 2)
    kinds[chosen] = 3
    included = np.array([[term in model for model in table["terms"]] for term in terms], dtype=bool)
    cells = np.ma.masked_equal(included.reshape(len(terms), len(table)) * kinds, 0)

    ax = axes_for(ax, rows=terms)
    doubt = "" if path.best().optimal else ", not proved"
    colours = {
        "Proved": BLUE,
        "Not proved": _PALE_BLUE,
        f"Chosen by {path.criterion}{doubt}": RED,
    }
    ax.pcolormesh(
        np.arange(len(table) + 1) - 0.5,
        np.arange(len(terms) + 1) - 0.5,
        cells,
        cmap=ListedColormap(list(colours.values())),
        vmin=1,
        vmax=3,
        edgecolors=ax.get_facecolor(),
        linewidth=0.4 if len(table) <= 100 else 0,
    )
    name_rows(ax, terms)
    sizes, first = np.unique(table["size"], return_index=True)
    stride = next(step for step in (1, 2, 5, 10, 50, len(sizes)) if len(sizes) <= 16 * step)
    ticks = (sizes - sizes[0]) % stride == 0
    ax.set_xticks(first[ticks], map(str, sizes[ticks]))
    label_axes(ax, COMPLEXITIES["size"][1])
    entries = {
        name: Patch(color=colour)
        for kind, (name, colour) in enumerate(colours.items(), 1)
        if kind in kinds
    }
    add_legend(ax, entries, **ABOVE)
    return ax


def plot_coefficients(path: PenaltyPath, ax: Axes | None) -> Axes:
    """Draw the standardised coefficients, and name those that are largest at the chosen penalty."""
    frame, lams = path.standardised, path.lams
    frame = frame.loc[:, frame.any()]
    values, chosen = frame.to_numpy(), len(lams) - 1 if path.chosen is None else path.chosen
    # Among columns that are still zero there, those that enter first come first.
    order = np.lexsort(((values != 0).argmax(axis=0), -np.abs(values[chosen])))
    named, others = order[:_NAMED_COLUMNS], order[_NAMED_COLUMNS:]
    named = named[np.argsort(values[-1, named])]  # so that neighbouring labels differ in colour
    names = short_names(frame.columns[named])

    ax = axes_for(ax, beside=names)
    penalty_axis(ax, lams)
    ax.axhline(0, **GUIDE)
    # Collinear columns swing widely as the penalty vanishes. If unnamed, they may leave the frame.
    lines = LineCollection([np.column_stack([lams, values[:, column]]) for column in others])
    lines.set(color=GREY, alpha=0.4, linewidth=0.6, rasterized=len(others) > 200, zorder=1)
    ax.add_collection(lines, autolim=False)
    ax.update_datalim([(lam, 0) for lam in lams])
    for column, colour in zip(named, itertools.cycle(COLOURS)):
        ax.plot(lams, values[:, column], color=colour, linewidth=1.3, marker="o" * (len(lams) == 1))
    if path.chosen is not None:
        mark = ax.axvline(lams[chosen], color=GREY, linewidth=1, linestyle="--", gid="chosen")
        add_legend(ax, {f"λ = {lams[chosen]:.3g}": mark}, loc="upper left")
    ax.margins(x=0, y=0.1)
    x, y = np.full(len(named), lams[-1]), values[-1, named]
    label_points(ax, names, x, y, colours=itertools.cycle(COLOURS), outside=True)
    label_axes(ax, COMPLEXITIES["lam"][1], "Standardised coefficient")
    return ax
