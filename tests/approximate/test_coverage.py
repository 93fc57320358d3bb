"""Stated errors cover the exact values, with rare causes and with few samples."""

import math
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import create_binary_cpt, create_grid_network

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.inference.approximate import batch_means, importance, methods
from beliefnet.inference.approximate.budget import Budget
from beliefnet.inference.approximate.request import Request

pytestmark = pytest.mark.usefixtures("numba_backend")

SAMPLE_COUNTS = {"importance": 500, "likelihood-weighting": 3000, "rejection": 3000, "gibbs": 16}


def create_tested_causes(priors, test_count):
    """Create causes, and positive tests that each detect their conjunction with 99% accuracy."""
    causes = [create_binary_cpt(name, prior) for name, prior in zip("CD", priors, strict=False)]
    rows, parents = [0.01] * (2 ** len(priors) - 1) + [0.99], "CD"[: len(priors)]
    tests = [create_binary_cpt(f"T{index}", rows, *parents) for index in range(test_count)]
    return bn.Network(causes + tests), {test.name: "1" for test in tests}


def create_frustrated_network(prior, hidden_count, sensitivity):
    """Without the cause C, the tests need all hidden variables to differ, which splits hide."""
    hidden = [create_binary_cpt(f"H{index}", 0.5) for index in range(hidden_count)]
    rows = [0.01, 0.9, 0.9, 0.01] + [sensitivity] * 4
    tests = [
        create_binary_cpt(f"T{index}", rows, "C", first.name, second.name)
        for index, (first, second) in enumerate(combinations(hidden, 2))
    ]
    net = bn.Network([create_binary_cpt("C", prior), *hidden, *tests])
    return net, {test.name: "1" for test in tests}


CASES = {
    "dominant": create_tested_causes([1e-6], 4),
    "minor": create_tested_causes([1e-6], 2),
    "conjunction": create_tested_causes([1e-3, 1e-3], 4),
    "dominant with loops": create_frustrated_network(1e-6, 5, 0.9),
    "minor with loops": create_frustrated_network(1e-12, 6, 0.7),
}


def compute_coverage(result, exact, variable):
    """Return whether the 95% intervals contain the posterior of the state 1, and ln P(e)."""
    errors = result.standard_errors[variable]["1"], result.diagnostics.log_evidence_error
    differences = result[variable][1] - exact[variable][1], result.log_evidence - exact.log_evidence
    return np.abs(differences) <= 1.96 * np.array(errors) + 1e-9


@pytest.mark.parametrize("method", SAMPLE_COUNTS)
@pytest.mark.parametrize("memory", [None, 1])
def test_rare_cause_is_covered_or_reported(method, memory):
    covered = []
    for net, evidence in CASES.values():
        exact = net.query("C", evidence)
        for seed in range(3):
            options = {"samples": SAMPLE_COUNTS[method], "memory": memory, "seed": seed}
            try:
                result = net.query("C", evidence, method=method, **options)
            except bn.TooLargeError:
                assert method in ("likelihood-weighting", "rejection")
            else:
                covered.append(compute_coverage(result, exact, "C"))
                assert (
                    abs(result["C"][1] - exact["C"][1])
                    < 4 * result.standard_errors["C"]["1"] + 1e-9
                )
    assert not covered or np.mean(covered) >= 0.85


@pytest.mark.parametrize("method", ["importance", "approximate"])
def test_missed_state_gets_a_stratum(method, monkeypatch):
    monkeypatch.setattr(methods, "attempt_exact_inference", lambda *arguments: None)
    net, evidence = CASES["dominant with loops"]
    result = net.probability({"C": 1}, evidence, method=method, samples=2000, memory=1, seed=0)
    assert result.method == "importance"
    assert abs(result - net.probability({"C": 1}, evidence)) < 3 * result.standard_error < 0.02


def test_missed_state_without_a_stratum_raises(monkeypatch):
    monkeypatch.setattr(importance, "stratify_missed_states", lambda *arguments: None)
    net, evidence = CASES["dominant with loops"]
    with pytest.raises(bn.TooLargeError, match=r"missed about 99%.*mini-buckets"):
        net.query("C", evidence, method="importance", samples=500, memory=1, seed=0)


def test_every_query_type_reports_a_missed_cause(tmp_path):
    net, evidence = CASES["dominant"]
    options = {"method": "likelihood-weighting", "samples": 2000, "seed": 0}
    for run_query in (
        lambda: net.probability({"C": 1}, evidence, **options),
        lambda: net.probability(evidence, **options),
        lambda: net.query([], " and ".join(f"{name}=1" for name in evidence), **options),
        lambda: net.query("C", dict.fromkeys(evidence, bn.Likelihood({0: 1, 1: 1e4})), **options),
        lambda: net.predict(pl.DataFrame([evidence]), "C", **options),
    ):
        with pytest.raises(bn.TooLargeError, match="method="):
            run_query()
    bn.save(net, path := tmp_path / "rare.json")
    arguments = ["query", str(path), "C", *(f"-e{name}=1" for name in evidence)]
    result = CliRunner().invoke(main, [*arguments, "--method=likelihood-weighting", "--seed=0"])
    assert result.exit_code and "--method importance" in result.stderr


@pytest.mark.parametrize("method", ["likelihood-weighting", "rejection"])
def test_almost_certain_event_has_an_error(method):
    net, _ = CASES["minor"]
    result = net.probability("C=0 or T0=0", method=method, samples=1000, seed=0)
    assert 0 < result - net.probability("C=0 or T0=0") < result.standard_error < 0.01


@pytest.mark.parametrize("method", SAMPLE_COUNTS)
def test_small_samples_have_nominal_coverage(method):
    net, evidence = create_grid_network(3, seed=2), {"2,2": 1, "2,0": 0}
    exact, samples = net.query("1,1", evidence), 16 if method == "gibbs" else 100
    results = (
        net.query("1,1", evidence, method=method, samples=samples, memory=1, seed=seed)
        for seed in range(40)
    )
    assert (np.mean([compute_coverage(result, exact, "1,1") for result in results], 0) >= 0.9).all()


def test_early_abort_reports_the_effective_sample_size():
    budget = Budget(Request("importance"), 1000, math.inf)
    budget.min_effective_samples = 20
    with pytest.raises(bn.TooLargeError, match=r"effective sample size is \d.* reach 20"):
        batch_means.estimate_from_batches(
            lambda count: batch_means.BatchSummary(0.0, np.ones(1), 1.0), 1000, budget
        )


def test_mpe_seed_selects_the_search():
    net = create_grid_network(12)
    options = {"method": "mini-buckets", "memory": 5000, "iterations": 5}
    options["evidence"] = {f"11,{column}": column % 2 for column in range(12)}
    results = [net.mpe(seed=seed, **options) for seed in range(5)]
    assert len({result.log_probability for result in results}) > 1
    assert net.mpe(**options).assignment == results[0].assignment
    assert (
        net.mpe(options["evidence"], **results[2].diagnostics.settings).assignment
        == results[2].assignment
    )
