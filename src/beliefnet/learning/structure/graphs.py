"""The index-based graph representation that the searches use, and its conversions."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from beliefnet.graph.dag import DAG
from beliefnet.learning.fitting import Structure, to_structure
from beliefnet.learning.structure.counting import Parents
from beliefnet.network import Network

Arc = tuple[int, int]
"""The indices of a parent and its child."""
Family = tuple[int, Parents]
"""The indices of a child and its parents."""
Graph = list[Parents]
"""The parent indices of each variable, in ascending order."""


def create_dag(variables: Sequence[str], graph: Graph) -> DAG:
    parent_names = (tuple([variables[parent] for parent in parents]) for parents in graph)
    return DAG(dict(zip(variables, parent_names, strict=True)))


def to_dag(structure: Structure) -> DAG:
    """Return the DAG of a network, a DAG or a mapping from variables to parents."""
    structure = to_structure(structure)
    return structure.graph if isinstance(structure, Network) else structure


def sort_topologically(graph: Graph) -> list[int]:
    return list(TopologicalSorter(dict(enumerate(graph))).static_order())
