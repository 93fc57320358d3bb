"""Orientation of a skeleton into a DAG, under constraints and preferred directions."""

from collections.abc import Iterable
from itertools import combinations

from beliefnet.graph.traversal import find_reachable
from beliefnet.learning.structure.constraints import Constraints
from beliefnet.learning.structure.graphs import Arc, Graph


def orient_skeleton(
    constraints: Constraints, edges: Iterable[Arc], preferred_arcs: Iterable[Arc]
) -> Graph:
    """Orient ``edges`` by the constraints, then by ``preferred_arcs`` in order, then freely.

    A direction that would create a cycle is skipped, and an edge with no valid direction is
    dropped. The remaining edges create no new v-structure, if possible (Dor and Tarsi, 1992).
    """
    is_allowed = constraints.is_allowed
    parents = list(map(set, constraints.required))
    undirected: list[set[int]] = [set() for _ in parents]
    forced_arcs = []
    for first, second in edges:
        if first not in parents[second] and second not in parents[first]:
            undirected[first].add(second)
            undirected[second].add(first)
            # An arc is forced if its reverse is forbidden.
            forced_arcs += [
                arc for arc in ((first, second), (second, first)) if not is_allowed[arc]
            ]
    for tail, head in (*forced_arcs, *preferred_arcs):
        if tail in undirected[head]:
            is_valid = is_allowed[head, tail] and head not in find_reachable(
                [tail], parents.__getitem__
            )
            if is_valid:
                parents[head].add(tail)
            if is_valid or not is_allowed[tail, head]:
                undirected[head].remove(tail)
                undirected[tail].remove(head)

    def is_shielded(sink: int) -> bool:
        """Return whether orienting the edges of ``sink`` into it creates no v-structure."""
        return all(
            first in undirected[second] or first in parents[second] or second in parents[first]
            for first, second in combinations(undirected[sink] | parents[sink], 2)
            if first in undirected[sink] or second in undirected[sink]
        )

    remaining = set(range(len(parents)))
    while remaining:
        sinks = sorted(remaining.difference(*(parents[child] for child in remaining)), reverse=True)
        sink = next(filter(is_shielded, sinks), sinks[0])
        remaining.remove(sink)
        for neighbor in undirected[sink]:
            undirected[neighbor].remove(sink)
        parents[sink] |= undirected[sink]
    return [tuple(sorted(parent_set)) for parent_set in parents]
