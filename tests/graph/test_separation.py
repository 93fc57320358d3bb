from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest
from helpers import compute_full_joint

import beliefnet as bn

BURGLARY = bn.example("burglary").graph


def find_blocking_variables(graph, path, given):
    """Find the variables that block ``path``, by the definition of d-separation."""
    return {
        node
        for previous_node, node, next_node in zip(path, path[1:], path[2:], strict=False)
        if (
            given.isdisjoint({node, *nx.descendants(graph, node)})
            if graph.has_edge(previous_node, node) and graph.has_edge(next_node, node)
            else node in given
        )
    }


def test_d_separation_matches_networkx(generator):
    for _ in range(150):
        graph = generator.generate_graph(generator.randint(4, 25))
        reference = graph.to_networkx()
        for x, y, given in (generator.generate_query(graph) for _ in range(10)):
            assert graph.d_separated(x, y, given) is nx.is_d_separator(reference, x, y, given)


def test_d_separation_is_independence_in_random_parameterizations(generator):
    rng = np.random.default_rng(0)
    for _ in range(60):
        graph = generator.generate_graph(6)
        net = bn.Network(
            bn.Table(name, [0, 1], rng.dirichlet([1, 1], [2] * len(parents)), parents)
            for name, parents in ((name, graph.parents(name)) for name in graph.variables)
        )
        for query in (generator.generate_query(graph) for _ in range(5)):
            axes = [[graph.get_index(name) for name in names] for names in query]
            output_axes = [axis for group in axes for axis in group]
            joint = np.einsum(compute_full_joint(net), range(6), output_axes).reshape(
                [2 ** len(group) for group in axes]
            )
            is_independent = np.allclose(
                joint * joint.sum((0, 1)), joint.sum(1)[:, None] * joint.sum(0), rtol=1e-11, atol=0
            )
            assert graph.d_separated(*query) == is_independent


def test_active_paths_are_simple_and_active(generator):
    collider_path_count = 0
    for _ in range(500):
        graph = generator.generate_graph(generator.randint(4, 14))
        x, y, given = generator.generate_query(graph)
        result, reference = graph.separation(x, y, given), graph.to_networkx()
        assert bool(result) == graph.d_separated(x, y, given)
        if result:
            continue
        assert result.path[0] in x
        assert result.path[-1] in y
        assert len(set(result.path)) == len(result.path)
        for step, arrow in zip(pairwise(result.path), result.arrows, strict=True):
            assert reference.has_edge(*(step if arrow == "->" else step[::-1]))
        assert not find_blocking_variables(reference, result.path, given)
        assert set(result.opened) == find_blocking_variables(reference, result.path, set())
        for collider, descendant in result.opened.items():
            assert descendant in given & {collider, *nx.descendants(reference, collider)}
        collider_path_count += bool(result.opened)
    assert collider_path_count > 10


def test_every_path_is_blocked_at_a_variable_named_in_the_reason(generator):
    for _ in range(600):
        graph = generator.generate_graph(8)
        x, y, given = generator.generate_query(graph)
        if not (result := graph.separation(x, y, given)):
            continue
        reference, reported = graph.to_networkx(), {*result.blockers, *result.colliders}
        paths = [
            path
            for endpoints in product(x, y)
            for path in nx.all_simple_paths(reference.to_undirected(), *endpoints)
        ]
        assert all(reported & find_blocking_variables(reference, path, given) for path in paths)
        assert reported <= {name for path in paths for name in path}


def test_separation_reports_its_reason():
    assert str(BURGLARY.separation("Burglary", "Earthquake", "JohnCalls")).splitlines() == [
        "Burglary is not d-separated from Earthquake given JohnCalls.",
        "Active path: Burglary -> Alarm <- Earthquake",
        "The collider Alarm is open because its descendant JohnCalls is given.",
    ]
    assert BURGLARY.separation("Burglary", "Earthquake").colliders == ("Alarm",)
    assert BURGLARY.separation("JohnCalls", "MaryCalls", "Alarm").blockers == ("Alarm",)
    assert bn.DAG({"A": [], "B": []}).separation("A", "B").reason == "No path joins them."


@pytest.mark.parametrize("method", ["d_separated", "separation", "smallest_separator"])
def test_overlapping_sets_and_unknown_names_are_rejected(method):
    run_query = getattr(BURGLARY, method)
    for query in ("Alarm", "alarm"), ("Alarm", "Burglary", ["Alarm"]):
        with pytest.raises(bn.InputError, match=r"overlap.*Alarm"):
            run_query(*query)
    with pytest.raises(bn.InputError, match="Did you mean Burglary"):
        run_query("Alarm", "Burglar")


def test_separators_match_brute_force(generator):
    for _ in range(400):
        graph = generator.generate_graph(9, 0.3)
        x, y, _ = generator.generate_query(graph)
        other_names = [name for name in graph.variables if name not in x | y]
        include = set(generator.sample(other_names, generator.randint(0, 1)))
        among = [name for name in other_names if name not in include and generator.random() < 0.85]
        separators = [
            include.union(extra)
            for size in range(len(among) + 1)
            for extra in combinations(among, size)
            if graph.d_separated(x, y, include.union(extra))
        ]
        minimal = graph.minimal_separator(x, y, include, among)
        smallest = graph.smallest_separator(x, y, include, among)
        if not separators:
            assert minimal is smallest is None
            continue
        assert set(minimal) in separators
        assert not any(other < set(minimal) for other in separators)
        assert set(smallest) in separators
        assert len(smallest) == len(separators[0])


def test_minimal_and_smallest_separators_can_differ():
    graph = bn.DAG({"H": [], **dict.fromkeys("PQRT", "H"), "S": ["P", "Q", "R"]})
    assert graph.minimal_separator("S", "T") == ("P", "Q", "R")
    assert graph.smallest_separator("S", "T") == graph.smallest_separator("T", "S") == ("H",)
    assert graph.smallest_separator("S", "P") is None
    assert BURGLARY.smallest_separator("Burglary", "Earthquake") == ()


def test_long_chain_does_not_exceed_the_recursion_limit():
    names = [f"V{index}" for index in range(100_000)]
    chain = bn.DAG({"V0": ()} | {child: (parent,) for parent, child in pairwise(names)})
    assert chain.separation("V0", names[-1]).path == tuple(names)
    assert chain.separation("V0", names[-1], "V7").blockers == ("V7",)
    assert chain.minimal_separator("V0", names[-1]) == ("V1",)
    with pytest.raises(bn.TooLargeError, match="fewer variables"):
        chain.local_markov()
