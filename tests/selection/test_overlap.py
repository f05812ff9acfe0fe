"""Copied rows must be found, and rows that agree by chance must pass."""

import io

import numpy as np
import pandas as pd
import pytest

from lmsel import datasets, split
from lmsel.design.overlap import copied_rows
from lmsel.formula.table import Table

DIABETES, NODAL = datasets.load("diabetes"), datasets.load("nodal").rename(columns={"r": "y"})
TRAIN, TEST = DIABETES[:300], DIABETES[300:]


def copies(old, new):
    predictors = [name for name in old if name not in ("y", "id")]
    return copied_rows(Table(old), np.arange(len(old)), Table(new), ["y"], predictors).tolist()


def renumbered(*frames):
    return pd.concat(frames, ignore_index=True)


def discrete(random, n, levels, width):
    columns = random.integers(levels, size=(n, width))
    return pd.DataFrame(columns).add_prefix("x").assign(y=random.integers(2, size=n))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda d: d,
        lambda d: d.sample(frac=1, random_state=0).reset_index(drop=True),
        lambda d: d.set_axis(d.index + 1000),
        lambda d: d[["bmi", "y"]].sample(frac=1, random_state=0).reset_index(drop=True),
        lambda d: d.assign(note="new").astype("float32", errors="ignore"),
        lambda d: pd.read_csv(io.StringIO((d / 3 * 3).to_csv(index=False))),
    ],
)
def test_disguised_copies(disguise):
    assert len(copies(TRAIN, disguise(TRAIN[100:200]))) == 100
    assert not copies(TRAIN, disguise(TEST))


def test_one_copy_among_fresh_rows():
    assert copies(TRAIN, renumbered(TEST, TRAIN[7:8])) == [len(TEST)]
    random = np.random.default_rng(0)
    old, new = (discrete(random, 100, 2, 1).assign(y=random.normal(size=100)) for _ in range(2))
    assert copies(old, renumbered(new, old[7:8])) == [100]


def test_discrete_copies():
    assert copies(NODAL[:35], NODAL[34:]) == [0]
    assert copies(NODAL[:35], NODAL)
    assert copies(NODAL, NODAL.sample(frac=1, random_state=0).reset_index(drop=True))
    random = np.random.default_rng(0)
    pool = discrete(random, 600, 6, 4)
    assert copies(*(pool.sample(300, random_state=seed).reset_index(drop=True) for seed in (1, 2)))


def test_an_identifier_settles_what_the_model_columns_cannot():
    data = discrete(np.random.default_rng(0), 200, 2, 2).assign(id=range(200), tags=[[1]] * 200)
    old = data[:120].drop(columns="tags").assign(tags=data["tags"])
    assert copies(old, data[90:].reset_index(drop=True)) == list(range(30))
    assert not copies(old, data[120:].reset_index(drop=True))


@pytest.mark.parametrize(("levels", "width"), [(2, 1), (2, 6), (10, 3), (30, 3)])
def test_fresh_discrete_frames_pass(levels, width):
    random = np.random.default_rng(0)
    for _ in range(25):
        old, new = (discrete(random, n, levels, width) for n in random.integers(10, 200, 2))
        assert not copies(old, new)
        assert not copies(old.assign(id=old.index), new.assign(id=new.index))
        assert not copies(old.set_index("x0"), new.set_index("x0"))


def test_random_splits_of_discrete_data_pass():
    for seed in range(25):
        old, new = split(NODAL, (0.5, 0.5), stratify="y", seed=seed)
        assert not copies(old, new)
        assert not copies(renumbered(old), renumbered(new))


def test_a_replicated_experiment_passes():
    random = np.random.default_rng(0)
    design = pd.DataFrame(random.normal(size=(80, 3))).add_prefix("x")
    for frame in (design, design.round(), renumbered(design, design)):
        old, new = (
            frame.assign(y=2 * frame["x0"] > random.logistic(size=len(frame))) for _ in "ab"
        )
        assert not copies(old, new)
