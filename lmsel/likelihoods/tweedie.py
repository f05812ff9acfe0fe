"""The Tweedie families, whose variance is any power of the mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from lmsel.errors import check_number
from lmsel.likelihoods.compound_poisson import DispersionProfile, spread
from lmsel.likelihoods.families import (
    GammaFamily,
    Gaussian,
    InverseGaussian,
    PowerVariance,
    QuasiPoisson,
    named,
)
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Observations
from lmsel.likelihoods.links import Link, power_link
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks

_CLASSICAL: dict[float, Callable[[Link], Family]] = {
    0: Gaussian,
    1: QuasiPoisson,
    2: GammaFamily,
    3: InverseGaussian,
}
_LEAST, _MIDDLE, _MOST = 1.01, 1.5, 1.99  # nearer to 1 the density is a comb of spikes
_PROFILES: WeakKeyDictionary[Blocks, dict[float, DispersionProfile]] = WeakKeyDictionary()


def _unit_deviance(power: float, y: Floats, mu: Floats) -> Floats:
    """Box and Cox's transform keeps the digits that powers near 1 and 2 would cancel."""
    ratio = y / mu
    first = ratio * special.boxcox(np.where(ratio > 0, ratio, 1), 1 - power)
    return np.asarray(2 * mu ** (2 - power) * (first - special.boxcox(ratio, 2 - power)))


@dataclass(frozen=True, init=False, repr=False)
class Tweedie(PowerVariance):
    """The mean and variance at any power, with no likelihood."""

    power: float = _MIDDLE
    name = "tweedie"

    def __repr__(self) -> str:
        power = "" if self.estimated else f"var_power={self.power:g}, "
        return f"tweedie({power}link={self.link.name!r})"

    @property
    def closed(self) -> bool:
        return self.power < 2

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return _unit_deviance(self.power, y, mu)

    def report(self, fitted: Blocks) -> dict[str, float]:
        return {"var_power": self.power}


class CompoundPoisson(Tweedie):
    """A power between 1 and 2: a Poisson number of gamma variables, summed. Zero has a mass."""

    quasi, holds_dispersion, precision_weights = False, False, True

    def _profile(self, rows: Blocks) -> DispersionProfile:
        """A search asks thousands of times, so the rows are read only once."""
        known = _PROFILES.setdefault(rows, {})
        if (power := self.power) not in known:
            known[power] = DispersionProfile(power, rows.total(partial(spread, power)))
        return known[power]

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        return self._profile(rows)(loss)[0]

    def log_likelihood(self, rows: Observations, loss: float) -> float:
        logs = rows.total(lambda block: float(np.log(block.y[block.y > 0]).sum()))
        return -float(self.misfit(rows, loss)) / 2 - logs

    def _maximised(self, fitted: Blocks, powers: Sequence[float]) -> Floats:
        """Give a row of misfits, and one of dispersions, for these means at each power."""

        def measure(block: Block) -> Any:
            y, mu = block.y, self.mean(block.offset)
            return tuple(
                (block.weights @ _unit_deviance(p, y, mu), spread(p, block)) for p in powers
            )

        sums = zip(powers, fitted.total(measure), strict=True)
        return np.transpose(
            [DispersionProfile(p, parts)(deviance) for p, (deviance, parts) in sums]
        )

    def report(self, fitted: Blocks) -> dict[str, float]:
        dispersion = float(self._maximised(fitted, [self.power])[1, 0])
        return super().report(fitted) | {"ml_dispersion": dispersion}

    def simulation_dispersion(self, rows: Blocks, deviance: float, pearson: float) -> float:
        return float(self._profile(rows)(deviance)[1])

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        power = self.power
        rate = np.minimum(weights * mu ** (2 - power) / (dispersion * (2 - power)), 1e18)
        shape = (2 - power) / (power - 1)
        return random.gamma(shape * random.poisson(rate), mu / (shape * rate))


class ProfiledTweedie(CompoundPoisson):
    """The power is estimated too.

    Deviances at two powers have different units. So the loss is the sum of squares at which a
    normal model would have this likelihood, and held-out rows are scored at one common power.
    """

    estimated, scale = ("var_power",), "tweedie"

    def decay(self, y: Floats, eta: Floats) -> None:
        """Bounds on the deviance at this power say nothing of the next."""

    def loss(self, fitted: Blocks, deviance: float) -> float:
        misfit = self._maximised(fitted, [self.power])[0, 0]
        return float(fitted.nobs * np.exp(misfit / fitted.nobs))

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        return np.asarray(rows.nobs * np.log(loss / rows.nobs + 1e-300))

    def losses(self, y: Floats, mu: Floats) -> Floats:
        return np.where(self.is_valid(mu), _unit_deviance(_MIDDLE, y, mu), np.inf)

    def retuned(self, fitted: Blocks) -> Self:
        """Take one step of Newton's method, halved until it gains."""
        power, reach = self.power, min(self.power - 1, 2 - self.power) / 2
        nudge = 3e-3 * reach
        below, here, above = self._maximised(fitted, [power - nudge, power, power + nudge])[0]
        step = nudge * (below - above) / (2 * max(below - 2 * here + above, 1e-100))
        step = float(np.clip(step, max(-reach, _LEAST - power), min(reach, _MOST - power)))
        while abs(step) > 1e-6:
            if self._maximised(fitted, [power + step])[0, 0] < here:
                return self.having(power=power + step)
            step /= 2
        return self

    def cautions(self, rows: Blocks) -> Iterator[str]:
        if not _LEAST + 1e-5 < self.power < _MOST - 1e-5:
            other = "poisson or negative_binomial" if self.power < _MIDDLE else "Gamma"
            yield (
                f"The likelihood still rises at var_power = {self.power:.3g}, where the search for "
                f"it ends. Consider {other}, or give var_power."
            )


@named
def tweedie(var_power: float | None = None, link_power: float | str | Link = 0) -> Family:
    """Give the family whose variance is a power of the mean, as in statmod.

    Between 1 and 2 it suits amounts with exact zeros, such as claims or rainfall. Its likelihood
    is then taken at the dispersion that maximises it, ``fit.ml_dispersion``, which each row's
    weight divides. Standard errors use Pearson's estimate, as in R.

    Parameters
    ----------
    var_power
        The power. By default each fit estimates it between 1.01 and 1.99, as ``fit.var_power``.
        0, 1, 2 and 3 give `gaussian`, `quasipoisson`, `Gamma` and `inverse_gaussian`. Other powers
        below 1.01 or above 2 have no likelihood here, like a `quasi` family.
    link_power
        The link is this power of the mean, or its logarithm for 0. A link's name will do too.

    Examples
    --------
    >>> from lmsel import glm, tweedie
    >>> rain = {"mm": [0, 0, 1.2, 0.3, 7.5, 0, 2.1, 14.8, 0.6, 4.4], "cloud": [1, 2, 3, 4, 5] * 2}
    >>> round(glm("mm ~ cloud", rain, tweedie()).var_power, 2)
    1.55
    """
    link = power_link("link_power", link_power)
    if var_power is None:
        return ProfiledTweedie(link)
    power = check_number("var_power", var_power, -10, 10)
    if power in _CLASSICAL:
        return _CLASSICAL[power](link)
    return (CompoundPoisson if _LEAST <= power < 2 else Tweedie)(link).having(power=power)
