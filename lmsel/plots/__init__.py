"""Plots of fits, paths and simulations. Nothing outside this package imports matplotlib.

Each function is also the `plot` method of the result that it draws. It draws on the axes that it
is given, or else on a new pyplot figure, and returns them.
"""

from lmsel.assessment.decomposition import BiasVariance
from lmsel.assessment.path import Path
from lmsel.display import draw
from lmsel.models.fit import Fit
from lmsel.selection.stability import Stability
lazy from lmsel.plots.fits import plot_fit
lazy from lmsel.plots.paths import plot_path
lazy from lmsel.plots.simulations import plot_bias_variance, plot_stability

__all__ = ["plot_bias_variance", "plot_fit", "plot_path", "plot_stability"]

# Each name is looked up, and matplotlib loaded, only when something is drawn.
draw.register(Fit, lambda *args, **options: plot_fit(*args, **options))
draw.register(Path, lambda *args, **options: plot_path(*args, **options))
draw.register(BiasVariance, lambda *args, **options: plot_bias_variance(*args, **options))
draw.register(Stability, lambda *args, **options: plot_stability(*args, **options))
