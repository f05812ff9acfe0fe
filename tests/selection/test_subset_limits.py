"""A subset search that runs out of work stops, says so, repeats, and matches `step`."""

import math

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from lmsel import AIC, LmselWarning, best_subset, glm, regsubsets, step
from lmsel.numerics.subsets import dive
from lmsel.selection.subsets import search


def weak_columns(family, columns=16):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(90, columns)) + 2 * rng.normal(size=(90, 1))
    eta = X @ np.resize([0.25, -0.25], columns)
    y = eta + rng.normal(size=90) if family == "gaussian" else rng.poisson(np.exp(eta / 2))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def stopped(function, *arguments, **options):
    with pytest.warns(LmselWarning, match="stopped before it proved"):
        return function(*arguments, **options)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_with_no_work_to_spend_the_result_still_matches_step(family, monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_WORK", 1)
    data = weak_columns(family)
    full, null = glm("y ~ .", data, family), glm("y ~ 1", data, family)
    least = min(AIC(step(full)), AIC(step(full, direction="both")), AIC(step(null, "~ .")))
    fit = stopped(best_subset, "y ~ .", data, family=family, criterion="AIC")
    assert fit.optimal is False and AIC(fit) <= least + 1e-7 < AIC(null)
    path = stopped(regsubsets, "y ~ .", data, family=family)
    assert len(path) == 17 and AIC(path.best("AIC")) <= least + 1e-7
    small = stopped(best_subset, "y ~ .", data, family=family, k=0, nvmax=3, force_in="x9")
    assert len(small.terms) == 3 and "x9" in small.terms


def test_work_is_counted_and_infinity_lifts_the_limit(monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_WORK", 3e7)
    monkeypatch.setattr(dive, "WORK_PER_STEP", 2**16)
    data, tables = weak_columns("gaussian", 32), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            tables.append(stopped(regsubsets, "y ~ .", data).table)
    assert tables[0].equals(tables[1]) and not tables[0]["optimal"].all()
    assert regsubsets("y ~ .", data, time_limit=math.inf).table["optimal"].all()


def test_folds_share_the_work(monkeypatch):
    data = weak_columns("gaussian", 24)
    monkeypatch.setattr(dive, "WORK_PER_STEP", 2**14)
    monkeypatch.setattr(search, "DEFAULT_WORK", 1.5 * regsubsets("y ~ .", data).outcome.work)
    assert regsubsets("y ~ .", data).table["optimal"].all()
    assert not stopped(best_subset, "y ~ .", data, criterion="cv", K=10, seed=1).optimal
