"""The plots of a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from lmsel.errors import LmselError
from lmsel.models.fit import Fit, check_fit
from lmsel.plots.curve import plot_curve
from lmsel.plots.diagnostics import plot_diagnostics


def plot_fit(
    fit: Fit,
    x: str | None = None,
    *,
    which: str | Sequence[str] | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    interval: str | None = "confidence",
    level: float = 0.95,
    points: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a fit's diagnostics, or its curve against one predictor.

    Parameters
    ----------
    fit
        The fit; as a method, this is ``fit.plot()``.
    x
        A column of the data that the model uses. Without it, the diagnostics are drawn.
    which
        Diagnostics, among ``"residuals"``, ``"qq"``, ``"scale"`` and ``"leverage"``. By default
        all that the fit has, or as many as there are axes.
    by
        A column with up to seven values, each of which gets a curve.
    at
        Values at which to hold other columns. By default a number is held at its median, and a
        factor at its commonest level.
    interval, level
        The band round the curve, as for `predict`; None leaves it out. A penalised fit has none,
        nor does one that interpolates.
    points
        Whether to draw the rows under the curve.
    ax
        The axes to draw on: one for each diagnostic. A curve takes a new colour if they already
        hold one.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray
        An array of axes if there are several diagnostics.

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> fit = lm("y ~ poly(bmi, 2) + ltg", datasets.load("diabetes"))
    >>> fit.plot().shape
    (2, 2)
    >>> fit.plot("bmi", interval="prediction").get_xlabel()
    'bmi'
    """
    _ = check_fit(fit).design.local
    if x is None:
        if by is not None or at is not None:
            raise LmselError("by and at belong to a curve. Name its predictor: fit.plot('x').")
        return plot_diagnostics(fit, which, ax)
    if which is not None:
        raise LmselError("Give a predictor for a curve or which for diagnostics, not both.")
    interval = None if interval == "none" else interval
    return plot_curve(fit, x, by, {} if at is None else at, interval, level, points, ax)
