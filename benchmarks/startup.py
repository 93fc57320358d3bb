"""Process run times: a small query with an empty kernel cache, and ``beliefnet compile``."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import find_standard_networks, format_seconds, time_call

_SMALL_NETWORKS = ("asia", "child", "alarm", "insurance", "hailfinder", "win95pts", "hepar2")
_REPEAT_COUNT = 9


def measure_process_seconds(command, cache_directory, **variables):
    environment = {**os.environ, **variables, "BELIEFNET_CACHE_DIR": str(cache_directory)}
    run_command = partial(subprocess.run, check=True, env=environment, stdout=subprocess.DEVNULL)
    return time_call(run_command, command)[0]


def run_suite(options, report):
    executable, paths = Path(sys.executable).with_name("beliefnet"), find_standard_networks(options)
    queries = {"burglary": ["burglary", "-e", "JohnCalls=true"]}
    queries |= {name: [paths[name]] for name in _SMALL_NETWORKS if name in paths}
    if "hepar2" in paths:
        findings = ["-e", "jaundice=present", "-e", "alcoholism=present"]
        queries["hepar2, one target"] = [paths["hepar2"], "Cirrhosis", *findings]
    report.print_row("network", "query", "import numpy", "ratio")
    ratios = []
    for name, arguments in queries.items():
        commands = [executable, "query", *arguments], [sys.executable, "-c", "import numpy"]
        times = []
        for _ in range(_REPEAT_COUNT):
            with TemporaryDirectory() as cache_directory:
                times.append(
                    [measure_process_seconds(command, cache_directory) for command in commands]
                )
        seconds, import_seconds = np.median(times, axis=0)
        ratios.append(seconds / import_seconds)
        report.print_row(
            name, format_seconds(seconds), format_seconds(import_seconds), f"{ratios[-1]:.2f}"
        )
    report.check_target("a small query against importing NumPy, worst", max(ratios), max_value=4)
    with TemporaryDirectory() as cache_directory:
        # Naming the default optimization level changes the key, so no precompiled kernel is found.
        seconds = measure_process_seconds([executable, "compile"], cache_directory, NUMBA_OPT="3")
    report.print_row("compiling every kernel", format_seconds(seconds))
