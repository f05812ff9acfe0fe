"""A fit, and the procedure that made it. Each is defined by the other."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn, Protocol, Self

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.design.splits import Split
from lmsel.design.study import declare
from lmsel.display import Plotted, TextTable, abridged
from lmsel.errors import (
    LmselError,
    NotInMemory,
    check_choice,
    check_flag,
    check_optional,
    counted,
    warn,
)
from lmsel.formula.table import Table
from lmsel.formula.values import check_cells
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Likelihood, LogLik
from lmsel.models.criteria import CRITERIA, Baseline
from lmsel.models.estimate import Estimate, null_deviance
from lmsel.models.model import Aliasing, Model, PredictionOptions, Uncertainty
from lmsel.models.newton import Optimum, pearson_statistic
from lmsel.models.separation import Separation
from lmsel.models.significance import critical_value
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, fitted_at
from lmsel.numerics.clusters import Clusters
from lmsel.numerics.triangle import invert, lengths, settle_leverages

MAX_HAT_ROWS = 20_000


class Procedure(ABC):
    """An immutable recipe from rows to a fit. Resampling reruns it, and so validates all of it.

    It holds no training rows, and gives no advice: that is for the public call.
    """

    @abstractmethod
    def __call__(self, design: Design) -> Fit:
        """Fit on the design's rows. A search brings its own terms."""

    @property
    def stages(self) -> Iterable[Procedure]:
        """The procedures that this one runs."""
        return ()

    def widest(self, design: Design) -> Design:
        """Give the design with every term that the procedure might use."""
        for stage in self.stages:
            design = stage.widest(design)
        return design

    def validation_tables(self) -> Iterator[Table]:
        """Yield the data, beside the training rows, that steers it."""
        for stage in self.stages:
            yield from stage.validation_tables()

    def survives(self, changes: Set[str]) -> bool:
        """Tell whether it can be repeated once `update` has changed these of its arguments."""
        return all(stage.survives(changes) for stage in self.stages)

    def searches(self, design: Design) -> float:
        """Count, roughly, the plain stepwise searches whose work a run equals."""
        return sum(stage.searches(design) for stage in self.stages) or 1.0

    def linearised(self, old: Likelihood, new: Likelihood) -> Any:
        """Give the same recipe for the least-squares problem that approximates a likelihood."""
        twin = copy.copy(self)
        for name, stage in vars(self).items():
            if isinstance(stage, Procedure):
                vars(twin)[name] = stage.linearised(old, new)
        return twin

    def shortcut(self, design: Design, chosen: Design) -> Callable[[Floats], Floats] | None:
        """Give, if it can, the intervals of multiples of a shift that keep `chosen` chosen."""
        return None

    def overlaps(self, design: Design) -> bool:
        """Tell whether a rerun mostly runs without the interpreter's lock, so threads pay."""
        return False

    def rerun(self, design: Design, split: Split) -> Fit:
        """Fit a split's training rows, which alone teach the transforms and levels."""
        return self(design.with_rows(split.training()))

    def refit(self, fit: Fit, split: Split) -> Estimate:
        """Give the coefficients of `rerun`. A shortcut may start from the `fit` to all rows."""
        return self.rerun(fit.design, split).estimate


class Estimator(Procedure):
    """A procedure that fits the design's own terms, and chooses nothing."""

    likelihood: Likelihood
    as_glm: bool
    """Whether to follow R's conventions for `glm`, where they differ from those for `lm`."""


class ScoredModels(Protocol):
    """What a fit knows of a `Path`."""

    @property
    def table(self) -> pd.DataFrame: ...

    def model(self, row: Hashable) -> Fit: ...

    def best(self, criterion: str | None = None) -> Fit: ...

    def plot(self, *args: Any, **options: Any) -> Any: ...


class Search(NamedTuple):
    """All that led to a fit, and what was found on the way. `Fit` describes the findings."""

    procedure: Procedure
    path: ScoredModels | None = None
    tuning: ScoredModels | None = None
    k: float | None = None
    lam: float | None = None
    optimal: bool | None = None
    gap: float | None = None
    on_common_rows: Fit | None = None
    """The search's own result, if its terms were then fitted to more rows."""


def _from(part: str, name: str) -> Any:
    return property(attrgetter(f"{part}.{name}"))


def predict(
    fit: Fit,
    newdata: Any = None,
    *,
    type: str = "link",
    interval: str | None = None,
    level: float = 0.95,
    se_fit: bool = False,
    new_levels: str = "error",
    weights: Any = None,
    method: str | None = None,
) -> Any:
    """Predict new rows, or the rows of the fit.

    Parameters
    ----------
    fit
        The fit; as a method, this is ``fit.predict(newdata)``.
    newdata
        A frame with the predictors. A row with a missing value gives NaN.
    type
        ``"link"``, as in R, or ``"response"`` for means and probabilities. They differ only for a
        glm.
    interval
        ``"confidence"`` for the mean, or ``"prediction"`` for a new response of a Gaussian model.
        For a glm it is found on the link scale and then transformed.
    level
        The interval's coverage.
    se_fit
        Also give the standard error of each prediction.
    new_levels
        For a level that the fit never saw: ``"error"``, ``"nan"``, or ``"average"``, which gives
        the factor its training average.
    weights
        The new rows' weights, for the prediction intervals of a weighted fit: a number, one for
        each row, or a column's name. By default the fit's own column or expression.
    method
        After a search or under a penalty, intervals and errors account for it: a prediction
        interval by cross-validation, the others by simulation. ``"naive"`` ignores the search.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        A frame, with columns among `fit`, `lwr`, `upr` and `se_fit`, if more was asked for.
        For the rows of a Dask frame, it is the lazy Dask equivalent.

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> fit = lm("y ~ bmi", datasets.load("diabetes"))
    >>> fit.predict({"bmi": [20, 30]}, interval="confidence").round(1)
         fit    lwr    upr
    0   86.9   76.6   97.2
    1  189.2  181.7  196.8
    """
    check_fit(fit)
    check_choice("type", type, ("link", "response"))
    check_choice("new_levels", new_levels, ("error", "average", "nan"))
    interval = check_optional("interval", interval, ("confidence", "prediction"))
    if interval == "prediction" and not fit.likelihood.least_squares:
        raise LmselError(
            "Prediction intervals need normal errors and the identity link. For this model use "
            "interval='confidence', or simulate."
        )
    wanted = PredictionOptions(type, interval, level, check_flag("se_fit", se_fit), weights)
    model = fit.model
    if fit.is_adjusted(method) and (interval or se_fit):
        uncertainty = fit.adjusted_uncertainty(interval, level)
        model = replace(model, kept=fit.unpenalised.kept, uncertainty=uncertainty)
    elif interval or se_fit:
        uncertainty = fit.uncertainty
        fit.check_testable()
        critical_value(level, math.inf)
        model = replace(model, uncertainty=uncertainty)
    if newdata is not None:
        return model.predict(newdata, wanted, new_levels)
    if not (weights is None or np.isscalar(weights)):
        _ = fit.design.local  # an array cannot be shared out among parts
    return fit.chosen_design.mapped(partial(model.on_training_rows, wanted))


class Fit(Plotted):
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
    estimator: Estimator
    """What fitted these terms, given that they were chosen."""
    search: Search
    optimum: Optimum
    kept: Ints
    """The columns that are not aliased."""

    procedure: Procedure = _from("search", "procedure")
    path: ScoredModels | None = _from("search", "path")
    tuning: ScoredModels | None = _from("search", "tuning")
    k: float | None = _from("search", "k")
    lam: float | None = _from("search", "lam")
    optimal: bool | None = _from("search", "optimal")
    gap: float | None = _from("search", "gap")
    is_glm: bool = _from("estimator", "as_glm")
    beta: Floats = _from("optimum", "beta")
    likelihood: Likelihood = _from("optimum", "likelihood")
    family: Family = _from("optimum", "likelihood")
    """The response's distribution and link."""
    deviance: float = _from("optimum", "deviance")
    """The residual deviance; for least squares, the weighted sum of squared residuals."""
    converged: bool = _from("optimum", "converged")
    boundary: bool = _from("optimum", "boundary")
    iterations: int = _from("optimum", "iterations")

    def __init__(self, design: Design, estimator: Estimator, optimum: Optimum, kept: Ints) -> None:
        search = Search(estimator)
        vars(self).update(
            design=design, estimator=estimator, optimum=optimum, kept=kept, search=search
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A fit is immutable. Use update() to get a changed one.")

    def __getattr__(self, name: str) -> float:
        """Give what the likelihood reports, such as a negative binomial's `theta`."""
        if name not in dir(type(self)) and "optimum" in vars(self) and name in self.report:
            return self.report[name]
        value: float = super().__getattribute__(name)
        return value

    def chosen_by(self, procedure: Procedure, **findings: Any) -> Self:
        """Give this fit as the result of a search, with findings such as `path` and `k`."""
        chosen = object.__new__(type(self))
        findings = {"procedure": procedure, "on_common_rows": None} | findings
        vars(chosen).update(vars(self), search=self.search._replace(**findings))
        return chosen

    @property
    def as_searched(self) -> Fit:
        """The fit on the rows where its search compared models, and where it can be repeated.

        That is this fit, unless rows came back when the search left out a variable with gaps.
        """
        return self.search.on_common_rows or self

    def following(self, **study: Any) -> Self:
        """Give this fit with other `groups`, `time` or `folds`. None keeps what it has."""
        if (design := declare(self.design, **study)) is self.design:
            return self
        common = self.search.on_common_rows
        twin = self.chosen_by(self.procedure, on_common_rows=common and common.following(**study))
        vars(twin).update(design=design)
        vars(twin).pop("clusters", None)
        return twin

    # The terms that were chosen

    @property
    def chosen_design(self) -> Design:
        """The design of the terms that the fit uses. A lasso's own holds others too."""
        return self.design

    @property
    def chosen_columns(self) -> Ints:
        """Their columns in the fit's design."""
        return np.arange(self.design.width)

    @property
    def unpenalised(self) -> Fit:
        """Their fit by maximum likelihood."""
        return self

    @property
    def needs_adjusting(self) -> bool:
        """Whether the response chose or shrank the terms, which classical inference ignores."""
        return self.selected

    def is_adjusted(self, method: object) -> bool:
        """Read a call's `method`: whether its results must account for a search."""
        return (
            check_optional("method", method, ("selective", "naive")) != "naive"
            and self.needs_adjusting
        )

    # What each kind of fit supplies

    @abstractmethod
    def adjusted_uncertainty(self, interval: str | None, level: float) -> Uncertainty:
        """Give the errors of predictions, with the search accounted for."""

    @property
    @abstractmethod
    def covariance_root(self) -> Floats:
        """A matrix T over the kept columns, such that T T' is the unscaled covariance."""

    @abstractmethod
    def summary(self, **options: Any) -> Any:
        """Give the coefficient table and fit statistics, which print like R's."""

    @property
    def separation(self) -> Separation | None:
        """The directions, if there are any, in which the estimates run off to infinity."""
        return None

    def _cautions(self) -> Iterator[str]:
        design = self.design
        # One block nearly always shows that the response varies, and spares a pass.
        may_be_constant = self.likelihood.least_squares or not np.ptp(design.first_block.y)
        if design.intercept and self.nobs > 1 and may_be_constant and self.null_deviance == 0:
            yield "The response is constant, so there is nothing to explain, and no R squared."
        elif self.separation:
            yield self.separation.description
        if self.boundary and self.converged:
            yield (
                f"The optimum lies on the boundary of the means that {self.likelihood!r} allows, "
                "so there are no standard errors or Wald tests. Use confint and drop1."
            )
        if not self.likelihood.least_squares:
            yield from self.likelihood.cautions(design.with_terms(()))

    # Description

    @cached_property
    def model(self) -> Model:
        """All that predicts, without the training rows."""
        aliasing = None
        if len(self.kept) < self.design.width:
            triangle = self.design.triangle
            typical = triangle.norms[:-1] / math.sqrt(self.nobs)
            aliasing = Aliasing(triangle.aliased, triangle.multiples, typical)
        return Model(self.design.schema, self.family, self.beta, self.kept, aliasing)

    @property
    def estimate(self) -> Estimate:
        separated = self.optimum.flat and bool(self.likelihood.unreachable)
        return Estimate(self.design, self.beta, [self.likelihood], separated)

    @cached_property
    def report(self) -> dict[str, float]:
        return self.likelihood.report(fitted_at(self.design, self.beta))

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

    @property
    def reference_df(self) -> float:
        """The degrees of freedom of t statistics: infinite if the dispersion is known."""
        return math.inf if self.likelihood.fixed_dispersion else self.df_residual

    def check_testable(self) -> None:
        """Refuse tests and intervals where nothing is left to estimate the noise from."""
        if self.reference_df <= 0:
            raise LmselError(
                f"The fit has as many coefficients as rows ({self.nobs}), so it interpolates. "
                "With nothing left to estimate the noise from, tests and AIC have no meaning."
            )

    @property
    def exactness(self) -> list[str]:
        """The caution, if it applies, that the noise is estimated from rounding errors alone."""
        if 0 < self.reference_df < math.inf and self.deviance <= 1e-20 * self.null_deviance:
            return [
                "The fit is exact but for rounding, so its tests and diagnostics have no meaning."
            ]
        return []

    # Estimates

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and offset."""
        return null_deviance(self.design, self.likelihood)

    @property
    def has_errors(self) -> Bools:
        """Which kept columns have a standard error. The `cautions` say why others have none."""
        usable = np.full(len(self.kept), not self.boundary)
        return usable & ~self.separation.diverging if self.separation else usable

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
        errors = lengths(self.covariance_root.T) * math.sqrt(self.dispersion)
        return self.by_column(np.where(self.has_errors, errors, np.nan), "se")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        root = self.covariance_root * math.sqrt(self.dispersion)
        return self.covariance_from(np.where(self.has_errors[:, None], root, np.nan))

    @property
    def uncertainty(self) -> Uncertainty:
        """What gives predictions their standard errors."""
        root = self.covariance_root * math.sqrt(self.dispersion)
        return Uncertainty(root, self.dispersion, self.reference_df)

    @cached_property
    def clusters(self) -> Clusters | None:
        """The sums behind clustered standard errors, if the fit has groups."""
        design, groups = self.design, self.design.rows.outcome.groups
        if groups is None:
            return None
        try:
            groups = groups[design.local.positions]
        except NotInMemory as error:
            raise NotInMemory(
                "Clustered standard errors need the rows in memory. Fit frame.compute() instead."
            ) from error
        if not np.ptp(groups):
            raise LmselError(
                "Clustered standard errors need at least two groups, but there is one."
            )
        rows = design.per_row(self.whitening_function())
        is_linear = self.likelihood.least_squares and design.rows.outcome.curvature is None
        weights = design.outcome.weights if is_linear else np.ones(1)
        return Clusters(rows, design.per_row(self.residual_function("pearson")), weights, groups)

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
        return 1.0 if self.likelihood.fixed_dispersion else self.pearson_dispersion

    @cached_property
    def pearson_dispersion(self) -> float:
        if self.df_residual <= 0:
            return math.nan
        if self.likelihood.least_squares:
            return self.deviance / self.df_residual
        return pearson_statistic(self.design, self.optimum) / self.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error: the root of the dispersion."""
        return math.sqrt(self.dispersion)

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that the terms explain."""
        return float(CRITERIA["R2"](self.baseline(), self.deviance, self.edf))

    @property
    def adj_r_squared(self) -> float:
        """R squared, with each deviance divided by its degrees of freedom."""
        return float(CRITERIA["adjR2"](self.baseline(), self.deviance, self.edf))

    @cached_property
    def logLik(self) -> LogLik:
        """The log-likelihood: a float with `df` and `nobs`."""
        likelihood, loss = self.likelihood, self.optimum.loss
        likelihood.check_proper()
        self.check_testable()
        is_unbounded = loss <= 0 and not likelihood.fixed_dispersion
        value = math.inf if is_unbounded else likelihood.log_likelihood(self.design, loss)
        return LogLik(value, self.edf + likelihood.nuisance_df, self.nobs)

    def baseline(self, largest: Fit | None = None, **settings: Any) -> Baseline:
        """Give what criteria need to score this fit, among others of which one is the `largest`."""
        return Baseline(
            self.design, self.likelihood, lambda: largest or self, lambda: self, **settings
        )

    def score(self, name: str, largest: Fit | None = None, **settings: Any) -> float:
        """Give one of the `CRITERIA`."""
        criterion, base = CRITERIA[name], self.baseline(largest, **settings)
        if criterion.by_chat:
            base.plain.likelihood.check_proper()
            return float(criterion(base, self.optimum.loss, self.edf))
        value = -2 * self.logLik if criterion.by_likelihood else self.deviance
        return float(criterion.formula(base, value, self.edf))

    # One value for each row

    def residual_function(self, type: str) -> Callable[[Block], Floats]:
        """Give the function from a block to its residuals of one type."""
        beta, likelihood = self.beta, self.likelihood
        return lambda block: likelihood.residuals(type, block, block.eta(beta))

    def whitening_function(self) -> Callable[[Block], Floats]:
        """Give the function from a block to its rows of Q, where the hat matrix is Q Q'."""
        beta, likelihood, kept, root = self.beta, self.likelihood, self.kept, self.covariance_root

        def whiten(block: Block) -> Floats:
            weights = block.weights
            if not likelihood.least_squares:
                weights = weights * likelihood.information(block.eta(beta))
            rows: Floats = block.X.select(kept).dense @ root
            return rows * np.sqrt(weights)[:, None] if (weights != 1).any() else rows

        return whiten

    def leverage_function(self) -> Callable[[Block], Floats]:
        """Give the function from a block to its leverages."""
        whiten = self.whitening_function()

        def leverages(block: Block) -> Floats:
            rows = whiten(block)
            return settle_leverages(np.einsum("ij,ij->i", rows, rows), lambda: self._condition)

        return leverages

    @cached_property
    def _condition(self) -> float:
        root = self.covariance_root
        return float((lengths(root.T) * lengths(invert(root))).max())

    @property
    def fitted(self) -> pd.Series:
        """The fitted means."""
        beta, likelihood = self.beta, self.likelihood
        return self.design.series(lambda block: likelihood.mean(block.eta(beta)), "fitted")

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
        rows, index = self.design.per_row(self.whitening_function()), self.design.local.index
        return pd.DataFrame(rows @ rows.T, index=index, columns=index, copy=False)

    predict = predict

    # Display

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What a reader of this fit must know. The call that made it warned of each."""
        return tuple(self._cautions())

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table of `summary`."""
        table: pd.DataFrame = self.summary().to_frame()
        return table

    def _parts(self) -> Iterator[str | TextTable]:
        kind = f"glm, {self.likelihood!r}" if self.is_glm else "lm"
        yield f"{abridged(self.formula)}  ({kind})"
        yield TextTable.of(self.coef.to_frame()) if self.design.width else "No coefficients."
        if not self.converged:
            yield "The fit did not converge."
        if self.optimal is False:
            yield "The search stopped before it proved that these terms are the best."
        yield from self._remarks()

    def _remarks(self) -> Iterator[str]:
        if incomplete := self.design.rows.incomplete:
            yield f"{counted(incomplete, 'incomplete row')} left out."
        yield from self.regained_rows
        yield from self.cautions

    @property
    def regained_rows(self) -> list[str]:
        """The remark, if it applies, that the fit has more rows than its search had."""
        if self.as_searched is self:
            return []
        return [
            f"The search compared models on {counted(self.as_searched.nobs, 'complete row')}. "
            f"This fit uses all {self.nobs:,} that its own terms allow."
        ]


def check_fit(fit: object) -> Fit:
    """Refuse anything but a fit."""
    if not isinstance(fit, Fit):
        hint = " Look at its .table, or take a fit with .best() or .model(row)."
        raise LmselError(
            f"A fit is needed, such as lm or glm gives, not a {type(fit).__name__}."
            + hint * hasattr(type(fit), "best")
        )
    return fit


def with_warnings[F: Fit](fit: F) -> F:
    """Warn of each of the fit's cautions, and give it back."""
    for caution in fit.cautions:
        warn(caution)
    return fit
