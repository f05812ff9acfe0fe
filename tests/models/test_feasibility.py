"""Valid coefficients are found whenever there are any."""

import numpy as np
import pytest

from lmsel import Gamma, LmselError, binomial, glm, poisson
from lmsel.design.building import build_design
from lmsel.models.feasibility import feasible_starts

FAMILIES = [binomial("log"), binomial("identity"), poisson("sqrt"), Gamma("inverse")]


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_start_exists_unless_two_rows_contradict(family):
    data = {"y": [1, 1, 1], "x": [1, 9, -0.1], "z": [0, -0.5, 30], "o": [5, -3, 0.5]}
    design = build_design("y ~ 0 + x + z + offset(o / 100)", data)
    (start,) = feasible_starts(design, family)
    assert family.is_valid(family.link.inverse(design.X @ start + np.divide(data["o"], 100))).all()
    assert not list(feasible_starts(build_design("y ~ 0 + x", data), family))


def test_a_row_that_is_stuck_on_the_edge_is_refused():
    with pytest.raises(LmselError, match="valid means"):
        glm("y ~ 0 + x", {"x": [0, 1, 2, 3], "y": [0, 1, 0, 1]}, binomial("identity"))
