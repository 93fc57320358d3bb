import math

import numpy as np
import pytest
from helpers import (
    compute_full_joint,
    create_binary_cpt,
    create_random_network,
    create_structured_network,
)

import beliefnet as bn
from beliefnet.analysis import sensitivity, tune

BURGLARY = bn.example("burglary")


def compute_chan_darwiche_distance(original, tuned):
    old, new = compute_full_joint(original), compute_full_joint(tuned)
    if ((old == 0) != (new == 0)).any():
        return math.inf
    return np.ptp(np.log(new[old > 0] / old[old > 0]))


@pytest.mark.parametrize("change", ["parameter", "cpt"])
@pytest.mark.parametrize("seed", range(12))
def test_tuned_networks_satisfy_the_constraint_tightly(seed, change):
    rng = np.random.default_rng(seed)
    net = create_structured_network(rng, 8)
    evidence = ["V7 or V6 or not V5", {"V4": bn.Likelihood({"true": 0.3, "false": 0.8})}]
    posterior = net.probability("V2", evidence)
    sign, bound = (1, posterior + 0.1) if posterior < 0.5 else (-1, posterior - 0.1)
    result = tune(net, f"P(V2) {'>=' if sign > 0 else '<='} {bound}", evidence, change=change, k=3)
    distances = [round(suggestion.distance, 5) for suggestion in result]
    assert distances == sorted(distances)
    for suggestion in result:
        tuned = suggestion.network
        assert 0 <= sign * (tuned.query("V2", evidence)["V2"]["true"] - bound) < 1e-8
        assert type(tuned.cpt(suggestion.variable)) is type(net.cpt(suggestion.variable))
        assert compute_chan_darwiche_distance(net, tuned) <= suggestion.distance + 1e-9
    if change == "parameter":
        extremes = [row.high if sign > 0 else row.low for row in sensitivity(net, "V2", evidence)]
        assert len(result) == min(3, sum(sign * (value - bound) >= 0 for value in extremes))


@pytest.mark.parametrize("seed", range(10))
def test_no_cpt_at_a_smaller_distance_satisfies_the_constraint(seed):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng, variable_count=3, zero_fraction=0)
    child = bn.Table("Y", list("abc"), rng.dirichlet([2] * 3, len(net.states("V2"))), "V2")
    net = net.add(child, create_binary_cpt("E", rng.random(3), "Y"))
    bound = net.probability("Y=a", "E=1") + 0.05
    [best] = tune(net, f"P(Y=a | E=1) >= {bound}", change="cpt", variables="Y")
    assert best.distance == pytest.approx(compute_chan_darwiche_distance(net, best.network))
    old_rows, parent_marginal = net.table("Y"), net.query("V2")["V2"].array
    gains = np.outer(parent_marginal, net.table("E")[:, 1] * (np.array([1, 0, 0]) - bound))
    # For each pair of bounds on the ratios, fill each row in descending order of gain.
    for min_ratio in np.exp(np.linspace(-best.distance, 0, 100)):
        rows = min_ratio * old_rows
        for row, old_row, gain in zip(rows, old_rows, gains, strict=True):
            for state_index in np.argsort(-gain):
                max_increase = min_ratio * old_row[state_index] * math.expm1(0.999 * best.distance)
                row[state_index] += min(max_increase, 1 - row.sum())
        assert (rows * gains).sum() < 0 or rows.sum(axis=1).min() < 1 - 1e-12


@pytest.mark.parametrize("change", ["parameter", "cpt"])
@pytest.mark.parametrize(
    ("constraint", "is_expected"),
    [
        ("P(Burglary | Alarm) - P(Earthquake | Alarm) >= 0.5", lambda b, e: 0.5 <= b - e < 0.50001),
        ("P(Burglary|Alarm)/P(Earthquake|Alarm) < 1", lambda b, e: 0.99999 < b / e < 1),
        ("P(Burglary | Alarm) >= 1", lambda b, e: b == 1),
        ("P(Burglary | Alarm) <= 0", lambda b, e: b == 0),
        ("P(Burglary | Alarm) <= 1e-9", lambda b, e: 0.99e-9 < b <= 1e-9),
        ("P((Burglary || Burglary) | Alarm) >= 0.999999", lambda b, e: 0.999999 <= b < 0.9999991),
    ],
)
def test_every_constraint_form_is_satisfied_tightly(constraint, is_expected, change):
    posterior = tune(BURGLARY, constraint, change=change)[0].network.query(evidence="Alarm")
    assert is_expected(posterior["Burglary"]["true"], posterior["Earthquake"]["true"])


@pytest.mark.parametrize("change", ["parameter", "cpt"])
def test_changing_a_zero_has_infinite_distance(change):
    net = bn.Network([create_binary_cpt("A", 0)])
    for constraint in ("P(A=1) >= 0.25", "P(A=1) > 0"):
        [suggestion] = tune(net, constraint, change=change)
        assert suggestion.distance == math.inf and 0 < suggestion.achieved < 0.2501


@pytest.mark.parametrize("change", ["parameter", "cpt"])
def test_infeasible_and_satisfied_constraints_have_no_suggestions(change):
    infeasible = tune(
        BURGLARY, "P(JohnCalls | MaryCalls) >= 0.95", variables="Alarm", change=change
    )
    assert not infeasible and not infeasible.holds and "no change to one" in repr(infeasible)
    satisfied = tune(BURGLARY, "P(Burglary) < 0.5", change=change)
    assert not satisfied and satisfied.holds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraint": "Burglary > 0.5"}, "constraint must have a form"),
        ({"constraint": "P(Alarm) > 1e999"}, "constraint must have a form"),
        ({"constraint": "P(Burglary | Alarm) - P(Earthquake) > 0"}, "same condition"),
        ({"evidence": {"Alarm": bn.Jeffrey({"true": 1})}}, "Jeffrey"),
        ({"change": "row"}, "change must be"),
        ({"k": 0}, "k must"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(bn.InputError, match=message):
        tune(BURGLARY, **{"constraint": "P(Burglary) > 0.5", **arguments})


def test_changes_that_make_the_evidence_impossible_are_excluded():
    net = bn.Network([create_binary_cpt("A", 0.3), create_binary_cpt("B", [0.4, 0], "A")])
    for bound in np.linspace(0.1, 0.4, 7):
        [suggestion] = tune(net, f"P(A=1 | B=1) >= {bound}", change="cpt")
        assert (suggestion.variable, suggestion.achieved) == ("B", pytest.approx(bound))


@pytest.mark.parametrize("probability", [0.1, 0.3, 0.7, 0.123])
def test_rounding_does_not_affect_comparison_with_an_equal_bound(probability):
    net = bn.Network([bn.Table("A", ["true", "false"], [probability, 1 - probability])])
    for comparison in "<", "<=", ">", ">=":
        result = bn.analysis.tune(net, f"P(A) {comparison} {probability}")
        assert result.holds == ("=" in comparison) == (not len(result))


def test_undefined_ratio_is_rejected():
    net = bn.Network([bn.Table("A", ["true", "false"], [0, 1]), bn.NoisyOr("B", {"A": 0.8})])
    with pytest.raises(bn.InputError, match="is undefined"):
        bn.analysis.tune(net, "P(A) / P(B) >= 1")
