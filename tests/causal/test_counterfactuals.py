from itertools import product

import numpy as np
import pytest
from helpers import create_binary_cpt

import beliefnet as bn
from beliefnet import causal
from beliefnet.causal import counterfactual


def create_structural_model(rng, variable_count=4):
    """Create a network in which each V is a function of earlier ones and of its noise U."""
    cpts = []
    for child in range(variable_count):
        parents = [f"V{parent}" for parent in range(child) if rng.random() < 0.7]
        outputs = rng.integers(2, size=3 * 2 ** len(parents)).tolist()
        cpts.append(bn.Table(f"U{child}", range(3), rng.dirichlet([1, 1, 1])))
        cpts.append(bn.Deterministic(f"V{child}", outputs, [*parents, f"U{child}"], [0, 1]))
    return bn.Network(cpts)


def marginalize_noise(net):
    """Create a network of stochastic CPTs with the same distribution over the V variables."""
    return bn.Network(
        bn.Table(
            cpt.name,
            cpt.states,
            np.einsum("...uv,u", cpt.to_table(), noise.to_table()),
            cpt.parents[:-1],
        )
        for noise, cpt in zip(net.cpts[::2], net.cpts[1::2], strict=True)
    )


def enumerate_counterfactual(net, event, do, evidence):
    """Compute a counterfactual probability by enumerating the states of the noise variables."""
    tables, masses = {name: net.table(name) for name in net}, np.zeros(2)
    noise_names = net.variables[::2]

    def is_satisfied(required_states, noise, interventions):
        states = dict(noise)
        for name in net.variables[1::2]:
            row = tables[name][tuple(states[parent] for parent in net.parents(name))]
            states[name] = interventions.get(name, row.argmax())
        return required_states.items() <= states.items()

    for noise_states in product(range(3), repeat=len(noise_names)):
        noise = dict(zip(noise_names, noise_states, strict=True))
        if is_satisfied(evidence, noise, {}):
            probability = np.prod([tables[name][state] for name, state in noise.items()])
            masses[int(is_satisfied(event, noise, do))] += probability
    return masses[1] / masses.sum()


def test_points_equal_enumeration_and_bounds_contain_it():
    result_types = set()
    for seed in range(90):
        rng = np.random.default_rng(seed)
        net = create_structural_model(rng)
        event, do, evidence = (
            {f"V{index}": int(rng.integers(2)) for index in rng.choice(candidates, count)}
            for candidates, count in (([2, 3], 2), ([0, 0, 1, 2], 1 + seed % 2), (4, 3))
        )
        if not net.probability(evidence):
            with pytest.raises(bn.ImpossibleEvidenceError):
                counterfactual(net, event, do, evidence)
            continue
        expected = enumerate_counterfactual(net, event, do, evidence)
        assert float(counterfactual(net, event, do, evidence)) == pytest.approx(expected, abs=1e-12)
        result = counterfactual(marginalize_noise(net), event, do, evidence)
        assert result.lower - 1e-9 <= expected <= result.upper + 1e-9
        result_types.add((result.is_point, result.sharp))
    assert result_types == {(True, True), (False, True), (False, False)}


def test_abduction_preserves_dependence_between_noise_variables():
    xor = bn.Gate("Y", "xor", dict.fromkeys("ABX", 1), states=[0, 1], true=1)
    net = bn.Network([*(create_binary_cpt(name, 0.5) for name in "ABX"), xor])
    assert float(counterfactual(net, "Y=0", {"X": 0}, {"X": 1, "Y": 1})) == 1


def test_intervening_with_the_factual_state_preserves_the_outcome():
    net = bn.Network(
        [
            create_binary_cpt("X", 0.3),
            create_binary_cpt("M", [0.2, 0.6], "X"),
            create_binary_cpt("Y", [0.3, 0.8], "M"),
        ]
    )
    assert float(counterfactual(net, "Y=1", {"X": 1}, {"X": 1, "Y": 1})) == pytest.approx(1)
    assert float(counterfactual(net, "Y=0", {"X": 1}, {"X": 1, "Y": 1})) == 0


def test_stochastic_cpts_give_the_bounds_of_tian_and_pearl():
    net = bn.Network([create_binary_cpt("X", 0.5), create_binary_cpt("Y", [0.3, 0.8], "X")])
    denominators = {
        causal.necessity_and_sufficiency: 1,
        causal.necessity: 0.8,
        causal.sufficiency: 0.7,
    }
    for measure, denominator in denominators.items():
        result = measure(net, {"X": 1}, {"Y": 1})
        assert (result.lower, result.upper) == pytest.approx((0.5 / denominator, 0.7 / denominator))
        assert result.sharp
    with pytest.raises(bn.InputError, match="no single value"):
        float(result)


def test_rare_evidence_keeps_the_bounds_valid():
    net = bn.Network([create_binary_cpt("X", 0.5), create_binary_cpt("Y", [1e-14, 1e-13], "X")])
    result = counterfactual(net, "Y=1", {"X": 0}, {"X": 1, "Y": 1})
    assert (result.lower, result.upper) == pytest.approx((0, 0.1))


def test_a_noisy_or_is_a_mechanism_only_when_declared():
    net = bn.Network(
        [bn.Table("Flu", [True, False], [0.1, 0.9]), bn.NoisyOr("Fever", {"Flu": 0.6}, 0.2)]
    )
    assert not causal.necessity(net, {"Flu": True}, "Fever").is_point
    structural_net = causal.structural(net)
    assert float(causal.necessity(structural_net, {"Flu": True}, "Fever")) == pytest.approx(
        0.48 / 0.68
    )
    assert float(causal.sufficiency(structural_net, {"Flu": True}, "Fever")) == pytest.approx(0.6)
    with pytest.raises(bn.InputError, match="Flu is not a noisy-OR"):
        causal.structural(net, "Flu")


@pytest.mark.parametrize("gate_type", [bn.NoisyOr, bn.NoisyAnd])
def test_structural_preserves_the_distribution_of_a_gate_with_many_parents(gate_type):
    causes = [bn.Table(f"C{index}", ["a", "b", "c"], [0.02, 0.03, 0.95]) for index in range(30)]
    gate = gate_type("E", {cause.name: {"a": 0.3, "b": 0.7} for cause in causes}, 0.1)
    net = bn.Network([*causes, gate])
    structural_net = causal.structural(net, "E")
    assert structural_net.probability("C0=b", "E") == pytest.approx(net.probability("C0=b", "E"))
    effect = "E" if gate_type is bn.NoisyOr else "not E"
    result = causal.necessity_and_sufficiency(structural_net, {"C0": "b"}, effect, {"C0": "c"})
    assert 0 < float(result) < 0.7


def test_soft_evidence_applies_to_the_factual_world():
    net = bn.Network(
        [
            create_binary_cpt("U", 0.5),
            create_binary_cpt("X", 0.5),
            create_binary_cpt("Y", [0, 1, 1, 0], "U", "X"),
        ]
    )
    for soft_finding in bn.Likelihood({0: 1, 1: 4}), bn.Jeffrey({0: 0.2, 1: 0.8}):
        result = counterfactual(net, "Y=0", {"X": 0}, {"X": 1, "Y": soft_finding})
        assert float(result) == pytest.approx(0.8)


def test_structural_rejects_a_dynamic_network():
    with pytest.raises(bn.InputError, match="got DynamicNetwork: unroll it first"):
        bn.causal.structural(bn.DynamicNetwork([bn.Table("X", [0, 1], [0.5, 0.5])]))
