"""The ways in other than pandas: polars frames and the scikit-learn estimators."""

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close, yardstick
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Python, R
from benchmarks.jobs.fitting import ITERATED, estimates, r_estimates
from benchmarks.jobs.stepwise import moves, r_moves


def from_polars(run):
    def convert(d):
        import polars

        return polars.from_pandas(d)

    return Python("lmsel", run, setup=convert, needs="polars")


def estimator_job(name, data, use, ours, theirs, **options):
    """Put an lmsel estimator and one of scikit-learn's, each made from its module, to one use."""

    def run_ours(split):
        import lmsel.sklearn

        return use(ours(lmsel.sklearn), *split)

    def run_theirs(split):
        import sklearn.feature_selection
        import sklearn.linear_model

        return use(theirs(sklearn), *split)

    def side(name, run):
        return Python(name, run, setup=lambda d: (d.drop(columns="y"), d["y"]), needs="sklearn")

    return Speed(name, data, side("lmsel", run_ours), [side("sklearn", run_theirs)], **options)


def fit_and_predict(estimator, X, y):
    return estimator.fit(X, y).predict(X)


def fit_and_predict_proba(estimator, X, y):
    return estimator.fit(X, y).predict_proba(X)


def scores(estimator, X, y):
    from sklearn.model_selection import cross_val_score

    return cross_val_score(estimator, X, y)


REGRESSORS = (lambda ours: ours.Regressor(), lambda sk: sk.linear_model.LinearRegression())
NUMERIC = ("small", "tall", "wide")

JOBS = [
    *(
        Speed(
            f"polars/lm-{shape}",
            data,
            from_polars(lambda d: estimates(lmsel.lm("y ~ .", d))),
            [r_estimates("lm(y ~ ., d)")],
        )
        for shape, data in (inputs.shapes() | {"missing": inputs.with_gaps}).items()
    ),
    Speed(
        "polars/glm-tall",
        inputs.shapes("binomial")["tall"],
        from_polars(lambda d: estimates(lmsel.glm("y ~ .", d, "binomial"))),
        [r_estimates("glm(y ~ ., binomial, d)")],
        check=ITERATED,
    ),
    Speed(
        "polars/step-factors",
        inputs.shapes()["factors"],
        from_polars(lambda d: moves(lmsel.step(lmsel.lm("y ~ .", d)))),
        [r_moves("step(lm(y ~ ., d), trace = 0)")],
    ),
    Speed(
        "polars/predict-tall",
        inputs.shapes()["tall"],
        from_polars(lambda d: lmsel.lm("y ~ .", d).predict(d)),
        [R("predict(lm(y ~ ., d), d)")],
    ),
    *(
        estimator_job(f"sklearn/regressor-{s}", inputs.shapes()[s], fit_and_predict, *REGRESSORS)
        for s in NUMERIC
    ),
    estimator_job("sklearn/cross_val_score", inputs.diabetes, scores, *REGRESSORS),
    *(
        estimator_job(
            f"sklearn/classifier-{shape}",
            inputs.shapes("binomial")[shape],
            fit_and_predict_proba,
            lambda ours: ours.Classifier(),
            lambda sk: sk.linear_model.LogisticRegression(alpha=0),
            check=close(1e-2),
        )
        for shape in NUMERIC
    ),
    estimator_job(
        "sklearn/selector",
        inputs.diabetes,
        lambda selector, X, y: selector.fit(X, y).get_support(),
        lambda ours: ours.Selector(),
        lambda sk: sk.feature_selection.SequentialFeatureSelector(
            sk.linear_model.LinearRegression(), tol=1e-3
        ),
        check=yardstick,
    ),
]
