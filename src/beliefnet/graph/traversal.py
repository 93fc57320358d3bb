"""Breadth-first search over integer nodes, shared by the graph algorithms."""

from collections.abc import Callable, Iterable


def find_reachable(
    sources: Iterable[int], get_successors: Callable[[int], Iterable[int]]
) -> dict[int, int]:
    """Map each reachable node, nearest first, to its predecessor. A source maps to itself."""
    predecessors = {source: source for source in sources}
    queue = list(predecessors)
    for node in queue:
        for successor in get_successors(node):
            if successor not in predecessors:
                predecessors[successor] = node
                queue.append(successor)
    return predecessors


def trace_path(predecessors: dict[int, int], end: int) -> list[int]:
    """Reconstruct the search's path from a source to ``end``."""
    path = [end]
    while predecessors[path[-1]] != path[-1]:
        path.append(predecessors[path[-1]])
    return path[::-1]
