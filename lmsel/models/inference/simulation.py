"""New responses drawn from a fitted model."""

import numpy as np
import pandas as pd
from scipy import special

from lmsel.errors import LmselError, check_count, warn
from lmsel.formula.values import MAX_CELLS
from lmsel.labels import labels
from lmsel.models.families import GammaFamily, Poisson
from lmsel.models.fit import Fit
from lmsel.models.fitting import check_fit
from lmsel.models.significance import check_testable
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed, generator


def simulate(fit: Fit, nsim: int = 1, *, seed: Seed = None) -> pd.DataFrame:
    """Draw responses from the fitted distribution, at the rows of the fit.

    Parameters
    ----------
    nsim
        The number of draws for each row.
    seed
        A seed or generator for NumPy. The distribution is R's, but the stream is not.

    Returns
    -------
    DataFrame
        Columns ``sim_1``, ``sim_2`` and so on, in the form of the response: classes for a
        two-class response, and the number of successes for ``cbind(successes, failures)``.

    Examples
    --------
    >>> from lmsel import datasets, glm, simulate
    >>> fit = glm("r ~ xray", datasets.load("nodal"), "binomial")
    >>> draws = simulate(fit, 1000, seed=1)
    >>> draws.shape, round(float(draws.sum().mean())), round(fit.fitted.sum())
    ((53, 1000), 20, 20)
    """
    family, design, nsim = check_fit(fit).family, fit.design, check_count("nsim", nsim)
    if family.quasi:
        raise LmselError(
            f"The {family.name} family gives only a mean and a variance, so there is no "
            f"distribution to draw from. Fit the {family.distribution} family to simulate."
        )
    check_testable(fit)
    if nsim * fit.nobs > MAX_CELLS:
        raise LmselError(
            f"{nsim:,} draws of {fit.nobs:,} rows are past the limit of {MAX_CELLS:,} numbers. "
            "Draw them in batches."
        )
    _, _, weights, _, trials = design.outcome
    if isinstance(family, Poisson) and (weights != 1).any():
        warn("Poisson counts are drawn without regard to the weights.")
    dispersion = (
        _gamma_dispersion(fit, weights) if isinstance(family, GammaFamily) else fit.dispersion
    )
    fitted = design.per_row(lambda block: family.link.inverse(block.X @ fit.beta + block.offset))
    means = np.broadcast_to(fitted, (nsim, fit.nobs))
    draws = family.simulate(
        means, weights if trials is None else trials, dispersion, generator(seed)
    )
    if trials is not None:
        draws = np.round(draws * trials)
    values = draws.T
    classes = design.sample.outcome.classes
    if family.distribution == "binomial" and classes and (weights == 1).all():
        levels = (False, True) if classes == ("FALSE", "TRUE") else classes
        values = np.array(levels)[values.astype(int)]
    names = labels([f"sim_{number}" for number in range(1, nsim + 1)])
    return pd.DataFrame(values, index=design.sample.index, columns=names, copy=False)


def _gamma_dispersion(fit: Fit, weights: Floats) -> float:
    """Give the maximum likelihood estimate, which R simulates from, by Newton's method."""
    dispersion = fit.deviance / fit.nobs
    if dispersion < 1e-7 * weights.min():  # the correction would drown in rounding
        return max(dispersion, 1e-200)
    values, counts = np.unique(weights, return_counts=True)
    for _ in range(8):
        shapes = values / dispersion
        expected = 2 * (counts * values) @ (np.log(shapes) - special.digamma(shapes))
        slope = 2 * (counts * values) @ (shapes * special.polygamma(1, shapes) - 1) / dispersion
        dispersion += float((fit.deviance - expected) / slope)
    return dispersion
