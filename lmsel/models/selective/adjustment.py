"""All that accounts for a fit's search. It repeats the procedure, so it holds for any."""

from typing import Any

from lmsel.design.design import Design
from lmsel.errors import LmselError, check_flag
from lmsel.models.fit import Fit
from lmsel.models.selective.conditioning import ConditionedSearch
from lmsel.models.selective.simulation import SimulatedSearch
from lmsel.numerics.arrays import Floats

ADJUSTED = "adjusted p"
_TRIES = 30
_QUICK = 600
"""The work that a summary may do unasked, in about milliseconds."""


class Adjustment(ConditionedSearch, SimulatedSearch):
    """Tests, intervals and degrees of freedom of one fit, which share their work."""

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # it is only a cache, and holds closures


def adjustment(fit: Fit) -> Adjustment:
    """Give the fit's adjustment, which remembers what it has worked out."""
    known = vars(fit).get("_adjustment")
    if not (isinstance(known, Adjustment) and known.fit is fit):
        known = vars(fit)["_adjustment"] = Adjustment(fit)
    return known


def adjusted_p_values(fit: Fit, adjust: object, vcov: Any) -> tuple[Floats | None, str]:
    """Give a summary's adjusted p-values, if they are asked for or quick, and a line on them."""
    try:
        if not (_is_quick(fit) if adjust is None else check_flag("adjust", adjust)):
            return None, "summary(adjust=True) gives p-values that allow for the search."
        note = "The adjusted p-values hold given that the search chose these terms."
        return adjustment(fit).p_values(vcov), note
    except LmselError as error:
        if adjust is not None:
            raise
        return None, str(error)


def _is_quick(fit: Fit) -> bool:
    """Tell, from the problem's size alone, whether every coefficient can be tested at once."""
    design = fit.procedure.widest(fit.as_searched.design)
    each = fit.procedure.searches(design) * (1 + (design.width / 20) ** 2 + design.nobs / 2e4)
    if (work := fit.rank * each) * _TRIES <= _QUICK:
        return True
    return work <= 2 * _QUICK and fit.selected and adjustment(fit).shortcut is not None


def adjusted_test(fit: Fit, model: Fit, larger: Design, smaller: Design) -> float:
    """Test what one design has beyond another. Both lie within a `model`, as `fit`'s terms do."""
    if not model.likelihood.least_squares and larger.width == model.design.width:
        # A score test, since Wald's loses its power where an effect is large and the rows are few.
        null = model.estimator(Design(smaller.formula, model.design.rows, smaller.coded))
        return ConditionedSearch(fit, model, null).test_within(larger, smaller)
    search = adjustment(fit) if model is fit.unpenalised else ConditionedSearch(fit, model)
    return search.test_within(larger, smaller)
