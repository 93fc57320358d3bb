"""The attributes of variables in a graph's text."""

import json

import pytest
from click.testing import CliRunner
from helpers import create_binary_cpt

import beliefnet as bn
from beliefnet import causal
from beliefnet.causal import CausalGraph
from beliefnet.cli.main import main

COLLIDER = "X <- A -> M <- B -> Y; X -> Y"


@pytest.mark.parametrize("mark", ["adjusted", "a", "adjusted=true", 'pos="1,2",adjusted="1"'])
def test_adjustment_sets_contain_the_adjusted_variables(mark):
    graph = CausalGraph(str(CausalGraph(f"M [{mark}]; {COLLIDER}")))
    sets = causal.adjustment_sets(graph, "X", "Y")
    assert sorted(map(sorted, sets)) == [["A", "M"], ["B", "M"]]
    for is_valid in causal.is_adjustment_set, causal.is_back_door:
        assert [is_valid(graph, "X", "Y", names) for names in ([], "M", "A")] == [0, 0, 1]


@pytest.mark.parametrize("evidence", [None, {"A": 1}, {"M": 0}])
@pytest.mark.parametrize("marked", ["M", "D"])
def test_the_estimand_adjusts_for_the_marked_variables(marked, evidence):
    net = bn.Network(
        [
            create_binary_cpt("A", 0.3),
            create_binary_cpt("B", 0.6),
            create_binary_cpt("M", [0.1, 0.8, 0.7, 0.2], "A", "B"),
            create_binary_cpt("X", [0.2, 0.9], "A"),
            create_binary_cpt("D", [0.3, 0.6], "X"),
            create_binary_cpt("Y", [0.1, 0.5, 0.4, 0.95], "X", "B"),
        ]
    )
    graph = f"{marked} [adjusted]; {COLLIDER}; X -> D"
    result = causal.effect(net, "Y", {"X": 1}, evidence, graph=graph)
    assert marked in result.estimand.variables
    assert result[1].value == pytest.approx(causal.effect(net, "Y", {"X": 1}, evidence)[1].value)


def test_an_adjusted_mediator_has_no_adjustment_set():
    graph = "X -> M -> Y; M [adjusted]"
    assert causal.adjustment_sets(graph, "X", "Y") == []
    with pytest.raises(bn.InputError, match=r"Remove the mark \[adjusted\] from M"):
        causal.identify(graph, "X", "Y")


def test_instruments_and_mediators_are_tested_given_the_adjusted_variables():
    graph = "Z -> X -> Y; X <-> Y; Z <- W -> Y"
    assert causal.instruments(graph, "X", "Y") == ()
    assert causal.instruments(f"{graph}; W [adjusted]", "X", "Y") == ("Z",)
    graph = "X -> M -> Y; X <-> Y; M <-> C <-> Y"
    assert causal.is_front_door(graph, "X", "Y", "M")
    assert not causal.is_front_door(f"{graph}; C [adjusted]", "X", "Y", "M")


@pytest.mark.parametrize("value", ["false", '"false"', "FALSE", "0", "no"])
def test_a_false_mark_is_not_set(value):
    marks = ",".join(f"{name}={value}" for name in ("latent", "exposure", "o", "a", "selected"))
    graph = CausalGraph(f"X <- U -> Y; X -> Y; U [{marks}]")
    assert graph.hidden == graph.exposure == graph.outcome == graph.adjusted == ()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("A [latent=maybe]", "true or false, got 'maybe'"),
        ("A [latent]; A [hidden=false]", "both true and false"),
        ("A [latent, adjusted]", "must be observed"),
        ("Y [adjusted]", "must be observed"),
        ("A -> B [adjusted]", "without arrows"),
        ("latent=A", "latent=A"),
        ("A -> B=1", "Expected a name"),
    ],
)
def test_a_mark_that_cannot_be_applied_is_rejected(statement, message):
    with pytest.raises(bn.InputError, match=message):
        causal.identify(f"{COLLIDER}; {statement}", "X", "Y")


def test_the_identify_command_applies_the_marks():
    arguments = ["identify", f"M [adjusted]; {COLLIDER}", "-x", "X", "-y", "Y", "--json"]
    output = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert output["adjustment_sets"] == [["M", "A"], ["M", "B"]]
    assert output["estimand"] == "P(Y | do(X)) = sum_{M, B} P(Y | X, M, B) P(M, B)"
