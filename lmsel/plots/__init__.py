"""Plots of fits, paths and simulations. Nothing outside this package imports matplotlib.

Each function is also the `plot` method of the result that it draws. It draws on the axes that it
is given, or else on a new pyplot figure, and returns them.
"""

from lmsel.plots.fits import plot_fit
from lmsel.plots.paths import plot_path

__all__ = ["plot_fit", "plot_path"]
