import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmsel import (
    LmselError,
    bias_variance,
    compare,
    cv_step,
    datasets,
    lm,
    regsubsets,
    ridge,
    stability,
    step,
)
from lmsel.plots.canvas import short_names


def marks(ax):
    return [line.get_xydata()[0].tolist() for line in ax.lines if line.get_gid() == "chosen"]


def rows(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def polynomials():
    data = datasets.load("yesterday")
    return {degree: lm(f"y.yesterday ~ poly(x, {degree})", data) for degree in range(1, 13)}


def test_a_long_stepwise_path(awkward, assert_legible):
    path = step(lm("y ~ 1", awkward), "~ .", direction="forward", k=0).path
    ax = path.plot()
    assert len(set(rows(ax))) == len(path) == 65
    assert_allclose(ax.lines[0].get_xdata(), path.table["AIC"])
    assert marks(ax) == [[path.table["AIC"].iloc[-1], 64]]
    assert ax.get_xlabel() == "AIC, k = 0"
    assert_legible(ax)


def test_another_criterion_marks_its_own_best(diabetes):
    path = step(lm("y ~ 1", diabetes), "~ .", k=0).path
    ax = path.plot("BIC", ax=plt.gca())
    assert ax is plt.gca()
    assert marks(ax)[0][1] == path.scores("BIC").argmin() < path.chosen
    assert legend(ax) == ["Best"]
    with pytest.raises(LmselError, match="criterion must be one of"):
        path.plot("bic")


def test_tuning_curve_shows_the_one_standard_error_rule(diabetes, assert_legible):
    fit = cv_step(lm("y ~ 1", diabetes), "~ .", k=[0, 2, 10, 30, 300], rule="1se", seed=1)
    table, ax = fit.tuning.table, fit.tuning.plot()
    (bars,) = (
        line.get_ydata().reshape(-1, 3).T[:2] for line in ax.lines if line.get_gid() == "bars"
    )
    assert_allclose(bars, [table["error"] - table["se"], table["error"] + table["se"]])
    assert marks(ax)[0][0] == fit.k
    least = table.loc[table["error"].idxmin()]
    assert ax.lines[-1].get_ydata()[0] == least["error"] + least["se"]
    assert ax.get_xlim()[0] > 300 and -1 < ax.get_xlim()[1] < 0
    assert_legible(ax)


def test_coefficient_paths_name_the_largest(awkward, assert_legible):
    path = ridge("y ~ .", awkward, lam=0.5).path
    ax = path.plot()
    largest = path.standardised.iloc[path.chosen].abs().nlargest(10).index
    ends = dict(zip(short_names(largest), path.standardised[largest].iloc[-1], strict=True))
    assert {text.get_text(): text.xy[1] for text in ax.texts} == ends
    assert len(ax.collections[0].get_segments()) == 54
    assert marks(ax)[0][0] == 0.5
    assert_legible(ax)


def test_inclusion_map_holds_each_subset(diabetes, assert_legible):
    path = regsubsets("y ~ .", diabetes, nbest=2)
    ax = path.plot()
    cells, names = ax.collections[0].get_array(), np.array(rows(ax))
    assert [set(names[~column.mask]) for column in cells.T] == list(map(set, path.table["terms"]))
    assert set(names[(cells == cells.max()).any(axis=1).filled(False)]) == set(path.best().terms)
    assert_legible(ax)
    curve = path.plot("AIC").lines[0]
    assert_allclose(curve.get_ydata(), path.table.groupby("size")["AIC"].min())


def test_comparison_goes_by_degrees_of_freedom_or_by_name(polynomials):
    result = compare(polynomials, criteria=["CV", "Cp"], seed=1)
    ax = result.plot(["CV", "Cp"])
    assert [x for x, _ in marks(ax)] == (result.picks + 1).tolist()
    assert ax.get_yscale() == "log" and [line.get_gid() for line in ax.lines].count("bars") == 1
    named = compare({"_line": polynomials[1], "$5$": polynomials[5]}, criteria="AIC").plot()
    assert rows(named) == ["_line", "$5$"] and marks(named)[0][1] == 1


def test_bias_and_variance_add_up(polynomials):
    result = bias_variance(polynomials, "f", sigma=0.01)
    ax = result.plot()
    bias2, variance, total = (line.get_ydata() for line in ax.lines if len(line.get_ydata()) > 1)
    assert_allclose([bias2, variance, total], [result.bias2, result.variance, bias2 + variance])
    assert_allclose(marks(ax), [[result.reducible.idxmin() + 1, result.reducible.min()]])
    assert ax.get_ylim()[0] >= result.reducible.min() / 100

    single = bias_variance(polynomials[3], "f", sigma=0.01)
    x, variance = single.plot("x").collections[1].get_offsets().T
    assert_allclose([x, variance], [datasets.load("yesterday")["x"], single.pointwise["variance"]])


def test_stability_always_shows_the_fits_own_terms(diabetes):
    fit = step(lm("y ~ .", diabetes))
    result = stability(fit, B=10, seed=1)
    ax = result.plot(top=2)
    assert set(rows(ax)) == set(fit.terms)
    assert_allclose([bar.get_width() for bar in ax.patches], result.inclusion[rows(ax)])


def test_names_that_differ_in_the_middle_stay_apart():
    assert len(set(short_names(f"{'a' * 25}{i}{'b' * 25}" for i in range(3)))) == 3
