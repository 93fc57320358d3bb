"""Structured CPTs that are too large to tabulate, and d-separation."""

import math
from decimal import Decimal, localcontext
from functools import cache

import networkx as nx
import numpy as np

import beliefnet as bn
from beliefnet.engine import clear_plan_cache
from benchmarks.harness import format_seconds, load_kernels, measure_median_seconds, time_call

_BOOLEAN_STATES = ["true", "false"]


def create_causes(cause_count, prior=0.01):
    return [
        bn.Table(f"C{index}", _BOOLEAN_STATES, [prior, 1 - prior]) for index in range(cause_count)
    ]


def measure_query_seconds(cpts, targets, evidence, check_posterior):
    """Return the seconds of a new network's first query in a warm process, and of a later one."""
    check_posterior(bn.Network(cpts).query(targets, evidence))
    clear_plan_cache()
    net = bn.Network(cpts)
    first_seconds, _ = time_call(net.query, targets, evidence)
    for _ in range(5):
        check_posterior(net.query(targets, evidence))
    return first_seconds, measure_median_seconds(lambda: net.query(targets, evidence))


def measure_noisy_or(parent_count):
    causes = create_causes(parent_count, 1e-4)
    cpts = [*causes, bn.NoisyOr("E", {cause.name: 0.6 for cause in causes}, leak=0.001)]
    false_probability = 0.999 * (1 - 0.6e-4) ** parent_count

    def check_posterior(posterior):
        expected = 1e-4 * (1 - 0.4 * false_probability / (1 - 0.6e-4)) / (1 - false_probability)
        assert math.isclose(posterior["C7"]["true"], expected, rel_tol=1e-8)

    return measure_query_seconds(cpts, None, {"E": "true"}, check_posterior)


def measure_tree_cpt(parent_count):
    causes, probabilities = create_causes(parent_count, 0.05), np.linspace(0.1, 0.9, parent_count)
    tree, expected = [0.5, 0.5], 0.5
    for cause, probability in zip(causes, probabilities, strict=True):
        tree = bn.Split(cause.name, {"true": [probability, 1 - probability], "false": tree})
        expected = 0.05 * probability + 0.95 * expected

    def check_posterior(posterior):
        assert math.isclose(posterior.log_evidence, math.log(expected))

    cpts = [*causes, bn.Tree("E", _BOOLEAN_STATES, tree)]
    return measure_query_seconds(cpts, None, {"E": "true"}, check_posterior)


def measure_two_layer_network():
    rng = np.random.default_rng(0)
    strengths = np.zeros((4000, 600))
    for row in strengths:
        row[rng.choice(600, 10, replace=False)] = rng.uniform(0.2, 0.9, 10)
    effects = [
        bn.NoisyOr(
            f"F{index}", {f"C{cause}": row[cause] for cause in np.flatnonzero(row)}, leak=0.01
        )
        for index, row in enumerate(strengths)
    ]
    targets = [f"C{index}" for index in range(600)]
    evidence = {f"F{index}": _BOOLEAN_STATES[index >= 12] for index in range(212)}

    @cache
    def compute_quickscore():
        """Sum over the subsets of the positive findings (Heckerman). The terms nearly cancel."""
        with localcontext(prec=60):
            inhibitions = 1 - np.vectorize(Decimal)(strengths[:212])
            absent_prior, no_leak = Decimal("0.99"), Decimal("0.99")
            present_weights, coefficients = [Decimal("0.01") * inhibitions[12:].prod(axis=0)], [1]
            for row in inhibitions[:12]:
                present_weights += [weights * row for weights in present_weights]
                coefficients += [-no_leak * coefficient for coefficient in coefficients]
            totals = absent_prior + np.array(present_weights)
            terms = np.array(coefficients) * totals.prod(axis=1)
            return (terms @ (present_weights / totals) / terms.sum()).astype(float)

    def check_posterior(posterior):
        actual = [posterior[target]["true"] for target in targets]
        np.testing.assert_allclose(actual, compute_quickscore(), atol=1e-12)

    return measure_query_seconds(
        [*create_causes(600), *effects], targets, evidence, check_posterior
    )


def measure_d_separation_speedup(path):
    net, rng = bn.load(path), np.random.default_rng(0)
    graph, queries = net.graph.to_networkx(), []
    for given_count in rng.choice([0, 3, 20, 200], 300):
        first, second, *given = rng.choice(net.variables, 2 + given_count, replace=False).tolist()
        queries.append(({first}, {second}, set(given)))
    seconds, actual = time_call(lambda: [net.d_separated(*query) for query in queries])
    peer_seconds, expected = time_call(
        lambda: [nx.is_d_separator(graph, *query) for query in queries]
    )
    assert actual == expected
    return peer_seconds / seconds


def run_suite(options, report):
    load_kernels()
    times = {
        "noisy-OR, 1,000 parents": measure_noisy_or(1000),
        "noisy-OR, 10,000 parents": measure_noisy_or(10000),
        "tree, 60 parents": measure_tree_cpt(60),
        "600 causes, 4,000 findings": measure_two_layer_network(),
    }
    report.print_row("network", "first query", "later")
    for name, seconds in times.items():
        report.print_row(name, *map(format_seconds, seconds))
    small_seconds, large_seconds, _, two_layer_seconds = (first for first, _ in times.values())
    report.check_target("noisy-OR with 10,000 parents, s", large_seconds, max_value=1)
    report.check_target("ten times the parents", large_seconds / small_seconds, max_value=15)
    report.check_target("two layers, s", two_layer_seconds, max_value=1)
    speedup = measure_d_separation_speedup(options.data / "networks/munin.bif.gz")
    report.check_target("d-separation on munin against NetworkX", speedup, min_value=5)
