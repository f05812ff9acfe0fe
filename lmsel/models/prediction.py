"""Predictions, with standard errors and intervals."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, counted, warn
from lmsel.formula.building import apply_to
from lmsel.formula.design import Design
from lmsel.formula.screening import read_per_row
from lmsel.formula.values import numeric_column
from lmsel.models.significance import check_testable, critical_value, reference_df
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import lengths

if TYPE_CHECKING:
    from lmsel.models.fit import Fit


def predict(
    fit: "Fit",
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

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> fit = lm("y ~ bmi", datasets.load("diabetes"))
    >>> fit.predict({"bmi": [20, 30]}, interval="confidence").round(1)
         fit    lwr    upr
    0   86.9   76.6   97.2
    1  189.2  181.7  196.8
    """
    check_choice("type", type, ("link", "response"))
    interval = None if interval == "none" else interval
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"))
    if interval == "prediction" and not fit.family.is_least_squares:
        raise LmselError(
            "Prediction intervals need normal errors and the identity link. For this model use "
            "interval='confidence', or simulate."
        )
    design = fit.design if newdata is None else apply_to(fit.design, newdata, new_levels=new_levels)
    eta = _linear_predictor(fit, design)
    link = fit.family.link
    with np.errstate(all="ignore"):
        mu = link.inverse(eta)
        columns = {"fit": mu if type == "response" else eta}
        if interval or se_fit:
            kept, root = fit.kept, fit.covariance_root * math.sqrt(fit.dispersion)
            check_testable(fit)
            se = design.per_row(lambda block: lengths(root.T @ block.X.T[kept]))
            se[np.isnan(eta)] = np.nan
        if interval:
            spread = se
            if interval == "prediction":
                spread = np.hypot(se, np.sqrt(fit.dispersion / _new_weights(fit, design, weights)))
            margin = critical_value(level, reference_df(fit)) * spread
            ends = [eta - margin, eta + margin]
            columns["lwr"], columns["upr"] = (
                _as_means(fit, eta, ends) if type == "response" else ends
            )
        if se_fit:
            columns["se_fit"] = se * np.abs(link.slope(eta, mu)) if type == "response" else se
    return _labelled(columns, design, every_row=newdata is not None)


def _linear_predictor(fit: "Fit", design: Design) -> Floats:
    """Give NaN for a row that breaks a dependency among the training columns."""
    beta = fit.beta
    eta = design.per_row(lambda block: block.X @ beta + block.offset)
    if design is fit.design or len(fit.kept) == len(beta) or not fit.needs_estimable_rows:
        return eta
    triangle = fit.design.triangle
    null, typical = triangle.dependencies, triangle.norms[:-1] / math.sqrt(fit.nobs)

    def breach(block: Block) -> Floats:
        noise = 1e-9 * (np.abs(block.X) + typical) @ np.abs(null)
        return np.asarray((np.abs(block.X @ null) - noise).max(axis=1))

    if (outside := design.per_row(breach) > 0).any():
        first = design.sample.encoding.table.row_name(int(design.sample.rows[outside.argmax()]))
        warn(
            f"NaN is predicted for {counted(int(outside.sum()), 'row')}, starting at {first}: the "
            "fit has aliased columns, and its data says nothing of such a combination."
        )
        eta[outside] = np.nan
    return eta


def _as_means(fit: "Fit", eta: Floats, ends: list[Floats]) -> list[Floats]:
    link = fit.family.link
    if link.name in ("inverse", "1/mu^2", "sqrt"):  # an end past zero has reached the link's limit
        ends = [np.where(end * eta > 0, end, 1e-300 * (link.name == "sqrt") * eta) for end in ends]
    first, second = map(link.inverse, ends)
    return [np.minimum(first, second), np.maximum(first, second)]


def _new_weights(fit: "Fit", design: Design, weights: Any) -> Floats | float:
    encoding = design.sample.encoding
    if weights is None:
        if design is fit.design or fit.design.sample.outcome.weights is None:
            return design.outcome.weights
        weights = encoding.options.weights
        if not isinstance(weights, str) or weights not in encoding.table:
            warn("The fit is weighted, and the new rows are taken to have weight 1. See weights=.")
            return 1.0
    if not isinstance(weights, str) and np.ndim(weights) == 0:
        weights = np.full(encoding.table.size, weights)
    found = numeric_column(read_per_row(weights, "weights", encoding.table, encoding.options))
    if (found < 0).any():
        raise LmselError("weights must not be negative.")
    return found[design.sample.rows]


def _labelled(columns: dict[str, Floats], design: Design, *, every_row: bool) -> Any:
    """Put the predictions on the data's index, with NaN in the rows that were incomplete."""
    sample = design.sample
    index = sample.encoding.table.frame.index if every_row else sample.index
    if len(index) > sample.nobs:
        for name, values in columns.items():
            columns[name] = np.full(len(index), np.nan)
            columns[name][sample.rows] = values
    if len(columns) == 1:
        return pd.Series(columns["fit"], index=index, name="fit", copy=False)
    return pd.DataFrame(columns, index=index)
