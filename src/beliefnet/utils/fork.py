"""Detects a forked process in which Polars would deadlock.

``fork`` copies Polars' thread pools without their threads, and Polars cannot restart them.
"""

import os
import re
import sys

from beliefnet.errors import BeliefNetError

_POOL_THREAD_PATTERN = rb"polars-\d|async-executor|tokio-"
"""Excludes the cleanup thread that starts on import, on which no computation waits."""

_FORKED_WITHOUT_EXEC_FLAG = 0x40
"""PF_FORKNOEXEC, in the flags of /proc/PID/stat."""


class _ForkState:
    has_pools_at_fork = False
    has_inherited_pools = False


def raise_if_polars_forked() -> None:
    """Raise if Polars' threads were lost in a fork. Call this before a computation in Polars."""
    if _ForkState.has_inherited_pools:
        raise BeliefNetError(
            "Tables cannot be processed in a process that was forked after its parent used Polars,"
            " because Polars would deadlock. Start worker processes with the spawn method:"
            ' multiprocessing.get_context("spawn").'
        )


def install_fork_hooks() -> None:
    """Track later forks, and detect one that preceded the import of this package."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_record_pools, after_in_child=_inherit_pools)
    if "polars" in sys.modules and (fields := _read_file("/proc/self/stat").rpartition(b")")[2]):
        _ForkState.has_inherited_pools = (
            bool(int(fields.split()[6]) & _FORKED_WITHOUT_EXEC_FLAG)
            and _has_polars_threads(os.getppid())
            and not _has_polars_threads(os.getpid())
        )


def _record_pools() -> None:
    _ForkState.has_pools_at_fork = "polars" in sys.modules and _has_polars_threads(os.getpid())


def _inherit_pools() -> None:
    _ForkState.has_inherited_pools |= _ForkState.has_pools_at_fork


def _has_polars_threads(process_id: int) -> bool:
    """Return whether the process has pool threads of Polars; True if that is unknown."""
    directory = f"/proc/{process_id}/task"
    try:
        names = [_read_file(f"{directory}/{thread}/comm") for thread in os.listdir(directory)]
    except OSError:
        return True
    return any(re.match(_POOL_THREAD_PATTERN, name) for name in names)


def _read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
