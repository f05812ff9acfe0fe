"""A regressor, a classifier and a feature selector."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from lmsel.design.building import apply_to, local_table
from lmsel.errors import LmselError, counted, listing
from lmsel.formula.nodes import Name, names_in
from lmsel.likelihoods.families import as_family
from lmsel.numerics.arrays import Bools, Floats
from lmsel.selection.stability import chosen_terms
from lmsel.sklearn.base import ProcedureEstimator, read_weights, refuse_missing

_MAX_CLASSES = 30
"""Whole numbers with more values than this are taken for a quantity."""


class _Predicting(ProcedureEstimator):
    def _predict(self, X: Any, type: str) -> Floats:
        check_is_fitted(self)
        frame = self._read_features(X, reset=False)
        values = np.array(self.fit_.predict(frame, type=type, new_levels=self.new_levels))
        if np.isnan(values).any():
            complete = apply_to(
                self.fit_.model.schema, local_table(frame, borrowed=True), new_levels="average"
            )
            if count := len(frame) - complete.nobs:
                refuse_missing(count, complete.table, self._names)
        return values

    def _slopes(self) -> Floats:
        """Give one coefficient for each column of X, which is what scikit-learn's tools assume."""
        check_is_fitted(self)
        design, texts = self.fit_.design, [Name.of(name).text for name in self._names]
        if design.factors or not set(design.formula.labels) <= set(texts):
            raise AttributeError(
                "coef_ needs every term to be one numeric column of X. See fit_.coef."
            )
        slopes = dict(zip(design.names, self.fit_.beta, strict=True))
        return np.array([slopes.get(text, 0.0) for text in texts])

    def _intercept(self) -> float:
        check_is_fitted(self)
        return float(self.fit_.beta[0]) if self.fit_.design.intercept else 0.0


class Regressor(RegressorMixin, _Predicting):  # type: ignore[misc]
    """Predict a number with any lmsel procedure.

    Parameters
    ----------
    procedure
        ``"lm"`` (the default), ``"glm"``, ``"step"``, ``"cv_step"``, ``"best_subset"``,
        ``"lasso"``, ``"ridge"``, ``"elastic_net"`` or ``"bridge"``; or a function
        ``(formula, data, **settings) -> Fit``.
    formula
        The terms, over the columns of X; for a search, all that it may choose. The columns of an
        array are ``x0``, ``x1`` and so on.
    family
        As for `glm`. Gaussian by default.
    criterion, direction, k, lam, l1_ratio, q, K, rule
        Keywords of the procedure; `l1_ratio` is the `alpha` of `elastic_net`. One that is None
        keeps the procedure's default.
    options
        Any other keywords, such as ``{"force_in": "age"}``.
    new_levels
        As for `lmsel.predict`.
    random_state
        The `seed` of a procedure that takes one.

    Attributes
    ----------
    fit_ : Fit
        The result, with its `summary`, `path` and `plot`.

    Examples
    --------
    >>> from lmsel import datasets
    >>> from lmsel.sklearn import Regressor
    >>> X = datasets.load("diabetes")
    >>> y = X.pop("y")
    >>> model = Regressor("best_subset", criterion="BIC").fit(X, y)
    >>> model.fit_.terms, round(model.score(X, y), 3)
    (['sex', 'bmi', 'map', 'hdl', 'ltg'], 0.509)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run the procedure. Rows are matched by position, and weights are those of `lm`."""
        frame, y = self._read_training(X, y)
        self._run(frame, np.asarray(y, dtype=float), sample_weight, "lm", "gaussian")
        return self

    def predict(self, X: Any) -> Floats:
        """Give the mean of each row."""
        return self._predict(X, "response")

    @property
    def coef_(self) -> Floats:
        """One slope for each column of X, zero if unused. Other terms have only `fit_.coef`."""
        return self._slopes()

    @property
    def intercept_(self) -> float:
        """The intercept, or zero if the formula has none."""
        return self._intercept()


class Classifier(ClassifierMixin, _Predicting):  # type: ignore[misc]
    """Tell two classes apart with any lmsel procedure; by default, logistic regression.

    The parameters are those of `Regressor`, but `family` is binomial, with any link. For more
    classes, wrap this in ``OneVsRestClassifier``.

    Attributes
    ----------
    fit_ : Fit
        The result, which models the second of `classes_`.
    classes_ : numpy.ndarray
        The two labels, sorted.

    Examples
    --------
    >>> from lmsel import datasets
    >>> from lmsel.sklearn import Classifier
    >>> X = datasets.load("nodal")
    >>> y = X.pop("r")
    >>> Classifier("step").fit(X, y).fit_.terms
    ['stage', 'xray', 'acid']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run the procedure. Rows are matched by position, and weights are those of `glm`."""
        frame, y = self._read_training(X, y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise LmselError(
                f"Only binary classification is supported. y holds {found}; for more than two, "
                "use OneVsRestClassifier(Classifier())."
            )
        if sample_weight is not None and len(set(y[read_weights(sample_weight, len(y)) != 0])) < 2:
            raise LmselError("sample_weight is zero for a whole class, so only one class is left.")
        if not (family := as_family(self.family or "binomial")).takes_trials:
            raise LmselError(f"A classifier's family must be binomial, not {family!r}.")
        self._run(frame, (y == classes[1]).astype(float), sample_weight, "glm", "binomial")
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Floats:
        """Give the linear predictor, shifted to be positive where the second class is likelier."""
        return self._predict(X, "link") - self.fit_.family.link.apply(np.array([0.5]))

    def predict_proba(self, X: Any) -> Floats:
        """Give each row's probability of each class."""
        second = self._predict(X, "response")
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Any:
        """Give the likelier class of each row."""
        scores = self.decision_function(X)
        if unknown := int(np.isnan(scores).sum()):
            raise LmselError(
                f"The fit gives no probability, and so no class, for {counted(unknown, 'row')}. "
                "predict_proba has NaN there. With aliased columns, use procedure='ridge'."
            )
        return self.classes_[(scores > 0).astype(int)]

    @property
    def coef_(self) -> Floats:
        """As for `Regressor`, in a matrix of one row."""
        return self._slopes()[None]

    @property
    def intercept_(self) -> Floats:
        """As for `Regressor`, in an array."""
        return np.array([self._intercept()])


class Selector(SelectorMixin, ProcedureEstimator):  # type: ignore[misc]
    """Keep the columns that a search's chosen terms use.

    The parameters are those of `Regressor`, but `procedure` is ``"step"`` by default, and `family`
    is binomial if y has two values. A y that looks like more classes is refused, unless `family`
    says that it is a quantity. The search leaves incomplete rows out, as `lm` does, and `transform`
    keeps them.

    Attributes
    ----------
    fit_ : Fit
        The chosen model.

    Examples
    --------
    >>> from lmsel import datasets
    >>> from lmsel.sklearn import Selector
    >>> X = datasets.load("diabetes")
    >>> y = X.pop("y")
    >>> Selector("best_subset").fit(X, y).get_feature_names_out().tolist()
    ['sex', 'bmi', 'map', 'hdl', 'ltg']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run the search. Rows are matched by position, and weights are those of `lm`."""
        frame, y = self._read_training(X, y)
        values = np.unique(y)
        if self.family is None and len(values) == 2:
            self._run(frame, (y == values[1]).astype(float), sample_weight, "step", "binomial")
        elif self.family is None and _are_classes(values, len(y)):
            raise LmselError(
                f"y looks like {len(values)} classes ({listing(values, 5)}), and a search takes "
                "only two. Select for one class at a time, as with y == label; or if y is a "
                "quantity, give family='gaussian' or 'poisson'."
            )
        else:
            self._run(frame, y, sample_weight, "step", "gaussian")
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        formula = self.fit_.design.formula
        texts = set(formula.offsets).union(*chosen_terms(self.fit_))
        used = {name for text in texts for name in names_in(formula.variables[text])}
        return np.array([name in used for name in self._names])


def _are_classes(values: Any, rows: int) -> bool:
    """Tell whether a target's distinct values are a few labels or whole numbers that repeat."""
    if not 2 < len(values) <= min(_MAX_CLASSES, rows / 2):
        return False
    return all(not isinstance(value, float) or value.is_integer() for value in values.tolist())
