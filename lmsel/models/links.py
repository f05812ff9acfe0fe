"""Link functions, with the two derivatives that Newton's method needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmsel.numerics.arrays import Floats

EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Link:
    """A map from the mean `mu` to the linear predictor `eta`.

    `slope` is the derivative of mu by eta, and `bend` the derivative of the slope's logarithm.
    Where eta is outside the link's range, `inverse` gives NaN.
    """

    name: str
    apply: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]
    bend: Callable[[Floats, Floats], Floats | float]

    def __reduce__(self) -> tuple[Callable[[str], Link], tuple[str]]:
        return _named, (self.name,)


def _probability(mu: Floats) -> Floats:
    """Keep a mean off 0 and 1, as R does, so that deviances and weights stay finite."""
    return np.minimum(np.maximum(mu, EPS), 1 - EPS)


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, 700))


LINKS = {
    link.name: link
    for link in (
        Link(
            "identity",
            lambda mu: mu,
            lambda eta: eta,
            lambda eta, mu: np.ones_like(eta),
            lambda eta, mu: 0.0,
        ),
        Link(
            "log",
            np.log,
            lambda eta: np.maximum(_exp(eta), 1e-150),
            lambda eta, mu: mu,
            lambda eta, mu: 1.0,
        ),
        Link(
            "inverse",
            lambda mu: 1 / mu,
            lambda eta: 1 / eta,
            lambda eta, mu: -mu * mu,
            lambda eta, mu: -2 * mu,
        ),
        Link(
            "1/mu^2",
            lambda mu: mu**-2,
            lambda eta: 1 / np.sqrt(eta),
            lambda eta, mu: -0.5 * mu * mu * mu,
            lambda eta, mu: -1.5 / eta,
        ),
        Link(
            "sqrt",
            np.sqrt,
            lambda eta: np.where(eta > 0, eta * eta, np.nan),
            lambda eta, mu: 2 * eta,
            lambda eta, mu: 1 / eta,
        ),
        Link(
            "logit",
            lambda mu: np.log(mu / (1 - mu)),
            lambda eta: _probability(1 / (1 + _exp(-eta))),
            lambda eta, mu: mu * (1 - mu),
            lambda eta, mu: 1 - 2 * mu,
        ),
        Link(
            "probit",
            special.ndtri,
            lambda eta: _probability(special.ndtr(eta)),
            lambda eta, mu: np.exp(-0.5 * np.minimum(eta * eta, 66)) / np.sqrt(2 * np.pi),
            lambda eta, mu: -eta.clip(-8.125, 8.125),
        ),
        Link(
            "cauchit",
            lambda mu: np.tan(np.pi * (mu - 0.5)),
            lambda eta: _probability(np.arctan2(1, -eta) / np.pi),
            lambda eta, mu: 1 / (np.pi * (1 + eta * eta)),
            lambda eta, mu: -2 * eta / (1 + eta * eta),
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: _probability(-np.expm1(-_exp(eta))),
            lambda eta, mu: -np.log1p(-mu) * (1 - mu),
            lambda eta, mu: 1 + np.log1p(-mu),
        ),
    )
}


def _named(name: str) -> Link:
    return LINKS[name]
