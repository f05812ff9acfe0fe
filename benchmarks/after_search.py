"""The coverage, level and power of the public calls that account for a search.

Run ``python -m benchmarks.after_search``. Every data set has its own seed, so a small run, as in
the tests, is the start of the full one.
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import lmsel
from benchmarks.simulations import ratio_and_error

NEW_ROWS = 200
TRUE_TERMS = ("x0", "x3", "g")
SIGNALS = {"null": 0.0, "weak": 2.5, "strong": 5.0}
"""The size of each true effect, in the standard errors that it would have on independent rows."""


@dataclass(frozen=True)
class Response:
    """A family, with its mean and its quantile function, and a row's information under the null."""

    mean: object
    quantile: object
    information: float
    quasi: str


RESPONSES = {
    "gaussian": Response(np.positive, stats.norm.ppf, 1.0, "gaussian"),
    "binomial": Response(special.expit, stats.bernoulli.ppf, 0.25, "quasibinomial"),
    "poisson": Response(lambda eta: 2 * np.exp(eta), stats.poisson.ppf, 2.0, "quasipoisson"),
}


@dataclass(frozen=True)
class Scenario:
    """Normal columns x0, x1, ... and a factor g of three levels, of which TRUE_TERMS may matter."""

    search: str
    family: str
    number: int
    rows: int
    signal: str
    correlated: bool = False
    grouped: bool = False
    columns: int = 7

    @property
    def terms(self):
        return [*(f"x{j}" for j in range(self.columns)), "g"]

    def draw(self, random, rows):
        """Give rows with their true `mean`, and a response whose distribution has that mean."""
        site = np.arange(rows) % min(rows // 4, 40)

        def normal(width):  # in groups, half of the variance is the group's
            own, shared = random.normal(size=(2, rows, width))
            return (own + shared[site]) / 2**0.5 if self.grouped else own

        lags = np.abs(np.subtract.outer(*[np.arange(self.columns)] * 2))
        X = normal(self.columns) @ np.linalg.cholesky((0.6 * self.correlated) ** lags).T
        g = random.permutation(np.resize(["a", "b", "c"], rows))
        response = RESPONSES[self.family]
        slope = SIGNALS[self.signal] / (self.rows * response.information) ** 0.5
        mean = response.mean(slope * (X[:, 0] - X[:, 3] + 2.1 * ((g == "b") - 1 / 3)))
        y = response.quantile(special.ndtr(normal(1)[:, 0]), mean)
        return pd.DataFrame(X, columns=self.terms[:-1]).assign(g=g, site=site, mean=mean, y=y)

    def fit(self, terms, data):
        return lmsel.glm(f"y ~ {'+'.join(terms)}", data, self.family, **self._study)

    def choose(self, data):
        """Run the search. Its variants take turns."""
        scope, turn = "~" + "+".join(self.terms), self.number
        options = {"family": self.family, **self._study}
        match self.search:
            case "step" if turn % 2 == 0:
                return lmsel.step(self.fit(self.terms, data))
            case "step":
                return lmsel.step(self.fit("1", data), scope)
            case "cv_step":
                return lmsel.cv_step(self.fit("1", data), scope, seed=turn)
            case "best_subset":
                return lmsel.best_subset("y" + scope, data, criterion="AIC", **options)
            case "penalised":
                fitter = (lmsel.lasso, lmsel.elastic_net, lmsel.lasso, lmsel.ridge)[turn % 4]
                return fitter("y" + scope, data, seed=turn, **options)
            case "lasso":
                return lmsel.lasso("y" + scope, data, seed=turn, **options)
        rivals = ["1", ["x0"], ["x1", "g"], ["x2", "x3"], TRUE_TERMS, [*TRUE_TERMS, "x4", "x5"]]
        fits = [self.fit(terms, data) for terms in rivals]
        return lmsel.compare(fits, criteria=("AIC", "AIC", "CV")[turn % 3], seed=turn).best()

    @property
    def _study(self):
        return {"groups": "site"} if self.grouped else {}


def scenario(search, family, number):
    """Draw the size, the signal and the kind of rows of one data set."""
    random = np.random.default_rng([4, number, *f"{search}{family}".encode()])
    rows, signal = random.choice([50, 100, 300, 1000]), random.choice([*SIGNALS])
    is_correlated, is_grouped = (random.random(2) < [0.5, 0.25]).tolist()
    return Scenario(search, family, number, int(rows), str(signal), is_correlated, is_grouped)


def _covered(limits, truth):
    lower, upper = limits.to_numpy()[:, -2:].T
    return ((lower <= truth) & (truth <= upper))[~np.isnan(lower)]


def _p_value(fit, term, **options):
    test = "Chisq" if fit.family.fixed_dispersion else "F"
    return lmsel.drop1(fit, [term], test=test, **options).iloc[1, -1]


def record(case):
    """Give, for each thing that is measured, its outcomes on one data set.

    Two terms are examined, if the search chose them: a true one, and one of those that are not.
    """
    random = np.random.default_rng([5, *repr(case).encode()])
    data, new = case.draw(random, case.rows), case.draw(random, NEW_ROWS)
    true = () if case.signal == "null" else TRUE_TERMS
    wanted = [str(random.choice(true))] if true else []
    found = {"refused": [True]}
    with warnings.catch_warnings(action="ignore"), suppress(lmsel.LmselError):
        fit = case.choose(data)
        spare = [term for term in random.permutation(fit.terms).tolist() if term not in true][:1]
        found |= _of_terms(case, fit, data, [term for term in wanted if term in fit.terms] + spare)
        rejects = found.pop("rejects")
        if set(true) <= set(fit.terms):  # otherwise a spare term stands in for a true one
            found["null"], found["naive null"] = ([rejects[t][i] for t in spare] for i in (0, 1))
        found["power"] = [term in rejects and rejects[term][0] for term in wanted]
        found["refused"] = [False]
        if case.number % 5 < 2:
            found |= _of_predictions(case, fit, new)
        found |= _of_a_split(case, data, wanted)
    return asdict(case) | found


def _of_terms(case, fit, data, terms):
    """The target is what the chosen terms would estimate from responses without noise."""
    chosen = "+".join(fit.terms) or "1"
    target = lmsel.glm(f"mean ~ {chosen}", data, RESPONSES[case.family].quasi).coef
    plain = case.fit([chosen], data)
    selective, naive = lmsel.confint(fit, terms), lmsel.confint(plain, terms, method="wald")
    return {
        "interval": _covered(selective, target[selective.index]),
        "naive interval": _covered(naive, target[naive.index]),
        "width": _widths(case, selective),
        "naive width": _widths(case, naive),
        "rejects": {t: (_p_value(fit, t) < 0.05, _p_value(plain, t) < 0.05) for t in terms},
    }


def _widths(case, limits):
    """Scale by the width that one independent column would have, under the null."""
    unit = 2 * 1.96 / (case.rows * RESPONSES[case.family].information) ** 0.5
    return np.diff(limits[limits.index.str.startswith("x")]).ravel() / unit


def _of_predictions(case, fit, new):
    found = {}
    if case.family == "gaussian":
        found["prediction"] = _covered(fit.predict(new, interval="prediction"), new["y"])
    with suppress(lmsel.LmselError):  # as on wide data
        band = fit.predict(new, interval="confidence", type="response")
        found["band"] = _covered(band, new["mean"])
    return found


def _of_a_split(case, data, wanted):
    """Search one half, and confirm on the other."""
    groups = {"groups": "site"} if case.grouped else {}
    first, second = lmsel.split(data, (0.5, 0.5), seed=case.number, **groups)
    fit = lmsel.confirm(case.choose(first), second, check_overlap=False)
    return {
        "split power": [term in fit.terms and _p_value(fit, term) < 0.05 for term in wanted],
        "split null": [_p_value(fit, term) < 0.05 for term in fit.terms if not wanted],
        "split width": _widths(case, lmsel.confint(fit, method="wald"))[:1],
    }


def rate(records, name):
    """Give a pooled percentage and its Monte Carlo error, or NaN if nothing was measured."""
    outcomes = [each for each in records.get(name, []) if np.ndim(each) and len(each)]
    if len(outcomes) < 2:
        return np.nan, np.nan
    mean, error = ratio_and_error([*map(np.sum, outcomes)], [*map(len, outcomes)])
    return 100 * mean, 100 * error


def summarise(records, names):
    """Give one row of a table: rates with their errors, and median widths."""

    def cell(name):
        if name.endswith("width"):
            return f"{np.nanmedian(np.concatenate([[], *records[name].dropna()])):.2f}"
        mean, error = rate(records, name)
        return "" if np.isnan(mean) else f"{mean:.1f} ({error:.1f})"

    return pd.Series({"sets": len(records)} | {name: cell(name) for name in names})


def overwhelming(search, sets=20):
    """Give the median ratio of the selective width to the ordinary one, for a t of about 20."""

    def ratio(number):
        case = Scenario(search, "gaussian", number, 100, "weak")
        data = case.draw(np.random.default_rng([6, number]), 100).eval("y = y + 2 * x0")
        fit = case.choose(data)
        ordinary = lmsel.confint(case.fit(fit.terms, data), "x0")
        return (np.diff(lmsel.confint(fit, "x0")) / np.diff(ordinary)).item()

    return float(np.median([*map(ratio, range(sets))]))


SETS = {"step": 600, "best_subset": 400, "compare": 900, "cv_step": 225, "penalised": 175}
COVERAGE = ("interval", "naive interval", "band", "prediction", "null", "naive null", "refused")
PRICE = ("width", "naive width", "split width", "power", "split power", "split null")


def crowded(share):
    """Yield Gaussian data with few rows for their columns, up to more columns than rows."""
    for search, rows, columns, sets in [
        ("step", 60, 18, 300),
        ("best_subset", 60, 18, 150),
        ("step", 60, 38, 150),
        ("lasso", 50, 98, 50),
    ]:
        for number in range(round(share * sets)):
            yield Scenario(
                search, "gaussian", number, rows, [*SIGNALS][number % 3], columns=columns
            )


def usual(share):
    """Yield data of 8 terms, for each search and family."""
    for search, family in itertools.product(SETS, RESPONSES):
        for number in range(round(share * SETS[search])):
            yield scenario(search, family, number)


def report(records):
    """Print the manual's tables."""
    is_usual = records["columns"] == Scenario.columns
    for part, keys, names in [
        (is_usual, ["search", "family"], COVERAGE),
        (is_usual, "columns", COVERAGE),  # all together
        *((is_usual, key, COVERAGE) for key in ("rows", "signal", "correlated", "grouped")),
        (~is_usual, ["search", "rows", "columns"], COVERAGE),
        (is_usual, "search", PRICE),
    ]:
        print(records[part].groupby(keys).apply(summarise, names).to_string(), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the data sets to run")
    share = parser.parse_args().share
    with ProcessPoolExecutor() as pool:
        report(pd.DataFrame(pool.map(record, [*usual(share), *crowded(share)], chunksize=10)))
        ratios = pd.Series(pool.map(overwhelming, SETS), index=SETS)
    print("Width for an overwhelming effect, over the ordinary one", ratios.round(3), sep="\n")


if __name__ == "__main__":
    main()
