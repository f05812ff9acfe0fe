"""Seeded simulations behind the statistical claims in the docs.

Run all with ``python -m benchmarks.simulations``, or name some. Every data set has its own seed, so
a small run, as in the tests, is the start of the full one.
"""

import argparse
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd

import lmsel
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Procedure

ROWS, PREDICTORS = 100, 20
SIGNAL = np.r_[np.full(4, 0.5), np.zeros(PREDICTORS - 4)]
NOISE = np.zeros(PREDICTORS)
NAMES = [f"x{j}" for j in range(PREDICTORS)]


def draw(random, slopes):
    """Give independent standard normal predictors, and a response with noise of variance 1."""
    X = random.normal(size=(ROWS, PREDICTORS))
    return pd.DataFrame(X, columns=NAMES).assign(y=X @ slopes + random.normal(size=ROWS))


def least_squares(data):
    return lmsel.lm("y ~ .", data)


def forward(data):
    return lmsel.step(lmsel.lm("y ~ 1", data), "~ .", direction="forward")


def true_error(fit, slopes):
    """Give the fit's expected squared error on a new row from `draw`."""
    estimates = fit.coef.reindex(["(Intercept)", *NAMES], fill_value=0)
    return 1 + float(((estimates - np.r_[0, slopes]) ** 2).sum())


def means_and_errors(records):
    """Average over the data sets, with Monte Carlo standard errors."""
    table = pd.DataFrame(list(records)).astype(float)
    return pd.DataFrame({"mean": table.mean(), "se": table.sem()})


def ratio_and_error(events, trials):
    """Give a pooled rate; its error allows for the dependence within a data set."""
    events, trials = np.asarray(events, dtype=float), np.asarray(trials, dtype=float)
    rate = events.sum() / trials.sum()
    return rate, np.std(events - rate * trials, ddof=1) / trials.mean() / len(trials) ** 0.5


def optimism(draws=2000):
    """Set the simulated optimism beside 2 sigma^2 p / n, with p the mean number of coefficients."""
    random = np.random.default_rng(0)
    data = draw(random, SIGNAL)
    truth = data[NAMES].to_numpy() @ SIGNAL
    # A search of no steps is least squares, but makes bias_variance simulate it.
    fits = {"least squares": lmsel.step(least_squares(data), steps=0), "forward": forward(data)}
    table = lmsel.bias_variance(fits, truth, sigma=1, draws=draws, seed=1).to_frame()
    sizes = [forward(data.assign(y=random.normal(truth))).rank for _ in range(draws // 2)]
    table["p"] = [PREDICTORS + 1, np.mean(sizes)]
    table["2p/n"] = 2 * table["p"] / ROWS
    return table[["p", "2p/n", "optimism", "optimism_se", "df", "df_se"]]


def rejections(sets=2000):
    """Give how often a term that was chosen from pure noise is significant at the 5% level."""
    tested, rejected = [], {"naive": [], "confirm": []}
    for number in range(sets):
        random = np.random.default_rng([1, number])
        chosen = forward(draw(random, NOISE))
        tested.append(len(chosen.terms))
        fits = {"naive": chosen, "confirm": lmsel.confirm(chosen, draw(random, NOISE))}
        for name, fit in fits.items():
            table = fit.summary(adjust=False).coefficients.to_numpy()
            rejected[name].append((table[1:, -1] < 0.05).sum())
    rates = {name: ratio_and_error(counts, tested) for name, counts in rejected.items()}
    return pd.DataFrame(rates, index=["rate", "se"]).T


def noise_error(sets=300):
    """Cross-validate a model that was chosen from pure noise, with and without its search."""

    def record(number):
        data = draw(np.random.default_rng([2, number]), NOISE)
        chosen, folds = forward(data), {"K": 10, "seed": number}
        return {
            "true error": true_error(chosen, NOISE),
            "search repeated": lmsel.cv_glm(chosen, **folds).estimate,
            "terms held fixed": lmsel.cv_glm(chosen, **folds, reselect=False).estimate,
            "intercept only": lmsel.cv_glm(lmsel.lm("y ~ 1", data), **folds).estimate,
        }

    return means_and_errors(map(record, range(sets)))


def noise_inclusion(sets=100):
    """Give how often a useless term is chosen: on new data, on subsamples and by the bootstrap."""

    def record(number):
        chosen = forward(draw(np.random.default_rng([3, number]), NOISE))
        return {"new data": len(chosen.terms) / PREDICTORS} | {
            method: lmsel.stability(chosen, B=10, method=method, seed=number).inclusion.mean()
            for method in ("subsample", "bootstrap")
        }

    return means_and_errors(map(record, range(sets)))


@numba.njit(cache=True)
def _forward_coefficients(rows, products, test):
    """Search forward by AIC without the `test` rows, by sweeping the cross-products of [X y]."""
    swept = products - rows[test].T @ rows[test]
    n, last = len(rows) - len(test), len(products) - 1
    chosen, pivot, gain = np.zeros(last, np.bool_), 0, np.inf
    while gain > swept[last, last] * -np.expm1(-2 / n):
        chosen[pivot] = True
        row = swept[pivot] / swept[pivot, pivot]
        swept -= np.outer(swept[:, pivot].copy(), row)
        swept[pivot], gain = row, 0.0
        for j in np.flatnonzero(~chosen):
            if swept[j, last] ** 2 / swept[j, j] > gain:
                pivot, gain = j, swept[j, last] ** 2 / swept[j, j]
    return swept[:last, last] * chosen


@dataclass(frozen=True)
class QuickForward(Procedure):
    """`forward` for this one kind of data, since the coverage study takes millions of searches."""

    rows: np.ndarray
    products: np.ndarray

    @classmethod
    def on(cls, design):
        rows = np.ascontiguousarray(np.column_stack([design.X, design.outcome.y]))
        return cls(rows, rows.T @ rows)

    def __call__(self, design):
        raise NotImplementedError("nested_cv asks only for refits")

    def refit(self, fit, split):
        beta = _forward_coefficients(self.rows, self.products, split.test)
        return Estimate(fit.design, beta, [fit.likelihood])


def coverage_record(search, number, repeats=50):
    """Tell, for one data set, which 90% intervals miss the fitted model's true error."""
    data = draw(np.random.default_rng([4, number]), SIGNAL)
    fit = search(data)
    error = true_error(fit, SIGNAL)
    if search is forward:
        quick = least_squares(data).chosen_by(QuickForward.on(fit.procedure.widest(fit.design)))
        if number % 25 == 0:
            results = [lmsel.nested_cv(f, repeats=1, seed=number).to_frame() for f in (fit, quick)]
            np.testing.assert_allclose(*results, rtol=1e-9)
        fit = quick
    result = lmsel.nested_cv(fit, repeats=repeats, seed=number)
    low, high = result.interval
    inner = result.estimate + result.bias
    record = {
        "nested misses": not low <= error <= high,
        "nested too low": high < error,
        "naive misses": not result.naive_interval[0] <= error <= result.naive_interval[1],
        "width ratio": result.se / result.naive_se,
    }
    fraction = (result.K - 2) / result.K
    for name, constant in {"1 + f": 1 + fraction, "1 + f^1.5": 1 + fraction**1.5, "0": 0}.items():
        miss = inner - constant * (inner - result.naive_estimate) - error
        record[f"c = {name}: misses"] = abs(miss) > (high - low) / 2
        record[f"c = {name}: bias"] = miss
    return record


def coverage(sets=1000, repeats=50):
    """Give the miss rates of `nested_cv`, and those with other constants in its bias correction."""
    tables = {
        search.__name__: means_and_errors(coverage_record(search, i, repeats) for i in range(sets))
        for search in (least_squares, forward)
    }
    return pd.concat(tables, axis=1)


STUDIES = {f.__name__: f for f in (optimism, rejections, noise_error, noise_inclusion, coverage)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    names = parser.parse_args().studies or STUDIES
    if unknown := set(names) - set(STUDIES):
        parser.error(f"unknown studies: {', '.join(unknown)}")
    for name in names:
        print(f"{name}\n{STUDIES[name]().round(4).to_string()}\n", flush=True)
