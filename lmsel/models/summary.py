"""The summary of a fit, which prints like R's."""

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, counted
from lmsel.lazy import lazy
from lmsel.models.aliasing import alias, dependency_text
from lmsel.models.printing import (
    STAR_LEGEND,
    aligned_numbers,
    estimate_cells,
    labelled_numbers,
    p_value_cells,
    significant,
    stars,
    table_lines,
)
from lmsel.models.sandwich import robust_vcov
from lmsel.models.significance import f_test, reference_df, two_sided_p
from lmsel.numerics.arrays import Floats

if TYPE_CHECKING:
    from lmsel.models.fit import Fit

_SHOWN_DEPENDENCIES = 10


class Summary:
    """A fit's coefficient table and statistics.

    Parameters
    ----------
    fit : Fit
        The fit to describe.
    vcov : {"HC0", "HC1", "HC2", "HC3"}, optional
        Take standard errors and tests from this heteroskedasticity-consistent covariance.

    Attributes
    ----------
    coefficients : DataFrame
        Estimates, standard errors, test statistics and p-values, without the aliased columns.
    heading, footer, notes : list of str
        The lines above the table, the statistics below it, and what a reader must know besides.
    cells : list of list of str
        The table as it is printed, with its header row and its row names.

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

    def __init__(self, fit: "Fit", *, vcov: str | None = None) -> None:
        self.fit, self.vcov = fit, vcov
        estimates = fit.beta[fit.kept]
        errors = fit.se.to_numpy()[fit.kept] if vcov is None else np.sqrt(self._robust.diagonal())
        with np.errstate(all="ignore"):
            statistics = estimates / errors
        letter = "z" if fit.family.fixed_dispersion else "t"
        self.coefficients = pd.DataFrame(
            {
                "Estimate": estimates,
                "Std. Error": errors,
                f"{letter} value": statistics,
                "naive p" if fit.selected else f"Pr(>|{letter}|)": two_sided_p(
                    statistics, reference_df(fit)
                ),
            },
            index=fit.design.names[fit.kept],
        )

    @lazy
    def _robust(self) -> Floats:
        assert self.vcov is not None
        kept = self.fit.kept
        return robust_vcov(self.fit, self.vcov).iloc[kept, kept].to_numpy()

    def to_frame(self) -> pd.DataFrame:
        """Give the coefficient table, with a row of NaN for each aliased column."""
        table = np.full((self.fit.design.width, 4), np.nan)
        table[self.fit.kept] = self.coefficients
        return pd.DataFrame(table, index=self.fit.design.names, columns=self.coefficients.columns)

    @lazy
    def fstatistic(self) -> tuple[float, int, int] | None:
        """The F statistic for all terms together with its degrees of freedom, if there is one."""
        fit, first = self.fit, int(self.fit.design.intercept)
        df = fit.rank - first
        if fit.is_glm or not df or not fit.df_residual or not fit.null_deviance:
            return None
        if self.vcov is None:
            value = f_test(fit.null_deviance - fit.deviance, df, fit.dispersion, fit.df_residual)[0]
        else:
            _, errors, t, _ = self.coefficients.to_numpy()[first:].T
            correlation = self._robust[first:, first:] / errors / errors[:, None]
            value = t @ np.linalg.pinv(correlation, hermitian=True) @ t / df
        return float(value), df, fit.df_residual

    @property
    def heading(self) -> list[str]:
        fit = self.fit
        if not fit.is_glm:
            call = f"lm(formula = {fit.formula})"
        else:
            call = f"glm(formula = {fit.formula}, family = {fit.family!r})"
        lines = ["Call:", call]
        if classes := fit.design.sample.outcome.classes:
            assert fit.design.formula.response is not None
            response = fit.design.formula.response.text
            lines.append(f"Models the probability that {response} is {classes[1]!r}.")
        if not fit.is_glm and fit.df_residual:
            lines += ["", *self._residual_lines()]
        aliased = fit.design.width - fit.rank
        remark = f" ({aliased} not defined because of singularities)" if aliased else ""
        return [*lines, "", f"Coefficients:{remark}" if fit.design.width else "No Coefficients"]

    def _residual_lines(self) -> list[str]:
        fit = self.fit
        residuals = fit.design.series(fit.residual_function("pearson"), "residuals")
        title = "Residuals:" if fit.design.sample.outcome.weights is None else "Weighted Residuals:"
        if fit.df_residual <= 5 and fit.nobs <= 10:
            return [title, *labelled_numbers(residuals.index, residuals)]
        quartiles = np.quantile(np.asarray(residuals), [0, 0.25, 0.5, 0.75, 1])
        decimals = max(0, round(5 - math.log10(np.abs(quartiles).max() or 1)))
        rounded = [round(value, decimals) for value in quartiles.tolist()]
        return [title, *labelled_numbers(["Min", "1Q", "Median", "3Q", "Max"], rounded)]

    @property
    def _starred(self) -> bool:
        return not self.fit.selected and bool((self.coefficients.iloc[:, 3] < 0.1).any())

    @property
    def cells(self) -> list[list[str]]:
        table = self.to_frame()
        estimates, errors, statistics, p = table.to_numpy().T
        paired = estimate_cells(np.concatenate([estimates, errors]))
        width = max(map(len, paired), default=0)
        paired = [cell.rjust(width) for cell in paired]
        columns = [
            table.index,
            paired[: len(table)],
            paired[len(table) :],
            aligned_numbers(statistics.round(3), 4),
            p_value_cells(p),
        ]
        header = ["", *table.columns]
        if self._starred:
            header.append("")
            columns.append([stars(value) for value in p])
        return [header, *map(list, zip(*columns, strict=True))]

    @property
    def footer(self) -> list[str]:
        return list(self._glm_statistics() if self.fit.is_glm else self._lm_statistics())

    def _dropped_rows(self) -> Iterator[str]:
        if incomplete := self.fit.design.sample.incomplete:
            yield f"  ({counted(incomplete, 'observation')} deleted due to missingness)"

    def _lm_statistics(self) -> Iterator[str]:
        fit = self.fit
        sigma = significant(float(f"{fit.sigma:.4g}"), 7)
        yield f"Residual standard error: {sigma} on {fit.df_residual} degrees of freedom"
        yield from self._dropped_rows()
        if self.fstatistic is not None:
            value, df, df_residual = self.fstatistic
            p = p_value_cells(f_test([value * df], df, 1, df_residual)[1], 4)[0]
            label = "naive p" if fit.selected else "p-value"
            yield (
                f"Multiple R-squared:  {fit.r_squared:5.4g},\t"
                f"Adjusted R-squared:  {fit.adj_r_squared:5.4g}"
            )
            yield f"F-statistic: {value:5.4g} on {df} and {df_residual} DF,  {label}: {p}"

    def _glm_statistics(self) -> Iterator[str]:
        fit = self.fit
        dispersion = significant(fit.dispersion, 7)
        yield f"(Dispersion parameter for {fit.family.name} family taken to be {dispersion})"
        yield ""
        null, residual = aligned_numbers([fit.null_deviance, fit.deviance], 5)
        freedom = " degrees of freedom"
        rows = [
            ["Null deviance:", null, " on", str(fit.nobs - fit.design.intercept), freedom],
            ["Residual deviance:", residual, " on", str(fit.df_residual), freedom],
        ]
        yield from table_lines(rows, left=())
        yield from self._dropped_rows()
        try:
            aic = 2 * (fit.logLik.df - fit.logLik)
        except LmselError:  # a quasi family, or a fit that interpolates
            aic = math.nan
        yield f"AIC: {significant(aic, 5)}"
        if fit.iterations:
            yield ""
            yield f"Number of iterations: {fit.iterations}"

    @property
    def notes(self) -> list[str]:
        fit, notes = self.fit, []
        dependencies = alias(fit)
        for name, multiples in dependencies[:_SHOWN_DEPENDENCIES].iterrows():
            notes.append(f"Aliased: {dependency_text(str(name), multiples)}")
        if len(dependencies) > _SHOWN_DEPENDENCIES:
            notes.append(f"alias(fit) gives all {len(dependencies):,} dependencies.")
        if reference_df(fit) <= 0:
            notes.append(
                "The fit interpolates: with no residual degrees of freedom there are no standard "
                "errors or tests."
            )
        if self.vcov is not None:
            notes.append(f"Standard errors and tests use the robust {self.vcov} covariance.")
        if fit.selected:
            notes.append(
                "These rows also chose the terms, so the naive p-values are too small. "
                "confirm(fit, newdata) gives valid ones from rows that the search never saw."
            )
        if not fit.converged:
            notes.append("The fit did not converge.")
        return [*notes, *fit.cautions]

    def __repr__(self) -> str:
        lines = self.heading
        if self.fit.design.width:
            lines += table_lines(self.cells, left=(0, 5))
        if self._starred:
            lines += ["---", STAR_LEGEND]
        lines += ["", *self.footer]
        if notes := self.notes:
            lines += ["", *(textwrap.fill(note, 100, break_on_hyphens=False) for note in notes)]
        return "\n".join(lines)
