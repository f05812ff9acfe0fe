import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsel import LmselError, datasets, split

PENGUINS = datasets.load("penguins")


@given(
    parts=st.lists(st.integers(1, 9), min_size=2, max_size=4),
    stratify=st.sampled_from([None, "species", "sex", "body_mass_g"]),
    seed=st.integers(0, 1000),
)
def test_parts_partition_the_rows_in_proportion(parts, stratify, seed):
    shares = np.divide(parts, sum(parts))
    pieces = split(PENGUINS, shares, stratify=stratify, seed=seed)
    pd.testing.assert_frame_equal(pd.concat(pieces).sort_index(), PENGUINS)
    for piece, share in zip(pieces, shares, strict=True):
        assert abs(len(piece) - share * len(PENGUINS)) < 1
        assert piece.index.is_monotonic_increasing
        if stratify == "species":
            excess = piece["species"].value_counts() - share * PENGUINS["species"].value_counts()
            assert excess.abs().max() < 2


def test_counts_and_seeds():
    first, second, other = (split(PENGUINS, (300, 44), seed=seed)[1] for seed in (1, 1, 2))
    assert len(first) == 44
    assert first.equals(second)
    assert not first.index.equals(other.index)


def test_groups_stay_together_and_strata_stay_balanced():
    data = pd.DataFrame({"person": np.repeat(range(20), 3), "ill": np.repeat([0, 1], [45, 15])})
    pieces = split(data, groups="person", stratify="ill", seed=1)
    assert [piece["person"].nunique() for piece in pieces] == [12, 4, 4]
    assert [piece["ill"].sum() for piece in pieces] == [9, 3, 3]


def test_a_stratum_of_one_row_can_land_in_any_part():
    data = {"g": ["rare"] + ["usual"] * 9}
    tests = [split(data, (0.7, 0.3), stratify="g", seed=seed)[1] for seed in range(100)]
    assert 0.15 < np.mean([0 in test.index for test in tests]) < 0.45


def test_polars_rows_keep_their_numbers():
    train, test = split(pl.DataFrame({"x": range(10)}), (0.5, 0.5), seed=1)
    assert train["x"].tolist() == train.index.tolist()
    assert sorted([*train.index, *test.index]) == list(range(10))


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        (0.8, {}, "two or more shares"),
        ((0.5, 0.4), {}, "sum to 1"),
        ((60, 40), {}, "344 rows"),
        ((1.2, -0.2), {}, "above 0"),
        ((0.9, 0.1), {"groups": "species"}, "only 3 groups"),
        ((0.5, 0.5), {"groups": "sex"}, "groups is missing in row"),
        ((0.5, 0.5), {"stratify": True}, "a column's name"),
    ],
)
def test_bad_input(sizes, options, message):
    with pytest.raises(LmselError, match=message):
        split(PENGUINS, sizes, **options)
