"""Plots of fits, paths and simulations. Nothing outside this package imports matplotlib.

Each function is also the `plot` method of the result that it draws. It draws on the axes that it
is given, or else on a new pyplot figure, and returns them.
"""

from lmsel.plots.fits import plot_fit
from lmsel.plots.paths import plot_path
from lmsel.plots.simulations import plot_bias_variance, plot_stability

__all__ = ["plot_bias_variance", "plot_fit", "plot_path", "plot_stability"]
