"""A search followed by the user's own change of the terms that it chose."""

from dataclasses import dataclass

from lmsel.formula.design import Design
from lmsel.formula.terms import Formula, read_formula
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure


@dataclass(frozen=True, eq=False)
class Amended(Procedure):
    """Run a search that once gave the formula `before`, then apply a change such as ``. - x``."""

    search: Procedure
    before: Formula
    change: str

    @property
    def family(self) -> Family:
        return self.search.family

    def reach(self, design: Design) -> Design:
        searched = self.search.reach(design.with_formula(self.before)).formula
        terms = dict.fromkeys([*searched.terms, *design.formula.terms])
        return design.with_formula(searched.with_terms(terms, design.formula))

    def __call__(self, design: Design) -> Fit:
        chosen = self.search(design.with_formula(self.before))
        names = design.sample.encoding.table.names
        after = read_formula(self.change, names, chosen.design.formula)
        return chosen.estimator(
            chosen.design.with_formula(after.with_terms(after.terms))
        ).chosen_by(self)
