"""Response distributions: variance, deviance, log-likelihood and simulation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from lmsel.errors import LmselError, check_choice, listing, suggestion
from lmsel.models.links import LINKS, Link
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.blocks import Block

RESIDUAL_TYPES = ("deviance", "pearson", "working", "response")


@dataclass(frozen=True)
class Family(ABC):
    """A distribution and a link. A `quasi` family has only the mean and variance."""

    link: Link
    quasi: bool = False

    distribution: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[str] = "finite"
    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)
    discrete: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice(f"The link of the {self.name} family", self.link.name, self.links)

    def __repr__(self) -> str:
        return f"{self.name}(link={self.link.name!r})"

    @property
    def name(self) -> str:
        return "quasi" * self.quasi + self.distribution

    @property
    def fixed_dispersion(self) -> bool:
        return self.discrete and not self.quasi

    @cached_property
    def natural(self) -> bool:
        """Whether this is logistic or log-linear regression, whose slope is its variance."""
        return self.discrete and self.link.name == self.links[0]

    @property
    def is_least_squares(self) -> bool:
        return isinstance(self, Gaussian) and self.link.name == "identity"

    def allows(self, y: Floats) -> Bools:
        """Tell which responses the distribution can give."""
        low, high = self.mean_range
        return (y >= low) & (y <= high) if self.discrete else y > low

    def is_valid(self, mu: Floats) -> bool:
        low, high = self.mean_range
        return bool(mu.min(initial=math.inf) > low and mu.max(initial=-math.inf) < high)

    def start(self, y: Floats, weights: Floats) -> Floats:
        """Give valid means near the responses."""
        return y

    def derivatives(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        """Give each row's score and observed information by eta, for unit weight."""
        variance = self.variance(mu)
        if self.natural:
            return y - mu, variance
        slope = self.link.slope(eta, mu)
        ratio = slope / variance
        score = (y - mu) * ratio
        return score, slope * ratio - score * (
            self.link.bend(eta, mu) - self.variance_slope(mu) * ratio
        )

    def information(self, eta: Floats, mu: Floats) -> Floats:
        """Give each row's expected information by eta, for unit weight: the IRLS weight."""
        slope = self.link.slope(eta, mu)
        return slope * (slope / self.variance(mu))

    def residuals(self, type: str, block: Block, eta: Floats) -> Floats:
        """Give residuals of one of the `RESIDUAL_TYPES`."""
        mu = self.link.inverse(eta)
        errors = block.y - mu
        match type:
            case "working":
                return errors / self.link.slope(eta, mu)
            case "pearson":
                return errors * np.sqrt(block.weights / self.variance(mu))
            case "deviance":
                squares = np.maximum(block.weights * self.unit_deviance(block.y, mu), 0)
                return np.copysign(np.sqrt(squares), errors)
        return errors

    @abstractmethod
    def variance(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def variance_slope(self, mu: Floats) -> Floats | float: ...

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats: ...

    @abstractmethod
    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        """Give the rows' log-likelihood, with R's treatment of weights."""

    @abstractmethod
    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        """Draw responses with these means, and variances divided by the weights."""


class Gaussian(Family):
    """Normal errors."""

    distribution, links = "gaussian", ("identity", "log", "inverse")
    mean_range = (-math.inf, math.inf)

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def variance_slope(self, mu: Floats) -> float:
        return 0.0

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        precision = block.weights / dispersion
        return float((np.log(precision / (2 * np.pi)) - precision * (block.y - mu) ** 2).sum() / 2)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return random.normal(mu, np.sqrt(dispersion / weights))


class Binomial(Family):
    """Proportions of successes, whose weights are the numbers of trials."""

    distribution, links = "binomial", ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    support, mean_range, discrete = "between 0 and 1", (0.0, 1.0), True

    def start(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 - 2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        failures = 1 - y
        if not (y * failures).any():  # zeros and ones need a single logarithm
            return -2 * np.log(np.abs(failures - mu))
        return 2 * (special.xlogy(y, y / mu) + special.xlogy(failures, failures / (1 - mu)))

    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        trials = block.weights if block.trials is None else block.trials
        size, successes = np.round(trials), np.round(trials * block.y)
        each = successes * np.log(mu) + (size - successes) * np.log1p(-mu)
        mixed = (successes > 0) & (successes < size)
        n, k = size[mixed], successes[mixed]
        each[mixed] -= np.log1p(n) + special.betaln(k + 1, n - k + 1)
        return float(block.weights / trials @ each)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        if (weights % 1).any():
            raise LmselError(
                "Binomial responses can be simulated only for whole numbers of trials."
            )
        return np.asarray(random.binomial(weights.astype(np.int64), mu) / weights)


class Poisson(Family):
    """Counts."""

    distribution, links = "poisson", ("log", "identity", "sqrt")
    support, discrete = "zero or more", True

    def start(self, y: Floats, weights: Floats) -> Floats:
        return y + 0.1

    def variance(self, mu: Floats) -> Floats:
        return mu

    def variance_slope(self, mu: Floats) -> float:
        return 1.0

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (y * np.log(np.maximum(y / mu, 1e-300)) - (y - mu))

    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        return float(block.weights @ (block.y * np.log(mu) - mu - special.gammaln(block.y + 1)))

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return np.asarray(random.poisson(mu), dtype=float)


class GammaFamily(Family):
    """Positive responses with a constant coefficient of variation."""

    distribution, links, support = "Gamma", ("inverse", "log", "identity"), "positive"

    def variance(self, mu: Floats) -> Floats:
        return mu * mu

    def variance_slope(self, mu: Floats) -> Floats:
        return 2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        shape, ratio = 1 / dispersion, block.y / mu
        each = shape * (np.log(shape * ratio) - ratio) - np.log(block.y) - math.lgamma(shape)
        return float(block.weights @ each)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        shape = weights / dispersion
        return np.maximum(random.gamma(shape, mu / shape), 1e-300)


class InverseGaussian(Family):
    """Positive responses whose variance grows with the cube of the mean."""

    distribution, support = "inverse_gaussian", "positive"
    links = ("1/mu^2", "inverse", "log", "identity")

    def variance(self, mu: Floats) -> Floats:
        return mu * mu * mu

    def variance_slope(self, mu: Floats) -> Floats:
        return 3 * mu * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y / mu - 1) ** 2 / y

    def log_likelihood(self, block: Block, mu: Floats, dispersion: float) -> float:
        each = np.log(2 * np.pi * dispersion) + 3 * np.log(block.y)
        return float(-block.weights @ (each + self.unit_deviance(block.y, mu) / dispersion) / 2)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return random.wald(mu, weights / dispersion)


def _link(name: str) -> Link:
    check_choice("link", name, LINKS)
    return LINKS[name]


def gaussian(link: str = "identity") -> Family:
    """Give the normal family, with the identity, log or inverse link.

    Examples
    --------
    >>> from lmsel import gaussian
    >>> gaussian("log")
    gaussian(link='log')
    """
    return Gaussian(_link(link))


def binomial(link: str = "logit") -> Family:
    """Give the binomial family, with the logit, probit, cloglog, cauchit, log or identity link.

    Examples
    --------
    >>> from lmsel import binomial, datasets, glm
    >>> glm("r ~ xray", datasets.load("nodal"), binomial(link="probit")).coef.round(3).tolist()
    [-0.696, 1.185]
    """
    return Binomial(_link(link))


def quasibinomial(link: str = "logit") -> Family:
    """Give the mean and variance of `binomial`, with an estimated dispersion and no likelihood.

    Examples
    --------
    >>> from lmsel import quasibinomial
    >>> quasibinomial()
    quasibinomial(link='logit')
    """
    return Binomial(_link(link), quasi=True)


def poisson(link: str = "log") -> Family:
    """Give the Poisson family, with the log, identity or sqrt link.

    Examples
    --------
    >>> from lmsel import poisson
    >>> poisson("sqrt")
    poisson(link='sqrt')
    """
    return Poisson(_link(link))


def quasipoisson(link: str = "log") -> Family:
    """Give the mean and variance of `poisson`, with an estimated dispersion and no likelihood.

    Examples
    --------
    >>> from lmsel import quasipoisson
    >>> quasipoisson()
    quasipoisson(link='log')
    """
    return Poisson(_link(link), quasi=True)


def Gamma(link: str = "inverse") -> Family:
    """Give the gamma family, with the inverse, log or identity link.

    Examples
    --------
    >>> from lmsel import Gamma
    >>> Gamma("log")
    Gamma(link='log')
    """
    return GammaFamily(_link(link))


def inverse_gaussian(link: str = "1/mu^2") -> Family:
    """Give the inverse Gaussian family, with the 1/mu^2, inverse, log or identity link.

    Examples
    --------
    >>> from lmsel import inverse_gaussian
    >>> inverse_gaussian()
    inverse_gaussian(link='1/mu^2')
    """
    return InverseGaussian(_link(link))


type FamilyLike = str | Family | Callable[[], Family]

_MAKERS: dict[str, Callable[[], Family]] = {
    maker.__name__: maker
    for maker in (gaussian, binomial, quasibinomial, poisson, quasipoisson, Gamma, inverse_gaussian)
}


def as_family(family: FamilyLike) -> Family:
    """Give the family that a name, a function such as `binomial`, or a family stands for."""
    if isinstance(family, Family):
        return family
    if hasattr(family, "columns"):
        raise LmselError("The data come before the family, as in glm(formula, data, 'binomial').")
    for name, maker in _MAKERS.items():
        if family is maker or str(family).replace(".", "_").casefold() == name.casefold():
            return maker()
    hint = suggestion(str(family), _MAKERS)
    raise LmselError(f"family must be one of {listing(_MAKERS)}, not {family!r}.{hint}")
