import _thread
import itertools
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import lmsel
from lmsel import (
    LmselError,
    LmselWarning,
    bridge,
    cv_glm,
    datasets,
    elastic_net,
    glm,
    lasso,
    lm,
    model_matrix,
    ridge,
)
from lmsel.design.design import Design
from lmsel.numerics.penalised import proximal_newton
from tests.reference import load_reference

GLMNET = load_reference("penalties")
TEN = "age + sex + bmi + map + tc + ldl + hdl + tch + ltg + glu"
FITTERS = [lasso, ridge, elastic_net]


@pytest.fixture(scope="module")
def diabetes():
    return datasets.load("diabetes")


@pytest.fixture(scope="module")
def sets(diabetes):
    more = diabetes.assign(w=1 + np.arange(1, 443) % 3, high=(diabetes.y > 140) * 1.0)
    return {
        "diabetes": more,
        "nodal": datasets.load("nodal"),
        "penguins": datasets.load("penguins").dropna(),
        "wide": datasets.load("diabetes64").head(40),
    }


def simulated(rows, columns, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    data = pd.DataFrame(X).add_prefix("x")
    return data.assign(y=2 * X[:, 0] - X[:, 1] + noise * rng.normal(size=rows))


def with_factors(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    data = simulated(rows, 2, seed)
    for name, levels in {"a": "pqrs", "b": "uvw", "c": "mn"}.items():
        data[name] = rng.choice(list(levels), rows)
    data["y"] += 2 * (data.a == "q") + (data.b == "v") * data.x0 + (data.a == "r") * (data.b == "u")
    return data.assign(high=data.y > data.y.median(), w=rng.uniform(0.5, 2, rows))


# Against other solvers


@pytest.mark.parametrize("name", GLMNET["cases"])
def test_coefficients_are_glmnets(name, sets):
    case = GLMNET["cases"][name]
    for lam, expected in zip(case["lam"], case["coef"], strict=True):
        fit = elastic_net(
            case["formula"],
            sets[case["data"]],
            alpha=case["alpha"],
            family=case["family"],
            lam=lam,
            weights="w" if case["weights"] else None,
            standardize=case["standardize"],
            penalty_factor=case["factors"],
            by_column=name == "dummies",
        )
        assert fit.coef.to_numpy() == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert fit.rank == np.count_nonzero(expected)


@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("binomial", "high")])
def test_tuning_is_cv_glmnets(family, response, sets):
    expected, folds = GLMNET["tuning"][family], np.arange(1, 443) % 5
    for rule, key in (("min", "min"), ("1se", "one_se")):
        fit = lasso(
            f"{response} ~ {TEN}",
            sets["diabetes"],
            family=family,
            lam=expected["lam"],
            folds=folds,
            rule=rule,
        )
        assert fit.lam == pytest.approx(expected[key])
    for column in ("error", "se"):
        assert fit.tuning.table[column].to_numpy() == pytest.approx(expected[column], rel=1e-6)


@pytest.mark.parametrize("shape", [(50, 6), (15, 40)])
def test_ridge_has_its_closed_forms(shape):
    data, lam = simulated(*shape), 0.3
    w = np.random.default_rng(1).uniform(0.5, 2, len(data))
    fit = ridge("y ~ .", data, lam=lam, weights=w, penalty_factor={"x0": 0, "x1": 3})
    X, y = model_matrix(fit).to_numpy(), data.y.to_numpy()
    variances = np.cov(X.T, aweights=w, ddof=0).diagonal()
    penalty = np.diag(w.sum() * lam * variances * [0, 0, 3, *[1] * (shape[1] - 2)])

    def solver(rows):
        return np.linalg.solve(X[rows].T * w[rows] @ X[rows] + penalty, X[rows].T * w[rows])

    everyone = np.arange(len(y))
    hat = X @ solver(everyone)
    assert fit.beta == pytest.approx(solver(everyone) @ y)
    assert fit.leverages.to_numpy() == pytest.approx(hat.diagonal())
    assert fit.edf == pytest.approx(hat.trace())
    errors = [y[i] - X[i] @ solver(everyone != i) @ y[everyone != i] for i in everyone]
    row = fit.path.table.iloc[fit.path.chosen]
    assert [lmsel.LOOCV(fit), row.LOOCV] == pytest.approx([w @ np.square(errors) / w.sum()] * 2)
    gcv = w @ (y - hat @ y) ** 2 / w.sum() / (1 - hat.trace() / len(y)) ** 2
    assert [lmsel.GCV(fit), row.GCV] == pytest.approx([gcv] * 2)


def objective(fit, q):
    X, y, family = model_matrix(fit).to_numpy(), fit.design.outcome.y, fit.family

    def value(beta):
        deviance = family.unit_deviance(y, family.link.inverse(X @ beta)).mean()
        return deviance / 2 + fit.lam * (np.abs(beta * X.std(axis=0)) ** q).sum() / q

    return value


@pytest.mark.parametrize("q", [1.2, 1.5, 2, 3, 8])
@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "binomial",
        *map(lmsel.binomial, ["probit", "cloglog"]),
        "poisson",
        lmsel.Gamma("log"),
    ],
)
def test_a_convex_bridge_matches_a_general_optimiser(q, family):
    data = simulated(40, 4)
    if family != "gaussian":
        data["y"] = data.y > 0 if "binomial" in str(family) else np.ceil(np.exp(data.y / 3))
    fit = bridge("y ~ .", data, q=q, lam=0.05, family=family)
    value = objective(fit, q)
    found = optimize.minimize(value, np.zeros(5), jac="3-point", tol=1e-10)
    found = optimize.minimize(value, found.x, method="Nelder-Mead", tol=1e-9)
    assert fit.optimal
    assert value(fit.beta) <= found.fun + 1e-12
    assert fit.beta == pytest.approx(found.x, abs=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_concave_bridge_is_a_local_optimum_and_says_so(family):
    data = simulated(60, 8)
    data["y"] = data.y > 0 if family == "binomial" else data.y
    fit = bridge("y ~ .", data, q=0.5, lam=0.02, family=family)
    value = objective(fit, 0.5)
    assert 1 < fit.rank < 9
    nudges = 1e-4 * np.random.default_rng(0).normal(size=(100, 9))
    assert min(value(fit.beta + n) for n in [*nudges, *nudges * (fit.beta != 0)]) > value(fit.beta)
    assert fit.optimal is False
    assert "local optimum" in repr(fit)
    assert "local optimum" in repr(fit.summary())
    assert fit.path.coefficients.loc[fit.lam].to_numpy() == pytest.approx(fit.beta, abs=1e-6)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("high", "binomial")])
def test_bridge_at_zero_is_the_best_subset_for_its_charge(response, family):
    data, terms = with_factors(), ["x0", "x1", "a", "b"]
    subsets = (["1", *some] for size in range(5) for some in itertools.combinations(terms, size))
    fits = [glm(f"{response} ~ {'+'.join(some)}", data, family) for some in subsets]
    formula, folds = fits[-1].formula, np.arange(120) % 3
    for lam in (1e-4, 0.01, 0.1, 10):
        best = min(fits, key=lambda fit: fit.deviance / 240 + lam * fit.rank)
        fit = bridge(formula, data, q=0, lam=lam, family=family)
        assert (fit.terms, fit.optimal, fit.lam) == (best.terms, True, lam)
    assert bridge(formula, data, q=0, lam=10, penalty_factor={"b": 0}).terms == ["b"]
    table = bridge(formula, data, q=0, folds=folds, family=family).tuning.table
    for lam, error in table[["lam", "error"]].to_numpy()[3:30:6]:
        fixed = bridge(formula, data, q=0, lam=lam, family=family)
        assert cv_glm(fixed, folds=folds, loss="deviance").estimate == pytest.approx(error)


def test_bridge_includes_the_lasso_and_ridge():
    data = with_factors()
    for q, fitter in ((1, lasso), (2, ridge)):
        expected = fitter("y ~ a + x0", data, lam=0.1).beta
        assert bridge("y ~ a + x0", data, q=q, lam=0.1).beta == pytest.approx(expected)


@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(40, 5), (12, 30), (25, 120)]),
    alpha=st.sampled_from([0.0, 0.3, 1.0]),
    family=st.sampled_from(["gaussian", "binomial", "poisson"]),
)
def test_kkt_conditions_hold_at_every_point_of_the_path(seed, shape, alpha, family):
    data, rng = simulated(*shape, seed), np.random.default_rng(seed)
    if family != "gaussian":
        data["y"] = data.y > data.y.median() if family == "binomial" else np.ceil(data.y.abs())
    w, data["o"] = rng.uniform(0.2, 3, shape[0]).round() + 1, rng.normal(size=shape[0]) / 3
    fit = elastic_net("y ~ . - o + offset(o)", data, alpha=alpha, family=family, weights=w, lam=0.1)
    X, path = model_matrix(fit).to_numpy(), fit.path.coefficients
    means = fit.family.link.inverse(path.to_numpy() @ X.T + data.o.to_numpy())
    pulls = (data.y.to_numpy() - means) * w @ X / w.sum()
    sd, lam = np.cov(X.T, aweights=w, ddof=0).diagonal()[1:] ** 0.5, path.index.to_numpy()[:, None]
    theta = path.to_numpy()[:, 1:] * sd
    excess = pulls[:, 1:] / sd - lam * (alpha * np.sign(theta) + (1 - alpha) * theta)
    assert np.abs(pulls[:, 0]).max() < 1e-6
    assert (np.abs(excess) < 1e-6 + (theta == 0) * lam * alpha).all()


@pytest.mark.parametrize("fitter", FITTERS)
def test_no_penalty_is_maximum_likelihood(fitter, sets):
    data = sets["diabetes"]
    for formula, family in ((f"y ~ {TEN}", "gaussian"), ("high ~ bmi * factor(w)", "binomial")):
        expected = glm(formula, data, family)
        fit = fitter(formula, data, family=family, lam=0)
        assert fit.beta == pytest.approx(expected.beta, rel=1e-6)
        assert (fit.edf, lmsel.AIC(fit)) == pytest.approx((expected.rank, lmsel.AIC(expected)))
        assert fit.null_deviance == pytest.approx(expected.null_deviance)


# Terms as groups


def test_the_group_objective_is_the_documented_one():
    data, alpha, lam = with_factors(), 0.7, 0.1
    fit = elastic_net("y ~ a + x0", data, alpha=alpha, lam=lam, penalty_factor={"a": 2})
    X = model_matrix(fit).to_numpy()

    def value(beta):
        sizes = np.array([(X[:, 1:4] @ beta[1:4]).std(), (X[:, 4] * beta[4]).std()])
        penalties = alpha * np.sqrt([3, 1]) * sizes + (1 - alpha) * sizes**2 / 2
        return np.mean((data.y.to_numpy() - X @ beta) ** 2) / 2 + lam * penalties @ [2, 1]

    found = optimize.minimize(value, np.ones(5), jac="3-point", tol=1e-10)
    assert fit.beta == pytest.approx(found.x, abs=1e-5)


def test_a_term_enters_whole():
    path = lasso("y ~ a + b + poly(x0, 3)", with_factors(), lam=0.1).path.coefficients
    for prefix, width in (("a", 3), ("b", 2), ("poly", 3)):
        assert set((path.filter(regex=f"^{prefix}") != 0).sum(axis=1)) == {0, width}


@pytest.mark.parametrize("fitter", FITTERS)
@pytest.mark.parametrize(
    "terms",
    ["a + b + x0", "a * b * x0", "c * x0", "a / b", "a:b + a:c", "0 + a + b", "b * poly(x0, 2)"],
)
def test_predictions_do_not_depend_on_the_coding(fitter, terms):
    everyone = with_factors(200)
    data = everyone[(everyone.a != "p") | (everyone.b != "u")]  # leaves a cell empty
    reverse = {f: pd.Categorical(data[f], sorted(set(data[f]), reverse=True)) for f in "abc"}
    for response, options in (("y", {"weights": "w"}), ("high", {"family": "binomial"})):
        formula = f"{response} ~ {terms}"
        first = fitter(formula, data, lam=0.01, **options).predict(everyone).to_numpy()
        second = fitter(formula, data.assign(**reverse), lam=0.01, **options)
        assert second.predict(everyone).to_numpy() == pytest.approx(first, abs=1e-5)
    if "c" not in terms:
        summed = fitter(formula, data, lam=0.01, contrasts="sum", **options)
        assert summed.predict(everyone).to_numpy() == pytest.approx(first, abs=1e-5)


def test_tuning_with_a_lone_level_does_not_depend_on_the_reference():
    data = with_factors(60)
    curves = []
    for level in ("A", "z"):
        data.loc[0, "a"] = level
        with pytest.warns(LmselWarning, match="lack the levels"):
            curves.append(lasso("y ~ a * b + x0", data, K=4, seed=1).tuning.table.error.to_numpy())
    assert curves[0] == pytest.approx(curves[1])


@pytest.mark.parametrize("fitter", [lasso, elastic_net, lambda *a, **k: bridge(*a, q=1.5, **k)])
def test_degrees_of_freedom_are_the_divergence(fitter):
    data = with_factors(25)

    def fit(shift):
        return fitter("y ~ a + b + x0 + x1", data.assign(y=data.y + shift), lam=0.1)

    base = fit(0)
    slopes = [(fit(1e-4 * unit).fitted - base.fitted) @ unit / 1e-4 for unit in np.eye(25)]
    assert base.edf == pytest.approx(sum(slopes), abs=0.01)


# Choosing the penalty


@pytest.mark.parametrize("fitter", FITTERS)
def test_tuning_is_refitting_in_each_fold(fitter):
    data, folds, formula = with_factors(60), np.arange(60) % 3, "y ~ b + ns(x0, 3) + x1"
    table = fitter(formula, data, folds=folds, loss="absolute", weights="w").tuning.table
    for lam, error in table[["lam", "error"]].to_numpy()[5::40]:
        fixed = fitter(formula, data, lam=lam, weights="w")
        assert cv_glm(fixed, folds=folds, loss="absolute").estimate == pytest.approx(error)


@pytest.mark.parametrize("fitter", [lasso, ridge])
def test_tall_least_squares_never_gathers_the_matrix(fitter, monkeypatch):
    data, folds = simulated(40_000, 3, noise=30), np.arange(40_000) % 3
    monkeypatch.setattr(Design, "X", property(lambda _: pytest.fail("gathered the rows")))
    fit = fitter("y ~ .", data, folds=folds)
    fixed = fitter("y ~ .", data, lam=fit.lam)
    assert fit.tuning.table.error.min() == pytest.approx(cv_glm(fixed, folds=folds).estimate)


def test_the_grid_is_extended_at_either_end():
    exact = simulated(60, 3, noise=1e-5)
    for options in ({"seed": 1}, {"criterion": "GCV"}):
        fit = ridge("y ~ .", exact, **options)
        assert fit.lam < 1e-5
    noise = simulated(60, 3).assign(y=np.random.default_rng(3).normal(size=60))
    assert ridge("y ~ .", noise, criterion="GCV").lam > 1e4
    assert len(lasso("y ~ .", exact, seed=1).tuning) > 100
    with pytest.warns(LmselWarning, match="smallest in lam"):
        assert lasso("y ~ .", exact, lam=[0.5, 1.0], seed=1).lam == 0.5


def test_a_penalty_between_grid_points_is_solved_not_interpolated(diabetes):
    path = lasso("y ~ .", diabetes, criterion="BIC").path
    entry = int(np.flatnonzero(np.diff(path.table["size"]))[3])
    lam = path.table.lam[entry : entry + 2].mean()
    fit = lasso("y ~ .", diabetes, lam=lam)
    X = diabetes[fit.terms]
    pulls = fit.residuals @ (X / X.std(ddof=0)) / len(X)
    assert pulls.abs().to_numpy() == pytest.approx(lam, rel=1e-9)


@pytest.mark.parametrize("criterion", ["AIC", "BIC", "AICc", "Cp", "GCV"])
def test_the_paths_criteria_are_those_of_its_fits(criterion, sets):
    data, formula = sets["diabetes"], f"y ~ {TEN}"
    fit = lasso(formula, data, criterion=criterion, weights="w")
    scores = fit.path.table[criterion]
    variance = [lm(formula, data, weights="w").sigma ** 2] * (criterion == "Cp")
    assert fit.lam == fit.path.table.lam[scores.idxmin()]
    alone = lasso(formula, data, lam=fit.lam, weights="w")
    assert getattr(lmsel, criterion)(alone, *variance) == pytest.approx(scores.min())
    assert alone.path.best(criterion).lam == pytest.approx(fit.lam)


def test_cv_glm_tunes_again_in_each_fold():
    data, folds = simulated(45, 6), np.arange(45) % 3
    inner = np.arange(45) // 9
    predictions = cv_glm(lasso("y ~ .", data, folds=inner), folds=folds).predictions
    for fold in range(3):
        trained = lasso("y ~ .", data[folds != fold], folds=inner[folds != fold])
        expected = trained.predict(data[folds == fold]).to_numpy()
        assert predictions[folds == fold].to_numpy() == pytest.approx(expected)


# Hard data


@pytest.mark.parametrize("fitter", FITTERS)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("columns", [4, 60])
def test_constant_shifted_and_badly_scaled_columns_change_nothing(fitter, family, columns):
    data = simulated(40, columns)
    data["y"] = data.y > 0 if family == "binomial" else data.y
    hard = data.assign(x0=data.x0 * 1e150, x1=data.x1 * 1e-150, x2=data.x2 + 1e9, flat=0.1, nil=0)
    expected, fit = (fitter("y ~ .", d, family=family, lam=0.02) for d in (data, hard))
    assert fit.fitted.to_numpy() == pytest.approx(expected.fitted.to_numpy(), abs=1e-5)
    assert fit.coef[["flat", "nil"]].tolist() == [0, 0]


def test_duplicates_share_under_ridge_and_are_harmless_to_the_lasso():
    data = simulated(40, 3)
    twice = data.assign(twin=data.x0)
    for fitter in (ridge, elastic_net):
        coef = fitter("y ~ .", twice, lam=0.1).coef
        assert coef["x0"] == pytest.approx(coef["twin"])
    once, fit = (lasso("y ~ .", d, seed=1) for d in (data, twice))
    assert fit.fitted.to_numpy() == pytest.approx(once.fitted.to_numpy())
    assert fit.edf == once.edf


def test_unstandardised_ridge_on_wild_scales():
    data = simulated(40, 3)
    wild = data.assign(x0=data.x0 * 1e20, x2=data.x2 * 1e-20)
    fit = ridge("y ~ .", wild, lam=0.5, standardize=False)
    limit = ridge("y ~ x0 + x1", data, lam=0.5, standardize=False, penalty_factor={"x0": 0})
    assert fit.fitted.to_numpy() == pytest.approx(limit.fitted.to_numpy())
    assert (fit.edf, lmsel.LOOCV(fit)) == pytest.approx((limit.edf, lmsel.LOOCV(limit)))


@pytest.mark.parametrize("fitter", FITTERS)
def test_separable_classes(fitter):
    data = simulated(40, 3).assign(y=lambda d: d.x0 > 0)
    fit = fitter("y ~ .", data, family="binomial", K=4, seed=1)
    assert fit.converged
    assert np.abs(fit.beta).max() < 1000
    assert ((fit.fitted > 0.5) == data.y).mean() > 0.9
    with pytest.warns(LmselWarning, match="separate"):
        fitter("y ~ .", data, family="binomial", lam=0.1, penalty_factor={"x0": 0})


@pytest.mark.parametrize("fitter", FITTERS)
def test_nothing_to_fit(fitter):
    data = simulated(30, 2)
    assert fitter("y ~ 1", data, seed=1).beta == pytest.approx([data.y.mean()])
    with pytest.warns(LmselWarning, match="constant"):
        assert fitter("y ~ .", data.assign(y=0.1), seed=1).beta == pytest.approx([0.1, 0, 0])


def test_failure_to_converge_is_never_silent(monkeypatch, sets):
    monkeypatch.setattr(proximal_newton, "MAX_STEPS", 1)
    with pytest.warns(LmselWarning, match="did not converge at lam = 0.01"):
        fit = lasso("r ~ .", sets["nodal"], family="binomial", lam=0.01)
    assert not fit.converged
    assert not fit.optimal
    assert "did not converge" in repr(fit)


# The fit


def test_a_fit_describes_itself_and_survives_pickling(diabetes):
    fit = pickle.loads(pickle.dumps(lasso("y ~ .", diabetes, rule="1se", seed=1)))
    assert fit.terms == [name for name, value in fit.coef[1:].items() if value]
    assert fit.summary().coefficients.columns.tolist() == ["Estimate"]
    assert f"Terms kept: {len(fit.terms)} of 10" in repr(fit.summary())
    assert fit.path.coefficients.iloc[fit.path.chosen].to_numpy() == pytest.approx(fit.beta)
    assert fit.deviance == pytest.approx((fit.residuals**2).sum())
    assert lmsel.update(fit, ". ~ . - bmi").lam == fit.lam


def test_fits_stand_side_by_side(diabetes):
    train, test = lmsel.split(diabetes, (0.5, 0.5), seed=1)
    fits = {
        "step": lmsel.step(lm("y ~ .", train)),
        "ridge": ridge("y ~ .", train, criterion="LOOCV"),
        "lasso": lasso("y ~ .", train, K=3, seed=1),
        "bridge": bridge("y ~ .", train, q=0.5, lam=10),
    }
    table = lmsel.compare(fits, newdata=test, K=3, seed=1).table
    for name, fit in fits.items():
        assert table.loc[name, "AIC"] == pytest.approx(lmsel.AIC(fit))
        assert table.loc[name, "CV"] == pytest.approx(cv_glm(fit, K=3, seed=1).estimate)
    sparse = lasso("y ~ .", train, lam=10)
    confirmed = lmsel.confirm(sparse, test)
    assert confirmed.se.to_numpy() == pytest.approx(lm(f"y ~ {'+'.join(sparse.terms)}", test).se)
    inclusion = lmsel.stability(sparse, B=20, seed=1).inclusion
    assert inclusion["bmi"] == 1 > 0.5 > inclusion["tc"]


@pytest.mark.parametrize("fitter", [ridge, lasso])
def test_simulated_degrees_of_freedom(fitter):
    data = simulated(30, 6)
    fit = fitter("y ~ .", data, lam=0.2)
    found = lmsel.bias_variance(fit, fit.fitted, sigma=1, draws=150, seed=1)
    draws = np.random.default_rng(0).normal(size=(50, 30))
    refits = [fitter("y ~ .", data.assign(y=fit.fitted + e), lam=0.2) for e in draws]
    assert found.df == pytest.approx(np.mean([refit.edf for refit in refits]), rel=0.15)


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda fit: fit.se, "biases"),
        (lambda fit: fit.vcov, "biases"),
        (lambda fit: fit.predict(interval="confidence", method="naive"), "biases"),
        (lambda fit: fit.leverages, "not linear"),
        (lmsel.LOOCV, "not linear"),
        (lambda fit: lmsel.anova(fit, method="naive"), "penalised"),
        (lambda fit: lmsel.confint(fit, method="naive"), "penalised"),
        (lmsel.step, "penalised"),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(ask, reason, diabetes):
    with pytest.raises(LmselError, match=reason):
        ask(lasso("y ~ .", diabetes, lam=1))


@pytest.mark.parametrize(
    ("fitter", "options", "message"),
    [
        (lasso, {"lam": -1}, "lam must be"),
        (lasso, {"lam": [1, np.nan]}, "lam must be"),
        (lasso, {"lam": "cv"}, "lam must be"),
        (lasso, {"lam": []}, "lam must hold"),
        (lasso, {"alpha": 1}, "use lam"),
        (lasso, {"standardise": False}, "Did you mean 'standardize'"),
        (lasso, {"penalty_factor": {"bmii": 0}}, "Did you mean 'bmi'"),
        (lasso, {"penalty_factor": [1, 2]}, "each of the 10 terms"),
        (lasso, {"penalty_factor": {"bmi": -1}}, "penalty_factor of bmi"),
        (lasso, {"family": lmsel.poisson("identity")}, "convex deviance"),
        (lasso, {"criterion": "BIC", "rule": "1se"}, "needs standard errors"),
        (lasso, {"criterion": "BIC", "loss": "absolute"}, "are for criterion='cv'"),
        (ridge, {"criterion": "LOOCV", "folds": "sex"}, "are for criterion='cv'"),
        (lasso, {"alpha": 0.5}, "elastic_net"),
        (lasso, {"offset": "age"}, "in the formula"),
        (lasso, {"criterion": "LOOCV"}, "not linear"),
        (lasso, {"standardize": "no"}, "True or False"),
        (lasso, {"criterion": "BIC", "subset": range(8)}, "can interpolate"),
        (elastic_net, {"alpha": 2}, "alpha must be"),
        (bridge, {"q": 0, "criterion": "BIC"}, "best_subset"),
        (bridge, {"q": 0, "penalty_factor": {"bmi": 2}}, "costs the same"),
        (bridge, {"q": -1}, "q must be"),
    ],
)
def test_bad_options(fitter, options, message, diabetes):
    with pytest.raises(LmselError, match=message):
        fitter("y ~ .", diabetes, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_ctrl_c_inside_the_solver_is_a_keyboard_interrupt(family):
    X = np.random.default_rng(0).normal(size=(200, 60))
    data = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + X[::-1, 1] > 0)
    lasso("y ~ x0", data, family=family, lam=0.1)  # compile first
    for delay in np.linspace(0.01, 0.03, 10):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, _thread.interrupt_main).start()
            while True:
                lasso("y ~ .", data, family=family, criterion="GCV")
