"""A Dask frame as a table, and passes over its partitions."""

import io
import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from lmsel.errors import LmselError
from lmsel.formula.table import Table
from lmsel.numerics.blocks import add, add_all
from lmsel.numerics.threads import serial_blas

_FAN_IN = 8
_NO_JOINING = {"optimization.tune.active": False}


def refuse_to_collect(*_: Any, **__: Any) -> NoReturn:
    """Stand in for whatever would bring all the rows into this process."""
    raise LmselError(
        "This needs all the rows in memory, and a Dask frame is never collected. Use a fit to a "
        "part that fits, such as update(fit, data=frame.sample(frac=0.01).compute())."
    )


class Partition:
    """Some rows, in memory. The requests of one pass share what they work out from them."""

    def __init__(self, frame: pd.DataFrame, number: int = 0) -> None:
        self.table, self.number = Table(frame), number
        self._shared: dict[Hashable, Any] = {}

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = compute()
        result: T = self._shared[key]
        return result


class Request(NamedTuple):
    """A statistic of a partition, to be summed over them all. It may give None to abstain."""

    table: PartitionedTable
    columns: Collection[str]
    statistic: Callable[[Partition], Any]


class PartitionedTable(Table):
    """A table that knows its columns' names, and whose rows are reached only by passes."""

    frame = size = property(refuse_to_collect)
    raw = aligned = row_name = refuse_to_collect

    def __init__(self, data: Any) -> None:
        if not isinstance(data, dd.DataFrame):
            raise LmselError(f"The data must be a Dask DataFrame, not a {type(data).__name__}.")
        self.source: Any = data.copy()
        self.key: str = data._name  # equal for equal frames
        self.blank = Table(data._meta)
        self.names = self.blank.names

    def __contains__(self, name: str) -> bool:
        return name in self.blank

    def __getitem__(self, name: str) -> NoReturn:
        refuse_to_collect()

    def lazily(
        self, columns: Collection[str], function: Callable[[Partition], Any], meta: Any
    ) -> Any:
        """Give the Dask series or frame of a function of each partition's `columns`."""
        # Dask drops a selection that is in the file's order. It then reads the frame's own columns
        # apart, in other partitions, and cannot combine them with the result.
        labels = [label for label in self.source.columns[::-1] if str(label) in columns]
        # As bytes, the function is neither searched for collections nor hashed piece by piece.
        pickled = io.BytesIO()
        _RowlessPickler(pickled).dump((function, np.geterr()))
        return self.source[list(dict.fromkeys(labels))].map_partitions(
            _visit, pickled.getvalue(), meta=meta, enforce_metadata=False
        )


class _RowlessPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves the frame behind when a statistic refers to a fit, which would else take it along."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, PartitionedTable):
            return object.__new__, (PartitionedTable,)
        return super().reducer_override(value)


def _visit(frame: pd.DataFrame, pickled: bytes, partition_info: Any = None) -> Any:
    function, error_state = pickle.loads(pickled)
    with serial_blas, np.errstate(**error_state):
        return function(Partition(frame, partition_info["number"]))


def numbered_partitions(collection: Any) -> list[Any]:
    """Give the delayed partitions, whose numbers do not depend on the columns that are read."""
    with dask.config.set(_NO_JOINING):
        return list(collection.to_delayed())


def with_fixed_partitions(collection: Any) -> Any:
    """Give the same series or frame, in partitions that no later optimisation can change."""
    with dask.config.set(_NO_JOINING):
        plan = collection.optimize()  # after a set_index, this can move the divisions
    divisions = plan.divisions if plan.known_divisions else None
    return dd.from_delayed(plan.to_delayed(optimize_graph=False), collection._meta, divisions)


def run_pass(requests: Sequence[Request]) -> list[Any]:
    """Read each frame once. Give each request's sum, or the `LmselError` that it met first."""
    by_frame = defaultdict(list)
    for request in requests:
        by_frame[request.table.key].append(request)
    answers = {key: iter(_sum_over(same[0].table, same)) for key, same in by_frame.items()}
    return [next(answers[request.table.key]) for request in requests]


def _sum_over(table: PartitionedTable, requests: Sequence[Request]) -> list[Any]:
    statistics = [request.statistic for request in requests]
    columns = {column for request in requests for column in request.columns}
    parts = numbered_partitions(
        table.lazily(
            columns, lambda part: [_attempt(each, part) for each in statistics], (None, object)
        )
    )
    # A fixed tree makes the rounding independent of which worker ran what, and when.
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [delayed(_merge)(*parts[start : start + _FAN_IN]) for start in starts]
    return list(parts[0].compute())


def _attempt(statistic: Callable[[Partition], Any], partition: Partition) -> Any:
    try:
        return statistic(partition)
    except LmselError as error:
        return LmselError(str(error))


def _merge(*results: list[Any]) -> list[Any]:
    with serial_blas, np.errstate(all="ignore"):
        return [_sum(parts) for parts in zip(*results, strict=True)]


def _sum(parts: Sequence[Any]) -> Any:
    errors = [part for part in parts if isinstance(part, LmselError)]
    found = [part for part in parts if part is not None]
    return errors[0] if errors else add_all(found) if found else None


class ByKey[T](dict[Any, T]):
    """Statistics that add up key by key."""

    def __add__(self, other: ByKey[T]) -> ByKey[T]:
        shared = {key: add(self[key], other[key]) for key in self.keys() & other.keys()}
        return ByKey({**self, **other, **shared})
