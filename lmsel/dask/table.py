"""A Dask frame as a table, and passes over its partitions."""

import functools
import io
import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import cloudpickle  # type: ignore[import-untyped]
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from dask.tokenize import tokenize

from lmsel.dask.checksums import ROW_ORDER, checksums, refuse_change
from lmsel.errors import LmselError, NotInMemory
from lmsel.formula.expressions import Env
from lmsel.formula.table import Table
from lmsel.numerics.blocks import add, add_all
from lmsel.numerics.threads import serial_blas

_FAN_IN = 8


def refuse_to_collect(*_: Any, **__: Any) -> NoReturn:
    """Stand in for whatever would bring all the rows into this process."""
    raise NotInMemory(
        "This needs all the rows in memory, and a Dask frame is never collected. Use a part that "
        "fits, such as frame.sample(frac=0.01).compute(); update(fit, data=...) fits to it."
    )


class Partition:
    """Some rows, in memory. The requests of one pass share what they work out from them."""

    def __init__(self, frame: pd.DataFrame, number: int = 0) -> None:
        self.table, self.number = Table(frame, borrowed=True), number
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

    frame = index = size = property(refuse_to_collect)
    raw = aligned = row_name = refuse_to_collect

    def __init__(self, data: Any) -> None:
        if not isinstance(data, dd.DataFrame):
            raise LmselError(f"The data must be a Dask DataFrame, not a {type(data).__name__}.")
        self.source: Any = data.copy()
        self.key: str = tokenize(data)  # equal for equal frames
        self.blank = Table(_blank(data))
        self.names = self.blank.names
        self.checksums: dict[str, int] = {}  # of each column, when it was first read

    def __contains__(self, name: str) -> bool:
        return name in self.blank

    def __getitem__(self, name: str) -> NoReturn:
        refuse_to_collect()

    def checked_with(self, columns: Collection[str]) -> list[str]:
        """Give the columns whose checksums a pass takes. Every pass starts with the same one."""
        names = [name for name in (*self.names, ROW_ORDER) if name in columns]
        # Real numbers tell the rows apart best.
        names.sort(key=lambda name: name == ROW_ORDER or self.blank.raw(name).dtype.kind != "f")
        return list(dict.fromkeys([*list(self.checksums)[:1], *names])) or [ROW_ORDER]

    def lazily(
        self, columns: Collection[str], function: Callable[[Partition], Any], meta: Any
    ) -> Any:
        """Give the Dask series or frame of a function of each partition's `columns`.

        If passes have read the frame, computing it starts with one that looks for changes. The
        result's own partitions cannot be checked, as Dask redraws them to suit each computation.
        """
        if not self.checksums:
            return self._map(columns, function, meta)
        names = self.checked_with(columns)
        sums = self.summed(names, [functools.partial(_checksums, names)])
        check = delayed(_compare)(dict(self.checksums), names, sums[0])
        if ROW_ORDER not in columns:
            return self._map(columns, function, meta, check)
        # Random folds go by the partitions' numbers, and Dask joins files if few columns are read.
        if self.source.known_divisions:
            return self._in_fixed_partitions(self._map(columns, function, meta, check))
        whole = self._map(self.names, function, meta, check)
        if whole.optimize().npartitions != whole.npartitions:
            raise LmselError(
                "Dask regroups this frame's files, so the results of random folds would not line "
                "up with its rows. Give folds as a column, or fit to the files with all their "
                "columns (only those in use are read) or after set_index."
            )
        return whole

    def _in_fixed_partitions(self, result: Any) -> Any:
        """Give a lazy result in the partitions of the passes, which Dask can then not redraw."""
        parts = _planned(result).to_delayed(optimize_graph=False)
        # After a set_index, the divisions that Dask states need not be these partitions'.
        [ranges] = self.summed([], [_index_range]).compute()
        divisions = (*(first for _, first, _ in ranges), ranges[-1][2])
        parts = [parts[number] for number, _, _ in ranges]
        return dd.from_delayed(parts, _blank(result), divisions)

    def summed(
        self, columns: Collection[str], statistics: Sequence[Callable[[Partition], Any]]
    ) -> Any:
        """Give the delayed sums of some statistics over the partitions."""
        visits = self._map(
            columns, lambda part: [_attempt(each, part) for each in statistics], (None, object)
        )
        parts = _planned(visits).to_delayed(optimize_graph=False)
        # A fixed tree makes the rounding independent of which worker ran what, and when.
        while len(parts) > 1:
            parts = [
                delayed(_merge)(*some) for some in itertools.batched(parts, _FAN_IN, strict=False)
            ]
        return parts[0]

    def _map(
        self,
        columns: Collection[str],
        function: Callable[[Partition], Any],
        meta: Any,
        after: Any = None,
    ) -> Any:
        # Dask drops a selection that is in the file's order. It then reads the frame's own columns
        # apart, in other partitions, and cannot combine them with the result.
        labels = [label for label in self.source.columns[::-1] if str(label) in columns]
        selected = self.source[list(dict.fromkeys(labels))]
        try:
            selected.simplify()
        except KeyError, ValueError:  # Dask fails to move most selections past a categorize()
            selected = self.source
        # As bytes, the function is neither searched for collections nor hashed piece by piece.
        pickled = io.BytesIO()
        _RowlessPickler(pickled).dump((function, np.geterr()))
        return selected.map_partitions(
            _visit, pickled.getvalue(), after, meta=meta, enforce_metadata=False
        )


class _RowlessPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves the frame behind when a statistic refers to a fit, which would else take it along."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, PartitionedTable):
            return object.__new__, (PartitionedTable,)
        if isinstance(value, Env):  # what it is used for may be known only on the partitions
            return Env, (dict(value),)
        return super().reducer_override(value)


def _visit(frame: pd.DataFrame, pickled: bytes, _after: Any, partition_info: Any = None) -> Any:
    function, error_state = pickle.loads(pickled)
    with serial_blas, np.errstate(**error_state):
        return function(Partition(frame, partition_info["number"]))


def _blank(collection: Any) -> Any:
    return dd.dispatch.make_meta(collection)  # type: ignore[no-untyped-call]


def _index_range(partition: Partition) -> list[tuple[int, Any, Any]]:
    index = partition.table.frame.index
    return [(partition.number, index.min(), index.max())] if len(index) else []


def _planned(collection: Any) -> Any:
    """Optimise, but join no files: a partition's number must not depend on the columns read."""
    return type(collection)(collection.expr.simplify().lower_completely().simplify().fuse())


def run_pass(requests: Sequence[Request]) -> list[Any]:
    """Read each frame once. Give each request's sum, or the `LmselError` that it met first."""
    by_frame = defaultdict(list)
    for request in requests:
        by_frame[request.table.key].append(request)
    answers = {key: iter(_sum_over(same[0].table, same)) for key, same in by_frame.items()}
    return [next(answers[request.table.key]) for request in requests]


def _sum_over(table: PartitionedTable, requests: Sequence[Request]) -> list[Any]:
    columns = {column for request in requests for column in request.columns}
    # Each fit has a table of its own, which remembers the frame as that fit saw it.
    checked = {request.table: request.table.checked_with(columns) for request in requests}
    statistics = [functools.partial(_checksums, names) for names in checked.values()]
    sums: list[Any] = table.summed(
        columns.union(*checked.values()), [*statistics, *(each.statistic for each in requests)]
    ).compute()
    for (each, names), found in zip(checked.items(), sums, strict=False):
        _compare(each.checksums, names, found)
    return sums[len(checked) :]


def _checksums(names: list[str], partition: Partition) -> Any:
    return partition.shared(tuple(names), lambda: checksums(partition.table, names))


def _compare(known: dict[str, int], names: list[str], found: Any) -> None:
    """Refuse checksums that differ from the `known` ones, and remember any others."""
    if isinstance(found, LmselError):
        raise found
    for name, checksum in zip(names, found.tolist(), strict=True):
        if known.setdefault(name, checksum) != checksum:
            raise refuse_change(name)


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
