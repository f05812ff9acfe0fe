"""Analysis of variance and of deviance: term by term, and between nested fits."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, NotInMemory, check_choice, warn
from lmsel.inference.tables import check_unpenalised, clustered_columns, table
from lmsel.labels import labels
from lmsel.models.comparability import check_comparable, on_shared_rows
from lmsel.models.fit import Fit, Procedure, check_fit
from lmsel.models.newton import maximise_at
from lmsel.models.sandwich import NO_TEST, clustered_test
from lmsel.models.selective.adjustment import ADJUSTED, adjusted_test
from lmsel.models.selective.linearisation import cannot_adjust
from lmsel.models.significance import chi_squared_p, f_test
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import columns_of

TESTS = ("F", "Chisq", "LRT")


def anova(
    fit: Fit, /, *others: Fit, test: str | None = None, method: str | None = None
) -> pd.DataFrame:
    """Test each term after those before it, or each of several nested fits against the last.

    Parameters
    ----------
    fit, *others
        One fit gives the sequential table. Several must share their rows, response, weights and
        family, and each must contain or be contained in the one before it. The largest supplies
        the dispersion.
    test : {"F", "Chisq", "LRT"}, optional
        By default "Chisq" (the same as "LRT") for binomial and Poisson fits, and otherwise "F".
        With groups, every test is an F test from the clustered covariance of the larger model.
    method : {"selective", "naive"}, optional
        If a search chose a fit, the tests hold given that choice and are headed "adjusted p"; a
        penalised fit's terms are refitted without the penalty. "naive" gives R's p-values.

    Returns
    -------
    DataFrame
        With R's rows and columns.

    Examples
    --------
    >>> from lmsel import anova, datasets, lm, update
    >>> fit = lm("y ~ bmi + age", datasets.load("diabetes"))
    >>> anova(fit).round(3)
                  Df       Sum Sq     Mean Sq  F value  Pr(>F)
    bmi          1.0   901427.314  901427.314  232.439   0.000
    age          1.0    17086.567   17086.567    4.406   0.036
    Residuals  439.0  1702495.244    3878.121      NaN     NaN
    >>> anova(update(fit, ". ~ bmi"), fit).round(3)
       Res.Df          RSS   Df  Sum of Sq      F  Pr(>F)
    1   440.0  1719581.811  NaN        NaN    NaN     NaN
    2   439.0  1702495.244  1.0  17086.567  4.406   0.036
    """
    given = on_shared_rows([*map(check_fit, (fit, *others))])
    searched = [each for each in given if each.is_adjusted(method)]
    fit, *_ = fits = [each.unpenalised if each in searched else each for each in given]
    for each in fits:
        check_unpenalised(each, "anova")
    if others:
        check_comparable(fits)
        for pair in itertools.pairwise(fits):
            _check_nested(*sorted(pair, key=lambda each: each.rank))
    largest = max(fits, key=lambda each: each.rank)
    largest.check_testable()
    if test is None:
        test = "Chisq" if fit.family.fixed_dispersion else "F"
    check_choice("test", test, TESTS)
    grouped = next((each for each in fits if each.clusters), None)
    if test == "F" and fit.family.fixed_dispersion and not grouped:
        warn(
            f"The {fit.family.name} family fixes the dispersion, so the F test is the chi-squared "
            "test. To estimate the dispersion, fit a quasi family."
        )
    for caution in largest.exactness:
        warn(caution)

    index: pd.Index
    if others:
        index, columns = pd.RangeIndex(1, len(fits) + 1), _between(fits, largest, test)
    elif fit.is_glm:
        index, columns = labels(["NULL", *fit.terms]), _deviance_by_term(fit, test)
    else:
        index, columns = _squares_by_term(fit, test)
    if grouped:
        classical = ("F", "F value", "Pr(>F)", "Pr(>Chi)")
        columns = {name: values for name, values in columns.items() if name not in classical}
        name = "F" if others or fit.is_glm else "F value"
        columns |= clustered_columns(
            _clustered(fits, grouped), np.where(index == "Residuals", 0, columns["Df"]), name
        )
    if searched:
        columns[ADJUSTED] = _adjusted(fits, searched, columns.popitem()[1])
    elif any(each.selected for each in fits):
        columns["naive p"] = columns.popitem()[1]
    return table(index, columns)


def _adjusted(fits: Sequence[Fit], searched: Sequence[Fit], naive: Floats) -> Floats:
    """Give the selective p-values of the rows that have a naive one."""
    chosen, designs = searched[0], [fit.design for fit in fits]
    if len(fits) == 1:
        (design,), ranks = designs, _ranks(fits[0])
        ends = [0, *(1 + np.flatnonzero(np.diff(ranks)))]
        designs = [design.keeping(np.arange(len(design.coded)) < end) for end in ends]
    else:
        # A fit that was derived from a selected one depends on the data only through that choice.
        chosen = min(searched, key=lambda fit: len(_lineage(fit.procedure)))
        if not all(chosen.procedure in _lineage(fit.procedure) for fit in searched):
            raise cannot_adjust("the fits come from different searches")
    steps = (sorted(pair, key=lambda design: -design.width) for pair in itertools.pairwise(designs))
    largest = max([chosen.unpenalised, *fits], key=lambda fit: fit.rank)
    tests = np.array([adjusted_test(chosen, largest, *pair) for pair in steps])
    adjusted = naive.copy()
    adjusted[~np.isnan(naive)] = tests[~np.isnan(tests)]
    return adjusted


def _lineage(procedure: Procedure) -> list[Procedure]:
    return [procedure, *(*_lineage(stage) for stage in procedure.stages)]


def _tests(falls: Floats, df: Floats, largest: Fit, test: str, name: str) -> dict[str, Floats]:
    """Give the columns of a test of falls in deviance, which are negative if the model shrinks."""
    falls, df, dispersion = falls * np.sign(df), np.abs(df), largest.dispersion
    if test != "F":
        with np.errstate(all="ignore"):
            return {"Pr(>Chi)": chi_squared_p(falls / dispersion, df)}
    statistics, p = f_test(falls, df, dispersion, largest.df_residual)
    return {
        name: statistics,
        "Pr(>F)": chi_squared_p(falls, df) if largest.family.fixed_dispersion else p,
    }


def _clustered(fits: Sequence[Fit], grouped: Fit) -> list[tuple[float, float, float]]:
    """Test each model against the one before it, by the groups of one of the fits."""
    first, groups = fits[0], grouped.design.rows.encoding.options.groups
    terms, is_by_term = first.design.formula.terms, len(fits) == 1
    if is_by_term:
        leading = (first.design.with_terms(terms[:count]) for count in range(len(terms)))
        fits = [*map(first.estimator, leading), first]
    tests = []
    for pair in itertools.pairwise(fits):
        small, large = sorted(pair, key=lambda each: each.rank)
        large = large if large.clusters else large.following(groups=groups)
        tests.append(clustered_test(large, small.design, large.rank - small.rank))
    if is_by_term and not first.is_glm:
        return [*itertools.compress(tests, np.diff(_ranks(first))), NO_TEST]
    return [NO_TEST, *tests]


def _ranks(fit: Fit) -> Ints:
    """Give the rank before the first term and after each."""
    return np.searchsorted(fit.kept, fit.design.layout.edges)


def _sums_of_squares(fit: Fit) -> Floats:
    """Give what each term takes off a least-squares fit's deviance."""
    squares = fit.design.triangle.reduced[:-1, -1] ** 2
    terms = np.searchsorted(fit.design.layout.edges, fit.kept, side="right")
    return np.bincount(terms, squares, minlength=len(fit.terms) + 1)[1:].astype(float)


def _squares_by_term(fit: Fit, test: str) -> tuple[pd.Index, dict[str, Floats]]:
    df = np.diff(_ranks(fit))
    rows = labels([*itertools.compress(fit.terms, df), "Residuals"])
    squares = np.append(_sums_of_squares(fit)[df > 0], fit.deviance)
    df = np.append(df[df > 0], fit.df_residual)
    tests = _tests(np.append(squares[:-1], np.nan), df, fit, test, "F value")
    return rows, {"Df": df, "Sum Sq": squares, "Mean Sq": squares / df, **tests}


def _deviance_by_term(fit: Fit, test: str) -> dict[str, Floats]:
    ranks = _ranks(fit)
    if fit.likelihood.least_squares:
        falls = np.append(np.nan, _sums_of_squares(fit))
        deviances = fit.deviance + np.append(np.cumsum(falls[:0:-1])[::-1], 0)
    else:
        deviances = _leading_deviances(fit, ranks)
        falls = np.maximum(-np.diff(deviances, prepend=np.nan), 0)
    df = np.diff(ranks, prepend=np.nan)
    columns = {"Df": df, "Deviance": falls, "Resid. Df": fit.nobs - ranks, "Resid. Dev": deviances}
    return columns | _tests(falls, df, fit, test, "F")


def _leading_deviances(fit: Fit, ranks: Ints) -> Floats:
    """Fit the first so many columns, for each of the ranks, starting from the fit before."""
    deviances, beta = {ranks[0]: fit.null_deviance, fit.rank: fit.deviance}, None
    for label, rank in zip(fit.terms, ranks[1:], strict=True):
        if rank not in deviances:
            start = None if beta is None else np.append(beta, np.zeros(rank - len(beta)))
            optimum = maximise_at(
                columns_of(fit.design, fit.kept[:rank]), fit.likelihood, start, 1e-10
            )
            if not optimum.converged:
                warn(f"The fit of the terms up to {label} did not converge.")
            deviances[rank], beta = optimum.deviance, optimum.beta
    return np.array([deviances[rank] for rank in ranks])


def _between(fits: Sequence[Fit], largest: Fit, test: str) -> dict[str, Floats]:
    remaining = np.array([fit.df_residual for fit in fits], dtype=float)
    deviances, losses = np.array([(fit.deviance, fit.optimum.loss) for fit in fits]).T
    losses = largest.likelihood.as_deviance(largest.design, losses)
    df, falls = np.diff(-remaining, prepend=np.nan), np.diff(-losses, prepend=np.nan)
    headings = (
        ("Resid. Df", "Resid. Dev", "Df", "Deviance")
        if fits[0].is_glm
        else ("Res.Df", "RSS", "Df", "Sum of Sq")
    )
    columns = dict(zip(headings, (remaining, deviances, df, falls), strict=True))
    if largest.likelihood.estimated:  # the falls are likelihood ratios, so already scaled
        return columns | _tests(falls * largest.dispersion, df, largest, test, "F")
    return columns | _tests(falls, df, largest, test, "F")


def _check_nested(small: Fit, large: Fit) -> None:
    """Refuse unless the large model can reproduce an arbitrary linear predictor of the small one.

    This asks the numbers and not the formulas, so ``x`` is nested in ``poly(x, 3)``, and
    ``offset(x)`` in ``x``.
    """
    first, second = ((f.scale, f.link, f.quasi, f.estimated) for f in (small.family, large.family))
    if first != second:
        raise LmselError(
            f"anova needs one family and link, not {small.family!r} and {large.family!r}. "
            "Use compare or cv_glm."
        )
    beta = np.zeros(small.design.width)
    beta[small.kept] = small.design.triangle.inverse @ np.sin(np.arange(1, small.rank + 1) ** 2)
    beta *= math.sqrt(small.design.total_weight)
    try:
        triangle = large.design.with_response(small.design.per_row(lambda b: b.eta(beta))).triangle
    except NotInMemory:  # no probe can be held, so the columns themselves must be the larger's
        same_offsets = small.design.formula.offsets == large.design.formula.offsets
        if same_offsets and large.design.layout.find(small.design.layout) is not None:
            return
        raise
    rounding = np.abs(beta) @ small.design.triangle.norms[:-1]
    if math.sqrt(triangle.rss) > 1e-8 * triangle.norms[-1] + 1e-13 * rounding:
        raise LmselError(
            f"{small.formula!r} is not nested in {large.formula!r}, so the test between them does "
            "not hold. Test each against a model that contains both, or use compare or AIC."
        )
