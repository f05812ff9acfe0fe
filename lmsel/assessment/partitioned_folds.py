"""The schemes of cross-validation that a Dask frame allows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lmsel.assessment.folds import Folds
from lmsel.errors import LmselError, check_count
from lmsel.formula.design import Design
from lmsel.numerics.seeds import Seed, generator
lazy from lmsel.formula.partitioned.folds import Pair, check_fold_count, fold_designs


def read_folds(design: Design, **options: Any) -> Folds | PartitionedFolds:
    """Read the options of `Folds.of` for a design of either kind."""
    return (PartitionedFolds if design.out_of_core else Folds).of(design, **options)


@dataclass(frozen=True)
class PartitionedFolds:
    """Folds by a column, or else `K` random ones for each seed. It suits any sample of the rows."""

    column: str | None
    K: int = 0
    seeds: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        design: Design,
        *,
        K: int | None = None,
        folds: Any = None,
        groups: Any = None,
        stratify: Any = None,
        repeats: int = 1,
        seed: Seed = None,
    ) -> PartitionedFolds:
        repeats = check_count("repeats", repeats)
        if groups is not None or not (stratify is None or stratify is False):
            raise LmselError(
                "groups and stratify need the rows in memory. With a Dask frame, name a column "
                "or an expression as the folds, as in folds='customer %% 10'."
            )
        if folds is not None:
            if repeats > 1:
                raise LmselError("folds fixes the splits, so repeats cannot apply.")
            if not isinstance(folds, str):
                raise LmselError(
                    "With a Dask frame, folds must be a column's name or an expression, not a "
                    f"{type(folds).__name__}. Add the labels as a column, with frame.assign(...)."
                )
            return cls(folds)
        if K is None:
            raise LmselError(
                "Rows of a Dask frame cannot be left out one at a time. Give K, such as K=10; for "
                "least squares there is also LOOCV(fit)."
            )
        K = check_count("K", K, least=2)
        check_fold_count(K * repeats)
        if design.nobs < K:
            raise LmselError(f"K = {K} is more than the {design.nobs:,} rows in use.")
        return cls(None, K, tuple(generator(seed).integers(2**63, size=repeats).tolist()))

    def designs(self, design: Design, *, by_span: bool) -> list[list[Pair]]:
        """Give each repeat's training and test designs. Asking again reads no rows."""
        return fold_designs(design, self.column, self.K, self.seeds, by_span=by_span)

    @staticmethod
    def lacking(pairs: Iterable[Pair]) -> dict[tuple[str, str], None]:
        """Give the factors' levels that a test set holds and its training set does not."""
        return {
            (text, level): None
            for train, test in pairs
            for text in train.factors
            for level in test.sample.counts.levels[text]
            if level not in train.sample.counts.levels[text]
        }
