"""Predictions, with standard errors and intervals."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, check_flag, check_optional, counted, warn
from lmsel.formula.building import apply_to
from lmsel.formula.design import Design
from lmsel.formula.inputs import is_partitioned
from lmsel.formula.screening import read_per_row
from lmsel.formula.table import as_array
from lmsel.formula.values import numeric_column
from lmsel.models.links import Link
from lmsel.models.significance import check_testable, critical_value, reference_df
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import lengths
lazy from lmsel.formula.partitioned.building import map_new_rows
lazy from lmsel.models.fit import Fit
lazy from lmsel.models.fitting import check_fit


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
        each row, or a column's name. By default the fit's own weights column, if it named one.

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
    interval = check_optional("interval", interval, ("confidence", "prediction"))
    se_fit = check_flag("se_fit", se_fit)
    if interval == "prediction" and not fit.family.is_least_squares:
        raise LmselError(
            "Prediction intervals need normal errors and the identity link. For this model use "
            "interval='confidence', or simulate."
        )
    predictor = _Predictor.of(fit, type, interval, level, se_fit, weights)
    lazily = fit.design.out_of_core if newdata is None else is_partitioned(newdata)
    if lazily and not (weights is None or np.isscalar(weights)):
        raise LmselError("With a Dask frame, weights must be a number or a column's name.")
    if newdata is None:
        return fit.design.mapped(predictor.on_training_rows)
    check_choice("new_levels", new_levels, ("error", "average", "nan"))
    on_new_rows = functools.partial(predictor.on_new_rows, new_levels)
    if not lazily:
        return on_new_rows(fit.design, newdata)
    names = ["fit", *["lwr", "upr"] * bool(interval), *["se_fit"] * bool(se_fit)]
    return map_new_rows(fit.design, newdata, on_new_rows, names, weights)


class _Predictor(NamedTuple):
    """All that predictions need of a fit. It holds no rows, so it can be sent to them."""

    beta: Floats
    kept: Ints
    link: Link
    as_means: bool
    interval: str | None
    se_fit: bool
    weights: Any
    is_weighted: bool
    dependencies: tuple[Ints, Ints, Floats, Floats] | None  # the arguments of `_inestimable`
    root: Floats | None  # of the covariance
    dispersion: float
    critical: float

    @classmethod
    def of(
        cls, fit: Fit, type: str, interval: str | None, level: float, se_fit: bool, weights: Any
    ) -> _Predictor:
        dependencies, root, dispersion = None, None, math.nan
        if len(fit.kept) < len(fit.beta) and fit.needs_estimable_rows:
            triangle = fit.design.triangle
            typical = triangle.norms[:-1] / math.sqrt(fit.nobs)
            dependencies = triangle.independent, triangle.aliased, triangle.multiples, typical
        if interval or se_fit:
            root, dispersion = fit.covariance_root * math.sqrt(fit.dispersion), fit.dispersion
            check_testable(fit)
        return cls(
            fit.beta,
            fit.kept,
            fit.family.link,
            type == "response",
            interval,
            se_fit,
            weights,
            fit.design.sample.outcome.weights is not None,
            dependencies,
            root,
            dispersion,
            critical_value(level, reference_df(fit)) if interval else math.nan,
        )

    def on_training_rows(self, design: Design) -> Any:
        return _labelled(self._columns(design, is_new=False), design, every_row=False)

    def on_new_rows(self, new_levels: str, fitted: Design, newdata: Any) -> Any:
        design = apply_to(fitted, newdata, new_levels=new_levels)
        return _labelled(self._columns(design, is_new=True), design, every_row=True)

    def _columns(self, design: Design, *, is_new: bool) -> dict[str, Floats]:
        beta, kept, root, link = self.beta, self.kept, self.root, self.link
        eta = design.per_row(lambda block: block.X @ beta + block.offset)
        if is_new and self.dependencies:
            eta[_inestimable(design, *self.dependencies)] = np.nan
        with np.errstate(all="ignore"):
            mu = link.inverse(eta)
            columns = {"fit": mu if self.as_means else eta}
            if root is None:
                return columns
            spread = se = design.per_row(lambda block: lengths(root.T @ block.X.T[kept]))
            se[np.isnan(eta)] = np.nan
            if self.interval == "prediction":
                spread = np.hypot(se, np.sqrt(self.dispersion / self._weights(design, is_new)))
            if self.interval:
                ends = [eta - self.critical * spread, eta + self.critical * spread]
                columns["lwr"], columns["upr"] = (
                    _as_means(link, eta, ends) if self.as_means else ends
                )
            if self.se_fit:
                columns["se_fit"] = se * np.abs(link.slope(eta, mu)) if self.as_means else se
        return columns

    def _weights(self, design: Design, is_new: bool) -> Floats | float:
        encoding, weights = design.sample.encoding, self.weights
        if weights is None:
            if not (is_new and self.is_weighted):
                return design.outcome.weights
            weights = encoding.options.weights
            if not isinstance(weights, str) or weights not in encoding.table:
                warn("The fit is weighted, and new rows are taken to have weight 1. See weights=.")
                return 1.0
        if not isinstance(weights, str) and as_array(weights, "weights").ndim == 0:
            weights = np.full(encoding.table.size, weights)
        found = numeric_column(read_per_row(weights, "weights", encoding.table, encoding.options))
        if (found < 0).any():
            raise LmselError("weights must not be negative.")
        return found[design.sample.rows]


def _inestimable(
    design: Design, kept: Ints, aliased: Ints, multiples: Floats, typical: Floats
) -> Bools:
    """Find, and warn of, the rows that break a dependency among the training columns."""

    def breach(block: Block) -> Floats:
        X, sizes = block.X, np.abs(block.X) + typical
        noise = 1e-9 * (sizes[:, aliased] + sizes[:, kept] @ np.abs(multiples))
        return np.asarray((np.abs(X[:, aliased] - X[:, kept] @ multiples) - noise).max(axis=1))

    if (outside := design.per_row(breach) > 0).any():
        first = design.sample.encoding.table.row_name(int(design.sample.rows[outside.argmax()]))
        warn(
            f"NaN is predicted for {counted(int(outside.sum()), 'row')}, starting at {first}: the "
            "fit has aliased columns, and its data says nothing of such a combination."
        )
    return outside


def _as_means(link: Link, eta: Floats, ends: list[Floats]) -> list[Floats]:
    if link.name in ("inverse", "1/mu^2", "sqrt"):  # an end past zero has reached the link's limit
        ends = [np.where(end * eta > 0, end, 1e-300 * (link.name == "sqrt") * eta) for end in ends]
    first, second = map(link.inverse, ends)
    return [np.minimum(first, second), np.maximum(first, second)]


def _labelled(columns: dict[str, Floats], design: Design, *, every_row: bool) -> Any:
    """Put the predictions on the data's index, with NaN in the rows that were incomplete."""
    sample = design.sample
    index = sample.encoding.table.index if every_row else sample.index
    if len(index) > sample.nobs:
        for name, values in columns.items():
            columns[name] = np.full(len(index), np.nan)
            columns[name][sample.rows] = values
    if len(columns) == 1:
        return pd.Series(columns["fit"], index=index, name="fit", copy=False)
    return pd.DataFrame(columns, index=index)
