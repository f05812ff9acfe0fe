import _thread
import itertools
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from lmsel import (
    AIC,
    BIC,
    GCV,
    AICc,
    Cp,
    LmselError,
    LmselWarning,
    best_subset,
    binomial,
    confirm,
    cv_glm,
    datasets,
    glm,
    lm,
    regsubsets,
    stability,
)
from lmsel.design.building import build_design
from lmsel.design.rows import LocalRows
from lmsel.likelihoods.families import gaussian
from lmsel.models.estimators import estimator_for
from lmsel.numerics.subsets import dive
from lmsel.numerics.subsets.search import Limit
from lmsel.selection.subsets.problem import SubsetProblem
from tests.reference import load_reference

DIABETES, DIABETES64 = datasets.load("diabetes"), datasets.load("diabetes64")
PENGUINS = datasets.load("penguins").dropna()


def simulate(n, p, seed=0, true=3):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    return pd.DataFrame(X).add_prefix("x").assign(y=X[:, :true].sum(axis=1) + random.normal(size=n))


def term_sets(path):
    return [set(terms) for terms in path.table["terms"]]


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("plain", "y ~ .", {}),
        ("three_best", "y ~ .", {"nbest": 3}),
        ("weighted", "y ~ .", {"weights": np.resize([1, 2, 3], 442)}),
        ("forced", "y ~ .", {"force_in": ["age", "glu"]}),
        ("no_intercept", "y ~ . - 1", {}),
    ],
)
def test_equals_leaps_on_30_columns(case, formula, options):
    expected = load_reference("subsets")[case]
    table = regsubsets(formula, DIABETES64.iloc[:, :31], **options).table.iloc[1:]
    assert table["size"].tolist() == expected["size"]
    np.testing.assert_allclose(table["rss"], expected["rss"], rtol=1e-9)


def test_proves_the_bic_optimum_of_64_columns():
    fit = best_subset("y ~ .", DIABETES64)
    assert fit.terms == ["sex", "bmi", "map", "hdl", "ltg", "age_sex", "bmi_map"]
    assert fit.deviance == pytest.approx(1_221_330, abs=1)
    assert (fit.optimal, fit.gap, fit.k) == (True, 0, np.log(442))


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "inverse_gaussian", "poisson"])
def test_criteria_are_those_of_the_fits_and_are_minimised(family):
    formula = "body_mass_g ~ island + bill_depth_mm + sex + factor(year)"
    options = {"family": family, "weights": "flipper_length_mm %% 3 + 1"}
    path = regsubsets(formula, PENGUINS.iloc[::9], nbest=6, **options)
    table, fits = path.table, [path.model(row) for row in range(16)]
    expected = {
        "rss": [fit.deviance for fit in fits],
        "adjR2": [fit.adj_r_squared for fit in fits],
        "Cp": [Cp(fit, fits[-1].dispersion, reselect=False) for fit in fits],
        "GCV": [GCV(fit, reselect=False) for fit in fits],
        **{score.__name__: [score(fit) for fit in fits] for score in (AIC, BIC, AICc)},
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-8, atol=1e-12)
        if name not in ("rss", "adjR2"):
            best = best_subset(formula, PENGUINS.iloc[::9], criterion=name, **options)
            assert best.terms == fits[np.argmin(values)].terms == best.path.best().terms


def test_a_link_that_is_not_natural():
    data, family = datasets.load("nodal"), binomial("probit")
    names = data.columns.drop("r")
    subsets = [terms for size in range(6) for terms in itertools.combinations(names, size)]
    least = min(AIC(glm(" + ".join(["r ~ 1", *terms]), data, family)) for terms in subsets)
    assert AIC(best_subset("r ~ .", data, family=family, criterion="AIC")) == pytest.approx(least)


def test_logistic_search_of_12_terms_equals_enumeration():
    data = simulate(120, 12).assign(y=lambda frame: frame["y"] > 0)
    X, y = np.column_stack([np.ones(120), data.iloc[:, :12]]), data["y"].to_numpy()
    least = []
    for size in range(13):
        chosen = [(0, *rest) for rest in itertools.combinations(range(1, 13), size)]
        stack, eta = X.T[np.array(chosen)], np.zeros((len(chosen), 120))
        for _ in range(9):
            mu = 1 / (1 + np.exp(-eta))
            information = (stack * (mu * (1 - mu))[:, None]) @ stack.mT
            eta += (stack.mT @ np.linalg.solve(information, stack @ (y - mu)[..., None]))[..., 0]
        least.append(2 * (np.logaddexp(0, eta) - y * eta).sum(axis=1).min())
    np.testing.assert_allclose(regsubsets("y ~ .", data, family="binomial").table["rss"], least)


def test_quasi_families_go_by_cp():
    path = regsubsets("y ~ bmi + age + ltg", DIABETES, family="quasipoisson")
    assert "AIC" not in path.table
    fit = best_subset("y ~ bmi + age + ltg", DIABETES, family="quasipoisson", criterion="Cp")
    assert fit.terms == path.best().terms == ["bmi", "ltg"]


def test_threads_do_not_change_the_search(monkeypatch):
    monkeypatch.setattr(dive, "WORK_PER_STEP", 2**18)
    problem = SubsetProblem(
        build_design("y ~ .", DIABETES64.iloc[:, :37]), estimator_for(gaussian())
    )
    outcomes = []
    for threads in (1, 2, 5):
        with threadpool_limits(threads):
            outcomes.append(problem.best_of_each_size(nbest=2))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert outcomes[0].work > 32 * 2**18


@pytest.mark.parametrize("work", [0, 2e6, 1e7, 3e7])
def test_gaps_of_an_unfinished_search_are_valid(work, monkeypatch):
    problem = SubsetProblem(
        build_design("y ~ .", simulate(60, 30, true=0)), estimator_for(gaussian())
    )
    truth = np.array([model.loss for model in problem.best_of_each_size().models])
    monkeypatch.setattr(dive, "WORK_PER_STEP", 2**16)
    models, gaps, _ = problem.best_of_each_size(limit=Limit(work=work))
    losses = np.array([model.loss for model in models])
    assert max(gaps) > 0
    assert (losses - gaps <= truth * (1 + 1e-12)).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_with_no_time_the_gap_still_holds(family):
    hasty = best_subset("y ~ .", DIABETES, family=family, time_limit=0)
    best = best_subset("y ~ .", DIABETES, family=family)
    assert hasty.optimal is False
    assert BIC(hasty) - hasty.gap <= BIC(best) <= BIC(hasty)
    table = regsubsets("y ~ .", DIABETES, family=family, time_limit=0).table
    assert not table["optimal"].all()


def test_a_time_limit_gives_a_good_model_of_hundreds_of_columns():
    fit = best_subset("y ~ .", simulate(400, 200), time_limit=0.5)
    assert {"x0", "x1", "x2"} <= set(fit.terms)
    assert not fit.optimal and 0 < fit.gap < np.inf


def test_ctrl_c_stops_a_hopeless_search():
    data = simulate(200, 150, true=0)
    regsubsets("y ~ x0", data)  # compile first
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, _thread.interrupt_main).start()
        regsubsets("y ~ .", data)


def test_more_columns_than_rows():
    data = simulate(15, 40)
    X, y = data.iloc[:, :40].to_numpy(), data["y"].to_numpy()
    X, y = X - X.mean(axis=0), y - y.mean()
    triples = np.array(list(itertools.combinations(range(40), 3)))
    explained = np.sum((y @ np.linalg.qr(X.T[triples].mT)[0]) ** 2, axis=1)
    table = regsubsets("y ~ .", data, nvmax=3).table
    assert table["terms"][3] == tuple(f"x{j}" for j in triples[explained.argmax()])
    assert BIC(best_subset("y ~ .", data, nvmax=3)) == pytest.approx(table["BIC"].min())
    with pytest.raises(LmselError, match="Give nvmax"):
        regsubsets("y ~ .", data)
    with pytest.raises(LmselError, match="Give sigma2"):
        best_subset("y ~ .", data, nvmax=3, criterion="Cp")


def test_ill_conditioned_powers():
    data = datasets.load("yesterday")
    powers = [f"I(x^{degree})" for degree in range(1, 11)]
    table = regsubsets("y.yesterday ~ " + " + ".join(powers), data).table
    for size in (2, 8, 9):
        formulas = ["y.yesterday ~ " + " + ".join(c) for c in itertools.combinations(powers, size)]
        least = min(lm(formula, data).deviance for formula in formulas)
        assert table["rss"][size] == pytest.approx(least, rel=1e-6)


def test_singular_subsets_are_skipped_and_the_rest_agree_with_lm():
    data = DIABETES[["y", "bmi", "ltg", "map"]].assign(total=DIABETES["bmi"] + DIABETES["ltg"])
    path = regsubsets("y ~ .", data, nbest=9)
    assert len(path) == 1 + 4 + 6 + 3
    for row, (terms, rss) in enumerate(path.table[["terms", "rss"]].to_numpy()):
        plain = lm(" + ".join(["y ~ 1", *terms]), data)
        pd.testing.assert_series_equal(path.model(row).coef, plain.coef)
        assert plain.coef.notna().all() and rss == pytest.approx(plain.deviance)


def test_exact_ties_go_to_the_earlier_term_and_near_ties_to_the_better():
    data = DIABETES[["y", "bmi", "ltg"]].assign(copy=3 * DIABETES["bmi"])
    assert best_subset("y ~ copy + bmi + ltg", data).terms == ["copy", "ltg"]
    assert best_subset("y ~ bmi + copy + ltg", data).terms == ["bmi", "ltg"]
    data["copy"] += 1e-9 * data["y"]
    assert regsubsets("y ~ bmi + copy + ltg", data).table["terms"][1] == ("copy",)


def test_several_forced_terms_are_kept_with_their_margins():
    path = regsubsets("y ~ bmi + ltg + tc + age * sex", DIABETES, force_in=["sex:age", "tc"])
    assert path.table["size"].tolist() == [4, 5, 6]
    assert all({"age", "sex", "age:sex", "tc"} <= terms for terms in term_sets(path))
    assert {"age", "glu"} <= set(best_subset("y ~ .", DIABETES, force_in="age + glu").terms)


def test_reference_level_column_order_and_nvmax_do_not_matter():
    formula = "body_mass_g ~ . + species:bill_depth_mm"
    expected = term_sets(regsubsets(formula, PENGUINS))
    flipped = PENGUINS.assign(
        species=pd.Categorical(PENGUINS["species"], ["Gentoo", "Chinstrap", "Adelie"])
    )
    assert term_sets(regsubsets(formula, flipped)) == expected
    assert term_sets(regsubsets(formula, PENGUINS, contrasts="sum")) == expected
    assert term_sets(regsubsets(formula, PENGUINS, nvmax=3)) == expected[:4]
    reordered = term_sets(regsubsets(formula, PENGUINS.iloc[:, ::-1]))
    assert [
        {":".join(sorted(t.split(":"))[::-1]) for t in terms} for terms in reordered
    ] == expected


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_units_do_not_matter(scale):
    moved = DIABETES.assign(bmi=DIABETES["bmi"] * scale, ltg=DIABETES["ltg"] + 1e8)
    moved["y"] = moved["y"] / scale
    assert term_sets(regsubsets("y ~ .", moved)) == term_sets(regsubsets("y ~ .", DIABETES))


def test_a_perfect_fit_gives_the_smallest_model():
    data = simulate(100, 60).assign(y=lambda frame: 2 * frame["x5"] - frame["x41"] / 3)
    assert best_subset("y ~ .", data).terms == ["x5", "x41"]
    assert regsubsets("y ~ .", data).best().terms == ["x5", "x41"]
    with pytest.warns(LmselWarning, match="constant"):
        assert best_subset("y ~ .", data.assign(y=0.1)).terms == []


def test_nothing_to_choose():
    assert best_subset("y ~ 1", DIABETES).optimal
    assert regsubsets("y ~ bmi", DIABETES, nvmax=0).table["terms"].tolist() == [()]


def test_the_path_holds_a_best_model_that_is_not_the_best_of_its_size():
    data = simulate(200, 1, true=1)
    data["coarse"] = "bin" + pd.qcut(data["x0"] + 0.05 * data["y"], 40, labels=False).astype(str)
    fit = best_subset("y ~ .", data)
    assert fit.path.table["terms"].tolist()[1:3] == [("coarse",), ("x0",)]
    assert fit.terms == fit.path.best().terms == ["x0"]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cross_validation_repeats_the_search_in_each_fold(family):
    formula, folds = "y ~ age + poly(bmi, 2) + factor(sex) + ltg + tc", np.arange(442) % 3
    errors, honest = np.zeros(6), 0.0
    for fold in range(3):
        train, test = DIABETES[folds != fold], DIABETES[folds == fold]
        path = regsubsets(formula, train, family=family)
        fits = [*map(path.model, range(6)), best_subset(formula, train, family=family)]
        losses = [np.sum((fit.predict(test, type="response") - test["y"]) ** 2) for fit in fits]
        errors, honest = errors + losses[:6], honest + losses[6]
    tuned = best_subset(
        formula, DIABETES, family=family, criterion="cv", folds=folds, loss="squared"
    )
    np.testing.assert_allclose(tuned.tuning.table["error"], errors / 442)
    assert len(tuned.terms) == errors.argmin() and tuned.optimal
    chosen = pickle.loads(pickle.dumps(best_subset(formula, DIABETES, family=family)))
    assert cv_glm(chosen, folds=folds).estimate == pytest.approx(honest / 442)
    third = regsubsets(formula, DIABETES, family=family).model(3)
    assert cv_glm(third, folds=folds).estimate == pytest.approx(errors[3] / 442)


def test_a_fold_may_lose_a_factor():
    data = simulate(30, 3).assign(rare=["b"] + ["a"] * 29)
    with pytest.warns(LmselWarning, match="rare"):
        fit = best_subset("y ~ . + rare:x0", data, criterion="cv", K=3, seed=1, time_limit=60)
    assert np.isfinite(fit.tuning.table["error"]).all()


def test_least_squares_reads_the_rows_once(monkeypatch):
    passes, map_blocks = [], LocalRows.map_blocks
    monkeypatch.setattr(
        LocalRows, "map_blocks", lambda *args: passes.append(1) or map_blocks(*args)
    )
    data = simulate(40_000, 6)
    lm("y ~ .", data)
    for_one_fit = len(passes)
    assert best_subset("y ~ .", data).terms == ["x0", "x1", "x2"]
    assert len(passes) == 2 * for_one_fit > 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ .", {"force_in": "bmii"}, "Did you mean 'bmi'"),
        ("y ~ .", {"force_in": [1]}, "labels of terms"),
        ("y ~ .", {"force_in": "age + sex", "nvmax": 1}, "make 2 terms"),
        ("y ~ .", {"nvmax": 1.5}, "nvmax must be"),
        ("y ~ .", {"time_limit": -1}, "time_limit must be"),
        ("y ~ .", {"criterion": "bic"}, "criterion must be"),
        ("y ~ .", {"criterion": "Cp", "k": 3}, "k replaces"),
        ("y ~ .", {"sigma2": 3}, "sigma2 is for"),
        ("y ~ .", {"folds": "sex"}, "are for criterion='cv'"),
        (
            "y ~ .",
            {"family": "quasipoisson"},
            "no BIC. Choose by another criterion, such as 'QAIC'",
        ),
        ("y ~ .", {"rule": "1se"}, "are for criterion='cv'"),
        ("y ~ .", {"loss": "absolute"}, "are for criterion='cv'"),
        ("y ~ .", {"family": "quasipoisson"}, "no likelihood"),
        ("y ~ .", {"family": "binomial"}, "between 0 and 1"),
        ("y ~ bmi:age + bmi:factor(sex)", {}, "Add its margin bmi"),
        ("y ~ factor(age) * factor(glu)", {"nvmax": 2}, "past the limit"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(LmselError, match=message):
        best_subset(formula, DIABETES, **options)


def test_results_serve_confirm_and_stability():
    data = simulate(200, 6)
    fit = best_subset("y ~ .", data.iloc[:100])
    assert confirm(fit, data.iloc[100:]).terms == fit.terms
    inclusion = stability(fit, B=10, seed=1).inclusion
    assert len(inclusion) == 6 and (inclusion[["x0", "x1", "x2"]] == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_empty_model_explains_exactly_nothing(seed):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(200, 4)), columns=list("yabc"))
    empty = regsubsets("y ~ .", data).table.iloc[0]
    assert (empty["R2"], empty["adjR2"]) == (0, 0)
