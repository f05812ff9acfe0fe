"""The maximised log-likelihood, on which the information criteria are built."""

import math
from typing import Self

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.design import Design
from lmsel.models.families import Family, Gaussian, Poisson
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block


class LogLik(float):
    """A log-likelihood with its number of parameters, `df`, and of rows, `nobs`."""

    df: float
    nobs: int

    def __new__(cls, value: float, df: float = 0, nobs: int = 0) -> Self:
        """Attach the counts to the value."""
        self = super().__new__(cls, value)
        self.df, self.nobs = df, nobs
        return self


def check_likelihood(family: Family) -> None:
    """Refuse a quasi family."""
    if family.quasi:
        raise LmselError(
            f"The {family.name} family has no likelihood, and so no AIC. Compare fits with "
            "anova or cv_glm, and search with step(criterion='pvalue')."
        )


def log_likelihood(
    design: Design, family: Family, beta: Floats, deviance: float, edf: float
) -> float:
    """Give the log-likelihood, with any dispersion estimated from the deviance as R does."""
    check_likelihood(family)
    n = design.nobs
    if not family.fixed_dispersion:
        if edf >= n:
            raise LmselError(
                f"The fit has as many coefficients as rows ({n}), so it interpolates. Its "
                "likelihood is unbounded, and AIC and tests have no meaning. Use fewer terms."
            )
        if deviance <= 0:
            return math.inf
    if isinstance(family, Gaussian):
        return (design.sample.log_weight - n * (math.log(2 * math.pi * deviance / n) + 1)) / 2
    dispersion = 1.0
    if not family.fixed_dispersion:
        dispersion = deviance / design.sample.total_weight

    def of_block(block: Block) -> float:
        if isinstance(family, Poisson) and (np.abs(block.y - np.round(block.y)) > 1e-7).any():
            raise LmselError(
                "The response is not all whole numbers, so it has no Poisson likelihood or AIC. "
                "For a rate, model the count with an offset; otherwise use quasipoisson."
            )
        mu = family.link.inverse(block.X @ beta + block.offset)
        return family.log_likelihood(block, mu, dispersion)

    return design.total(of_block)
