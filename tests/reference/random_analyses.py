"""Draw a small whole analysis from a seed: data, formula, family, options and a search."""

import itertools
import re
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

import lmsel

BINOMIAL_LINKS = ["logit", "logit", "probit", "cloglog", "cauchit", "log", "identity"]
LINKS = {
    "gaussian": ["identity", "log", "inverse"],
    "binomial": BINOMIAL_LINKS,
    "quasibinomial": BINOMIAL_LINKS,
    "poisson": ["log", "log", "identity", "sqrt"],
    "quasipoisson": ["log", "identity", "sqrt"],
    "Gamma": ["inverse", "log", "identity"],
    "inverse_gaussian": ["1/mu^2", "inverse", "log", "identity"],
}
FAMILIES = [None] * 7 + ["binomial"] * 3 + ["poisson"] * 2 + ["Gamma", *LINKS]  # None is lm
# One spelling of each variable goes into an analysis. `s` is x + z, so it may be aliased.
SPELLINGS = [
    ["x", "x", "I(x^2)", "scale(x)"],
    ["z", "z", "I(z > 0)", "abs(z)"],
    ["p", "log(p)", "poly(p, 2)", "ns(p, 2)", "bs(p, 3)", "sqrt(p)"],
    ["a"],
    ["b"],
    ["o"],
    ["l"],
    ["m", "factor(m)"],
    ["s"],
]


@dataclass(frozen=True)
class Analysis:
    data: pd.DataFrame
    new: pd.DataFrame
    formula: str
    family: str | None
    link: str | None
    weights: str | None
    subset: str | None
    scope: dict[str, str]
    direction: str
    k: float

    def fit(self):
        options = {"weights": self.weights, "subset": self.subset}
        if self.family is None:
            return lmsel.lm(self.formula, self.data, **options)
        family = getattr(lmsel, self.family)(link=self.link)
        return lmsel.glm(self.formula, self.data, family, **options)

    @cached_property
    def for_r(self):
        """The analysis as JSON values, less the rows that lmsel is documented to leave out."""
        data = self.data[self.data["w"] != 0] if self.weights else self.data
        words = set(re.findall(r"\w+", " ".join([self.formula, *self.scope.values()])))
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "data": _columns(data),
            "new": _columns(self.new),
            "complete": data.filter(words).notna().all(axis=1).tolist(),
        }


def _columns(frame):
    return {name: frame[name].to_numpy(dtype=object, na_value=None).tolist() for name in frame}


def draw_analysis(seed):
    rng = np.random.default_rng(seed)
    family = _one_of(rng, FAMILIES)
    link = family and _one_of(rng, LINKS[family])
    data = _predictors(rng, int(rng.integers(40, 110)))
    response = _add_response(rng, data, family)
    new = _predictors(rng, 6)
    if rng.random() < 0.4:
        for frame, column in itertools.product([data, new], ["x", "z", "a", "o", "w", "y"]):
            if column in frame and rng.random() < 0.5:
                frame[column] = frame[column].mask(rng.random(len(frame)) < 0.05)

    variables = [_one_of(rng, SPELLINGS[i]) for i in rng.permutation(len(SPELLINGS))[:5]]
    start = _terms(rng, variables[: rng.integers(0, 5)])
    extras = ["0"] * (bool(start) and rng.random() < 0.12)
    extras += ["offset(u / 10)"] * (rng.random() < 0.25)
    scope = {}
    if not start or rng.random() < 0.75:
        upper = [*start, *_terms(rng, variables)]
        scope = {"lower": _sum(start[: rng.integers(0, 2)]), "upper": _sum(upper)}
    return Analysis(
        data,
        new,
        formula=f"{response} {_sum(start + extras)}",
        family=family,
        link=link,
        weights=_one_of(rng, [None, None, "w"]),
        subset=_one_of(rng, [None, None, None, "u > 0.2", "m != 2"]),
        scope=scope,
        direction=_one_of(rng, ["both", "both", "backward", "forward" if scope else "both"]),
        k=_one_of(rng, [2.0, 2.0, float(np.log(len(data))), rng.uniform(0.3, 6)]),
    )


def _one_of(rng, choices):
    return choices[rng.integers(len(choices))]


def _sum(terms):
    return "~ " + (" + ".join(terms) or "1")


def _terms(rng, variables):
    """Main effects and a few interactions, which sometimes lack their margins."""
    terms = list(variables)
    for _ in range(rng.integers(0, 3) if len(variables) > 1 else 0):
        size = 3 if len(variables) > 2 and rng.random() < 0.1 else 2
        parts = rng.permutation(variables)[:size].tolist()
        terms.append(_one_of(rng, [":", " * ", " * ", "/"]).join(parts))
        if rng.random() < 0.25:
            terms = [term for term in terms if term not in parts[: rng.integers(1, 3)]]
    return terms


def _predictors(rng, n):
    x, z = rng.integers(-128, 129, (2, n)) / 64  # so that their sum is exact
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "s": x + z,
            "p": rng.uniform(0.5, 4, n).round(3),
            "u": rng.random(n).round(3),
            "a": rng.choice(["east", "north", "west"], n, p=[0.5, 0.3, 0.2]),
            "b": rng.choice(["no", "yes"], n),
            "o": pd.Categorical(rng.choice(["o1", "o2", "o3"], n), ["o1", "o2", "o3"], True),
            "l": rng.random(n) < 0.4,
            "m": rng.integers(1, 4, n),
            "w": rng.choice([0.0, 1, 2, 3], n, p=[0.04, 0.46, 0.3, 0.2]),
        }
    )


def _add_response(rng, data, family):
    """Add the response to the data, and give the left side of the formula."""
    yes, north = data["b"] == "yes", data["a"] == "north"
    effects = [data["x"], data["z"], np.log(data["p"]), north, yes, data["l"], data["x"] * yes]
    signal = rng.normal(0, 0.25, len(effects)) @ np.array(effects, dtype=float)
    mean = np.exp(1 + signal / 2)
    if family in ("binomial", "quasibinomial"):
        trials = rng.integers(1, 9, len(data)) if rng.random() < 0.5 else 1
        data["y"] = rng.binomial(trials, expit(signal - 0.5))
        data["failures"] = trials - data["y"]
        return "cbind(y, failures)" if np.ndim(trials) else "y"
    if family in ("poisson", "quasipoisson"):
        data["y"] = rng.poisson(mean)
    else:
        data["y"] = rng.gamma(10, mean / 10).round(4)
    return _one_of(rng, ["y", "y", "log(y)"]) if family is None else "y"
