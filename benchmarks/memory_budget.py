"""Queries with every leaf observed, under decreasing memory budgets."""

from pathlib import Path

import numpy as np

import beliefnet as bn
from benchmarks.harness import (
    flatten_posterior,
    format_seconds,
    get_peak_memory,
    load_kernels,
    run_isolated,
    sample_codes,
    time_call,
    to_evidence_sets,
)

_BUDGETS = (8e9, 64e6, 16e6, 4e6, 1e6)
_MAX_EXCESS_BYTES = 32e6


def measure_query(path, budget):
    """Return the seconds, the increase in the process's peak memory, and the marginals."""
    load_kernels()
    net = bn.load(path)
    (sample,) = to_evidence_sets(net, sample_codes(net, 1, 1))
    evidence = {name: state for name, state in sample.items() if not net.children(name)}
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak RSS.
    baseline_bytes = get_peak_memory()
    seconds, posterior = time_call(lambda: net.query(evidence=evidence, memory=budget))
    return seconds, get_peak_memory() - baseline_bytes, flatten_posterior(posterior)


def run_suite(options, report):
    report.print_row("network", "budget", "time", "memory used")
    excess_bytes = -np.inf
    for name in options.only or ("munin1", "link"):
        path = options.data / f"networks/{name}.bif.gz"
        results = [run_isolated(measure_query, path, budget, timeout=600) for budget in _BUDGETS]
        for budget, (seconds, used_bytes, marginals) in zip(_BUDGETS, results, strict=True):
            np.testing.assert_allclose(marginals, results[0][2], rtol=0, atol=1e-12)
            report.print_row(
                name,
                f"{budget / 1e6:,.0f} MB",
                format_seconds(seconds),
                f"{used_bytes / 1e6:.1f} MB",
            )
            excess_bytes = max(excess_bytes, used_bytes - budget)
    report.check_target(
        "most memory past a budget, MB", excess_bytes / 1e6, max_value=_MAX_EXCESS_BYTES / 1e6
    )
