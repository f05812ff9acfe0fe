"""All that solvers, searches and criteria may know about a model of the response."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lmsel.errors import LmselError
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.blocks import Block, Blocks


class Observations(Blocks, Protocol):
    """Blocks whose weights are known without a pass."""

    @property
    def total_weight(self) -> float: ...

    @property
    def log_weight(self) -> float: ...


class Derivatives(NamedTuple):
    """For each row at unit weight: its deviance, and the score and curvature of half of it."""

    deviance: Any
    score: Floats
    curvature: Floats


class LogLik(float):
    """A log-likelihood with its number of parameters, `df`, and of rows, `nobs`."""

    df: float
    nobs: int

    def __new__(cls, value: float, df: float = 0, nobs: int = 0) -> Self:
        """Attach the counts to the value."""
        self = super().__new__(cls, value)
        self.df, self.nobs = df, nobs
        return self


class Likelihood(ABC):
    """A loss in the linear predictor `eta`. It is immutable, and knows nothing of columns.

    It may have parameters of its own. The deviance is taken at their present values; the `loss`
    is comparable between values, as a rule by adding the `excess`. Without any, the two are equal.
    """

    name: str
    discrete: bool = False
    """Whether it gives a probability to each response, as opposed to a density."""
    quasi: bool = False
    """Whether it has a deviance only, and so no AIC and no distribution to draw from."""
    fixed_dispersion: bool = False
    holds_dispersion: bool = False
    """Whether a stepwise search scores neighbours at the current dispersion, as R's does."""
    least_squares: bool = False
    """Whether the deviance is the squared distance of eta from the response."""
    convex: bool = False
    """Whether the deviance is finite and convex at every eta, as a penalised fit needs."""
    multimodal: bool = False
    """Whether the deviance often has several minima, so that a second start is worth its cost."""
    has_edge: bool = False
    """Whether a finite eta can reach an invalid mean at a finite deviance."""
    eta_range: tuple[float, float] = (-np.inf, np.inf)
    unreachable: Mapping[float, float] = frozendict()
    """The responses that only an infinite eta fits, with its sign. They allow separation."""
    support: str
    """The responses that it `allows`, in words."""
    takes_trials: bool = False
    """Whether the response may be given as successes and failures."""
    scale: object
    """What is equal between likelihoods whose losses can be compared."""
    estimated: tuple[str, ...] = ()
    """The names of its own parameters that each fit estimates, the dispersion aside."""

    @abstractmethod
    def allows(self, y: Floats) -> Bools:
        """Tell which responses it can give."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Give the predicted means: NaN where eta stands for none."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        """Measure the fit at eta. The deviance, if wanted, is not finite at an invalid mean."""

    @abstractmethod
    def information(self, eta: Floats) -> Floats:
        """Give the expected curvature, on which standard errors rest."""

    @abstractmethod
    def start(self, y: Floats, weights: Floats) -> Floats:
        """Give an eta near each response."""

    @abstractmethod
    def signal(self, y: Floats) -> Floats:
        """Give about the deviance that each row would have if nothing of it were explained."""

    @abstractmethod
    def residuals(self, type: str, block: Block, eta: Floats) -> Floats:
        """Give deviance, Pearson, working or response residuals."""

    @abstractmethod
    def misfit(self, rows: Observations, loss: Any) -> Floats:
        """Give -2 logLik of fits with these losses, less a constant that they all share."""

    @abstractmethod
    def log_likelihood(self, rows: Observations, loss: float) -> float:
        """Give the log-likelihood of a fit with this loss."""

    @abstractmethod
    def deviances(self, y: Floats, mu: Floats) -> Floats:
        """Give the deviance of each response from a mean: infinite if that is invalid."""

    @abstractmethod
    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        """Draw responses with these means."""

    def decay(self, y: Floats, eta: Floats) -> tuple[Any, Any] | None:
        """Bound the rates at which each row's curvature can die away as eta rises, and falls.

        A rate r promises that the score can change by curvature / r before it runs out. Searches
        turn that into bounds on candidates that they have not fitted.
        """
        return None

    def retuned(self, fitted: Blocks) -> Self:
        """Improve its own parameters, given eta as the offset. Give itself once they settle."""
        return self

    def rivals(self, fitted: Blocks) -> Iterator[Self]:
        """Yield values of its own parameters from which a fit might climb to a higher peak."""
        return iter(())

    def slack(self, fitted: Blocks, shifts: Floats, change: Floats) -> Floats | float:
        """Bound what retuning could gain, once shifts of the coefficients `change` the loss."""
        return np.inf

    def excess(self, y: Floats) -> Floats | float:
        """Give what each row's loss adds to its deviance."""
        return 0.0

    def losses(self, y: Floats, mu: Floats) -> Floats:
        """Score predictions of held-out responses, alike for all values of its own parameters."""
        return self.deviances(y, mu) + self.excess(y)

    def loss(self, fitted: Blocks, deviance: float) -> float:
        """Give the loss of a fit with this deviance. It is positive, and `misfit` rises with it."""
        return deviance + fitted.total(lambda b: float(np.sum(b.weights * self.excess(b.y))))

    @property
    def plain(self) -> Likelihood:
        """The likelihood that QAIC takes: for overdispersed counts, that of the plain family."""
        return self

    def report(self, fitted: Blocks) -> dict[str, float]:
        """Give results that become attributes of the fit, and lines of its summary."""
        return {}

    def cautions(self, rows: Blocks) -> Iterator[str]:
        """Yield what a reader of a fit to these responses must know."""
        return iter(())

    def barrier(self, blocks: Blocks, amount: float) -> tuple[Blocks, Likelihood]:
        """With an edge, give the problem whose deviance has a logarithmic barrier added."""
        raise NotImplementedError

    def edge_gaps(self, y: Floats, eta: Floats) -> Floats:
        """With an edge, give each mean's distance from it."""
        raise NotImplementedError

    # What follows from the above

    @property
    def nuisance_df(self) -> int:
        """The number of parameters beside the coefficients."""
        return len(self.estimated) + (not self.fixed_dispersion)

    def as_deviance(self, rows: Observations, loss: Any) -> Floats:
        """Put losses on a scale whose differences a table of deviances can show."""
        return self.misfit(rows, loss) if self.estimated else np.asarray(loss)

    def check_proper(self) -> None:
        """Refuse a quasi-likelihood."""
        if self.quasi:
            raise LmselError(
                f"The {self.name} family has no likelihood, and so no AIC. Compare fits with "
                "anova or cv_glm, and search by another criterion, such as 'Cp' or 'pvalue'."
            )

    def deviance(self, block: Block, eta: Floats) -> Any:
        """Give a block's deviance, for one eta or several."""
        with np.errstate(all="ignore"):
            return self.derivatives(block.y, eta).deviance @ block.weights

    def working(self, block: Block, eta: Floats, *, observed: bool = False) -> Block:
        """Give the least-squares problem whose solution is one step of scoring, or of Newton's."""
        _, score, curvature = self.derivatives(block.y, eta, deviance=False)
        # A row far in the wrong tail has a score but no curvature.
        weights = np.maximum(curvature if observed else self.information(eta), 1e-16 * abs(score))
        residuals = score / np.maximum(weights, 1e-300)
        return Block(block.X, residuals, block.weights * weights, np.zeros(len(eta)))
