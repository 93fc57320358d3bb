from itertools import permutations

import numpy as np
import pytest
from helpers import compute_full_joint, create_binary_cpt, create_random_network

import beliefnet as bn

NAMES = ["Earthquake", "Burglary", "Alarm"]
TEXTBOOK = bn.Worlds(NAMES, [0.0190, 0.0010, 0.0560, 0.0240, 0.1620, 0.0180, 0.0072, 0.7128])


def test_queries_match_textbook_values():
    assert TEXTBOOK.probability("Burglary or Earthquake") == pytest.approx(0.28)
    assert TEXTBOOK.probability("Alarm") == pytest.approx(0.2442)
    assert TEXTBOOK.given("Alarm").probability("Burglary") == pytest.approx(0.741195741)
    assert TEXTBOOK.probability("Burglary", "Alarm and Earthquake") == pytest.approx(0.253333333)
    assert TEXTBOOK.independent("Earthquake", "Burglary")
    assert not TEXTBOOK.independent("Earthquake", "Burglary", given="Alarm")
    assert TEXTBOOK.independent_events("Earthquake", "not Burglary")
    assert not TEXTBOOK.independent_events("Earthquake", "Burglary", "Alarm")
    assert len(bn.construct(NAMES, TEXTBOOK).graph.arcs) == 2
    assert len(bn.construct(NAMES[::-1], TEXTBOOK).graph.arcs) == 3


def test_worlds_of_a_network_equal_enumeration():
    rng = np.random.default_rng(0)
    for net in (create_random_network(rng, 5) for _ in range(20)):
        worlds, joint = bn.Worlds.of(net), compute_full_joint(net)
        assert worlds.array == pytest.approx(joint)
        names = [net.variables[axis] for axis in (3, 0, 2)]
        assert worlds.marginal(names).array == pytest.approx(np.einsum("abcde->dac", joint))
        assert bn.Worlds.of(net, names).array == pytest.approx(worlds.marginal(names).array)
        first, second, *_ = np.indices(joint.shape)
        if (restricted := joint * ((first == 0) | (second == 0))).any():
            sentence = "{}=s0 or {}=s0".format(*net.variables)
            assert worlds.given(sentence).array == pytest.approx(restricted / restricted.sum())
        for x, y, *given in permutations(net.variables, 4):
            assert worlds.independent(x, y, given) or not net.graph.d_separated(x, y, given)


@pytest.mark.parametrize("epsilon", [1e-12, 1e-140])
def test_rare_events_are_compared_by_ratio(epsilon):
    for probabilities, expected in ([epsilon, epsilon], True), ([epsilon, 2 * epsilon], False):
        worlds = bn.Worlds.of(
            bn.Network(
                [create_binary_cpt("A", epsilon), create_binary_cpt("B", probabilities, "A")]
            )
        )
        assert worlds.independent("A", "B") is worlds.independent("B", "A") is expected
        assert worlds.independent_events("A=0", "B=0") is expected


def test_events_can_be_independent_when_their_variables_are_not():
    worlds = bn.Worlds(
        {"Die": [1, 2, 3], "Coin": ["heads", "tails"]},
        {(1, "heads"): 0.25, (1, "tails"): 0.25, (2, "heads"): 0.25, (3, "tails"): 0.25},
    )
    assert worlds.independent_events("Die=1", "Coin=heads")
    assert not worlds.independent("Die", "Coin")
    with pytest.raises(bn.ImpossibleEvidenceError, match="Die=2"):
        worlds.given("Die=2 and Coin=tails")


@pytest.mark.parametrize(
    ("variables", "probabilities", "message"),
    [
        (["A"], [0.5, 0.4], "sums to 0.9"),
        (["A"], [1.5, -0.5], "not a probability"),
        (["A", "B"], [0.5, 0.5], "flat list of 4"),
        (["A", "A"], [0.25] * 4, "repeat A"),
        (["A"], {True: 0.5, "true": 0.5}, "world 'true' twice"),
        (["A", "B"], {"true": 1}, "one state for each of A, B"),
        ({"A": []}, [], "No states"),
    ],
)
def test_invalid_distributions_are_rejected(variables, probabilities, message):
    with pytest.raises(bn.InputError, match=message):
        bn.Worlds(variables, probabilities)


def test_world_count_above_the_limit_is_rejected():
    net = bn.Network(create_binary_cpt(f"V{index}", 0.5) for index in range(40))
    with pytest.raises(bn.TooLargeError, match="16,777,216 worlds"):
        bn.Worlds.of(net)
