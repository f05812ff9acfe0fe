"""The likelihood of a generalised linear model, derived from a variance function and a link."""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from lmsel.errors import LmselError, check_choice
from lmsel.likelihoods.likelihood import Derivatives, Likelihood, Observations
from lmsel.likelihoods.links import LINKS, Link, Log, Power, Sigmoid
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.blocks import Block, Blocks, View

RESIDUAL_TYPES = ("deviance", "pearson", "working", "response")
_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True, init=False, repr=False)
class Family(Likelihood):
    """A distribution and a link. Subclass it for one of your own.

    Define `variance` and `unit_deviance`. Add `log_density` for AIC, and `simulate` for draws.
    All else, such as where means are valid and whether data can separate, is worked out.

    Attributes
    ----------
    mean_range : tuple of float
        The open interval of valid means. By default the positive numbers.
    discrete : bool
        True for counts: a response may lie at an end of that range, and the dispersion is 1.

    Examples
    --------
    >>> import numpy as np
    >>> from lmsel import Family, glm
    >>> class Quartic(Family):
    ...     def variance(self, mu):
    ...         return mu**4
    ...     def unit_deviance(self, y, mu):
    ...         return (y**-2 - 3 * mu**-2 + 2 * y * mu**-3) / 3
    >>> glm("y ~ 1", {"y": [1, 2, 6]}, Quartic("log")).fitted.round(6).tolist()
    [3.0, 3.0, 3.0]
    """

    link: Link

    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)
    links: ClassVar[tuple[str, ...]] = tuple(LINKS)
    """The links that may be given by name."""
    precision_weights: ClassVar[bool] = False
    """Whether the likelihood takes a weight to divide the variance, and not to count rows."""

    def __init__(self, link: str | Link) -> None:
        if not isinstance(link, Link):
            check_choice(f"The link of the {self.name} family", link, self.links)
        vars(self)["link"] = link if isinstance(link, Link) else LINKS[link]

    def having(self, **parameters: Any) -> Self:
        """Give the family with other values of its own parameters, which are dataclass fields."""
        twin = object.__new__(type(self))
        vars(twin).update({f.name: getattr(self, f.name) for f in fields(self)}, **parameters)
        return twin

    def __repr__(self) -> str:
        return f"{self.name}(link={self.link.name!r})"

    # What a family defines

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """Give the variance of a response with this mean, at a dispersion of 1."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Give twice the integral of (y - t) / variance(t), from mu to y."""

    def log_density(self, y: Floats, mu: Floats, dispersion: float) -> Floats:
        """Give the logarithm of each response's probability or density."""
        raise NotImplementedError

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        raise LmselError(f"The {self.name} family has no distribution to draw responses from.")

    def variance_slope(self, mu: Floats) -> Floats | float:
        """Give the derivative of the variance. It steers steps, so need not be exact."""
        near = mu * (1 - 1e-7) + 1e-9 * (mu == 0)
        return np.asarray((self.variance(near) - self.variance(mu)) / (near - mu))

    def simulation_dispersion(self, rows: Blocks, deviance: float, pearson: float) -> float:
        """Give the dispersion to draw responses at: by default, Pearson's estimate."""
        return pearson

    # Facts, found from those functions and never from a name

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return type(self).__name__.lower()

    @cached_property
    def scale(self) -> object:  # type: ignore[override]
        return self.variance(self._trial_means).tolist()

    @cached_property
    def quasi(self) -> bool:  # type: ignore[override]
        return type(self).log_density is Family.log_density

    @cached_property
    def fixed_dispersion(self) -> bool:  # type: ignore[override]
        return self.discrete and not self.quasi

    @cached_property
    def holds_dispersion(self) -> bool:  # type: ignore[override]
        return not self.fixed_dispersion

    @property
    def closed(self) -> bool:
        """Whether a response can lie at a finite end of the range of means."""
        return self.discrete

    @cached_property
    def _ends(self) -> dict[float, float]:
        """The eta at each end of the range of means."""
        with np.errstate(all="ignore"):
            reach = (0, 1) if isinstance(self.link, Sigmoid) else (None, None)
            etas = self.link.apply(np.clip(self.mean_range, *reach))
        return dict(zip(self.mean_range, etas.tolist(), strict=True))

    @cached_property
    def eta_range(self) -> tuple[float, float]:  # type: ignore[override]
        low, high = sorted(self._ends.values())
        return (low, high) if self.mean_range[0] > -math.inf else (-math.inf, math.inf)

    @cached_property
    def unreachable(self) -> dict[float, float]:  # type: ignore[override]
        ends = self._ends.items() if self.closed else ()
        return {end: np.sign(eta) for end, eta in ends if math.isfinite(end) and math.isinf(eta)}

    @cached_property
    def _edges(self) -> list[float]:
        return [end for end, eta in self._ends.items() if self.closed and math.isfinite(end + eta)]

    @cached_property
    def has_edge(self) -> bool:  # type: ignore[override]
        return bool(self._edges)

    @cached_property
    def _trial_means(self) -> Floats:
        low, high = np.clip(self.mean_range, 0, None)
        high = min(high, 1) if isinstance(self.link, Sigmoid) else high
        odds = np.geomspace(1e-4, 1e4, 17)
        return np.asarray(low + (odds if math.isinf(high) else (high - low) * odds / (1 + odds)))

    @cached_property
    def _bends_upwards(self) -> bool:
        """Whether the curvature is positive for every pair of a response and a mean tried."""
        means = self._trial_means
        with np.errstate(all="ignore"):
            eta = self.link.apply(means)
            curvature = self.derivatives(means[:, None], eta, deviance=False).curvature
            return bool((curvature > -1e-3 * self.information(eta)).all())

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        return self.eta_range == (-math.inf, math.inf) and self._bends_upwards

    @cached_property
    def multimodal(self) -> bool:  # type: ignore[override]
        return not (self.closed or self._bends_upwards or isinstance(self.link, Log))

    @cached_property
    def inconsistency(self) -> str | None:
        """Which of the functions, if any, disagrees with the others."""
        link, mu = self.link, self._trial_means[6:11]
        with np.errstate(all="ignore"):
            y, eta, below, above = mu[::-1], link.apply(mu), mu * (1 - 1e-5), mu * (1 + 1e-5)
            deviance, width = self.unit_deviance, above - below
            pairs: dict[str, tuple[Any, Any]] = {
                "The link's inverse must undo its apply": (link.inverse(eta), mu),
                "The link's slope must be the derivative of its inverse": (
                    link.slope(eta, mu) * (link.apply(above) - link.apply(below)),
                    width,
                ),
                "unit_deviance(y, y) must be zero": (1 + deviance(y, y), 1),
                "The derivative of unit_deviance must be -2 (y - mu) / variance(mu)": (
                    mu + (deviance(y, below) - deviance(y, above)) / width * self.variance(mu) / 2,
                    y,
                ),
            }
        return next((why for why, (a, b) in pairs.items() if not np.allclose(a, b, 1e-4, 0)), None)

    @cached_property
    def support(self) -> str:  # type: ignore[override]
        low, high = self.mean_range
        if math.isfinite(high):
            return f"{'' if self.closed else 'strictly '}between {low:g} and {high:g}"
        if self.closed:
            return f"{low or 'zero'} or more"
        return f"above {low:g}" if low else "positive"

    def allows(self, y: Floats) -> Bools:
        low, high = self.mean_range
        return (y >= low) & (y <= high) if self.closed else self.is_valid(y)

    def is_valid(self, mu: Floats) -> Bools:
        """Tell which means the distribution can have."""
        return (mu > self.mean_range[0]) & (mu < self.mean_range[1])

    # The likelihood

    @property
    def _inside(self) -> tuple[float, float]:
        """The valid means nearest to each end."""
        low, high = self.mean_range
        gap = _EPS if math.isfinite(high) else 1e-150
        return low + gap, high - gap

    @cached_property
    def _limits(self) -> list[float | None]:
        """As in R, a mean is kept off an end that it could reach only by rounding."""
        with np.errstate(all="ignore"):
            means = self.link.inverse(np.array([-7.3, -0.3, 0.3, 7.3]))
        passed = (means < self.mean_range[0]).any(), (means > self.mean_range[1]).any()  # at a pole
        ends = zip(self._inside, self._ends.values(), passed, strict=True)
        return [
            end if math.isfinite(end) and math.isinf(eta) and not past else None
            for end, eta, past in ends
        ]

    def mean(self, eta: Floats) -> Floats:
        mu, (least, most) = self.link.inverse(eta), self._limits
        mu = mu if least is None else np.maximum(mu, least)
        return mu if most is None else np.minimum(mu, most)

    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        mu = self.mean(eta)
        slope = self.link.slope(eta, mu)
        ratio = slope / self.variance(mu)
        score = (y - mu) * ratio
        turn = self.link.bend(eta, mu) - self.variance_slope(mu) * ratio
        each = np.where(self.is_valid(mu), self.unit_deviance(y, mu), np.inf) if deviance else None
        return Derivatives(each, score, slope * ratio - score * turn)

    def information(self, eta: Floats) -> Floats:
        mu = self.mean(eta)
        slope = self.link.slope(eta, mu)
        return slope * (slope / self.variance(mu))

    def start(self, y: Floats, weights: Floats) -> Floats:
        low, high = self.mean_range
        if self.closed:
            y = y + 0.1 if math.isinf(high) else (weights * y + (low + high) / 2) / (weights + 1)
        return self.link.apply(y)

    def signal(self, y: Floats) -> Floats:
        mu = np.full(len(y), sum(self.mean_range) / 2) if self.mean_range[1] < math.inf else y
        mu = mu + 0.1 * self.closed
        return mu * (mu / self.variance(mu))

    def residuals(self, type: str, block: Block, eta: Floats) -> Floats:
        mu = self.mean(eta)
        errors = block.y - mu
        match type:
            case "working":
                return errors / self.link.slope(eta, mu)
            case "pearson":
                return errors * np.sqrt(block.weights / self.variance(mu))
            case "deviance":
                with np.errstate(all="ignore"):
                    squares = block.weights * self.derivatives(block.y, eta).deviance
                return np.asarray(np.copysign(np.sqrt(np.maximum(squares, 0)), errors))
        return errors

    def deviances(self, y: Floats, mu: Floats) -> Floats:
        return np.where(self.is_valid(mu), self.unit_deviance(y, mu), np.inf)

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        if self.fixed_dispersion:
            return np.asarray(loss)
        return np.asarray(-2 * np.vectorize(partial(self.log_likelihood, rows), [float])(loss))

    def log_likelihood(self, rows: Observations, loss: float) -> float:
        dispersion = 1.0 if self.fixed_dispersion else loss / rows.total_weight  # R's estimate

        def saturated(block: Block) -> float:
            y = block.y
            mu = np.clip(y, *self._inside)
            return float(block.weights @ (self.log_density(y, mu, dispersion) + self.excess(y) / 2))

        return rows.total(saturated) - loss / dispersion / 2

    def barrier(self, blocks: Blocks, amount: float) -> tuple[Blocks, Likelihood]:
        # Moving each response a little inwards adds exactly such a barrier.
        high = self.mean_range[1]
        return View(blocks, lambda b: b._replace(y=b.y + amount * (1 - 2 * b.y / high))), self

    def edge_gaps(self, y: Floats, eta: Floats) -> Floats:
        return np.asarray(np.min([np.abs(self.mean(eta) - end) for end in self._edges], axis=0))

    def check_drawable(self) -> None:
        """Refuse to simulate a quasi family."""
        if self.quasi:
            raise LmselError(
                f"The {self.name} family gives only a mean and a variance, so there is no "
                "distribution to draw responses from."
            )

    def means_between(self, eta: Floats, ends: list[Floats]) -> list[Floats]:
        """Carry intervals around eta over to the mean. An end past a pole has reached its limit."""
        if isinstance(self.link, Power) and self.link.power != 1:
            ends = [np.where(end * eta > 0, end, np.copysign(5e-324, eta)) for end in ends]
        first, second = map(self.mean, ends)
        return [np.minimum(first, second), np.maximum(first, second)]
