"""A search as a least-squares problem, which is cheap to repeat on other responses.

Any other likelihood is replaced by its quadratic approximation at the chosen model, after Taylor
and Tibshirani (2018).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lmsel.design.design import Design
from lmsel.design.folds import read_folds
from lmsel.design.outcome import Outcome
from lmsel.design.resampling import resample
from lmsel.design.splits import LocalSplit
from lmsel.errors import LmselError, NotInMemory
from lmsel.likelihoods.families import Gaussian
from lmsel.likelihoods.likelihood import Likelihood, Observations
from lmsel.models.fit import Fit, Procedure
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.triangle import Triangle
from lmsel.schedule import Schedule

SEED = 0
_FOLDS = 10
LEAST_DF = 5
"""The residual degrees of freedom that the widest model needs, to speak for the noise."""


class UnitGaussian(Gaussian):
    """Normal errors of known variance, as a working response has under a fixed dispersion."""

    fixed_dispersion = discrete = True

    def misfit(self, rows: Observations, loss: Any) -> Floats:
        return np.asarray(loss)

    def log_likelihood(self, rows: Observations, loss: float) -> float:
        return -loss / 2


class ScaledGaussian(Gaussian):
    """The same for overdispersed counts, whose dispersion QAIC divides by."""

    fixed_dispersion, discrete = False, True

    @property
    def plain(self) -> Likelihood:
        return UnitGaussian(self.link)


def cannot_adjust(reason: str) -> LmselError:
    """Give the error for a result that no valid method gives."""
    return LmselError(
        f"This cannot be adjusted for the search, because {reason}. confirm(fit, newdata) gives "
        "valid results from rows that the search never saw; "
        "method='naive', or for a criterion reselect=False, ignores the search."
    )


def check_alike(own: Likelihood, approximated: Likelihood) -> None:
    """Refuse a stage of a search whose likelihood is not the one that was approximated."""
    probe = np.linspace(0.1, 0.9, 3)
    if own.scale != approximated.scale or not np.array_equal(
        own.mean(probe), approximated.mean(probe)
    ):
        raise cannot_adjust("it chose among families or links")


class LinearSearch:
    """A fit's `procedure` and `design`, with the `chosen` terms refitted to the working response.

    A larger `model` takes the place of those terms, where a test concerns what they leave out.
    The approximation is made at the `null` fit, if one is given.
    """

    def __init__(self, fit: Fit, model: Fit | None = None, null: Fit | None = None) -> None:
        try:
            searched = fit.as_searched.design.with_rows(fit.as_searched.design.local)
        except NotInMemory as error:
            raise cannot_adjust("that repeats the search many times on rows in memory") from error
        self.fit, plain = fit, model or fit.unpenalised
        self.procedure = fit.procedure
        self._estimator: Procedure = plain.estimator
        self.design, self.chosen = searched, plain
        if not (likelihood := plain.likelihood).least_squares:
            centre = null or plain
            if centre.separation or centre.boundary or not centre.converged:
                raise cannot_adjust("the chosen terms have no finite estimates inside their range")
            if any(fit.procedure.validation_tables()):
                raise cannot_adjust("a glm was tuned or chosen on other data")
            estimated = ScaledGaussian if likelihood.discrete else Gaussian
            linear = (UnitGaussian if likelihood.fixed_dispersion else estimated)("identity")
            self.procedure = fit.procedure.linearised(likelihood, linear)
            self._estimator = plain.estimator.linearised(likelihood, linear)
            outcome = _working_outcome(centre)
            self.design = searched.with_rows(replace(searched.local, outcome=outcome, pieces=()))
            rows = replace(plain.design.local, outcome=outcome, pieces=())
            self.chosen = self._estimator(plain.design.with_rows(rows))
        self.widest = self.procedure.widest(self.design).joined(plain.design.formula)

    @cached_property
    def full(self) -> Fit | None:
        """The fit of every term on offer, which no choice has biased, if it has rows to spare."""
        if self.widest.width > 2 * self.widest.nobs:
            return None
        fit = self._estimator(self.widest)
        return fit if fit.df_residual >= LEAST_DF else None

    @cached_property
    def groups(self) -> Ints | None:
        groups = self.design.rows.outcome.groups
        return None if groups is None else groups[self.design.local.positions]

    @cached_property
    def splits(self) -> list[LocalSplit]:
        """Folds that follow the study design."""
        design = self.design
        units = design.nobs if self.groups is None else len(np.unique(self.groups))
        scheme = read_folds(design.rows, design, K=min(_FOLDS, units), seed=SEED)
        return list(scheme.splits(design)[0])

    @cached_property
    def held_out_errors(self) -> Floats:
        """Each row's weighted error when the procedure ran without it; NaN if it never did."""
        design, (_, y, weights, _, _) = self.design, self.design.outcome
        errors = np.full(design.nobs, np.nan)

        def record(refit: Fit, split: LocalSplit) -> None:
            errors[split.test] = y[split.test] - refit.estimate.predict(design, split.test)

        rerun, splits = partial(self.procedure.rerun, design), self.splits
        resample(design, splits, rerun, record, Schedule("Cross-validation", len(splits)))
        return np.asarray(errors * np.sqrt(weights))

    @cached_property
    def dispersion(self) -> float:
        """That of the full model. Without one, the error of prediction, which errs high."""
        if self.chosen.likelihood.fixed_dispersion:
            return 1.0
        return self.full.dispersion if self.full else float(np.nanmean(self.held_out_errors**2))

    def refit(self, design: Design) -> Fit:
        """Fit some terms without a search or a penalty."""
        return self._estimator(design)

    def rerun(self, design: Design) -> Fit:
        """Repeat the search."""
        try:
            return self.procedure(design)
        except LmselError as error:
            raise cannot_adjust(f"it fails on a changed response ({error})") from error

    def along(self, shift: Floats) -> Callable[[float], Design]:
        """Give the designs whose response has moved by multiples of a shift in the coefficients."""
        own = self.chosen.design.with_rows(self.design.rows)
        move, y = own.per_row(lambda block: block.X.matvec(shift)), self.design.outcome.y
        columns = self.widest.layout.find(own.layout) if self.full else None

        def moved(multiple: float) -> Design:
            design = self.design.with_response(y + multiple * move)
            if columns is not None:  # only the triangle's last column changes
                R = self.widest.triangle.R.copy()
                R[:, -1] += R[:, columns] @ (multiple * shift)
                design.rows.factored.append((self.widest.layout, Triangle(R, design.nobs)))
            return design

        return moved


def _working_outcome(fit: Fit) -> Outcome:
    rows, eta = fit.design.local, fit.design.per_row(lambda block: block.eta(fit.beta))
    working = fit.likelihood.working(fit.design.outcome, eta)
    y, weights, curvature = np.ones((3, fit.design.table.size))
    y[rows.positions], weights[rows.positions] = (
        eta + working.y,
        np.maximum(working.weights, 1e-150),
    )
    curvature[rows.positions] = weights[rows.positions] / fit.design.outcome.weights
    return replace(rows.outcome, y=y, weights=weights, trials=None, classes=(), curvature=curvature)
