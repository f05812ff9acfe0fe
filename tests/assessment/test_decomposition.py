import joblib
import numpy as np
import pandas as pd
import pytest

from lmsel import LmselError, bayes_rate, bias_variance, compare, datasets, glm, lm, ridge, step

DATA = datasets.load("yesterday").rename(columns={"y.yesterday": "y"})


def assert_within_monte_carlo_error(result, expected):
    for name, value in expected.items():
        assert abs(getattr(result, name) - value) < 4 * result.se[name] < 0.5 * value


def test_closed_form_equals_the_hat_matrix():
    fit = lm("y ~ poly(x, 3)", DATA)
    hat, result = fit.hat_matrix().to_numpy(), bias_variance(fit, DATA["f"], sigma=0.01)
    np.testing.assert_allclose(result.pointwise["bias"], hat @ DATA["f"] - DATA["f"], rtol=1e-9)
    np.testing.assert_allclose(result.pointwise["variance"], 1e-4 * np.diag(hat))
    assert result.bias2 == pytest.approx((result.pointwise["bias"] ** 2).mean())
    assert result.error == pytest.approx(result.bias2 + 1e-4 * (1 + 4 / 30))
    assert (result.optimism, result.df) == pytest.approx((2e-4 * 4 / 30, 4))
    assert not result.se.any()
    assert "exact" in repr(result)


def test_simulation_agrees_with_the_closed_form_under_weights_and_an_offset():
    fit = lm("y ~ poly(x, 2) + offset(sin(9 * x) / 100)", DATA, weights="x^2", subset="x > 0.6")
    exact = bias_variance(fit, "f", sigma=0.01).to_frame().iloc[0]
    simulated = bias_variance(step(fit, steps=0), "f", sigma=0.01, draws=300, seed=1)
    assert_within_monte_carlo_error(simulated, exact.drop("irreducible"))
    assert simulated.irreducible == exact["irreducible"]
    assert "300 simulated" in repr(simulated)


def test_ridge_has_the_degrees_of_freedom_of_its_smoother():
    fit = ridge("y ~ poly(x, 12)", DATA, lam=1)
    result = bias_variance(fit, "f", sigma=0.01, draws=200, seed=1)
    assert_within_monte_carlo_error(result, {"df": fit.edf})


def test_binomial_group_means():
    data = {"g": np.repeat(list("abcdefgh"), 2), "hits": [4, 6] * 8, "misses": [6, 4] * 8}
    fit = glm("cbind(hits, misses) ~ g", data, "binomial")
    result = bias_variance(fit, np.full(16, 0.4), draws=200, seed=1)
    assert_within_monte_carlo_error(result, {"df": 8, "variance": 0.24 / 20})
    assert result.irreducible == pytest.approx(0.24 / 10)


def test_several_fits_give_a_row_each_from_the_same_draws():
    fits = {degree: lm(f"y ~ poly(x, {degree})", DATA) for degree in (4, 5, 8)}
    fits["picked"] = compare(fits, criteria="AIC").best()
    options = {"sigma": 0.01, "draws": 40, "seed": 1}
    curve = bias_variance(fits, "f", **options)
    assert curve.df[[4, 5, 8]].tolist() == pytest.approx([5, 6, 9])
    assert curve.to_frame()["df_se"].gt(0).tolist() == [False, False, False, True]
    with joblib.parallel_config("threading"):
        alone = bias_variance(fits["picked"], "f", **options, n_jobs=2)
    assert curve.error["picked"] == alone.error
    pd.testing.assert_frame_equal(curve.pointwise.loc["picked"], alone.pointwise)


def test_sigma_is_estimated_from_the_truth_by_default():
    result = bias_variance(lm("y ~ x", DATA), "f")
    assert result.irreducible == pytest.approx(((DATA["y"] - DATA["f"]) ** 2).mean())


@pytest.mark.parametrize(
    ("family", "truth", "options", "message"),
    [
        ("gaussian", [1, 2], {}, "2 values"),
        ("gaussian", [np.nan] * 30, {}, "nan in row 0"),
        ("gaussian", "f", {"sigma": 0}, "sigma"),
        ("gaussian", "f", {"draws": 1}, "draws"),
        ("gaussian", "round(x)", {}, "Give sigma"),
        ("poisson", "f", {"sigma": 1}, "omit sigma"),
        ("poisson", "-f", {}, "means of the response"),
        ("quasipoisson", "f", {}, "no distribution"),
    ],
)
def test_bad_input(family, truth, options, message):
    with pytest.raises(LmselError, match=message):
        bias_variance(glm("round(x) ~ f", DATA, family), truth, **options)


def test_bayes_rate():
    assert bayes_rate(pd.Series([0, 0.2, 0.5, 0.9])) == pytest.approx(0.2)
    assert bayes_rate(0.7) == pytest.approx(0.3)
    for wrong in ([], [1.1], [np.nan], ["a"], [[0.2, 0.8]], 2):
        with pytest.raises(LmselError, match="p must"):
            bayes_rate(wrong)


def test_weighted_poisson_counts_keep_their_own_variance():
    random, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    truth, weights = np.exp(2 + x), random.integers(2, 9, 40)
    fit = glm("y ~ x", {"x": x, "y": random.poisson(truth)}, "poisson", weights=weights)
    result = bias_variance(fit, truth, draws=300, seed=1)
    assert result.irreducible == pytest.approx(np.average(truth, weights=weights))
    assert_within_monte_carlo_error(result, {"df": 2})
