"""The labels that identify a CPT's parameter rows in results, in the column ``given``."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from beliefnet.errors import InputError
from beliefnet.model.cpt import CPT
from beliefnet.model.noisy import NoisyGate
from beliefnet.model.rules import Rules
from beliefnet.model.sentence import Is
from beliefnet.model.table import Table
from beliefnet.model.tree import Tree
from beliefnet.utils.formatting import format_list
from beliefnet.utils.labels import find_name, find_state_index
from beliefnet.utils.typing import BoolArray


class RowLabels:
    """Converts between indices into ``cpt.parameters().rows`` and their labels."""

    reported_state = 0
    """For a variable with two states, the index of the state that is reported as the parameter."""

    def __init__(self, cpt: CPT) -> None:
        self.cpt = cpt

    @cached_property
    def _labels(self) -> list[str]:
        return [f"row {row}" for row in range(len(self.cpt.parameters().rows))]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in which values for the cells of the free rows are reported."""
        return -1, len(self.cpt.states)

    def format_row(self, row: int) -> str:
        return self._labels[row]

    def find_row(self, given: object, free_row_mask: BoolArray) -> int:
        """Return the first free row whose label matches ``given``."""
        rows = {self.format_row(row): row for row in free_row_mask.nonzero()[0][::-1].tolist()}
        return int(rows[find_name(given, rows, f"distribution of {self.cpt.name} given")])


class _TableLabels(RowLabels):
    """Labels a row by its parent configuration."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cpt.shape

    def format_row(self, row: int) -> str:
        terms = []
        for parent, states in reversed(_get_parent_states(self.cpt).items()):
            row, state_index = divmod(row, len(states))
            terms.append(f"{parent}={states[state_index]}")
        return ", ".join(reversed(terms))

    def find_row(self, given: object, free_row_mask: BoolArray) -> int:
        if not isinstance(given, Mapping):
            return super().find_row(given, free_row_mask)
        parents, row = _get_parent_states(self.cpt), 0
        configuration = {find_name(name, parents, "parent"): state for name, state in given.items()}
        for parent, states in parents.items():
            if parent not in configuration:
                raise InputError(
                    f"given must have one state for each of {format_list(parents)}, got {given!r}"
                )
            row = row * len(states) + find_state_index(parent, states, configuration[parent])
        return row


class _NoisyGateLabels(RowLabels):
    """Labels a row by its cause, or as the leak."""

    def __init__(self, cpt: NoisyGate) -> None:
        super().__init__(cpt)
        self.reported_state = cpt.ranks.index(0)

    @cached_property
    def _labels(self) -> list[str]:
        causes = self.cpt.arguments()["causes"]
        labels = [
            f"cause {parent}={state}" if isinstance(causes[parent], dict) else f"cause {parent}"
            for parent, states in _get_parent_states(self.cpt).items()
            for state in states
        ]
        return [*labels, "leak"]


class _RuleLabels(RowLabels):
    """Labels a row by the condition of its rule."""

    @cached_property
    def _labels(self) -> list[str]:
        return [*(f"if {condition}" for condition, _ in self.cpt.arguments()["rules"]), "otherwise"]


class _TreeLabels(RowLabels):
    """Labels a row by the first path to its leaf."""

    @cached_property
    def _labels(self) -> list[str]:
        parents, paths, labels = _get_parent_states(self.cpt), {0: ""}, []
        for node_index, node in enumerate(self.cpt.arguments()["nodes"]):
            if not isinstance(node, dict):
                labels.append(paths[node_index].removeprefix(", "))
                continue
            default_child = node.get("otherwise")
            child_states: dict[Any, list[str]] = {default_child: []}
            for state in parents[node["split"]]:
                child_states.setdefault(node["branches"].get(state, default_child), []).append(
                    state
                )
            for child, states in child_states.items():
                paths.setdefault(child, f"{paths[node_index]}, {Is(node['split'], states)}")
        return labels


def _get_parent_states(cpt: CPT) -> dict[str, Sequence[str]]:
    return dict(zip(cpt.parents, cpt.parent_states or (), strict=True))


def create_row_labels(cpt: CPT) -> RowLabels:
    if isinstance(cpt, NoisyGate):
        return _NoisyGateLabels(cpt)
    label_types = {Table.kind: _TableLabels, Tree.kind: _TreeLabels, Rules.kind: _RuleLabels}
    return label_types.get(cpt.kind, RowLabels)(cpt)
