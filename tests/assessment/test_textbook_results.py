"""Published choices of a polynomial's size, on data that the project may not bundle."""

import pandas as pd
import pytest

from lmsel import Cp, bias_variance, compare, lm


def polynomials(response, predictor, data, most):
    return {p: lm(f"{response} ~ poly({predictor}, {p - 1})", data) for p in range(2, most + 1)}


def test_yesterday_and_tomorrow(reference_data):
    data = pd.read_csv(reference_data / "yesterday_book.csv")
    fits = polynomials("y.yesterday", "x", data, 24)
    tomorrow = data.assign(**{"y.yesterday": data["y.tomorrow"]})
    result = compare(fits, criteria=["MSE", "holdout", "Cp"], newdata=tomorrow, sigma2=1e-4)
    assert result.picks.to_dict() == {"MSE": 24, "holdout": 5, "Cp": 6}
    assert bias_variance(fits, "f", sigma=0.01).reducible.idxmin() == 6
    assert min(fits, key=lambda p: Cp(fits[p])) == 22
    fits = polynomials("y.yesterday", "x", data, 29)
    assert compare(fits, criteria="Cp", sigma2=fits[29].sigma ** 2).best().rank == 17
    assert compare(fits, criteria="Cp").best().rank == 6


def test_cholesterol(reference_data):
    data = pd.read_csv(reference_data / "cholesterol_casi.csv")
    fits = polynomials("cholesterol.decrease", "compliance", data, 15)
    result = compare(fits, criteria=["LOOCV", "GCV", "AIC", "AICc", "BIC"])
    assert result.picks.tolist() == [4, 4, 4, 4, 2]
    found = result.table.loc[4, ["LOOCV", "GCV", "AIC", "BIC"]].tolist()
    assert found == pytest.approx([487.2047, 491.9684, 1483.853, 1499.352], abs=5e-4)
