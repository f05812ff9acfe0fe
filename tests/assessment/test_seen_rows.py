"""Rows that shaped a fit cannot judge it."""

import numpy as np
import pandas as pd
import pytest

from lmsel import OSR2, LmselError, compare, confirm, cv_glm, holdout_error, lasso, lm, step, update

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 4)), columns=[*"abcy"])
DATA = DATA.assign(y=DATA.y + DATA.a, g=DATA.index // 4, w=1 + DATA.index % 2)
TRAIN, FORMULA = DATA[:42], "y ~ a + b + c"
JUDGES = {
    "holdout_error": lambda study, *new, **how: holdout_error(lm(FORMULA, **study), *new, **how),
    "OSR2": lambda study, new, **how: OSR2(lm(FORMULA, **study), new, **how),
    "confirm": lambda study, new, **how: confirm(lm(FORMULA, **study), new, **how),
    "compare": lambda study, new, **how: compare(
        [lm(FORMULA, **study)], criteria="holdout", newdata=new, **how
    ),
    "validation": lambda study, new, **how: lasso(FORMULA, **study, validation=new, **how),
}


@pytest.mark.parametrize("judge", JUDGES.values(), ids=JUDGES)
@pytest.mark.parametrize(
    ("study", "new", "message"),
    [
        ({"data": TRAIN}, DATA[40:], "2 rows that the fit was trained on, starting at row 40"),
        ({"data": TRAIN}, TRAIN.round(6)[::-1].reset_index(drop=True), "42 rows that the fit"),
        ({"data": TRAIN, "groups": "g"}, DATA[42:], "2 rows of groups"),
        ({"data": DATA[2:44], "time": "g"}, DATA.drop(range(2, 44)), "2 rows earlier"),
    ],
)
def test_seen_rows_are_refused(judge, study, new, message):
    with pytest.raises(LmselError, match=message):
        judge(study, new)
    judge(study, new, check_overlap=False)
    judge(study, DATA[44:].round(6))


def test_a_confirmed_fit_remembers_the_search():
    confirmed = confirm(step(lm(FORMULA, TRAIN)), DATA[42:70])
    for rows, message in [(TRAIN, "terms were chosen on"), (DATA[42:70], "trained on")]:
        with pytest.raises(LmselError, match=message):
            confirm(confirmed, rows)
    assert confirm(confirmed, DATA[70:]).nobs == 20


@pytest.mark.parametrize(
    "changes", [{"data": TRAIN.copy()}, {"data": DATA}, {"subset": "b > -1"}, {"weights": "w"}]
)
def test_update_remembers_the_search(changes):
    updated = update(step(lm(FORMULA, TRAIN)), **changes)
    again = step(lm(FORMULA, **{"data": TRAIN} | changes))
    assert updated.selected
    assert float(cv_glm(updated, K=3, seed=1)) == pytest.approx(float(cv_glm(again, K=3, seed=1)))


def test_update_on_fresh_rows_is_an_ordinary_fit():
    chosen = step(lm(FORMULA, DATA, subset="g < 10"))
    assert not update(chosen, subset="g >= 10").selected
    assert not update(chosen, data=DATA[40:], subset=None).selected


def test_a_search_that_is_tied_to_its_rows_is_not_repeated_on_others():
    best = compare([lm("y ~ a", TRAIN), lm("y ~ b", TRAIN)], criteria="AIC").best()
    assert float(cv_glm(update(best, data=TRAIN))) == pytest.approx(float(cv_glm(best)))
    with pytest.raises(LmselError, match="cannot be repeated"):
        cv_glm(update(best, data=DATA))
