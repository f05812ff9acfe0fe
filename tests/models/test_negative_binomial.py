"""The negative binomial against MASS, and in every tool against plain refitting."""

import itertools
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import lmsel
from lmsel import LmselError, LmselWarning, anova, drop1, glm, glm_nb, negative_binomial, step
from lmsel.selection.stepwise.search import prepare
from tests.reference import load_reference

R = load_reference("negative_binomial")
DATA = pd.DataFrame(R["data"])
FORMULA = "y ~ a + b + c + g"


def cases(name):
    return pytest.mark.parametrize("case", R[name], ids=lambda case: case["formula"])


def log_density(fit, rows):
    mu = fit.predict(rows, type="response")
    return stats.nbinom.logpmf(rows.y, fit.theta, fit.theta / (fit.theta + mu))


def check_against_r(fit, case):
    assert fit.coef.tolist() == approx(case["coef"], rel=1e-6)
    assert fit.se.tolist() == approx(case["se"], rel=1e-6)
    assert [fit.deviance, fit.null_deviance] == approx([case["deviance"], case["null_deviance"]])
    assert [fit.logLik, lmsel.AIC(fit), lmsel.BIC(fit)] == approx(
        [case["logLik"], case["AIC"], case["BIC"]], rel=1e-9
    )
    assert lmsel.cooks_distance(fit)[:5].tolist() == approx(case["cooks"], rel=1e-4)


@cases("estimated")
def test_fits_match_glm_nb(case):
    fit = glm_nb(case["formula"], DATA, link=case.get("link", "log"), weights=case.get("weights"))
    check_against_r(fit, case)
    assert [fit.theta, fit.theta_se] == approx([case["theta"], case["theta_se"]], rel=1e-6)
    assert fit.logLik.df == case["df"]


@cases("fixed")
def test_a_given_theta_matches_glm(case):
    family = negative_binomial(case["theta"], case["link"])
    fit = glm(case["formula"], DATA, family, weights=case.get("weights"))
    check_against_r(fit, case)
    assert (fit.theta, fit.logLik.df) == (case["theta"], case["df"])


def test_no_overdispersion_gives_the_poisson_fit_and_says_so():
    case = R["none"]
    with pytest.warns(LmselWarning, match="no overdispersion"):
        fit = glm_nb(case["formula"], DATA)
    assert case["theta_reached"] > 1e4
    assert fit.theta == np.inf
    assert "Poisson fit" in str(fit.summary())
    check_against_r(fit, case | {"AIC": case["AIC"] + 2, "BIC": case["BIC"] + np.log(fit.nobs)})


def test_tests_and_intervals_match_mass():
    expected = R["tests"]
    *_, largest = fits = [glm_nb(formula, DATA) for formula in expected["formulas"]]
    between, dropped = anova(*fits), drop1(largest, test="Chisq")
    assert between["Deviance"][1:].tolist() == approx(expected["LR"][1:])
    assert between["Pr(>Chi)"][1:].tolist() == approx(expected["p"][1:], rel=1e-5)
    assert anova(largest)["Resid. Dev"].tolist() == approx(expected["sequential"])
    assert dropped.index.tolist() == expected["dropped"]["terms"]
    assert dropped["AIC"].tolist() == approx(expected["dropped"]["AIC"], rel=1e-9)
    assert dropped["LRT"][1:].tolist() == approx(expected["dropped"]["LRT"][1:])
    assert lmsel.confint(largest).to_numpy() == approx(np.array(expected["confint"]), abs=1e-4)


@cases("searches")
def test_step_matches_step_aic_move_for_move(case):
    start = glm_nb(case["formula"], DATA, weights=case.get("weights"))
    chosen = step(start, case.get("scope"), direction=case["direction"], k=case.get("k", 2))
    table = chosen.path.table
    assert [sorted(move[2:].split(":")) for move in table["Step"]] == [
        sorted(move[2:].split(":")) for move in case["steps"]
    ]
    assert table["AIC"].tolist() == approx(case["AIC"], rel=1e-9)
    assert table["Resid. Dev"].tolist() == approx(case["deviance"])
    assert chosen.theta == approx(case["theta"])


def test_subsets_match_enumeration():
    terms = ["a", "b", "c", "g", "h"]
    subsets = [s for size in range(6) for s in itertools.combinations(terms, size)]
    fits = {s: glm_nb(" + ".join(["y ~ 1", *s]), DATA) for s in subsets}
    formula = "y ~ " + " + ".join(terms)
    table = lmsel.regsubsets(formula, DATA, family="negative_binomial").table
    for size, found, aic in table[["size", "terms", "AIC"]].itertuples(index=False):
        assert found == max((s for s in subsets if len(s) == size), key=lambda s: fits[s].logLik)
        assert aic == approx(lmsel.AIC(fits[found]), rel=1e-9)
    best = lmsel.best_subset(formula, DATA, family="negative_binomial", criterion="BIC")
    assert best.theta == approx(min(fits.values(), key=lmsel.BIC).theta)


@pytest.mark.parametrize("lam", [0.3, 0.05])
def test_the_lasso_meets_its_optimality_conditions(lam):
    fit = lmsel.lasso("y ~ a + b + c + e", DATA, family="negative_binomial", lam=lam)
    X, mu, slopes = DATA[[*"abce"]], fit.fitted, fit.coef[1:]
    score = (DATA.y - mu) / (1 + mu / fit.theta)
    pulls = score @ X / len(X) / X.std(ddof=0) / lam
    assert 0 < np.count_nonzero(slopes) < 4
    assert score.mean() == approx(0, abs=1e-6)
    assert pulls[slopes != 0].tolist() == approx(np.sign(slopes[slopes != 0]).tolist(), abs=1e-5)
    assert (pulls[slopes == 0].abs() < 1).all()
    assert fit.theta == approx(glm_nb("y ~ 0 + offset(eta)", DATA.assign(eta=np.log(mu))).theta)


@pytest.mark.parametrize(
    "procedure",
    [
        lambda rows: glm_nb(FORMULA, rows),
        lambda rows: step(glm_nb(FORMULA, rows)),
        lambda rows: lmsel.ridge(FORMULA, rows, family="negative_binomial", lam=0.1),
    ],
)
def test_each_fold_estimates_its_own_theta(procedure):
    folds, total = np.arange(len(DATA)) % 3, stats.poisson.logpmf(DATA.y, DATA.y).sum()
    for fold in range(3):
        total -= log_density(procedure(DATA[folds != fold]), DATA[folds == fold]).sum()
    result = lmsel.cv_glm(procedure(DATA), folds=folds, loss="deviance")
    assert result.estimate == approx(2 * total / len(DATA))


def test_the_other_tools_carry_theta_along():
    first, second = DATA[::2], DATA[1::2]
    chosen = lmsel.cv_step(glm_nb("y ~ 1", first), "~ a + c", K=3, seed=1)
    assert chosen.theta == approx(glm_nb(chosen.formula, first).theta)
    assert lmsel.confirm(chosen, second).theta == approx(glm_nb(chosen.formula, second).theta)
    assert pickle.loads(pickle.dumps(chosen)).theta_se == chosen.theta_se
    fit = glm_nb(FORMULA, DATA)
    assert glm_nb(FORMULA, dd.from_pandas(DATA, 2)).theta == approx(fit.theta)
    both = {"poisson": glm(FORMULA, DATA, "poisson"), "negative binomial": fit}
    errors = lmsel.compare(both, criteria=["CV"], loss="deviance", K=3, seed=1).table["CV"]
    assert errors["negative binomial"] < errors["poisson"]
    variances = lmsel.simulate(fit, 500, seed=1).var(axis=1)
    assert (variances / (fit.fitted + fit.fitted**2 / fit.theta)).mean() == approx(1, abs=0.03)


@pytest.mark.filterwarnings("ignore:.*no overdispersion")
@pytest.mark.parametrize(("spread", "is_poisson"), [(7, True), (14, False)])
def test_the_higher_of_two_peaks_is_found(spread, is_poisson):
    # The large counts are fitted exactly, which makes a peak at the Poisson whatever the others do.
    data = {"y": [0, spread] * 4 + [5000, 9000, 7000], "g": [*"aaaaaaaabcd"]}
    fit = glm_nb("y ~ g", data)
    held = [glm("y ~ g", data, negative_binomial(t)).logLik for t in np.geomspace(0.1, 1e8, 19)]
    assert (np.diff(np.sign(np.diff(held))) != 0).sum() == 2
    assert fit.logLik >= max(held)
    assert (fit.theta == np.inf) == is_poisson


def hard_counts(seed, rows, theta, outlier):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_t(3, (rows, 4)), columns=list("abcd"))
    data["g"] = rng.permutation(np.resize(list("uvw"), rows))
    eta = rng.uniform(0, 4) + np.clip(data[[*"abcd"]] @ rng.normal(size=4) ** 3 / 6, -3, 3)
    data["y"] = rng.poisson(rng.gamma(theta, np.exp(eta) / theta))
    data.loc[0, "y"] += outlier
    data["h"] = np.arange(rows) < 2
    data["w"] = rng.integers(1, 4, rows) * rng.choice([0.01, 1, 100])
    return data


def bounds_and_losses(data):
    fit = glm_nb("y ~ a + b + g", data, weights="w")
    search, design = prepare(fit, "~ . + c + d + h", "both")
    position = search.start(design, fit)
    for adding, places in ((False, position.droppable()), (True, position.addable())):
        trials = position.neighbours(places, adding=adding).trials
        for place, bound in zip(places, trials.loss, strict=True):
            change = f"{'+' if adding else '-'} {position.scope.upper.labels[place]}"
            refit = glm_nb(f"{fit.formula} {change}", data, weights="w")
            yield bound, refit.optimum.loss


@pytest.mark.filterwarnings("ignore:.*(separation|no overdispersion)")
@settings(max_examples=15)
@example(2, 100, 30, 0)  # a bound at the held theta is too high here
@given(
    st.integers(0, 10**6),
    st.sampled_from([400, 100, 15]),
    st.sampled_from([2, 0.1, 30, 1e6]),
    st.sampled_from([0, 100, 10_000]),
)
def test_bounds_lie_below_refitted_losses(seed, rows, theta, outlier):
    for bound, loss in bounds_and_losses(hard_counts(seed, rows, theta, outlier)):
        assert bound <= loss * (1 + 1e-10)


def test_bounds_are_close_where_theta_is_well_known():
    bounds, losses = np.array([*bounds_and_losses(hard_counts(1, 2000, 2, 0).assign(w=1))]).T
    assert (losses - bounds).min() < 0.1


def test_what_has_no_meaning_is_refused():
    fit = glm_nb(FORMULA, DATA)
    for call, message in [
        (lambda: negative_binomial(0), "above 0"),
        (lambda: negative_binomial("sqrt"), "link="),
        (lambda: glm_nb("a ~ b", DATA), "zero or more"),
        (lambda: step(fit, criterion="Cp"), "theta is estimated"),
        (lambda: drop1(fit, test="F"), "theta is estimated"),
        (lambda: anova(glm("y ~ a", DATA, "poisson"), fit), "one family"),
    ]:
        with pytest.raises(LmselError, match=message):
            call()
