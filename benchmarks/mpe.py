"""The most probable explanation in the 72 reference queries, against toulbar2's solving time."""

import gzip
import json
import math
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np

import beliefnet as bn
from beliefnet.engine import clear_plan_cache
from benchmarks.harness import (
    find_standard_networks,
    format_seconds,
    load_kernels,
    run_isolated,
    time_call,
)


def measure_toulbar2(path, evidence):
    """Return the seconds and the state indices of the MPE. Reading the model is not timed."""
    import pytoulbar2

    net, tables = bn.load(path), []
    lines = [["MARKOV", len(net)], [len(cpt.states) for cpt in net.cpts], [len(net)]]
    for index, cpt in enumerate(net.cpts):
        lines.append([len(cpt.parents) + 1, *net.graph.parent_indices[index], index])
        # The evidence is encoded as zeros in the tables, so that preprocessing can use it.
        state_mask = [evidence.get(cpt.name, state) == state for state in cpt.states]
        tables.append([cpt.to_table().size, *(cpt.to_table() * state_mask).ravel().tolist()])
    with TemporaryDirectory() as directory:
        model_path = Path(directory, "model.uai")
        model_path.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines + tables))
        problem = pytoulbar2.CFN(resolution=9)
        problem.Read(str(model_path))
    seconds, (state_indices, *_) = time_call(problem.Solve)
    return seconds, state_indices


def measure_beliefnet(net, evidence):
    clear_plan_cache()
    return time_call(net.mpe, evidence)


def run_suite(options, report):
    with gzip.open(options.data / "networks/answers.json.gz") as file:
        references = json.load(file)
    load_kernels()
    report.print_row("network", "beliefnet", "toulbar2", "speed-up")
    speedups = {}
    for name, path in find_standard_networks(options).items():
        net, time_pairs = bn.load(path), []
        for index, reference in enumerate(references[name]):
            evidence, expected = reference["evidence"], reference["log_mpe"]
            runs = [measure_beliefnet(net, evidence) for _ in range(3)]
            assert math.isclose(runs[0][1].log_probability, expected, abs_tol=1e-9)
            peer_result = run_isolated(
                measure_toulbar2, path, evidence, timeout=options.peer_seconds
            )
            if not isinstance(peer_result, str):
                peer_seconds, state_indices = peer_result
                assignment = {
                    cpt.name: cpt.states[state_index]
                    for cpt, state_index in zip(net.cpts, state_indices, strict=False)
                }
                assert math.isclose(net.query([], assignment).log_evidence, expected, abs_tol=1e-4)
                time_pairs.append((float(np.median([run[0] for run in runs])), peer_seconds))
                speedups[f"{name} {index}"] = peer_seconds / time_pairs[-1][0]
        if time_pairs:
            mean, peer_mean = map(geometric_mean, zip(*time_pairs, strict=True))
            report.print_row(
                name, format_seconds(mean), format_seconds(peer_mean), f"{peer_mean / mean:.1f}x"
            )
    report.check_speedups(
        f"against toulbar2, in the {len(speedups)} cases that it solves", speedups, min_mean=2
    )
