"""step against R, move for move, and against a plain greedy loop of refits."""

import itertools
import multiprocessing
import pickle
from operator import xor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lmsel import GCV, LOOCV, AICc, Cp, LmselError, LmselWarning, extractAIC, glm, lm, step
from tests.reference import load_reference
from tests.reference.cases import assert_close, case_id, fit_case, frame

DATA = frame()


def moves(fit):
    return fit.path.table["Step"].tolist()[1:]


@pytest.mark.parametrize("expected", load_reference("step"), ids=case_id)
def test_path_equals_that_of_r(expected):
    case = expected["case"]
    data = frame(case["data"])
    if case["formula"] == "y ~ ." and "weights" in case:  # R's dot includes a column of weights
        case = case | {"weights": data[case["weights"]].to_numpy()}
    start = fit_case(case, data.dropna() if case["data"] == "penguins" else data)
    options = {name: case[name] for name in ("scope", "direction", "k", "steps") if name in case}
    fit = step(start, **options)
    table, wanted = fit.path.table, pd.DataFrame(expected["table"])
    assert table["Step"].tolist() == wanted["Step"].tolist()
    for column in ("Df", "Resid. Df", "Resid. Dev", "AIC"):
        assert_close(table[column], wanted[column], 1e-7)
    np.testing.assert_allclose(table["Deviance"], wanted["Deviance"], atol=1e-7 * fit.deviance)
    assert_close(extractAIC(fit, k=case.get("k", 2))[1], wanted["AIC"].iloc[-1], 1e-7)
    # When a move turns out worse on refitting, R leaves it out of the table but returns its fit.
    # lmsel returns the better model, which ends the table.
    if expected["AIC"] <= wanted["AIC"].iloc[-1]:
        assert fit.formula == expected["formula"]
        assert list(fit.coef.index) == expected["names"]


def test_backward_aic_on_ames(reference_data):
    ames = pd.read_csv(reference_data / "ames_clean.csv", keep_default_na=False)
    assert len(step(lm("log(SalePrice) ~ .", ames)).coef) == 107


def test_backward_aic_on_spam(reference_data):
    spam = pd.read_csv(reference_data / "spam.csv")
    assert len(step(glm("spam ~ .", spam, "binomial")).coef) == 44


TERMS = ["x", "z", "w", "p", "k", "a", "b", "l", "o", "x:b", "z:w", "a:l"]


def neighbours(model, direction):
    """Each move that keeps the hierarchy, with the terms that it leads to."""
    parts = {term: set(term.split(":")) for term in TERMS}
    for term in TERMS:
        if term not in model:
            if direction != "backward" and (":" not in term or parts[term] <= set(model)):
                yield f"+ {term}", [*model, term]
        elif direction != "forward" and not any(parts[term] < parts[other] for other in model):
            yield f"- {term}", [other for other in model if other != term]


def unordered(steps):
    return [(move[0], set(move[2:].split(":"))) for move in steps]


def refit(terms, response="y", family=None, weights=None):
    formula = f"{response} ~ {' + '.join(terms) or 1}"
    if family is None:
        return lm(formula, DATA, weights=weights)
    return glm(formula, DATA, family, weights=weights)


@pytest.mark.parametrize("weights", [None, "wt"])
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("criterion", ["AICc", "Cp", "GCV", "LOOCV", "adjR2"])
def test_criterion_takes_the_path_of_plain_refitting(criterion, direction, weights):
    sigma2 = refit(TERMS, weights=weights).sigma ** 2
    score = {
        "AICc": AICc,
        "Cp": lambda fit: Cp(fit, sigma2=sigma2),
        "GCV": GCV,
        "LOOCV": LOOCV,
        "adjR2": lambda fit: -fit.adj_r_squared,
    }[criterion]
    model = start = {"forward": [], "backward": TERMS, "both": ["p", "k", "o"]}[direction]
    expected = []
    while True:
        options = [(None, model), *neighbours(model, direction)]
        move, model = min(options, key=lambda option: score(refit(option[1], weights=weights)))
        if move is None:
            break
        expected.append(move)
    scope = "~ " + " + ".join(TERMS)
    fit = step(refit(start, weights=weights), scope, direction=direction, criterion=criterion)
    assert unordered(moves(fit)) == unordered(expected)


def p_value(one, other, family):
    small, large = sorted((one, other), key=lambda fit: fit.rank)
    df, gain = large.rank - small.rank, small.deviance - large.deviance
    if family == "binomial":
        return stats.chi2.sf(gain, df)
    return stats.f.sf(gain / df / (large.deviance / large.df_residual), df, large.df_residual)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize(
    ("response", "family"), [("y", None), ("event", "binomial"), ("count", "quasipoisson")]
)
def test_p_values_take_the_path_of_plain_refitting(response, family, direction):
    model = start = {"forward": [], "backward": TERMS, "both": ["p", "k", "o"]}[direction]
    expected = []
    while True:
        current = refit(model, response, family)
        tests = [
            (p_value(current, refit(terms, response, family), family), move, terms)
            for move, terms in neighbours(model, direction)
        ]
        leaving = [test for test in tests if test[1][0] == "-" and test[0] > 0.15]
        entering = [test for test in tests if test[1][0] == "+" and test[0] < 0.1]
        if not leaving and not entering:
            break
        _, move, model = max(leaving) if leaving else min(entering)
        expected.append(move)
    fit = step(
        refit(start, response, family),
        "~ " + " + ".join(TERMS),
        direction=direction,
        criterion="pvalue",
        enter=0.1,
        remove=0.15,
    )
    assert unordered(moves(fit)) == unordered(expected)


def test_thresholds_that_invite_a_cycle_visit_no_model_twice():
    model = frozenset(["x", "z", "w", "p", "k"])
    fit = step(refit(sorted(model)), "~ .", criterion="pvalue", enter=0.9, remove=0.01)
    visited = list(itertools.accumulate(({move[2:]} for move in moves(fit)), xor, initial=model))
    assert len(set(visited)) == len(visited) > 1


def test_step_works_after_pickling_and_in_a_worker_process():
    start = lm("y ~ poly(x, 2) + a * p + log(w)", DATA, weights="wt")
    expected = step(start)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        from_worker = pool.apply(step, [start])
    for fit in (from_worker, step(pickle.loads(pickle.dumps(start)))):
        pd.testing.assert_frame_equal(fit.path.table, expected.path.table)
        assert_close(fit.predict(DATA), expected.fitted)


def test_forward_search_with_nothing_to_add_suggests_scope():
    with pytest.raises(LmselError, match="scope"):
        step(lm("y ~ 1", DATA), direction="forward")


def test_dot_in_the_scope_of_an_empty_model_is_every_other_column():
    start = lm("y ~ 1", DATA[["y", "x", "z", "p", "a"]])
    assert moves(step(start, "~ .")) == moves(step(start, "~ x + z + p + a")) != []


def test_backward_search_that_removes_every_term():
    fit = step(lm("y ~ p + k", DATA), k=50)
    assert fit.formula == "y ~ 1"
    assert_close(fit.coef, [DATA["y"].mean()])


WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 40))).add_prefix("x")


@pytest.mark.filterwarnings("ignore:.*saturat:lmsel.LmselWarning")
def test_forward_search_with_more_columns_than_rows_stops_before_saturation():
    fit = step(lm("x0 ~ 1", WIDE), "~ .", direction="forward")
    assert fit.df_residual >= 1
    assert len(moves(fit)) == fit.rank - 1 > 3
    assert np.isfinite(fit.path.table["AIC"]).all()


def test_backward_search_from_a_saturated_fit_is_refused():
    with pytest.raises(LmselError, match="as many coefficients as rows"):
        step(lm("x0 ~ .", WIDE.iloc[:, :12]))


@pytest.mark.parametrize(("response", "family"), [("y", None), ("event", "binomial")])
@pytest.mark.parametrize("scope", [["x", "I(3 * x + 1)"], ["I(3 * x + 1)", "x"]])
def test_exact_tie_goes_to_the_earlier_term(scope, response, family):
    fit = step(refit([], response, family), "~ " + " + ".join(scope))
    assert moves(fit) == [f"+ {scope[0]}"]


def test_near_tie_is_compared_at_full_precision():
    data = DATA.assign(better=DATA["x"] + 1e-9 * DATA["y"])
    assert moves(step(lm("y ~ 1", data), "~ x + better", steps=1)) == ["+ better"]


def test_several_forced_terms_are_all_kept():
    fit = step(lm("y ~ p + k + o + x + z", DATA), {"lower": "~ p + k + o"}, k=100)
    assert list(fit.terms) == ["p", "k", "o"]


@pytest.mark.parametrize("scope", ["~ x + z", {"lower": "~ z"}, {"uper": "~ x + a + z"}], ids=str)
def test_scope_that_does_not_hold_the_model_is_refused(scope):
    with pytest.raises(LmselError):
        step(lm("y ~ x + a", DATA), scope)


def test_missing_values_in_the_scope_fix_the_rows_first():
    with pytest.warns(LmselWarning, match=r"\bm\b.*4|4.*\bm\b"):
        fit = step(lm("y ~ 1", DATA), "~ x + z + m")
    expected = step(lm("y ~ 1", DATA.dropna()), "~ x + z + m")
    pd.testing.assert_frame_equal(fit.path.table, expected.path.table)
    assert (fit.as_searched.nobs, fit.nobs) == (116, 120)


def test_step_is_quiet_unless_traced(capsys):
    step(lm("y ~ x + p", DATA))
    assert capsys.readouterr().out == ""
    step(lm("y ~ x + p", DATA), trace=True)
    assert "- p" in capsys.readouterr().out


def test_summary_of_a_selected_fit_has_naive_p_values_and_no_stars():
    printed = str(step(lm("y ~ x + p", DATA)).summary())
    assert "naive p" in printed
    assert "adjusted p" in printed
    assert "***" not in printed
