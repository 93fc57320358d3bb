import numpy as np
import pytest
from helpers import compute_full_joint, create_binary_cpt, create_random_network

import beliefnet as bn

BURGLARY = bn.example("burglary")


@pytest.mark.parametrize(
    ("order", "expected_count"),
    [
        ("Burglary Earthquake Alarm JohnCalls MaryCalls", 10),
        ("MaryCalls JohnCalls Alarm Burglary Earthquake", 13),
        ("MaryCalls JohnCalls Earthquake Burglary Alarm", 31),
    ],
)
def test_parameter_count_depends_on_order_but_not_source(order, expected_count):
    def is_independent(statement):
        return BURGLARY.graph.d_separated(statement.x, statement.y, statement.given)

    for source in BURGLARY, bn.Worlds.of(BURGLARY), BURGLARY.graph, is_independent:
        result = bn.construct(order.split(), source)
        assert (result.free_parameters, result.joint_parameters) == (expected_count, 31)
        assert (result.network is None) == (source is is_independent or source is BURGLARY.graph)


def test_topological_order_reproduces_the_network():
    fire = bn.example("fire")
    order = ["Fire", "Tampering", "Alarm", "Smoke", "Leaving", "Report"]
    assert bn.construct(order, fire).network.cpts == fire.cpts
    assert bn.construct(order, bn.Worlds.of(fire)).graph == fire.graph


def test_any_order_preserves_the_distribution_with_minimal_parents():
    rng = np.random.default_rng(0)
    for net in (create_random_network(rng, 6, max_states=3, zero_fraction=0.5) for _ in range(25)):
        order = rng.permutation(net.variables).tolist()[: rng.integers(4, 7)]
        worlds = bn.Worlds.of(net, order)
        for source in net, bn.Worlds.of(net):
            result = bn.construct(order, source).network
            assert compute_full_joint(result) == pytest.approx(worlds.array)
            for parent, child in result.graph.arcs:
                assert not worlds.independent(child, parent, set(result.parents(child)) - {parent})


def test_one_of_two_equivalent_variables_remains_a_parent():
    net = bn.Network(
        [
            create_binary_cpt("A", 0.3),
            create_binary_cpt("B", [0, 1], "A"),
            create_binary_cpt("C", [0.2, 0.6], "A"),
        ]
    )
    assert len(bn.construct(["A", "B", "C"], bn.Worlds.of(net)).graph.parents("C")) == 1


def test_structured_cpt_with_many_parents_is_preserved():
    causes = [bn.Table(f"C{index}", ["true", "false"], [0.1, 0.9]) for index in range(40)]
    net = bn.Network([*causes, bn.NoisyOr("Effect", causes={cpt.name: 0.5 for cpt in causes})])
    assert bn.construct(net.variables, net).network == net


def test_oracle_calls_are_few_and_distinct():
    rng = np.random.default_rng(0)
    graph = create_random_network(rng, 40, max_parents=2).graph
    oracle_calls = []

    def is_independent(statement):
        oracle_calls.append((frozenset([statement.x, statement.y]), statement.given))
        return graph.d_separated(statement.x, statement.y, statement.given)

    assert bn.construct(graph.get_names(graph.topological_order), is_independent).graph == graph
    assert len(set(oracle_calls)) == len(oracle_calls) < 40 * 39 / 2 / 2


def test_declared_states_determine_the_parameter_count():
    assert bn.construct({"A": [1, 2, 3], "B": ["x", "y"]}, lambda _: False).free_parameters == 5


@pytest.mark.parametrize(
    ("order", "source", "message"),
    [
        (["A", "B"], lambda _: "no", r"True or False, got 'no' for: Is B independent of A\?"),
        (["Alarm", "alarm"], BURGLARY, "repeat Alarm"),
        (["Alram"], BURGLARY, "Did you mean Alarm"),
        ({"A", "B"}, BURGLARY, "must be a list"),
        (["A"], "burglary", "source must be a Network"),
    ],
)
def test_invalid_arguments_are_rejected(order, source, message):
    with pytest.raises(bn.InputError, match=message):
        bn.construct(order, source)
