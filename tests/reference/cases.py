"""Replay in lmsel the fits that cases.R describes."""

import numpy as np
import pandas as pd

import lmsel
from tests.reference import load_reference


def frame(name="simulated"):
    if name != "simulated":
        return lmsel.datasets.load(name)
    data = pd.DataFrame(load_reference("simulated"))
    return data.assign(
        a=pd.Categorical(data["a"], ["mid", "low", "top"]),
        o=pd.Categorical(data["o"], ["never", "seldom", "often", "always"], ordered=True),
    )


def fit_case(case, data=None):
    data = frame(case["data"]) if data is None else data
    options = {name: case[name] for name in ("weights", "contrasts") if name in case}
    if "subset" in case:
        options["subset"] = data.eval(case["subset"])
    if "family" not in case:
        return lmsel.lm(case["formula"], data, **options)
    family = case["family"]
    if "link" in case:
        family = getattr(lmsel, family)(link=case["link"])
    return lmsel.glm(case["formula"], data, family, **options)


def case_id(entry):
    words = (entry["case"].get(part) for part in ("family", "link", "formula"))
    return " ".join(filter(None, words))[:70]


def projection(values):
    values = np.asarray(values, dtype=float)
    return np.nansum(values.T * np.sin(np.arange(1, len(values) + 1)), axis=-1)


def assert_close(actual, expected, tolerance=1e-8):
    """Compare entry by entry, forgiving only what is rounding noise beside the largest entry."""
    expected = np.asarray(expected, dtype=float)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    actual = np.asarray(actual, dtype=float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-4 * tolerance * largest)


def assert_digest(values, expected, tolerance=1e-8):
    """Compare a long vector with the five numbers that R kept of it."""
    values = np.asarray(values, dtype=float).ravel()
    assert [len(values), np.isnan(values).sum()] == expected[:2]
    np.testing.assert_allclose(
        [values[0], values[-1], projection(values)],
        expected[2:],
        rtol=tolerance,
        atol=tolerance * np.nanmean(np.abs(values)),
    )
