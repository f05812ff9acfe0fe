"""The result of every fitting and selection function."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from lmsel.display import Displayed, TextTable, abridged
from lmsel.errors import LmselError, counted
from lmsel.formula.design import Design
from lmsel.formula.values import check_cells
from lmsel.models.cautions import cautions
from lmsel.models.families import Family
from lmsel.models.likelihood import LogLik, log_likelihood
from lmsel.models.prediction import predict
from lmsel.models.procedure import Procedure, Refit
from lmsel.models.summary import Summary
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import invert, lengths
lazy from lmsel.assessment.path import Path
lazy from lmsel.plots import plot_fit

MAX_HAT_ROWS = 20_000
_MAX_LEVERAGE_ROUNDING = 1e-8


class Fit(Displayed):
    """A fitted model. It is immutable, owns its data, and computes each quantity on first use.

    Attributes
    ----------
    path : Path or None
        The candidates of the search that chose this fit.
    tuning : Path or None
        The validation error at each value of a tuned penalty or size.
    k : float or None
        The penalty per coefficient of a stepwise or subset search.
    lam : float or None
        The penalty of `lasso`, `ridge`, `elastic_net` or `bridge`.
    optimal, gap : bool, float or None
        Whether a subset search proved its optimum, and how much better another could be.
    converged, boundary : bool
        Whether the iterations converged, and whether to the edge of the valid means.

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> fit = lm("y ~ bmi + ltg", datasets.load("diabetes"))
    >>> fit.terms, fit.nobs, round(fit.r_squared, 3)
    (['bmi', 'ltg'], 442, 0.459)
    """

    design: Design
    estimator: Procedure
    """What fitted these terms, given that they were chosen."""
    procedure: Procedure
    """All that led to this fit, any search included."""

    path: Path | None = None
    tuning: Path | None = None
    k: float | None = None
    lam: float | None = None
    optimal: bool | None = None
    gap: float | None = None
    converged: bool = True
    boundary: bool = False
    iterations: int = 0
    needs_estimable_rows: bool = True
    """Whether a new row must keep the dependencies among the training columns."""
    is_glm: bool = True
    """Whether to follow R's conventions for `glm`, where they differ from those for `lm`."""

    def __init__(self, design: Design, estimator: Procedure) -> None:
        vars(self).update(design=design, estimator=estimator, procedure=estimator)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A fit is immutable. Use update() to get a changed one.")

    def chosen_by(self, procedure: Procedure, **findings: Any) -> Self:
        """Give this fit as the result of a search, with findings such as `path` and `k`."""
        chosen = copy.copy(self)
        vars(chosen).update(findings, procedure=procedure)
        return chosen

    def as_refit(self) -> Refit:
        return Refit(self.design, self.beta, self.family)

    # What each kind of fit supplies

    @property
    @abstractmethod
    def beta(self) -> Floats:
        """The coefficients as an array, with zero for aliased columns."""

    @property
    @abstractmethod
    def kept(self) -> Ints:
        """The columns that are not aliased."""

    @property
    @abstractmethod
    def covariance_root(self) -> Floats:
        """A matrix T over the kept columns, such that T T' is the unscaled covariance."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """The residual deviance; for least squares, the weighted sum of squared residuals."""

    @property
    @abstractmethod
    def null_deviance(self) -> float:
        """The deviance with only the intercept and offset."""

    # Description

    @property
    def family(self) -> Family:
        """The response's distribution and link."""
        return self.estimator.family

    @property
    def selected(self) -> bool:
        """Whether the data chose the terms or the penalty, so that p-values are naive."""
        return self.procedure is not self.estimator

    @property
    def formula(self) -> str:
        """The formula as text, with any ``.`` expanded."""
        return self.design.formula.text

    @property
    def label(self) -> str:
        """A name for the fit in a table of several."""
        return self.formula

    @property
    def terms(self) -> list[str]:
        """The labels of the terms, without the intercept."""
        return list(self.design.formula.labels)

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return self.design.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self.kept)

    @property
    def edf(self) -> float:
        """The degrees of freedom that criteria charge for: the rank, unless penalised."""
        return self.rank

    @property
    def df_residual(self) -> int:
        """The number of rows less the rank."""
        return self.nobs - self.rank

    # Estimates

    def by_column(self, values: Floats, name: str) -> pd.Series:
        """Label a new array of one value for each kept column, with NaN for the aliased ones."""
        if len(values) < self.design.width:
            values, estimable = np.full(self.design.width, np.nan), values
            values[self.kept] = estimable
        return pd.Series(values, index=self.design.names.view(), name=name, copy=False)

    @property
    def coef(self) -> pd.Series:
        """The coefficients, with NaN for aliased columns."""
        return self.by_column(self.beta[self.kept], "coef")

    @property
    def se(self) -> pd.Series:
        """The standard errors of the coefficients."""
        return self.by_column(lengths(self.covariance_root.T) * math.sqrt(self.dispersion), "se")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        return self.covariance_from(self.covariance_root * math.sqrt(self.dispersion))

    def covariance_from(self, root: Floats, middle: Floats | None = None) -> pd.DataFrame:
        """Give ``root @ middle @ root.T`` over the kept columns, and NaN for the aliased ones."""
        names = self.design.names
        check_cells(len(names), len(names))
        with np.errstate(all="ignore"):
            matrix = (root if middle is None else root @ middle) @ root.T
        variances = matrix.diagonal()
        if (lost := np.isinf(variances) | ((variances > 0) & (variances < 1e-315))).any():
            name = names[self.kept[lost.argmax()]]
            raise LmselError(f"The variance of {name} is out of a float's range. Rescale it.")
        spread = np.full((len(names), len(names)), np.nan)
        spread[np.ix_(self.kept, self.kept)] = matrix
        return pd.DataFrame(spread, index=names.view(), columns=names.view(), copy=False)

    @cached_property
    def dispersion(self) -> float:
        """1 for binomial and Poisson fits, else Pearson's statistic per residual degree."""
        if self.family.fixed_dispersion:
            return 1.0
        if self.df_residual <= 0:
            return math.nan
        if self.family.is_least_squares:
            return self.deviance / self.df_residual
        pearson = self.residual_function("pearson")
        return (
            self.design.total(lambda block: float((pearson(block) ** 2).sum())) / self.df_residual
        )

    @property
    def sigma(self) -> float:
        """The residual standard error: the root of the deviance per residual degree."""
        return math.sqrt(self.deviance / self.df_residual) if self.df_residual > 0 else math.nan

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that the terms explain."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else math.nan

    @property
    def adj_r_squared(self) -> float:
        """R squared, with each deviance divided by its degrees of freedom."""
        if self.df_residual <= 0:
            return math.nan
        return 1 - (1 - self.r_squared) * (self.nobs - self.design.intercept) / self.df_residual

    @cached_property
    def logLik(self) -> LogLik:
        """The log-likelihood: a float with `df` and `nobs`."""
        value = log_likelihood(self.design, self.family, self.beta, self.deviance, self.edf)
        return LogLik(value, self.edf + (not self.family.fixed_dispersion), self.nobs)

    # One value for each row

    def residual_function(self, type: str) -> Callable[[Block], Floats]:
        """Give the function from a block to its residuals of one type."""
        beta, family = self.beta, self.family
        return lambda block: family.residuals(type, block, block.X @ beta + block.offset)

    def whitening_function(self) -> Callable[[Block], Floats]:
        """Give the function from a block to its rows of Q, where the hat matrix is Q Q'."""
        beta, family, kept, root = self.beta, self.family, self.kept, self.covariance_root

        def whiten(block: Block) -> Floats:
            weights = block.weights
            if not family.is_least_squares:
                eta = block.X @ beta + block.offset
                weights = weights * family.information(eta, family.link.inverse(eta))
            X = block.X if len(kept) == len(beta) else block.X[:, kept]
            rows: Floats = X @ root
            return rows * np.sqrt(weights)[:, None] if (weights != 1).any() else rows

        return whiten

    def leverage_function(self) -> Callable[[Block], Floats]:
        """Give the function from a block to its leverages."""
        whiten = self.whitening_function()

        def leverages(block: Block) -> Floats:
            rows = whiten(block)
            values: Floats = np.einsum("ij,ij->i", rows, rows)
            if values.max(initial=0) > 1 - _MAX_LEVERAGE_ROUNDING:
                values[values > 1 - self._leverage_rounding] = 1
            return values

        return leverages

    @cached_property
    def _leverage_rounding(self) -> float:
        """How far rounding can take a leverage from 1, which grows with the columns' condition."""
        root = self.covariance_root
        condition = (lengths(root.T) * lengths(invert(root))).max()
        return min(1e-12 * float(condition), _MAX_LEVERAGE_ROUNDING)

    @property
    def fitted(self) -> pd.Series:
        """The fitted means."""
        beta, inverse = self.beta, self.family.link.inverse
        return self.design.series(lambda block: inverse(block.X @ beta + block.offset), "fitted")

    @property
    def residuals(self) -> pd.Series:
        """What R's ``residuals`` gives: response residuals, or deviance residuals for a glm."""
        type = "deviance" if self.is_glm else "response"
        return self.design.series(self.residual_function(type), "residuals")

    @property
    def leverages(self) -> pd.Series:
        """The diagonal of the hat matrix."""
        return self.design.series(self.leverage_function(), "leverages")

    def hat_matrix(self) -> pd.DataFrame:
        """Give the n by n hat matrix; with weights, its symmetric form.

        Examples
        --------
        >>> from lmsel import lm
        >>> lm("y ~ 1", {"y": [1, 3]}).hat_matrix().round(9).to_numpy().tolist()
        [[0.5, 0.5], [0.5, 0.5]]
        """
        if self.nobs > MAX_HAT_ROWS:
            raise LmselError(
                f"The hat matrix of {self.nobs:,} rows is past the limit of {MAX_HAT_ROWS:,}. Its "
                "diagonal is in fit.leverages."
            )
        rows, index = self.design.per_row(self.whitening_function()), self.design.sample.index
        return pd.DataFrame(rows @ rows.T, index=index, columns=index, copy=False)

    predict = predict

    # Display

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What a reader of this fit must know. The call that made it warned of each."""
        return tuple(cautions(self))

    def summary(self, **options: Any) -> Any:
        """Give the coefficient table and fit statistics, which print like R's."""
        return Summary(self, **options)

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the fit with matplotlib."""
        return plot_fit(self, *args, **options)

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table of `summary`."""
        table: pd.DataFrame = self.summary().to_frame()
        return table

    def _parts(self) -> Iterator[str | TextTable]:
        kind = f"glm, {self.family!r}" if self.is_glm else "lm"
        yield f"{abridged(self.formula)}  ({kind})"
        yield TextTable.of(self.coef.to_frame()) if self.design.width else "No coefficients."
        if not self.converged:
            yield "The fit did not converge."
        if self.optimal is False:
            yield "The search stopped before it proved that these terms are the best."
        yield from self._remarks()

    def _remarks(self) -> Iterator[str]:
        if incomplete := self.design.sample.incomplete:
            yield f"{counted(incomplete, 'incomplete row')} left out."
        yield from self.cautions
