"""Choose a penalty or a size by validation. Stepwise, subset and penalised fits all tune here."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.cross_validation import warn_of_absent_levels, warn_of_lacking
from lmsel.assessment.folds import Folds
from lmsel.assessment.losses import Loss, LossLike
from lmsel.assessment.partitioned_folds import PartitionedFolds, read_folds
from lmsel.assessment.path import CHOICE_RULES, Path, Pick
from lmsel.assessment.resampling import fold_designs
from lmsel.errors import LmselError, check_choice
from lmsel.formula.building import apply_to
from lmsel.formula.design import Design
from lmsel.formula.table import Table
from lmsel.models.families import Binomial, Family
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed
from lmsel.numerics.threads import serial_blas, threaded_map
from lmsel.numerics.triangle import lengths
from lmsel.progress import tracked

_MAX_EXTENSIONS = 6


class Candidates(ABC):
    """Models indexed by one number. A grid of it runs from the simplest to the most complex."""

    parameter: str
    """The number's name, such as ``"k"`` or ``"lam"``."""
    threaded: bool = False
    """Whether `coefficients` mostly runs without the interpreter's lock, so folds can overlap."""
    unpenalised: bool = False
    """Whether predictions depend on each term's columns only through the space that they span."""

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @abstractmethod
    def grid(self, design: Design) -> Floats:
        """Give the values to try on these rows."""

    @abstractmethod
    def coefficients(self, design: Design, grid: Floats) -> tuple[Design, Floats]:
        """Give a design on the same sample, and a column of its coefficients for each value."""

    @abstractmethod
    def fit(self, design: Design, value: float) -> Fit:
        """Give the fit at one value, with its own `path`."""

    def extended(self, design: Design, grid: Floats, position: int) -> Floats | None:
        """Give a longer grid if the best value, at `position`, is at an end that can move."""
        return None

    def reach(self, design: Design) -> Design:
        """Give the design with every term that a candidate might use."""
        return design


@dataclass(frozen=True, eq=False)
class Validation:
    """How candidates are scored: on folds, or on a frame that was set aside."""

    source: Folds | PartitionedFolds | Table
    loss: Loss
    rule: str

    @classmethod
    def of(
        cls,
        design: Design,
        family: Family,
        *,
        K: int | None = 10,
        folds: Any = None,
        groups: Any = None,
        stratify: Any = None,
        validation: Any = None,
        loss: LossLike = "deviance",
        rule: str = "min",
        seed: Seed = None,
    ) -> Validation:
        """Read the user's options. The seed is settled now, so that reruns are reproducible."""
        check_choice("rule", rule, CHOICE_RULES)
        if validation is None:
            source: Folds | PartitionedFolds | Table = read_folds(
                design, K=K, folds=folds, groups=groups, stratify=stratify, seed=seed
            )
        elif folds is not None or groups is not None or stratify is not None:
            raise LmselError("With a validation frame there are no folds, groups or strata.")
        else:
            source = Table(validation)
        return cls(source, Loss.of(loss, design, family), rule)


@dataclass(frozen=True, eq=False)
class Tuned(Procedure):
    """Score a grid of candidates, choose one by the rule, and refit it on all the rows."""

    candidates: Candidates
    validation: Validation

    @property
    def family(self) -> Family:
        return self.candidates.family

    def reach(self, design: Design) -> Design:
        return self.candidates.reach(design)

    def warn_of_absent_levels(self, design: Design) -> None:
        """Name the levels that a fold lacks. The public call does this once; reruns do not."""
        source, reach = self.validation.source, self.reach(design)
        if isinstance(source, PartitionedFolds):
            rounds = source.designs(reach, by_span=self.candidates.unpenalised)
            warn_of_lacking(source.lacking(itertools.chain(*rounds)))
        elif isinstance(source, Folds) and (reach.factors or isinstance(self.family, Binomial)):
            warn_of_absent_levels(self, design, list(itertools.chain(*source.splits(design))))

    def __call__(self, design: Design) -> Fit:
        with serial_blas:
            grid = self.candidates.grid(design)
            errors, se = self._score(design, grid)
            for _ in range(_MAX_EXTENSIONS):
                longer = self.candidates.extended(design, grid, _least(errors))
                if longer is None:
                    break
                grid = longer
                errors, se = self._score(design, grid)
            curve = TuningPath(self, design, grid, errors, se)
            return _credited(curve._fit_at(curve.chosen), self, tuning=curve)

    def _score(self, design: Design, grid: Floats) -> tuple[Floats, Floats]:
        """Give the mean validation loss at each value, and its standard error."""
        source, loss = self.validation.source, self.validation.loss
        if isinstance(source, Table):
            return _score_on_frame(*self.candidates.coefficients(design, grid), source, loss)

        def score(fold: tuple[Design, Design]) -> tuple[float, Floats]:
            train, test = fold
            columns, coefficients = self.candidates.coefficients(train, grid)
            held_out = columns.with_sample(test.sample)
            totals = loss.totals(held_out, coefficients, by_triangle=bool(test.sample.pieces))
            return test.sample.total_weight, totals

        reach = self.reach(design)
        if isinstance(source, PartitionedFolds):
            pairs = source.designs(reach, by_span=self.candidates.unpenalised)
            count, scored = len(pairs[0]), design.together(score, itertools.chain(*pairs))
        else:
            rounds = source.splits(design)
            folds = (fold for splits in rounds for fold in fold_designs(reach, splits))
            mapper: Callable[..., Any] = threaded_map if self.candidates.threaded else map
            count = len(rounds[0])
            scored = list(tracked(mapper(score, folds), "Tuning", sum(map(len, rounds))))
        weights, totals = (np.array(part) for part in zip(*scored, strict=True))
        return _mean_and_se(totals / weights[:, None], weights, count)


def _credited(fit: Fit, procedure: Procedure, **findings: Any) -> Fit:
    """Give the fit as the procedure's result, so that a pick from its path repeats the tuning."""
    path = copy.copy(fit.path)
    if path is not None:
        path.origin = procedure
    return fit.chosen_by(procedure, path=path, **findings)


def _score_on_frame(
    columns: Design, coefficients: Floats, frame: Table, loss: Loss
) -> tuple[Floats, Floats]:
    held_out = apply_to(columns, frame.frame, new_levels="average", response=True)
    _, y, weights, offset, _ = held_out.outcome
    means = loss.family.link.inverse(held_out.per_row(lambda b: b.X @ coefficients).T + offset)
    return _mean_and_se(np.array([loss(y, mu) for mu in means]).T, weights, len(y))


def _mean_and_se(errors: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Average the rows of `errors`, of which `count` are taken as independent."""
    with np.errstate(invalid="ignore"):
        mean = np.average(errors, axis=0, weights=weights)
        spread = lengths((errors - mean) * np.sqrt(weights / weights.sum())[:, None])
    return mean, spread / np.sqrt(max(count - 1, 1))


def _least(errors: Floats) -> int:
    """Give the simplest candidate whose error is the least, but for rounding."""
    if not np.isfinite(errors).any():
        raise LmselError("No candidate has a finite validation loss. Try another loss or link.")
    least = np.nanmin(errors)
    return int(np.argmax(errors <= least + 1e-12 * abs(least)))


class TuningPath(Path):
    """The validation error and its standard error at each value of a tuned parameter."""

    kind, criterion = "tuning", "error"
    search: Tuned
    chosen: int

    def __init__(
        self, search: Tuned, design: Design, grid: Floats, errors: Floats, se: Floats
    ) -> None:
        self.search, self.design = search, design
        self.parameter, self.loss = search.candidates.parameter, search.validation.loss.name
        self._columns = {self.parameter: grid, "error": errors, "se": se}
        self.least = self.chosen = _least(errors)
        if search.validation.rule == "1se":
            self.chosen = int(np.argmax(errors <= errors[self.least] + se[self.least]))

    def _tabulate(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns).assign(chosen=lambda table: table.index == self.chosen)

    def _fit_at(self, position: int) -> Fit:
        return self.search.candidates.fit(
            self.design, float(self._columns[self.parameter][position])
        )

    def _picked(self, position: int, rule: int | str) -> Fit:
        pick = Pick(self.search, self.kind, rule)
        return _credited(self._fit_at(position), pick, tuning=self)
