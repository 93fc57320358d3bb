"""Structure learning against R's bnlearn, from frames of 20,000 rows with shuffled columns."""

import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

import beliefnet as bn
from beliefnet.learning.structure import compare, score_graph
from benchmarks.harness import (
    format_seconds,
    get_peak_memory,
    measure_median_seconds,
    run_isolated,
    time_call,
)
from benchmarks.large_tables import LARGE_SHAPES, write_parquet_sample

_SEED_COUNTS = {"alarm": 3, "insurance": 3, "hailfinder": 3, "hepar2": 3, "win95pts": 3, "andes": 2}
_HILL_CLIMBING_NETWORKS = ("alarm", "hepar2", "andes")

_BNLEARN_SCRIPT = """
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], colClasses = "factor", check.names = FALSE, na.strings = "")
search <- getExportedValue("bnlearn", arguments[2])
seconds <- system.time(graph <- search(data))[["elapsed"]]
cat(seconds, sprintf("%.4f", bnlearn::score(graph, data, "bic")), t(graph$arcs), sep = "\\n")
"""


def measure_bnlearn(method, frame, directory):
    """Return the search time and the graph, after checking that both libraries agree on its BIC."""
    frame.write_csv(directory / "data.csv")
    (directory / "search.R").write_text(_BNLEARN_SCRIPT)
    command = ["Rscript", directory / "search.R", directory / "data.csv", method]
    seconds, peer_score, *endpoints = subprocess.check_output(command, text=True).split()
    arcs = list(zip(endpoints[::2], endpoints[1::2], strict=True))
    graph = {name: [tail for tail, head in arcs if head == name] for name in frame.columns}
    if abs((score := score_graph(graph, frame)) - float(peer_score)) > 0.01:
        raise SystemExit(f"bnlearn's BIC is {peer_score}, but beliefnet's is {score}")
    return float(seconds), graph


def sample_shuffled_frame(net, seed):
    """Resample until no column is constant, since neither learner can use such a column."""
    rng = np.random.default_rng(seed)
    while True:
        frame = net.sample(20_000, seed=int(rng.integers(2**31)))
        if all(column.n_unique() > 1 for column in frame):
            return frame.select(rng.permutation(frame.columns).tolist())


def benchmark_method(name, options, report, directory, method, peer_method, seed_count):
    """Return by seed: the speed-up, the BIC gain on the true graph, and the relative peer gain."""
    path = options.data / f"networks/{name}.bif.gz"
    true_graph, results = bn.load(path).graph, []
    for seed in range(seed_count):
        frame = sample_shuffled_frame(bn.load(path), seed)
        learn_network = partial(bn.learn, frame, seed, method=method)
        net, seconds = learn_network(), measure_median_seconds(learn_network, 3)
        score, true_score = net.report.score, score_graph(true_graph, frame)
        cells = [
            format_seconds(seconds),
            f"{score - true_score:+.0f}",
            compare(net, true_graph).shd,
        ]
        speedup = relative_gain = np.nan
        if not options.no_peers:
            peer_seconds, graph = measure_bnlearn(peer_method, frame, directory)
            peer_score, peer_shd = score_graph(graph, frame), compare(graph, true_graph).shd
            cells += [format_seconds(peer_seconds), f"{peer_score - true_score:+.0f}", peer_shd]
            speedup, relative_gain = peer_seconds / seconds, (score - peer_score) / -peer_score
        results.append((speedup, score - true_score, relative_gain))
        report.print_row(f"{name} {seed}", *cells)
    return np.array(results).T


def create_random_network(variable_count):
    """Return a network in shuffled order, with two to four states and up to three parents each."""
    rng = np.random.default_rng(0)
    cardinalities, cpts = rng.integers(2, 5, variable_count), []
    for child, cardinality in enumerate(cardinalities):
        parents = rng.permutation(child)[: rng.integers(1, 4)]
        rows = rng.dirichlet([0.7] * cardinality, cardinalities[parents])
        cpts.append(
            bn.Table(f"V{child}", range(cardinality), rows, [f"V{parent}" for parent in parents])
        )
    return bn.Network([cpts[index] for index in rng.permutation(variable_count)])


def measure_learn(path):
    seconds, net = time_call(bn.learn, path)
    return seconds, get_peak_memory(), net.graph


def benchmark_large_table(name, directory, report):
    variable_count, row_count = LARGE_SHAPES[name]
    true_net, path = create_random_network(variable_count), directory / "large.parquet"
    write_parquet_sample(true_net, row_count, 2 * 10**7 // variable_count, path)
    result = run_isolated(measure_learn, path, timeout=600)
    if isinstance(result, str):
        raise SystemExit(f"Learning from the {name} table failed: {result}")
    seconds, peak_bytes, graph = result
    label = f"{variable_count:,} variables by {row_count:,} rows"
    print(f"{label}: SHD {compare(graph, true_net).shd} of {len(true_net.graph.arcs)} arcs")
    report.check_target(f"{label}, seconds", seconds, max_value=300)
    report.check_target(f"{label}, GB", peak_bytes / 1e9, max_value=4)


def benchmark_sachs(directory, report):
    text = (directory / "sachs.2005.ground.truth.graph.txt").read_text()
    true_arcs = set(re.findall(r"(\w+) --> (\w+)", text))
    true_edges = true_arcs | {arc[::-1] for arc in true_arcs}
    marked = pl.read_csv(directory / "sachs.interventional.txt", separator="\t")
    unmarked = pl.read_csv(directory / "sachs.2005.discrete.txt", separator="\t")
    marked.columns = [*unmarked.columns, "INT"]
    report.print_row(
        f"Sachs, of {len(true_arcs)} arcs", "learned", "joined", "right way", "undecided"
    )
    for label, data, column in (
        ("unmarked", unmarked, None),
        ("interventions marked", marked, "INT"),
    ):
        pdag = bn.learn(data, interventions=column).report.pdag
        pairs = {*pdag.arcs, *pdag.edges}
        groups = pairs, pairs & true_edges, true_arcs & {*pdag.arcs}, true_edges & {*pdag.edges}
        report.print_row(label, *map(len, groups))


def run_suite(options, report):
    if not options.no_peers and not shutil.which("Rscript"):
        raise SystemExit("This suite needs Rscript with bnlearn on PATH, or --no-peers")
    selected_names = options.only or [*_SEED_COUNTS, *LARGE_SHAPES, "sachs"]
    with tempfile.TemporaryDirectory() as directory_name:
        directory, headers = Path(directory_name), ("time", "BIC - true", "SHD")
        report.print_row("hill climbing", *headers, "bnlearn hc", *headers[1:])
        for name in (name for name in _HILL_CLIMBING_NETWORKS if name in selected_names):
            speedups, _, peer_gains = benchmark_method(
                name, options, report, directory, "hill-climbing", "hc", _SEED_COUNTS[name] - 1
            )
            if not options.no_peers:
                report.check_target(f"{name}: speed-up", mean(speedups), min_value=20)
                report.check_target(
                    f"{name}: relative BIC above hc's", mean(peer_gains), min_value=-0.01
                )
        report.print_row("default", *headers, "bnlearn tabu", *headers[1:])
        for name in (name for name in _SEED_COUNTS if name in selected_names):
            speedups, true_graph_gains, peer_gains = benchmark_method(
                name, options, report, directory, "orderings", "tabu", _SEED_COUNTS[name]
            )
            report.check_target(
                f"{name}: least BIC above the truth", min(true_graph_gains), min_value=0
            )
            if not options.no_peers:
                report.check_target(
                    f"{name}: least relative BIC above tabu's", min(peer_gains), min_value=0
                )
                report.check_target(f"{name}: least speed-up", min(speedups), min_value=2)
        for name in (name for name in LARGE_SHAPES if name in selected_names):
            benchmark_large_table(name, directory, report)
    if "sachs" in selected_names:
        benchmark_sachs(options.data / "data", report)
