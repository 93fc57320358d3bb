"""The adjacency lists of a directed acyclic graph, on which the graph algorithms operate.

The topological order is computed by Kahn's algorithm.
"""

from collections.abc import Iterable, Mapping

from beliefnet.errors import InputError
from beliefnet.graph.variable_sets import Names
from beliefnet.utils.formatting import escape_control_characters, format_list
from beliefnet.utils.labels import (
    find_duplicates,
    find_name,
    format_suggestion,
    to_label,
    to_name_list,
    validate_labels,
)


class IndexedGraph:
    """A directed acyclic graph whose nodes are indices into ``variables``.

    Attributes:
        variables: The variable names, in declared order.
        indices: The index of each variable name.
        parent_indices: The parents of each node, in declared order.
        child_indices: The children of each node, in ascending order.
        topological_order: All nodes, each after its parents.
    """

    def __init__(self, parents: Mapping[str, Names]) -> None:
        self.variables = validate_labels(parents, "The variables")
        self.indices = {name: index for index, name in enumerate(self.variables)}
        self.parent_indices = [
            self._resolve_parents(child, names)
            for child, names in zip(self.variables, parents.values(), strict=True)
        ]
        children: list[list[int]] = [[] for _ in self.variables]
        for child, parent_indices in enumerate(self.parent_indices):
            for parent in parent_indices:
                children[parent].append(child)
        self.child_indices = children
        self.topological_order = self._sort_topologically()

    def get_index(self, name: object) -> int:
        """Return the index in ``variables`` of the variable that ``name`` matches.

        Args:
            name: A variable's name, matched exactly or else ignoring case.

        Raises:
            InputError: No variable matches, or several do.
        """
        return self.indices[find_name(name, self.indices)]

    def get_names(self, indices: Iterable[int]) -> tuple[str, ...]:
        """Return the names of the variables with these indices.

        Args:
            indices: Positions in ``variables``.
        """
        return tuple([self.variables[index] for index in indices])

    def _resolve_parents(self, child: str, parents: Names) -> list[int]:
        # A network's CPTs provide tuples of labels, which need no conversion.
        names = parents if type(parents) is tuple else to_name_list(parents)
        try:
            indices = [
                self.indices[name if type(name) is str else to_label(name)] for name in names
            ]
        except KeyError as error:
            (unknown_name,) = error.args
            hint = format_suggestion(unknown_name, self.variables)
            raise InputError(f"{child} has the unknown parent {unknown_name!r}.{hint}") from None
        if len(indices) > 1 and len(set(indices)) < len(indices):
            duplicates = format_list(find_duplicates(self.get_names(indices)))
            raise InputError(f"The parents of {child} repeat {duplicates}")
        return indices

    def _sort_topologically(self) -> list[int]:
        in_degrees = [len(parents) for parents in self.parent_indices]
        order = [node for node, in_degree in enumerate(in_degrees) if not in_degree]
        children = self.child_indices
        for parent in order:
            for child in children[parent]:
                in_degrees[child] -= 1
                if not in_degrees[child]:
                    order.append(child)
        if len(order) < len(in_degrees):
            cycle = " -> ".join(self.get_names(self._find_cycle(in_degrees)))
            raise InputError(f"The arcs form a cycle: {escape_control_characters(cycle)}")
        return order

    def _find_cycle(self, in_degrees: list[int]) -> list[int]:
        """Follow unsorted parents, which have ``in_degrees`` > 0, until a node repeats."""
        visit_order: dict[int, int] = {}
        node = next(node for node, in_degree in enumerate(in_degrees) if in_degree)
        while node not in visit_order:
            visit_order[node] = len(visit_order)
            node = next(parent for parent in self.parent_indices[node] if in_degrees[parent])
        return [node, *reversed(list(visit_order)[visit_order[node] :])]
