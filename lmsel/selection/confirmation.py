"""Valid inference after selection, from rows that the search never saw."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lmsel.assessment.comparison import Compared
from lmsel.assessment.scoreboard import ON_NEW_DATA
from lmsel.errors import LmselError, check_flag, counted, listing
from lmsel.formula.building import design_on
from lmsel.formula.encoding import Options
from lmsel.formula.nodes import names_in
from lmsel.formula.screening import expression_of, read_subset
from lmsel.formula.table import Table
from lmsel.models.fit import Fit
from lmsel.models.fitting import announced, check_fit, check_response
from lmsel.models.generalised import estimator_for
from lmsel.models.procedure import Procedure
from lmsel.numerics.threads import serial_blas
from lmsel.selection.overlap import copied_rows
from lmsel.selection.stability import chosen_terms
from lmsel.selection.tuning import Candidates, Validation


def confirm(fit: Fit, newdata: Any, *, weights: Any = None, check_overlap: bool = True) -> Fit:
    """Refit the chosen terms on rows that the search never saw, for valid tests and intervals.

    Parameters
    ----------
    fit
        Any fit. Of a penalised one, the terms with a non-zero coefficient are refitted, without
        the penalty.
    newdata
        Rows that had no part in the search, its tuning, or your choice of this fit. If the fit's
        `subset` is a condition that some of them meet, only those are used.
    weights
        Weights for the new rows. They are needed only if the fit's were given as an array.
    check_overlap
        Whether to refuse rows that the fit has seen. Turn it off only if you know that the rows
        it names are separate observations that happen to be equal.

    Returns
    -------
    Fit
        An ordinary fit to `newdata`.

    Examples
    --------
    >>> from lmsel import confirm, datasets, lm, split, step
    >>> train, test = split(datasets.load("diabetes"), (0.5, 0.5), seed=1)
    >>> chosen = step(lm("y ~ .", train), criterion="BIC")
    >>> confirmed = confirm(chosen, test)
    >>> confirmed.terms == chosen.terms, confirmed.selected
    (True, False)
    """
    sample, table = check_fit(fit).design.sample, Table(newdata)
    options = sample.encoding.options
    if weights is None and not isinstance(options.weights, str | None):
        raise LmselError("The fit's weights were an array. Pass weights for the new rows too.")
    weights = options.weights if weights is None else weights
    options = replace(options, subset=_population(table, options), weights=weights)
    with serial_blas:
        design = design_on(table, fit.design.formula.with_terms(chosen_terms(fit)), options)
        check_response(design, fit.family)
        if (classes := design.sample.outcome.classes) != sample.outcome.classes:
            raise LmselError(
                f"The response holds {listing(classes) or 'numbers'} in newdata, but "
                f"{listing(sample.outcome.classes) or 'numbers'} in the fit. Code them alike."
            )
        if check_flag("check_overlap", check_overlap):
            _refuse_seen_rows(fit, table)
        return announced(estimator_for(fit.family, as_glm=fit.is_glm)(design))


def _population(new: Table, options: Options) -> str | None:
    """Give the fit's condition on rows, unless it only marked off the training rows from these."""
    if not isinstance(condition := options.subset, str):
        return None
    names = names_in(expression_of(condition, new))
    if not all(name in new or name in options.env for name in names):
        return None
    rows = read_subset(new, options)
    return condition if rows is not None and len(rows) else None


def _refuse_seen_rows(fit: Fit, new: Table) -> None:
    sample, formula = fit.design.sample, fit.procedure.reach(fit.design).formula
    assert formula.response is not None
    response = list(names_in(formula.response))
    nodes = map(formula.variables.__getitem__, (*formula.predictors, *formula.offsets))
    predictors = [name for node in nodes for name in names_in(node)]
    sources = [("the fit was trained on", sample.encoding.table, sample.rows)]
    for table in _validation_frames(fit.procedure):
        sources.append(("the fit was tuned or chosen on", table, np.arange(table.size)))
    for role, old, rows in sources:
        if len(copies := copied_rows(old, rows, new, response, predictors)):
            raise LmselError(
                f"newdata holds {counted(len(copies), 'row')} that {role}, starting at "
                f"{new.row_name(int(copies[0]))}. Tests are valid only on rows that the search "
                "never saw: set some aside with split() before you search. If these are separate "
                "observations that happen to be equal, pass check_overlap=False."
            )


def _validation_frames(part: object) -> Iterator[Table]:
    """Yield the frames, beside the training data, that steered any stage of a procedure."""
    match part:
        case Validation(source=Table() as frame):
            yield frame
        case Compared():
            if part.rules.newdata is not None and part.criterion in ON_NEW_DATA:
                yield part.rules.newdata
            for _, candidate in part.candidates.values():
                yield from _validation_frames(candidate)
        case Procedure() | Candidates():
            for member in vars(part).values():
                yield from _validation_frames(member)
