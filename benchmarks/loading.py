"""The time to load a BIF file, and to get its first query result, in a warm process."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyagrum

import beliefnet as bn
from beliefnet.engine import clear_plan_cache
from benchmarks.harness import (
    decompress_file,
    find_standard_networks,
    flatten_posterior,
    format_seconds,
    load_kernels,
    sample_codes,
    time_call,
    to_evidence_sets,
)
from benchmarks.peers import create_agrum_engine

_REPEAT_COUNT = 5


def measure_beliefnet(path, evidence):
    """Return the seconds to load, the seconds until the first result, and the marginals."""
    clear_plan_cache()
    load_seconds, net = time_call(bn.load, path)
    query_seconds, posterior = time_call(lambda: net.query(evidence=evidence))
    return load_seconds, load_seconds + query_seconds, flatten_posterior(posterior)


def measure_agrum(path, evidence, targets):
    load_seconds, model = time_call(pyagrum.loadBN, str(path))
    setup_seconds, (run_query, flatten_result) = time_call(create_agrum_engine, model, targets)
    query_seconds, result = time_call(run_query, evidence)
    return load_seconds, load_seconds + setup_seconds + query_seconds, flatten_result(result)


def run_suite(options, report):
    pyagrum.setNumberOfThreads(1)
    load_kernels()
    report.print_row("network", "load", "pyAgrum", "first answer", "pyAgrum", "speed-up")
    total_speedups, load_speedups = {}, {}
    for name, compressed_path in find_standard_networks(options).items():
        with TemporaryDirectory() as directory:
            path = decompress_file(compressed_path, Path(directory))
            net, file_size, times = bn.load(path), path.stat().st_size, []
            try:
                pyagrum.loadBN(str(path))
            except pyagrum.GumException:
                report.print_row(name, "", "cannot read it")
                continue
            for evidence in to_evidence_sets(
                net, sample_codes(net, _REPEAT_COUNT, options.observed)
            ):
                *seconds, actual = measure_beliefnet(path, evidence)
                *peer_seconds, expected = measure_agrum(path, evidence, net.variables)
                # pyAgrum's reader rounds to single precision.
                np.testing.assert_allclose(actual, expected, atol=1e-4)
                times.append([seconds[0], peer_seconds[0], seconds[1], peer_seconds[1]])
        medians = np.median(times, axis=0)
        total_speedups[name] = medians[3] / medians[2]
        load_speedups |= {name: medians[1] / medians[0]} if file_size > 1e6 else {}
        report.print_row(name, *map(format_seconds, medians), f"{total_speedups[name]:.1f}x")
    report.check_speedups("file to first answer", total_speedups, min_mean=1)
    report.check_speedups("loading files over 1 MB", load_speedups, min_speedup=2)
