"""The search against plain enumeration, on seeded problems with every kind of term."""

import itertools
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsel import LmselWarning, best_subset, regsubsets
from lmsel.design.building import build_design
from lmsel.likelihoods.families import as_family
from lmsel.models.estimators import estimator_for
from lmsel.numerics.subsets import dive, least_squares


def make_problem(seed, family, most_terms):
    random = np.random.default_rng(seed)
    n = random.choice([9, 30, 80]) if family == "gaussian" else 70
    n_terms = random.integers(2, most_terms + 1)
    rho = random.choice([0, 0.5, 0.9, 0.9999])
    X = np.sqrt(rho) * random.normal(size=(n, 1)) + np.sqrt(1 - rho) * random.normal(size=(n, 12))
    signal = X[:, :4] @ random.normal(size=4) * random.choice([0, 0.3, 1])
    match random.integers(8):
        case 0:
            X[:, 2] = X[:, 0]
        case 1:
            X[:, 3] = X[:, 0] - 2 * X[:, 1]
        case 2:
            X[:, 1], X[:, 4] = 3.0, X[:, 2]
    data = pd.DataFrame(X).add_prefix("x")
    data["a"] = random.permutation(np.resize(list("abc"), n))
    data["b"] = random.permutation(np.resize(list("uv"), n))
    data["nested"] = np.where(data["a"] == "a", "a", data["b"])  # shares one column with a
    signal += (data["a"] == "b").to_numpy() * random.normal() * (1 + X[:, 0])
    data["y"] = {
        "gaussian": lambda: signal + random.choice([1, 1, 1e-6]) * random.normal(size=n),
        "binomial": lambda: random.binomial(1, 1 / (1 + np.exp(-signal))),
        "poisson": lambda: random.poisson(np.exp(np.tanh(signal))),
        "Gamma": lambda: random.gamma(5, np.exp(np.tanh(signal))),
    }[family]()
    data["w"] = random.integers(1, 4, n) if random.random() < 0.4 else 1
    data["o"] = random.uniform(0, 0.1, n)
    extras = [[], [], ["a", "b", "a:b"], ["a", "x0:a", "poly(x11, 2)"], ["a", "nested", "x0:x1"]]
    extra = extras[random.integers(len(extras))]
    terms = [f"x{j}" for j in range(max(n_terms - len(extra), 2))] + extra
    ending = random.choice(["", "", " + offset(o)", " - 1" * (family != "Gamma")])
    forced = [term for term in terms if random.random() < 0.08][: int(n > 9) * 2]
    nvmax = len(terms) if forced else random.choice([len(terms), random.integers(1, 5)])
    options = {"family": family, "weights": "w", "force_in": forced, "nvmax": nvmax}
    return f"y ~ {' + '.join(terms)}{ending}", data, options


def enumerate_models(formula, data, family, weights, force_in, nvmax):
    """Give the size, rank, deviance and terms of each admissible subset, recoded and refitted."""
    design, family = build_design(formula, data, weights=weights), as_family(family)
    terms = design.formula.terms
    kept = {terms[design.formula.labels.index(label)] for label in force_in}
    fits = {}
    for size in range(min(nvmax, len(terms)) + 1):
        for chosen in itertools.combinations(terms, size):
            needed = kept | {t for t in terms if any(t < other for other in chosen)}
            if needed <= set(chosen):
                fits[frozenset(chosen)] = refit(design.with_terms(chosen), family)
    return [
        (len(chosen), rank, deviance, chosen)
        for chosen, (rank, deviance) in fits.items()
        if rank < len(data) and all(fits.get(chosen - {t}, [-1])[0] < rank for t in chosen)
    ]


def refit(design, family):
    if not family.least_squares:
        fit = estimator_for(family)(design)
        return fit.rank, fit.deviance
    X, y, weights, offset, _ = design.first_block
    X, y = X.dense * np.sqrt(weights)[:, None], (y - offset) * np.sqrt(weights)
    beta, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
    return rank, np.sum((y - X @ beta) ** 2)


def check(seed, family, most_terms):
    formula, data, options = make_problem(seed, family, most_terms)
    models = enumerate_models(formula, data, **options)
    nbest, k = 1 + seed % 3, [0.5, 2, 5, 2][seed % 4]

    table = regsubsets(formula, data, nbest=nbest, **options).table
    ranked = sorted(models, key=lambda model: (model[0], model[2]))
    by_size = itertools.groupby(ranked, lambda model: model[0])
    expected = [model for _, same in by_size for model in itertools.islice(same, nbest)]
    assert table["size"].tolist() == [model[0] for model in expected]
    np.testing.assert_allclose(table["rss"], [model[2] for model in expected], rtol=1e-6)
    assert table["optimal"].all()

    if family != "Gamma":
        misfit = (lambda rss: len(data) * math.log(rss)) if family == "gaussian" else float
        with warnings.catch_warnings(action="ignore", category=LmselWarning):  # of separation
            fit = best_subset(formula, data, k=k, **options)
        least = min(misfit(deviance) + k * rank for _, rank, deviance, _ in models)
        assert misfit(fit.deviance) + k * fit.rank == pytest.approx(least, abs=1e-5)
        assert fit.optimal and fit.gap == 0


@pytest.mark.parametrize("seed", range(200))
def test_least_squares(seed, monkeypatch):
    # Small problems would otherwise never pause, give branches away or split on a dependency.
    if seed % 2:
        monkeypatch.setattr(dive, "WORK_PER_STEP", 1_000)
        monkeypatch.setattr(least_squares, "SUBSETS_PER_NODE", 0)
    if seed % 5 == 0:
        monkeypatch.setattr(least_squares, "FEW_TERMS", 0)
    check(seed, "gaussian", 12 if seed < 30 else 7)


@pytest.mark.parametrize("family", ["binomial", "poisson", "Gamma"])
@pytest.mark.parametrize("seed", range(20))
def test_generalised(seed, family):
    check(seed, family, 7)


@given(st.integers(200, 2**32))
def test_any_seed(seed):
    check(seed, "gaussian", 6)
