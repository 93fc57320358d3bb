"""Interventional queries, and causal identification on large graphs."""

import numpy as np

import beliefnet as bn
from benchmarks import peers
from benchmarks.harness import find_standard_networks, format_seconds, run_isolated, time_call

_NETWORKS = "alarm", "hepar2"
_QUERY_COUNT = 60
_GRAPH_COUNT = 20


def create_queries(net):
    """Return distinct (treatment, state, outcome) triples; the outcome is a descendant."""
    triples = [
        (treatment, net.states(treatment)[0], outcome)
        for treatment in net.variables
        for outcome in net.graph.descendants(treatment)
    ]
    indices = np.random.default_rng(0).permutation(len(triples))[: 2 * _QUERY_COUNT]
    return [triples[index] for index in indices]


def create_beliefnet_engine(net):
    return lambda treatment, state, outcome: (
        net.do({treatment: state}).query(outcome)[outcome].array
    )


def create_agrum_engine(net):
    import pyagrum

    agrum_net = peers.create_agrum_model(net)
    model = pyagrum.CausalModel(agrum_net)

    # The default argument holds a reference to agrum_net, which the causal model does not.
    def run_query(treatment, state, outcome, agrum_net=agrum_net):
        impact = pyagrum.causalImpact(model, on=outcome, doing=treatment, values={treatment: state})
        return impact[1].toarray()

    return run_query


def measure_queries(create_engine, path):
    """Return the mean seconds of a query, after an equal number for warm-up, and all results."""
    net = bn.load(path)
    run_query, queries = create_engine(net), create_queries(net)
    times, results = zip(*(time_call(run_query, *query) for query in queries), strict=True)
    return np.mean(times[_QUERY_COUNT:]), results


def create_sparse_graph(seed, variable_count=200):
    """Return graph text: two parents from the previous 12, and every third node confounded."""
    rng = np.random.default_rng(seed)

    def sample_predecessor(child):
        return rng.integers(max(0, child - 12), child)

    children = range(1, variable_count)
    arcs = [f"V{sample_predecessor(child)} -> V{child}" for child in children for _ in range(2)]
    return "; ".join(
        arcs + [f"V{sample_predecessor(child)} <-> V{child}" for child in children[::3]]
    )


def is_identifiable(text, treatment, outcome):
    try:
        return bool(str(bn.causal.identify(text, treatment, outcome)))
    except bn.causal.NotIdentifiableError:
        return False


def run_suite(options, report):
    report.print_row("do, then query", "beliefnet", "pyAgrum", "speed-up")
    speedups = {}
    for name, path in find_standard_networks(options).items():
        if name not in (options.only or _NETWORKS):
            continue
        seconds, results = run_isolated(measure_queries, create_beliefnet_engine, path, timeout=120)
        peer_seconds = "skipped"
        if not options.no_peers:
            measurement = run_isolated(measure_queries, create_agrum_engine, path, timeout=60)
            if isinstance(measurement, str):
                raise SystemExit(f"pyAgrum failed on {name}: {measurement}")
            peer_seconds, peer_results = measurement
            if not all(
                actual.shape == expected.shape and np.allclose(actual, expected, rtol=0, atol=1e-9)
                for actual, expected in zip(results, peer_results, strict=True)
            ):
                raise SystemExit(f"pyAgrum's results differ from beliefnet's on {name}")
            speedups[name] = peer_seconds / seconds
        report.print_row(
            name,
            format_seconds(seconds),
            format_seconds(peer_seconds),
            f"{speedups.get(name, np.nan):.1f}x",
        )
    report.check_speedups("against pyAgrum's causal module", speedups, min_speedup=5)

    measurements = [
        time_call(
            is_identifiable, create_sparse_graph(seed), [f"V{node}" for node in treatment], "V199"
        )
        for seed in range(_GRAPH_COUNT)
        for treatment in ([20], [100], [60, 120, 180])
    ]
    times, results = zip(*measurements, strict=True)
    report.print_row("200 variables", "identifiable", "median", "slowest")
    report.print_row(
        f"{len(times)} questions",
        sum(results),
        format_seconds(np.median(times)),
        format_seconds(max(times)),
    )
    report.check_target("slowest identification, seconds", max(times), max_value=1)
