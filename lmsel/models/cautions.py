"""What is wrong with a fit that was nevertheless computed."""

import functools
from collections.abc import Iterator

import numpy as np

from lmsel.errors import counted, listing
from lmsel.models.families import Binomial
from lmsel.models.separation import Separation, find_separation
from lmsel.numerics.blocks import Block
lazy from lmsel.models.fit import Fit


def cautions(fit: Fit) -> Iterator[str]:
    """Yield a sentence or two for each thing that would mislead a reader who did not know it."""
    design, family = fit.design, fit.family
    unpenalised = fit.needs_estimable_rows  # a penalty aliases nothing, and keeps estimates finite
    if unpenalised and design.width > fit.nobs:
        yield (
            f"There are more columns ({design.width:,}) than rows ({fit.nobs:,}), so the last ones "
            "are aliased. Consider a forward search, ridge or lasso."
        )
    if (
        design.intercept
        and fit.nobs > 1
        and (fit.null_deviance == 0 if family.is_least_squares else _is_constant(fit))
    ):
        yield "The response is constant, so there is nothing to explain and R squared is undefined."
    elif family.discrete and unpenalised and (separation := find_separation(fit)):
        yield _describe(separation, fit)
    if fit.boundary and fit.converged:
        yield (
            f"The optimum lies on the boundary of the means that {family!r} allows, so standard "
            "errors and tests do not hold."
        )
    if family.fixed_dispersion:
        is_binomial = isinstance(family, Binomial)
        count = design.with_terms(()).total(functools.partial(_fractions, is_binomial))
        if count and is_binomial:
            yield (
                f"The number of successes is not whole in {counted(count, 'row')}, and logLik and "
                "AIC round it, as in R. Give proportions their numbers of trials as weights, or "
                "use quasibinomial."
            )
        elif count:
            yield f"The count is not whole in {counted(count, 'row')}. Consider quasipoisson."


def _describe(separation: Separation, fit: Fit) -> str:
    kind = "Complete" if separation.count == fit.nobs else "Quasi-complete"
    return (
        f"{kind} separation by {listing(separation.terms) or 'the intercept'}: the response is "
        f"predicted exactly in {separation.count:,} of {counted(fit.nobs, 'row')}, so some "
        "estimates are infinite. Their printed values show only where the iterations stopped. "
        "Use confint and drop1 for inference, or merge levels, drop terms or fit ridge."
    )


def _is_constant(fit: Fit) -> bool:
    y = fit.design.first_block.y
    return bool(y.min() == y.max()) and fit.null_deviance == 0


def _fractions(is_binomial: bool, block: Block) -> int:
    trials = block.weights if block.trials is None else block.trials
    events = block.y * trials if is_binomial else block.y
    return int((np.abs(events - np.round(events)) > (1e-3 if is_binomial else 1e-7)).sum())
