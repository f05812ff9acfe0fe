"""What the estimators share: their parameters, and the way from X and y to a fit."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_random_state, get_tags
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from lmsel.design.building import local_table
from lmsel.errors import LmselError, counted, listing
from lmsel.formula.nodes import Name, names_in
from lmsel.formula.syntax import formula_text, parse_formula
from lmsel.formula.table import Table
from lmsel.likelihoods.families import FamilyLike
from lmsel.models.fit import Fit
from lmsel.sklearn.procedures import run

_HYPERPARAMETERS = ("criterion", "direction", "k", "lam", "q", "K", "rule")


class ProcedureEstimator(BaseEstimator):  # type: ignore[misc]
    """An lmsel procedure behind scikit-learn's interface. `Regressor` describes the parameters."""

    fit_: Fit

    def __init__(
        self,
        procedure: str | Callable[..., Fit] | None = None,
        formula: str = "~ .",
        *,
        family: FamilyLike | None = None,
        criterion: str | None = None,
        direction: str | None = None,
        k: Any = None,
        lam: Any = None,
        l1_ratio: float | None = None,
        q: float | None = None,
        K: int | None = None,
        rule: str | None = None,
        options: Mapping[str, Any] | None = None,
        new_levels: str = "error",
        random_state: Any = None,
    ) -> None:
        self.procedure = procedure
        self.formula = formula
        self.family = family
        self.criterion = criterion
        self.direction = direction
        self.k = k
        self.lam = lam
        self.l1_ratio = l1_ratio
        self.q = q
        self.K = K
        self.rule = rule
        self.options = options
        self.new_levels = new_levels
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _names(self) -> list[str]:
        """What formulas call the columns of X."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{position}" for position in range(self.n_features_in_)]

    def _read_features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if _holds_columns(X):
            frame = local_table(
                pd.DataFrame(X) if isinstance(X, np.ndarray) else X, borrowed=True
            ).frame
            if not reset and frame.columns.tolist() == self._names:
                return frame  # scikit-learn's own look at the names costs more than the prediction
            validate_data(self, frame, reset=reset, skip_check_array=True)
        else:
            finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
            # A fit owns its rows, so it cannot share them with the caller's array.
            X = validate_data(
                self, X, reset=reset, dtype=float, copy=reset, ensure_all_finite=finite
            )
            frame = pd.DataFrame(X, copy=False)
        if not hasattr(self, "feature_names_in_") or frame.columns.tolist() != self._names:
            frame = frame.set_axis(self._names, axis=1)
        return frame

    def _read_training(self, X: Any, y: Any) -> tuple[pd.DataFrame, Any]:
        self.__dict__.pop("fit_", None)  # a failed fit must not leave the old one under new names
        if y is None:
            name = type(self).__name__
            raise LmselError(f"{name} requires y to be passed, but the target y is None.")
        frame, y = self._read_features(X, reset=True), column_or_1d(np.asarray(y), warn=True)
        check_consistent_length(frame, y)
        assert_all_finite(y, input_name="y")
        if len(y) < 2:
            raise LmselError(
                f"A fit needs two rows or more, but X has {counted(len(y), 'sample')}."
            )
        return frame, y

    def _run(
        self, frame: pd.DataFrame, y: Any, weights: Any, procedure: str, family: FamilyLike
    ) -> None:
        """Set `fit_`. The `procedure` and `family` are those to use if the user named none."""
        response, formula = _with_response(self.formula, self._names)
        data = pd.concat([frame, pd.Series(y, frame.index, name=response, copy=True)], axis=1)
        settings = {name: getattr(self, name) for name in _HYPERPARAMETERS}
        settings["alpha"] = self.l1_ratio  # to scikit-learn, alpha is the size of a penalty
        settings["weights"] = None if weights is None else read_weights(weights, len(y))
        given = {name: value for name, value in settings.items() if value is not None}
        seed = self.random_state
        if not (seed is None or isinstance(seed, numbers.Integral)):
            seed = check_random_state(seed).randint(2**31 - 1)
        given = {**(self.options or {}), **given}
        fit = run(self.procedure or procedure, formula, data, self.family or family, given, seed)
        incomplete = fit.design.rows.incomplete
        if incomplete and not get_tags(self).input_tags.allow_nan:
            refuse_missing(incomplete, fit.design.table, self._names)
        self.fit_ = fit


def refuse_missing(count: int, table: Table, names: list[str]) -> None:
    """Refuse incomplete rows: scikit-learn has no way to leave one out of a fit or a score."""
    gaps = [name for name in names if pd.isna(table.raw(name)).any()]
    raise LmselError(
        f"The model's variables are NaN in {counted(count, 'row')}; X has missing values in "
        f"{listing(gaps) or 'no column, so a function of the formula made them'}. Drop those rows, "
        "put a SimpleImputer first, or make missing a level with addNA(f)."
    )


def _holds_columns(X: Any) -> bool:
    """Tell data whose columns have their own types from a matrix of numbers."""
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind in "OU" and any(isinstance(x, str) for x in X.flat)
    if isinstance(X, pd.DataFrame | Mapping):
        return not hasattr(X, "tocsr")  # one of SciPy's sparse formats is a dict
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def read_weights(sample_weight: Any, count: int) -> Any:
    """Give one weight for each row, by position."""
    weights = np.asarray(sample_weight, dtype=float)
    assert_all_finite(weights, input_name="sample_weight")
    if not weights.any():
        raise LmselError("Every sample_weight is zero. At least one must be positive.")
    if weights.shape not in ((), (count,)):
        raise LmselError(f"sample_weight has shape {weights.shape}, but X has {count:,} rows.")
    return np.broadcast_to(weights, count)


def _with_response(formula: object, names: list[str]) -> tuple[str, str]:
    """Give a name for y that no column has, and the whole formula."""
    is_bare = isinstance(formula, str) and "~" not in formula
    left, right = parse_formula(formula_text(f"~ {formula}" if is_bare else formula))
    if left is None:
        response = "y"
        while response in names:
            response += "_"
        left = Name.of(response)
    elif not isinstance(left, Name):
        raise LmselError(
            f"The response is the y given to fit, so the formula cannot change it to {left.text}. "
            f"Write '~ {right.text}', and transform y with TransformedTargetRegressor."
        )
    elif left.name in names:
        raise LmselError(f"The response {left.text} is also a column of X. Drop it from X.")
    if left.name in names_in(right):
        raise LmselError(
            f"The response {left.text} cannot predict itself, and X has no such column."
        )
    return left.name, f"{left.text} ~ {right.text}"
