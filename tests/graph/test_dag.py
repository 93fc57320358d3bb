import sys
from itertools import combinations, product

import networkx as nx
import pytest

import beliefnet as bn
from beliefnet.graph.pdag import PDAG


def find_v_structures(arcs):
    skeleton = set(map(frozenset, arcs))
    return {
        (frozenset((first_tail, second_tail)), head)
        for (first_tail, head), (second_tail, second_head) in combinations(arcs, 2)
        if head == second_head and frozenset((first_tail, second_tail)) not in skeleton
    }


def iterate_orientations(graph):
    """Yield every acyclic set of arcs with the skeleton of ``graph``."""
    for arcs in product(*([arc, arc[::-1]] for arc in graph.arcs)):
        if nx.is_directed_acyclic_graph(nx.DiGraph(arcs)):
            yield set(arcs)


def generate_small_graphs(generator, graph_count):
    graphs = (generator.generate_graph(generator.randint(4, 6), 0.6) for _ in range(graph_count))
    return [graph for graph in graphs if len(graph.arcs) <= 8]


def test_ancestors_descendants_blankets_and_moral_graphs_match_networkx(generator):
    for graph in (generator.generate_graph(9) for _ in range(40)):
        reference = graph.to_networkx()
        moral = nx.moral_graph(reference)
        assert bn.DAG.from_networkx(reference) == graph
        assert graph.moral_graph() == PDAG(moral, edges=moral.edges)
        assert nx.utils.graphs_equal(graph.moral_graph().to_networkx(), moral.to_directed())
        for name in graph.variables:
            assert set(graph.ancestors(name)) == nx.ancestors(reference, name)
            assert set(graph.descendants(name)) == nx.descendants(reference, name)
            assert set(graph.markov_blanket(name)) == set(moral[name])
        assert set(graph.markov_blanket(["V1", "V2"])) == nx.node_boundary(moral, ["V1", "V2"])
        assert all(
            graph.d_separated(statement.x, statement.y, statement.given)
            for statement in graph.local_markov()
        )


def test_local_markov_statements_of_the_sprinkler_network():
    assert list(map(str, bn.example("sprinkler").graph.local_markov())) == [
        "B _|_ C, E | A",
        "C _|_ B | A",
        "D _|_ A, E | B, C",
        "E _|_ A, B, D | C",
    ]


def test_cpdag_matches_enumeration_with_and_without_known_arcs(generator):
    for graph in generate_small_graphs(generator, 100):
        equivalent_orientations = []
        for arcs in iterate_orientations(graph):
            is_equivalent = find_v_structures(arcs) == find_v_structures(graph.arcs)
            equivalent_orientations += [arcs] * is_equivalent
            if generator.random() < 0.1:
                parents = {
                    name: [tail for tail, head in arcs if head == name] for name in graph.variables
                }
                assert graph.markov_equivalent(bn.DAG(parents)) == is_equivalent
        cpdag = graph.cpdag()
        assert set(cpdag.arcs) == set.intersection(*equivalent_orientations)
        assert len(cpdag.arcs) + len(cpdag.edges) == len(graph.arcs)

        known_arcs = {arc for arc in graph.arcs if generator.random() < 0.3}
        edges = [edge for edge in cpdag.edges if known_arcs.isdisjoint([edge, edge[::-1]])]
        oriented = PDAG(graph.variables, [*cpdag.arcs, *known_arcs], edges).orient_edges()
        assert set(oriented.arcs) == set.intersection(
            *(arcs for arcs in equivalent_orientations if known_arcs <= arcs)
        )


def test_meeks_fourth_rule():
    graph = PDAG(list("abcd"), ["cd", "db"], ["ab", "ac", "ad"]).orient_edges()
    assert set(graph.arcs) == {("c", "d"), ("d", "b"), ("a", "b")}


def test_high_in_degree_allows_a_cpdag_but_exceeds_the_moral_graph_limit():
    causes = [f"C{index}" for index in range(5000)]
    graph = bn.DAG(dict.fromkeys(causes, ()) | {"Effect": causes})
    assert len(graph.cpdag().arcs) == 5000
    with pytest.raises(bn.TooLargeError, match="moral graph"):
        graph.moral_graph()


def test_integer_nodes_are_converted_to_labels():
    assert bn.DAG.from_networkx(nx.DiGraph([(1, 2)])).arcs == (("1", "2"),)


@pytest.mark.parametrize(
    ("create_graph", "message"),
    [
        (lambda: bn.DAG([("A", "B")]), "mapping"),
        (lambda: bn.DAG({"A": [], "B": ["A", "A"]}), "parents of B repeat A"),
        (lambda: bn.DAG({"B": "Alarm"}), "unknown parent 'Alarm'"),
        (lambda: bn.DAG.from_networkx(nx.path_graph(3)), "DiGraph, got Graph"),
        (lambda: bn.DAG.from_networkx(nx.DiGraph([(1, 2), (2, 1)])), "cycle"),
        (lambda: bn.DAG({}).markov_equivalent(bn.example("fire")), r"net\.graph"),
    ],
)
def test_invalid_graphs_are_rejected(create_graph, message):
    with pytest.raises(bn.InputError, match=message):
        create_graph()


def test_conversion_raises_if_networkx_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(bn.BeliefNetError, match="pip install networkx"):
        bn.DAG({"A": []}).to_networkx()
