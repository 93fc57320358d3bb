"""Forward sampling against R's bnlearn, and the error of approximate inference within a budget."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import beliefnet as bn
from beliefnet.formats.uai import read_factors
from beliefnet.formats.uai_queries import read_evidence
from beliefnet.inference.approximate.request import Request
from beliefnet.inference.factor_model import FactorModel
from benchmarks import peers
from benchmarks.harness import (
    decompress_file,
    find_standard_networks,
    flatten_posterior,
    measure_median_seconds,
    run_isolated,
    time_call,
)

_ROW_COUNT = 10**6
_BUDGET_SECONDS, _BUDGET_MEMORY = 2, "16MB"
_SAMPLER_SECONDS = 0.3
_UNLIKELY_EVIDENCE_NETWORKS = (
    *("alarm", "andes", "barley", "hailfinder"),
    *("hepar2", "insurance", "pigs", "win95pts"),
)
# pyAgrum's rejection samplers are excluded: with unlikely evidence they never return.
_AGRUM_SAMPLERS = [
    f"{prefix}{algorithm}Sampling"
    for prefix in ("", "Loopy")
    for algorithm in ("Weighted", "Importance", "Gibbs")
]
_BNLEARN_SCRIPT = """
library(bnlearn); net <- read.bif(commandArgs(TRUE)[1]); rows <- as.integer(commandArgs(TRUE)[2])
cat(median(replicate(3, system.time(rbn(net, rows))[["elapsed"]])))
"""


def compute_hellinger_distance(actual, expected, cardinalities):
    """Return the mean distance over the variables, whose marginals are concatenated."""
    squares = (np.sqrt(actual) - np.sqrt(expected)) ** 2
    return float(np.sqrt(np.add.reduceat(squares, np.cumsum([0, *cardinalities[:-1]])) / 2).mean())


def benchmark_forward_sampling(options, report):
    report.print_row("rows a second", "beliefnet", "bnlearn")
    rscript, speedups = None if options.no_peers else shutil.which("Rscript"), {}
    for name, path in find_standard_networks(options).items():
        if name not in ("alarm", "andes"):
            continue
        net, peer_rate = bn.load(path), "not run"
        seconds = measure_median_seconds(lambda net=net: net.sample(_ROW_COUNT), 3)
        if rscript:
            with tempfile.TemporaryDirectory() as directory:
                bif_path = decompress_file(path, Path(directory))
                command = [rscript, "-e", _BNLEARN_SCRIPT, bif_path, str(_ROW_COUNT)]
                peer_seconds = float(subprocess.check_output(command))
            speedups[name], peer_rate = peer_seconds / seconds, f"{_ROW_COUNT / peer_seconds:,.0f}"
        report.print_row(name, f"{_ROW_COUNT / seconds:,.0f}", peer_rate)
    report.check_speedups("forward sampling against bnlearn", speedups, min_speedup=3)


def benchmark_hard_instances(options, report):
    """Measure "approximate", and "importance", its fallback when exact inference is too large."""
    methods = "approximate", "importance"
    report.print_row(
        "Hellinger distance", *(header for method in methods for header in (method, "seconds"))
    )
    distances, max_seconds = [], 0
    for solution_path in sorted(options.data.glob("hard/*.uai.MAR")):
        name = solution_path.name.split(".")[0]
        if options.only and name not in options.only:
            continue
        cardinalities, scopes, tables = read_factors(solution_path.with_suffix(".gz"))
        model, targets = FactorModel(cardinalities, scopes, tables), range(len(cardinalities))
        (findings,) = read_evidence(solution_path.with_suffix(".evid"), cardinalities)
        values = np.array(solution_path.read_text().split()[2:], float)
        expected = np.delete(values, np.cumsum([0, *np.add(cardinalities[:-1], 1)]))
        cells = []
        for method in methods:
            # A short first run loads the kernels.
            model.estimate_marginals(
                targets, findings, Request(method, 0.2, _BUDGET_MEMORY, seed=0)
            )
            request = Request(method, _BUDGET_SECONDS, _BUDGET_MEMORY, seed=0)
            seconds, estimate = time_call(model.estimate_marginals, targets, findings, request)
            cells += [
                compute_hellinger_distance(estimate.marginals, expected, cardinalities),
                seconds,
            ]
            max_seconds = max(max_seconds, seconds)
        distances.append(cells[::2])
        report.print_row(name, *(f"{cell:.4f}" for cell in cells))
    if distances:
        for method, mean in zip(methods, np.mean(distances, axis=0), strict=True):
            report.check_target(f"mean Hellinger distance, {method}", mean, max_value=0.01)
        report.check_target(
            "longest time over the budget", max_seconds / _BUDGET_SECONDS, max_value=1.2
        )


def run_agrum_sampler(sampler, net, evidence, targets):
    import pyagrum

    model = peers.create_agrum_model(net)
    engine = getattr(pyagrum, sampler)(model)
    engine.setEpsilon(1e-300)
    engine.setMinEpsilonRate(1e-300)
    engine.setMaxIter(10**12)
    engine.setMaxTime(_SAMPLER_SECONDS)
    engine.setEvidence(evidence)
    engine.makeInference()
    return np.concatenate([engine.posterior(name).toarray() for name in targets])


def benchmark_unlikely_evidence(options, report):
    """Observe every leaf, and compare with the peer's best sampler for each network."""
    report.print_row("Hellinger distance", "importance", "weighting", "best pyAgrum")
    error_ratios = {}
    for name, path in find_standard_networks(options).items():
        if name not in (options.only or _UNLIKELY_EVIDENCE_NETWORKS):
            continue
        net = bn.load(path)
        sample = net.sample(1, seed=0).row(0, named=True)
        evidence = {leaf: sample[leaf] for leaf in net if not net.children(leaf)}
        targets = [variable for variable in net if variable not in evidence]
        expected = flatten_posterior(net.query(targets, evidence))
        cardinalities = [len(net.states(target)) for target in targets]
        errors, peer_errors = [], []
        for method in "importance", "likelihood-weighting":
            try:
                posterior = net.query(
                    targets, evidence, method=method, seconds=_SAMPLER_SECONDS, seed=0
                )
                actual = flatten_posterior(posterior)
                errors.append(compute_hellinger_distance(actual, expected, cardinalities))
            except bn.TooLargeError:
                errors.append(np.inf)
        for sampler in [] if options.no_peers else _AGRUM_SAMPLERS:
            result = run_isolated(run_agrum_sampler, sampler, net, evidence, targets, timeout=5)
            if not isinstance(result, str) and np.isfinite(result).all():
                peer_errors.append(compute_hellinger_distance(result, expected, cardinalities))
        if peer_errors:
            error_ratios[name] = min(peer_errors) / max(min(errors), 1e-9)
        report.print_row(
            name, *(f"{error:.2g}" for error in (*errors, min(peer_errors, default=np.nan)))
        )
    report.check_speedups("pyAgrum's error over ours", error_ratios, min_speedup=10)


def run_suite(options, report):
    benchmark_forward_sampling(options, report)
    benchmark_hard_instances(options, report)
    benchmark_unlikely_evidence(options, report)
