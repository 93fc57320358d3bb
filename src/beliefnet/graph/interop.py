"""Conversion to and from NetworkX, an optional dependency."""

from collections.abc import Iterable
from typing import Any

from beliefnet.errors import BeliefNetError, InputError


def to_networkx(variables: Iterable[str], arcs: Iterable[tuple[str, str]]) -> Any:
    """Create a ``DiGraph`` with these nodes and edges."""
    graph = _import_networkx().DiGraph()
    graph.add_nodes_from(variables)
    graph.add_edges_from(arcs)
    return graph


def get_networkx_parents(graph: Any) -> dict[str, list[str]]:
    """Return the parents of each node of a ``DiGraph``."""
    if not isinstance(graph, _import_networkx().DiGraph):
        raise InputError(f"graph must be a NetworkX DiGraph, got {type(graph).__name__}")
    return {node: list(graph.predecessors(node)) for node in graph}


def _import_networkx() -> Any:
    try:
        import networkx
    except ImportError:
        raise BeliefNetError("This conversion requires NetworkX: pip install networkx") from None
    return networkx
