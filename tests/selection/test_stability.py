import joblib
import numpy as np
import pandas as pd
import pytest

import lmsel
from lmsel import LmselError, compare, cv_step, datasets, glm, lasso, lm, stability, step
from lmsel.design.folds import DealtFolds
from lmsel.numerics.seeds import draw_seeds

DATA = datasets.load("diabetes")[:120]
FORMULA = "y ~ bmi + ltg + age + sex + map"


@pytest.mark.parametrize(("method", "size"), [("subsample", 76), ("bootstrap", 120)])
def test_equals_a_loop_of_searches(method, size):
    result = stability(step(lm(FORMULA, DATA)), B=12, method=method, seed=1)
    models = []
    for seed in draw_seeds(1, 12):
        rows = np.random.default_rng(seed).choice(120, size, replace=method == "bootstrap")
        models.append(step(lm(FORMULA, DATA.iloc[rows])).terms)
    assert result.inclusion.to_dict() == {
        term: np.mean([term in model for model in models]) for term in lm(FORMULA, DATA).terms
    }
    expected = pd.Series(map(" + ".join, models)).value_counts(normalize=True)
    assert result.models.to_dict() == expected.to_dict()
    assert result.inclusion.is_monotonic_decreasing
    assert result.models.is_monotonic_decreasing


@pytest.mark.parametrize(
    "search",
    [
        lambda: cv_step(lm("y ~ 1", DATA), "~ ltg + age + sex", K=3, seed=1),
        lambda: step(glm("I(y > 140) ~ ltg + age + sex", DATA, "binomial"), criterion="BIC"),
        lambda: lasso("y ~ ltg + age + sex", DATA, lam=12),
        lambda: lmsel.best_subset("y ~ ltg + age + sex", DATA),
        lambda: compare([lm(f"y ~ {x}", DATA) for x in ("age", "ltg", "sex")], K=3, seed=1).best(),
    ],
)
def test_every_kind_of_search(search):
    fit = search()
    result = stability(fit, B=8, seed=1)
    table = result.to_frame()
    assert table["inclusion"]["ltg"] == 1 > table["inclusion"]["age"]
    assert set(table.index) == {"ltg", "age", "sex"}
    assert set(table.index[table["chosen"]]) == set(fit.terms)
    assert "8 subsamples" in repr(result)
    with joblib.parallel_config("threading"):
        assert stability(fit, B=8, seed=1, n_jobs=2).models.equals(result.models)


def test_an_interaction_is_one_term_however_it_is_written():
    data = DATA.assign(y=DATA["y"] + 4 * (DATA["bmi"] - 26) * (DATA["age"] - 47))
    result = stability(step(lm("y ~ 1", data), "~ age * bmi", k=0), B=10, seed=1)
    assert result.inclusion.tolist() == [1, 1, 1]
    assert len(result.models) == 1


def test_whole_groups_are_drawn():
    copies = DATA.loc[DATA.index.repeat(2)].reset_index(names="person")
    grouped = stability(step(lm(FORMULA, copies), k=4), B=10, groups="person", seed=1)
    assert grouped.models.equals(stability(step(lm(FORMULA, DATA)), B=10, seed=1).models)


def test_tuning_keeps_the_copies_of_a_row_in_one_fold():
    design = lm(FORMULA, DATA).design
    doubled = design.with_rows(design.local.take(np.repeat(np.arange(60), 2)))
    labels = DealtFolds(5, 1).assign(doubled)[0]
    np.testing.assert_array_equal(labels[::2], labels[1::2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"B": 0}, "B must"),
        ({"method": "jackknife"}, "method must"),
        ({"fraction": 1}, "leave some out"),
        ({"fraction": 0.04}, "In a resample of 5 rows"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LmselError, match=message):
        stability(step(lm(FORMULA, DATA)), **options)
