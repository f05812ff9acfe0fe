"""A fit at one value of a penalty."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.display import Displayed, TextTable, abridged
from lmsel.errors import LmselError, counted
from lmsel.models.estimate import null_deviance
from lmsel.models.estimators import estimator_for
from lmsel.models.fit import Estimator, Fit, Search
from lmsel.models.model import Model, Uncertainty
from lmsel.models.newton import Optimum
from lmsel.models.selective.adjustment import ADJUSTED, adjusted_p_values, adjustment
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.threads import serial_blas
from lmsel.selection.penalised.problem import PenalisedProblem, Shrinkage


def nonzero_terms(design: Design, beta: Floats) -> Bools:
    """Tell which terms have a coefficient that is not zero, along the last axis."""
    counts = np.cumsum(np.insert(beta != 0, 0, False, axis=-1), axis=-1)
    return np.asarray(np.diff(counts[..., design.layout.edges]) > 0)


class PenalisedFit(Fit):
    """The result of `lasso`, `ridge`, `elastic_net` and `bridge`.

    `coef` and `formula` cover every term offered, and `terms` only those that the penalty kept.
    If a tuned penalty drops a variable with gaps, the terms that it kept are fitted at that
    penalty to all the rows that they allow, and `formula` has only those.

    Attributes
    ----------
    lam : float
        The penalty, given or chosen.
    optimal : bool
        Whether the fit is the global optimum. A bridge with q below 1 gives a local one.
    """

    shrinkage: Shrinkage
    lam: float
    _theta: Floats
    needs_adjusting = True
    _condition = 1.0  # there is no covariance to read one from

    def __init__(
        self,
        design: Design,
        estimator: Estimator,
        shrinkage: Shrinkage,
        lam: float,
        theta: Floats,
        optimum: Optimum,
    ) -> None:
        super().__init__(design, estimator, optimum, np.arange(design.width))
        search = Search(estimator, lam=lam, optimal=optimum.converged and shrinkage.q >= 1)
        vars(self).update(shrinkage=shrinkage, _theta=theta, search=search)

    @cached_property
    def chosen_design(self) -> Design:
        return self.design.keeping(nonzero_terms(self.design, self.beta))

    @cached_property
    def chosen_columns(self) -> Ints:
        used = [True, *nonzero_terms(self.design, self.beta)]
        return np.flatnonzero(np.repeat(used, np.diff([0, *self.design.layout.edges])))

    @cached_property
    def unpenalised(self) -> Fit:
        return estimator_for(self.likelihood, as_glm=self.is_glm)(self.chosen_design)

    @cached_property
    def model(self) -> Model:
        """All that predicts: the terms that the penalty kept, coded as they were fitted."""
        beta = self.beta[self.chosen_columns]
        return Model(self.chosen_design.schema, self.family, beta, np.arange(len(beta)))

    def adjusted_uncertainty(self, interval: str | None, level: float) -> Uncertainty:
        return adjustment(self).uncertainty(interval, level)

    @cached_property
    def null_deviance(self) -> float:
        return null_deviance(self.design.with_terms(()), self.likelihood)  # spares a wide factor

    @property
    def label(self) -> str:
        return f"{self.shrinkage.name}: {self.formula}"

    @property
    def terms(self) -> list[str]:
        """The labels of the terms with a coefficient that is not zero."""
        labels = self.design.formula.labels
        return [labels[t] for t in np.flatnonzero(nonzero_terms(self.design, self.beta))]

    @property
    def coef(self) -> pd.Series:
        """The coefficients of all the columns offered."""
        own, offered = super().coef, self.as_searched.design.names
        if self.as_searched is self:
            return own
        return own.reindex(offered.union(own.index, sort=False), fill_value=0.0)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not zero."""
        return int(np.count_nonzero(self.beta))

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom, the intercept included."""
        with serial_blas:
            problem, lam = PenalisedProblem(self.shrinkage, self.design), np.array([self.lam])
            return float(problem.degrees_of_freedom(self._theta[None], lam, [self.optimum])[0])

    @property
    def df_residual(self) -> float:  # type: ignore[override]
        """The number of rows less the effective degrees of freedom."""
        return self.nobs - self.edf

    @property
    def covariance_root(self) -> NoReturn:
        raise LmselError(
            f"The {self.shrinkage.name} penalty biases the coefficients towards zero, "
            "so they have no standard errors or naive tests. confint(fit) gives selective "
            "intervals, and confirm(fit, newdata) ordinary ones from fresh rows."
        )

    @cached_property
    def _hat_root(self) -> Floats:
        shrinkage = self.shrinkage
        if not shrinkage.is_linear:
            raise LmselError(
                f"The fitted values of this {shrinkage.name} fit are not linear in the response, "
                "so it has no hat matrix, leverages or closed-form leave-one-out. Use cv_glm."
            )
        with serial_blas:
            return PenalisedProblem(shrinkage, self.design).hat_root(self.lam)

    def whitening_function(self) -> Callable[[Block], Floats]:
        root = self._hat_root
        return lambda block: block.X.dense @ root * np.sqrt(block.weights)[:, None]

    def _cautions(self) -> Iterator[str]:
        yield from super()._cautions()
        design, factors = self.design, self.shrinkage.factors
        if self.lam and all(factors.values()):
            return
        free = design.with_terms(
            t for t in design.formula.terms if not self.lam * factors.get(t, 1)
        )
        if free.width > design.nobs:
            yield (
                f"{free.width:,} columns have no penalty, but there are only "
                f"{counted(design.nobs, 'row')}, so the coefficients are not determined."
            )
        elif (
            self.likelihood.unreachable and estimator_for(self.likelihood)(free).estimate.separated
        ):
            yield (
                "The terms without a penalty separate the responses, so their coefficients have "
                "no finite optimum. Give them a penalty."
            )

    @property
    def heading(self) -> str:
        """The model and its penalty."""
        shrinkage = self.shrinkage
        origin = "chosen from the data" if self.selected else "as given"
        lines = [
            abridged(self.formula),
            f"{shrinkage.name}, {self.family!r}, lam = {self.lam:.4g} ({origin})",
        ]
        if shrinkage.q < 1:
            lines.append("This is a local optimum, as the penalty is not convex for q below 1.")
        if not self.converged:
            lines.append("The solver did not converge.")
        return "\n".join(lines)

    def summary(self, *, adjust: bool | None = None, **options: Any) -> PenalisedSummary:
        """Give the coefficients and the fit's statistics. `adjust` is as for other fits."""
        if options:
            _ = self.covariance_root
        return PenalisedSummary(self, adjust)

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.heading
        yield _nonzero(self.coef.to_frame())
        yield from self._remarks()


class PenalisedSummary(Displayed):
    """The summary of a penalised fit. `coefficients` has a row for every column."""

    def __init__(self, fit: PenalisedFit, adjust: bool | None) -> None:
        self.fit = fit
        self.coefficients = fit.coef.to_frame("Estimate")
        adjusted, self._note = adjusted_p_values(fit, adjust, None)
        if adjusted is not None:
            self.coefficients[ADJUSTED] = adjusted

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table."""
        return self.coefficients.copy()

    def _parts(self) -> Iterator[str | TextTable]:
        fit, rows = self.fit, self.fit.design.rows
        yield fit.heading
        if rows.outcome.classes:
            yield f"Models the probability of {rows.outcome.classes[1]!r}."
        yield _nonzero(self.coefficients)
        dropped = f" ({rows.incomplete:,} more were incomplete)" if rows.incomplete else ""
        lines = [
            f"Terms kept: {len(fit.terms):,} of {len(fit.as_searched.design.formula.terms):,}",
            f"Effective degrees of freedom: {fit.edf:.4g}, on {counted(fit.nobs, 'row')}{dropped}",
            f"Deviance: {fit.deviance:.6g}, share explained: {fit.r_squared:.4g}",
        ]
        lines += (f"{name}: {value:.5g}" for name, value in fit.report.items())
        if fit.tuning is not None:
            row = fit.tuning.table.set_index("lam").loc[[fit.lam]].iloc[0]
            lines.append(
                f"Tuning error: {row['error']:.6g} (standard error {row['se']:.3g}). "
                "It chose lam, so it runs low: see cv_glm."
            )
        yield "\n".join(lines)
        yield self._note
        yield from fit.regained_rows
        yield from fit.cautions


def _nonzero(table: pd.DataFrame) -> str | TextTable:
    shown = table[table.iloc[:, 0] != 0]
    title = "Coefficients that are not zero:" if len(shown) < len(table) else "Coefficients:"
    return TextTable.of(shown, title=title) if len(shown) else "Every coefficient is zero."
