"""A fitted model without its training rows: all that predictions need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.design.building import apply_to, map_new_rows, read_table
from lmsel.design.design import Design
from lmsel.design.labels import can_evaluate
from lmsel.errors import LmselError, counted, warn
from lmsel.formula.schema import Schema
from lmsel.formula.screening import read_per_row
from lmsel.formula.table import Table, as_array
from lmsel.formula.values import numeric_column
from lmsel.likelihoods.family import Family
from lmsel.models.significance import critical_values
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import lengths


class Aliasing(NamedTuple):
    """How the training rows tied the `aliased` columns to the kept ones, and each column's size."""

    aliased: Ints
    multiples: Floats
    typical: Floats


class Uncertainty(NamedTuple):
    """A root of the kept coefficients' covariance, the dispersion, and its degrees of freedom.

    With groups, `df_of` gives those of each row of kept columns, and NaN if it has no error.
    """

    root: Floats
    dispersion: float
    df: float
    df_of: Callable[[Floats], Floats] | None = None


class PredictionOptions(NamedTuple):
    """The options of `predict`."""

    type: str
    interval: str | None
    level: float
    se_fit: bool
    weights: Any

    @property
    def names(self) -> list[str]:
        return ["fit", *["lwr", "upr"] * bool(self.interval), *["se_fit"] * self.se_fit]


@dataclass(frozen=True, eq=False)
class Model:
    """A schema, a likelihood and coefficients. It holds no rows, so it can be sent to them."""

    schema: Schema
    likelihood: Family
    beta: Floats
    kept: Ints
    aliasing: Aliasing | None = None
    uncertainty: Uncertainty | None = None

    def predict(self, newdata: Any, wanted: PredictionOptions, new_levels: str) -> Any:
        """Predict every row of new data, with NaN for those that are incomplete."""
        function = partial(self._on_new_rows, wanted, new_levels)
        table = read_table(newdata, borrowed=True)
        return map_new_rows(table, function, self.schema, wanted.names, wanted.weights)

    def on_training_rows(self, wanted: PredictionOptions, design: Design) -> Any:
        """Predict the rows of the fit."""
        return _labelled(self._columns(design, wanted, is_new=False), design.local.index)

    @serial_blas
    def _on_new_rows(self, wanted: PredictionOptions, new_levels: str, table: Table) -> Any:
        design = apply_to(self.schema, table, new_levels=new_levels)
        columns = self._columns(design, wanted, is_new=True)
        if design.nobs < table.size:
            for name, values in columns.items():
                columns[name] = np.full(table.size, np.nan)
                columns[name][design.local.positions] = values
        return _labelled(columns, table.index)

    def _columns(
        self, design: Design, wanted: PredictionOptions, *, is_new: bool
    ) -> dict[str, Floats]:
        family, as_means = self.likelihood, wanted.type == "response"
        eta = design.per_row(lambda block: block.eta(self.beta))
        if is_new and self.aliasing:
            eta[self._inestimable(design, self.aliasing)] = np.nan
        with np.errstate(all="ignore"):
            mu = family.mean(eta)
            if as_means and mu is not eta:
                _warn_of_nan(design, np.isnan(mu) & ~np.isnan(eta), "the link gives no mean there")
            columns = {"fit": mu if as_means else eta}
            if self.uncertainty is None:
                return columns
            root, dispersion, df, df_of = self.uncertainty
            spread = se = design.per_row(lambda b: lengths(root.T @ b.X.select(self.kept).dense.T))
            se[np.isnan(eta)] = np.nan
            dfs = design.per_row(lambda b: df_of(b.X.select(self.kept).dense)) if df_of else df
            if df_of:
                se[np.isnan(dfs)] = np.nan
                reason = "only in its error and interval, which rest on a single group"
                _warn_of_nan(design, np.isnan(se) & ~np.isnan(eta), reason)
            if wanted.interval == "prediction":
                weights = self._weights(design, wanted.weights, is_new=is_new)
                spread = np.hypot(se, np.sqrt(dispersion / weights))
            if wanted.interval:
                margin = critical_values(wanted.level, dfs) * spread
                ends = [eta - margin, eta + margin]
                columns["lwr"], columns["upr"] = (
                    family.means_between(eta, ends) if as_means else ends
                )
            if wanted.se_fit:
                columns["se_fit"] = se * np.abs(family.link.slope(eta, mu)) if as_means else se
        return columns

    def _weights(self, design: Design, weights: Any, *, is_new: bool) -> Floats:
        table, options = design.table, self.schema.options
        if weights is None:
            if not (is_new and self.schema.weighted):
                return design.outcome.weights
            weights = options.weights
            if weights is None or not can_evaluate(weights, table, options):
                raise LmselError(
                    "The fit is weighted, so a new response's variance depends on its own weight. "
                    "Pass weights=, such as weights=1."
                )
        if not isinstance(weights, str) and as_array(weights, "weights").ndim == 0:
            weights = np.full(table.size, weights)
        found = numeric_column(read_per_row(weights, "weights", table, options))
        if (found < 0).any():
            raise LmselError("weights must not be negative.")
        return found[design.local.positions]

    def _inestimable(self, design: Design, aliasing: Aliasing) -> Bools:
        """Find, and warn of, the rows that break a dependency among the training columns."""
        kept, (aliased, multiples, typical) = self.kept, aliasing

        def breach(block: Block) -> Floats:
            X = block.X.dense
            sizes = np.abs(X) + typical
            noise = 1e-9 * (sizes[:, aliased] + sizes[:, kept] @ np.abs(multiples))
            return np.asarray((np.abs(X[:, aliased] - X[:, kept] @ multiples) - noise).max(axis=1))

        outside = design.per_row(breach) > 0
        reason = "the fit has aliased columns, and its data says nothing of such a combination"
        _warn_of_nan(design, outside, reason)
        return outside


def _warn_of_nan(design: Design, rows: Bools, reason: str) -> None:
    if rows.any():
        count, first = counted(int(rows.sum()), "row"), design.local.name(rows.argmax())
        warn(f"NaN is predicted for {count}, starting at {first}: {reason}.")


def _labelled(columns: dict[str, Floats], index: pd.Index) -> Any:
    if len(columns) == 1:
        return pd.Series(columns["fit"], index=index, name="fit", copy=False)
    return pd.DataFrame(np.array([*columns.values()]).T, index, [*columns], copy=False)
