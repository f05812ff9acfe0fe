"""Call every fitting and selection function in one way: with a formula, data and keywords."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from lmsel.errors import LmselError, check_choice
from lmsel.formula.terms import read_formula
from lmsel.likelihoods.families import FamilyLike
from lmsel.models.fit import Fit, check_fit
from lmsel.models.fitting import glm, lm
from lmsel.selection.penalised.fitting import bridge, elastic_net, lasso, ridge
from lmsel.selection.stepwise.search import cv_step, step
from lmsel.selection.subsets.search import best_subset

_BY_NAME: dict[str, Callable[..., Fit]] = {
    function.__name__: function
    for function in (lm, glm, step, cv_step, best_subset, lasso, ridge, elastic_net, bridge)
}
_OF_THE_START = ("family", "weights", "subset", "groups", "time", "contrasts", "env")


def run(
    procedure: str | Callable[..., Fit],
    formula: str,
    data: pd.DataFrame,
    family: FamilyLike,
    settings: dict[str, Any],
    seed: int | None,
) -> Fit:
    """Run a procedure on the formula that holds all its candidate terms."""
    if not callable(procedure):
        check_choice("procedure", procedure, _BY_NAME)
        procedure = _BY_NAME[procedure]
    if family != "gaussian":
        settings = {"family": family, **settings}
        procedure = glm if procedure is lm else procedure
    if seed is not None and _takes_seed(procedure):
        settings = {"seed": seed, **settings}
    if procedure not in (step, cv_step):
        return _call(procedure, formula, data, **settings)

    of_start = {key: value for key, value in settings.items() if key in _OF_THE_START}
    of_search = {key: value for key, value in settings.items() if key not in of_start}
    direction = of_search.setdefault("direction", "backward" if procedure is step else "forward")
    if direction == "forward":
        of_search.setdefault("scope", formula)
        formula = read_formula(formula, tuple(data.columns)).with_terms(()).text
    start = _call(glm if "family" in of_start else lm, formula, data, **of_start)
    return _call(procedure, start, **of_search)


def _takes_seed(procedure: Callable[..., Fit]) -> bool:
    is_penalty = procedure in (lasso, ridge, elastic_net, bridge)
    return is_penalty or "seed" in inspect.signature(procedure).parameters


def _call(function: Callable[..., Fit], *arguments: Any, **settings: Any) -> Fit:
    try:
        inspect.signature(function).bind(*arguments, **settings)
    except TypeError as error:
        name = getattr(function, "__name__", "function")
        raise LmselError(f"The procedure {name} cannot run with these settings: {error}.") from None
    return check_fit(function(*arguments, **settings))
