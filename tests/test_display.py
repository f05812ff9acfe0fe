import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmsel
from lmsel import datasets, lm, step
from lmsel.display import TextTable, abridged

NAME = "<b>cost</b> & $tax$ \x1b[2J"

RESULTS = {
    "lm": lambda data: lm("y ~ .", data),
    "glm": lambda data: lmsel.glm("I(y > 150) ~ .", data, "binomial"),
    "ridge": lambda data: lmsel.ridge("y ~ .", data, lam=1),
    "summary": lambda data: lm("y ~ .", data).summary(),
    "ridge summary": lambda data: lmsel.ridge("y ~ .", data, lam=1).summary(),
    "step": lambda data: step(lm("y ~ 1", data), "~ .").path,
    "subsets": lambda data: lmsel.regsubsets("y ~ .", data),
    "comparison": lambda data: lmsel.compare([lm("y ~ .", data), lm("y ~ 1", data)], seed=1),
    "stability": lambda data: lmsel.stability(step(lm("y ~ .", data)), B=3, seed=1),
    "bias_variance": lambda data: lmsel.bias_variance([lm("y ~ .", data)], "y", sigma=1),
}
NAMELESS = {
    "penalty": lambda data: lmsel.ridge("y ~ .", data, lam=1).path,
    "tuning": lambda data: lmsel.cv_step(lm("y ~ 1", data), "~ .", K=3, seed=1).tuning,
    "cv_glm": lambda data: lmsel.cv_glm(lm("y ~ .", data)),
    "nested_cv": lambda data: lmsel.nested_cv(lm("y ~ .", data), K=3, repeats=2, seed=1),
}


@pytest.mark.parametrize("kind", RESULTS | NAMELESS)
def test_every_result_prints_and_keeps_names_as_text(kind, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = (RESULTS | NAMELESS)[kind](datasets.load("diabetes").rename(columns={"bmi": NAME}))
    assert isinstance(result.to_frame(), pd.DataFrame)

    text = repr(result)
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text
    if isinstance(result, lmsel.Path):
        assert all(column in text for column in result.table)

    page = ElementTree.fromstring(result._repr_html_().replace("<br>", "<br/>"))
    assert page.find(".//b") is None and "mathjax_ignore" in page.get("class")
    assert all(run == "$" or "$" not in run for run in page.itertext())
    assert ("<b>cost</b> & $tax$" in "".join(page.itertext())) == (kind in RESULTS)


def test_a_long_table_keeps_its_ends_and_the_chosen_row():
    lines = TextTable.of(pd.DataFrame({"x": np.arange(10**6)}), chosen=500).text(80).splitlines()
    assert [line.split() for line in lines if line.startswith(">")] == [[">", "500", "500"]]
    assert lines[-2].split() == ["999999", "999999"]
    assert lines[-1] == "31 of 1,000,000 rows are shown."


def test_long_text_goes_after_the_numbers():
    table = TextTable.of(pd.DataFrame({"terms": [("a" * 40, "b" * 40)], "rss": [1.5]}))
    assert table.rows == [["", "rss", "terms"], ["0", "1.5", f"{'a' * 40}, {'b' * 40}"]]


def test_wide_characters_line_up():
    assert (
        TextTable([["", "n"], ["血圧", "1"], ["abcd", "2"]]).text(80) == "      n\n血圧  1\nabcd  2"
    )


@given(st.lists(st.floats(), max_size=5))
def test_numbers_keep_three_digits(numbers):
    _, *rows = TextTable.of(pd.DataFrame({"x": numbers}, dtype=float)).rows
    for (_, cell), number in zip(rows, numbers, strict=True):
        if abs(number) < 1e308:  # rounding up would overflow
            assert float(cell) == pytest.approx(number, rel=5.1e-3, abs=1e-320)


@given(st.lists(st.text("ab ", max_size=120), min_size=2, max_size=6), st.integers(40, 120))
def test_no_text_is_lost_at_any_width(cells, width):
    text = TextTable([["name", *cells]]).text(width)
    assert max(map(len, text.splitlines())) <= width
    assert sorted(re.findall("[ab]", text.replace("name", ""))) == sorted(
        "".join(cells).replace(" ", "")
    )


def test_abridged_keeps_both_ends():
    assert abridged("abcdefghij", 7) == "abc…hij"


def test_a_long_formula_is_cut_and_wrapped_between_its_terms(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    names = [f"Area of floor {number}" for number in range(50)]
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 51)), columns=[*names, "y"])
    heading = repr(lm("y ~ .", data)).split("\n\n")[0]
    assert "+ … +" in " ".join(heading.split())
    assert all(line.count("`") % 2 == 0 and len(line) <= 60 for line in heading.splitlines())
    assert set(re.findall("`(.*?)`", heading)) < set(names)
