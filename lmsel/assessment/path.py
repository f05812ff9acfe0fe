"""Scored candidates: what every search, tuning run and comparison leaves behind."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import FIT_CRITERIA, is_maximised, scorer_among
from lmsel.design.design import Design
from lmsel.display import Plotted, TextTable
from lmsel.errors import LmselError, check_choice, counted, listing
from lmsel.models.criteria import CRITERIA, best_of
from lmsel.models.fit import Fit, Procedure
from lmsel.models.fitting import on_all_rows
from lmsel.numerics.arrays import Floats

_TITLES = {
    "step": "Stepwise path",
    "subsets": "Best subsets",
    "penalty": "Penalty path",
    "tuning": "Tuning curve",
    "comparison": "Comparison",
}

CHOICE_RULES = ("min", "1se")


class Path(Plotted):
    """A table with one candidate model in each row.

    A fit taken from a path remembers the search, so `cv_glm` repeats both the search and the pick.
    The table is for the rows that all candidates share; the fit uses all that its terms allow.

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
        return self._table.copy(deep=False)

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
        return on_all_rows(self._picked(position, position))

    def best(self, criterion: str | None = None) -> Fit:
        """Give the fit that a criterion prefers; by default, the search's own."""
        criterion = self.criterion if criterion is None else criterion
        if not isinstance(criterion, str):
            raise LmselError(f"criterion must be a name, such as 'BIC', not {criterion!r}.")
        return on_all_rows(self.preferred(criterion))

    def preferred(self, criterion: str) -> Fit:
        """Give the fit that a criterion prefers, on the rows that the candidates share."""
        return self._picked(self.best_position(criterion), criterion)

    def best_position(self, criterion: str) -> int:
        """Give the position of the row that a criterion prefers. Ties go to the earlier row."""
        if criterion == self.criterion and self.chosen is not None:
            return self.chosen
        scores = self.scores(criterion)
        if np.isnan(scores).all():
            raise LmselError(f"{criterion} is undefined for every model of the path.")
        return best_of(scores, larger_is_better=is_maximised(criterion))

    def scores(self, criterion: str) -> Floats:
        """Give a criterion for every row: from the table if it is there, else from the fits."""
        numeric = self._table.select_dtypes("number").columns
        check_choice("criterion", criterion, dict.fromkeys([*FIT_CRITERIA, *numeric]))
        if criterion in numeric:
            return self._table[criterion].to_numpy(dtype=float)
        return self._score_fits(criterion)

    def _score_fits(self, name: str) -> Floats:
        fits = [self._fit_at(position) for position in range(len(self))]
        if name in CRITERIA and (reason := CRITERIA[name].objection(fits[0].likelihood)):
            raise LmselError(reason)
        return np.array([*map(scorer_among(fits, name), fits)])

    def _picked(self, position: int, rule: int | str) -> Fit:
        pick = Pick(self.origin or self.search, self.kind, rule)
        return self._fit_at(position).chosen_by(pick, path=self)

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
    def stages(self) -> list[Procedure]:
        return [self.search]

    def __call__(self, design: Design) -> Fit:
        found = self.search(design)
        path = found.tuning if self.kind == "tuning" else found.path
        assert isinstance(path, Path)
        if isinstance(self.rule, str):
            return path.preferred(self.rule)
        return path._picked(min(self.rule, len(path) - 1), self.rule)
