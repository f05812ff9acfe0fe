"""Whether the numbers of several fits can be set side by side."""

from collections.abc import Sequence

import numpy as np

from lmsel.errors import LmselError
from lmsel.models.fit import Fit


def check_comparable(fits: Sequence[Fit], *, by_likelihood: bool = False) -> None:
    """Refuse fits that differ in their rows, response or weights."""
    first = fits[0]
    for fit in fits[1:]:
        pair = f"{first.formula!r} and {fit.formula!r}"
        if fit.nobs != first.nobs:
            raise LmselError(
                f"{pair} use different rows ({first.nobs:,} and {fit.nobs:,}), so they cannot be "
                "compared. Missing values are the usual cause: fit all on the same complete rows."
            )
        ours, theirs = first.design.outcome, fit.design.outcome
        if not np.allclose(ours.y, theirs.y, rtol=1e-12, atol=0):
            raise LmselError(
                f"{pair} differ in their response, or in their rows or the order of them, so they "
                "cannot be compared."
            )
        same_data = first.design.sample.encoding.table.size == fit.design.sample.encoding.table.size
        if (
            same_data
            and not first.design.sample.index.equals(fit.design.sample.index)
            and (not np.array_equal(first.design.sample.rows, fit.design.sample.rows))
        ):
            raise LmselError(f"{pair} use different rows, so they cannot be compared.")
        if by_likelihood and fit.family.discrete != first.family.discrete:
            raise LmselError(
                f"{pair} give a probability and a density for the response, so their likelihoods "
                "cannot be compared. Use cv_glm with one loss."
            )
        # Gaussian weights are part of the model for the variance, so likelihoods do compare them.
        is_modelled = (
            by_likelihood and first.family.distribution == fit.family.distribution == "gaussian"
        )
        if not is_modelled and not np.allclose(ours.weights, theirs.weights, rtol=1e-12, atol=0):
            raise LmselError(f"{pair} have different weights, so they cannot be compared.")
