"""Correct digits on NIST's certified regression problems, with default settings."""

import json

import numpy as np
import pandas as pd
import pytest

from lmsel import lm
from tests.reference import load_reference

DIGITS_OF_R = load_reference("nist")


def correct_digits(estimate, certified):
    error = np.abs(np.asarray(estimate) / np.asarray(certified, dtype=float) - 1)
    return -np.log10(np.maximum(error.max(), 1e-15))


# Two of the sets are exact fits.
@pytest.mark.filterwarnings("ignore:.*(perfect|exact):lmsel.LmselWarning")
@pytest.mark.parametrize("name", DIGITS_OF_R)
def test_certified_values(reference_data, name):
    certified = json.loads((reference_data / "nist/certified.json").read_text())[name]
    data = pd.read_csv(reference_data / f"nist/{name}.csv", dtype=str).map(float)
    fit = lm(certified["formula"], data)
    digits = correct_digits(fit.coef, certified["coef"])
    print(f"{name}: lmsel {digits:.1f} digits, R {DIGITS_OF_R[name]:.1f}")
    assert digits >= (13 if name == "Filip" else 12)
    assert correct_digits(fit.r_squared, certified["r_squared"]) >= 10
    if float(certified["sigma"]) > 0:
        assert correct_digits(fit.sigma, certified["sigma"]) >= 10
        assert correct_digits(fit.se, certified["se"]) >= 7
