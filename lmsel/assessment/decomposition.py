"""Bias, variance and optimism at fixed predictors, when the true means are known."""

import functools
import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.labelling import Fits, labelled
from lmsel.design.design import Design
from lmsel.design.labels import values_in_use
from lmsel.design.resampling import resample
from lmsel.design.splits import NO_ROWS, LocalSplit
from lmsel.display import Plotted, TextTable
from lmsel.errors import LmselError, check_number, check_repeats
from lmsel.formula.table import read_column
from lmsel.formula.values import numeric_column
from lmsel.likelihoods.families import Counts
from lmsel.models.comparability import check_comparable
from lmsel.models.estimators import LeastSquares
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed, draw_seeds
from lmsel.numerics.threads import serial_blas
from lmsel.progress import Progress
from lmsel.schedule import Schedule

QUANTITIES = ("bias2", "variance", "reducible", "irreducible", "error", "optimism", "df")
_BATCHES = 20


class _Truth(NamedTuple):
    """Each row's true mean, the variance of its response and its weight."""

    means: Floats
    noise: Floats
    weights: Floats
    dispersion: float


class _Pointwise(NamedTuple):
    """How each row's fitted mean varies over new responses."""

    bias: Floats
    bias2: Floats
    variance: Floats
    covariance: Floats

    def totals(self, truth: _Truth) -> Floats:
        """Give the `QUANTITIES`."""
        shares = truth.weights / truth.weights.sum()
        bias2, variance, noise = shares @ self.bias2, shares @ self.variance, shares @ truth.noise
        optimism, df = 2 * shares @ self.covariance, (self.covariance / truth.noise).sum()
        reducible = bias2 + variance
        return np.array([bias2, variance, reducible, noise, reducible + noise, optimism, df])


class _Decomposition(NamedTuple):
    fit: Fit
    truth: _Truth
    pointwise: _Pointwise
    se: Floats

    def by_row(self) -> pd.DataFrame:
        columns = {"truth": self.truth.means, **self.pointwise._asdict()}
        return pd.DataFrame(columns, index=self.fit.design.local.index)


def _quantity(name: str, description: str) -> Any:
    def read(self: BiasVariance) -> Any:
        if self.single:
            return float(self._totals[0][QUANTITIES.index(name)])
        return self.to_frame()[name]

    return property(read, doc=description)


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Plotted):
    """The result of `bias_variance`. For several fits, each quantity is a Series.

    Examples
    --------
    >>> from lmsel import bias_variance, datasets, lm
    >>> data = datasets.load("yesterday")
    >>> fits = {degree: lm(f"y.yesterday ~ poly(x, {degree})", data) for degree in range(1, 12)}
    >>> int(bias_variance(fits, "f", sigma=0.01).reducible.idxmin())
    5
    """

    _by_fit: Mapping[Hashable, _Decomposition]
    single: bool
    draws: int
    """The number of simulated responses, or 0 if every result is exact."""

    bias2 = _quantity("bias2", "The mean squared bias of the fitted means.")
    variance = _quantity("variance", "The mean variance of the fitted means.")
    reducible = _quantity("reducible", "The squared bias plus the variance.")
    irreducible = _quantity("irreducible", "The mean variance of the responses.")
    error = _quantity("error", "The expected squared error on new responses at the same rows.")
    optimism = _quantity("optimism", "The error less the training error: 2 mean cov(y, fitted).")
    df = _quantity("df", "The effective degrees of freedom: the sum of cov(y, fitted) / var(y).")

    @property
    def se(self) -> Any:
        """The Monte Carlo error of each quantity; zero where it is exact."""
        table = self._table([part.se for part in self._by_fit.values()])
        return table.iloc[0].rename("se") if self.single else table

    @property
    def pointwise(self) -> pd.DataFrame:
        """Each row's true mean, and the bias, variance and covariance with y of its fitted mean."""
        frames = {label: part.by_row() for label, part in self._by_fit.items()}
        return next(iter(frames.values())) if self.single else pd.concat(frames)

    @property
    def design(self) -> Design:
        return next(iter(self._by_fit.values())).fit.design

    @cached_property
    def _totals(self) -> list[Floats]:
        return [part.pointwise.totals(part.truth) for part in self._by_fit.values()]

    def _table(self, rows: list[Floats]) -> pd.DataFrame:
        return pd.DataFrame(np.array(rows), pd.Index(list(self._by_fit)), QUANTITIES)

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each fit. After a simulation, columns ending in ``_se`` follow."""
        table = self._table(self._totals)
        if not self.draws:
            return table
        errors = self._table([part.se for part in self._by_fit.values()]).drop(
            columns="irreducible"
        )
        return pd.concat([table, errors.add_suffix("_se")], axis=1)

    def _parts(self) -> Iterator[str | TextTable]:
        method = f"from {self.draws:,} simulated responses" if self.draws else "exact"
        yield f"Bias and variance at fixed predictors ({method})"
        table = self.to_frame()
        if self.single:
            table = pd.DataFrame({"value": table.iloc[0][list(QUANTITIES)]})
            table = table.assign(se=self.se) if self.draws else table
        yield TextTable.of(table)


def bias_variance(
    fit: Fit | Fits,
    truth: Any,
    *,
    sigma: float | None = None,
    draws: int = 500,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Decompose the squared error on new responses at the same rows, given the true means.

    Least squares on fixed terms has a closed form. For any other fit, responses are drawn from
    its family about the truth, and its whole procedure is run on each, any search included.

    Parameters
    ----------
    fit
        Any fit; or a list or dict of fits on the same rows, which all meet the same draws.
    truth
        The true mean of each row's response: a column's name, an expression or an array.
    sigma
        The standard deviation of the noise at weight 1; for a glm, the root of the dispersion. By
        default it is estimated from the responses' distances to the truth. Binomial and Poisson
        fits take none.
    draws
        How many responses to simulate.
    seed, n_jobs
        As for `cv_glm`.

    Returns
    -------
    BiasVariance

    Examples
    --------
    >>> from lmsel import bias_variance, datasets, lm
    >>> fit = lm("y.yesterday ~ poly(x, 5)", datasets.load("yesterday"))
    >>> parts = bias_variance(fit, "f", sigma=0.01)
    >>> round(parts.variance, 8), round(parts.optimism, 8), round(parts.df, 8)
    (2e-05, 4e-05, 6.0)
    """
    fits = labelled([fit] if isinstance(fit, Fit) else fit)
    fits = {label: one.as_searched for label, one in fits.items()}
    first, *others = fits.values()
    check_comparable([first, *others])
    if any(other.family.scale != first.family.scale for other in others):
        raise LmselError("The fits must share a family, since responses are drawn from it.")
    known, draws = _read_truth(first, truth, sigma), check_repeats("draws", draws, least=4)
    exact = {label: isinstance(one.procedure, LeastSquares) for label, one in fits.items()}
    simulates = not all(exact.values())
    batches = _batches(draws, seed) if simulates else []
    parts = {}
    with serial_blas, Progress("Simulation", len(fits)) as progress:
        for label, one in fits.items():
            if exact[label]:
                parts[label] = _exact(one, known)
            else:
                parts[label] = _simulated(one, known, batches, n_jobs)
            progress.advance()
    return BiasVariance(parts, isinstance(fit, Fit), draws if simulates else 0)


def _batches(draws: int, seed: Seed) -> list[tuple[int, int]]:
    """Give the seed and the size of each batch of draws."""
    sizes = [len(batch) for batch in np.array_split(range(draws), min(draws, _BATCHES))]
    return list(zip(draw_seeds(seed, len(sizes)), sizes, strict=True))


def _read_truth(fit: Fit, truth: Any, sigma: float | None) -> _Truth:
    design, family = fit.design, fit.family
    family.check_drawable()
    means = numeric_column(read_column(np.asarray(values_in_use(truth, "truth", design)), "truth"))
    if not (valid := family.is_valid(means)).all():
        (low, high), row = family.mean_range, design.local.name(valid.argmin())
        raise LmselError(
            f"truth must hold means of the response, strictly between {low:g} and {high:g}, but "
            f"is {means[valid.argmin()]:g} in {row}."
        )
    _, y, weights, _, _ = design.outcome
    # A count is one row whatever its weight, as in the likelihood and in the draws.
    spread = family.variance(means) / (1.0 if isinstance(family, Counts) else weights)
    if family.fixed_dispersion:
        if sigma is not None:
            raise LmselError(f"The mean of a {family.name} response sets its noise: omit sigma.")
        dispersion = 1.0
    elif sigma is not None:
        dispersion = check_number("sigma", sigma, 1e-150, ends=False) ** 2
    elif not (dispersion := float(np.mean((y - means) ** 2 / spread))):
        raise LmselError("The response equals the truth, so it shows no noise. Give sigma.")
    return _Truth(means, dispersion * spread, weights, dispersion)


def _exact(fit: Fit, truth: _Truth) -> _Decomposition:
    noiseless = fit.procedure(fit.design.with_response(truth.means))
    bias = -noiseless.design.per_row(noiseless.residual_function("response"))
    variance = truth.noise * fit.design.per_row(fit.leverage_function())
    pointwise = _Pointwise(bias, bias**2, variance, variance)
    return _Decomposition(fit, truth, pointwise, np.zeros(len(QUANTITIES)))


def _simulated(
    fit: Fit, truth: _Truth, batches: list[tuple[int, int]], n_jobs: int | None
) -> _Decomposition:
    """Simulate in batches. Leaving each out in turn gives the Monte Carlo errors (a jackknife)."""
    schedule = Schedule("Simulation", len(batches), n_jobs)
    sums = schedule.map(functools.partial(_batch_sums, fit, truth), batches)
    total, draws = sum(sums[1:], sums[0]), sum(size for _, size in batches)
    partial = [
        _from_sums(total - part, draws - size).totals(truth)
        for part, (_, size) in zip(sums, batches, strict=True)
    ]
    se = np.std(np.subtract(partial, partial[0]), axis=0) * math.sqrt(len(batches) - 1)
    return _Decomposition(fit, truth, _from_sums(total, draws), se)


def _batch_sums(fit: Fit, truth: _Truth, batch: tuple[int, int]) -> Floats:
    design, random = fit.design, np.random.default_rng(batch[0])
    sums = np.zeros((4, design.nobs))

    def draw(_: int) -> LocalSplit:
        y = fit.likelihood.simulate(truth.means, truth.weights, truth.dispersion, random)
        return LocalSplit(design.local.with_response(y), NO_ROWS)

    def add(refit: Fit, _: LocalSplit) -> None:
        miss, noise = refit.fitted.to_numpy() - truth.means, refit.design.outcome.y - truth.means
        sums[:] += miss, noise, miss * miss, miss * noise

    rerun, draws = functools.partial(fit.procedure.rerun, design), map(draw, range(batch[1]))
    resample(design, draws, rerun, add, Schedule("Draws"), "With a simulated response")
    return sums


def _from_sums(sums: Floats, draws: int) -> _Pointwise:
    bias, noise, squares, products = sums / draws
    variance = np.maximum(squares - bias**2, 0) * draws / (draws - 1)
    covariance = (products - bias * noise) * draws / (draws - 1)
    # The square of a simulated bias includes that bias's own Monte Carlo variance.
    return _Pointwise(bias, bias**2 - variance / draws, variance, covariance)


def bayes_rate(p: Any) -> float:
    """Give the least misclassification rate that any rule can have: the mean of min(p, 1 - p).

    Parameters
    ----------
    p
        The true probability of one of the two classes, for each row.

    Examples
    --------
    >>> from lmsel import bayes_rate
    >>> bayes_rate([0.25, 0.5, 1.0])
    0.25
    """
    try:
        chances = np.asarray(p, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise LmselError(f"p must hold probabilities: {error}.") from error
    if not chances.size or chances.ndim > 1:
        raise LmselError(f"p must be one probability for each row, not shape {chances.shape}.")
    losses = np.minimum(chances, 1 - chances)
    if not losses.min() >= 0:
        raise LmselError(f"p must lie between 0 and 1, but holds {chances[~(losses >= 0)][0]:g}.")
    return float(losses.mean())
