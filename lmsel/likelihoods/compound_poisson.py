"""The likelihood of a Poisson sum of gamma variables, at the dispersion that maximises it.

With variance φ μ^p / w, minus twice the log-likelihood is deviance / φ + S(φ). S does not depend on
the fit, and a positive row enters it only through v = log(w y^(2 - p) / φ). So one pass spreads the
rows over a lattice in v, and from then on the cost does not depend on their number.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block

_STENCIL = np.arange(-3, 4)
_LAGRANGE = np.linalg.inv(polynomial.polyvander(_STENCIL, 6))  # from values to coefficients
_SPACING = 0.15  # times p - 1, which is the width of the density's sharpest features
_TERMS = np.arange(-36, 37)
_NEARLY_NORMAL = math.log(1e4)

type Spread = list[tuple[int, Floats]]
"""For each block, the first node of the lattice that its rows reach, and every node's share."""


def log_peak(power: float, v: Floats) -> Floats:
    """Give log(y f(y)) at a mean of y, by summing over the likely numbers of gamma variables.

    The sum is Wright's Bessel function. SciPy's is off by up to 20% for powers below 1.25.
    """
    shape = (2 - power) / (power - 1)
    log_rate = np.minimum(v, _NEARLY_NORMAL)[:, None] - math.log(2 - power)
    rate = np.exp(log_rate)
    # Many terms lie on a smooth bell, whose sum a sample at even strides gives to every digit.
    stride = np.maximum(np.sqrt(rate * (power - 1)) // 2, 1)
    counts = np.round(rate) + stride * _TERMS
    counts = np.where(counts > 0, counts, 0)  # a count of zero adds nothing
    terms = counts * ((1 + shape) * log_rate + shape * math.log(shape)) - (1 + shape) * rate
    terms -= special.gammaln(counts + 1) + special.gammaln(shape * counts)
    series = np.logaddexp.reduce(terms, axis=1) + np.log(stride[:, 0])
    correction = power * (power - 3) / 24 * np.exp(-np.maximum(v, _NEARLY_NORMAL))
    return np.where(v < _NEARLY_NORMAL, series, (v - math.log(2 * math.pi)) / 2 + correction)


def spread(power: float, block: Block) -> Spread:
    """Share each positive row among the nearest nodes, by the weights that interpolate it."""
    if not (positive := block.y > 0).any():
        return []
    v = (2 - power) * np.log(block.y[positive]) + np.log(block.weights[positive])
    places = v / (_SPACING * (power - 1))
    nearest = np.round(places).astype(int)
    shares = polynomial.polyvander(places - nearest, 6) @ _LAGRANGE
    nodes = nearest[:, None] + _STENCIL
    first = int(nodes.min())
    return [(first, np.bincount((nodes - first).ravel(), shares.ravel()))]


class DispersionProfile:
    """The likelihood of some rows at one power, as a function of a fit's deviance."""

    def __init__(self, power: float, parts: Sequence[tuple[int, Floats]]) -> None:
        self.power, self.spacing = power, _SPACING * (power - 1)
        self.first = min((first for first, _ in parts), default=0)
        self.shares = np.zeros(max((i + len(s) for i, s in parts), default=1) - self.first)
        for first, shares in parts:
            self.shares[first - self.first :][: len(shares)] += shares
        self.count = max(round(self.shares.sum()), 1)
        self._windows: dict[int, tuple[Floats, Floats]] = {}

    def __call__(self, deviance: Any) -> tuple[Floats, Floats]:
        """Give -2 logLik less 2 Σ log y over the positive rows, and the dispersion it is at."""
        logs = np.log(np.fmin(np.maximum(np.ravel(deviance), 1e-300), 1e300) / self.count)
        results, orders = np.empty((2, len(logs))), np.floor(logs)
        for order in np.unique(orders):
            results[:, orders == order] = self._maximise(logs[orders == order], int(order))
        misfit, dispersion = results.reshape(2, *np.shape(deviance))
        return np.where(np.isfinite(deviance), misfit, deviance), dispersion

    def _maximise(self, logs: Floats, order: int) -> tuple[Floats, Floats]:
        """Take the best node, since there may be several peaks, and interpolate around it."""
        grid, saturated = self._window(order)
        values = self.count * np.exp(logs[:, None] - grid) + saturated
        best = values[:, 3:-3].argmin(axis=1) + 3
        curve = _LAGRANGE @ np.take_along_axis(values, best[:, None] + _STENCIL, axis=1).T
        slope = curve[1:] * np.arange(1, 7)[:, None]
        bend, x = slope[1:] * np.arange(1, 6)[:, None], np.zeros(len(logs))
        for _ in range(3):
            rise, turn = (polynomial.polyval(x, c, tensor=False) for c in (slope, bend))
            x = np.clip(x - rise / np.maximum(turn, 1e-100), -1, 1)
        return polynomial.polyval(x, curve, tensor=False), np.exp(grid[best] - x * self.spacing)

    def _window(self, order: int) -> tuple[Floats, Floats]:
        """Give log φ, falling, and S(φ), wherever this order of deviance can have its best φ."""
        if order not in self._windows:
            # There deviance / φ is the slope of S: from 1 to 2 / (p - 1) for each positive row.
            low = math.floor((order + math.log((self.power - 1) / 2) - 0.5) / self.spacing) - 3
            high = math.ceil((order + 2) / self.spacing) + 3
            nodes = np.arange(self.first - high, self.first + len(self.shares) - low, 1.0)
            sums = np.correlate(log_peak(self.power, nodes * self.spacing), self.shares)
            self._windows[order] = np.arange(high, low - 1, -1.0) * self.spacing, -2 * sums
        return self._windows[order]
