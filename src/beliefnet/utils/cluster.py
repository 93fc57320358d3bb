"""One interface for running tasks in this process or on the workers of a Dask cluster.

Every task is a pure function of data that the scheduler can recompute, so a failed worker costs
only time. Results are returned in submission order, so sums do not depend on completion order.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from beliefnet.errors import InputError

R = TypeVar("R")

_CONNECT_TIMEOUT_SECONDS = 10


def is_dask_frame(data: object) -> bool:
    dask_dataframe = sys.modules.get("dask.dataframe")
    return dask_dataframe is not None and isinstance(data, dask_dataframe.DataFrame)


class Cluster:
    """The workers of a Dask ``client``, or Dask's default scheduler if ``client`` is None."""

    def __init__(self, client: Any = None) -> None:
        self.client = client

    @property
    def thread_count(self) -> int:
        """The number of tasks that can run concurrently."""
        return max(1, sum(self.client.nthreads().values())) if self.client else 1

    def submit_tasks(
        self, function: Callable[..., Any], items: Iterable[Any], *shared_args: Any
    ) -> list[Any]:
        """Submit ``function(item, *shared_args)`` for each item; results stay on the workers.

        Return a handle for each result, usable as an item or in ``shared_args`` in later calls.
        """
        from dask import delayed, persist
        from dask.delayed import Delayed

        def to_handle(value: Any) -> Any:
            return value if isinstance(value, Delayed) else delayed(_OpaqueValue(value).get_value)()

        shared_handles = list(map(to_handle, shared_args))
        tasks = [delayed(function)(to_handle(item), *shared_handles) for item in items]
        return list(self.client.persist(tasks) if self.client else persist(*tasks))

    def scatter(self, value: Any) -> Any:
        """Send a large value to the workers for use in several calls, and return its handle."""
        return self.submit_tasks(_return_argument, [value])[0]

    def map(self, function: Callable[..., R], items: Iterable[Any], *shared_args: Any) -> list[R]:
        """Return ``function(item, *shared_args)`` for each item. Arguments may be handles."""
        return self.gather(self.submit_tasks(function, items, *shared_args))

    def gather(self, handles: Sequence[Any]) -> list[Any]:
        """Wait for the tasks of ``handles``, and return their results."""
        from dask import compute

        return list(compute(*handles, scheduler=self.client))


class LocalCluster(Cluster):
    """Runs tasks sequentially in this process. A handle is the value itself."""

    def submit_tasks(
        self, function: Callable[..., Any], items: Iterable[Any], *shared_args: Any
    ) -> list[Any]:
        return [function(item, *shared_args) for item in items]

    def gather(self, handles: Sequence[Any]) -> list[Any]:
        return list(handles)


class _OpaqueValue:
    """Prevents Dask from traversing a value, in which it would interpret tuples as tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def get_value(self) -> Any:
        return self._value


def _return_argument(value: R) -> R:
    return value


@contextmanager
def connect_cluster(client: Any, data: object = None) -> Iterator[Cluster | None]:
    """Yield the cluster of a Dask client, a scheduler address or a Dask frame; otherwise None."""
    if isinstance(client, Cluster) or (client is None and not is_dask_frame(data)):
        yield client
        return
    if client is None:
        yield Cluster()
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster requires Dask: pip install 'beliefnet[dask]'") from None
    if isinstance(client, Client):
        yield Cluster(client)
        return
    if not isinstance(client, str):
        raise InputError(f"client must be a Dask Client or a scheduler address, got {client!r}")
    try:
        new_client = Client(client, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot connect to a Dask scheduler at {client}: {error}") from None
    with new_client:
        yield Cluster(new_client)
