"""How much a search's choice of terms depends on the particular rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.resampling import resample
from lmsel.design.splits import NO_ROWS, LocalSplit, Split
from lmsel.design.study import resampling_units
from lmsel.display import Plotted, TextTable
from lmsel.errors import LmselError, check_choice, check_number, check_repeats, counted
from lmsel.formula.terms import Term
from lmsel.models.fit import Fit, check_fit
from lmsel.numerics.seeds import Seed, draw_seeds
from lmsel.schedule import Schedule

_MODELS_SHOWN = 5


def chosen_terms(fit: Fit) -> dict[Term, str]:
    """Give the terms that a fit uses, with their labels. A lasso's design holds others too."""
    formula, used = fit.design.formula, set(fit.terms)
    pairs = zip(formula.terms, formula.labels, strict=True)
    return {term: label for term, label in pairs if label in used}


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Plotted):
    """The result of `stability`.

    Examples
    --------
    >>> from lmsel import datasets, lm, stability, step
    >>> fit = step(lm("y ~ bmi + ltg + age", datasets.load("diabetes")), criterion="BIC")
    >>> stability(fit, B=20, seed=1).models.to_dict()
    {'bmi + ltg': 1.0}
    """

    _labels: dict[Term, str]
    _chosen: frozenset[Term]
    _counts: Counter[frozenset[Term]]
    method: str

    @property
    def B(self) -> int:
        """The number of resamples."""
        return self._counts.total()

    @cached_property
    def _table(self) -> pd.DataFrame:
        counts: Counter[Term] = Counter()
        for model, count in self._counts.items():
            counts.update(dict.fromkeys(model, count))
        shares = np.array([counts[term] for term in self._labels]) / self.B
        columns = {
            "inclusion": shares,
            "se": np.sqrt(shares * (1 - shares) / self.B),
            "chosen": np.array([term in self._chosen for term in self._labels], dtype=bool),
        }
        table = pd.DataFrame(columns, index=pd.Index(list(self._labels.values()), name="term"))
        return table.sort_values("inclusion", ascending=False, kind="stable")

    @property
    def inclusion(self) -> pd.Series:
        """The share of resamples that chose each term, from the highest."""
        return self._table["inclusion"].copy()

    @property
    def models(self) -> pd.Series:
        """The share of resamples that chose each set of terms, from the highest."""
        place = {term: position for position, term in enumerate(self._labels)}
        shares = {
            " + ".join(self._labels[term] for term in sorted(model, key=place.__getitem__))
            or "1": count / self.B
            for model, count in self._counts.most_common()
        }
        return pd.Series(shares, name="frequency").rename_axis("model")

    def to_frame(self) -> pd.DataFrame:
        """Give each term's inclusion, its Monte Carlo error, and whether the fit itself has it."""
        return self._table.copy()

    def _parts(self) -> Iterator[str | TextTable]:
        kind = "subsample" if self.method == "subsample" else "bootstrap sample"
        yield TextTable.of(self._table, title=f"The search, repeated on {counted(self.B, kind)}")
        yield TextTable.of(
            self.models.head(_MODELS_SHOWN).to_frame(),
            title=f"The most frequent of {counted(len(self._counts), 'model')}",
        )
        yield f"The fit's own terms have frequency {self._counts[self._chosen] / self.B:.3g}."


def stability(
    fit: Fit,
    *,
    B: int = 200,
    method: str = "subsample",
    fraction: float | None = None,
    groups: Any = None,
    time: Any = None,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> Stability:
    """Repeat a fit's search, with any tuning, on resamples of its rows, and count the choices.

    Parameters
    ----------
    fit
        Any fit. A penalised one chooses the terms whose coefficients are not all zero.
    B
        The number of resamples.
    method
        ``"subsample"`` draws without replacement. ``"bootstrap"`` draws with it, which lets in
        useless terms more often than new data would, since a repeated row counts as new evidence.
    fraction
        The size of a resample, as a share of the data. The default is 1 for the bootstrap, and
        otherwise 0.632, the share of rows that a bootstrap sample holds.
    groups, time
        As for `lm`, and by default the fit's own. Whole groups are drawn, or stretches of time.
    seed, n_jobs
        As for `cv_glm`.

    Returns
    -------
    Stability

    Examples
    --------
    >>> from lmsel import datasets, lm, stability, step
    >>> fit = step(lm("y ~ bmi + ltg + age", datasets.load("diabetes")), criterion="BIC")
    >>> stability(fit, B=20, seed=1).inclusion.to_dict()
    {'bmi': 1.0, 'ltg': 1.0, 'age': 0.0}
    """
    fit = check_fit(fit).as_searched.following(groups=groups, time=time)
    design, seeds = fit.design, draw_seeds(seed, check_repeats("B", B))
    check_choice("method", method, ("subsample", "bootstrap"))
    replace = method == "bootstrap"
    if fraction is None:
        fraction = 1.0 if replace else 0.632
    units, noun = resampling_units(design)
    total = int(units.max()) + 1
    size = round(check_number("fraction", fraction, 0, 1) * total)
    if not 1 < size < total + replace:
        raise LmselError(
            f"fraction = {fraction:g} draws {size:,} of the {total:,} {noun}. A resample needs at "
            "least two, and a subsample must leave some out."
        )

    def draw(seed: int) -> Split:
        drawn = np.random.default_rng(seed).choice(total, size, replace=replace)
        # The rows keep their order, which a time-series splitter in the tuning relies on.
        rows = np.repeat(np.arange(design.nobs), np.bincount(drawn, minlength=total)[units])
        return LocalSplit(design.local, NO_ROWS, rows)

    rerun, schedule = (
        partial(fit.procedure.rerun, design),
        Schedule("Stability", len(seeds), n_jobs),
    )
    where = f"In a resample of {size:,} {noun}"
    choices = resample(design, map(draw, seeds), rerun, _terms_of, schedule, where)

    # Terms are told apart by their variables, since one search may write a:b and another b:a.
    widest, own = fit.procedure.widest(design).formula, chosen_terms(fit)
    labels = dict(zip(widest.terms, widest.labels, strict=True)) | own
    for choice in choices:
        labels.update({term: label for term, label in choice.items() if term not in labels})
    return Stability(labels, frozenset(own), Counter(map(frozenset, choices)), method)


def _terms_of(fit: Fit, _: Split) -> dict[Term, str]:
    return chosen_terms(fit)
