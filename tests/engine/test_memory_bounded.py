"""Results in parts, with merged variables, and gradients, against those of a single run."""

import math

import numpy as np
import pytest
from helpers import create_grid_network, create_random_evidence, create_random_network

import beliefnet as bn
from beliefnet.engine import (
    REQUIRES_GRADIENT,
    Limits,
    QuerySpec,
    get_state_indices,
    merge_equivalent_variables,
    pack_factors,
    run_query,
    use_strategy,
)
from beliefnet.engine.execution import memory_bounded, runner
from beliefnet.engine.execution.job import prepare_job

pytestmark = pytest.mark.usefixtures("numba_backend")


@pytest.fixture
def run_memories(monkeypatch):
    """Records the memory of each run, and removes the lower bound on memory limits."""
    monkeypatch.setattr(memory_bounded, "MIN_MEMORY", 0)
    memories, run_plan = [], runner.run_plan

    def record_run(plan, *args):
        memories.append(plan.memory)
        return run_plan(plan, *args)

    monkeypatch.setattr(runner, "run_plan", record_run)
    return memories


@pytest.mark.parametrize("is_parallel", [False, True])
def test_any_budget_gives_the_same_results(run_memories, monkeypatch, is_parallel):
    monkeypatch.setattr(
        memory_bounded, "_PARALLEL_THRESHOLD_SECONDS", 0 if is_parallel else math.inf
    )
    rng = np.random.default_rng(0)
    for seed in range(12):
        net = create_grid_network(8, seed, deterministic_fraction=0.3 * (seed % 2))
        assignment = net.mpe().assignment
        evidence = {name: assignment[name] for name in create_random_evidence(rng, net, 0.06)}
        expected_posterior, table = (
            net.query(evidence=evidence),
            net.joint(["0,5", "7,7"], evidence),
        )
        budget, fractions = max(run_memories) / 4, []
        monkeypatch.setattr(memory_bounded, "MIN_MEMORY", budget)
        run_memories.clear()
        parts = bn.Network(net.cpts).query(
            evidence=evidence, memory=budget, progress=fractions.append
        )
        joint = net.joint(["0,5", "7,7"], evidence, memory=budget)
        assert len(run_memories) > 2
        assert max(run_memories) <= budget
        assert fractions == sorted(fractions)
        assert fractions[-1] == pytest.approx(1)
        assert parts.log_evidence == pytest.approx(expected_posterior.log_evidence)
        np.testing.assert_allclose(joint.array, table.array, atol=1e-12)
        for name in net:
            np.testing.assert_allclose(
                parts[name].array, expected_posterior[name].array, atol=1e-12
            )


def test_a_long_network_is_partitioned_and_loses_no_digits(run_memories, monkeypatch):
    """The first half makes one state 1e-950 times as likely, and the second half undoes it."""
    monkeypatch.setattr(memory_bounded, "_slice_job", None)
    rows = 1000 * [[[0.1, 0.9], [0.9, 0.1]]] + 1000 * [[[0.9, 0.1], [0.1, 0.9]]]
    nodes = [bn.Table("H0", [0, 1], [0.7, 0.3])]
    for step, row in enumerate(rows, 1):
        nodes.append(bn.Table(f"H{step}", [0, 1], np.eye(2), f"H{step - 1}"))
        nodes.append(bn.Table(f"O{step}", [0, 1], row, f"H{step}"))
    evidence = {f"O{step}": "1" for step in range(1, 2001)}
    posterior = bn.Network(nodes).query(evidence=evidence, memory=40_000)
    assert len(run_memories) > 3
    assert posterior.log_evidence == pytest.approx(-2407.945609)
    for name in ("H0", "H1000", "H2000"):
        assert posterior[name]["1"] == pytest.approx(0.3)


def test_slicing_finds_independence_in_each_case():
    """A grid far too wide to eliminate, whose cells follow one neighbour or the other."""
    rng, side = np.random.default_rng(0), 36
    nodes = [bn.Table("Switch", [0, 1], [0.3, 0.7])]
    for cpt in create_grid_network(side).cpts:
        rows = rng.dirichlet([1, 1], (2, 2))
        table = np.stack([np.repeat(rows[0][:, None], 2, 1), np.repeat(rows[1][None], 2, 0)])
        switched = (
            bn.Table(cpt.name, [0, 1], table, ["Switch", *cpt.parents])
            if len(cpt.parents) == 2
            else cpt
        )
        nodes.append(switched)
    net, evidence = bn.Network(nodes), {f"{side - 1},{side - 1}": "1"}
    assert net.plan(evidence=evidence, seconds=1).seconds > 10
    slices = [net.query(evidence=[evidence, {"Switch": state}]) for state in "01"]
    weights = np.exp([part.log_evidence for part in slices])
    posterior = net.query(evidence=evidence, seconds=4)
    assert posterior.log_evidence == pytest.approx(math.log(weights.sum()))
    for name in net:
        expected = weights @ [part[name].array for part in slices] / weights.sum()
        np.testing.assert_allclose(posterior[name].array, expected, atol=1e-12)
    best = max(net.mpe([evidence, {"Switch": state}]).log_probability for state in "01")
    assert net.mpe(evidence, seconds=4).log_probability == pytest.approx(best)


@use_strategy("circuit")
def test_sparse_joins():
    rng = np.random.default_rng(3)
    for _ in range(100):
        net = create_random_network(rng, 9, zero_fraction=0.6)
        context, targets = net.inference_context, np.flatnonzero(rng.random(9) < 0.6)
        conditioned = context.lowered_network.apply_findings(
            context.parse_evidence(create_random_evidence(rng, net, 0.15))
        )
        job = prepare_job(QuerySpec(np.zeros(9, np.int64), targets), *conditioned)
        if job is not None and (dense := runner.run_job(job, Limits())).log_total > -math.inf:
            actual, states = (
                memory_bounded.run_sparse_job(job, 1e9, 1),
                get_state_indices(job.simplified.factors, targets),
            )
            assert actual.log_total == pytest.approx(dense.log_total)
            np.testing.assert_allclose(actual.marginals[states], dense.marginals[states])


def compute_product(factors):
    operands = [np.ones(factors.sizes), list(range(len(factors.sizes)))]
    for factor in range(len(factors.owners)):
        operands += [factors.get_table(factor), factors.get_scope(factor).tolist()]
    return np.einsum(*operands, operands[1])


def test_merging_keeps_the_product():
    rng, changed_count = np.random.default_rng(1), 0
    for _ in range(200):
        sizes = rng.integers(2, 4, 6)
        scopes = [rng.permutation(6)[: rng.integers(1, 4)].tolist() for _ in range(9)]
        tables = [rng.random(sizes[scope]) for scope in scopes]
        for table in tables:
            if table.ndim == 2:
                table *= np.eye(table.shape[1])[rng.integers(table.shape[1], size=len(table))]
        factors = pack_factors(sizes.tolist(), scopes, tables, [-1] * 9)
        if (merged := merge_equivalent_variables(factors)) is not None:
            changed_count += not np.array_equal(merged.scope, factors.scope)
            np.testing.assert_allclose(compute_product(merged), compute_product(factors))
    assert changed_count > 100


def test_gradients_include_zero_entries():
    rng = np.random.default_rng(2)
    for _ in range(60):
        net = create_random_network(rng, 5)
        context = net.inference_context
        factors, weights = context.lowered_network.apply_findings(
            context.parse_evidence(create_random_evidence(rng, net))
        )
        factor_mask = rng.random(5) < 0.6
        marked = factors._replace(owners=np.where(factor_mask, REQUIRES_GRADIENT, factors.owners))
        spec = QuerySpec(np.zeros(5, np.int64))
        actual = run_query(spec, marked, weights, Limits())
        if actual.log_total == -math.inf:
            continue
        cells = np.flatnonzero(np.repeat(factor_mask, np.diff(factors.value_start)))
        for cell, gradient in zip(cells, actual.gradients, strict=True):
            incremented = marked._replace(
                values=factors.values + (np.arange(len(factors.values)) == cell)
            )
            log_ratio = run_query(spec, incremented, weights, Limits()).log_total - actual.log_total
            assert gradient == pytest.approx(math.expm1(log_ratio), abs=1e-9)


@pytest.mark.parametrize("names", [["0,0"], ["0,1"], ["0,1", "5,5", "8,7"]])
def test_map_sums_the_slices_of_summed_variables(run_memories, monkeypatch, names):
    net, evidence = create_grid_network(9), {"0,0": "1", "8,8": "1"}
    table = net.joint(names, evidence)
    budget = max(run_memories) / 4
    monkeypatch.setattr(memory_bounded, "MIN_MEMORY", budget)
    actual = net.explanations(2, names, evidence, memory=budget)
    expected = np.sort(table.array[table.array > 0])[::-1][:2]
    for explanation, probability in zip(actual, expected, strict=True):
        assert explanation.log_probability == pytest.approx(
            math.log(probability) + table.log_evidence
        )
        assert table[explanation.assignment] == pytest.approx(probability)
