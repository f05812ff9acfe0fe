"""The one definition of each criterion that follows from a loss and its degrees of freedom.

They work on arrays, so a fit, a table and every search use the same. Mean errors divide by the
total weight, which makes them comparable with `cv_glm`.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError, listing
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.estimate import null_deviance
from lmsel.numerics.arrays import Floats


class Reference(Protocol):
    """What criteria take from a fit that all the candidates are measured by."""

    @property
    def dispersion(self) -> float: ...

    @property
    def pearson_dispersion(self) -> float: ...

    @property
    def null_deviance(self) -> float: ...


@dataclass(eq=False)
class Baseline:
    """What the candidates on one set of rows share.

    The noise is that of the `largest`, since each model's own would favour the overfitted, unless
    `sigma2` gives it. `k` is the penalty of AIC and Cp; a column of several gives a row of
    scores for each.
    """

    design: Design
    likelihood: Likelihood
    largest: Callable[[], Reference]
    anchor: Callable[[], Reference] | None = None
    """A fit that knows the null deviance already."""
    k: Any = 2
    sigma2: float | None = None

    @cached_property
    def dispersion(self) -> float:
        if self.sigma2 is not None:
            return self.sigma2
        return 1.0 if self.likelihood.fixed_dispersion else self.largest().dispersion

    @cached_property
    def chat(self) -> float:
        """The overdispersion. As in MuMIn, it is never below 1."""
        chat = self.largest().pearson_dispersion if self.sigma2 is None else self.sigma2
        return float(np.maximum(chat, 1))

    @cached_property
    def plain(self) -> Baseline:
        """The same, with a likelihood even for overdispersed counts."""
        return replace(self, likelihood=self.likelihood.plain)

    @cached_property
    def null_deviance(self) -> float:
        if self.anchor:
            return self.anchor().null_deviance
        return null_deviance(self.design, self.likelihood)

    def misfit(self, loss: Any) -> Floats:
        """Give -2 logLik, less the `constant`, which can cost a pass and changes no choice."""
        if self.likelihood.quasi:
            return np.full(np.shape(loss), np.nan)
        return self.likelihood.misfit(self.design, loss)

    @cached_property
    def constant(self) -> float:
        if self.likelihood.quasi:
            return math.nan
        loss = self.design.total_weight
        return -2 * self.likelihood.log_likelihood(self.design, loss) - float(self.misfit(loss))

    def step_aic(self, loss: Any, edf: Any, *, as_glm: bool) -> Floats:
        """Give the AIC that R's ``step`` prints, which charges `k` for the coefficients alone."""
        # A glm's dispersion adds 2. Other parameters add nothing, as theta does in MASS.
        constant = self.constant + 2 * (not self.likelihood.fixed_dispersion) if as_glm else 0
        return np.asarray(self.misfit(loss) + constant + self.k * edf)


@dataclass(frozen=True)
class Criterion:
    """A `formula` of the baseline, the deviance or else -2 logLik, and the degrees of freedom."""

    name: str
    formula: Callable[[Baseline, Any, Any], Any]
    by_likelihood: bool = False
    larger_is_better: bool = False
    by_chat: bool = False
    """Whether it divides the plain family's likelihood by the overdispersion."""

    def __call__(self, base: Baseline, loss: Any, edf: Any) -> Floats:
        """Give the values to report."""
        base = base.plain if self.by_chat else base
        if self.by_likelihood:  # a fit that interpolates has an unbounded density
            is_proper = (edf < base.design.nobs) | base.likelihood.fixed_dispersion
            loss = np.where(is_proper, base.misfit(loss) + base.constant, np.nan)
        return np.asarray(self.formula(base, loss, edf))

    def cost(self, base: Baseline, loss: Any, edf: Any) -> Floats:
        """Give values for a search to minimise, which differ from those by a constant or a sign."""
        base = base.plain if self.by_chat else base
        values = self.formula(base, base.misfit(loss) if self.by_likelihood else loss, edf)
        return np.asarray(-values if self.larger_is_better else values)

    def objection(self, likelihood: Likelihood) -> str | None:
        """Say why, if so, it cannot choose among models with this likelihood."""
        is_counted = likelihood.discrete and not likelihood.plain.quasi
        if self.by_chat and not is_counted:
            return (
                f"{self.name} is for overdispersed counts and proportions, not {likelihood!r}. "
                f"Choose by {'Cp' if likelihood.quasi else 'AIC'}, or by cross-validation."
            )
        if self.by_likelihood and likelihood.quasi and not self.by_chat:
            return (
                f"The {likelihood.name} family has no likelihood, and so no {self.name}. Choose by "
                f"another criterion, such as '{'QAIC' if is_counted else 'Cp'}', or by "
                "cross-validation."
            )
        if likelihood.estimated and not self.by_likelihood:
            return (
                f"{self.name} rests on the deviance, which has another scale in each model when "
                f"{listing(likelihood.estimated)} is estimated. Fix that, or choose by AIC or BIC."
            )
        return None

    def check(self, base: Baseline) -> None:
        """Refuse a search that it cannot guide."""
        if reason := self.objection(base.likelihood):
            raise LmselError(reason)
        if self.name == "Cp" and math.isnan(base.dispersion):
            raise LmselError(
                "Cp takes its variance from the largest model, but that has as many coefficients "
                "as rows. Give sigma2 where it is an option, or use 'AICc' or cross-validation."
            )
        if self.by_chat and math.isnan(base.plain.chat):
            raise LmselError(
                f"{self.name} takes chat from the largest model, but that has as many coefficients "
                "as rows. Offer fewer terms, or use cross-validation."
            )


def _aic(base: Baseline, misfit: Any, edf: Any) -> Any:
    return misfit + base.k * (edf + base.likelihood.nuisance_df)


def _bic(base: Baseline, misfit: Any, edf: Any) -> Any:
    return misfit + math.log(base.design.nobs) * (edf + base.likelihood.nuisance_df)


def _aicc(base: Baseline, misfit: Any, edf: Any) -> Any:
    df = edf + base.likelihood.nuisance_df
    spare = base.design.nobs - df - 1
    charge = 2 * df + 2 * df * (df + 1) / np.maximum(spare, 1e-100)
    return np.where(spare > 0, misfit + charge, np.inf)


def _qaic(base: Baseline, misfit: Any, edf: Any) -> Any:
    return _aic(base, misfit / base.chat, edf + (base.chat > 1))  # chat counts as a parameter


def _qaicc(base: Baseline, misfit: Any, edf: Any) -> Any:
    return _aicc(base, misfit / base.chat, edf + (base.chat > 1))


def _cp(base: Baseline, deviance: Any, edf: Any) -> Any:
    return (deviance + base.k * base.dispersion * edf) / base.design.total_weight


def _rcp(base: Baseline, deviance: Any, edf: Any) -> Any:
    spare = base.design.nobs - edf - 1
    excess = _cp(base, 0, edf) * (edf + 1) / np.maximum(spare, 1e-100) / 2
    return np.where(spare > 0, _cp(base, deviance, edf) + excess, np.inf)


def _gcv(base: Baseline, deviance: Any, edf: Any) -> Any:
    left = 1 - edf / base.design.nobs
    mean = deviance / base.design.total_weight
    return np.where(left > 0, mean / np.maximum(left, 1e-100) ** 2, np.inf)


def _r2(base: Baseline, deviance: Any, edf: Any) -> Any:
    return 1 - deviance / (base.null_deviance if base.null_deviance > 0 else math.nan)


def _adjusted_r2(base: Baseline, deviance: Any, edf: Any) -> Any:
    n = base.design.nobs
    inflation = (n - base.design.intercept) / np.where(edf < n, n - edf, np.nan)
    return _r2(base, deviance * inflation, edf)


CRITERIA = {
    criterion.name: criterion
    for criterion in (
        Criterion("AIC", _aic, by_likelihood=True),
        Criterion("BIC", _bic, by_likelihood=True),
        Criterion("AICc", _aicc, by_likelihood=True),
        Criterion("QAIC", _qaic, by_likelihood=True, by_chat=True),
        Criterion("QAICc", _qaicc, by_likelihood=True, by_chat=True),
        Criterion("Cp", _cp),
        Criterion("RCp", _rcp),
        Criterion("GCV", _gcv),
        Criterion("R2", _r2, larger_is_better=True),
        Criterion("adjR2", _adjusted_r2, larger_is_better=True),
    )
}
SEARCH_CRITERIA = tuple(name for name in CRITERIA if name not in ("RCp", "R2", "adjR2"))
"""Those that every search can minimise."""
TABULATED = ("AIC", "BIC", "AICc", "Cp", "GCV")
"""Those that a path's table shows unasked."""


def tabulate(base: Baseline, loss: Floats, edf: Any, names: Iterable[str]) -> dict[str, Floats]:
    """Give a column for each of these criteria that suits the likelihood."""
    columns = {}
    for criterion in map(CRITERIA.__getitem__, names):
        if not criterion.objection(base.likelihood):
            with (
                np.errstate(all="ignore"),
                suppress(LmselError),
            ):  # such as counts that are not whole
                columns[criterion.name] = criterion(base, loss, edf)
    return columns


def best_of(scores: Floats, *, larger_is_better: bool = False) -> int:
    """Give the position of the best score that is defined. Ties go to the earlier one."""
    return int(np.nanargmin(-scores if larger_is_better else scores))
