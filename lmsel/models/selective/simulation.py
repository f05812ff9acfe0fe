"""A search's degrees of freedom and the errors of its predictions, found by repeating it."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np

from lmsel.design.resampling import resample
from lmsel.design.splits import NO_ROWS, LocalSplit, Split
from lmsel.models.fit import Fit
from lmsel.models.leave_one_out import LEAST_REMAINDER
from lmsel.models.model import Uncertainty
from lmsel.models.selective.linearisation import LEAST_DF, SEED, LinearSearch, cannot_adjust
from lmsel.models.significance import critical_value
from lmsel.numerics.arrays import Floats
from lmsel.numerics.triangle import lengths
from lmsel.schedule import Schedule

_DRAWS = 60


class SimulatedSearch(LinearSearch):
    """The search on responses that are drawn about the full model's fit."""

    def _simulate[T](
        self,
        noise: Callable[[np.random.Generator], Floats],
        splits: Iterable[LocalSplit],
        collect: Callable[[Fit, LocalSplit], T],
    ) -> list[T]:
        """Repeat the search on the splits in turn, each time with new weighted noise."""
        design, random = self.design, np.random.default_rng(SEED)
        roots = np.sqrt(design.outcome.weights)

        def redraw(split: LocalSplit) -> LocalSplit:
            rows = design.local.with_response(self._centre + noise(random) / roots)
            return LocalSplit(rows, split.test, split.train)

        drawn = map(redraw, itertools.islice(itertools.cycle(splits), _DRAWS))
        rerun, schedule = partial(self.procedure.rerun, design), Schedule("Simulation", _DRAWS)
        return resample(design, drawn, rerun, collect, schedule, "With a simulated response")

    @cached_property
    def _centre(self) -> Floats:
        fit = self.full or self.rerun(self.design)
        return fit.design.per_row(fit.estimate.means)

    def _independent_noise(self, random: np.random.Generator) -> Floats:
        return random.normal(0, math.sqrt(self.dispersion), self.design.nobs)

    @cached_property
    def edf(self) -> float:
        """The sum of the covariances of the responses with their fitted values, over the noise."""
        full, design, roots = self.full, self.design, np.sqrt(self.design.outcome.weights)

        def collect(refit: Fit, _: Split) -> tuple[Floats, Floats, float]:
            noise = (refit.design.outcome.y - self._centre) * roots
            rss = full.design.with_rows(refit.design.rows).triangle.rss if full else 0.0
            fitted = refit.design.per_row(refit.estimate.means)
            return (fitted - self._centre) * roots, noise, float(noise @ noise) - rss

        found = self._simulate(
            self._independent_noise, [LocalSplit(design.local, NO_ROWS)], collect
        )
        misses, noises, explained = (np.array(each) for each in zip(*found, strict=True))
        covariance = np.vdot(misses - misses.mean(axis=0), noises) / (_DRAWS - 1)
        # What the full model explains of the noise has a known mean, and steadies the estimate.
        return float(covariance * (full.rank if full else self.design.nobs) / explained.mean())

    @cached_property
    def _studentised_errors(self) -> Floats:
        """The errors of simulated searches' predicted means, each over its naive standard error.

        They are taken at held-out rows, since a search flatters the rows that it saw.
        """
        if not (full := self.full):
            raise cannot_adjust("no model of all the terms has rows to spare, to simulate from")
        noise = self._independent_noise
        if (codes := self.groups) is not None:  # flipping whole groups keeps their correlation
            residuals = full.design.per_row(full.residual_function("pearson"))
            remainders = np.maximum(
                1 - full.design.per_row(full.leverage_function()), LEAST_REMAINDER
            )

            def noise(random: np.random.Generator) -> Floats:
                return (
                    residuals / remainders * random.choice([-1.0, 1.0], int(codes.max()) + 1)[codes]
                )

        def collect(refit: Fit, split: LocalSplit) -> Floats:
            plain, positions = refit.unpenalised, self.design.local.positions[split.test]
            root = plain.covariance_root * math.sqrt(plain.dispersion)
            se = plain.design.at(positions).per_row(
                lambda block: lengths(root.T @ block.X.select(plain.kept).dense.T)
            )
            misses = refit.estimate.predict(self.design, split.test) - self._centre[split.test]
            return np.asarray(np.abs(misses[se > 0]) / se[se > 0])

        return np.concatenate(self._simulate(noise, self.splits, collect))

    def uncertainty(self, interval: str | None, level: float) -> Uncertainty:
        """Scale the naive errors so that normal intervals at this level account for the search."""
        plain, normal = self.fit.unpenalised, critical_value(level, math.inf)
        if interval != "prediction":
            if not len(errors := self._studentised_errors):
                raise cannot_adjust("the chosen models have no coefficient")
            scale = float(np.quantile(errors, level)) * math.sqrt(plain.dispersion) / normal
            return Uncertainty(plain.covariance_root * scale, math.nan, math.inf)
        # A row's leverage scales its error, in the held-out rows as in the new ones.
        root, errors = plain.covariance_root, np.abs(self.held_out_errors)
        if plain.df_residual < LEAST_DF:
            root = 0 * root
        else:
            own = self.refit(plain.design.with_rows(self.design.rows))
            remainders = 1 - own.design.per_row(own.leverage_function())
            errors = np.where(remainders > 0, errors * np.sqrt(remainders), np.nan)
        errors = np.sort(errors[~np.isnan(errors)])
        # A new error is as likely to take any rank among these. Past the last, assume normality.
        if (rank := math.ceil((len(errors) + 1) * level)) <= len(errors):
            margin = float(errors[rank - 1])
        else:
            margin = max(
                errors[-1], critical_value(level, len(errors)) * math.sqrt(np.mean(errors**2))
            )
        return Uncertainty(root * margin / normal, (margin / normal) ** 2, math.inf)
