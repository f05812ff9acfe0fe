"""The frames that the jobs run on. Simulated ones are seeded, and their response is ``y``."""

import itertools
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness.sides import Absent
from lmsel import datasets

diabetes = partial(datasets.load, "diabetes")
diabetes64 = partial(datasets.load, "diabetes64")
cholesterol = partial(datasets.load, "cholesterol")
nodal = partial(datasets.load, "nodal")
penguins = partial(datasets.load, "penguins")
yesterday = partial(datasets.load, "yesterday")

_PADDING = itertools.cycle(range(1, 200))


def diabetes40() -> pd.DataFrame:
    return diabetes64().iloc[:, :41]


def ames() -> pd.DataFrame:
    return _outside("ames_clean.csv")


def spam() -> pd.DataFrame:
    return _outside("spam.csv").rename(columns={"spam": "y"}).astype(float)


def numeric(
    rows: int,
    columns: int,
    *,
    correlation: float = 0.5,
    true: int = 20,
    effect: float = 1,
    family: str = "gaussian",
) -> pd.DataFrame:
    """Equally correlated normal columns, of which `true` have coefficients of ±`effect`."""
    rng = np.random.default_rng([rows, columns])
    X = rng.standard_normal((columns, rows))
    X *= np.sqrt(1 - correlation)
    X += np.sqrt(correlation) * rng.standard_normal(rows)
    beta = np.zeros(columns)
    active = rng.permutation(columns)[:true]
    beta[active] = effect * (-1.0) ** np.arange(len(active))
    frame = pd.DataFrame(X.T, columns=[f"x{j + 1}" for j in range(columns)], copy=False)
    frame.insert(0, "y", _response(beta @ X, family, rng))
    return frame


def factors(
    rows: int, count: int, levels: int, *, dtype: str = "category", family: str = "gaussian"
) -> pd.DataFrame:
    """Two normal columns and `count` factors, of which every other one matters."""
    rng = np.random.default_rng([rows, count, levels])
    x1, x2 = rng.standard_normal((2, rows))
    columns, signal = {"x1": x1, "x2": x2}, x1 - x2
    labels = np.array([f"level{level:03}" for level in range(levels)])
    for j in range(count):
        codes = rng.integers(levels, size=rows)
        columns[f"g{j + 1}"] = pd.Series(labels[codes]).astype(dtype)
        signal = signal + (j % 2 == 0) * rng.standard_normal(levels)[codes]
    return pd.DataFrame({"y": _response(signal, family, rng)} | columns)


def with_gaps(family: str = "gaussian") -> pd.DataFrame:
    """Numbers and text, with one value in a hundred missing."""
    frame = factors(20_000, 4, 5, dtype="str", family=family)
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.01)


def shapes(family: str = "gaussian") -> dict[str, partial[pd.DataFrame]]:
    """The four kinds of input that most functions are timed on. Each has x1 and x2."""
    return {
        "small": partial(numeric, 200, 6, true=3, family=family),
        "tall": partial(numeric, 50_000, 16, true=8, family=family),
        "wide": partial(numeric, 1_000, 100, true=10, family=family),
        "factors": partial(factors, 3_000, 6, 10, family=family),
    }


def ten_folds(d: pd.DataFrame) -> np.ndarray:
    return np.arange(len(d)) % 10 + 1


def unseen(formula: str) -> str:
    """Pad a formula so that it is not among those that lmsel remembers having parsed."""
    return formula + " " * next(_PADDING)


def _response(signal: np.ndarray, family: str, rng: np.random.Generator) -> np.ndarray:
    if family == "gaussian":
        return signal + rng.normal(scale=3, size=len(signal))
    if family == "binomial":
        return rng.binomial(1, expit(signal / 3)).astype(float)
    if family == "poisson":
        return rng.poisson(np.exp(1 + signal / 6)).astype(float)
    if family == "negative_binomial":
        return rng.poisson(rng.gamma(2, np.exp(1 + signal / 6) / 2)).astype(float)
    return rng.gamma(5, np.exp(signal / 6) / 5)


def _outside(name: str) -> pd.DataFrame:
    folder = os.environ.get("LMSEL_REFERENCE_DATA")
    if not folder or not (file := Path(folder, name)).exists():
        raise Absent(f"{name} in LMSEL_REFERENCE_DATA")
    return pd.read_csv(file, keep_default_na=False)
