"""Each search method, compared with exhaustive enumeration."""

from itertools import combinations, permutations

import numpy as np
import pytest
from helpers import create_binary_cpt, create_random_network

import beliefnet as bn
from beliefnet.engine import EMPTY_INDICES, use_backend
from beliefnet.learning.structure import compare, score_graph
from beliefnet.learning.structure.counting import CountRequest, FamilyCounter
from beliefnet.learning.structure.scores import SCORE_TITLES, Scorer

COLLIDER = bn.Network(
    [
        create_binary_cpt("A", 0.4),
        create_binary_cpt("B", 0.5),
        create_binary_cpt("C", [0.1, 0.5, 0.6, 0.95], "A", "B"),
        create_binary_cpt("D", [0.2, 0.8], "C"),
        create_binary_cpt("E", [0.3, 0.8], "A"),
    ]
)
SCORE_BASED_METHODS = ["orderings", "hill-climbing", "tabu", "exact"]


def create_random_dataset(seed, variable_count=5, row_count=400):
    net = create_random_network(
        np.random.default_rng(seed), variable_count, max_states=3, zero_fraction=0.1
    )
    return bn.learning.prepare(net.sample(row_count, seed=seed), like=net)


def find_optimal_score(data, score, is_allowed=lambda child, parents: True, masks=None):
    scorer = Scorer(FamilyCounter(data.codes, list(map(len, data.states)), None, masks), score)
    variables = range(len(data.variables))
    requests = [
        CountRequest(child, parents, EMPTY_INDICES)
        for child in variables
        for parent_count in variables
        for parents in combinations(set(variables) - {child}, parent_count)
        if is_allowed(child, parents)
    ]
    results = list(zip(requests, scorer.score_neighbors(requests), strict=True))

    def find_best_family_score(child, predecessors):
        scores = (
            row[child]
            for request, row in results
            if request.child == child and {*request.parents} <= {*predecessors}
        )
        return max(scores, default=-np.inf)

    return max(
        sum(find_best_family_score(child, order[:index]) for index, child in enumerate(order))
        for order in permutations(variables)
    )


@pytest.mark.parametrize("score", SCORE_TITLES)
@pytest.mark.parametrize("seed", range(3))
def test_exact_search_finds_the_optimal_graph(numba_backend, score, seed):
    data = create_random_dataset(seed)
    net = bn.learn(data, method="exact", score=score)
    assert net.report.score == find_optimal_score(data, score) == score_graph(net, data, score)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", SCORE_BASED_METHODS)
def test_searches_satisfy_the_constraints(numba_backend, method, seed):
    data = create_random_dataset(seed)
    a, b, c, d, e = data.variables
    mask = np.arange(len(data)) % 3 == 0
    net = bn.learn(
        data,
        method=method,
        required=[(a, b)],
        forbidden=[(c, d)],
        tiers=[[a, e], c],
        max_parents=2,
        interventions={d: mask} if seed % 2 else None,
    )

    def is_allowed(child, parents):
        is_forbidden = child in (0, 3, 4) and 2 in parents
        return len(parents) <= 2 and not is_forbidden and (child != 1 or 0 in parents)

    assert all(map(is_allowed, range(5), net.graph.parent_indices))
    optimum = find_optimal_score(data, "bic", is_allowed, {3: mask} if seed % 2 else None)
    assert net.report.score == optimum if method == "exact" else net.report.score <= optimum


@pytest.mark.parametrize("seed", range(5))
def test_the_default_search_reaches_the_optimum_on_small_tables(numba_backend, seed):
    data = create_random_dataset(seed, variable_count=10, row_count=2000)
    default, climbing, tabu, exact = (
        bn.learn(data, method=method).report.score for method in SCORE_BASED_METHODS
    )
    assert climbing <= tabu <= exact == default


@pytest.mark.parametrize("seed", range(3))
def test_hill_climbing_returns_a_local_optimum(numba_backend, seed):
    data = create_random_dataset(seed, variable_count=6)
    net = bn.learn(data, method="hill-climbing")
    arcs = set(net.graph.arcs)
    for arc in permutations(net.variables, 2):
        neighbor_arcs = (arcs ^ {arc}) - {arc[::-1]}
        if arc[0] not in bn.DAG(to_parent_mapping(net, neighbor_arcs - {arc})).descendants(arc[1]):
            assert score_graph(to_parent_mapping(net, neighbor_arcs), data) <= net.report.score


def to_parent_mapping(net, arcs):
    return {name: [tail for tail, head in arcs if head == name] for name in net.variables}


def test_interpreted_and_compiled_searches_agree(numpy_backend):
    data = create_random_dataset(0, variable_count=8)
    interpreted_net = bn.learn(data, seed=3)
    with use_backend("numba"):
        assert bn.learn(data, seed=3) == interpreted_net


@pytest.mark.parametrize("method", ["orderings", "exact", "pc"])
def test_the_true_equivalence_class_is_recovered(numba_backend, method):
    net = bn.learn(COLLIDER.sample(5000, seed=1), method=method)
    assert compare(net, COLLIDER).shd == 0
    assert [set(arc) for arc in net.report.reversible] == [{"A", "E"}]


def test_pc_is_independent_of_column_order_and_satisfies_constraints(numba_backend):
    frame = create_random_network(np.random.default_rng(4), 9, zero_fraction=0).sample(1000, seed=0)
    difference = compare(*(bn.learn(data, method="pc") for data in (frame, frame[:, ::-1])))
    assert difference.same and not difference.missing and not difference.extra
    frame = COLLIDER.sample(3000, seed=1)
    arcs = bn.learn(frame, method="pc", required=[("B", "E")], tiers=["D", "C"]).graph.arcs
    assert {("B", "E"), ("D", "C")} <= set(arcs)


def test_tree_methods_return_the_expected_arcs(numba_backend):
    frame = COLLIDER.sample(3000, seed=0)
    tree = bn.learn(frame, method="chow-liu", target="D")
    assert set(tree.graph.arcs) == {("D", "C"), ("C", "A"), ("C", "B"), ("A", "E")}
    naive = bn.learn(frame, method="naive-bayes", target="D")
    assert set(naive.graph.arcs) == {("D", name) for name in "ABCE"}
    augmented = bn.learn(frame, method="tan", target="D")
    assert set(augmented.graph.arcs) - set(naive.graph.arcs) == {("A", "C"), ("C", "B"), ("A", "E")}


def test_compare_classifies_the_differences():
    chain, fork = {"A": [], "B": "A", "C": "B", "D": []}, {"A": "B", "B": [], "C": "B", "D": []}
    assert compare(chain, fork).shd == 0
    assert compare(chain, fork, equivalence=False).misdirected == (("B", "A"),)
    comparison = compare({"A": [], "B": ["A", "C"], "C": [], "D": "A"}, chain | {"D": "C"})
    assert (comparison.shd, comparison.missing, comparison.extra) == (
        4,
        (("C", "D"),),
        (("A", "D"),),
    )
    with pytest.raises(bn.InputError, match="only one has B, C, D"):
        compare(chain, {"A": []})
