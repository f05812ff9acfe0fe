"""Let a function travel to workers before it has used its ``lazy import`` names.

Joblib and Dask send a script's function with its globals, where such a name is still a proxy.
"""

import copyreg
import operator
import types
from typing import Any


def _reduce(proxy: Any) -> tuple[Any, ...]:
    return operator.getitem, ([proxy.resolve()], 0)


copyreg.pickle(types.LazyImportType, _reduce)
