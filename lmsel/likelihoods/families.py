"""R's families, and the names by which any family can be asked for."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from lmsel.errors import LmselError, counted, listing, suggestion, warn
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Derivatives, Likelihood, Observations
from lmsel.likelihoods.links import Link, Log, Logit, Power, Sigmoid
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks

type FamilyLike = str | Family | Callable[[], Family]

_BY_NAME: dict[str, Callable[[], Family]] = {}


def named[Maker: Callable[..., Family]](maker: Maker) -> Maker:
    """Let a function's name, wherever a family is asked for, stand for its default family."""
    kept = functools.cache(maker)  # to work out a new family's facts takes as long as a small fit

    @functools.wraps(maker)
    def make(*args: Any, **options: Any) -> Family:
        is_named = all(isinstance(value, str) for value in (*args, *options.values()))
        return (kept if is_named else maker)(*args, **options)

    _BY_NAME[maker.__name__] = make
    return cast(Maker, make)


def as_family(family: FamilyLike) -> Family:
    """Give the family that a name, a function such as `binomial`, or a family stands for."""
    if isinstance(family, Family):
        if family.inconsistency:
            raise LmselError(f"{family!r} contradicts itself. {family.inconsistency}.")
        return family
    if hasattr(family, "columns"):
        raise LmselError("The data come before the family, as in glm(formula, data, 'binomial').")
    spelling = str(getattr(family, "__name__", family)).replace(".", "_").casefold()
    for name, maker in _BY_NAME.items():
        if spelling == name.casefold() and (isinstance(family, str) or family is maker):
            return maker()
    hint = suggestion(str(family), _BY_NAME)
    raise LmselError(f"family must be one of {listing(_BY_NAME, 20)}, not {family!r}.{hint}")


class PowerVariance(Family):
    """The variance is a power of the mean."""

    power: float

    def variance(self, mu: Floats) -> Floats:
        return mu**self.power

    def variance_slope(self, mu: Floats) -> Floats | float:
        return self.power * mu ** (self.power - 1) if self.power not in (0, 1) else self.power

    def decay(self, y: Floats, eta: Floats) -> tuple[Any, Any] | None:
        is_known = isinstance(self.link, Log) and 1 <= self.power <= 2
        return (self.power - 1, 2 - self.power) if is_known else None


class Gaussian(PowerVariance):
    """Normal errors. Weights divide the variance."""

    power, quasi, holds_dispersion, precision_weights = 0, False, False, True
    mean_range, links = (-math.inf, math.inf), ("identity", "log", "inverse")

    @cached_property
    def least_squares(self) -> bool:  # type: ignore[override]
        return self.link == Power(1)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        return np.asarray(rows.nobs * np.log(loss / rows.nobs + 1e-300))

    def log_likelihood(self, rows: Observations, loss: float) -> float:
        return (rows.log_weight - rows.nobs * (math.log(2 * math.pi * loss / rows.nobs) + 1)) / 2

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return random.normal(mu, np.sqrt(dispersion / weights))


class Binomial(Family):
    """Proportions of successes, whose weights are the numbers of trials."""

    discrete, takes_trials, quasi, mean_range = True, True, False, (0.0, 1.0)
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 - 2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        failures = 1 - y
        if not np.count_nonzero(y * failures):  # zeros and ones need a single logarithm
            return -2 * np.log(np.abs(failures - mu))
        return 2 * (special.xlogy(y, y / mu) + special.xlogy(failures, failures / (1 - mu)))

    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        link, failures, each = self.link, 1 - y, None
        if not isinstance(link, Sigmoid):
            return super().derivatives(y, eta, deviance=deviance)
        if isinstance(link, Logit):  # one exponential serves for all
            odds, miss = np.exp(-np.abs(eta)), np.signbit(eta) - failures
            tail = odds / (1 + odds)
            score, curvature = miss + np.copysign(tail, eta), tail - tail * tail
            each = np.log1p(odds) - miss * eta if deviance else None
        else:
            (up, down), bend = link.hazards(eta), link.bend(eta, eta)
            score = y * up - failures * down
            curvature = y * up * (up - bend) + failures * down * (down + bend)
            if deviance:
                log_mu, log_rest = link.log_tails(eta)
                each = -(y * log_mu + failures * log_rest)
        if each is not None and np.count_nonzero(y * failures):
            each -= special.entr(y) + special.entr(failures)
        return Derivatives(None if each is None else 2 * each, score, curvature)

    def information(self, eta: Floats) -> Floats:
        if isinstance(self.link, Sigmoid):
            return np.asarray(np.multiply(*self.link.hazards(eta)))
        return super().information(eta)

    def decay(self, y: Floats, eta: Floats) -> tuple[Any, Any] | None:
        return self.link.hazards(eta)[::-1] if isinstance(self.link, Logit) else None

    def log_likelihood(self, rows: Observations, loss: float) -> float:
        def saturated(block: Block) -> float:
            mixed = (block.y > 0) & (block.y < 1)
            p, weights = block.y[mixed], block.weights[mixed]
            n = weights if block.trials is None else block.trials[mixed]
            choices = -np.log1p(n) - special.betaln(n * p + 1, n * (1 - p) + 1)
            return float(weights @ (choices / n - special.entr(p) - special.entr(1 - p)))

        return rows.total(saturated) - loss / 2

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        if (weights % 1).any():
            raise LmselError(
                "Binomial responses can be simulated only for whole numbers of trials."
            )
        return np.asarray(random.binomial(weights.astype(np.int64), mu) / weights)

    def cautions(self, rows: Blocks) -> Iterator[str]:
        def successes(block: Block) -> Floats:
            return block.y * (block.weights if block.trials is None else block.trials)

        if not self.quasi and (count := rows.total(lambda b: _fractions(successes(b), 1e-3))):
            yield (
                f"The number of successes is not whole in {counted(count, 'row')}. Give "
                "proportions their numbers of trials as weights, or use quasibinomial."
            )


class Counts(Family):
    """Whole numbers. A row is one count whatever its weight."""

    discrete, links = True, ("log", "identity", "sqrt")

    def log_factorial(self, y: Floats) -> Floats:
        """Give the part of the density that only whole numbers have."""
        if _fractions(y):
            raise LmselError(
                f"The response is not all whole numbers, so it has no {self.name} likelihood or "
                "AIC. For a rate, model the count with an offset; otherwise use quasipoisson."
            )
        return special.gammaln(y + 1)

    def simulation_dispersion(self, rows: Blocks, deviance: float, pearson: float) -> float:
        if rows.total(lambda block: int((block.weights != 1).sum())):
            warn("Counts are drawn without regard to the weights.")
        return pearson

    def cautions(self, rows: Blocks) -> Iterator[str]:
        if not self.quasi and (count := rows.total(lambda block: _fractions(block.y))):
            yield f"The count is not whole in {counted(count, 'row')}. Consider quasipoisson."


def _fractions(counts: Floats, tolerance: float = 1e-7) -> int:
    return int((np.abs(counts - np.round(counts)) > tolerance).sum())


class Poisson(Counts, PowerVariance):
    """Counts whose variance is their mean."""

    power = 1

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu  # in both terms, so that its rounding cancels
        return 2 * (y * np.log(np.maximum(ratio, 1e-300)) - mu * (ratio - 1))

    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        if not isinstance(self.link, Log):
            return super().derivatives(y, eta, deviance=deviance)
        kept = np.maximum(eta, -340)  # below, the mean underflows and the deviance is linear
        mu = np.exp(kept)
        each = self.unit_deviance(y, mu) + 2 * y * (kept - eta) if deviance else None
        return Derivatives(each, y - mu, mu)

    def log_density(self, y: Floats, mu: Floats, dispersion: float) -> Floats:
        return y * np.log(mu) - mu - self.log_factorial(y)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return np.asarray(random.poisson(mu), dtype=float)


class QuasiBinomial(Binomial):
    """The binomial mean and variance, with an estimated dispersion."""

    quasi = True

    @property
    def plain(self) -> Likelihood:
        return Binomial(self.link)


class QuasiPoisson(Poisson):
    """The Poisson mean and variance, with an estimated dispersion."""

    quasi = True

    @property
    def plain(self) -> Likelihood:
        return _Amounts(self.link)


class _Amounts(Poisson):
    """The Poisson likelihood, continued to the fractions that a quasi family takes."""

    def log_factorial(self, y: Floats) -> Floats:
        return special.gammaln(y + 1)


class GammaFamily(PowerVariance):
    """Positive responses with a constant coefficient of variation."""

    name, power, links = "Gamma", 2, ("inverse", "log", "identity")

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def log_density(self, y: Floats, mu: Floats, dispersion: float) -> Floats:
        shape, ratio = 1 / dispersion, y / mu
        return shape * (np.log(shape * ratio) - ratio) - np.log(y) - math.lgamma(shape)

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        weight = rows.total_weight
        shape = weight / np.maximum(loss, 1e-200)  # a perfect fit stays finite
        return np.asarray(2 * weight * (special.gammaln(shape) - shape * (np.log(shape) - 1)))

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        shape = weights / dispersion
        return np.maximum(random.gamma(shape, mu / shape), 1e-300)

    def simulation_dispersion(self, rows: Blocks, deviance: float, pearson: float) -> float:
        """Give the maximum likelihood estimate, as R does, by Newton's method."""
        dispersion, weights = deviance / rows.nobs, np.hstack(rows.total(lambda b: [b.weights]))
        if dispersion < 1e-7 * weights.min():  # the correction would drown in rounding
            return max(dispersion, 1e-200)
        values, counts = np.unique(weights, return_counts=True)
        for _ in range(8):
            shapes = values / dispersion
            expected = 2 * (counts * values) @ (np.log(shapes) - special.digamma(shapes))
            slope = 2 * (counts * values) @ (shapes * special.polygamma(1, shapes) - 1) / dispersion
            dispersion += float((deviance - expected) / slope)
        return dispersion


@dataclass(frozen=True, init=False, repr=False)
class InverseGaussian(PowerVariance):
    """Positive responses whose variance grows with the cube of the mean.

    With the inverse link an infinite mean has a finite deviance. The barrier against that edge is
    an amount, `barred`, of Gamma's deviance.
    """

    barred: float = 0.0
    name, power, links = "inverse_gaussian", 3, ("1/mu^2", "inverse", "log", "identity")

    @cached_property
    def has_edge(self) -> bool:  # type: ignore[override]
        return self.link == Power(-1)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y / mu - 1) ** 2 / y

    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        own = super().derivatives(y, eta)
        if not self.barred:
            return own
        parts = zip(own, GammaFamily(self.link).derivatives(y, eta), strict=True)
        return Derivatives(*(plain + self.barred / y * barrier for plain, barrier in parts))

    def barrier(self, blocks: Blocks, amount: float) -> tuple[Blocks, Likelihood]:
        return blocks, self.having(barred=amount)

    def edge_gaps(self, y: Floats, eta: Floats) -> Floats:
        return y * eta

    def log_density(self, y: Floats, mu: Floats, dispersion: float) -> Floats:
        spread = np.log(2 * np.pi * dispersion) + 3 * np.log(y)
        return np.asarray(-(spread + self.unit_deviance(y, mu) / dispersion) / 2)

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        return np.asarray(rows.total_weight * np.log(loss))

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return random.wald(mu, weights / dispersion)


@named
def gaussian(link: str | Link = "identity") -> Family:
    """Give the normal family, with the identity, log or inverse link.

    Examples
    --------
    >>> from lmsel import gaussian
    >>> gaussian("log")
    gaussian(link='log')
    """
    return Gaussian(link)


@named
def binomial(link: str | Link = "logit") -> Family:
    """Give the binomial family, with the logit, probit, cloglog, cauchit, log or identity link.

    Examples
    --------
    >>> from lmsel import binomial, datasets, glm
    >>> glm("r ~ xray", datasets.load("nodal"), binomial(link="probit")).coef.round(3).tolist()
    [-0.696, 1.185]
    """
    return Binomial(link)


@named
def quasibinomial(link: str | Link = "logit") -> Family:
    """Give the mean and variance of `binomial`, with an estimated dispersion and no likelihood.

    Examples
    --------
    >>> from lmsel import quasibinomial
    >>> quasibinomial()
    quasibinomial(link='logit')
    """
    return QuasiBinomial(link)


@named
def poisson(link: str | Link = "log") -> Family:
    """Give the Poisson family, with the log, identity or sqrt link.

    Examples
    --------
    >>> from lmsel import poisson
    >>> poisson("sqrt")
    poisson(link='sqrt')
    """
    return Poisson(link)


@named
def quasipoisson(link: str | Link = "log") -> Family:
    """Give the mean and variance of `poisson`, with an estimated dispersion and no likelihood.

    Examples
    --------
    >>> from lmsel import quasipoisson
    >>> quasipoisson()
    quasipoisson(link='log')
    """
    return QuasiPoisson(link)


@named
def Gamma(link: str | Link = "inverse") -> Family:
    """Give the gamma family, with the inverse, log or identity link.

    Examples
    --------
    >>> from lmsel import Gamma
    >>> Gamma("log")
    Gamma(link='log')
    """
    return GammaFamily(link)


@named
def inverse_gaussian(link: str | Link = "1/mu^2") -> Family:
    """Give the inverse Gaussian family, with the 1/mu^2, inverse, log or identity link.

    Examples
    --------
    >>> from lmsel import inverse_gaussian
    >>> inverse_gaussian()
    inverse_gaussian(link='1/mu^2')
    """
    return InverseGaussian(link)
