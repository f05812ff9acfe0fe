"""Separation is found exactly, named, and given sensible intervals."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import lmsel
from lmsel import LmselWarning, binomial, confint, glm, poisson

UNBOUNDED = ["logit", "probit", "cloglog", "cauchit"]


def noise(n, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 4)), columns=["x", "u", "v", "w"])
    return data.assign(g=np.resize(["a", "b", "c"], n), y=random.integers(2, size=n))


def caution(formula, data, family="binomial", **options):
    with pytest.warns(LmselWarning) as caught:
        fit = glm(formula, data, family, **options)
    assert [str(warning.message) for warning in caught] == list(fit.cautions)
    (message,) = fit.cautions
    return message


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=LmselWarning)
        return glm(*arguments, **options)


@pytest.mark.parametrize("link", UNBOUNDED)
def test_complete_separation_names_only_its_cause(link):
    data = noise(80)
    message = caution("y ~ .", data.assign(y=data.u > 0.3), binomial(link))
    assert message.startswith("Complete separation by u:")
    message = caution("y ~ .", data.assign(y=data.u + data.w > 0), binomial(link))
    assert message.startswith("Complete separation by u, w:")


@pytest.mark.parametrize("link", UNBOUNDED)
def test_ties_make_it_quasi_complete(link):
    data = {"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}
    message = caution("y ~ x", data, binomial(link))
    assert message.startswith("Quasi-complete separation by x:") and "4 of 6 rows" in message


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize("family", [*map(binomial, [*UNBOUNDED, "log"]), poisson(), "quasipoisson"])
def test_a_level_without_events(family, level):
    data = noise(90)
    data.loc[data.g == level, "y"] = 0
    message = caution("y ~ x + g + I(2 * x)", data, family)
    assert "separation by g:" in message and "30 of 90 rows" in message


@pytest.mark.parametrize("change", [lambda u: u * 1e-120, lambda u: u * 1e120, lambda u: u + 1e8])
def test_units_do_not_matter(change):
    data = noise(60)
    data = data.assign(y=data.u > 0, u=change(data.u))
    assert caution("y ~ x + u", data).startswith("Complete separation by u:")


def test_many_blocks_of_rows():
    data = noise(70_000).assign(rare=0)
    data.loc[[5_000, 69_999], ["rare", "y"]] = 1
    assert "by rare: the response is predicted exactly in 2 of" in caution("y ~ x + rare", data)
    data = data.assign(y=data.x > 0)
    assert caution("y ~ x + u", data).startswith("Complete separation by x:")


def test_extreme_fitted_values_are_no_alarm():
    x = np.array([-900, -50, -1, 1e-6, -1e-6, 1, 50, 900])
    fit = glm("y ~ x", {"x": x, "y": [0, 0, 0, 0, 1, 1, 1, 1]}, "binomial")
    assert fit.fitted.min() < 1e-15 and not fit.cautions


def test_a_column_that_only_extreme_rows_determine_is_no_alarm():
    data = noise(60).assign(z=0)
    data["y"] = (data.x + data.u > 0).astype(int)
    data.loc[[0, 1], ["x", "y", "z"]] = [[-12, 0, 1], [12, 1, 1]]
    assert not glm("y ~ x + z", data, "binomial").cautions


def test_spam_is_not_separated(reference_data):
    fit = glm("spam ~ .", pd.read_csv(reference_data / "spam.csv"), "binomial")
    assert fit.fitted.min() < 1e-15 and not fit.cautions


def separable_rows(fit):
    """Count by one linear programme the rows that some direction pulls to their response."""
    X, y = fit.design.X, fit.design.outcome.y
    ends = (y == 0) | ((y == 1) & (fit.family.link.name != "log"))
    pulled = X[ends] * (2 * y[ends] - 1)[:, None]
    count, width = pulled.shape
    result = optimize.linprog(
        np.append(np.zeros(width), -np.ones(count)),
        np.hstack([-pulled, np.eye(count)]),
        np.zeros(count),
        np.hstack([X[~ends], np.zeros((len(y) - count, count))]),
        np.zeros(len(y) - count),
        [(None, None)] * width + [(0, 1)] * count,
    )
    return round(-result.fun)


@pytest.mark.parametrize("family", [*map(binomial, UNBOUNDED), poisson()], ids=repr)
def test_agrees_with_a_linear_programme(family):
    formulas = ["y ~ x + u", "y ~ g * u", "y ~ 0 + x + u", "y ~ u + g + offset(x)"]
    verdicts = set()
    for seed, formula in itertools.product(range(6), formulas):
        data, random = noise(12 + 6 * seed, seed).round({"u": 0}), np.random.default_rng(seed)
        data["y"] = (random.logistic(size=len(data)) < 3 * data.u - 1).astype(int)
        fit = quietly(formula, data, family)
        separation = fit.separation
        assert (separation.count if separation else 0) == separable_rows(fit)
        verdicts.add(separation is None)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("response", "infinite"),
    [
        ("y * (g != 'c')", [[0, 0], [0, 0], [0, 0], [1, 0]]),
        ("y * (g != 'a')", [[1, 0], [0, 0], [0, 1], [0, 1]]),
        ("1 * (x > 0)", None),
    ],
)
def test_profile_limits_are_infinite_or_on_the_cutoff(response, infinite):
    data = noise(45)
    data["y"] = data.eval(response, engine="python")
    fit = quietly("y ~ x + g", data, "binomial")
    limits, X, signs = confint(fit).to_numpy(), fit.design.X, 2 * data.y.to_numpy() - 1
    if infinite:
        assert np.isinf(limits).tolist() == infinite
    else:
        assert limits[1, 0] > 0 and limits[1, 1] == np.inf

    def deviance(others, column, value):
        margins = signs * (X @ np.insert(others, column, value))
        slopes = -2 * (signs * special.expit(-margins)) @ X
        return -2 * special.log_expit(margins).sum(), np.delete(slopes, column)

    for column, side in np.argwhere(np.isfinite(limits)):
        best = optimize.minimize(deviance, np.zeros(3), (column, limits[column, side]), jac=True)
        assert best.fun - fit.deviance == pytest.approx(special.chdtri(1, 0.05), abs=1e-4)
    with pytest.warns(LmselWarning, match="separation leaves no finite estimate"):
        wald = confint(fit, method="wald")
    assert wald.isna().all(axis=1).tolist() == np.isinf(limits).any(axis=1).tolist()


def test_the_caution_stays_with_the_fit_and_a_penalty_removes_it():
    data = noise(40).assign(y=lambda d: d.x > 0)
    fit = pickle.loads(pickle.dumps(quietly("y ~ x + u", data, "binomial")))
    assert "separation by x" in " ".join(str(fit.summary()).split())
    assert not lmsel.ridge("y ~ x + u", data, family="binomial", lam=1e-4).cautions
