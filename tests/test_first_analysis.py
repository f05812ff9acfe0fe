"""From a raw file to predictions, with the snags that a new user meets on the way."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from lmsel import OSR2, LmselError, LmselWarning, cv_glm, holdout_error, lm, split, step

UNUSED = ["Order", "PID", "Utilities"]


@pytest.fixture(scope="module")
def ames(reference_data):
    return reference_data / "ames_raw.csv"


def with_pandas(path):
    raw = pd.read_csv(path).drop(columns=UNUSED)
    return raw.fillna(dict.fromkeys(raw.select_dtypes(exclude="number"), "None"))


def with_polars(path):
    raw = pl.read_csv(path, null_values="NA").drop(UNUSED)
    return raw.with_columns(pl.col(pl.String).fill_null("None"))


def search(data):
    train, test = split(data, (0.8, 0.2), seed=1)
    with pytest.warns(LmselWarning, match=r"leaves out 516, missing in `Lot Frontage` \(385\)"):
        return step(lm("log(SalePrice) ~ 1", train), "~ .", criterion="BIC"), test


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("SalePrice ~ .", "No row is complete. Most values are missing in `Pool QC`"),
        ("SalePrice ~ Gr Liv Area", "goes in backticks"),
        ("SalePrice ~ Gr.Liv.Area", "Did you mean 'Gr Liv Area'"),
        ("SalePrice ~ Utilities + `Pool QC`", "Utilities has only the level 'AllPub'"),
    ],
)
def test_first_attempts_are_told_what_to_change(ames, formula, advice):
    with pytest.raises(LmselError, match=advice):
        lm(formula, pd.read_csv(ames))


@pytest.mark.parametrize("read", [with_pandas, with_polars])
def test_the_search_ends_where_r_does(ames, read):
    chosen, _ = search(read(ames))
    assert chosen.nobs == 2343
    chosen = chosen.as_searched
    # From step() in R 4.5.3, with k = log(n), on the complete rows of the same training set.
    assert (chosen.nobs, len(chosen.terms)) == (1828, 24)
    assert chosen.terms[:3] == ["`Overall Qual`", "`Gr Liv Area`", "Neighborhood"]
    assert chosen.deviance == pytest.approx(21.930104472403, rel=1e-11)


def test_the_chosen_model_is_assessed_drawn_and_used(ames):
    chosen, test = search(with_pandas(ames))
    with pytest.warns(LmselWarning, match="Some training sets lack the levels"):
        honest, naive = (cv_glm(chosen, K=5, seed=1, reselect=again) for again in (True, False))
    assert chosen.deviance / chosen.nobs < naive.estimate < honest.estimate

    with pytest.raises(LmselError, match=r"'Landmrk'.*new_levels='average'"):
        chosen.predict(test)
    bands = chosen.predict(test, interval="prediction", new_levels="average")
    actual = np.log(test["SalePrice"])
    assert 0.9 < actual.between(bands["lwr"], bands["upr"]).mean() < 0.98
    with pytest.warns(LmselWarning, match="Only 585 of the 586 rows"):
        error, share = (f(chosen, test, new_levels="average") for f in (holdout_error, OSR2))
    assert error == pytest.approx(((actual - bands["fit"]) ** 2).mean())
    assert share > 0.8

    ax = chosen.plot("Gr Liv Area")
    assert ax.get_xlabel() == "Gr Liv Area"
    plt.close(ax.figure)
