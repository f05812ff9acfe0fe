"""Valid inference after selection, from rows that the search never saw."""

from dataclasses import replace
from typing import Any

from lmsel.design.building import design_on, local_table
from lmsel.design.labels import can_evaluate
from lmsel.errors import LmselError, check_flag, listing
from lmsel.formula.schema import Options
from lmsel.formula.screening import read_subset
from lmsel.formula.table import Table
from lmsel.models.estimators import estimator_for
from lmsel.models.fit import Fit, check_fit, with_warnings
from lmsel.models.fitting import check_response
from lmsel.models.unseen import check_unseen, sources
from lmsel.numerics.threads import serial_blas
from lmsel.selection.stability import chosen_terms


def confirm(
    fit: Fit,
    newdata: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
    check_overlap: bool = True,
) -> Fit:
    """Refit the chosen terms on rows that the search never saw, for valid tests and intervals.

    Parameters
    ----------
    fit
        Any fit. Of a penalised one, the terms with a non-zero coefficient are refitted, without
        the penalty.
    newdata
        Rows that had no part in the search, its tuning, or your choice of this fit. If the fit's
        `subset` is a condition that some of them meet, only those are used.
    weights, groups, time
        Those of the new rows. They are needed only where the fit's were given as an array.
    check_overlap
        Whether to refuse rows, groups and times that the fit has seen. Turn it off only if you
        know that the rows it names are separate observations.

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
    rows, table = check_fit(fit).design.local, local_table(newdata)
    options = rows.encoding.options
    given = {"weights": weights, "groups": groups, "time": time}
    for name, value in given.items():
        if value is None and not isinstance(getattr(options, name), str | None):
            raise LmselError(f"The fit's {name} were an array. Pass {name} for the new rows too.")
    options = replace(
        options,
        subset=_population(table, options),
        folds=None,
        searched=tuple(source[:2] for source in sources(fit.design, fit.procedure)),
        **{name: value for name, value in given.items() if value is not None},
    )
    with serial_blas:
        design = design_on(table, fit.design.formula.with_terms(chosen_terms(fit)), options)
        check_response(design, fit.likelihood)
        if (classes := design.rows.outcome.classes) != rows.outcome.classes:
            raise LmselError(
                f"The response holds {listing(classes) or 'numbers'} in newdata, but "
                f"{listing(rows.outcome.classes) or 'numbers'} in the fit. Code them alike."
            )
        if check_flag("check_overlap", check_overlap):
            check_unseen(fit.design, fit.procedure, table)
        return with_warnings(estimator_for(fit.likelihood, as_glm=fit.is_glm)(design))


def _population(new: Table, options: Options) -> str | None:
    """Give the fit's condition on rows, unless it only marked off the training rows from these."""
    if not (isinstance(condition := options.subset, str) and can_evaluate(condition, new, options)):
        return None
    rows = read_subset(new, options)
    return condition if rows is not None and len(rows) else None
