"""What a summary and alias give beyond the text that R prints."""

import numpy as np
import pytest

from lmsel import LmselError, alias, glm, lm, model_matrix, vcov
from tests.reference.cases import assert_close, frame

DATA = frame()


def test_robust_errors_and_wald_test():
    fit = lm("y ~ x + I(2 * x) + a", DATA, weights="wt")
    summary = fit.summary(vcov="HC3")
    covariance = vcov(fit, type="HC3")
    assert_close(summary.to_frame()["Std. Error"], np.sqrt(np.diag(covariance)))
    slopes = fit.coef.dropna()[1:]
    wald = slopes @ np.linalg.solve(covariance.loc[slopes.index, slopes.index], slopes)
    assert_close(summary.fstatistic, [wald / 3, 3, 116])
    assert "HC3" in str(summary)


def test_unknown_covariance_is_refused():
    with pytest.raises(LmselError, match="HC3"):
        lm("y ~ x", DATA).summary(vcov="HC9")


def test_model_without_coefficients():
    assert "No Coefficients" in str(lm("y ~ 0", DATA).summary())
    assert "No Coefficients" in str(glm("count ~ 0 + offset(log(w))", DATA, "poisson").summary())


@pytest.mark.parametrize(
    ("column", "equation"),
    [
        (DATA["x"] - 2.5 * DATA["z"] + 3, "3 + x - 2.5 * z"),
        (-DATA["z"], "- z"),
        (DATA["x"] + 1e-6 * DATA["z"], "x + 1e-06 * z"),
        (DATA["x"] + 1e9, "1e+09 + x"),
        (7, "7"),
        (0, "0"),
    ],
)
def test_dependency_is_printed_as_an_equation(column, equation):
    fit = lm("y ~ x + z + w + extra", DATA.assign(extra=column))
    assert fit.summary().notes == [f"Aliased: extra = {equation}"]


def test_alias_rebuilds_the_aliased_columns():
    fit = lm("body_mass_g ~ species * island", frame("penguins"))
    multiples, matrix = alias(fit), model_matrix(fit)
    assert list(multiples.index) == list(fit.coef.index[fit.coef.isna()])
    assert_close(matrix[multiples.columns] @ multiples.T, matrix[multiples.index])


def test_alias_of_a_full_rank_fit_is_empty():
    assert alias(lm("y ~ x", DATA)).empty


def test_names_stay_text_in_html_and_in_the_terminal():
    name = "<b>\x1b[31m"
    summary = lm("y ~ .", DATA[["y", "x"]].rename(columns={"x": name})).summary()
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert "\x1b" not in str(summary)
