"""Competition and relational instances: all marginals and P(e), within 30 s and 8 GB."""

import json
import math
import re

import numpy as np

import beliefnet as bn
from beliefnet.engine import Limits
from beliefnet.formats.uai import read_factors
from beliefnet.formats.uai_queries import read_evidence
from beliefnet.inference.factor_model import FactorModel
from benchmarks import peers
from benchmarks.harness import format_seconds, load_kernels, run_isolated, time_call

_TIMEOUT, _MAX_MEMORY = 30, 8e9


def read_relational_instance(path):
    net = bn.load(path.with_name(re.sub(r"(-\d{4})?\.inst$", ".net.gz", path.name)))
    return net, dict(re.findall(r'id="(.*?)" value="(.*?)"', path.read_text()))


def read_uai_instance(path):
    cardinalities, scopes, tables = read_factors(path)
    evidence_path = path.with_suffix(".evid")
    findings = read_evidence(evidence_path, cardinalities)[0] if evidence_path.exists() else []
    return (cardinalities, scopes, tables), findings


def measure_beliefnet(path):
    """Return the seconds, log10 P(e) and all marginals. Reading the file is not timed."""
    load_kernels()
    if path.suffix == ".inst":
        net, evidence = read_relational_instance(path)
        seconds, posterior = time_call(lambda: net.query(evidence=evidence, seconds=_TIMEOUT))
        marginals = [marginal.array for marginal in posterior.values()]
        return seconds, posterior.log_evidence / math.log(10), marginals
    factors, findings = read_uai_instance(path)

    def solve_instance():
        model, limits = FactorModel(*factors), Limits(_TIMEOUT)
        log10_evidence = model.compute_log_total(findings, limits) / math.log(10)
        return log10_evidence, model.compute_marginals(findings, limits)

    seconds, result = time_call(solve_instance)
    return seconds, *result


def measure_agrum(path):
    """Return the seconds and the concatenated marginals.

    Factors that are not CPTs become observed children, since pyAgrum prunes only networks.
    """
    if path.suffix == ".inst":
        net, evidence = read_relational_instance(path)
        targets = net.variables
    else:
        (cardinalities, scopes, tables), findings = read_uai_instance(path)
        targets = list(map(str, range(len(cardinalities))))
        evidence = {str(variable): str(state) for variable, state in findings}
        try:
            net = bn.load(path)
        except bn.InputError:
            cpts = [
                bn.Table(variable, range(cardinality), np.full(cardinality, 1 / cardinality))
                for variable, cardinality in enumerate(cardinalities)
            ]
            for index, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
                rows = np.stack([table / table.max(), 1 - table / table.max()], axis=-1)
                cpts.append(bn.Table(f"f{index}", ["on", "off"], rows, list(map(str, scope))))
                evidence[f"f{index}"] = "on"
            net = bn.Network(cpts)
    model = peers.create_agrum_model(net)

    def solve_instance():
        run_query, flatten_result = peers.create_agrum_engine(model, targets)
        return flatten_result(run_query(evidence))

    return time_call(solve_instance)


def matches_reference(path, reference, log10_evidence, marginals):
    is_match = math.isclose(log10_evidence, reference["log10_evidence"], abs_tol=1e-4)
    for variable, probability in reference.get("first_state", {}).items():
        is_match &= math.isclose(marginals[int(variable)][0], probability, abs_tol=1e-5)
    if path.with_suffix(".MAR").exists():
        expected = list(map(float, path.with_suffix(".MAR").read_text().split()[2:]))
        actual = np.concatenate([[len(marginal), *marginal] for marginal in marginals])
        is_match &= np.allclose(actual, expected, rtol=0, atol=1e-5)
    return is_match


def run_suite(options, report):
    references = json.loads((options.data / "hard/answers.json").read_text())
    report.print_row("instance", "beliefnet", "log10 P(e)", "pyAgrum", "speed-up")
    solved_count, reference_count, speedups = 0, 0, {}
    for name in options.only or references:
        path, has_reference = options.data / "hard" / name, "open" not in references[name]
        label = name.split(".")[0] + ("" if has_reference else " (open)")
        reference_count += has_reference
        result = run_isolated(
            measure_beliefnet, path, timeout=_TIMEOUT + 30, max_memory=_MAX_MEMORY
        )
        if isinstance(result, str):
            report.print_row(label, result)
            continue
        seconds, log10_evidence, marginals = result
        if has_reference:
            assert matches_reference(path, references[name], log10_evidence, marginals), name
            solved_count += seconds <= _TIMEOUT
        peer_result = ""
        if not options.no_peers and has_reference:
            peer_result = run_isolated(
                measure_agrum, path, timeout=options.peer_seconds, max_memory=_MAX_MEMORY
            )
        if not isinstance(peer_result, str):
            peer_seconds, peer_marginals = peer_result
            is_match = np.allclose(peer_marginals, np.concatenate(marginals), rtol=0, atol=1e-5)
            peer_result = format_seconds(peer_seconds) if is_match else "differs"
            speedups |= {name: peer_seconds / seconds} if is_match and peer_seconds > 1 else {}
        speedup = f"{speedups[name]:.0f}x" if name in speedups else ""
        report.print_row(
            label, format_seconds(seconds), f"{log10_evidence:.6f}", peer_result, speedup
        )
    report.check_target(f"solved of {reference_count}", solved_count, min_value=reference_count - 2)
    report.check_speedups("where pyAgrum takes over a second", speedups, min_mean=10)
