"""A quick, valid call of each public function, for tests that then spoil one argument."""

import inspect

import lmsel

FUNCTIONS = {
    name: function for name in lmsel.__all__ if inspect.isfunction(function := getattr(lmsel, name))
}
_QUICK = {"K": 3, "B": 2, "draws": 4, "repeats": 1, "seed": 1}
_PENALTY_OPTIONS = ["family", "lam", "K", "folds", "rule", "penalty_factor", "standardize", "seed"]
_DATA_OPTIONS = ["weights", "subset", "contrasts", "env"]
_PASSED_ON = {"summary": ["vcov"], "update": _DATA_OPTIONS, "glm_nb": _DATA_OPTIONS}


def option_names(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    passed_on = _PASSED_ON.get(name, _PENALTY_OPTIONS)
    return [key for own in parameters for key in (passed_on if own == "options" else [own])]


def call(name, model, formula, data, /, **changes):
    """Call a public function on this fit, formula and data, as far as it takes them."""
    usual = {
        **_QUICK,
        "fit": model,
        "fits": [model] if name == "compare" else model,
        "formula": formula,
        "formula_or_fit": model,
        "data": data,
        "newdata": data,
        "truth": "z",
        "scope": "~ . + z",
        "check_overlap": False,
        "chat": 2,
        "q": 1.5,
        "p": [0.2, 0.5],
        "x": [1, 2, 4],
        "y": [3, 1, 2],
    }
    if name in ("drop1", "update"):
        del usual["scope"], usual["formula"]
    arguments = {key: usual[key] for key in option_names(name) if key in usual} | changes
    positional = [arguments.pop(key) for key in ("fit", "fits", "others") if key in arguments]
    return FUNCTIONS[name](*positional, **arguments)
