"""Each vignette runs, and its results are what its prose says."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from lmsel import LmselWarning

VIGNETTES = Path(__file__).resolve().parent.parent / "vignettes"
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def run(name):
    names = runpy.run_path(str(VIGNETTES / f"{name}.py"), run_name="__main__")
    plt.close("all")
    return SimpleNamespace(**names)


def test_every_vignette_has_a_test():
    assert {f"test_{script.stem}" for script in VIGNETTES.glob("*.py")} <= globals().keys()


def test_tour(capsys):
    assert len(run("tour").chosen.terms) == 7
    assert "Best by BIC: 2 coefficients" in capsys.readouterr().out


def test_overfitting():
    v = run("overfitting")
    assert (np.diff(v.errors.table["MSE"]) < 0).all()
    assert v.errors.picks["holdout"] == v.by_cp.picks["Cp"] == 6
    assert v.parts.to_frame()["reducible"].idxmin() == 6
    assert np.abs(v.interpolant(v.grid)).max() > 2000 * v.SIGMA
    assert v.gaps[5] < 1e-12 and v.raw.rank < v.orthogonal.rank == 21


def test_criteria():
    v = run("criteria")
    assert v.errors.picks.tolist() == [4] * 4
    assert v.likelihoods.picks.tolist() == [4, 4, 2]
    assert v.likelihoods.table["weight_AIC"].max() == pytest.approx(1 / 3, abs=0.03)
    assert v.winners.nunique() > 1 and v.simplest.rank == 2
    nested, naive = v.interval.to_frame()["se"]
    assert nested > naive


def test_selection():
    v = run("selection")
    assert len(v.test) == 133 and v.fits["Best subset"].optimal
    assert (v.scores["training R2"] - v.scores["test OSR2"]).idxmax() == "All 64"
    naive, adjusted, confirmed = (v.p_values < 0.05).sum()
    assert max(adjusted, confirmed) < naive
    means = v.spread.mean(axis=1)
    assert means.idxmin() == "All 64" and np.ptp(means.drop("All 64")) < 0.02
    assert np.ptp(v.spread.to_numpy(), axis=1).min() > np.ptp(means)


def test_classification():
    v = run("classification")
    assert v.data["r"].sum() == 20 and set(v.chosen.terms) == set(v.signs[:3])
    for loss, comparison in v.by_loss.items():
        assert comparison.picks["CV"] == 3 and v.honest[loss] > v.flattering[loss]
    assert v.odds["ratio"].between(5, 7).all()


def test_factors(capsys):
    with pytest.warns(LmselWarning, match="leaves out 9"):
        v = run("factors")
    assert (v.fit.nobs, v.without_sex.nobs, v.all_birds.nobs) == (333, 342, 342)
    assert v.relevelled.deviance == pytest.approx(v.fit.deviance)
    shares = v.firmness.inclusion[["species", "sex", "flipper_length_mm", "island"]]
    assert shares.tolist() == [1, 1, 1, 0]
    assert v.predictions["fit"].isna().tolist() == [False, True, False]
    printed = capsys.readouterr().out
    assert "cannot be compared" in printed and "never saw" in printed
