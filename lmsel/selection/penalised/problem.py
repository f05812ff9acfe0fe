"""A penalty and a design, turned into the arrays that the solvers take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError, listing, warn
from lmsel.formula.terms import Term
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.newton import Optimum
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.blocks import Block, OneBlock
from lmsel.numerics.penalised.losses import SquaredError
from lmsel.numerics.penalised.path import PathSolver
from lmsel.numerics.penalised.penalty import Penalty
from lmsel.numerics.penalised.proximal_newton import GlmLoss
from lmsel.numerics.penalised.ridge import Spectrum, resolvable
from lmsel.numerics.penalised.standardise import repeats, standardise
from lmsel.numerics.threads import threaded_map
from lmsel.numerics.triangle import NOISE, lengths, settle_leverages
from lmsel.selection.penalised.groups import term_groups

GRID_SIZE = 100
_SHRUNK = 1e-3  # A penalty that sets nothing to zero starts where this share of the fit is left.


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """All of a penalised objective but λ. P is ``alpha·|β|^q / q + (1 − alpha)·β² / 2``."""

    name: str
    family: Family
    alpha: float
    q: float
    factors: Mapping[Term, float]
    standardize: bool
    by_column: bool

    @property
    def is_linear(self) -> bool:
        """Whether the fitted values are linear in the response, as under Gaussian ridge."""
        return self.alpha == 0 and self.family.least_squares


@dataclass(eq=False)
class MeanDeviance:
    """Half a likelihood's mean deviance, as the solver's `Datafit`. `shares` add up to one."""

    likelihood: Likelihood
    outcome: Block
    shares: Floats

    @property
    def has_parameters(self) -> bool:
        return bool(self.likelihood.estimated)

    def loss(self, eta: Floats) -> Floats:
        each = self.likelihood.derivatives(self.outcome.y, eta + self.outcome.offset).deviance
        return np.asarray(each @ self.shares / 2)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        _, y, _, offset, _ = self.outcome
        _, score, curvature = self.likelihood.derivatives(y, eta + offset, deviance=False)
        return score * self.shares, curvature * self.shares

    def fitted(self, eta: Floats) -> OneBlock:
        return OneBlock(self.outcome._replace(offset=eta + self.outcome.offset))

    def retune(self, eta: Floats) -> bool:
        before = self.likelihood
        with np.errstate(all="ignore"):
            self.likelihood = before.retuned(self.fitted(eta))
        return self.likelihood is not before


class PenalisedProblem:
    """One design under one penalty, in standardised coordinates, whose coefficients are `theta`.

    Least squares on more rows than columns reads only the design's triangle.
    """

    def __init__(self, shrinkage: Shrinkage, design: Design) -> None:
        if not design.width:
            raise LmselError("The formula has no columns to penalise.")
        self.shrinkage, self.design = shrinkage, design
        self._is_glm = not shrinkage.family.least_squares
        # A working response keeps the scaling, and so the penalty, of the fit that it stands for.
        curvature = design.rows.outcome.curvature
        if not self._is_glm and design.nobs > design.width and curvature is None:
            R = design.triangle.R
            self.weight = float(R[0, 0] ** 2) if design.intercept else design.total_weight
            X, y, root = R[:, :-1], R[:, -1], np.full(len(R), self.weight**-0.5)
        else:
            _, y, weights, offset, _ = design.outcome
            if curvature is not None:
                weights = weights / (curvature := curvature[design.local.positions])
            self.weight = float(weights.sum())
            X, y, root = design.X, y - offset, np.sqrt(weights / self.weight)
        groups = [] if shrinkage.by_column else term_groups(design)
        self.basis = standardise(X.T, root, intercept=design.intercept, groups=groups)
        self._columns, self._root, self._level = self.basis.columns, root, 0.0
        if self._is_glm:
            self._columns /= root
            return
        self._y = y * root
        if curvature is not None:
            self._columns *= np.sqrt(curvature)
            self._y *= np.sqrt(curvature)
        elif design.intercept:  # Taken out here, so that tolerances follow the response's spread.
            self._level = float(self._columns[0] @ self._y)
            self._y -= self._level * self._columns[0]
            self._y *= lengths(self._y[:, None]) > NOISE * abs(self._level)

    @cached_property
    def deviations(self) -> Floats:
        """The standard deviation of each of the design's columns; a constant keeps its size."""
        spreads = self.basis.spreads
        if self.design.intercept:
            return spreads
        means = self.design.total(lambda block: block.X.rmatvec(block.weights)) / self.weight
        share = 1 - (means / spreads) ** 2
        return spreads * np.sqrt(np.where(share > 1e-13, share, 1.0))

    @cached_property
    def penalty(self) -> Penalty:
        design, shrinkage = self.design, self.shrinkage
        factors = [shrinkage.factors.get(term, 1.0) for term in design.formula.terms]
        weights = np.repeat([0.0, *factors], np.diff([0, *design.layout.edges]))
        # The size, as the penalty measures it, of a standardised coefficient of one.
        units = (self.deviations if shrinkage.standardize else 1.0) / self.basis.spreads
        leads, ranks = np.ones(design.width, dtype=bool), np.ones(design.width)
        for own, _, rotation in self.basis.rotations:
            units[own] = 1.0
            if shrinkage.alpha:  # Ridge is the same whether or not the basis is grouped.
                leads[own[1:]], ranks[own[0]] = False, rotation.any(axis=1).sum() or 1
        with np.errstate(over="ignore", under="ignore"):
            power = shrinkage.alpha * weights * np.sqrt(ranks) * _bounded(units**shrinkage.q)
            square = (1 - shrinkage.alpha) * weights * _bounded(units**2)
        starts = np.append(np.flatnonzero(leads), design.width)
        return Penalty(starts, power[leads], square[leads], shrinkage.q)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """The decomposition that solves Gaussian ridge, or shortens a wide ridge of any family."""
        count, rows = self._columns.shape
        if self.shrinkage.alpha or not resolvable(self.penalty.square):
            return None
        if not self._is_glm:
            return Spectrum.of(self._columns, self.penalty.square)
        return (
            Spectrum.of(self._columns * self._root, self.penalty.square) if count > rows else None
        )

    @cached_property
    def _solver(self) -> PathSolver:
        columns, penalty = self._columns, self.penalty
        if penalty.q <= 1 == self.shrinkage.alpha:
            # Copies could split a coefficient in any way, so the first takes it all, as in `lm`.
            weights = np.repeat(penalty.power * (penalty.sizes == 1), penalty.sizes)
            columns[repeats(columns, weights)] = 0
        start = np.zeros(len(columns))
        if not self._is_glm:
            return PathSolver(columns, SquaredError(self._y), penalty, start)
        family, shares = self.shrinkage.family, self._root**2
        _, y, _, offset, _ = self.design.outcome
        datafit = MeanDeviance(family, self.design.outcome, shares)
        if self.design.intercept:
            start[0] = family.start(shares @ y, np.array(self.design.nobs)) - shares @ offset
        predictor = start[0] * columns[0]
        if self.spectrum:
            columns, stiffness = self.spectrum.directions @ columns, self.spectrum.stiffness
            penalty = Penalty(np.arange(len(columns) + 1), 0 * stiffness, stiffness, 1.0)
            start = (columns @ (shares * predictor)) * (stiffness == 0)
        return PathSolver(columns, GlmLoss(datafit, predictor), penalty, start)

    @cached_property
    def grid(self) -> Floats:
        """Values of λ, from where little or nothing is fitted to where little is held back."""
        ratio = 1e-4 if self.design.nobs >= self.design.width else 1e-2
        if self.penalty.free.all():
            return np.ones(1)
        with np.errstate(all="ignore"):
            top, bottom = _bounded(np.array(self._ends(ratio)))
        return np.geomspace(top, bottom, GRID_SIZE)

    def _ends(self, ratio: float) -> tuple[float, float]:
        penalty, alpha, q = self.penalty, self.shrinkage.alpha, self.shrinkage.q
        held = ~penalty.free
        curvature = self._solver.loss.curvature if self._is_glm else 1.0
        if alpha == 0:
            weights = penalty.square[held]
            return curvature / _SHRUNK / weights.min(), curvature * ratio / weights.max()
        pulls, weights = penalty.norms(self._solver.gradient)[held], penalty.power[held]
        if pulls.max() <= 10 * self._solver.loss.tolerance:
            return 1.0, ratio  # Nothing is left to explain, so any λ gives the same fit.
        if q > 1:
            scale = pulls.max() * (pulls.max() / curvature) ** (1 - q)
            return scale * _SHRUNK ** (1 - q) / weights.min(), scale * ratio / weights.max()
        if q < 1:  # The λ at which a lone coefficient would jump from zero.
            jumps = pulls / curvature * 2 * (1 - q) / (2 - q)
            top = (curvature * jumps ** (2 - q) / weights).max() * q / (2 - 2 * q) * (1 + 1e-9)
            return top, top * ratio ** (2 - q)
        top = (pulls / weights).max() * min(alpha / _SHRUNK, 1.0)
        return top, top * ratio

    def solve(self, lams: Floats) -> tuple[Floats, Bools]:
        """Give a row of `theta` for each of a decreasing `lams`, and whether it converged."""
        spectrum = self.spectrum
        if spectrum and not self._is_glm:
            effects = spectrum.directions @ (self._columns @ self._y)
            theta = (spectrum.shrinkage(lams) * effects) @ spectrum.directions
            return theta, np.ones(len(lams), dtype=bool)
        # Warm starts get to a small λ faster than a leap does. Where the penalty is not convex
        # they also settle which optimum is found, so the route is then always the same.
        if self.shrinkage.q < 1:
            stops = self.grid[self.grid > lams[0] * 1.001]
        else:
            # Above q = 1 no coefficient enters on the way, so fewer stops will do.
            stops = self.grid[self.grid > lams[-1]][:: 5 if self.shrinkage.q == 1 else 20]
            stops = stops[~np.isclose(lams[:, None], stops, rtol=0.3, atol=0).any(axis=0)]
        route = -np.sort(-np.concatenate([stops, lams]))
        (theta, converged), wanted = self._solver.solve(route), np.isin(route, lams)
        theta, converged = theta[wanted], converged[wanted]
        if not converged.all():
            warn(
                f"The {self.shrinkage.name} fit did not converge at lam = "
                f"{listing((f'{lam:.4g}' for lam in lams[~converged]), 3)}. Use a larger penalty."
            )
        return theta @ spectrum.directions if spectrum else theta, converged

    def coefficients(self, theta: Floats) -> Floats:
        """Give the coefficients of the design's columns, for each row of `theta`."""
        beta = self.basis.restore(theta)
        beta[:, 0] += self._level / self.basis.spreads[0]
        return beta

    def optima(self, theta: Floats, converged: Bools) -> list[Optimum]:
        """Give the fit at each row of `theta`, with the likelihood's own parameters settled."""
        betas, used = self.coefficients(theta), np.flatnonzero(theta.any(axis=0))
        theta, columns, family = theta[:, used], self._columns[used], self.shrinkage.family
        if not self._is_glm:
            rss = self.weight * lengths((self._y - theta @ columns).T) ** 2
            return [
                Optimum(b, float(d), family, 0, bool(c))
                for b, d, c in zip(betas, rss, converged, strict=True)
            ]
        optima, outcome = [], self.design.outcome
        datafit = MeanDeviance(family, outcome, outcome.weights)
        for beta, eta, solved in zip(
            betas, (row @ columns for row in theta), converged, strict=True
        ):
            while datafit.has_parameters and datafit.retune(eta):
                pass
            own, deviance = datafit.likelihood, max(2 * float(datafit.loss(eta)), 0.0)
            loss = own.loss(datafit.fitted(eta), deviance)
            optima.append(Optimum(beta, deviance, own, converged=bool(solved), retuned_loss=loss))
        return optima

    def degrees_of_freedom(self, theta: Floats, lams: Floats, optima: Sequence[Optimum]) -> Floats:
        """Give the divergence of the fitted values: how far they follow the response."""
        if self.shrinkage.is_linear and self.spectrum:
            return np.asarray(self.spectrum.shrinkage(lams).sum(axis=1))
        penalty, first = self.penalty, int(self.design.intercept)
        is_plain_lasso = penalty.q == 1 == self.shrinkage.alpha == penalty.sizes.max()
        if penalty.q < 1 or is_plain_lasso:
            return np.asarray(np.count_nonzero(theta[:, first:], axis=1) + first, dtype=float)
        solutions = zip(theta, lams, (optimum.likelihood for optimum in optima), strict=True)
        return np.array(list(threaded_map(self._divergence, solutions)))

    def _divergence(self, solution: tuple[Floats, float, Likelihood]) -> float:
        (theta, lam, family), penalty, q = solution, self.penalty, self.penalty.q
        norms = penalty.norms(theta)
        inside = (norms > 0) | (lam * penalty.power == 0)
        part, used = penalty.select(inside)
        columns, theta = self._columns[used], theta[used]
        if self._is_glm:
            eta = theta @ columns + self.design.outcome.offset
            columns *= self._root * np.sqrt(family.information(eta))
        with np.errstate(all="ignore"):
            pulls = np.nan_to_num(part.power * norms[inside] ** (q - 2))
        stiffness = np.repeat(part.square + pulls, part.sizes)
        stiffness[part.starts[:-1]] = part.square + (q - 1) * pulls
        for g in np.flatnonzero(part.sizes > 1):
            # A group's penalty bends only across its direction, so turn that to come first.
            own = slice(part.starts[g], part.starts[g + 1])
            columns[own] = np.linalg.qr(theta[own, None], mode="complete").Q.T @ columns[own]
        return float(_at_one(columns, lam * stiffness).shrinkage(np.ones(1)).sum())

    def hat_root(self, lam: float) -> Floats:
        """Give T such that X T T' X' W is the hat matrix of Gaussian ridge."""
        spectrum = self.spectrum or _at_one(self._columns, lam * self.penalty.square)
        (shrinkage,) = spectrum.shrinkage(np.array([lam if self.spectrum else 1.0]))
        return self.basis.restore(spectrum.directions * np.sqrt(shrinkage / self.weight)[:, None]).T

    def leave_one_out(self, lams: Floats, beta: Floats) -> Floats:
        """Give the leave-one-out mean squared error of Gaussian ridge for each row of `beta`."""
        if self.spectrum is None:
            return np.full(len(lams), math.nan)
        root, shrinkage = self.hat_root(0.0), self.spectrum.shrinkage(lams)

        def squared_errors(block: Block) -> Floats:
            leverages = settle_leverages(shrinkage @ block.X.matvec(root.T) ** 2 * block.weights)
            left = np.where(leverages < 1, 1 - leverages, math.nan)
            return ((block.y - block.eta(beta)) / left) ** 2 @ block.weights

        return self.design.total(squared_errors) / self.weight


def _bounded(values: Floats) -> Floats:
    return np.clip(values, 1e-250, 1e250)


def _at_one(columns: Floats, stiffness: Floats) -> Spectrum:
    """Decompose for λ = 1 alone, where a weight past either bound acts as that bound does."""
    sizes = lengths(columns.T)
    sizes[sizes == 0] = 1.0
    with np.errstate(over="ignore"):
        weights = stiffness / sizes / sizes
    if not resolvable(weights):
        weights = np.where(weights > 1e-9, np.minimum(weights, 1e9), 0.0)
    return Spectrum.of(columns / sizes[:, None], weights)
