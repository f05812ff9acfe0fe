"""Scored candidates: what every search, tuning run and comparison leaves behind."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import CRITERIA, LARGER_IS_BETTER
from lmsel.display import Displayed, TextTable
from lmsel.errors import LmselError, check_choice, counted, listing
from lmsel.formula.design import Design
from lmsel.formula.inputs import snapshot
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure
from lmsel.numerics.arrays import Floats
lazy from lmsel.plots import plot_path

_TITLES = {
    "step": "Stepwise path",
    "subsets": "Best subsets",
    "penalty": "Penalty path",
    "tuning": "Tuning curve",
    "comparison": "Comparison",
}

CHOICE_RULES = ("min", "1se")


class Path(Displayed):
    """A table with one candidate model in each row.

    A fit taken from a path remembers the search, so `cv_glm` repeats both the search and the pick.

    Examples
    --------
    >>> from lmsel import datasets, lm, step
    >>> path = step(lm("y ~ 1", datasets.load("diabetes")), "~ .").path
    >>> path.table["Step"].tolist()[:3]
    ['', '+ bmi', '+ ltg']
    >>> path.model(2).terms
    ['bmi', 'ltg']
    """

    kind: str
    """``"step"``, ``"subsets"``, ``"penalty"``, ``"tuning"`` or ``"comparison"``."""
    criterion: str
    """The column that the search went by."""
    chosen: int | None = None
    """The position of the row that the search ended on."""
    search: Procedure
    """The recipe that traces this path, and gives a fit that holds it."""
    origin: Procedure | None = None
    """The tuning that set the search's penalty, if any. A pick from the path repeats it too."""

    @abstractmethod
    def _tabulate(self) -> pd.DataFrame:
        """Build the table."""

    @abstractmethod
    def _fit_at(self, position: int) -> Fit:
        """Fit one row's model, as if no search had led to it."""

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self._tabulate()

    @property
    def table(self) -> pd.DataFrame:
        """The candidates and their scores."""
        return snapshot(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def model(self, row: Hashable) -> Fit:
        """Give the fit of one row, by its label or position."""
        index = self._table.index
        positions = {label: position for position, label in enumerate(index)}
        if pd.api.types.is_hashable(row) and row in positions:
            position = positions[row]
        elif isinstance(row, int | np.integer) and -len(index) <= row < len(index):
            position = int(row) % len(index)
        else:
            raise LmselError(f"The path has no row {row!r}. Its rows are {listing(index)}.")
        return self._picked(position, position)

    def best(self, criterion: str | None = None) -> Fit:
        """Give the fit that a criterion prefers; by default, the search's own."""
        criterion = self.criterion if criterion is None else criterion
        if not isinstance(criterion, str):
            raise LmselError(f"criterion must be a name, such as 'BIC', not {criterion!r}.")
        return self._picked(self.best_position(criterion), criterion)

    def best_position(self, criterion: str) -> int:
        """Give the position of the row that a criterion prefers. Ties go to the earlier row."""
        if criterion == self.criterion and self.chosen is not None:
            return self.chosen
        scores = self.scores(criterion)
        if np.isnan(scores).all():
            raise LmselError(f"{criterion} is undefined for every model of the path.")
        return int(np.nanargmin(-scores if criterion in LARGER_IS_BETTER else scores))

    def scores(self, criterion: str) -> Floats:
        """Give a criterion for every row: from the table if it is there, else from the fits."""
        numeric = self._table.select_dtypes("number").columns
        check_choice("criterion", criterion, dict.fromkeys([*CRITERIA, *numeric]))
        if criterion in numeric:
            return self._table[criterion].to_numpy(dtype=float)
        return self._score_fits(criterion)

    def _score_fits(self, criterion: str) -> Floats:
        fits = [self._fit_at(position) for position in range(len(self))]
        score: Any = CRITERIA[criterion]
        if criterion in ("Cp", "RCp"):  # each model's own variance would favour the overfitted
            sigma2 = max(fits, key=lambda fit: fit.edf).dispersion
            return np.array([score(fit, sigma2) for fit in fits])
        return np.array([score(fit) for fit in fits])

    def _picked(self, position: int, rule: int | str) -> Fit:
        pick = Pick(self.origin or self.search, self.kind, rule)
        return self._fit_at(position).chosen_by(pick, path=self)

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the path with matplotlib."""
        return plot_path(self, *args, **options)

    def to_frame(self) -> pd.DataFrame:
        """Give the table."""
        return self.table

    def _parts(self) -> Iterator[str | TextTable]:
        title, chosen = f"{_TITLES[self.kind]}: {counted(len(self), 'model')}", self.chosen
        if self.kind in ("subsets", "comparison"):
            title += f", with the choice by {self.criterion} marked"
            chosen = self.best_position(self.criterion)
        yield TextTable.of(self._table, chosen=chosen, title=title)


@dataclass(frozen=True)
class Pick(Procedure):
    """Trace a path, then take the row at a position or the best by a criterion."""

    search: Procedure
    kind: str
    rule: int | str

    @property
    def family(self) -> Family:
        return self.search.family

    def reach(self, design: Design) -> Design:
        return self.search.reach(design)

    def __call__(self, design: Design) -> Fit:
        found = self.search(design)
        path = found.tuning if self.kind == "tuning" else found.path
        assert path is not None
        if isinstance(self.rule, str):
            return path.best(self.rule)
        return path._picked(min(self.rule, len(path) - 1), self.rule)
