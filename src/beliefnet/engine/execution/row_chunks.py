"""Distributes the rows of a batch over threads, in short tasks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from beliefnet.engine.backends.selection import get_backend
from beliefnet.utils.threads import get_cpu_count, run_in_threads
from beliefnet.utils.typing import FloatArray

_TASK_SECONDS = 2e-3
_SUM_TASK_SECONDS = 5e-3


def get_worker_count() -> int:
    """Return the number of threads that the current back end can use."""
    return get_cpu_count() if get_backend().costs.releases_gil else 1


def _split_rows(row_count: int, row_seconds: float, task_seconds: float, unit: int) -> list[range]:
    step = unit * math.ceil(task_seconds / max(row_seconds, 1e-8) / unit)
    return [range(row, min(row + step, row_count)) for row in range(0, row_count, step)]


def run_row_chunks(function: Callable[[range], object], row_count: int, row_seconds: float) -> None:
    """Call ``function`` on consecutive ranges that cover the rows."""
    run_in_threads(
        function, _split_rows(row_count, row_seconds, _TASK_SECONDS, 64), get_worker_count()
    )


def sum_row_chunks(
    function: Callable[[range], FloatArray], row_count: int, row_seconds: float
) -> FloatArray:
    """Sum ``function`` over such ranges, in an order that does not depend on the thread count."""
    chunks = _split_rows(row_count, max(row_seconds, 1e-7), _SUM_TASK_SECONDS, 16)
    worker_count = get_worker_count()
    results: dict[range, FloatArray] = {}
    total: Any = 0.0
    for start in range(0, len(chunks), 8 * worker_count):
        group = chunks[start : start + 8 * worker_count]
        run_in_threads(lambda rows: results.update({rows: function(rows)}), group, worker_count)
        total = sum(map(results.pop, group), total)
    return np.asarray(total)
