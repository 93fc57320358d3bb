import json
import math

import numpy as np
import pytest
from helpers import (
    create_binary_cpt,
    create_grid_network,
    create_random_evidence,
    create_random_network,
    create_structured_network,
)

import beliefnet as bn
from beliefnet.analysis import sensitivity
from beliefnet.analysis.parameters import get_parameters


def replace_parameter(net, parameter, x):
    """Return the network with one parameter set to ``x``, and its row co-varied proportionally."""
    parameters = get_parameters(net.inference_context)
    cell = parameters.find_cell(parameter.variable, parameter.state, parameter.given)
    variable_index, row_index, state_index = parameters.locate_cell(cell)
    rows = parameters.get_rows(variable_index).copy()
    row = rows[row_index]
    assert row[state_index] == parameter.value
    row[state_index] = 0
    row[:] = row if row.any() else np.arange(len(row)) != state_index
    row *= (1 - x) / row.sum()
    row[state_index] = x
    return net.replace(parameters.create_cpt(variable_index, rows))


def assert_matches_queries(net, event, evidence, rng, sample_count=6):
    try:
        posterior = net.probability(event, evidence)
    except bn.ImpossibleEvidenceError:
        with pytest.raises(bn.ImpossibleEvidenceError):
            sensitivity(net, event, evidence)
        return
    result = sensitivity(net, event, evidence)
    assert result.posterior == pytest.approx(posterior, abs=1e-12)
    sampled_rows = [result[index] for index in rng.permutation(len(result))[:sample_count]]
    for parameter in [*result[:2], *sampled_rows]:
        x, step = rng.uniform(0.01, 0.99), 1e-8 if parameter.value < 0.5 else -1e-8
        expected, perturbed = (
            replace_parameter(net, parameter, value).probability(event, evidence)
            for value in (x, parameter.value + step)
        )
        assert parameter.function(x) == pytest.approx(expected, abs=1e-10)
        assert parameter.derivative == pytest.approx(
            (perturbed - posterior) / step, rel=1e-4, abs=1e-6
        )
        assert parameter.low - 1e-12 <= expected <= parameter.high + 1e-12


@pytest.mark.parametrize("seed", range(25))
def test_tables_with_zeros_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng, variable_count=6)
    soft_evidence = {"V4": bn.Likelihood({state: rng.random() for state in net.states("V4")})}
    evidence = [
        create_random_evidence(rng, net, 0.2),
        soft_evidence,
        "V5=s0 or V3!=s0" if seed % 2 else None,
    ]
    assert_matches_queries(net, ["V1=s0", "V2=s0 or V0!=s0"][seed % 3 % 2], evidence, rng)


@pytest.mark.parametrize("seed", range(12))
def test_structured_cpts_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    net = create_structured_network(rng, 9)
    assert_matches_queries(net, "V1 or V7", {"V8": str(rng.choice(["true", "false"]))}, rng, 5)


def test_graded_causes_and_tied_rows_match_finite_differences(backend):
    net = bn.Network(
        [
            bn.Table("A", ["true", "false", "unknown"], [0.2, 0.5, 0.3]),
            bn.NoisyAnd("B", {"A": 0.7}, 0.1, states=["false", "true"]),
            bn.NoisyMax(
                "C", ["x", "y", "z"], {"A": {"true": [0.5, 0, 0.5]}, "B": {"true": [0, 1, 0]}}
            ),
        ]
    )
    assert_matches_queries(net, "A=true", "C!=z", np.random.default_rng(0), sample_count=20)


def test_equal_leaves_are_separate_parameters():
    subtree = bn.Split("B", {1: [0.5, 0.5]}, otherwise="0")
    tree = bn.Tree("Y", [0, 1], bn.Split("A", {0: [0.5, 0.5], 1: subtree}))
    result = sensitivity(
        bn.Network([create_binary_cpt("A", 0.2), create_binary_cpt("B", 0.4), tree]), "Y=1"
    )
    leaf_derivatives = {row.given: row.derivative for row in result if row.variable == "Y"}
    assert leaf_derivatives == pytest.approx({"A=0": -0.8, "A=1, B=1": -0.08})


def test_gate_with_ten_thousand_causes_is_not_expanded(numba_backend):
    cause_count = 10_000
    causes = [
        bn.Table(f"C{index}", ["true", "false"], [1e-4, 1 - 1e-4]) for index in range(cause_count)
    ]
    gate = bn.NoisyOr("E", {cause.name: 0.6 for cause in causes}, leak=0.001)
    result = sensitivity(bn.Network([*causes, gate]), "E")
    assert len(result) == 2 * cause_count + 1
    assert result.parameter("E", "true", "leak").derivative == pytest.approx(
        (1 - 6e-5) ** cause_count
    )
    strength = result.parameter("E", "true", "cause C7")
    assert strength.derivative == pytest.approx(1e-4 * 0.999 * (1 - 6e-5) ** (cause_count - 1))


@pytest.mark.parametrize(("event", "sign"), [("A=1", 1), ("A=0", -1)])
def test_event_with_probability_zero_has_derivatives(event, sign):
    net = bn.Network([create_binary_cpt("A", 0), create_binary_cpt("B", [0.1, 0.7], "A")])
    assert sensitivity(net, event, {"B": 1}).parameter("A", 1).derivative == pytest.approx(7 * sign)


def test_derivatives_are_exact_when_evidence_probability_underflows():
    children = [
        create_binary_cpt(f"C{index}", [1e-9, 2e-9][:: (-1) ** index], "H") for index in range(80)
    ]
    net = bn.Network([create_binary_cpt("H", 0.3), *children])
    result = sensitivity(net, "H=1", {child.name: 1 for child in children})
    assert result.derivatives("H") == pytest.approx([-1, 1])
    assert result.parameter("C0", 1, {"H": 1}).derivative == pytest.approx(0.21 / 2e-9)


def test_memory_limit_raises_instead_of_dropping_derivatives_of_zeros(numba_backend):
    net, event = create_grid_network(14, deterministic_fraction=0.3), {"13,13": 1}
    with pytest.raises(bn.TooLargeError):
        sensitivity(net, event, memory="100kB")


def test_spread_ranks_rows_by_posterior_range():
    net = bn.example("burglary")
    result = sensitivity(net, "Burglary", "JohnCalls", spread=0.1)
    widths = [row.high - row.low for row in result]
    assert widths == pytest.approx(sorted(widths, reverse=True))
    first = result[0]
    expected_range = sorted(first.function(first.value * factor) for factor in (0.9, 1.1))
    assert [first.low, first.high] == pytest.approx(expected_range)


def test_result_exports_to_frame_and_json():
    result = sensitivity(bn.example("burglary"), "Burglary", "JohnCalls")
    assert result.to_frame().shape == (10, 7)
    rows = json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"]
    assert [row["derivative"] for row in rows if row["variable"] == "MaryCalls"] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evidence": {"Alarm": bn.Jeffrey({"true": 1})}}, "Jeffrey finding on Alarm"),
        ({"event": {"Alarm": bn.Likelihood({"true": 1, "false": 2})}}, "event must not contain"),
        ({"event": None}, "An event must be a sentence"),
        ({"spread": math.nan}, "spread"),
        ({"net": "burglary"}, "net must be a Network"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(bn.InputError, match=message):
        sensitivity(**{"net": bn.example("burglary"), "event": "Burglary", **arguments})


def test_memory_bounded_execution_gives_the_same_derivatives(numba_backend):
    net, event, evidence = create_grid_network(14), {"0,0": 1}, {"13,13": 1, "3,4": 0}
    expected, actual = (sensitivity(net, event, evidence, memory=limit) for limit in (None, "1MB"))
    for name in net.variables:
        assert actual.derivatives(name) == pytest.approx(expected.derivatives(name), abs=1e-10)
