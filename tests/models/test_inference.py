"""Inference checked against refitting and simulation, and what it refuses."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import lmsel
from lmsel import LmselError, LmselWarning, anova, confint, glm, lm, simulate, update, vif

DIABETES, PENGUINS, NODAL = map(lmsel.datasets.load, ["diabetes", "penguins", "nodal"])
MEASURES = [lmsel.rstandard, lmsel.rstudent, lmsel.cooks_distance, lmsel.dffits, lmsel.dfbetas]
ROBUST = partial(lmsel.vcov, type="HC0")


def sample(seed, n=14):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["y", "x", "z"])
    return data.assign(w=random.uniform(0.5, 2, n), g=np.resize(["a", "b", "c"], n))


@given(st.integers(0, 10**6), st.integers(0, 13))
def test_influence_is_what_leaving_the_row_out_does(seed, row):
    data = sample(seed)
    fit = lm("y ~ x + g", data, weights="w")
    rest = update(fit, data=data.drop(row))
    moved, w = fit.fitted - rest.predict(data), data.w[row]
    error = data.y[row] - rest.predict(data)[row]
    leverage = fit.leverages[row]
    expected = [
        error * np.sqrt(w * (1 - leverage)) / fit.sigma,
        error * np.sqrt(w * (1 - leverage)) / rest.sigma,
        data.w @ moved**2 / (fit.rank * fit.sigma**2),
        moved[row] * np.sqrt(w / leverage) / rest.sigma,
        (fit.coef - rest.coef) / (fit.se / fit.sigma * rest.sigma),
    ]
    for measure, value in zip(MEASURES, expected, strict=True):
        np.testing.assert_allclose(measure(fit).loc[row], value, atol=1e-9)


def test_a_row_of_leverage_one_has_no_measures():
    fit = lm("y ~ x + g", sample(0).assign(g=["lone"] + ["rest"] * 13))
    for measure in MEASURES:
        with pytest.warns(LmselWarning, match="leverage 1"):
            values = measure(fit)
        assert np.isnan(values.loc[0]).all() and np.isfinite(values.loc[1:]).all(axis=None)


def test_many_blocks_give_the_answers_of_one():
    """Repeating each row is the same as weighting it."""
    formula, copies = "r ~ xray + acid + stage", 700
    weighted = glm(formula, NODAL, "binomial", weights=np.full(len(NODAL), copies))
    repeated = glm(formula, pd.concat([NODAL] * copies), "binomial")
    assert not repeated.design.is_small
    for function in (confint, vif, lambda fit: anova(fit)["Deviance"]):
        np.testing.assert_allclose(function(repeated), function(weighted), rtol=1e-7)
    np.testing.assert_allclose(ROBUST(repeated) * copies, ROBUST(weighted), rtol=1e-7)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("y ~ x", "y ~ poly(x, 3)"),
        ("y ~ I(x + z)", "y ~ x + z"),
        ("y ~ offset(x)", "y ~ x"),
        ("y ~ 1", "y ~ 0 + g"),
        ("y ~ 0", "y ~ x"),
        ("y ~ I(x + 1e9)", "y ~ z + I(x + 1e9)"),
        ("y ~ I(x * 1e-100)", "y ~ x + z"),
    ],
)
def test_nesting_is_a_matter_of_spans(small, large):
    small, large = lm(small, sample(1)), lm(large, sample(1))
    assert anova(small, large).loc[2, "Sum of Sq"] == small.deviance - large.deviance > 0


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: lm("y ~ z + g", d), "not nested"),
        (lambda d: lm("y ~ z", d), "not nested"),
        (lambda d: lm("y ~ 0 + x + z + w", d), "not nested"),
        (lambda d: lm("y ~ x + g + offset(z)", d), "not nested"),
        (lambda d: lm("y ~ x + z", d.assign(x=d.x.mask(d.index == 3, 0))), "not nested"),
        (lambda d: lm("y ~ x + z", d.head(10)), "different rows"),
        (lambda d: lm("z ~ x + g", d), "differ in their response"),
        (lambda d: lm("y ~ x + z", d, weights="w"), "different weights"),
        (lambda d: "Chisq", "A fit is needed"),
    ],
)
def test_anova_refuses_fits_that_it_cannot_test(other, message):
    with pytest.raises(LmselError, match=message):
        anova(lm("y ~ x", sample(1)), other(sample(1)))


def test_anova_minds_the_family():
    fit = glm("r ~ xray", NODAL, "binomial")
    with pytest.raises(LmselError, match="one family and link"):
        anova(fit, glm("r ~ xray + acid", NODAL, lmsel.binomial("probit")))
    with pytest.warns(LmselWarning, match="fit a quasi family"):
        by_f = anova(fit, test="F")
    assert by_f.loc["xray", "Pr(>F)"] == anova(fit, test="LRT").loc["xray", "Pr(>Chi)"]


def test_models_without_terms():
    fit = lm("y ~ 1", sample(0))
    assert anova(fit).index.tolist() == ["Residuals"]
    assert lmsel.drop1(fit).index.tolist() == ["<none>"]
    fit = glm("r ~ 1", NODAL, "binomial")
    assert anova(fit).loc["NULL", "Resid. Dev"] == pytest.approx(fit.deviance)
    for limit in confint(fit).iloc[0]:
        fixed = glm("r ~ 0 + offset(b)", NODAL.assign(b=limit), "binomial")
        assert fixed.deviance - fit.deviance == pytest.approx(special.chdtri(1, 0.05))
    assert confint(fixed).empty


@pytest.mark.parametrize("function", [anova, confint, lmsel.drop1, simulate, ROBUST, *MEASURES])
def test_saturated_fits_are_refused(function):
    with pytest.raises(LmselError, match=r"interpolates|saturated"):
        function(lm("y ~ poly(x, 3)", sample(0, 4)))


def test_a_saturated_poisson_fit_has_tests():
    fit = glm("y ~ g", {"y": [3, 9, 20], "g": ["a", "b", "c"]}, "poisson")
    assert anova(fit).loc["g", "Deviance"] == pytest.approx(fit.null_deviance)
    assert np.isfinite(confint(fit)).all(axis=None)


@pytest.mark.parametrize(
    "function", [partial(anova, method="naive"), partial(confint, method="naive"), vif, *MEASURES]
)
def test_penalised_fits_are_refused(function):
    with pytest.raises(LmselError, match="penalised"):
        function(lmsel.ridge("y ~ x + z", sample(0), lam=0.1))


def test_classical_results_of_a_selected_fit_are_called_naive():
    chosen = lmsel.step(lm("y ~ bmi + age + ltg", DIABETES))
    for table in (
        anova(chosen, method="naive"),
        anova(lm("y ~ 1", DIABETES), chosen, method="naive"),
        lmsel.drop1(chosen, test="F", method="naive"),
        lmsel.add1(chosen, ["map"], test="Chisq"),
    ):
        assert table.columns[-1] == "naive p"
    with pytest.warns(LmselWarning, match="cover less often"):
        confint(chosen, method="wald")


def test_single_terms_take_a_scope():
    fit = lm("y ~ bmi * age + ltg", DIABETES)
    assert lmsel.drop1(fit).index.tolist() == ["<none>", "ltg", "bmi:age"]
    assert lmsel.drop1(fit, "~ .").index.tolist() == ["<none>", *fit.terms]
    assert lmsel.drop1(fit, ["age"]).loc["age", "RSS"] == pytest.approx(
        lm("y ~ bmi + ltg + I(bmi * age)", DIABETES).deviance
    )
    assert lmsel.add1(fit, ["map:tc"]).loc["map:tc", "RSS"] == pytest.approx(
        update(fit, ". ~ . + map:tc").deviance
    )


def test_confint_options():
    fit = lm("body_mass_g ~ species + bill_depth_mm", PENGUINS)
    everything = confint(fit)
    pd.testing.assert_frame_equal(confint(fit, "species"), everything.iloc[1:3])
    pd.testing.assert_frame_equal(confint(fit, [3, "(Intercept)"]), everything.iloc[[3, 0]])
    assert list(confint(fit, level=2 / 3)) == ["16.7 %", "83.3 %"]
    assert list(confint(fit, level=0.9)) == ["5 %", "95 %"]
    ratios = np.sqrt(np.diag(lmsel.vcov(fit, type="HC3"))) / fit.se
    np.testing.assert_allclose(
        np.diff(confint(fit, vcov="HC3"))[:, 0], np.diff(everything)[:, 0] * ratios
    )
    for options, message in [
        ({"parm": "specis"}, "Did you mean 'species'"),
        ({"parm": 4}, "from 0 to 3"),
        ({"level": 95}, "level must be"),
        ({"method": "exact"}, "method must be"),
        ({"vcov": "HC9"}, "must be one of"),
        ({"vcov": "HC3", "method": "profile"}, "Wald"),
    ]:
        with pytest.raises(LmselError, match=message):
            confint(fit, **options)


@pytest.mark.parametrize("column", [0, 1])
def test_profiles_follow_the_boundary(column):
    x, y = np.arange(8.0), np.array([0, 0, 1, 0, 3, 2, 6, 5])
    with pytest.warns(LmselWarning, match="boundary"):
        fit = glm("y ~ x", {"x": x, "y": y}, lmsel.poisson("identity"))

    def rise(other, value):
        intercept, slope = (value, other) if column == 0 else (other, value)
        return fit.family.unit_deviance(y, intercept + slope * x).sum() - fit.deviance

    lower, upper = confint(fit, column).iloc[0]
    for limit in [upper] if column == 0 else [lower, upper]:
        best = optimize.minimize_scalar(rise, bounds=(0, 5), args=(limit,), options={"xatol": 1e-9})
        assert best.fun == pytest.approx(special.chdtri(1, 0.05), abs=1e-5)
    assert column == 1 or lower == pytest.approx(0, abs=1e-6)


def test_vif_does_not_depend_on_coding_and_refuses_aliasing():
    formula = "body_mass_g ~ species + island + bill_depth_mm"
    pd.testing.assert_frame_equal(
        vif(lm(formula, PENGUINS)), vif(lm(formula, PENGUINS, contrasts="helmert"))
    )
    with pytest.raises(LmselError, match=r"determine I\(x - z\)"):
        vif(lm("y ~ x + z + I(x - z)", sample(0)))


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "inverse_gaussian", "poisson", "binomial"])
def test_simulated_responses_have_the_fitted_moments(family):
    formula = "I(y > 140) ~ bmi" if family == "binomial" else "y ~ sex"
    weights = np.ones(60) if family == "poisson" else np.resize([1.0, 4.0], 60)
    fit = glm(formula, DIABETES.head(60), family, weights=weights)
    draws = simulate(fit, 4000, seed=1)
    assert draws.equals(simulate(fit, 4000, seed=1)) and draws.columns[-1] == "sim_4000"
    variances = fit.dispersion * fit.family.variance(fit.fitted.to_numpy()) / weights
    assert (abs(draws.mean(axis=1) - fit.fitted) < 4 * np.sqrt(variances / 4000)).all()
    np.testing.assert_allclose(draws.var(axis=1), variances, rtol=0.2)


def test_simulated_responses_have_the_form_of_the_response():
    fit = glm("sex ~ body_mass_g", PENGUINS, "binomial")
    draws = simulate(fit, seed=1)["sim_1"]
    assert draws.index.equals(fit.fitted.index) and set(draws) == {"female", "male"}
    assert (draws == "male").corr(fit.fitted) > 0.3
    fit = glm("cbind(s, f) ~ 1", {"s": [300, 3], "f": [700, 8]}, "binomial")
    np.testing.assert_allclose(
        simulate(fit, 2000, seed=1).mean(axis=1), fit.fitted * [1000, 11], rtol=0.05
    )
    with pytest.raises(LmselError, match="no distribution"):
        simulate(glm("r ~ xray", NODAL, "quasibinomial"))
    with pytest.raises(LmselError, match="past the limit"):
        simulate(fit, 10**9)


def test_summary_and_confint_take_a_covariance_matrix():
    fit = lmsel.lm("y ~ bmi + age", lmsel.datasets.load("diabetes"))
    matrix = lmsel.vcov(fit, type="HC3")
    assert lmsel.confint(fit, vcov=matrix).equals(lmsel.confint(fit, vcov="HC3"))
    assert fit.summary(vcov=matrix).coefficients.equals(fit.summary(vcov="HC3").coefficients)
    with pytest.raises(lmsel.LmselError, match="for each coefficient"):
        fit.summary(vcov=matrix.iloc[1:, 1:])
