"""Losses for predictions of the mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsel.errors import LmselError, check_choice
from lmsel.formula.design import Design
from lmsel.models.families import Binomial, Family
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import lengths

type LossLike = str | Callable[[Floats, Floats], Any]

LOSSES = ("squared", "absolute", "deviance", "misclassification")


@dataclass(frozen=True)
class Loss:
    """A named loss or the user's own, as a function from responses and means to one per row."""

    choice: LossLike
    family: Family

    @classmethod
    def of(cls, choice: LossLike, design: Design, family: Family) -> Loss:
        if not callable(choice):
            check_choice("loss", choice, LOSSES)
        if choice == "misclassification" and not isinstance(family, Binomial):
            others = design.with_terms(()).total(lambda b: int((b.y * (1 - b.y) != 0).sum()))
            if others:
                raise LmselError("The misclassification loss needs a response with two classes.")
        return cls(choice, family)

    @property
    def name(self) -> str:
        return (
            self.choice
            if isinstance(self.choice, str)
            else getattr(self.choice, "__name__", "custom")
        )

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that a loss can be."""
        if callable(self.choice):
            return -math.inf, math.inf
        return 0.0, 1.0 if self.choice == "misclassification" else math.inf

    @property
    def is_least_squares(self) -> bool:
        """Whether this is the squared error of the linear predictor, which a triangle can sum."""
        return self.family.is_least_squares and self.choice in ("squared", "deviance")

    def __call__(self, y: Floats, mu: Floats) -> Floats:
        match self.choice:
            case "squared":
                with np.errstate(over="ignore"):  # a prediction that far out is infinitely wrong
                    return (y - mu) ** 2
            case "absolute":
                return np.abs(y - mu)
            case "deviance":
                low, high = self.family.mean_range
                with np.errstate(all="ignore"):  # an impossible mean is infinitely wrong
                    return np.where(
                        (mu > low) & (mu < high), self.family.unit_deviance(y, mu), np.inf
                    )
            case "misclassification":  # for a proportion, the share of its trials that are missed
                return np.where(mu > 0.5, 1 - y, y)
        assert callable(self.choice)
        try:
            losses = np.asarray(self.choice(y.copy(), mu.copy()), dtype=float)
        except (TypeError, ValueError) as error:
            raise LmselError(f"The loss function, of (y, prediction), failed: {error}") from error
        if losses.shape != y.shape:
            raise LmselError(
                f"The loss function must give one value for each row, not shape {losses.shape}. "
                "Leave out the mean: lmsel takes it."
            )
        return losses

    def totals(self, design: Design, coefficients: Floats, *, by_triangle: bool = False) -> Floats:
        """Give the weighted loss, summed over the design's rows, of each column of coefficients."""
        if by_triangle and self.is_least_squares:
            return design.triangle.squared_errors(coefficients)

        def of_block(block: Block) -> Floats:
            with np.errstate(invalid="ignore"):
                means = self.family.link.inverse(coefficients.T @ block.X.T + block.offset)
            if callable(self.choice):
                return np.array([self(block.y, mu) for mu in means]) @ block.weights
            return self(block.y, means) @ block.weights

        return design.total(of_block)


def mean_and_se(losses: Floats, weights: Floats) -> tuple[float, float]:
    """Give the weighted mean of independent losses, and its standard error."""
    n, total = len(losses), float(weights.sum())
    mean = float(weights @ losses) / total
    if n < 2 or not math.isfinite(mean):
        return mean, math.nan
    deviations = weights * (losses - mean)
    return mean, float(lengths(deviations[:, None])[0]) * math.sqrt(n / (n - 1)) / total
