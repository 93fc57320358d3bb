"""Diagnosis of netlists, checked against an independent parser and simulator."""

import math
import re
from itertools import compress, product

import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, requires_shared_data

import beliefnet as bn
from beliefnet.diagnosis import leading_diagnoses
from beliefnet.diagnosis.diagnose import DiagnosisProblem

MODE_PRIORS = {"ok": 0.999, "stuck_at_0": 0.0005, "stuck_at_1": 0.0005}
GATE_FUNCTIONS = {"AND": all, "OR": any, "BUFF": any, "XOR": lambda bits: sum(bits) % 2 == 1}
INVERTED_GATES = {"NAND": "AND", "NOR": "OR", "NOT": "BUFF", "XNOR": "XOR"}
MIXED_NETLIST = """INPUT(a)\nINPUT(b)\nINPUT(c)  # a comment\nOUTPUT(y)\nOUTPUT(z)
p = XNOR(a, b, c, a)\nq = NOR(a, p)\nr = AND(b, b, c)\ny = XOR(q, r)\nz = NOT(p)"""


class Circuit:
    def __init__(self, path):
        text = path.read_text()
        self.net = bn.load(path)
        self.inputs, self.outputs = (
            re.findall(rf"{keyword}\((\w+)", text) for keyword in ("INPUT", "OUTPUT")
        )
        self.gates = {
            name: (gate_type, operands.split(", "))
            for name, gate_type, operands in re.findall(r"(\w+) = (\w+)\((.*)\)", text)
        }

    def simulate(self, inputs, faults):
        values = {name: inputs[name] for name in self.inputs}
        for name, (gate_type, operands) in self.gates.items():
            value = GATE_FUNCTIONS[INVERTED_GATES.get(gate_type, gate_type)](
                values[operand] for operand in operands
            )
            mode = faults.get(f"{name}_health", "ok")
            values[name] = (
                value != (gate_type in INVERTED_GATES) if mode == "ok" else mode == "stuck_at_1"
            )
        return values

    def is_consistent(self, observations, faults):
        return all(
            observation.items() <= self.simulate(observation, faults).items()
            for observation in observations
        )

    def inject_faults(self, rng, fault_count, observation_count=1):
        """Draw faults, and observations of which the first rules out a healthy circuit."""
        while True:
            gates = rng.choice(list(self.gates), fault_count, replace=False)
            faults = {f"{gate}_health": f"stuck_at_{rng.integers(2)}" for gate in gates}
            observations = []
            for _ in range(observation_count):
                inputs = {name: bool(rng.integers(2)) for name in self.inputs}
                values = self.simulate(inputs, faults)
                observations.append(inputs | {name: values[name] for name in self.outputs})
            if not self.is_consistent(observations[:1], {}):
                return faults, observations


def load_shared_circuit(name):
    return Circuit(SHARED_DIRECTORY / "netlists" / f"{name}.bench")


@pytest.fixture(params=["mixed", pytest.param("c17", marks=requires_shared_data)])
def small_circuit(request, tmp_path):
    (tmp_path / "mixed.bench").write_text(MIXED_NETLIST)
    return (
        load_shared_circuit("c17") if request.param == "c17" else Circuit(tmp_path / "mixed.bench")
    )


def select_minimal_sets(sets):
    return {members for members in sets if not any(other < members for other in sets)}


def force_search(monkeypatch):
    """Select the search method, which no option does for a circuit that inference can solve."""
    monkeypatch.setattr(
        DiagnosisProblem,
        "solve_by_inference",
        lambda problem, _, *arguments: problem.solve_by_search(*arguments),
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("use_search", [False, True])
def test_small_circuits_equal_enumeration(small_circuit, seed, use_search, monkeypatch):
    if use_search:
        force_search(monkeypatch)
    _, observations = small_circuit.inject_faults(
        np.random.default_rng(seed), 1 + seed % 2, 1 + seed % 3
    )
    names = [f"{gate}_health" for gate in small_circuit.gates]
    assignments = [
        dict(zip(names, modes, strict=True)) for modes in product(MODE_PRIORS, repeat=len(names))
    ]
    assignments = [
        assignment
        for assignment in assignments
        if small_circuit.is_consistent(observations, assignment)
    ]
    probabilities = np.array(
        [math.prod(map(MODE_PRIORS.get, assignment.values())) for assignment in assignments]
    )
    probabilities /= probabilities.sum()
    result = bn.diagnose(small_circuit.net, observations=observations, k=20)

    assert result.faults.exact
    for row in result.faults:
        faulty = [assignment[row.component] != "ok" for assignment in assignments]
        assert row.probability == pytest.approx(probabilities @ faulty)
    assert [row.probability for row in result.diagnoses] == pytest.approx(
        sorted(probabilities)[::-1][:20]
    )
    for row in result.diagnoses:
        assert row.probability == pytest.approx(probabilities[assignments.index(row.modes)])
    diagnoses = select_minimal_sets(
        {
            frozenset(name for name in names if assignment[name] != "ok")
            for assignment in assignments
        }
    )
    assert {frozenset(row.components) for row in result.minimal_diagnoses} == diagnoses
    subsets = {frozenset(compress(names, bits)) for bits in product([0, 1], repeat=len(names))}
    conflicts = select_minimal_sets(
        {subset for subset in subsets if all(subset & other for other in diagnoses)}
    )
    assert {frozenset(row.components) for row in result.conflicts} == conflicts
    assert (
        bn.diagnose(small_circuit.net, observations=observations, k=1).conflicts[:]
        == result.conflicts[:1]
    )
    assert result.minimal_diagnoses.complete
    assert result.conflicts.complete
    for row in result.measurements:
        true_probability = probabilities @ [
            small_circuit.simulate(observations[-1], assignment)[row.variable]
            for assignment in assignments
        ]
        bits = -sum(p * math.log2(p) for p in (true_probability, 1 - true_probability) if p > 0)
        assert row.bits == pytest.approx(bits, abs=1e-9)


def test_left_out_bounds_the_error_of_truncated_search(small_circuit, monkeypatch):
    _, observations = small_circuit.inject_faults(np.random.default_rng(0), 1, 2)
    exact = bn.diagnose(small_circuit.net, observations=observations, k=2)
    force_search(monkeypatch)
    monkeypatch.setattr(leading_diagnoses, "MAX_EXTRA_DIAGNOSES", 3)
    result = bn.diagnose(small_circuit.net, observations=observations, k=2)
    expected = {row.component: row.probability for row in exact.faults}
    error = max(abs(row.probability - expected[row.component]) for row in result.faults)
    assert 0 < error <= result.faults.left_out < 1
    assert "estimated from the leading diagnoses" in repr(result.faults)


@requires_shared_data
@pytest.mark.parametrize("name", ["c432", "c499", "c880"])
@pytest.mark.parametrize("fault_count", [1, 2])
def test_the_five_best_diagnoses_are_confirmed_by_simulation(name, fault_count):
    circuit = load_shared_circuit(name)
    faults, observations = circuit.inject_faults(np.random.default_rng(fault_count), fault_count)
    result = bn.diagnose(circuit.net, observations[0])
    assert result.diagnoses.proved
    assert len({str(row.faults) for row in result.diagnoses}) == 5
    assert all(circuit.is_consistent(observations, row.faults) for row in result.diagnoses)
    single_faults = [
        {f"{gate}_health": mode} for gate in circuit.gates for mode in list(MODE_PRIORS)[1:]
    ]
    single_faults = [fault for fault in single_faults if circuit.is_consistent(observations, fault)]
    fault_counts = [len(row.faults) for row in result.diagnoses]
    assert fault_counts.count(1) == min(5, len(single_faults))
    assert fault_counts == sorted(fault_counts)
    assert fault_counts[0] <= len(faults)


@requires_shared_data
def test_search_is_the_fallback_when_inference_exceeds_the_timeout():
    circuit = load_shared_circuit("c499")
    _, observations = circuit.inject_faults(np.random.default_rng(0), 2, 8)
    result = bn.diagnose(circuit.net, observations=observations)
    assert not result.faults.exact
    assert result.diagnoses.proved
    assert all(circuit.is_consistent(observations, row.faults) for row in result.diagnoses)


def test_suggested_measurements_isolate_a_fault_sooner_than_random_ones(tmp_path):
    chain = [f"s{index + 1} = NOT(s{index})" for index in range(24)]
    (tmp_path / "chain.bench").write_text("\n".join(["INPUT(s0)", "OUTPUT(s24)", *chain]))
    circuit, rng = Circuit(tmp_path / "chain.bench"), np.random.default_rng(0)
    step_counts = {True: 0, False: 0}
    for _ in range(5):
        faults, [observation] = circuit.inject_faults(rng, 1)
        signals = circuit.simulate(observation, faults)
        for is_guided in step_counts:
            evidence = dict(observation)
            while (result := bn.diagnose(circuit.net, evidence, k=1)).faults[0].probability < 0.9:
                unobserved = [name for name in signals if name not in evidence]
                probe = (
                    result.measurements[0].variable if is_guided else str(rng.choice(unobserved))
                )
                evidence[probe] = signals[probe]
                step_counts[is_guided] += 1
            assert result.diagnoses[0].faults == faults
    assert step_counts[True] <= 5 * 5 < step_counts[False]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b = DFF(a)", "line 2: b is a flip-flop"),
        ("b = MUX(a)", "line 2: There is no gate 'mux'"),
        ("b = NOT(a, a)", "line 2: .* needs one input"),
        ("b = AND(a, c)", "line 2: b has the unknown parent 'c'"),
        ("b = AND(a, b)", "line 2: .*(cycle|own parent)"),
        ("a = NOT(a)", "line 2: a is declared twice"),
        ("OUTPUT(b)", "line 2: The output b has no driver"),
        ("b = AND()", "line 2: Expected"),
    ],
)
def test_invalid_netlists_are_rejected(tmp_path, line, message):
    (tmp_path / "bad.bench").write_text(f"INPUT(a)\n{line}")
    with pytest.raises(bn.InputError, match=message):
        bn.load(tmp_path / "bad.bench")
