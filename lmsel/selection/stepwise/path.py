"""The record of a stepwise search: its table, and the trace that it prints."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmsel.assessment.path import Path
from lmsel.design.design import Design
from lmsel.formula.terms import Formula
from lmsel.models.criteria import CRITERIA
from lmsel.models.fit import Fit, Procedure
from lmsel.numerics.arrays import Floats
from lmsel.selection.stepwise.position import Move, Neighbours, Position, formula_after
from lmsel.selection.stepwise.rules import ONLY, LeastCriterion, Rule, nested_test
from lmsel.selection.stepwise.scope import Scope
from lmsel.selection.stepwise.walk import Stage


def _label(move: Move, scope: Scope, current: Formula) -> str:
    term = scope.upper.terms[move.place]
    return f"+ {scope.upper.label(term)}" if move.adding else f"- {current.label(term)}"


class StepPath(Path):
    """R's table of moves. Its AIC column is `extractAIC`, at the search's own penalty."""

    kind = "step"

    def __init__(
        self, search: Procedure, start: Position, stages: Sequence[Stage], criterion: str, k: float
    ) -> None:
        self.search, self.stages, self.criterion, self.k = search, stages, criterion, k
        self.design, self.scope, self._estimator = start.pool.design, start.scope, start.estimator
        self.chosen = len(stages) - 1
        self._moves = [stage.move for stage in stages if stage.move]

    def final_design(self) -> Design:
        return self._design_at(len(self._moves))

    def _design_at(self, position: int) -> Design:
        moves = self._moves[:position]
        return Design(
            formula_after(self.scope, moves) if moves else self.scope.start, self.design.rows
        )

    def _fit_at(self, position: int) -> Fit:
        return self._estimator(self._design_at(position))

    def _labels(self) -> list[str]:
        labels, formula = [""], self.scope.start
        for move in self._moves:
            labels.append(_label(move, self.scope, formula))
            if self.scope.has_interactions:
                formula = formula_after(self.scope, [move], formula)
        return labels

    def _tabulate(self) -> pd.DataFrame:
        deviance, loss, rank = map(
            np.array, zip(*(stage[1:] for stage in self.stages), strict=True)
        )
        base, name = self._estimator.baseline(self.design, k=self.k), self.criterion
        falls = np.diff(base.likelihood.as_deviance(self.design, loss), prepend=np.nan)
        columns = {
            "Step": self._labels(),
            "Df": np.diff(-rank, prepend=np.nan),
            "Deviance": np.abs(falls),
            "Resid. Df": self.design.nobs - rank,
            "Resid. Dev": deviance,
            "AIC": base.step_aic(loss, rank, as_glm=self._estimator.as_glm),
        }
        if name == "pvalue":
            columns[name] = [np.nan, *map(self._p_value, itertools.pairwise(self.stages))]
        elif name not in ("AIC", "BIC"):
            columns[name] = (
                CRITERIA[name](base, loss, rank) if name in CRITERIA else self._score_fits(name)
            )
        return pd.DataFrame(columns)

    def __len__(self) -> int:
        return len(self.stages)

    def _p_value(self, pair: tuple[Stage, Stage]) -> float:
        smaller, larger = ((s.loss, s.rank) for s in sorted(pair, key=lambda stage: stage.rank))
        chi_squared = self._estimator.likelihood.fixed_dispersion
        return float(nested_test(smaller, larger, self.design.nobs, chi_squared)[1])

    def scores(self, criterion: str) -> Floats:
        # The column called AIC carries the search's penalty, as it does in R.
        return (
            self._score_fits("AIC")
            if criterion == "AIC" and self.k != 2
            else super().scores(criterion)
        )


class Tracer:
    """Print the current model and its neighbours, best first."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.formula: Formula | None = None

    def __call__(
        self, position: Position, options: Sequence[Neighbours], move: Move | None
    ) -> None:
        rule, scope = self.rule, position.scope
        heading = "Start" if self.formula is None else "Step"
        formula = self.formula or scope.start
        value, stay = rule.values(position, ONLY), rule.standing(position, options[0].base, ONLY)[0]
        rows = [("<none>", np.nan, position.scorer.loss, stay[0])]
        for option in options:
            option.trials.settle_all()
            labels = (_label(Move(place, option.adding), scope, formula) for place in option.places)
            df = np.abs(option.trials.rank - option.base.rank)
            rows += zip(
                labels,
                df,
                option.trials.loss,
                rule.scores(position, option, ONLY)[0],
                strict=True,
            )
        name = rule.name
        table = pd.DataFrame(rows, columns=["", "Df", "Deviance", name]).set_index("")
        table = table.sort_values(name, kind="stable")
        if position.likelihood.estimated:  # each model's deviance then has its own scale
            del table["Deviance"]
        if isinstance(rule, LeastCriterion):  # the search leaves constants out, and only minimises
            value = np.ravel(rule.reported(position))
            sign = -1 if rule.criterion.larger_is_better else 1
            table[name] = value[0] + sign * (table[name] - stay[0])
        if value is not None:
            heading += f": {name} = {value[0]:.7g}"
        text = table.to_string(index_names=False, na_rep="", float_format="{:.7g}".format)
        print(f"{heading}\n{formula.text}\n\n{text}\n")
        if move:
            self.formula = formula_after(scope, [move], formula)
