import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from lmsel import (
    LmselError,
    LmselWarning,
    cooks_distance,
    datasets,
    glm,
    lasso,
    lm,
    residuals,
    rstandard,
    step,
)
from lmsel.plots.scatter import draw_points, trend


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


def curves(ax):
    return [line for line in ax.lines if line.get_gid() == "fitted"]


def test_diagnostics_of_least_squares(diabetes, assert_legible):
    fit = lm("y ~ .", diabetes.rename(index="a $long^$ row name, {}".format))
    (first, qq), (scale, leverage) = axes = fit.plot()
    standard = rstandard(fit)
    assert_allclose(points(first), [fit.fitted, fit.residuals])
    assert_allclose(points(qq), [special.ndtri((standard.rank() - 0.5) / 442), standard])
    assert_allclose(points(scale), [fit.fitted, np.sqrt(standard.abs())])
    assert_allclose(points(leverage), [fit.leverages, standard])
    named = {text.get_text().split()[-1] for text in leverage.texts}
    assert named == {name.split()[-1] for name in cooks_distance(fit).nlargest(3).index}
    assert_legible(axes[1, 0])


def test_diagnostics_of_a_glm():
    fit = glm("r ~ .", datasets.load("nodal"), "binomial")
    first, qq, _, leverage = fit.plot().flat
    assert_allclose(points(first), [fit.predict(), residuals(fit, type="pearson")])
    assert_allclose(points(qq)[1], rstandard(fit).abs())
    assert points(qq)[0].min() > 0
    assert_allclose(points(leverage)[1], rstandard(fit, type="pearson"))
    h, r = leverage.lines[-4].get_data()
    assert_allclose(r**2 * h / (1 - h) / fit.rank, 0.5)


def test_draws_on_the_axes_given(diabetes):
    fit, (_, axes) = lm("y ~ bmi", diabetes), plt.subplots(1, 3)
    assert list(fit.plot(which=["leverage", "qq"], ax=axes[:2])) == list(axes[:2])
    assert fit.plot(ax=axes[2]) is axes[2]
    assert [ax.get_xlabel() for ax in axes] == ["Leverage", "Normal quantile", "Fitted value"]
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("formula", ["y ~ 0", "y ~ g", "twice ~ x"])
def test_degenerate_fits_draw(formula):
    x = np.arange(7.0)
    fit = lm(formula, {"x": x, "twice": 2 * x, "y": np.sin(x), "g": list("aaabbbc")})
    with pytest.warns(LmselWarning, match="NaN|exact"):
        axes = fit.plot()
    assert points(axes[0, 0]).shape == (2, 7)
    assert ("not shown: 1" in axes[1, 1].get_xlabel()) == (formula == "y ~ g")


def test_a_penalised_fit_has_no_leverage_plot_and_no_band(diabetes):
    fit = lasso("y ~ bmi + ltg", diabetes, lam=1)
    assert len(fit.plot()) == 3
    assert len(fit.plot("bmi").collections) == 1


def test_curve_holds_the_others_at_typical_values(diabetes):
    fit = lm("y ~ poly(bmi, 2) + factor(sex) + log(age) + ltg", diabetes)
    ax = fit.plot("bmi", at={"ltg": 5}, level=0.8)
    x, y = curves(ax)[0].get_data()
    held = {"sex": diabetes["sex"].mode()[0], "age": diabetes["age"].median(), "ltg": 5}
    expected = fit.predict({"bmi": x, **held}, interval="confidence", level=0.8)
    assert_allclose(y, expected["fit"])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(expected[["lwr", "upr"]]))
    assert_allclose(points(ax)[1], fit.predict(diabetes.assign(**held)) + fit.residuals)


def test_points_under_a_log_link_are_scaled_to_the_held_exposure():
    data = pd.DataFrame({"x": [1, 2, 3, 4], "hours": [1, 4, 2, 8], "count": [1, 6, 5, 30]})
    ax = glm("count ~ x + offset(log(hours))", data, "poisson").plot("x", at={"hours": 1})
    assert_allclose(points(ax)[1], data["count"] / data["hours"])


def test_groups_keep_their_names_and_their_ranges(assert_legible):
    names = {"Adelie": "_first", "Chinstrap": "$\\frac$", "Gentoo": "two\nlines"}
    data = datasets.load("penguins").dropna()
    data["species"] = data["species"].astype(str).map(names)
    ax = glm("sex ~ body_mass_g + species", data, "binomial").plot("body_mass_g", by="species")
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["$\\frac$", "_first", "two\\nlines"]
    assert ax.get_ylabel() == "P(sex = male)"
    ends = [line.get_xdata()[[0, -1]] for line in curves(ax)]
    assert_allclose(ends, data.groupby("species")["body_mass_g"].agg(["min", "max"]))
    assert_legible(ax)


def test_a_factor_gets_a_row_for_each_level(diabetes):
    ax = lm("y ~ factor(sex)", diabetes).plot("sex")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["1", "2"]
    assert_allclose(curves(ax)[0].get_xdata(), diabetes.groupby("sex")["y"].mean())


def test_dates_are_drawn_as_dates():
    days = pd.date_range("2024-03-01", periods=5)
    ax = lm("y ~ day", {"day": days, "y": [1, 3, 2, 5, 4]}).plot("day")
    assert (
        ax.xaxis.get_major_formatter().format_data_short(points(ax)[0][0]).startswith("2024-03-01")
    )


def test_curves_on_shared_axes_differ_and_an_interpolant_has_no_band():
    data = {"x": [1, 2, 3], "y": [1, 3, 2]}
    ax = lm("y ~ poly(x, 2)", data).plot("x")
    assert len(ax.collections) == 1
    lm("y ~ x", data).plot("x", points=False, ax=ax)
    assert len({line.get_color() for line in curves(ax)}) == 2


def test_the_band_of_a_selected_fit_repeats_its_search(diabetes):
    assert "search repeated" in step(lm("y ~ bmi + age", diabetes)).plot("bmi").get_title("right")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "bmii"}, "Did you mean 'bmi'"),
        ({"x": 1}, "no column 1"),
        ({"x": "bmi", "by": "age"}, "past the limit of 7"),
        ({"x": "bmi", "at": {"sex": 3}}, "one of '1', '2'"),
        ({"x": "bmi", "at": {"age": [1, 2]}}, "one value"),
        ({"x": "bmi", "by": "bmi"}, "different columns"),
        ({"x": "bmi", "which": "qq"}, "not both"),
        ({"x": "bmi", "ax": "left"}, "Axes"),
        ({"by": "sex"}, "Name its predictor"),
        ({"which": "cook"}, "one of"),
        ({"which": 1}, "a name or a list"),
    ],
)
def test_bad_options_are_refused_before_a_figure_opens(diabetes, options, message):
    with pytest.raises(LmselError, match=message):
        lm("y ~ bmi + age + factor(sex)", diabetes).plot(**options)
    assert not plt.get_fignums()


def test_a_large_cloud_is_light_and_keeps_its_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    x[5], y[5], y[6] = 7, -9, np.nan
    drawn = draw_points(plt.gca(), x, y, "blue")
    assert len(drawn.get_offsets()) < 10_000
    assert [7, -9] in drawn.get_offsets().tolist()


@pytest.mark.parametrize("n", [20, 50_000])
def test_the_trend_of_a_line_is_that_line(n):
    x = np.random.default_rng(1).lognormal(size=n)
    across, up = trend(x, 3 - 2 * x)
    assert_allclose(up, 3 - 2 * across, atol=1e-6)
