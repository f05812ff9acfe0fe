"""Choose a penalty or a size by validation. Stepwise, subset and penalised fits all tune here."""

import copy
import itertools
from abc import abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lmsel.assessment.metrics import METRICS, Metric, MetricLike
from lmsel.assessment.path import CHOICE_RULES, Path, Pick
from lmsel.design.building import apply_to, local_table
from lmsel.design.design import Design
from lmsel.design.folds import FoldOptions, Folds, read_folds
from lmsel.design.resampling import resample
from lmsel.design.splits import Split
from lmsel.errors import LmselError, check_choice, check_flag
from lmsel.formula.table import Table
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Fit, Procedure
from lmsel.models.unseen import check_unseen
from lmsel.numerics.arrays import Floats
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import lengths
from lmsel.schedule import Schedule

_MAX_EXTENSIONS = 6
_RUNS = 20  # ten folds, of a whole grid each


class Tunable(Procedure):
    """A procedure with one number to tune. A grid runs from the simplest model to the largest."""

    parameter: ClassVar[str]
    """The number's name, such as ``"k"`` or ``"lam"``, and the field that holds it."""
    by_span: ClassVar[bool] = True
    """Whether predictions depend on each term's columns only through the space that they span."""

    @abstractmethod
    def grid(self, design: Design) -> Floats:
        """Give the values to try on these rows."""

    @abstractmethod
    def trace(self, design: Design, grid: Floats) -> Estimate:
        """Give the coefficients at each value, for a design on the same rows."""

    def at(self, value: float) -> Self:
        """Give the procedure at one value."""
        twin = copy.copy(self)
        vars(twin)[self.parameter] = value
        return twin

    def extended(self, design: Design, grid: Floats, position: int) -> Floats | None:
        """Give a longer grid if the best value, at `position`, is at an end that can move."""
        return None


class TuningOptions(FoldOptions, total=False):
    """How users ask for tuning; see `cv_step`."""

    validation: Any
    check_overlap: bool
    loss: MetricLike
    rule: str


def tune(
    procedure: Tunable,
    design: Design,
    likelihood: Likelihood,
    given: Floats | None,
    *,
    validation: Any = None,
    check_overlap: bool = True,
    loss: MetricLike = "deviance",
    rule: str = "min",
    **folding: Any,
) -> Tuned:
    """Read the user's options, and warn of what a fold lacks, as reruns do not.

    The seed is settled now, so that reruns are reproducible.
    """
    check_choice("rule", rule, CHOICE_RULES)
    source: Folds[Any] | Table
    if validation is None:
        source = read_folds(design.rows, design, **{"K": 10} | folding)
        widest = procedure.widest(design)
        if widest.factors or likelihood.takes_trials:
            splits = [*splits for splits in source.splits(widest, by_span=procedure.by_span)]
            source.warn_of_gaps(widest, splits, discrete=likelihood.takes_trials)
    elif any(folding.get(option) is not None for option in ("folds", "stratify")):
        raise LmselError("With a validation frame there are no folds or strata.")
    else:
        source = local_table(validation)
        if check_flag("check_overlap", check_overlap):
            check_unseen(design, procedure, source, "validation")
    return Tuned(procedure, given, source, Metric.of(loss, design, likelihood), rule)


@dataclass(frozen=True, eq=False)
class Tuned(Procedure):
    """Score a grid, on folds or on a frame set aside; choose by the rule; refit on all the rows."""

    procedure: Tunable
    given: Floats | None
    source: Folds[Any] | Table
    loss: Metric
    rule: str

    @property
    def stages(self) -> list[Procedure]:
        return [self.procedure]

    def survives(self, changes: Set[str]) -> bool:
        is_tied = isinstance(self.source, Folds) and self.source.is_by_row
        return not (is_tied and "data" in changes) and super().survives(changes)

    def searches(self, design: Design) -> float:
        return _RUNS * super().searches(design)

    def linearised(self, old: Likelihood, new: Likelihood) -> Any:
        return replace(super().linearised(old, new), loss=METRICS["deviance"])

    def validation_tables(self) -> Iterator[Table]:
        if isinstance(self.source, Table):
            yield self.source
        yield from super().validation_tables()

    @serial_blas
    def __call__(self, design: Design) -> Fit:
        grid = self.procedure.grid(design) if self.given is None else self.given
        curve = TuningPath(self, design, grid, *self._score(design, grid))
        for _ in range(_MAX_EXTENSIONS if self.given is None else 0):
            if (longer := self.procedure.extended(design, grid, curve.least)) is None:
                break
            grid, curve = longer, TuningPath(self, design, longer, *self._score(design, longer))
        return curve.credited(curve.chosen, self)

    def _score(self, design: Design, grid: Floats) -> tuple[Floats, Floats]:
        """Give the mean validation loss at each value, and its standard error."""
        procedure, source, loss = self.procedure, self.source, self.loss
        if isinstance(source, Table):
            return _score_on_frame(procedure.trace(design, grid), source, loss)

        def trace(split: Split) -> Estimate:
            return procedure.trace(design.with_rows(split.training()), grid)

        def score(estimate: Estimate, split: Split) -> tuple[float, Floats]:
            test = estimate.design.with_rows(split.testing(estimate.design.rows))
            return test.total_weight, loss.totals(
                estimate, test, by_triangle=bool(test.rows.pieces)
            )

        design = self.widest(design)
        rounds = source.splits(design, by_span=procedure.by_span)
        splits = [*splits for splits in rounds]
        schedule = Schedule("Tuning", len(splits), threaded=procedure.overlaps(design))
        scored = resample(design, splits, trace, score, schedule)
        weights, totals = map(np.array, zip(*scored, strict=True))
        return _mean_and_se(totals / weights[:, None], weights, len(rounds[0]))


def _score_on_frame(estimate: Estimate, frame: Table, loss: Metric) -> tuple[Floats, Floats]:
    held_out = apply_to(estimate.design.schema, frame, new_levels="average", response=True)
    _, y, weights, _, _ = held_out.outcome
    pairs = zip(
        itertools.cycle(estimate.likelihoods), held_out.per_row(lambda b: b.eta(estimate.beta).T).T
    )
    with np.errstate(invalid="ignore"):
        losses = np.array([loss(y, own.mean(eta), own) for own, eta in pairs]).T
    return _mean_and_se(np.where(np.isnan(losses), np.inf, losses), weights, len(y))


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
        self.parameter, self.loss = search.procedure.parameter, search.loss.name
        self._columns = {self.parameter: grid, "error": errors, "se": se}
        errors = -errors if search.loss.larger_is_better else errors
        self.least = self.chosen = _least(errors)
        if search.rule == "1se":
            self.chosen = int(np.argmax(errors <= errors[self.least] + se[self.least]))

    def _tabulate(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns).assign(chosen=lambda table: table.index == self.chosen)

    def _fit_at(self, position: int) -> Fit:
        return self.search.procedure.at(float(self._columns[self.parameter][position]))(self.design)

    def _picked(self, position: int, rule: int | str) -> Fit:
        return self.credited(position, Pick(self.search, self.kind, rule))

    def credited(self, position: int, procedure: Procedure) -> Fit:
        """Give a row's fit as the procedure's result, so a pick from its path repeats that too."""
        fit = self._fit_at(position)
        if isinstance(path := copy.copy(fit.path), Path):
            path.origin = procedure
        return fit.chosen_by(procedure, path=path, tuning=self)
