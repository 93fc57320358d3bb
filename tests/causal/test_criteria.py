from itertools import combinations

import numpy as np
import pytest
from helpers import compute_full_joint, compute_marginal

import beliefnet as bn
from beliefnet import causal
from beliefnet.causal import CausalGraph

DAGITTY = """dag {
bb="-3,-0.5,2,1.2"
D [outcome,pos="1.400,1.621"]
E [exposure,pos="-2.200,1.597"]
"hidden cause" [latent]
{A B} -> Z -> {D E}
A -> E [pos="0,1"]
D <- B
E -> D
A <- "hidden cause" -> Q
}"""


def list_subsets(names):
    return [subset for size in range(len(names) + 1) for subset in combinations(names, size)]


def test_dagitty_syntax_round_trips():
    graph = CausalGraph(DAGITTY)
    assert graph.hidden == ("hidden cause",)
    assert causal.adjustment_sets(graph) == [("A", "Z"), ("B", "Z")]
    reparsed = CausalGraph(str(graph))
    assert (reparsed.dag, reparsed.hidden, reparsed.exposure) == (graph.dag, graph.hidden, ("E",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X -> Y -> X", "cycle"),
        ("X -- Y", "arrows are"),
        ("X ->", "got end of input"),
        ("dag { X -> Y", "got end of input"),
        ("pag { X -> Y }", "got pag"),
        ("X <-> X", "two variables"),
        ("X -> Y; Y [selected]", "selected"),
        ("X -> U [latent]", "without arrows"),
        ("{" * 5000, "nest"),
        ("X -> Y; X [latent]", "hidden"),
        ("X -> Z", "no variable 'Y'"),
        (5, "got int"),
    ],
)
def test_invalid_graphs_are_rejected(text, message):
    with pytest.raises(bn.InputError, match=message):
        causal.identify(text, "X", "Y")


def test_minimal_adjustment_sets_match_exhaustive_search(create_model, create_query):
    for seed in range(150):
        _, graph = create_model(
            seed, observed_count=8, hidden_count=seed % 3, max_states=2, density=0.35
        )
        treatments, outcomes, _ = create_query(seed, graph)
        candidates = [name for name in graph.variables if name not in treatments + outcomes]
        valid_sets = [
            set(covariates)
            for covariates in list_subsets(candidates)
            if causal.is_adjustment_set(graph, treatments, outcomes, covariates)
        ]
        expected = [names for names in valid_sets if not any(other < names for other in valid_sets)]
        assert list(map(set, causal.adjustment_sets(graph, treatments, outcomes))) == expected


def test_adjustment_sets_are_enumerated_up_to_the_limit():
    text = "X -> Y " + " ".join(f"X <- A{i} <- B{i} <- C{i} -> Y" for i in range(4))
    assert len(causal.adjustment_sets(text, "X", "Y")) == 81
    assert len(causal.adjustment_sets(text, "X", "Y", most=5)) == 5


def test_the_adjustment_formula_equals_the_effect(create_model, create_query):
    comparison_count = 0
    for seed in range(40):
        net, graph = create_model(seed, hidden_count=1)
        (treatment, *_), (outcome,), _ = create_query(seed, graph)
        joint, expected = compute_full_joint(net), net.do({treatment: 0}).probability({outcome: 0})
        candidates = [name for name in graph.variables if name not in (treatment, outcome)]
        for covariates in list_subsets(candidates):
            if causal.is_adjustment_set(graph, treatment, outcome, covariates):
                table = compute_marginal(net, joint, treatment, outcome, *covariates)
                terms = table[0, 0] / table[0].sum(axis=0) * table.sum(axis=(0, 1))
                assert np.sum(terms) == pytest.approx(expected)
                comparison_count += 1
            else:
                assert not causal.is_back_door(graph, treatment, outcome, covariates)
    assert comparison_count >= 100


def test_back_door_and_front_door_criteria():
    graph = "X <- Z -> Y; X -> M -> Y; X -> D"
    assert causal.is_back_door(graph, "X", "Y", "Z")
    assert not causal.is_back_door(graph, "X", "Y", ["Z", "D"])
    assert causal.is_adjustment_set(graph, "X", "Y", ["Z", "D"])
    assert causal.is_front_door(graph, "X", "Y", "M")
    for violating_arc in "X -> Y", "X <-> M", "M <-> Y":
        assert not causal.is_front_door(f"{graph}; {violating_arc}", "X", "Y", "M")


def test_instruments_depend_on_the_conditioning_set():
    graph = "Z -> X -> Y; X <-> Y; X <- A <- W -> Y; X -> D"
    assert causal.instruments(graph, "X", "Y") == ("Z",)
    assert causal.instruments(graph, "X", "Y", "W") == ("Z", "A")
    with pytest.raises(bn.InputError, match=r"descendant .* got D"):
        causal.instruments(graph, "X", "Y", "D")


def test_each_applicable_do_calculus_rule_is_an_equality(create_model):
    verdicts = set()
    for seed in range(40):
        net, graph = create_model(seed, hidden_count=1)
        # The symbols of the rules: P(y | do(x), w), with z absent, observed or intervened on.
        y, z, x, w = np.random.default_rng(seed).permutation(graph.variables)[:4].tolist()
        absent = net.do({x: 0}).probability({y: 0}, {w: 0})
        observed = net.do({x: 0}).probability({y: 0}, {w: 0, z: 0})
        intervened = net.do({x: 0, z: 0}).probability({y: 0}, {w: 0})
        equations = [(observed, absent), (intervened, observed), (intervened, absent)]
        for rule, (left, right) in enumerate(equations, 1):
            is_applicable = causal.rule_applies(graph, rule, y, z, x, w)
            verdicts.add((rule, is_applicable))
            assert not is_applicable or left == pytest.approx(right)
    assert len(verdicts) == 6
