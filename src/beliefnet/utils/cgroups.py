"""The memory limits and CPU quotas of this process's Linux control groups, versions 1 and 2.

Containers and job schedulers set them on the process's own group or on any of its ancestors.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress

_PROCESS_DIRECTORY = "/proc/self"
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.high", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
"""The file of a limit, the file of the usage, and the key of the reclaimable usage."""


def read_available_memory() -> float:
    """Return the bytes that every memory limit still allows, or inf if there is no limit."""
    available_bytes = math.inf
    for directory in _iterate_group_directories("memory"):
        for limit_file, usage_file, cache_key in _MEMORY_FILES:
            with suppress(ValueError):  # a file is absent, or the limit is "max"
                limit, usage = map(int, _read_fields(directory, limit_file, usage_file))
                fields = _read_fields(directory, "memory.stat")
                cache_bytes = int(fields[fields.index(cache_key) + 1]) if cache_key in fields else 0
                available_bytes = min(available_bytes, limit - usage + cache_bytes)
    return available_bytes


def read_cpu_quota() -> float:
    """Return the smallest quota as a number of CPUs, or inf if there is no quota."""
    cpu_quota = math.inf
    for directory in _iterate_group_directories("cpu"):
        with suppress(ValueError):  # the files are absent, or the quota is "max"
            fields = _read_fields(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            quota, period = map(int, fields)
            if quota > 0:
                cpu_quota = min(cpu_quota, quota / period)
    return cpu_quota


def _iterate_group_directories(controller: str) -> Iterator[str]:
    """Yield the directories of the process's group and of its visible ancestors."""
    group_by_filesystem = {}
    for line in _read_text(_PROCESS_DIRECTORY, "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group_by_filesystem["cgroup" if controllers else "cgroup2"] = group
    for line in _read_text(_PROCESS_DIRECTORY, "mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        _, _, _, mount_root, mount_point, *_, filesystem, _, options = line.split(" ")
        has_controller = filesystem == "cgroup2" or controller in options.split(",")
        if has_controller and filesystem in group_by_filesystem:
            # A container may mount only a subtree of the hierarchy.
            names = os.path.relpath(group_by_filesystem[filesystem], mount_root).split(os.sep)
            yield mount_point
            if names[0] not in (os.curdir, os.pardir):
                for depth in range(len(names)):
                    yield os.path.join(mount_point, *names[: depth + 1])


def _read_fields(directory: str, *file_names: str) -> list[str]:
    return [field for name in file_names for field in _read_text(directory, name).split()]


def _read_text(directory: str, file_name: str) -> str:
    """Return the content of a file, or an empty string if it cannot be read."""
    with suppress(OSError), open(os.path.join(directory, file_name), "rb") as file:
        return os.fsdecode(file.read())
    return ""
