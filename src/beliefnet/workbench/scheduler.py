"""Runs tasks on worker threads, in a multilevel queue so that cheap tasks never wait for long."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypedDict, TypeVar

from anyio import move_on_after
from starlette.exceptions import HTTPException

from beliefnet.engine import Limits
from beliefnet.errors import TooLargeError
from beliefnet.utils.formatting import format_duration
from beliefnet.utils.threads import raise_if_cancelled, use_cancellation_check

T = TypeVar("T")

_FIRST_TIME_SLICE_SECONDS, _FAST_TIMEOUT_SECONDS = 0.05, 0.5
_FAST_MEMORY_FRACTION = 0.25
_MAX_QUEUE_LENGTH = 256
_IDLE_TIMEOUT_SECONDS = 30
_GRACE_SECONDS = 1.0
"""Added to a request's deadline, so that a search that uses its whole limit returns its result."""


class QueryLimits(TypedDict):
    """The keyword arguments that limit the time and memory of a query."""

    seconds: float
    memory: float


class _TaskCancelled(BaseException):
    """Unwinds a task. It is not an Exception, so that no fallback in the task catches it."""


class _TaskQueue:
    """A pool of daemon threads; those of the standard pools would delay the process's exit."""

    def __init__(self, worker_count: int) -> None:
        self._jobs = SimpleQueue[Callable[[], None]]()
        self._worker_slots = threading.Semaphore(worker_count)

    def _run_worker(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_TIMEOUT_SECONDS)()
            except Empty:
                self._worker_slots.release()
                # A job may have arrived while this worker still held its slot.
                if self._jobs.empty() or not self._worker_slots.acquire(blocking=False):
                    return

    async def run_task(self, task: Callable[[], T], cpu_seconds: float = math.inf) -> T:
        """Run ``task`` until the caller is cancelled, or a thread of it uses ``cpu_seconds``."""
        if self._jobs.qsize() >= _MAX_QUEUE_LENGTH:
            raise HTTPException(
                429, f"The queue is full ({_MAX_QUEUE_LENGTH} requests). Retry later."
            )
        future = Future[T]()
        start_by_thread: dict[int, float] = {}

        def check_cancellation() -> None:
            now = time.thread_time()
            start = start_by_thread.setdefault(threading.get_ident(), now)
            if future.cancelled() or now - start > cpu_seconds:
                raise _TaskCancelled

        def run_job() -> None:
            with suppress(InvalidStateError):
                try:
                    with use_cancellation_check(check_cancellation):
                        raise_if_cancelled()
                        future.set_result(task())
                except BaseException as error:
                    future.set_exception(error)

        self._jobs.put(partial(copy_context().run, run_job))
        if self._worker_slots.acquire(blocking=False):
            threading.Thread(target=self._run_worker, daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        finally:
            future.cancel()


class Scheduler:
    """Two queues with reduced limits and a time slice, and a slow queue with the full limits."""

    def __init__(self, seconds: float, memory: float | str) -> None:
        limits = Limits.from_options(seconds, memory)
        self.limits = QueryLimits(seconds=limits.seconds, memory=limits.get_memory_limit(0))
        self.reduced_limits = QueryLimits(
            seconds=min(limits.seconds, _FAST_TIMEOUT_SECONDS),
            memory=self.limits["memory"] * _FAST_MEMORY_FRACTION,
        )
        self._first_queue, self._fast_queue, self._slow_queue = map(_TaskQueue, (4, 2, 2))

    async def run_query(self, query: Callable[[QueryLimits], T]) -> T:
        """Run ``query`` in each queue in turn until it completes, or the time limit passes.

        Time slices are in CPU time, so the load of other requests does not demote a cheap query.
        """
        seconds, start = self.limits["seconds"], time.monotonic()

        def run_reduced_query() -> T:
            return query(self.reduced_limits)

        def run_full_query() -> T:
            remaining_seconds = seconds - math.floor(time.monotonic() - start)
            query_seconds = max(remaining_seconds, self.reduced_limits["seconds"])
            return query({**self.limits, "seconds": query_seconds})

        with move_on_after(seconds + _GRACE_SECONDS):
            with suppress(TooLargeError, _TaskCancelled):
                with suppress(_TaskCancelled):
                    return await self._first_queue.run_task(
                        run_reduced_query, _FIRST_TIME_SLICE_SECONDS
                    )
                return await self._fast_queue.run_task(run_reduced_query, _FAST_TIMEOUT_SECONDS)
            return await self.run_slow_task(run_full_query)
        raise TooLargeError(
            f"The request timed out: the time limit is {format_duration(seconds)}, including the"
            " time in the queue. Send a smaller request, or raise the server's seconds= or"
            " --seconds."
        )

    async def run_fast_task(self, task: Callable[[], T]) -> T:
        return await self._fast_queue.run_task(task)

    async def run_slow_task(self, task: Callable[[], T]) -> T:
        return await self._slow_queue.run_task(task)
