"""Decision trees and decision graphs as CPTs (Boutilier et al., context-specific independence)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from beliefnet.errors import InputError
from beliefnet.model.decision_graph import DecisionGraph
from beliefnet.model.lowering import Lowering
from beliefnet.model.outcomes import (
    Outcome,
    OutcomeCPT,
    format_outcome,
    get_outcome_row,
    parse_outcome,
    serialize_outcome,
)
from beliefnet.model.rows import resolve_state_keys
from beliefnet.model.split import Leaf, Node, sort_nodes, to_node
from beliefnet.model.split import Split as Split
from beliefnet.utils.formatting import MAX_DISPLAY_ROWS, escape_control_characters, format_list
from beliefnet.utils.labels import States, find_name, to_label
from beliefnet.utils.typing import FloatArray, IntArray
from beliefnet.utils.validation import prefix_errors


class _FlatSplit(NamedTuple):
    """A split in a flat list of nodes. Its targets are the indices of later nodes."""

    parent_index: int
    branches: tuple[tuple[object, int], ...]
    otherwise: int | None

    def get_targets(self, states: Iterable[str]) -> list[int | None]:
        """Return the target of each state. The branches must be keyed by exact labels."""
        targets = dict(self.branches)
        return [targets.get(state, self.otherwise) for state in states]


class Tree(OutcomeCPT):
    """A CPT defined by a decision tree or graph, which tests only the relevant parents.

    Example::

        sprinkler = Split("Sprinkler", {"on": [0.8, 0.2]}, otherwise="false")
        Tree("Wet", ["true", "false"], Split("Rain", {"true": [0.9, 0.1], "false": sprinkler}))

    Args:
        name: The name of the variable.
        states: The labels of the states.
        root: A ``Split``, a distribution, or a state that then has probability 1.
        parents: The names of the parents. The default is the tested variables, from the root down.

    Attributes:
        decision_graph: The reduced graph of a bound tree.

    Raises:
        InputError: If a leaf is invalid or a split tests a variable that is not in ``parents``,
            or, when a network is created, a branch has an unknown or repeated state or a
            reachable state has no branch.
    """

    kind = "tree"

    decision_graph: DecisionGraph
    _nodes: tuple[_FlatSplit | Outcome, ...]

    def __init__(
        self,
        name: str,
        states: Iterable[object],
        root: object,
        parents: Iterable[str] | str | None = None,
    ) -> None:
        nodes = sort_nodes(to_node(root))
        tested_names = dict.fromkeys(node.parent for node in nodes if isinstance(node, Split))
        super().__init__(name, states, tested_names if parents is None else parents)
        parent_indices = {parent: index for index, parent in enumerate(self.parents)}
        with prefix_errors(f"The tree of {self.name}"):
            tested_indices = {
                name: parent_indices[find_name(name, parent_indices, "parent")]
                for name in tested_names
            }
        node_indices = {node: index for index, node in enumerate(nodes)}

        def flatten_node(node: Node) -> _FlatSplit | Outcome:
            if isinstance(node, Leaf):
                description = f"The leaf of {self.name} at {escape_control_characters(nodes[node])}"
                return parse_outcome(self.name, self.states, node.value, description)
            branches = tuple((state, node_indices[target]) for state, target in node.branches)
            otherwise = None if node.otherwise is None else node_indices[node.otherwise]
            return _FlatSplit(tested_indices[node.parent], branches, otherwise)

        vars(self)["_nodes"] = tuple(map(flatten_node, nodes))

    def resolve(self, parent_states: tuple[States, ...]) -> dict[str, Any]:
        nodes = list(self._nodes)
        graph = DecisionGraph(list(map(len, parent_states)))
        graph_nodes: dict[int | None, int] = {}
        missing_branches = set()
        for index, node in reversed(list(enumerate(nodes))):
            if not isinstance(node, _FlatSplit):
                graph_nodes[index] = graph.add_leaf(get_outcome_row(self.states, node))
                continue
            parent, states = node.parent_index, parent_states[node.parent_index]
            with prefix_errors(f"The tree of {self.name}"):
                branches = resolve_state_keys(self.parents[parent], states, node.branches)
            nodes[index] = node = node._replace(branches=tuple(branches.items()))
            targets = node.get_targets(states)
            missing_branches |= {(parent, i) for i, target in enumerate(targets) if target is None}
            # Reachable missing branches are rejected below, so any node can be their placeholder.
            graph_nodes[None] = next(
                (graph_nodes[target] for target in targets if target is not None), -1
            )
            graph_nodes[index] = graph.add_split(
                parent, [graph_nodes[target] for target in targets]
            )
        for parent, state_index in sorted(missing_branches):
            self._validate_coverage(nodes, parent, parent_states[parent][state_index])
        graph.root = graph_nodes[0]
        return {"_nodes": tuple(nodes), "decision_graph": graph}

    def _validate_coverage(
        self, nodes: Sequence[_FlatSplit | Outcome], parent_index: int, state: str
    ) -> None:
        """Raise if a split omits ``state`` although no ancestor split has excluded that state."""
        reachable: set[int | None] = {0}
        for index, node in enumerate(nodes):
            if index in reachable and isinstance(node, _FlatSplit):
                if node.parent_index != parent_index:
                    reachable.update(target for _, target in self._group_branches(node))
                elif (target := node.get_targets([state])[0]) is not None:
                    reachable.add(target)
                else:
                    term = escape_control_characters(f"{self.parents[parent_index]}={state}")
                    raise InputError(
                        f"The tree of {self.name} has a split with no branch for {term}:"
                        " add one, or otherwise="
                    )

    def rows(self, cases: IntArray) -> FloatArray:
        return self.decision_graph.compute_rows(cases)

    @property
    def decomposed_cells(self) -> int:
        return self.decision_graph.cell_count

    def decompose(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        self.decision_graph.lower_to_factors(into, parents, child)

    def active_parents(self, context: Mapping[int, int]) -> set[int]:
        return self.decision_graph.find_active_parents(context)

    @property
    def outcomes(self) -> list[Outcome]:
        return [node for node in self._nodes if not isinstance(node, _FlatSplit)]

    def replace_outcomes(self, outcomes: Sequence[Outcome], states: States) -> Self:
        leaves = iter(outcomes)
        nodes = [node if isinstance(node, _FlatSplit) else next(leaves) for node in self._nodes]
        return self.replace_attributes(_nodes=tuple(nodes), states=states)

    def arguments(self) -> dict[str, Any]:
        def serialize_node(node: _FlatSplit | Outcome) -> object:
            if not isinstance(node, _FlatSplit):
                return serialize_outcome(node)
            return {
                "split": self.parents[node.parent_index],
                "branches": dict(node.branches),
                **({} if node.otherwise is None else {"otherwise": node.otherwise}),
            }

        return {
            "name": self.name,
            "states": list(self.states),
            "parents": list(self.parents),
            "nodes": list(map(serialize_node, self._nodes)),
        }

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        keywords = dict(arguments)
        nodes: dict[int, Node] = {}
        try:
            for index, entry in reversed(list(enumerate(keywords.pop("nodes")))):
                if isinstance(entry, dict):
                    branches = {
                        state: nodes[target] for state, target in dict(entry["branches"]).items()
                    }
                    otherwise = nodes[entry["otherwise"]] if "otherwise" in entry else None
                    entry = Split(entry["split"], branches, otherwise)
                nodes[index] = to_node(entry)
            root = nodes[0]
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"The nodes of the tree of {keywords.get('name')} must be a list of leaves and of"
                " splits whose branches are the indices of later nodes"
            ) from None
        return cls(root=root, **keywords)

    def _group_branches(self, node: _FlatSplit) -> list[tuple[str, int]]:
        """Merge the branches that share a target, and return (display label, target) pairs."""
        states_by_target: dict[int, list[str]] = {}
        for state, target in node.branches:
            states_by_target.setdefault(target, []).append(to_label(state))
        parent = escape_control_characters(self.parents[node.parent_index])
        branches = [
            (f"{parent}={format_list(states)}", target)
            for target, states in states_by_target.items()
        ]
        return branches if node.otherwise is None else [*branches, ("otherwise", node.otherwise)]

    def _format_lines(self) -> Iterator[str]:
        stack = [(f"Tree {self.heading}", 0, 0)]
        while stack:
            label, index, depth = stack.pop()
            node = self._nodes[index]
            if isinstance(node, _FlatSplit):
                yield "  " * depth + label
                stack += [(*branch, depth + 1) for branch in reversed(self._group_branches(node))]
            else:
                yield f"{'  ' * depth}{label}: {format_outcome(self.states, node)}"

    def __repr__(self) -> str:
        lines = self._format_lines()
        displayed_lines = list(islice(lines, MAX_DISPLAY_ROWS))
        return "\n".join([*displayed_lines, "..."] if next(lines, None) else displayed_lines)
