"""Whole scripts: import, load and all-marginal queries, against the same script with pyAgrum."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import beliefnet as bn
from benchmarks.harness import (
    decompress_file,
    find_standard_networks,
    format_seconds,
    sample_codes,
    time_call,
    to_evidence_sets,
)

_NETWORKS = ("insurance", "alarm", "hepar2", "andes", "pigs", "munin")
_QUERY_COUNTS = (1, 30, 300)
_OBSERVED_FRACTION = 0.2
_REPEAT_SECONDS = 3

_BELIEFNET_SCRIPT = """
import json, sys
import beliefnet as bn
net = bn.load(sys.argv[1])
for evidence in json.load(open(sys.argv[2])):
    posterior = net.query(evidence=evidence)
    marginals = [posterior[name] for name in net.variables]
print(sum(marginal.array[0] for marginal in marginals))
"""

_PYAGRUM_SCRIPT = """
import json, sys
import pyagrum as gum
net = gum.loadBN(sys.argv[1])
inference = gum.LazyPropagation(net)
inference.setNumberOfThreads(1)
for evidence in json.load(open(sys.argv[2])):
    inference.setEvidence(evidence)
    inference.makeInference()
    marginals = [inference.posterior(node) for node in net.nodes()]
print(sum(marginal.toarray()[0] for marginal in marginals))
"""


def run_script(script, paths, **environment):
    """Return the seconds of a process, and the checksum that it prints."""
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | environment)
    seconds, process = time_call(run, [sys.executable, "-c", script, *paths])
    return seconds, float(process.stdout)


def measure_scripts(paths, has_peer):
    """Return the median seconds with a warm cache, with an empty one, and of pyAgrum."""
    results = []
    while (
        len(results) < 9 and sum(seconds for row in results for seconds, _ in row) < _REPEAT_SECONDS
    ):
        with TemporaryDirectory() as directory:
            warm = run_script(_BELIEFNET_SCRIPT, paths)
            empty = run_script(_BELIEFNET_SCRIPT, paths, BELIEFNET_CACHE_DIR=directory)
        results.append([warm, empty, run_script(_PYAGRUM_SCRIPT, paths) if has_peer else warm])
    seconds, checksums = np.transpose(results)
    np.testing.assert_allclose(checksums, checksums[0, 0], rtol=1e-5)  # pyAgrum reads floats
    return np.median(seconds, axis=1)


def run_suite(options, report):
    subprocess.run([sys.executable, "-m", "beliefnet", "compile"], check=True, capture_output=True)
    report.print_row("network, queries", "warm cache", "empty cache", "pyAgrum", "warm", "empty")
    warm_speedups, empty_speedups = {}, {}
    for name, path in find_standard_networks(options).items():
        if name not in (options.only or _NETWORKS):
            continue
        net = bn.load(path)
        evidence = to_evidence_sets(net, sample_codes(net, max(_QUERY_COUNTS), _OBSERVED_FRACTION))
        with TemporaryDirectory() as directory:
            paths = decompress_file(path, Path(directory)), Path(directory, "evidence.json")
            for query_count in _QUERY_COUNTS:
                paths[1].write_text(json.dumps(evidence[:query_count]))
                warm, empty, peer = measure_scripts(paths, not options.no_peers)
                label = f"{name}, {query_count}"
                warm_speedups[label], empty_speedups[label] = peer / warm, peer / empty
                ratios = f"{peer / warm:.2f}x", f"{peer / empty:.2f}x"
                report.print_row(label, *map(format_seconds, (warm, empty, peer)), *ratios)
    if not options.no_peers:
        report.check_speedups("with a warm cache", warm_speedups, min_mean=3, min_speedup=0.7)
        report.check_speedups("with an empty cache", empty_speedups, min_mean=2, min_speedup=0.7)
