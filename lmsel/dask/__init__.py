"""The rows of a Dask frame. Nothing else in the package knows of Dask.

Each partition is read into ordinary rows in memory, so the statistics are the usual ones, summed.
Dask does the scheduling, and the recovery from lost workers. The rest of this folder loads, and
registers its kinds of table, rows and folds with the core, when a frame is first passed.
"""

from lmsel.design.building import READERS
from lmsel.formula.table import Table
lazy from lmsel.dask.building import read_partitions


def _read(data: object) -> Table | None:
    return read_partitions(data) if hasattr(type(data), "__dask_graph__") else None


READERS.append(_read)
