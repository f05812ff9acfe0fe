import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.build import build_wheel
from numpy.polynomial import Legendre

from lmsel import LmselError, datasets

SHAPES = {
    "cholesterol": (164, 2),
    "diabetes": (442, 11),
    "diabetes64": (442, 65),
    "nodal": (53, 6),
    "penguins": (344, 8),
    "yesterday": (30, 4),
}


def test_listing_gives_every_set_with_its_shape_and_a_description():
    listing = datasets.available()
    assert {row.Index: (row.rows, row.columns) for row in listing.itertuples()} == SHAPES
    assert listing["description"].str.fullmatch(r"[A-Z].*\.").all()


@pytest.mark.parametrize("name", SHAPES)
def test_card_gives_source_licence_and_columns(name):
    card, columns = datasets.card(name), datasets.load(name).columns
    assert "- Source: " in card
    assert "- Licence: " in card
    # The card of diabetes64 gives its columns as ranges.
    for column in columns[[0, 1, -1]] if name == "diabetes64" else columns:
        assert f"`{column}`" in card


@pytest.mark.parametrize("name", SHAPES)
def test_numbers_are_read_exactly(name):
    stored = (Path(__file__).parents[1] / "datasets" / f"{name}.csv").read_text()
    assert datasets.load(name).to_csv(index=False).splitlines() == stored.splitlines()


def test_the_wheel_holds_the_data_and_its_licences_but_no_script(monkeypatch, tmp_path):
    monkeypatch.chdir(Path(__file__).parents[1])
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(tmp_path)
    folder = tmp_path / "lmsel" / "_datasets"
    files = {f"{name}.{kind}" for name in SHAPES for kind in ("csv", "md")}
    assert {path.name for path in folder.iterdir()} == {*files, "LICENSE"}
    [licence] = (path.read_text() for path in tmp_path.glob("*.dist-info/licenses/datasets/*"))
    assert "Redistributions in binary form must reproduce" in licence
    for name in SHAPES:
        assert (f"{name}.csv" in licence) == ("BSD-3-Clause" in datasets.card(name))
    code = "from lmsel import datasets; print(datasets.__file__, len(datasets.available()))"
    shown = subprocess.check_output([sys.executable, "-E", "-c", code], cwd=tmp_path, text=True)
    assert shown.split() == [str(tmp_path / "lmsel" / "datasets.py"), "6"]


def test_each_load_is_a_fresh_frame():
    changed = datasets.load("nodal")
    changed.loc[0, "r"] = 7
    assert datasets.load("nodal").loc[0, "r"] == 1


@pytest.mark.parametrize("read", [datasets.load, datasets.card])
@pytest.mark.parametrize("name", ["iris", "../README", "", None])
def test_unknown_name_is_refused_with_the_choices(read, name):
    with pytest.raises(LmselError, match="one of 'cholesterol', 'diabetes'"):
        read(name)


def test_diabetes64_holds_unit_columns_built_from_diabetes():
    plain, wide = datasets.load("diabetes"), datasets.load("diabetes64")
    X = wide.drop(columns="y")
    np.testing.assert_allclose(X.sum(), 0, atol=1e-12)
    np.testing.assert_allclose((X**2).sum(), 1)
    assert wide["y"].equals(plain["y"])
    assert X["bmi"].corr(plain["bmi"]) == pytest.approx(1)
    assert X["bmi_2"].corr(X["bmi"] ** 2) == pytest.approx(1)
    assert X["bmi_map"].corr(X["bmi"] * X["map"]) == pytest.approx(1)


def test_penguins_keep_their_missing_values():
    assert datasets.load("penguins").isna().sum().tolist() == [0, 0, 2, 2, 2, 2, 11, 0]


def test_six_coefficients_predict_tomorrow_best():
    x, yesterday, tomorrow, signal = datasets.load("yesterday").to_numpy().T

    def error(p, train, test):
        return np.mean((Legendre.fit(x, train, p - 1)(x) - test) ** 2)

    sizes = range(2, 21)
    assert min(sizes, key=lambda p: error(p, yesterday, tomorrow)) == 6
    assert min(sizes, key=lambda p: error(p, signal, signal) + 0.01**2 * p / 30) == 6
