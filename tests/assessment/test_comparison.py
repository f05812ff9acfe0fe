import pickle

import numpy as np
import pytest

import lmsel
from lmsel import LmselError, LmselWarning, compare, cv_glm, datasets, glm, lm, split, step

TRAIN, VALID, _ = split(datasets.load("diabetes"), (0.25, 0.25, 0.5), seed=1)
FORMULAS = ["y ~ bmi", "y ~ bmi + ltg", "y ~ bmi + ltg + map", "y ~ ."]


@pytest.fixture(scope="module")
def fits():
    return [lm(formula, TRAIN) for formula in FORMULAS]


def test_columns_equal_the_single_functions(fits):
    scores = {name: getattr(lmsel, name) for name in ("AIC", "AICc", "BIC", "GCV", "LOOCV")} | {
        "MSE": lambda fit: (fit.residuals**2).mean(),
        "adjR2": lambda fit: fit.adj_r_squared,
        "Cp": lambda fit: lmsel.Cp(fit, fits[-1].sigma ** 2),
        "RCp": lambda fit: lmsel.RCp(fit, fits[-1].sigma ** 2),
        "CV": lambda fit: cv_glm(fit, K=5, seed=3).estimate,
        "holdout": lambda fit: lmsel.holdout_error(fit, VALID),
        "OSR2": lambda fit: lmsel.OSR2(fit, VALID),
    }
    result = compare(fits, criteria=list(scores), newdata=VALID, K=5, seed=3)
    for name, score in scores.items():
        column = result.table[name]
        np.testing.assert_allclose(column, [score(fit) for fit in fits], rtol=1e-12)
        best = column.idxmax() if name in ("adjR2", "OSR2") else column.idxmin()
        assert result.picks[name] == result.best(name).formula == best
    deltas = result.table["BIC"] - result.table["BIC"].min()
    np.testing.assert_allclose(result.table["delta_BIC"], deltas)
    support = np.exp(-deltas / 2)
    np.testing.assert_allclose(result.table["weight_BIC"], support / support.sum())
    assert "Best by" in repr(result)


def test_all_fits_meet_the_same_folds_without_a_seed(fits):
    table = compare([fits[0], lm("y ~ bmi", TRAIN)]).table
    assert table.index.tolist() == ["y ~ bmi", "y ~ bmi (2)"]
    assert table["CV"].nunique() == 1


def test_one_standard_error_rule(fits):
    result = compare(fits[::-1], criteria="CV", rule="1se", seed=1)
    table = result.table
    limit = table["CV"].min() + table["CV_paired_se"]
    assert result.best().formula == table["edf"][table["CV"] <= limit].idxmin()
    assert result.best().formula != table["CV"].idxmin()


@pytest.mark.parametrize("criterion", ["AIC", "Cp", "CV", "holdout"])
def test_cross_validating_a_pick_repeats_the_comparison(criterion):
    data = TRAIN.assign(inner=np.arange(len(TRAIN)) % 3)
    options = {"newdata": VALID} if criterion == "holdout" else {"folds": "inner"}

    def pick(rows):
        candidates = [
            lm("y ~ ns(bmi, 2) + ltg", rows[["y", "bmi", "ltg", "inner"]]),
            lm("y ~ bmi + ltg + offset(map / 8)", rows),
            lm("y ~ f(bmi) + ltg", rows, env={"f": np.log}),
            step(lm("y ~ bmi + ltg + age + sex + hdl", rows)),
        ]
        return compare(candidates, criteria=criterion, reselect=False, **options).best()

    result = cv_glm(pickle.loads(pickle.dumps(pick(data))), K=5, seed=1)
    formulas = set()
    for _, test in data.groupby(result.folds):
        picked = pick(data.drop(test.index))
        formulas.add(picked.formula)
        np.testing.assert_allclose(result.predictions[test.index], picked.predict(test), rtol=1e-9)
    assert len(formulas) > 1 or criterion == "holdout"


def test_a_pick_is_selected_but_a_named_row_is_not(fits):
    result = compare(dict(zip("abcd", fits, strict=True)), criteria="AIC")
    assert result.best("BIC").selected
    assert result.best().path is result
    assert result.model("b") is fits[1]
    assert np.isfinite(cv_glm(step(result.best()), K=3, seed=1).estimate)


def test_default_criteria_are_those_that_apply():
    fits = [glm("y ~ bmi", TRAIN, family) for family in ("poisson", "Gamma")]
    assert compare(fits, seed=1).criteria == ["MSE", "CV"]
    for options in ({"criteria": "AIC"}, {"criteria": "Cp"}, {"loss": "deviance"}):
        with pytest.raises(LmselError, match=r"cannot be compared|another scale"):
            compare(fits, **options)


def test_notes_name_gaps_and_flattered_fits():
    data = datasets.load("yesterday")
    fits = [lm(f"y.yesterday ~ poly(x, {degree})", data) for degree in (3, 29)]
    result = compare([*fits, step(fits[0])], criteria=["AIC", "Cp"])
    assert result.table["AIC"].isna().tolist() == [False, True, False]
    assert result.table["weight_AIC"].sum() == pytest.approx(1)
    assert result.table["Cp"].iloc[0] == pytest.approx(lmsel.Cp(fits[0]))
    assert [note.split()[0] for note in result.notes] == ["Where", "Fits"]


def test_holdout_rows_are_those_that_every_fit_can_predict(fits):
    holes = VALID.assign(ltg=[np.nan, *VALID["ltg"][1:]])
    with pytest.warns(LmselWarning, match="are scored"):
        table = compare(fits, criteria="holdout", newdata=holes).table
    assert table["holdout"].iloc[0] == pytest.approx(lmsel.holdout_error(fits[0], VALID[1:]))


def test_fits_on_differently_trimmed_frames_compare_but_cannot_be_rerun():
    holes = TRAIN.assign(bmi=[np.nan, *TRAIN["bmi"][1:]])
    result = compare([lm("y ~ bmi", holes), lm("y ~ bmi", holes.dropna())], seed=1)
    assert np.ptp(result.table["CV"]) < 1e-9
    with pytest.raises(LmselError, match="one frame"):
        cv_glm(result.best(), K=3)


@pytest.mark.parametrize("criteria", [None, "AIC", "CV"])
def test_other_rows_or_responses_are_refused(fits, criteria):
    for other in (lm("y ~ bmi", TRAIN[1:]), lm("log(y) ~ bmi", TRAIN), lm("y ~ bmi", TRAIN[::-1])):
        with pytest.raises(LmselError, match="cannot be compared"):
            compare([fits[0], other], criteria=criteria)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criteria": "aic"}, "must be one of"),
        ({"criteria": []}, "must be one of"),
        ({"criteria": "OSR2"}, "need newdata"),
        ({"criteria": "AIC", "newdata": VALID}, "Add one"),
        ({"criteria": "AIC", "rule": "1se"}, "needs a standard error"),
        ({"sigma2": -1}, "sigma2"),
    ],
)
def test_bad_options(fits, options, message):
    with pytest.raises(LmselError, match=message):
        compare(fits, **options)


def test_anything_but_fits_is_refused(fits):
    for wrong in ([], fits[0], FORMULAS):
        with pytest.raises(LmselError, match="needed"):
            compare(wrong)
