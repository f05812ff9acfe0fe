"""The summary of a fit, which prints like R's."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from lmsel.display import Displayed, TextTable, abridged
from lmsel.errors import LmselError, NotInMemory, counted
from lmsel.models.aliasing import alias, dependency_text
from lmsel.models.fit import Fit
from lmsel.models.sandwich import Covariance
from lmsel.models.selective.adjustment import ADJUSTED, adjusted_p_values
from lmsel.models.significance import f_test, two_sided_p
from lmsel.numerics.arrays import Ints
from lmsel.printing import (
    STAR_LEGEND,
    aligned_numbers,
    estimate_cells,
    labelled_numbers,
    one_width,
    p_value_cells,
    significant,
    stars,
)

_SHOWN_DEPENDENCIES = 10


class Summary(Displayed):
    """A fit's coefficient table and statistics.

    Parameters
    ----------
    fit : Fit
        The fit to describe.
    vcov : {"HC0", "HC1", "HC2", "HC3"} or DataFrame, optional
        Take standard errors and tests from this heteroskedasticity-consistent covariance.
    adjust : bool, optional
        Whether a selected fit gets the column "adjusted p", which accounts for the search. By
        default it does if the problem is small enough for that to be quick.

    Attributes
    ----------
    coefficients : DataFrame
        Estimates, standard errors, test statistics and p-values, without the aliased columns.
    notes : list of str
        What a reader must know besides: dependencies, naive p-values and the fit's cautions.

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> lm("y ~ bmi + age", datasets.load("diabetes")).summary()
    Call:
    lm(formula = y ~ bmi + age)
    ...
                 Estimate Std. Error t value Pr(>|t|)
    (Intercept) -134.2176    19.5848  -6.853 2.46e-11 ***
    ...
    Residual standard error: 62.27 on 439 degrees of freedom
    ...
    """

    def __init__(
        self, fit: Fit, *, vcov: str | pd.DataFrame | None = None, adjust: bool | None = None
    ) -> None:
        self.fit, self.vcov = fit, vcov
        self._covariance = Covariance(fit, vcov)
        errors = self._covariance.errors
        estimates = np.full(fit.design.width, np.nan)
        estimates[fit.kept] = fit.beta[fit.kept]
        with np.errstate(all="ignore"):
            statistics = estimates / errors
        p = two_sided_p(statistics, self._covariance.column_df)
        self._table = np.column_stack([estimates, errors, statistics, p])
        letter = "z" if fit.family.fixed_dispersion and not self._covariance.clusters else "t"
        test = "naive p" if fit.selected else f"Pr(>|{letter}|)"
        self._headings = ["Estimate", "Std. Error", f"{letter} value", test]
        adjusted, self._adjustment = (
            adjusted_p_values(fit, adjust, vcov) if fit.selected else (None, "")
        )
        if adjusted is not None:
            self._table = np.column_stack([self._table, adjusted])
            self._headings.append(ADJUSTED)

    def _frame(self, rows: Ints | slice) -> pd.DataFrame:
        headings = pd.Index(self._headings, dtype=object)
        return pd.DataFrame(self._table[rows], self.fit.design.names[rows], headings, copy=True)

    @property
    def coefficients(self) -> pd.DataFrame:
        return self._frame(self.fit.kept)

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table, with a row of NaN for each aliased column."""
        return self._frame(slice(None))

    @property
    def _explains(self) -> bool:
        """Whether there are terms, and variation for them to explain and to leave."""
        fit = self.fit
        has_terms = fit.rank > fit.design.intercept
        return not fit.is_glm and has_terms and fit.df_residual > 0 and fit.null_deviance > 0

    @cached_property
    def fstatistic(self) -> tuple[float, int, float] | None:
        """The F statistic for all terms together with its degrees of freedom, if there is one."""
        fit, first = self.fit, int(self.fit.design.intercept)
        df = fit.rank - first
        if not self._explains:
            return None
        if self.vcov is None and not fit.clusters:
            value = f_test(fit.null_deviance - fit.deviance, df, fit.dispersion, fit.df_residual)[0]
            return float(value), df, fit.df_residual
        statistic, spare = self._covariance.test_from(first)
        return None if math.isnan(statistic) else (statistic, df, spare)

    def _parts(self) -> Iterator[str | TextTable]:
        fit = self.fit
        yield "\n".join(self._call())
        if not fit.is_glm and fit.df_residual:
            with suppress(NotInMemory):
                yield self._residuals()
        yield self._estimates() if fit.design.width else "No Coefficients"
        yield "\n".join(self._glm_statistics() if fit.is_glm else self._lm_statistics())
        yield "\n".join(self.notes)

    def _call(self) -> Iterator[str]:
        fit = self.fit
        formula, response = abridged(fit.formula), fit.design.formula.response
        yield "Call:"
        if fit.is_glm:
            yield f"glm(formula = {formula}, family = {fit.family!r})"
        else:
            yield f"lm(formula = {formula})"
        if response and (classes := fit.design.rows.outcome.classes):
            yield f"Models the probability that {response.text} is {classes[1]!r}."

    def _residuals(self) -> TextTable:
        fit, used = self.fit, self.fit.design.local
        residuals = fit.design.per_row(fit.residual_function("pearson"))
        if fit.df_residual <= 5 and fit.nobs <= 10:
            rows = labelled_numbers(used.index, residuals)
        else:
            ranks = np.linspace(0, fit.nobs - 1, 5)
            residuals.sort()  # np.quantile would take longer than a small fit
            quartiles = np.interp(ranks, np.arange(fit.nobs), residuals)
            decimals = max(0, round(5 - math.log10(np.abs(quartiles).max() or 1)))
            rounded = [round(value, decimals) for value in quartiles.tolist()]
            rows = labelled_numbers(["Min", "1Q", "Median", "3Q", "Max"], rounded)
        title = "Residuals:" if used.outcome.weights is None else "Weighted Residuals:"
        return TextTable(rows, left=(), title=title, spacing=1)

    def _estimates(self) -> TextTable:
        fit = self.fit
        estimates, errors, statistics, p, *adjusted = self._table.T
        paired = estimate_cells(np.concatenate([estimates, errors]))
        columns = [
            fit.design.names.tolist(),
            paired[: len(p)],
            paired[len(p) :],
            aligned_numbers(statistics.round(3).tolist(), 4),
            *map(p_value_cells, [p, *adjusted]),
        ]
        header, legend = ["", *self._headings], ""
        if not fit.selected and (p < 0.1).any():
            header, legend = [*header, ""], f"---\n{STAR_LEGEND}"
            columns.append([stars(value) for value in p.tolist()])
        title = "Coefficients:"
        if aliased := fit.design.width - fit.rank:
            title += f" ({aliased} not defined because of singularities)"
        rows = [header, *zip(*columns, strict=True)]
        return TextTable(rows, left=(0, 5 + len(adjusted)), title=title, legend=legend, spacing=1)

    def _dropped_rows(self) -> Iterator[str]:
        if incomplete := self.fit.design.rows.incomplete:
            yield f"  ({counted(incomplete, 'observation')} deleted due to missingness)"

    def _lm_statistics(self) -> Iterator[str]:
        fit = self.fit
        sigma = significant(float(f"{fit.sigma:.4g}"), 7)
        yield f"Residual standard error: {sigma} on {fit.df_residual} degrees of freedom"
        yield from self._dropped_rows()
        if not self._explains:
            return
        yield (
            f"Multiple R-squared:  {fit.r_squared:5.4g},\t"
            f"Adjusted R-squared:  {fit.adj_r_squared:5.4g}"
        )
        if self.fstatistic is None:
            yield "F-statistic: none, because the covariance of the terms is singular or unknown"
        else:
            value, df, df_residual = self.fstatistic
            p = p_value_cells(f_test([value * df], df, 1, df_residual)[1], 4)[0]
            label = "naive p" if fit.selected else "p-value"
            yield f"F-statistic: {value:5.4g} on {df} and {round(df_residual, 1)} DF,  {label}: {p}"

    def _glm_statistics(self) -> Iterator[str]:
        fit = self.fit
        dispersion = significant(fit.dispersion, 7)
        yield f"(Dispersion parameter for {fit.family.name} family taken to be {dispersion})"
        yield ""
        null, residual = one_width(aligned_numbers([fit.null_deviance, fit.deviance], 5))
        null_df, df = one_width([str(fit.nobs - fit.design.intercept), str(fit.df_residual)])
        yield f"    Null deviance: {null}  on {null_df}  degrees of freedom"
        yield f"Residual deviance: {residual}  on {df}  degrees of freedom"
        yield from self._dropped_rows()
        try:
            aic = fit.score("AIC")
        except LmselError:  # a quasi family, or a fit that interpolates
            aic = math.nan
        yield f"AIC: {significant(aic, 5)}"
        yield from (f"{name}: {significant(value, 5)}" for name, value in fit.report.items())
        if fit.iterations:
            yield ""
            yield f"Number of iterations: {fit.iterations}"

    @property
    def notes(self) -> list[str]:
        fit = self.fit
        notes = list(self._dependencies()) if fit.rank < fit.design.width else []
        if fit.reference_df <= 0:
            notes.append(
                "The fit interpolates: with no residual degrees of freedom there are no standard "
                "errors or tests."
            )
        if self.vcov is not None:
            kind = f"robust {self.vcov}" if isinstance(self.vcov, str) else "given"
            notes.append(f"Standard errors and tests use the {kind} covariance.")
        elif fit.clusters:
            notes.append(
                f"Standard errors are clustered by {fit.clusters.count:,} groups (CR2), and tests "
                "have Satterthwaite's degrees of freedom."
            )
        if fit.selected:
            notes.append(
                "These rows also chose the terms, so the naive p-values are too small. "
                + self._adjustment
            )
        notes += fit.regained_rows
        encoding, variables = fit.design.rows.encoding, fit.design.formula.variables
        notes.extend(
            f"{text} is an ordered factor, so its columns are polynomial trends (.L, .Q). "
            "contrasts='treatment' compares its levels."
            for text, factor in fit.design.factors.items()
            if factor.ordered and encoding.coding(variables[text]).is_polynomial
        )
        if not fit.converged:
            notes.append("The fit did not converge.")
        return [*notes, *fit.exactness, *self._covariance.reasons(fit.kept), *fit.cautions]

    def _dependencies(self) -> Iterator[str]:
        dependencies = alias(self.fit)
        for name, multiples in dependencies[:_SHOWN_DEPENDENCIES].iterrows():
            yield f"Aliased: {dependency_text(str(name), multiples)}"
        if len(dependencies) > _SHOWN_DEPENDENCIES:
            yield f"alias(fit) gives all {len(dependencies):,} dependencies."
