"""Tweedie and quasi families give R's numbers, and work with every tool."""

import itertools
import pickle

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lmsel
from lmsel import AIC, QAIC, LmselError, LmselWarning, QAICc, glm, quasi, tweedie
from lmsel.likelihoods.compound_poisson import log_peak
from tests.reference import load_reference

TWEEDIE, QUASI = load_reference("tweedie"), load_reference("quasi")
CLAIMS, COUNTS = pd.DataFrame(TWEEDIE["data"]), pd.DataFrame(QUASI["data"])
FULL = "y ~ a + b + g"


def fit_like_r(response, family, weighted):
    formula = f"{response} ~ a + b + g" + " + offset(o)" * weighted
    return glm(formula, CLAIMS, family, weights="w" if weighted else None)


def agrees(fit, case, names, rtol=1e-6):
    for name in names:
        assert_allclose(getattr(fit, name), case[name], rtol=rtol, atol=rtol / 10, err_msg=name)


@pytest.mark.parametrize("case", TWEEDIE["fits"], ids="{response}-{power}-{link:.2f}".format_map)
def test_fits_match_statmod_and_likelihoods_the_tweedie_package(case):
    fit = fit_like_r(case["response"], tweedie(case["power"], case["link"]), case["weighted"])
    agrees(fit, case, ["coef", "se", "deviance", "null_deviance", "dispersion"])
    assert fit.sigma == pytest.approx(case["dispersion"] ** 0.5)
    if "logLik" in case:
        assert fit.logLik == pytest.approx(case["logLik"], abs=1e-6)
        assert fit.ml_dispersion == pytest.approx(case["phi"], rel=1e-5)


@pytest.mark.parametrize("case", TWEEDIE["profiled"], ids=["plain", "weighted"])
def test_the_power_maximises_the_likelihood(case):
    fit = fit_like_r("y", "tweedie", case["weighted"])
    assert fit.var_power == pytest.approx(case["power"], abs=1e-5)
    assert (fit.logLik, fit.logLik.df) == (pytest.approx(case["logLik"], abs=1e-6), 7)
    agrees(fit, case, ["coef", "se", "deviance", "null_deviance"], 1e-4)


def test_the_tweedie_package_gives_the_same_aic_and_profile():
    assert AIC(glm(FULL, CLAIMS, tweedie(1.5))) == pytest.approx(TWEEDIE["AIC"], abs=1e-6)
    assert glm(FULL, CLAIMS, tweedie).var_power == pytest.approx(TWEEDIE["profile_power"], abs=0.01)


@pytest.mark.parametrize("power", [1.01, 1.1, 1.2, 1.5, 1.99])
def test_the_density_matches_its_whole_series_and_wrights_function(power):
    shape, rate = (2 - power) / (power - 1), np.geomspace(1e-6, 2e4, 40)
    log_z, counts = (1 + shape) * np.log(rate) + shape * np.log(shape), np.arange(1, 22_000)
    terms = counts * log_z[:, None] - special.gammaln(counts + 1) - special.gammaln(shape * counts)
    ours = log_peak(power, np.log(rate * (2 - power))) + (1 + shape) * rate
    assert_allclose(ours, special.logsumexp(terms, axis=1), rtol=1e-13, atol=1e-10)
    if power >= 1.5:
        assert_allclose(ours, special.log_wright_bessel(shape, 0, np.exp(log_z)), atol=1e-8)


def test_units_of_the_response_and_weights_change_nothing():
    fit = glm(FULL, CLAIMS, tweedie, weights="w")
    other = glm(FULL, CLAIMS.assign(y=CLAIMS.y * 1e9, w=CLAIMS.w / 1e3), tweedie, weights="w")
    assert other.var_power == pytest.approx(fit.var_power, abs=1e-5)
    assert other.logLik + (CLAIMS.y > 0).sum() * np.log(1e9) == pytest.approx(fit.logLik)


def subsets(response, terms):
    every = (itertools.combinations(terms, size) for size in range(len(terms) + 1))
    return [f"{response} ~ {' + '.join(some) or 1}" for some in itertools.chain(*every)]


@pytest.mark.parametrize("family", [tweedie(1.3), tweedie()], ids=repr)
def test_searches_and_tests_agree_with_refitting(family):
    fits = {f: glm(f, CLAIMS, family, weights="w") for f in subsets("y", "abgo")}
    full, best = fits[FULL + " + o"], min(fits.values(), key=AIC)
    chosen = lmsel.step(full)
    assert chosen.terms == best.terms != full.terms
    uncounted = 2 * len(family.estimated)  # as extractAIC leaves out a negative binomial's theta
    assert_allclose(chosen.path.table["AIC"].iloc[[0, -1]] + uncounted, [AIC(full), AIC(best)])
    found = lmsel.best_subset(full.formula, CLAIMS, family=family, criterion="AIC", weights="w")
    assert (found.terms, found.optimal) == (best.terms, True)
    smaller = [fits[f] for f in subsets("y", "abgo")[-2:-6:-1]]
    assert_allclose(lmsel.drop1(full)["AIC"] + uncounted, [*map(AIC, [full, *smaller])])
    if family.estimated:
        ratio = 2 * (full.logLik - smaller[0].logLik)
        table = lmsel.anova(smaller[0], full, test="Chisq")
        assert_allclose(table.iloc[1, -2:], [ratio, special.chdtrc(1, ratio)], rtol=1e-6)


@pytest.mark.parametrize("family", [tweedie(1.3), tweedie(), quasi("log", "mu")], ids=repr)
def test_every_tool_takes_the_family(family):
    fit, folds = glm(FULL, CLAIMS, family), np.arange(120) % 2
    assert_allclose(pickle.loads(pickle.dumps(fit)).se, fit.se)
    interval = lmsel.confint(fit).to_numpy()
    assert_allclose(np.diff(interval).ravel(), 3.92 * fit.se, rtol=0.05)
    assert lmsel.anova(fit)["Resid. Dev"].iloc[0] == pytest.approx(fit.null_deviance)
    assert np.isfinite(lmsel.cooks_distance(fit) + lmsel.rstudent(fit)).all()
    assert family.name in str(fit.summary())
    fit.plot()
    plt.close("all")

    refits = [glm(FULL, CLAIMS[folds != k], family) for k in (0, 1)]
    mu = pd.concat([f.predict(CLAIMS[folds == k], type="response") for k, f in enumerate(refits)])
    scoring = tweedie(1.5) if family.estimated else family
    expected = scoring.unit_deviance(CLAIMS.y, mu.sort_index()).mean()
    assert lmsel.cv_glm(fit, folds=folds, loss="deviance").estimate == pytest.approx(expected, 1e-5)
    assert len(lmsel.compare([fit, glm("y ~ a", CLAIMS, family)], folds=folds).table) == 2

    tuned = lmsel.cv_step(glm("y ~ 1", CLAIMS[:90], family), "~ a + b", k=[0, 500], K=2, seed=1)
    assert tuned.terms == {0: ["a", "b"], 500: []}[tuned.k]
    confirmed = lmsel.confirm(tuned, CLAIMS[90:])
    assert_allclose(confirmed.coef, glm(tuned.formula, CLAIMS[90:], family).coef, rtol=1e-4)
    assert_allclose(lmsel.lasso(FULL, CLAIMS, family=family, lam=1e-9).coef, fit.coef, atol=1e-5)
    with dask.config.set(scheduler="synchronous"):
        spread = glm(FULL, dd.from_pandas(CLAIMS, npartitions=2), family)
        assert_allclose(spread.coef, fit.coef, atol=1e-6)
        assert family.quasi or AIC(spread) == pytest.approx(AIC(fit))


def test_draws_have_the_fitted_mean_variance_and_zeros():
    fit = glm(FULL, CLAIMS, tweedie, weights="w")
    draws, mu, power = lmsel.simulate(fit, 2000, seed=1), fit.fitted, fit.var_power
    phi = fit.ml_dispersion / CLAIMS.w
    ours = draws.mean(axis=1), draws.var(axis=1), (draws == 0).mean(axis=1)
    theory = mu, phi * mu**power, np.exp(-(mu ** (2 - power)) / (phi * (2 - power)))
    assert_allclose(np.mean(ours, axis=1), np.mean(theory, axis=1), rtol=0.02)


def test_a_power_at_the_end_of_its_range_is_pointed_out():
    with pytest.warns(LmselWarning, match="still rises at var_power = 1.99"):
        glm("I(positive^4) ~ 1", CLAIMS, tweedie)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tweedie("1.5"), "var_power"),
        (lambda: quasi("log", "mu^4"), "variance"),
        (lambda: glm("I(y - 1) ~ a", CLAIMS, tweedie), "zero or more"),
        (lambda: glm("y ~ a", CLAIMS, tweedie(2.5)), "positive"),
        (lambda: AIC(glm("positive ~ a", CLAIMS, tweedie(2.5))), "no likelihood"),
        (lambda: AIC(glm(FULL, CLAIMS, tweedie), glm(FULL, CLAIMS)), "probability and a density"),
        (lambda: lmsel.step(glm(FULL, CLAIMS, tweedie), criterion="Cp"), "var_power is estimated"),
        (lambda: lmsel.step(glm(FULL, CLAIMS), criterion="QAIC"), "overdispersed counts"),
        (lambda: QAIC(glm(FULL, CLAIMS, quasi), chat=2), "no likelihood"),
        (lambda: QAIC(glm(FULL, CLAIMS, "quasipoisson"), chat=0), "chat"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(LmselError, match=message):
        call()


@pytest.mark.parametrize("case", QUASI["fits"], ids="{variance}-{link}".format_map)
def test_quasi_matches_r(case):
    link = 1 / 3 if case["link"] == "1/3" else case["link"]
    fit = glm("share ~ a + b", COUNTS, quasi(link, case["variance"]), weights="w")
    agrees(fit, case, ["coef", "se", "deviance", "null_deviance"])
    assert_allclose(lmsel.drop1(fit, test="F")["F value"][1:], case["F"], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("prefix", ["", "quasi"])
@pytest.mark.parametrize("case", QUASI["criteria"], ids=lambda case: case["family"])
def test_qaic_matches_mumin(case, prefix):
    fit = glm(case["formula"], COUNTS, prefix + case["family"])
    assert fit.sigma == pytest.approx(case["chat"][-1] ** 0.5 if prefix else 1)
    for criterion in (QAIC, QAICc):
        with pytest.warns(LmselWarning, match="1 is used"):
            values = [criterion(fit, chat=chat) for chat in case["chat"]]
        assert_allclose(values, case[criterion.__name__], rtol=1e-9)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", quasi("log", "mu")], ids=str)
def test_searches_by_qaic_take_chat_from_the_largest_model(family):
    ranked, formula = QUASI["dredge"], "count ~ a + b + c"
    fits = [glm(f"count ~ {' + '.join(terms) or 1}", COUNTS, family) for terms in ranked["terms"]]
    assert_allclose(lmsel.compare(fits, criteria="QAICc").table["QAICc"], ranked["QAICc"])
    chat = fits[1].pearson_dispersion
    assert_allclose(QAICc(*fits, chat=chat)["QAICc"], ranked["QAICc"])
    for chosen in (
        lmsel.step(fits[1], criterion="QAICc"),
        lmsel.step(glm("count ~ 1", COUNTS, family), formula, criterion="QAICc"),
        lmsel.best_subset(formula, COUNTS, family=family, criterion="QAICc"),
        lmsel.regsubsets(formula, COUNTS, family=family, nvmax=2).best("QAICc"),
    ):
        assert chosen.terms == ranked["terms"][0]
        assert chosen.path.scores("QAICc").min() == pytest.approx(ranked["QAICc"][0])
    shrunk = lmsel.lasso(formula, COUNTS, family=family, criterion="QAIC")
    assert shrunk.path.scores("QAIC").min() == pytest.approx(QAIC(shrunk, chat=chat))
