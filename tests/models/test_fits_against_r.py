"""lm and glm against R, on real and simulated data."""

import numpy as np
import pytest

from lmsel import AIC, BIC, LmselError, extractAIC, lm, residuals, update
from tests.reference import load_reference
from tests.reference.cases import assert_close, assert_digest, case_id, fit_case, frame

REFERENCE = load_reference("fits")


def cases(*kinds):
    entries = [entry for kind in kinds for entry in REFERENCE[kind]]
    return pytest.mark.parametrize("expected", entries, ids=case_id)


def new_rows(case):
    return frame(case["data"]).iloc[[1, 3, 4, 8, 29]]


@cases("lm", "glm")
def test_estimates(expected):
    fit = fit_case(expected["case"])
    assert list(fit.coef.index) == expected["names"]
    assert list(fit.terms) == expected["terms"]
    assert_close(fit.coef, expected["coef"])
    for count in ("rank", "nobs", "df_residual"):
        assert getattr(fit, count) == expected[count]

    kept = fit.coef.notna()
    table = fit.summary().coefficients
    assert list(table.columns) == expected["headings"]
    assert_close(fit.se[kept], np.array(expected["table"])[:, 1])
    np.testing.assert_allclose(table.dropna(how="all"), expected["table"], rtol=1e-7, atol=1e-300)
    correlation = fit.vcov.loc[kept, kept] / np.outer(fit.se[kept], fit.se[kept])
    assert_digest(correlation, expected["vcov"])

    assert_digest(fit.fitted, expected["fitted"])
    assert_digest(fit.leverages, expected["leverages"])
    for kind, digest in expected["residuals"].items():
        assert_digest(residuals(fit, type=kind), digest)
    for name in ("deviance", "null_deviance", "sigma", "r_squared", "adj_r_squared"):
        if name in expected:
            assert getattr(fit, name) == pytest.approx(expected[name], rel=1e-8), name


@cases("lm", "glm")
def test_criteria(expected):
    fit = fit_case(expected["case"])
    if np.isnan(expected["AIC"]):
        with pytest.raises(LmselError, match="quasi"):
            AIC(fit)
        return
    assert (fit.logLik.df, fit.logLik.nobs) == (expected["df"], expected["nobs"])
    assert_close(
        [fit.logLik, AIC(fit), BIC(fit)], [expected[name] for name in ("logLik", "AIC", "BIC")]
    )
    assert_close(extractAIC(fit, k=3), expected["extractAIC"])


@cases("lm")
def test_lm_intervals(expected):
    fit, rows = fit_case(expected["case"]), new_rows(expected["case"])
    confidence = fit.predict(rows, interval="confidence", se_fit=True)
    assert_close(confidence[["fit", "lwr", "upr"]], expected["confidence"])
    assert_close(confidence["se_fit"], expected["se_fit"])
    assert_close(fit.predict(rows, interval="prediction", level=0.9), expected["prediction"])


@cases("glm")
def test_glm_predictions(expected):
    fit, rows = fit_case(expected["case"]), new_rows(expected["case"])
    assert_digest(fit.predict(), expected["linear_predictor"])
    for scale in ("link", "response"):
        assert_close(fit.predict(rows, type=scale, se_fit=True), expected[scale])


@cases("lm", "glm")
def test_printed_summary_has_the_lines_of_r(expected):
    # The call is spelt in Python, and lmsel iterates further than R.
    lines = [line.rstrip().replace("inverse.", "inverse_") for line in expected["printed"]]
    body = lines[lines.index("", 1) :]
    wanted = [line for line in body if line and "Fisher Scoring" not in line]
    from_one = frame(expected["case"]["data"]).rename(index=lambda row: row + 1)
    printed = str(fit_case(expected["case"], from_one).summary()).splitlines()
    assert [line for line in printed if line in wanted] == wanted, "\n".join(printed + lines)


@pytest.mark.parametrize("expected", REFERENCE["update"], ids=lambda entry: entry["change"])
def test_update(expected):
    fit = update(lm("y ~ a * b + offset(w) + x", frame(), weights="wt"), expected["change"])
    assert fit.formula == expected["formula"]
    assert list(fit.coef.index) == expected["names"]
    assert_close(fit.coef, expected["coef"])
