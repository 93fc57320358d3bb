"""Sentences, sets, likelihoods and Jeffrey findings, against enumeration."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_posterior,
    compute_full_joint,
    compute_marginal,
    compute_weighted_joint,
    create_binary_cpt,
    create_random_network,
)

import beliefnet as bn

pytestmark = pytest.mark.usefixtures("numba_backend")


def create_random_sentence(rng, net, depth):
    """Return a sentence, and the mask of the joint states that satisfy it."""
    if depth == 0:
        name = str(rng.choice(net.variables))
        states = {state for state in net.states(name) if rng.random() < 0.6} or {"s0"}
        shape = [-1 if other == name else 1 for other in net.variables]
        return bn.Is(name, states), np.reshape(
            [state in states for state in net.states(name)], shape
        )
    (left, left_mask), (right, right_mask) = (
        create_random_sentence(rng, net, rng.integers(depth)) for _ in "ab"
    )
    return [
        (left & right, left_mask & right_mask),
        (left | right, left_mask | right_mask),
        (left.implies(right), ~left_mask | right_mask),
        (~(left & right), ~(left_mask & right_mask)),
    ][rng.integers(4)]


def test_sentences_as_evidence_and_as_events():
    rng = np.random.default_rng(0)
    for _ in range(300):
        net = create_random_network(rng, 6)
        (sentence, sentence_mask), (event, event_mask) = (
            create_random_sentence(rng, net, 4) for _ in "ab"
        )
        name = net.variables[0]
        soft = {name: bn.Likelihood({state: rng.random() for state in net.states(name)})}
        joint, evidence = compute_weighted_joint(net, soft) * sentence_mask, [str(sentence), soft]
        if not joint.any():
            with pytest.raises(bn.ImpossibleEvidenceError) as error_info:
                net.probability(event, evidence)
            assert net.probability(error_info.value.conflict) == 0
            continue
        assert_posterior(net, net.query(evidence=evidence), joint)
        expected = (joint * event_mask).sum() / joint.sum()
        assert net.probability(event, evidence) == pytest.approx(expected, rel=1e-10, abs=0)


def test_sentence_cost_is_linear_in_its_length():
    net = bn.Network(
        bn.Table(f"X{index}", ["true", "false"], [0.001, 0.999]) for index in range(2000)
    )
    disjunction = " or ".join(net.variables)
    assert net.probability(disjunction) == pytest.approx(1 - 0.999**2000)
    assert net.probability("X7", disjunction) == pytest.approx(0.001 / (1 - 0.999**2000))


@pytest.fixture
def pair_network():
    return bn.Network([create_binary_cpt("A", 0.2), create_binary_cpt("B", [0.1, 0.7], "A")])


def test_likelihood_and_jeffrey_findings_differ(pair_network):
    virtual = pair_network.query(evidence={"B": bn.Likelihood({0: 0.2, 1: 0.8})})
    assert virtual["A"][1] == pytest.approx(0.373493976)
    assert virtual.log_evidence == pytest.approx(math.log(0.78 * 0.2 + 0.22 * 0.8))
    jeffrey = pair_network.query(evidence={"B": bn.Jeffrey({0: 0.2, 1: 0.8})})
    assert (jeffrey["A"][1], jeffrey["B"][1]) == pytest.approx((0.524475524, 0.8))
    assert jeffrey.log_evidence == 0
    assert pair_network.probability("A=1", {"B": bn.Jeffrey({0: 0.2, 1: 0.8})}) == pytest.approx(
        0.524475524
    )


def test_likelihoods_multiply_without_underflow_or_overflow(pair_network):
    small, large = bn.Likelihood({0: 1e-300, 1: 2e-300}), bn.Likelihood({0: 1e300, 1: 1e300})
    for _ in range(6):
        posterior = pair_network.query("B", [{"B": small}, {"B": small}, {"A": large}])
        assert posterior["B"][1] == pytest.approx(0.88 / 1.66)
        assert posterior.log_evidence == pytest.approx(math.log(1.66e-300))
        assert pair_network.query(evidence={"A": large}).log_evidence == pytest.approx(
            math.log(1e300)
        )


def test_several_jeffrey_findings_equal_proportional_fitting():
    rng = np.random.default_rng(1)
    for _ in range(25):
        net = create_random_network(rng, 6, zero_fraction=0)
        observed = {net.variables[0]: "s0"}
        target_marginals = {
            name: rng.dirichlet(np.ones(len(net.states(name)))) for name in net.variables[1:4]
        }
        joint = compute_weighted_joint(net, observed)
        log_evidence = math.log(joint.sum())
        for name in 300 * list(target_marginals):
            shape = [-1 if other == name else 1 for other in net.variables]
            joint = joint * (target_marginals[name] / compute_marginal(net, joint, name)).reshape(
                shape
            )
        jeffrey_findings = {
            name: bn.Jeffrey(dict(zip(net.states(name), marginal, strict=True)))
            for name, marginal in target_marginals.items()
        }
        posterior = net.query(evidence=[jeffrey_findings, observed])
        assert posterior.log_evidence == pytest.approx(log_evidence)
        for name in net:
            np.testing.assert_allclose(
                posterior[name].array, compute_marginal(net, joint, name), atol=1e-9
            )


def test_jeffrey_findings_at_and_beyond_the_feasible_boundary():
    net = bn.Network(
        [
            create_binary_cpt("A", 0.2),
            create_binary_cpt("B", [0.5, 1], "A"),
            create_binary_cpt("C", 0.5),
        ]
    )

    def create_findings(a, b):
        return {
            name: bn.Jeffrey({0: 1 - p, 1: p}) for name, p in {"A": a, "B": b, "C": 0.1}.items()
        }

    table = net.joint(["A", "B"], create_findings(0.6, 0.6)).array
    np.testing.assert_allclose(table, [[0.4, 0], [0, 0.6]], atol=1e-9)
    for infeasible_probability in (0.599, 0.1, 0):
        with pytest.raises(bn.ImpossibleEvidenceError, match="cannot hold together") as error_info:
            net.query(evidence=create_findings(0.6, infeasible_probability))
        assert set(error_info.value.conflict) == {"A", "B"}


def test_jeffrey_finding_conflicts_with_an_observation(pair_network):
    evidence = [{"B": 1}, {"B": bn.Jeffrey({0: 0.5, 1: 0.5})}]
    with pytest.raises(bn.ImpossibleEvidenceError) as error_info:
        pair_network.query(evidence=evidence)
    assert len(pickle.loads(pickle.dumps(error_info.value)).conflict) == 2


def test_two_observed_states_of_a_variable_conflict(pair_network):
    with pytest.raises(bn.ImpossibleEvidenceError, match="A=0, A=1 cannot"):
        pair_network.query(evidence=[{"A": 0}, {"B": 1}, {"a": 1}])


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"B": {0: 0.2, 1: 0.8}}, "wrap them in Likelihood or Jeffrey"),
        ({"B": bn.Likelihood({0: 0.2})}, "needs a weight for each of 0, 1"),
        ({"B": bn.Jeffrey({0: 0.2, 1: 0.7})}, "sums to 0.9"),
        ([{"B": bn.Jeffrey({0: 1})}, {"B": bn.Jeffrey({1: 1})}], "cannot both hold"),
        ({"B": None}, "None is not a name"),
        ({"Bb": 1}, "Did you mean B"),
        (3, "Evidence must be a mapping"),
    ],
)
def test_invalid_evidence_is_rejected(pair_network, evidence, message):
    with pytest.raises(bn.InputError, match=message):
        pair_network.query(evidence=evidence)


def test_number_selects_the_interval_that_contains_it():
    age = bn.Table("Age", ["young", "old"], [0.4, 0.6])
    net = bn.Network([age], details={"Age": bn.Details(bounds=(0, 40, 120))})
    assert net.query(evidence={"Age": 41.5})["Age"]["old"] == 1
    assert compute_full_joint(net)[0] == pytest.approx(net.probability({"Age": "39"}))
    with pytest.raises(bn.InputError, match="no state 121"):
        net.query(evidence={"Age": 121})


def test_jeffrey_finding_on_a_state_whose_posterior_underflows():
    net = bn.Network(
        [
            create_binary_cpt("C", 0.5),
            *(create_binary_cpt(f"F{index}", [0.1, 0.9], "C") for index in range(800)),
        ]
    )
    jeffrey = {"C": bn.Jeffrey({0: 0.3, 1: 0.7})}
    observed = [{f"F{index}": 1} for index in range(800)]
    assert net.probability({"F799": 1}, [jeffrey, *observed[:400]]) == pytest.approx(0.66)
    for weight in (1e-320, 1e308):
        soft = {"C": bn.Likelihood({0: weight, 1: weight})}
        assert net.query("C", [jeffrey, soft])["C"][0] == pytest.approx(0.3)
    with pytest.raises(bn.TooLargeError, match="odds"):
        net.query("C", [jeffrey, *observed])


def test_table_with_several_rows_is_rejected_as_evidence(pair_network):
    assert pair_network.query("B", pd.DataFrame({"B": [1]}))["B"][1] == 1
    with pytest.raises(bn.InputError, match="use predict instead"):
        pair_network.query(evidence=pd.DataFrame({"B": [0, 1]}))
