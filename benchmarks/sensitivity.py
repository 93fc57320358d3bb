"""Sensitivity to every parameter, against all-marginal queries with the same plan.

Sensitivity analysis cannot simplify zeros and equal rows, since it differentiates with respect to
them. The baseline query therefore runs on a copy of the network that has neither, and its targets
are the variables of the event and the findings, and their ancestors.
"""

import numpy as np

import beliefnet as bn
from beliefnet.analysis.derivatives import compute_derivatives
from beliefnet.analysis.parameters import get_parameters
from beliefnet.analysis.queries import parse_event
from beliefnet.analysis.sensitivities import Sensitivity
from beliefnet.engine import Limits, QuerySpec, run_query, select_kernel_backend
from benchmarks.harness import (
    find_standard_networks,
    format_seconds,
    run_isolated,
    sample_codes,
    time_call,
    to_evidence_sets,
)

_EVIDENCE_SET_COUNT = 5
_LIMITS = Limits(seconds=1)


def remove_local_structure(net):
    """Return a copy of ``net`` with random parameters, which have no zeros or equal rows."""
    rng = np.random.default_rng(0)
    shapes = (cpt.parameters().rows.shape for cpt in net.cpts)
    rows = (rng.dirichlet(np.ones(cardinality), row_count) for row_count, cardinality in shapes)
    return net.replace(*map(bn.Table.with_parameters, net.cpts, rows))


def create_baseline_query(dense_net, target, evidence):
    context, graph, names = dense_net.inference_context, dense_net.graph, [target, *evidence]
    targets = np.array([graph.indices[name] for name in (*names, *graph.ancestors(names))])
    spec = QuerySpec(np.zeros(len(dense_net), np.int64), targets)
    return lambda: run_query(
        spec, *context.lowered_network.apply_findings(context.parse_evidence(evidence)), _LIMITS
    )


def measure_min_seconds(function):
    """Return the minimum over nine calls, or over as many as start within 0.2 s."""
    times = []
    while len(times) < 9 and sum(times) < 0.2:
        times.append(time_call(function)[0])
    return min(times)


def check_sensitivity_function(net, event, evidence, parameter):
    """Assert that the function of ``parameter`` matches a query on the modified network."""
    parameters = get_parameters(net.inference_context)
    cell = parameters.find_cell(parameter.variable, parameter.state, parameter.given)
    rows = parameters.compute_covaried_rows(cell, 0.5, 0.5)
    cpt = parameters.create_cpt(net.graph.get_index(parameter.variable), rows)
    expected = net.replace(cpt).probability(event, evidence)
    assert abs(expected - parameter.function(0.5)) < 1e-9


def measure_evidence_set(net, dense_net, evidence):
    context, parameters = net.inference_context, get_parameters(net.inference_context)
    posterior = net.query(evidence=evidence)
    target = min(posterior, key=lambda name: max(posterior[name].values()))
    event = {target: posterior[target].most_probable}

    def differentiate_event():
        sentence, findings = parse_event(context, event), context.parse_evidence(evidence)
        return compute_derivatives(context, parameters, [sentence], findings, _LIMITS)

    derivatives = differentiate_event()

    def create_result():
        return Sensitivity("", parameters, derivatives, None)

    check_sensitivity_function(net, event, evidence, create_result()[0])
    functions = (
        create_baseline_query(dense_net, target, evidence),
        differentiate_event,
        create_result,
    )
    return list(map(measure_min_seconds, functions))


def measure_network(path, observed_fraction):
    """Return the mean seconds of the baseline query, the derivatives and building the result."""
    select_kernel_backend(1e9)  # Switches the process to the compiled back end.
    net = bn.load(path)
    dense_net = remove_local_structure(net)
    evidence_sets = to_evidence_sets(net, sample_codes(net, _EVIDENCE_SET_COUNT, observed_fraction))
    return np.mean(
        [measure_evidence_set(net, dense_net, evidence) for evidence in evidence_sets], axis=0
    )


def run_suite(options, report):
    report.print_row("network", "same plan", "derivatives", "result", "queries")
    ratios = {}
    for name, path in find_standard_networks(options).items():
        times = run_isolated(measure_network, path, options.observed, timeout=60)
        if isinstance(times, str):
            if times != "TooLargeError":
                raise SystemExit(f"Sensitivity analysis of {name} failed: {times}")
            report.print_row(name, "over 1 s")
            continue
        ratios[name] = times[1] / times[0]
        report.print_row(name, *map(format_seconds, times), f"{ratios[name]:.1f}")
    if ratios:
        worst = max(ratios, key=ratios.get)
        report.check_target(f"sensitivity in queries, most ({worst})", ratios[worst], max_value=5)
