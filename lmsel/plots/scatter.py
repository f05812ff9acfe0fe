"""Clouds of points and their trends, at a cost on the page that does not grow with the rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb

from lmsel.numerics.arrays import Floats, Ints

MOST_POINTS = 5_000
_CELLS = (160, 120)
_GROUPS = 200
_SPAN = 2 / 3


def draw_points(ax: Axes, x: Floats, y: Floats, colour: str, marker: str = "o") -> PathCollection:
    """Draw every finite point, or of very many, one for each cell of a fine grid.

    Unlike a sample, the grid loses no outlier. A point is darker the more rows it stands for.
    """
    x, y = _finite(x, y)
    if len(x) <= MOST_POINTS:
        size, alpha = (
            np.interp(len(x), [50, 2000], [18, 6]),
            np.interp(len(x), [50, 2000], [0.8, 0.35]),
        )
        return ax.scatter(x, y, size, color=colour, marker=marker, alpha=alpha, linewidths=0)
    cells = _cell(x, _CELLS[0]) * _CELLS[1] + _cell(y, _CELLS[1])
    counts = np.bincount(cells)
    delegates = np.zeros(len(counts), dtype=np.intp)
    delegates[cells] = np.arange(len(x))
    filled = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    depth = 0.5 + 0.5 * np.log(counts[filled]) / np.log(counts.max() + 1)
    shades = 1 - np.outer(depth, 1 - np.array(to_rgb(colour)))
    rows = delegates[filled]
    return ax.scatter(x[rows], y[rows], 6, shades, marker=marker, linewidths=0, rasterized=True)


def trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Smooth by local lines, with tricube weights on the nearest two thirds of the rows.

    The rows are first averaged in groups of neighbours.
    """
    x, y = _finite(x, y)
    if len(x) < 5 or np.ptp(x) == 0:
        return np.empty(0), np.empty(0)
    edges = np.quantile(x[:: 1 + len(x) // 20_000], np.linspace(0, 1, _GROUPS + 1))
    groups = np.searchsorted(edges, x)
    counts = np.bincount(groups)
    x, y = (np.bincount(groups, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    counts = counts[counts > 0]
    if len(x) < 3:
        return x, y

    offsets = (x - x[:, None]) / np.ptp(x)
    nearest = np.argsort(np.abs(offsets), axis=1)
    enough = np.argmax(counts[nearest].cumsum(axis=1) >= _SPAN * counts.sum(), axis=1)
    reach = np.abs(x[nearest[np.arange(len(x)), enough]] - x) / np.ptp(x) + 1e-12
    offsets /= reach[:, None]
    weights = counts * np.maximum(1 - np.abs(offsets) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * offsets).sum(axis=1)
    offsets -= centre[:, None]
    slope = (weights * offsets) @ y / ((weights * offsets**2).sum(axis=1) + 1e-12)
    return x, np.clip(weights @ y - slope * centre, y.min(), y.max())


def _finite(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    finite = np.isfinite(x) & np.isfinite(y)
    return (x, y) if finite.all() else (x[finite], y[finite])


def _cell(values: Floats, count: int) -> Ints:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1) * (count - 1), dtype=np.intp)
