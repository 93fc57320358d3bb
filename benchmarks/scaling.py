"""The time for long chains, and the peak memory of queries on the standard networks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import beliefnet as bn
from benchmarks.harness import (
    find_standard_networks,
    format_seconds,
    get_peak_memory,
    run_isolated,
    sample_codes,
    time_call,
    to_evidence_sets,
)

_TRANSITION_MATRIX = np.array([[0.8, 0.2], [0.1, 0.9]])


def measure_chain_seconds(length, directory):
    """Return the seconds to load a chain, and to run its first query."""
    cpts = [bn.Table("X0", ["a", "b"], [0.4, 0.6])]
    cpts += [
        bn.Table(f"X{index}", ["a", "b"], _TRANSITION_MATRIX, f"X{index - 1}")
        for index in range(1, length)
    ]
    bn.save(bn.Network(cpts), directory / "chain.bif")
    load_seconds, net = time_call(bn.load, directory / "chain.bif")
    query_seconds, posterior = time_call(net.query, None, {f"X{length - 1}": "a"})
    np.testing.assert_allclose(posterior[f"X{length - 2}"].array, [0.8, 0.2])
    return load_seconds, query_seconds


def measure_peak_memory(path):
    net = bn.load(path)
    evidence_sets = [{}]
    for observed_fraction in (0.02, 0.2, 0.6):
        evidence_sets += to_evidence_sets(net, sample_codes(net, 4, observed_fraction))
    samples = to_evidence_sets(net, sample_codes(net, 4, 1))
    evidence_sets += [
        {name: sample[name] for name in net if not net.children(name)} for sample in samples
    ]
    for evidence in evidence_sets:
        net.query(evidence=evidence)
    return get_peak_memory()


def run_suite(options, report):
    report.print_row("chain", "load", "first answer")
    with TemporaryDirectory() as directory:
        measure_chain_seconds(10**4, Path(directory))
        times = {
            length: measure_chain_seconds(length, Path(directory)) for length in (10**4, 10**5)
        }
    for length, seconds in times.items():
        report.print_row(f"{length:,} variables", *map(format_seconds, seconds))
    report.check_target("ten times the length", sum(times[10**5]) / sum(times[10**4]), max_value=15)
    peak_bytes = {
        name: run_isolated(measure_peak_memory, path, timeout=600)
        for name, path in find_standard_networks(options).items()
    }
    worst = max(peak_bytes, key=peak_bytes.get)
    report.check_target(
        f"peak memory of a process, GB ({worst})", peak_bytes[worst] / 1e9, max_value=2
    )
