"""Link functions, with the two derivatives that Newton's method needs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmsel.errors import check_choice, check_number
from lmsel.numerics.arrays import Floats

_LEAST_TAIL = 1e-30  # smaller normal tails need functions that take five times as long


@dataclass(frozen=True)
class Link(ABC):
    """A map from the mean `mu` to the linear predictor `eta`. Subclass it for one of your own.

    Examples
    --------
    >>> import numpy as np
    >>> from lmsel import Link, binomial, datasets, glm
    >>> class LogLog(Link):
    ...     def apply(self, mu):
    ...         return -np.log(-np.log(mu))
    ...     def inverse(self, eta):
    ...         return np.exp(-np.exp(-eta))
    ...     def slope(self, eta, mu):
    ...         return -mu * np.log(mu)
    >>> glm("r ~ xray", datasets.load("nodal"), binomial(LogLog())).family
    binomial(link='loglog')
    """

    @property
    def name(self) -> str:
        """What summaries call it. No result depends on the name."""
        return type(self).__name__.lower()

    @abstractmethod
    def apply(self, mu: Floats) -> Floats:
        """Give eta."""

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats:
        """Give mu, or NaN where eta is outside the link's range."""

    @abstractmethod
    def slope(self, eta: Floats, mu: Floats) -> Floats:
        """Give the derivative of mu by eta."""

    def bend(self, eta: Floats, mu: Floats) -> Floats | float:
        """Give the derivative of the slope's logarithm. It steers steps, so need not be exact."""
        near = eta * (1 - 1e-7) + 1e-9 * (eta == 0)
        ratio = self.slope(near, self.inverse(near)) / self.slope(eta, mu)
        return np.asarray(np.nan_to_num(np.log(ratio) / (near - eta), posinf=0, neginf=0))


@dataclass(frozen=True)
class Power(Link):
    """eta is a power of mu."""

    power: float

    @property
    def name(self) -> str:
        names = {1: "identity", -1: "inverse", 0.5: "sqrt", -2: "1/mu^2"}
        return names.get(self.power, f"mu^{self.power:g}")

    def apply(self, mu: Floats) -> Floats:
        return mu**self.power

    def inverse(self, eta: Floats) -> Floats:
        if self.power == 1:
            return eta
        return 1 / eta if self.power == -1 else np.where(eta > 0, eta, np.nan) ** (1 / self.power)

    def slope(self, eta: Floats, mu: Floats) -> Floats:
        return np.ones_like(eta) if self.power == 1 else mu / (self.power * eta)

    def bend(self, eta: Floats, mu: Floats) -> Floats | float:
        return 0.0 if self.power == 1 else (1 / self.power - 1) / eta


class Log(Link):
    """eta is the logarithm of mu."""

    def apply(self, mu: Floats) -> Floats:
        return np.log(mu)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def slope(self, eta: Floats, mu: Floats) -> Floats:
        return mu

    def bend(self, eta: Floats, mu: Floats) -> float:
        return 1.0


class Sigmoid(Link):
    """mu is a distribution function of eta. Both tails are exact, also where mu rounds to 1."""

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(self.log_tails(eta)[0])

    def slope(self, eta: Floats, mu: Floats) -> Floats:
        up, down = self.hazards(eta)
        return np.where(mu < 0.5, up * mu, down * (1 - mu))

    @abstractmethod
    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        """Give the logarithms of mu and 1 - mu."""

    @abstractmethod
    def hazards(self, eta: Floats) -> tuple[Floats, Floats]:
        """Give the slope over mu, and over 1 - mu."""


class Logit(Sigmoid):
    """The logistic distribution."""

    def apply(self, mu: Floats) -> Floats:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(np.minimum(-eta, 700))))

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        return special.log_expit(eta), special.log_expit(-eta)

    def hazards(self, eta: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(np.minimum(np.maximum(eta, -700), 700))
        rest = 1 / (1 + odds)
        return rest, odds * rest

    def bend(self, eta: Floats, mu: Floats) -> Floats:
        return 1 - 2 * mu


class Probit(Sigmoid):
    """The normal distribution."""

    def apply(self, mu: Floats) -> Floats:
        return special.ndtri(mu)

    def inverse(self, eta: Floats) -> Floats:
        return special.ndtr(eta)

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        if (tail := special.ndtr(-np.abs(eta))).min(initial=1) > _LEAST_TAIL:
            return _by_side(eta, np.log(tail), np.log1p(-tail))
        return special.log_ndtr(eta), special.log_ndtr(-eta)

    def hazards(self, eta: Floats) -> tuple[Floats, Floats]:
        z, scale = eta / math.sqrt(2), math.sqrt(2 / math.pi)
        if (tail := special.ndtr(-np.abs(eta))).min(initial=1) > _LEAST_TAIL:
            density = scale / 2 * np.exp(-z * z)
            return _by_side(eta, density / tail, density / (1 - tail))
        return scale / special.erfcx(-z), scale / special.erfcx(z)

    def bend(self, eta: Floats, mu: Floats) -> Floats:
        return -eta


class Cauchit(Sigmoid):
    """The Cauchy distribution."""

    def apply(self, mu: Floats) -> Floats:
        return np.sign(mu - 0.5) / np.tan(np.pi * np.minimum(mu, 1 - mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.arctan2(1, -eta) / np.pi

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        return np.log(self.inverse(eta)), np.log(self.inverse(-eta))

    def hazards(self, eta: Floats) -> tuple[Floats, Floats]:
        density = 1 / (np.pi * (1 + eta * eta))
        return density / self.inverse(eta), density / self.inverse(-eta)

    def bend(self, eta: Floats, mu: Floats) -> Floats:
        return -2 * eta / (1 + eta * eta)


class Cloglog(Sigmoid):
    """The distribution of the least extreme value."""

    def apply(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-mu))

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        rate = _rate(eta)
        return np.where(eta < -300, eta, np.log(-np.expm1(-rate))), -rate

    def hazards(self, eta: Floats) -> tuple[Floats, Floats]:
        rate = _rate(eta)
        return rate * np.exp(-rate) / -np.expm1(-rate), rate

    def bend(self, eta: Floats, mu: Floats) -> Floats:
        return 1 - _rate(eta)


def _by_side(eta: Floats, lesser: Floats, greater: Floats) -> tuple[Floats, Floats]:
    """Give values for a symmetric distribution's lesser and greater tails to mu and 1 - mu."""
    is_low = eta < 0
    return np.where(is_low, lesser, greater), np.where(is_low, greater, lesser)


def _rate(eta: Floats) -> Floats:
    return np.exp(np.clip(eta, -300, 300))


LINKS = {
    link.name: link
    for link in (Log(), Logit(), Probit(), Cauchit(), Cloglog(), *map(Power, (1, -1, 0.5, -2)))
}


def power_link(option: str, choice: float | str | Link) -> Link:
    """Read a link that may be given as a power of the mean, where 0 stands for the logarithm."""
    if isinstance(choice, Link):
        return choice
    if isinstance(choice, str):
        check_choice(option, choice, LINKS)
        return LINKS[choice]
    power = check_number(option, choice, -10, 10)
    return Power(power) if power else Log()
