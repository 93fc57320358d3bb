"""Memory limits and CPU quotas, read from fake /proc and cgroup directory trees."""

import math
import os

import pytest

from beliefnet.utils import cgroups, threads
from beliefnet.utils.memory import get_available_memory

V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def create_tree(tmp_path, monkeypatch):
    """Yield a function of the lines of /proc/self/cgroup, the mounts, and the groups' files."""

    def write_files(memberships, mounts, files):
        mount_lines = ["20 1 8:1 / / rw - ext4 /dev/sda1 rw"] + [
            f"30 20 0:26 {root} {tmp_path / name} rw shared:4 - {filesystem} cgroup rw,{options}"
            for name, (root, filesystem, options) in mounts.items()
        ]
        files = files | {"cgroup": "\n".join(memberships), "mountinfo": "\n".join(mount_lines)}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    threads._get_cpu_quota.cache_clear()
    yield write_files
    threads._get_cpu_quota.cache_clear()


@pytest.mark.parametrize("limit_file", ["memory.max", "memory.high"])
@pytest.mark.parametrize("group", ["v2", "v2/slurm", "v2/slurm/job", "v2/slurm/job/step"])
def test_version_2_limits_apply_at_every_depth(create_tree, group, limit_file):
    files = {
        "v2/slurm/job/step/memory.max": "max",
        "v2/slurm/job/step/memory.current": 10,
        "v2/slurm/job/step/cpu.max": "max 100000",
        "v2/slurm/other_job/memory.max": 1,
        "v2/slurm/other_job/memory.current": 0,
        f"{group}/{limit_file}": 5000,
        f"{group}/memory.current": 3000,
        f"{group}/memory.stat": "anon 2500\ninactive_file 500",
        f"{group}/cpu.max": "250000 100000",
    }
    create_tree(["0::/slurm/job/step"], {"v2": ("/", "cgroup2", "nsdelegate")}, files)
    assert (get_available_memory(), threads.get_cpu_count()) == (2500, 3)


@pytest.mark.parametrize(("mount_root", "job"), [("/", "pod/job"), ("/pod", "job")])
def test_version_1_uses_the_tightest_ancestor_of_each_controller(create_tree, mount_root, job):
    files = {
        f"memory/{job}/memory.limit_in_bytes": 9000,
        f"memory/{job}/memory.usage_in_bytes": 8000,
        f"memory/{job}/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
        f"memory/{job}/step/memory.limit_in_bytes": 4000,
        f"memory/{job}/step/memory.usage_in_bytes": 1000,
        "memory/memory.limit_in_bytes": V1_UNLIMITED,
        "memory/memory.usage_in_bytes": 8000,
        f"cpu/{job}/cpu.cfs_quota_us": 50000,
        f"cpu/{job}/cpu.cfs_period_us": 100000,
        f"cpu/{job}/task/cpu.cfs_quota_us": -1,
        f"cpu/{job}/task/cpu.cfs_period_us": 100000,
    }
    mounts = {
        "memory": (mount_root, "cgroup", "memory"),
        "cpu": (mount_root, "cgroup", "cpu,cpuacct"),
        "unified": ("/", "cgroup2", "nsdelegate"),
    }
    memberships = ["4:memory:/pod/job/step", "3:cpu,cpuacct:/pod/job/task", "2:cpuset:/", "0::/"]
    create_tree(memberships, mounts, files)
    assert (get_available_memory(), threads.get_cpu_count()) == (1200, 1)


def test_system_without_cgroups_has_no_limits(create_tree):
    assert (cgroups.read_available_memory(), threads.get_cpu_count()) == (math.inf, 64)
