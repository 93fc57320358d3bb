import pickle
from contextlib import suppress
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from helpers import create_binary_cpt, create_random_rows

import beliefnet as bn
from beliefnet.causal import (
    CausalGraph,
    EmptyStratumError,
    NotIdentifiableError,
    evaluation,
    identify,
    rule_applies,
)

NAPKIN = "W -> Z -> X -> Y; W <-> X; W <-> Y"


def find_hedge(*query):
    try:
        identify(*query)
    except NotIdentifiableError as error:
        return error.hedge
    return None


def get_projection(graph):
    """Return the directed and the bidirected arcs among the observed variables."""
    get_names = graph.dag.get_names
    directed = [
        get_names((parent, child))
        for child, parents in enumerate(graph.observed_parents)
        for parent in parents
    ]
    bidirected = {
        get_names(pair) for group in graph.confounded_groups for pair in combinations(group, 2)
    }
    return directed, sorted(bidirected)


def find_ancestors(names, arcs, subgraph):
    """Find ``names`` and the variables with a path to them inside ``subgraph``."""
    ancestors = set(names)
    for _ in subgraph:
        ancestors |= {tail for tail, head in arcs if head in ancestors and tail in subgraph}
    return ancestors


def is_hedge(graph, treatments, outcomes, outer, inner):
    """Test Shpitser and Pearl's definition, with F = ``outer`` and F' = ``inner``."""
    directed, bidirected = get_projection(graph)
    symmetric = bidirected + [pair[::-1] for pair in bidirected]
    return bool(
        inner < outer
        and outer & set(treatments)
        and inner <= find_ancestors(outcomes, directed, set(graph.variables) - set(treatments))
        and find_ancestors(inner, directed, outer) == outer
        and all(find_ancestors([min(names)], symmetric, names) == names for names in (inner, outer))
    )


@pytest.mark.parametrize(
    ("graph", "formula"),
    [
        ("X -> Y", "P(Y | X)"),
        ("Y -> X", "P(Y)"),
        ("X <- Z -> Y; X -> Y", "sum_{Z} P(Y | X, Z) P(Z)"),
        ("X -> M -> Y; X <-> Y", "sum_{M} P(M | X) sum_{X'} P(Y | X', M) P(X')"),
        (
            NAPKIN,
            "[sum_{W} P(Y | W, Z, X) P(X | W, Z) P(W)] / [sum_{W} P(X | W, Z) P(W)], for any Z",
        ),
    ],
)
def test_textbook_graphs_give_the_known_formulas(graph, formula):
    assert str(identify(graph, "X", "Y")) == f"P(Y | do(X)) = {formula}"


def test_names_are_escaped_and_never_captured():
    estimand = identify('''X -> "X'" -> "a_b{%}\\\\"; X <-> "a_b{%}\\\\"''', "X", "a_b{%}\\")
    assert """sum_{"X'"} P("X'" | X) sum_{X'} """ in str(estimand)
    assert estimand.latex().startswith(r"P(\text{a\_b\{\%\}\textbackslash{}} \mid \mathrm{do}(X))")


@pytest.mark.parametrize("graph", ["X -> Y; X <-> Y", "Z -> X -> Y; X <- U -> Y; U [latent]"])
def test_bow_and_instrument_graphs_raise_with_a_picklable_hedge(graph):
    with pytest.raises(bn.BeliefNetError, match="not identifiable") as error_info:
        identify(graph, "X", "Y")
    assert pickle.loads(pickle.dumps(error_info.value)).hedge == (("X", "Y"), ("Y",), ("X",))


@pytest.mark.parametrize(("zero_fraction", "use_engine"), [(0, False), (0.35, False), (0.2, True)])
def test_estimands_equal_the_interventional_distribution(
    create_model, create_query, zero_fraction, use_engine, monkeypatch
):
    if use_engine:
        monkeypatch.setattr(evaluation, "MAX_UNPLANNED_CELLS", 0)
    comparison_count = 0
    for seed in range(60 if use_engine else 160):
        net, graph = create_model(seed, observed_count=6, zero_fraction=zero_fraction)
        treatments, outcomes, conditions = create_query(seed, graph)
        if find_hedge(graph, treatments, outcomes, conditions):
            continue
        outcomes, conditions = outcomes + conditions[1:], conditions[:1]
        do, evidence = dict.fromkeys(treatments, 1), dict.fromkeys(conditions, 0)
        if find_hedge(graph, treatments, outcomes, conditions) or not net.do(do).probability(
            evidence
        ):
            continue
        estimand, stratum = identify(graph, treatments, outcomes, conditions), None
        try:
            actual = estimand.evaluate(net, do, evidence)
        except EmptyStratumError as error:
            stratum = error.stratum
        if stratum:
            assert net.probability(stratum) == 0
            continue
        expected = net.do(do).joint(outcomes, evidence)
        np.testing.assert_allclose(actual.array, expected.array, atol=1e-9)
        comparison_count += 1
    assert comparison_count > 20


def test_an_effect_is_identifiable_exactly_if_exhaustive_search_finds_no_hedge(
    create_model, create_query
):
    verdicts = set()
    for seed in range(120):
        graph = create_model(seed, hidden_count=seed % 5)[1]
        treatments, outcomes, _ = create_query(seed, graph)
        hedge = find_hedge(graph, treatments, outcomes)
        verdicts.add(hedge is None)
        if hedge:
            assert is_hedge(graph, treatments, outcomes, set(hedge.outer), set(hedge.inner))
            continue
        for depths in product(range(3), repeat=len(graph.variables)):
            outer, inner = (
                {
                    name
                    for name, depth in zip(graph.variables, depths, strict=True)
                    if depth > threshold
                }
                for threshold in (0, 1)
            )
            assert not (inner and is_hedge(graph, treatments, outcomes, outer, inner))
    assert verdicts == {True, False}


def test_identifiability_agrees_with_y0(create_model, create_query):
    pytest.importorskip("y0")
    from networkx import NetworkXError
    from y0.algorithm.identify import identify_outcomes
    from y0.dsl import Variable
    from y0.graph import NxMixedGraph

    verdicts = []
    for seed in range(400):
        _, graph = create_model(seed, observed_count=7, hidden_count=seed % 6, max_states=2)
        treatments, outcomes, conditions = create_query(seed, graph)
        outcomes += conditions
        y0_graph = NxMixedGraph.from_str_edges(graph.variables, *get_projection(graph))
        # y0 0.2 drops a variable that an intervention isolates, and then raises NetworkXError.
        with suppress(NetworkXError):
            y0_estimand = identify_outcomes(
                y0_graph, set(map(Variable, treatments)), set(map(Variable, outcomes))
            )
            verdicts.append(y0_estimand is not None)
            is_identifiable = find_hedge(graph, treatments, outcomes) is None
            assert is_identifiable == verdicts[-1], (graph, treatments, outcomes)
    assert min(verdicts.count(True), verdicts.count(False)) > 50


def test_a_conditional_effect_is_identifiable_exactly_if_a_rule_2_exchange_is(
    create_model, create_query
):
    for seed in range(150):
        graph = create_model(seed, observed_count=7, hidden_count=4, max_states=2)[1]
        treatments, outcomes, conditions = create_query(seed, graph, max_conditions=4)
        verdicts = []
        for size in range(len(conditions) + 1):
            for exchanged in combinations(conditions, size):
                remaining = [name for name in conditions if name not in exchanged]
                if not exchanged or rule_applies(
                    graph, 2, outcomes, exchanged, treatments, remaining
                ):
                    verdicts.append(
                        find_hedge(graph, [*treatments, *exchanged], outcomes + remaining) is None
                    )
        assert any(verdicts) == (find_hedge(graph, treatments, outcomes, conditions) is None)


def create_random_network(text, seed=0, zero_fraction=0.0):
    graph, rng = CausalGraph(text), np.random.default_rng(seed)
    families = [(name, graph.dag.parents(name)) for name in graph.dag.variables]
    return bn.Network(
        bn.Table(
            name, [0, 1], create_random_rows(rng, (2,) * (len(parents) + 1), zero_fraction), parents
        )
        for name, parents in families
    )


def test_the_napkin_estimand_with_zeros_is_correct_or_raises():
    estimand, rejection_count = identify(NAPKIN, "X", "Y"), 0
    for seed in range(200):
        net = create_random_network(NAPKIN, seed, zero_fraction=0.4)
        try:
            actual = estimand.evaluate(net, {"X": 1})[1]
        except EmptyStratumError:
            rejection_count += 1
        else:
            assert actual == pytest.approx(net.do({"X": 1}).probability({"Y": 1}), abs=1e-9)
    assert 0 < rejection_count < 150


@pytest.mark.parametrize(
    "text",
    [
        NAPKIN,
        f"{NAPKIN}; A -> B -> W; A <-> Y; A <-> Z",
        "A -> B -> C -> D -> X -> Y; A <-> C <-> X; A <-> Y; C <-> Y",
        "X -> " + " -> ".join(f"M{index}" for index in range(40)) + " -> Y; X <-> Y",
    ],
)
def test_nested_and_long_estimands_evaluate_correctly(text):
    net = create_random_network(text)
    actual = identify(text, "X", "Y").evaluate(net, {"X": 1})
    assert actual[1] == pytest.approx(net.do({"X": 1}).probability({"Y": 1}), abs=1e-9)


def test_a_long_chain_does_not_exceed_the_recursion_limit():
    names = [f"V{index}" for index in range(3000)]
    graph = CausalGraph(
        {names[0]: [], **{child: parent for parent, child in pairwise(names)}},
        bidirected=[(names[0], names[-1])],
    )
    assert str(identify(graph, names[0], names[-1])).count("P(") > 2000


def test_evidence_with_probability_zero_under_the_intervention_is_rejected():
    net = bn.Network(
        [
            create_binary_cpt("X", 0.5),
            create_binary_cpt("M", [0, 1], "X"),
            create_binary_cpt("Y", [0.1, 0.7], "M"),
        ]
    )
    with pytest.raises(bn.ImpossibleEvidenceError, match="M=0 has probability 0"):
        identify(net, "X", "Y", "M").evaluate(net, {"X": 1}, {"M": 0})


def test_an_empty_stratum_raises_only_if_its_weight_is_positive():
    outcome = create_binary_cpt("Y", [0.1, 0.2, 0.3, 0.4], "X", "Z")
    estimand = identify("X <- Z -> Y; X -> Y", "X", "Y")
    net = bn.Network([create_binary_cpt("Z", 0.5), create_binary_cpt("X", [0.5, 0], "Z"), outcome])
    assert estimand.evaluate(net, {"X": 0})[1] == pytest.approx(0.15)
    with pytest.raises(EmptyStratumError, match="X=1, Z=1 has probability zero"):
        estimand.evaluate(net, {"X": 1})
    assert estimand.evaluate(net.replace(create_binary_cpt("Z", 0)), {"X": 1})[1] == pytest.approx(
        0.3
    )
