"""Minimal and minimum-size d-separating sets, after Tian, Paz and Pearl.

Both are vertex cuts in the moral graph of the ancestors of the query variables. Each family is
represented by an auxiliary node ``~child`` instead of a clique, so the graph's size stays linear.
"""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from math import inf

from beliefnet.graph.indexed import IndexedGraph
from beliefnet.graph.traversal import find_reachable, trace_path

Adjacency = dict[int, list[int]]


def find_separator(
    graph: IndexedGraph,
    x: list[int],
    y: list[int],
    include: list[int],
    among: set[int],
    smallest: bool,
) -> list[int] | None:
    """Extend ``include`` to a separator by a minimal subset of ``among``, or return None."""
    adjacency = _moralize_ancestors(graph, x + y, set(include))
    candidates = among.difference(x, y)
    reachable_from_x = _find_component(adjacency, x, candidates)
    if not reachable_from_x.isdisjoint(y):
        return None
    if smallest:
        return sorted([*include, *_find_minimum_cut(adjacency, x, y, candidates)])
    cut = candidates & reachable_from_x
    return sorted([*include, *cut & _find_component(adjacency, y, cut)])


def _moralize_ancestors(graph: IndexedGraph, endpoints: list[int], removed: set[int]) -> Adjacency:
    adjacency: Adjacency = {}
    for child in find_reachable([*endpoints, *sorted(removed)], graph.parent_indices.__getitem__):
        family = [node for node in (child, *graph.parent_indices[child]) if node not in removed]
        adjacency[~child] = family
        for node in family:
            adjacency.setdefault(node, []).append(~child)
    return adjacency


def _find_component(adjacency: Adjacency, sources: list[int], blocked: Collection[int]) -> set[int]:
    """Find the nodes reachable without passing a ``blocked`` node, and their blocked neighbours."""
    return set(find_reachable(sources, lambda node: () if node in blocked else adjacency[node]))


def _find_minimum_cut(
    adjacency: Adjacency, x: list[int], y: list[int], candidates: set[int]
) -> list[int]:
    """Compute a maximum flow in which candidate v is an edge of capacity 1 from 2v to 2v + 1."""
    residual: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for node, neighbors in adjacency.items():
        residual[2 * node][2 * node + 1] = 1 if node in candidates else inf
        residual[2 * node + 1].update({2 * neighbor: inf for neighbor in neighbors})
    while True:
        reachable = find_reachable(
            [2 * node for node in x],
            lambda tail: [head for head, capacity in residual[tail].items() if capacity],
        )
        sink = next((2 * node for node in y if 2 * node in reachable), None)
        if sink is None:
            return [
                node
                for node in adjacency
                if 2 * node in reachable and 2 * node + 1 not in reachable
            ]
        for tail, head in pairwise(trace_path(reachable, sink)):
            residual[tail][head] -= 1
            residual[head][tail] = residual[head].get(tail, 0) + 1
