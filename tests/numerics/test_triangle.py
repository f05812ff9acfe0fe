"""The factorisation and its tableau against NumPy's least squares on the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsel import lm
from lmsel.design.building import build_design
from lmsel.numerics.tableau import Tableau


def awkward_design(seed, rows, dependent):
    """Eight columns on very different scales; the last three may repeat earlier ones."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    y = X @ rng.normal(size=8) + rng.normal(size=rows)
    if dependent:
        X[:, 5], X[:, 6], X[:, 7] = X[:, 0] - X[:, 1], X[:, 2], 0
    data = pd.DataFrame(X * 10.0 ** rng.integers(-6, 7, 8)).add_prefix("x").assign(y=y)
    return build_design("y ~ .", data, weights=rng.uniform(0.5, 2, rows))


def refit(design, model):
    root = np.sqrt(design.outcome.weights)
    X, y = design.X[:, model] * root[:, None], design.outcome.y * root
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    beta, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
    return ((y - X @ beta) ** 2).sum(), rank


@given(st.integers(0, 10**6), st.sampled_from([6, 12, 40]), st.booleans())
def test_tableau_prices_every_move_as_a_refit_would(seed, rows, dependent):
    design = awkward_design(seed, rows, dependent)
    starts, widths = np.array([1, 2, 4, 7, 8]), np.array([1, 2, 3, 1, 1])
    inside = np.random.default_rng(seed).random((4, 5)) < 0.5
    models = [np.append(True, chosen.repeat(widths)) for chosen in inside]
    tableau = Tableau(design.triangle, np.flatnonzero(models[0]))
    for chosen, model in zip(inside, models, strict=True):
        tableau.move(model)
        assert (tableau.rss, tableau.rank) == pytest.approx(refit(design, model), abs=1e-8)
        for price, groups in ((tableau.deletions, chosen), (tableau.additions, ~chosen)):
            found = price(starts[groups], widths[groups])
            for start, width, *scores in zip(starts[groups], widths[groups], *found, strict=True):
                neighbour = model.copy()
                neighbour[start : start + width] ^= True
                assert scores == pytest.approx(refit(design, neighbour), abs=1e-8)


@given(st.integers(0, 10**6), st.integers(1, 39), st.booleans())
def test_triangles_of_parts_merge_into_that_of_the_whole(seed, cut, dependent):
    design = awkward_design(seed, 40, dependent)
    merged = design.at(np.arange(cut)).triangle + design.at(np.arange(cut, 40)).triangle
    assert merged.independent.tolist() == design.triangle.independent.tolist()
    assert merged.coefficients == pytest.approx(design.triangle.coefficients, rel=1e-8)
    assert merged.rss == pytest.approx(design.triangle.rss, rel=1e-10)


@pytest.mark.parametrize("closeness", [1.0, 1e-3, 1e-6])
def test_many_blocks_give_the_fit_of_the_whole_matrix(closeness):
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 70_000))
    data = pd.DataFrame({"x": np.sort(x), "z": np.sort(x) + closeness * z})
    data["y"] = 1 + 2 * data.x + 3 * data.z + closeness * noise
    X = np.column_stack([np.ones(len(data)), data.x, data.z])
    expected = np.linalg.lstsq(X, data.y)[0]
    assert lm("y ~ x + z", data).coef.to_numpy() == pytest.approx(expected, rel=1e-8)
