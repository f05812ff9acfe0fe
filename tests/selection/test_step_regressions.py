"""Searches in which R's own bookkeeping would mislead."""

import re

import numpy as np
import pytest

from lmsel import datasets, drop1, glm, lm, step, update
from tests.reference.random_analyses import draw_analysis

DIABETES = datasets.load("diabetes")


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")
def test_fractional_weights_do_not_cut_a_search_short():
    """Weights below a half round to nothing, which leaves R's likelihood flat."""

    def moves(weight, k):
        start = glm("I(y > 140) ~ 1", DIABETES, "binomial", weights=np.full(442, weight))
        return step(start, "~ bmi + ltg + map + sex + age", k=k).path.table["Step"].tolist()

    assert len(moves(1.0, k=2)) > 3
    assert moves(0.25, k=0.5) == moves(1.0, k=2)


def test_a_move_that_keeps_the_rank_has_an_unsigned_df():
    table = step(lm("y ~ bmi + I(2 * bmi)", DIABETES)).path.table
    assert str(table["Df"][1]) == "0.0"


def test_leave_one_out_search_on_a_dask_frame():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DIABETES, npartitions=2)
    ours, theirs = (
        step(lm("y ~ bmi + age + ltg", data), criterion="LOOCV") for data in (frame, DIABETES)
    )
    assert ours.terms == theirs.terms == ["bmi", "ltg"]
    np.testing.assert_allclose(ours.path.table["LOOCV"], theirs.path.table["LOOCV"])


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "poisson"])
def test_the_trace_of_a_glm_prints_the_aic_of_its_table(family, capsys):
    chosen = step(glm("y ~ bmi + age + ltg", DIABETES, family), trace=True)
    printed = [float(value) for value in re.findall(r"AIC = (\S+)", capsys.readouterr().out)]
    np.testing.assert_allclose(printed, chosen.path.table["AIC"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")
@pytest.mark.parametrize("seed", [463, 595])
def test_a_search_from_a_boundary_optimum_keeps_its_means_valid(seed):
    fit = draw_analysis(seed).fit()
    assert fit.boundary
    table = drop1(fit)
    refits = [update(fit, f". ~ . - {term}").deviance for term in table.index[1:]]
    np.testing.assert_allclose(table["Deviance"], [fit.deviance, *refits], rtol=1e-7)
