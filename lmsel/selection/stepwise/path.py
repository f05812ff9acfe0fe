"""The record of a stepwise search: its table, and the trace that it prints."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import CRITERIA, Cp, extractAIC
from lmsel.assessment.path import Path
from lmsel.formula.design import Design
from lmsel.formula.terms import Formula
from lmsel.models.fit import Fit
from lmsel.models.linear import LeastSquares
from lmsel.numerics.arrays import Floats
from lmsel.selection.stepwise.position import Move, Neighbours, Position, formula_after
from lmsel.selection.stepwise.rules import Information, Rule, nested_test
from lmsel.selection.stepwise.scope import Scope
from lmsel.selection.stepwise.walk import Stage
lazy from lmsel.selection.stepwise.search import Stepwise


def _label(move: Move, scope: Scope, current: Formula) -> str:
    term = scope.upper.terms[move.place]
    return f"+ {scope.upper.label(term)}" if move.adding else f"- {current.label(term)}"


class StepPath(Path):
    """R's table of moves. Its AIC column is `extractAIC`, at the search's own penalty."""

    kind = "step"
    search: Stepwise

    def __init__(
        self, search: Stepwise, design: Design, scope: Scope, stages: Sequence[Stage], k: float
    ) -> None:
        self.search, self.design, self.scope, self.stages, self.k = search, design, scope, stages, k
        self.criterion, self.chosen = search.criterion, len(stages) - 1
        self._moves = [stage.move for stage in stages if stage.move]

    def final_design(self) -> Design:
        return self._design_at(len(self._moves))

    def _design_at(self, position: int) -> Design:
        moves = self._moves[:position]
        return self.design.with_formula(
            formula_after(self.scope, moves) if moves else self.scope.start
        )

    def _fit_at(self, position: int) -> Fit:
        return self.search.estimator(self._design_at(position))

    def _labels(self) -> list[str]:
        labels, formula = [""], self.scope.start
        for move in self._moves:
            labels.append(_label(move, self.scope, formula))
            if self.scope.has_interactions:
                formula = formula_after(self.scope, [move], formula)
        return labels

    def _tabulate(self) -> pd.DataFrame:
        deviance = np.array([stage.deviance for stage in self.stages])
        rank = np.array([stage.rank for stage in self.stages])
        columns = {
            "Step": self._labels(),
            "Df": np.diff(-rank, prepend=np.nan),
            "Deviance": np.abs(np.diff(deviance, prepend=np.nan)),
            "Resid. Df": self.design.nobs - rank,
            "Resid. Dev": deviance,
            "AIC": self._misfits(deviance) + self.k * rank,
        }
        if self.criterion == "pvalue":
            columns["pvalue"] = [np.nan, *(self._p_value(i) for i in range(len(self._moves)))]
        elif self.criterion == "Cp":
            sigma2 = self.search.estimator(self.design.with_formula(self.scope.upper)).dispersion
            columns["Cp"] = [Cp(self._fit_at(i), sigma2) for i in range(len(rank))]
        elif self.criterion not in ("AIC", "BIC"):
            columns[self.criterion] = [
                CRITERIA[self.criterion](self._fit_at(i)) for i in range(len(rank))
            ]
        return pd.DataFrame(columns)

    def _misfits(self, deviance: Floats) -> Floats:
        family, n = self.search.family, self.design.nobs
        if not family.is_least_squares:
            misfits = np.array([stage.misfit for stage in self.stages], dtype=float)
            return np.asarray(misfits + 2 * (not family.fixed_dispersion))
        misfits = n * np.log(deviance / n)
        if self.search.estimator == LeastSquares(as_glm=True):
            misfits += extractAIC(self._fit_at(0), k=0)[1] - misfits[0]
        return np.asarray(misfits)

    def _p_value(self, move: int) -> float:
        smaller, larger = sorted(self.stages[move : move + 2], key=lambda stage: stage.rank)
        models = [(stage.deviance, stage.rank) for stage in (smaller, larger)]
        chi_squared = self.search.family.fixed_dispersion
        return float(nested_test(models[0], models[1], self.design.nobs, chi_squared)[1])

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
        self._constant = 0.0

    def __call__(
        self, position: Position, options: Sequence[Neighbours], move: Move | None
    ) -> None:
        rule, scope, only = self.rule, position.scope, np.zeros(1, dtype=int)
        heading = "Start" if self.formula is None else "Step"
        formula = self.formula or scope.start
        value, stay = rule.values(position, only), rule.standing(position, options[0].base, only)[0]
        rows = [("<none>", np.nan, position.scorer.deviance, stay[0])]
        for option in options:
            option.trials.settle_all()
            labels = (_label(Move(place, option.adding), scope, formula) for place in option.places)
            df = np.abs(option.trials.rank - option.base.tableau.rank)
            rows += zip(
                labels,
                df,
                option.trials.deviance,
                rule.scores(position, option, only)[0],
                strict=True,
            )
        name = "Resid. MS" if rule.name == "adjR2" else rule.name
        table = pd.DataFrame(rows, columns=["", "Df", "Deviance", name]).set_index("")
        if self.formula is None and isinstance(rule, Information) and position.is_glm:
            # The search leaves constants out of the likelihood, but the path's table has them.
            start = position.estimator(position.design())
            self._constant = extractAIC(start, k=0)[1] - position.scorer.misfit()
        if value is not None:
            value = value + self._constant
            table[name] += value[0] - stay[0]
            heading += f": {name} = {value[0]:.7g}"
        text = table.sort_values(name, kind="stable").to_string(
            index_names=False, na_rep="", float_format="{:.7g}".format
        )
        print(f"{heading}\n{formula.text}\n\n{text}\n")
        if move:
            self.formula = formula_after(scope, [move], formula)
