"""New responses drawn from a fitted model."""

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_count
from lmsel.formula.values import MAX_CELLS
from lmsel.labels import labels
from lmsel.models.fit import Fit, check_fit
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
    family.check_drawable()
    fit.check_testable()
    if nsim * fit.nobs > MAX_CELLS:
        raise LmselError(
            f"{nsim:,} draws of {fit.nobs:,} rows are past the limit of {MAX_CELLS:,} numbers. "
            "Draw them in batches."
        )
    _, _, weights, _, trials = design.outcome
    dispersion = family.simulation_dispersion(design, fit.deviance, fit.dispersion)
    means = np.broadcast_to(design.per_row(fit.estimate.means), (nsim, fit.nobs))
    draws = family.simulate(
        means, weights if trials is None else trials, dispersion, generator(seed)
    )
    if trials is not None:
        draws = np.round(draws * trials)
    values = draws.T
    classes = design.rows.outcome.classes
    if family.takes_trials and classes and (weights == 1).all():
        levels = (False, True) if classes == ("FALSE", "TRUE") else classes
        values = np.array(levels)[values.astype(int)]
    names = labels([f"sim_{number}" for number in range(1, nsim + 1)])
    return pd.DataFrame(values, index=design.local.index, columns=names, copy=False)
