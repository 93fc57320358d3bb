"""Decision graphs over parent indices: the compiled form of trees and rules.

A graph has two lowerings, and uses the cheaper. Lowering *by layers* tests one parent in each layer
and stores the current node in an auxiliary variable, as in a branching program. It is efficient if
all paths test the parents in the same order, regardless of the path count. Lowering *by paths* has
one auxiliary variable for the path, and one factor over it and each parent. No factor contains two
parents, so it is efficient for wide, shallow trees.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from beliefnet.model.lowering import Lowering
from beliefnet.model.rows import Row
from beliefnet.utils.typing import FloatArray, IntArray


class DecisionGraph:
    """A reduced decision graph, built bottom-up. Set ``root`` before using the graph.

    A node is an integer. Splits are numbered from zero, each after its descendants, and leaf ``i``
    is ``~i``.
    """

    def __init__(self, cardinalities: Sequence[int]) -> None:
        self.cardinalities = cardinalities
        self.root = -1
        self._tested_parents: list[int] = []
        self._branches: list[tuple[int, ...]] = []
        self._splits: dict[tuple[int, tuple[int, ...]], int] = {}
        self._leaves: dict[Row, int] = {}

    def add_leaf(self, row: Row) -> int:
        """Return the leaf with the distribution ``row``, adding it if it is new."""
        return self._leaves.setdefault(row, ~len(self._leaves))

    def add_split(self, parent: int, targets: Iterable[int]) -> int:
        """Return the node that maps each state of ``parent`` to its target, adding it if new."""
        branches = tuple(
            self._branches[node][state_index]
            if node >= 0 and self._tested_parents[node] == parent
            else node
            for state_index, node in enumerate(targets)
        )
        if len(set(branches)) == 1:
            return branches[0]
        split = self._splits.setdefault((parent, branches), len(self._tested_parents))
        if split == len(self._tested_parents):
            self._tested_parents.append(parent)
            self._branches.append(branches)
        return split

    @cached_property
    def _reachable_splits(self) -> list[int]:
        """The splits that are reachable from the root, in topological order."""
        reachable = {self.root}
        for node in range(self.root, -1, -1):
            if node in reachable:
                reachable.update(self._branches[node])
        return sorted((node for node in reachable if node >= 0), reverse=True)

    @property
    def _reachable_parents(self) -> set[int]:
        """The parents that the reachable splits test."""
        return {self._tested_parents[node] for node in self._reachable_splits}

    @cached_property
    def _leaf_rows(self) -> FloatArray:
        return np.array(list(self._leaves))

    def compute_rows(self, configurations: IntArray) -> FloatArray:
        """Return the distribution for each row of parent state indices."""
        tested_parents = np.array(self._tested_parents, dtype=np.int64)
        offsets = np.cumsum([0, *map(len, self._branches)])
        targets = np.array([node for branches in self._branches for node in branches])
        nodes = np.full(len(configurations), self.root)
        pending = np.arange(len(configurations))
        while len(pending := pending[nodes[pending] >= 0]):
            splits = nodes[pending]
            nodes[pending] = targets[
                offsets[splits] + configurations[pending, tested_parents[splits]]
            ]
        return self._leaf_rows.take(~nodes, axis=0)

    def find_active_parents(self, context: Mapping[int, int]) -> set[int]:
        """Return the parents that are tested after the graph is restricted to ``context``."""
        restricted = DecisionGraph(self.cardinalities)
        new_nodes: dict[int, int] = {}
        for node in reversed(self._reachable_splits):
            parent = self._tested_parents[node]
            targets = [new_nodes.get(target, target) for target in self._branches[node]]
            new_nodes[node] = (
                targets[context[parent]]
                if parent in context
                else restricted.add_split(parent, targets)
            )
        restricted.root = new_nodes.get(self.root, self.root)
        return restricted._reachable_parents

    @property
    def contraction_cost(self) -> int:
        """The estimated cost, in cells, of contracting the lowering with no parent observed."""
        return min(self._path_cell_count, self._layer_cost)

    @property
    def cell_count(self) -> int:
        """The number of cells in the factors of the lowering."""
        if self._path_cell_count <= self._layer_cost:
            return self._path_cell_count
        return sum(cell_count for _, _, cell_count in self._layers)

    def lower_to_factors(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        """Add the factors of the cheaper lowering."""
        if self.root < 0:
            into.factor((child,), self._leaf_rows[~self.root])
        elif self._path_cell_count <= self._layer_cost:
            self.lower_by_paths(into, parents, child)
        else:
            self.lower_by_layers(into, parents, child)

    @cached_property
    def _path_counts(self) -> dict[int, int]:
        counts = dict.fromkeys(self._leaves.values(), 1)
        for node in reversed(self._reachable_splits):
            counts[node] = sum(counts[target] for target in set(self._branches[node]))
        return counts

    @cached_property
    def _path_cell_count(self) -> int:
        parent_state_count = sum(self.cardinalities[parent] for parent in self._reachable_parents)
        cells_per_path: int = self._leaf_rows.shape[1] + parent_state_count
        return self._path_counts[self.root] * cells_per_path

    def lower_by_paths(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        """Index the paths so that those through a branch form a range, and mask each range."""
        path_counts = self._path_counts
        masks = {
            parent: np.ones((path_counts[self.root], self.cardinalities[parent]))
            for parent in sorted(self._reachable_parents)
        }
        leaf_indices = np.empty(path_counts[self.root], dtype=np.int64)
        stack = [(self.root, 0)]
        while stack:
            node, start = stack.pop()
            if node < 0:
                leaf_indices[start] = ~node
                continue
            for target in dict.fromkeys(self._branches[node]):
                state_mask = [branch == target for branch in self._branches[node]]
                masks[self._tested_parents[node]][start : start + path_counts[target]] *= state_mask
                stack.append((target, start))
                start += path_counts[target]
        path_variable = into.auxiliary(len(leaf_indices), determined=True)
        for parent, mask in masks.items():
            into.factor((path_variable, parents[parent]), mask)
        into.factor((path_variable, child), self._leaf_rows[leaf_indices])

    @cached_property
    def _layers(self) -> list[tuple[int, set[int], int]]:
        """For each layer: the parent that it tests, the splits that it evaluates, and its cells."""
        splits = self._reachable_splits
        in_degrees = Counter(target for node in splits for target in set(self._branches[node]))
        pending_counts = Counter(self._tested_parents[node] for node in splits)
        ready = {self._tested_parents[self.root]: {self.root}} if self.root >= 0 else {}
        frontier = {self.root}
        layers = []
        while ready:
            # A parent that is tested in two layers couples all layers between them. So prefer one
            # whose pending splits are all ready, most recent first to stay within a subtree.
            # Otherwise choose the parent with the most ready splits.
            completable_parents = (
                parent for parent in reversed(ready) if len(ready[parent]) == pending_counts[parent]
            )
            if (parent := next(completable_parents, -1)) < 0:
                parent = max(ready, key=lambda parent: len(ready[parent]))
            nodes = ready.pop(parent)
            pending_counts[parent] -= len(nodes)
            input_count = len(frontier) * self.cardinalities[parent]
            frontier -= nodes
            for target in [target for node in nodes for target in set(self._branches[node])]:
                frontier.add(max(target, -1))
                in_degrees[target] -= 1
                if target >= 0 and not in_degrees[target]:
                    ready.setdefault(self._tested_parents[target], set()).add(target)
            layers.append((parent, nodes, input_count * (len(frontier) + self._leaf_rows.shape[1])))
        return layers

    @cached_property
    def _layer_cost(self) -> int:
        return estimate_chain_cost(
            [(parent, cell_count) for parent, _, cell_count in self._layers], self.cardinalities
        )

    def lower_by_layers(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        """Weight the child in the layer that reaches a leaf, so all leaves merge into one sink."""
        sink = ~len(self._leaves)
        weights = np.vstack([self._leaf_rows, np.ones(self._leaf_rows.shape[1])])
        frontier = [self.root]
        frontier_scope: tuple[int, ...] = ()
        for parent, nodes, _ in self._layers:
            scope = (*frontier_scope, parents[parent])
            transitions = [
                self._branches[node] if node in nodes else [node] * self.cardinalities[parent]
                for node in frontier
            ]
            targets = np.reshape(transitions, [into.cardinalities[variable] for variable in scope])
            leaves = np.where(targets < 0, targets, sink)
            if (leaves != sink).any():
                into.factor((*scope, child), weights[~leaves])
            successors, codes = np.unique(np.where(targets < 0, sink, targets), return_inverse=True)
            frontier = successors.tolist()
            frontier_scope = (
                (into.function(scope, codes, len(frontier)),) if len(frontier) > 1 else ()
            )


def estimate_chain_cost(links: Sequence[tuple[int, int]], cardinalities: Sequence[int]) -> int:
    """Count the cells to contract (parent, cell count) links, keeping parents until last used."""
    last_uses = {parent: index for index, (parent, _) in enumerate(links)}
    seen_parents: set[int] = set()
    cost, live_configuration_count = 0, 1
    for index, (parent, cell_count) in enumerate(links):
        if parent in seen_parents:
            live_configuration_count //= cardinalities[parent]
        seen_parents.add(parent)
        cost += live_configuration_count * cell_count
        if index < last_uses[parent]:
            live_configuration_count *= cardinalities[parent]
    return cost
