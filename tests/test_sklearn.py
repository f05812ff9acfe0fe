"""The estimators give lmsel's own results, and keep scikit-learn's contract."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import lmsel
from lmsel import LmselError, datasets, glm, lm
from lmsel.sklearn import Classifier, Regressor, Selector

DIABETES = datasets.load("diabetes")
X, Y = DIABETES.drop(columns="y"), DIABETES["y"]
PENGUINS = datasets.load("penguins").dropna()
WEIGHTS = np.random.default_rng(1).uniform(0.1, 2, len(Y))


def inapplicable(estimator):
    if isinstance(estimator, Regressor) and estimator.procedure in (None, "lasso"):
        return {}
    if estimator.procedure == "ridge":
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "see docs/scikit-learn.md"}


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")  # the checks' classes are separable
@parametrize_with_checks(
    [
        Regressor(),
        Regressor("cv_step", K=3),
        Regressor("lasso", lam=0.01),
        Classifier(),
        Classifier("ridge", lam=0.01),
        Selector(),
        Selector("best_subset"),
    ],
    expected_failed_checks=inapplicable,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")
@pytest.mark.parametrize("kind", [Regressor, Classifier, Selector])
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(
    ("estimator", "direct"),
    [
        (Regressor(formula="bmi * factor(sex)"), lambda d: lm("y ~ bmi * factor(sex)", d)),
        (Regressor(family="poisson"), lambda d: glm("y ~ .", d, "poisson")),
        (Regressor(lmsel.step, k=5), lambda d: lmsel.step(lm("y ~ .", d), k=5)),
        (
            Regressor("step", "~ 0 + . + offset(age)", direction="forward"),
            lambda d: lmsel.step(lm("y ~ 0 + offset(age)", d), "~ .", direction="forward"),
        ),
        (
            Regressor("cv_step", "~ .^2", K=3, rule="1se", random_state=4),
            lambda d: lmsel.cv_step(lm("y ~ 1", d), "~ .^2", K=3, rule="1se", seed=4),
        ),
        (
            Regressor("best_subset", options={"force_in": "age"}),
            lambda d: lmsel.best_subset("y ~ .", d, force_in="age"),
        ),
        (Regressor("lasso", random_state=2), lambda d: lmsel.lasso("y ~ .", d, seed=2)),
        (
            Regressor("elastic_net", lam=1, l1_ratio=0.9),
            lambda d: lmsel.elastic_net("y ~ .", d, lam=1, alpha=0.9),
        ),
        (
            Regressor(lambda formula, data: lmsel.step(lm(formula, data), steps=1)),
            lambda d: lmsel.step(lm("y ~ .", d), steps=1),
        ),
    ],
)
def test_each_procedure_is_the_direct_call(estimator, direct):
    assert_allclose(estimator.fit(X, Y).predict(X), direct(DIABETES).fitted)


@pytest.mark.filterwarnings("ignore:The number of successes")
def test_weighted_fits_match_scikit_learn():
    ours, theirs = Regressor().fit(X, Y, WEIGHTS), LinearRegression().fit(X, Y, WEIGHTS)
    assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    labels = np.where(Y > 140, "high", "low")
    ours = Classifier().fit(X, labels, WEIGHTS)
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(
        X, labels, WEIGHTS
    )
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-5)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


@pytest.mark.filterwarnings("ignore:The number of successes")
@pytest.mark.parametrize(("procedure", "direction"), [("step", "forward"), ("best_subset", None)])
def test_a_search_does_not_round_the_weights_of_classes(procedure, direction):
    weights, high = np.where(Y > 200, 0.4, 0.2), Y > 200
    fractional = Classifier(procedure, direction=direction, k=2).fit(X, high, weights)
    whole = Classifier(procedure, direction=direction, k=20).fit(X, high, 10 * weights)
    assert fractional.fit_.terms == whole.fit_.terms


def test_cross_validation_agrees_with_cv_glm():
    folds = KFold(5, shuffle=True, random_state=0)
    expected = lmsel.cv_glm(lmsel.step(lm("y ~ .", DIABETES)), folds=folds).predictions
    for estimator in (Regressor("step"), make_pipeline(StandardScaler(), Selector(), Regressor())):
        assert_allclose(cross_val_predict(estimator, X, Y, cv=folds), expected)


def test_a_grid_over_formulas_and_procedures():
    grid = [{"formula": ["~ age", "~ bmi + ltg"]}, {"procedure": ["ridge"], "lam": [1e3, 1e4]}]
    assert GridSearchCV(Regressor(), grid).fit(X, Y).best_params_ == {"formula": "~ bmi + ltg"}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_text_columns_pass_through_a_pipeline(convert):
    features, y = convert(PENGUINS.drop(columns="body_mass_g")), PENGUINS["body_mass_g"]
    model = make_pipeline(Selector(criterion="BIC"), Regressor())
    expected = lmsel.step(lm("body_mass_g ~ .", PENGUINS), criterion="BIC")
    assert_allclose(model.fit(features, y).predict(features), expected.fitted)
    assert (
        cross_val_score(model, features, y, cv=KFold(3, shuffle=True, random_state=0)).min() > 0.8
    )


def test_the_selector_keeps_the_columns_inside_terms():
    selector = Selector("best_subset", "~ log(bmi) + I(ltg * map) + age").fit(X, Y)
    assert selector.get_feature_names_out().tolist() == ["bmi", "map", "ltg"]
    kept = Selector("lasso", lam=10).fit(X, Y).get_feature_names_out()
    assert kept.tolist() == lmsel.lasso("y ~ .", DIABETES, lam=10).terms
    assert Selector().fit(X, np.where(Y > 140, "a", "b")).fit_.family.name == "binomial"


@pytest.mark.parametrize("labels", [[0, 1, 2], [10.0, 30.0, 20.0], ["a", "b", "c"]])
def test_the_selector_does_not_regress_on_class_codes(labels):
    y = np.array(labels)[Y // 120]
    with pytest.raises(LmselError, match=r"3 classes.*family='gaussian'"):
        Selector().fit(X, y)


def test_the_selector_takes_few_whole_numbers_as_a_quantity_if_told():
    expected = lmsel.step(lm("y ~ .", DIABETES.assign(y=Y // 120))).terms
    assert Selector(family="gaussian").fit(X, Y // 120).fit_.terms == expected


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_the_selector_searches_the_complete_rows_and_passes_on_the_rest(convert):
    gappy = X.assign(bmi=X.bmi.mask(X.index < 9), age=X.age.mask(X.index > 430))
    expected = lmsel.best_subset("y ~ .", gappy.assign(y=Y)).terms
    assert_allclose(Selector("best_subset").fit_transform(convert(gappy), Y), gappy[expected])


def test_a_grid_may_hold_numpy_numbers_of_workers():
    fit = lmsel.step(lm("y ~ bmi + age", DIABETES))
    with joblib.parallel_config(backend="threading"):
        shared = lmsel.cv_glm(fit, K=3, seed=1, n_jobs=np.int64(2))
    assert shared.estimate == lmsel.cv_glm(fit, K=3, seed=1).estimate


def test_coef_has_one_slope_for_each_column_or_is_absent():
    model = Regressor("step").fit(X, Y)
    assert_allclose(X @ model.coef_ + model.intercept_, model.predict(X))
    assert not hasattr(Regressor(formula="~ poly(bmi, 10)").fit(X, Y), "coef_")


def test_the_threshold_is_one_half_under_any_link():
    model = Classifier(family=lmsel.binomial(link="cloglog")).fit(X, Y > 140)
    assert (model.predict(X) == (model.predict_proba(X)[:, 1] > 0.5)).all()


def test_many_classes():
    with pytest.raises(LmselError, match="OneVsRestClassifier"):
        Classifier().fit(X, Y // 100)
    model = OneVsRestClassifier(Classifier(formula="~ bmi + ltg")).fit(X, Y // 120)
    assert model.predict_proba(X).shape == (len(X), 3)


def test_rows_match_by_position_and_a_column_may_be_called_y():
    features = X.rename(columns={"bmi": "y"}).set_axis([0] * len(X))
    model = Regressor().fit(features, Y.set_axis(Y.index[::-1]), pd.Series(WEIGHTS))
    assert_allclose(model.coef_, Regressor().fit(X, Y, WEIGHTS).coef_)


def test_the_fit_owns_its_rows():
    features, y, weights = X.to_numpy(copy=True), Y.to_numpy(float, copy=True), WEIGHTS.copy()
    fit = Regressor().fit(features, y, weights).fit_
    features[:], y[:], weights[:] = 0, 0, 1
    assert lmsel.LOOCV(fit) == pytest.approx(lmsel.LOOCV(lm("y ~ .", DIABETES, weights=WEIGHTS)))


def test_missing_values_are_refused_only_where_they_matter():
    data = datasets.load("penguins").dropna(subset="body_mass_g")
    features, y = data[["sex", "species"]], data["body_mass_g"]
    with pytest.raises(LmselError, match="9 rows; X has missing values in sex"):
        Regressor().fit(features, y)
    with pytest.raises(LmselError, match="missing values in sex"):
        Regressor().fit(features.fillna("male"), y).predict(features)
    for formula in ("~ species", "~ species + addNA(sex)"):
        assert np.isfinite(Regressor(formula=formula).fit(features, y).predict(features)).all()


def test_new_levels():
    features, new = PENGUINS[["species"]], pd.DataFrame({"species": ["Emperor"]})
    with pytest.raises(LmselError, match="Emperor"):
        Regressor().fit(features, PENGUINS["year"]).predict(new)
    model = Regressor(new_levels="average").fit(features, PENGUINS["year"])
    assert_allclose(model.predict(new), PENGUINS["year"].mean())
    with pytest.raises(LmselError, match="no class"):
        Classifier(new_levels="nan").fit(features, PENGUINS["sex"]).predict(new)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Regressor("laso"), "procedure must be one of"),
        (Regressor(lam=1), "lm cannot run.*'lam'"),
        (Regressor("bridge"), "bridge cannot run.*'q'"),
        (Regressor(lmsel.regsubsets), "A fit is needed"),
        (Regressor(formula="log(y) ~ ."), "TransformedTargetRegressor"),
        (Regressor(formula="bmi ~ ."), "also a column of X"),
        (Classifier(family="poisson"), "family"),
    ],
)
def test_refusals(estimator, message):
    with pytest.raises(LmselError, match=message):
        estimator.fit(X, Y > 140)


@pytest.mark.parametrize("formula", ["~ bmi + y", "~ log(y)", "target ~ I(target > 100)"])
def test_the_response_cannot_be_a_predictor(formula):
    with pytest.raises(LmselError, match=r"no column|response"):
        Regressor(formula=formula).fit(X, Y)


def test_a_frame_with_numbered_columns_is_not_renamed():
    numbered = pd.DataFrame(X.to_numpy())
    Regressor().fit(numbered, Y).predict(numbered)
    assert numbered.columns.tolist() == list(range(X.shape[1]))
