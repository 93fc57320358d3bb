"""Small inputs on which Bayesian-network libraries are known to return wrong results."""

import math

import numpy as np
import pytest
from helpers import (
    compute_weighted_joint,
    create_binary_cpt,
    create_random_evidence,
    create_random_network,
)

import beliefnet as bn
from beliefnet.engine import Limits


def run_repeated_queries(net, *arguments):
    """Repeat a query, to return results from before and after a circuit is compiled."""
    return [net.query(*arguments) for _ in range(6)]


@pytest.mark.parametrize("method_name", ["query", "joint", "probability", "plan"])
def test_pruning_preserves_a_contradiction(method_name, backend):
    net = bn.Network(
        [
            create_binary_cpt("A", 0.2),
            create_binary_cpt("B", 0.4),
            create_binary_cpt("G", [0, 0, 0, 1], "A", "B"),
            create_binary_cpt("L", [0.1, 0.7], "G"),
        ]
    )
    for _ in range(6):
        with pytest.raises(bn.ImpossibleEvidenceError, match="G=1, A=0 cannot") as error_info:
            getattr(net, method_name)(
                "L=1" if method_name == "probability" else "L", {"G": 1, "B": 1, "A": 0}
            )
        assert error_info.value.conflict == {"G": "1", "A": "0"}


def test_conflicts_are_impossible_and_minimal(numba_backend):
    rng, conflict_count = np.random.default_rng(0), 0
    while conflict_count < 150:
        net = create_random_network(rng, 8, zero_fraction=0.5)
        evidence = create_random_evidence(rng, net, 0.6)
        if compute_weighted_joint(net, evidence).any():
            continue
        with pytest.raises(bn.ImpossibleEvidenceError) as error_info:
            net.query(evidence=evidence)
        conflict, conflict_count = error_info.value.conflict, conflict_count + 1
        assert conflict.items() <= evidence.items()
        assert not compute_weighted_joint(net, conflict).any()
        for name in conflict:
            assert compute_weighted_joint(
                net, {other: state for other, state in conflict.items() if other != name}
            ).any()


def test_contradiction_that_simplification_cannot_detect():
    roots = [create_binary_cpt(name, 0.5) for name in "ABC"]
    gates = [create_binary_cpt(pair, [0, 1, 1, 0], *pair) for pair in ("AB", "BC", "AC")]
    net = bn.Network([*roots, *gates, create_binary_cpt("Other", 0.5)])
    with pytest.raises(bn.ImpossibleEvidenceError) as error_info:
        net.query("Other", {"AB": 1, "Other": 1, "BC": 1, "AC": 1})
    assert set(error_info.value.conflict) == {"AB", "BC", "AC"}


def create_naive_bayes(*groups):
    rows = [row for count, row in groups for _ in range(count)]
    children = [create_binary_cpt(f"C{index}", row, "H") for index, row in enumerate(rows)]
    return bn.Network([create_binary_cpt("H", 0.3), *children]), {
        child.name: "1" for child in children
    }


@pytest.mark.parametrize(
    ("groups", "log_evidence"),
    [
        ([(65, [0.001, 0.002]), (65, [0.002, 0.001])], -370.433050 * math.log(10)),
        ([(1000, [0.1, 0.9]), (1000, [0.9, 0.1])], -2407.945609),
    ],
)
def test_many_findings_do_not_underflow(groups, log_evidence, numba_backend):
    net, evidence = create_naive_bayes(*groups)
    for posterior in run_repeated_queries(net, "H", evidence):
        assert posterior["H"]["1"] == pytest.approx(0.3, abs=1e-10)
        assert posterior.log_evidence == pytest.approx(log_evidence, abs=2e-6)
    assert net.joint("H", evidence)["1"] == pytest.approx(0.3, abs=1e-10)
    codes = np.ones((len(evidence), 40), np.int32)
    posteriors, row_log_evidence = net.inference_context.score_rows(
        range(1, len(net)), codes, [0], Limits()
    )
    np.testing.assert_allclose(posteriors[1], 0.3)
    np.testing.assert_allclose(row_log_evidence, log_evidence)


@pytest.mark.parametrize("probability", [1e-40, 1e-90, 1e-140])
def test_small_posteriors_keep_their_relative_precision(probability, backend):
    net, evidence = create_naive_bayes((2, [probability, probability * probability]))
    for posterior in run_repeated_queries(net, "H", evidence):
        assert posterior["H"]["1"] == pytest.approx(0.3 / 0.7 * probability**2, rel=1e-10, abs=0)


def test_smallest_subnormal_probability_is_not_zero(backend):
    net, evidence = create_naive_bayes((3, [5e-324, 0]))
    for posterior in run_repeated_queries(net, "H", evidence):
        assert posterior["H"]["0"] == 1
        assert posterior.log_evidence == pytest.approx(math.log(0.7) + 3 * math.log(5e-324))


def test_a_long_chain_equals_the_forward_algorithm(numba_backend):
    length, transition, emission = 3000, np.array([[0.8, 0.2], [0.1, 0.9]]), np.array([0.03, 0.002])
    nodes, belief, log_evidence = [create_binary_cpt("H0", 0.6)], np.array([0.4, 0.6]), 0.0
    for step in range(1, length + 1):
        nodes += [
            create_binary_cpt(f"H{step}", transition[:, 1], f"H{step - 1}"),
            create_binary_cpt(f"O{step}", emission, f"H{step}"),
        ]
        belief = belief @ transition * emission
        belief, log_evidence = belief / belief.sum(), log_evidence + math.log(belief.sum())
    posterior = bn.Network(nodes).query(evidence={f"O{step}": "1" for step in range(1, length + 1)})
    np.testing.assert_allclose(posterior[f"H{length}"].array, belief, rtol=1e-10)
    assert posterior.log_evidence == pytest.approx(log_evidence, rel=1e-12)


def test_identical_factors_are_both_multiplied(backend):
    net = bn.Network(
        [
            create_binary_cpt("F", 0.1),
            create_binary_cpt("U", [0.2, 0.7], "F"),
            create_binary_cpt("V", [0.2, 0.7], "F"),
        ]
    )
    for posterior in run_repeated_queries(net, "F", {"U": "1", "V": "1"}):
        assert posterior["F"]["1"] == pytest.approx(0.576470588)


def test_integer_evidence_is_a_label_not_an_index():
    net = bn.Network(
        [create_binary_cpt("A", 0.2), bn.Table("B", [1, 2], [[0.9, 0.1], [0.3, 0.7]], "A")]
    )
    assert net.query("A", {"B": 1})["A"][1] == pytest.approx(0.076923077)
    for index in (0, -1, True):
        with pytest.raises(bn.InputError, match="Its states are 1, 2"):
            net.query("A", {"B": index})


def test_default_method_is_exact_on_a_loop():
    children = [create_binary_cpt(name, [0.1, 0.9], "S") for name in "UV"]
    posterior = bn.Network(
        [create_binary_cpt("S", 0.5), *children, create_binary_cpt("G", [0, 1, 1, 0], "U", "V")]
    ).query()
    assert posterior["G"]["1"] == pytest.approx(0.18)
    assert posterior.exact


def test_a_wide_noisy_or_is_not_expanded(numba_backend):
    causes = [bn.Table(f"C{index}", ["true", "false"], [0.01, 0.99]) for index in range(500)]
    effect = bn.NoisyOr("E", causes={cause.name: 0.6 for cause in causes}, leak=0.001)
    for posterior in run_repeated_queries(bn.Network([*causes, effect]), None, {"E": "true"}):
        assert math.exp(posterior.log_evidence) == pytest.approx(0.950710128)
        assert posterior["C0"]["true"] == pytest.approx(0.010309820)
        assert posterior["C499"]["true"] == pytest.approx(0.010309820)
