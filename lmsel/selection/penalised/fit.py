"""A fit at one value of a penalty."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from lmsel.display import Displayed, TextTable, abridged
from lmsel.errors import LmselError, counted
from lmsel.formula.design import Design
from lmsel.models.cautions import cautions
from lmsel.models.fit import Fit
from lmsel.models.generalised import estimator_for, null_deviance
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.threads import serial_blas
from lmsel.selection.penalised.problem import Problem
lazy from lmsel.selection.penalised.search import Penalised


class Point(NamedTuple):
    """The solution at one λ. `edf` is None until someone asks for it."""

    theta: Floats
    beta: Floats
    deviance: float
    converged: bool
    edf: float | None = None


def nonzero_terms(design: Design, beta: Floats) -> Bools:
    """Tell which terms have a coefficient that is not zero, along the last axis."""
    counts = np.cumsum(np.insert(beta != 0, 0, False, axis=-1), axis=-1)
    return np.asarray(np.diff(counts[..., design.layout.edges]) > 0)


class PenalisedFit(Fit):
    """The result of `lasso`, `ridge`, `elastic_net` and `bridge`.

    `coef` and `formula` cover every term offered, and `terms` only those that the penalty kept.

    Attributes
    ----------
    lam : float
        The penalty, given or chosen.
    optimal : bool
        Whether the fit is the global optimum. A bridge with q below 1 gives a local one.
    """

    estimator: Penalised
    lam: float
    _point: Point
    needs_estimable_rows = False

    def __init__(self, design: Design, estimator: Penalised, point: Point) -> None:
        super().__init__(design, estimator)
        vars(self).update(
            _point=point,
            lam=estimator.lam,
            is_glm=not self.family.is_least_squares,
            converged=point.converged,
            optimal=point.converged and estimator.shrinkage.q >= 1,
        )

    @property
    def beta(self) -> Floats:
        return self._point.beta

    @property
    def kept(self) -> Ints:
        return np.arange(self.design.width)

    @property
    def deviance(self) -> float:
        return self._point.deviance

    @cached_property
    def null_deviance(self) -> float:
        if self.is_glm:
            return null_deviance(self.design, self.family)
        return estimator_for(self.family)(self.design.with_terms(())).deviance

    @property
    def label(self) -> str:
        return f"{self.estimator.shrinkage.name}: {self.formula}"

    @property
    def terms(self) -> list[str]:
        """The labels of the terms with a coefficient that is not zero."""
        labels = self.design.formula.labels
        return [labels[t] for t in np.flatnonzero(nonzero_terms(self.design, self.beta))]

    @property
    def rank(self) -> int:
        """The number of coefficients that are not zero."""
        return int(np.count_nonzero(self.beta))

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom, the intercept included."""
        if self._point.edf is not None:
            return self._point.edf
        with serial_blas:
            problem = Problem(self.estimator.shrinkage, self.design)
            return float(
                problem.degrees_of_freedom(self._point.theta[None], np.array([self.lam]))[0]
            )

    @property
    def df_residual(self) -> float:  # type: ignore[override]
        """The number of rows less the effective degrees of freedom."""
        return self.nobs - self.edf

    @property
    def covariance_root(self) -> NoReturn:
        raise LmselError(
            f"The {self.estimator.shrinkage.name} penalty biases the coefficients towards zero, "
            "so standard errors, tests and intervals would not hold. Use confirm(fit, newdata) "
            "for inference on fresh rows, or stability(fit) to see how firm the choice is."
        )

    @cached_property
    def _hat_root(self) -> Floats:
        shrinkage = self.estimator.shrinkage
        if not shrinkage.is_linear:
            raise LmselError(
                f"The fitted values of this {shrinkage.name} fit are not linear in the response, "
                "so it has no hat matrix, leverages or closed-form leave-one-out. Use cv_glm."
            )
        with serial_blas:
            return Problem(shrinkage, self.design).hat_root(self.lam)

    _leverage_rounding = 1e-12  # there is no covariance to read a condition from

    def whitening_function(self) -> Callable[[Block], Floats]:
        root = self._hat_root
        return lambda block: block.X @ root * np.sqrt(block.weights)[:, None]

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What a reader of this fit must know. The call that made it warned of each."""
        design, found = self.design, list(cautions(self))
        factors = self.estimator.shrinkage.factors
        if self.lam and all(factors.values()):
            return tuple(found)
        free = design.with_terms(
            t for t in design.formula.terms if not self.lam * factors.get(t, 1)
        )
        if free.width > design.nobs:
            found.append(
                f"{free.width:,} columns have no penalty, but there are only "
                f"{counted(design.nobs, 'row')}, so the coefficients are not determined."
            )
        elif self.is_glm and estimator_for(self.family)(free).as_refit().separated:
            found.append(
                "The terms without a penalty separate the responses, so their coefficients have "
                "no finite optimum. Give them a penalty."
            )
        return tuple(found)

    @property
    def heading(self) -> str:
        """The model and its penalty."""
        shrinkage = self.estimator.shrinkage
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

    def summary(self, **options: Any) -> PenalisedSummary:
        """Give the coefficients and the fit's statistics, with no p-values."""
        if options:
            _ = self.covariance_root
        return PenalisedSummary(self)

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.heading
        yield _nonzero(self.coef.to_frame())
        yield from self._remarks()


class PenalisedSummary(Displayed):
    """The summary of a penalised fit. `coefficients` has a row for every column."""

    def __init__(self, fit: PenalisedFit) -> None:
        self.fit = fit
        self.coefficients = fit.coef.to_frame("Estimate")

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table."""
        return self.coefficients.copy()

    def _parts(self) -> Iterator[str | TextTable]:
        fit, sample = self.fit, self.fit.design.sample
        yield fit.heading
        if sample.outcome.classes:
            yield f"Models the probability of {sample.outcome.classes[1]!r}."
        yield _nonzero(self.coefficients)
        dropped = f" ({sample.incomplete:,} more were incomplete)" if sample.incomplete else ""
        lines = [
            f"Terms kept: {len(fit.terms):,} of {len(fit.design.formula.terms):,}",
            f"Effective degrees of freedom: {fit.edf:.4g}, on {counted(fit.nobs, 'row')}{dropped}",
            f"Deviance: {fit.deviance:.6g}, share explained: {fit.r_squared:.4g}",
        ]
        if fit.tuning is not None:
            row = fit.tuning.table.set_index("lam").loc[[fit.lam]].iloc[0]
            lines.append(
                f"Tuning error: {row['error']:.6g} (standard error {row['se']:.3g}). "
                "It chose lam, so it runs low: see cv_glm."
            )
        yield "\n".join(lines)
        yield "Shrunken estimates have no valid p-values: see confirm."
        yield from fit.cautions


def _nonzero(table: pd.DataFrame) -> str | TextTable:
    shown = table[table.iloc[:, 0] != 0]
    title = "Coefficients that are not zero:" if len(shown) < len(table) else "Coefficients:"
    return TextTable.of(shown, title=title) if len(shown) else "Every coefficient is zero."
