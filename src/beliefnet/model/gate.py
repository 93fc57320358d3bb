"""Deterministic gates: a logical function, count, minimum or maximum of any number of parents.

Each gate is a fold over its parents, so it lowers to a chain with one factor for each parent.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from beliefnet.errors import InputError
from beliefnet.model.boolean_states import find_true_state, resolve_true_state
from beliefnet.model.cpt import CPT
from beliefnet.model.lowering import Lowering
from beliefnet.model.rows import to_one_hot
from beliefnet.utils.labels import BOOLEAN_STATES, States, find_name, find_state_index, to_name_list
from beliefnet.utils.typing import FloatArray, IntArray
from beliefnet.utils.validation import prefix_errors

_OPERATIONS: dict[str, np.ufunc] = {
    "and": np.minimum,
    "or": np.maximum,
    "not": np.bitwise_xor,
    "xor": np.bitwise_xor,
    "at_least": np.add,
    "count": np.add,
    "min": np.minimum,
    "max": np.maximum,
}
_ORDINAL_OPERATIONS = ("min", "max")
_NON_BOOLEAN_OPERATIONS = ("count", *_ORDINAL_OPERATIONS)


class Gate(CPT):
    """A variable whose state is a logical function, count, minimum or maximum of its parents.

    Example::

        Gate("Alarm", "at_least", {"Door": "open", "Heat": {"warm", "hot"}, "Smoke": True}, k=2)

    Args:
        name: The name of the variable.
        operation: ``"and"``, ``"or"``, ``"not"``, ``"xor"`` (odd parity) or ``"at_least"``, which
            are Boolean; ``"count"``; ``"min"`` or ``"max"``.
        parents: The names of the parents, each of which is a true input in its state labelled
            true or yes. Except for ``"min"`` and ``"max"``, it can instead map each name to the
            state or states in which that parent is a true input.
        k: The threshold of ``"at_least"``, or an optional cap for ``"count"``.
        states: The labels of the states. The default is true and false, or for ``"count"``
            0, 1, 2, ..., ending with ``k+`` if ``k`` is set. ``"min"`` and ``"max"`` require
            them, in ascending order, and they must include every state of every parent.
        true: The true state of a Boolean gate. The default is the state labelled true or yes.

    Attributes:
        operation: The name of the operation.
        k: The threshold or cap, or None.

    Raises:
        InputError: If ``operation`` is unknown, or another argument is invalid for it. Checks
            that need the parents' states run when a network is created.
    """

    kind = "gate"

    operation: str
    k: int | None

    _true_states: tuple[tuple[object, ...], ...] | None
    """The states in which each parent is a true input, if ``parents`` was a mapping."""

    _input_values: list[list[int]]
    """The input value of each state of each parent."""

    _output_states: tuple[int, ...]
    """The state index for each final accumulator value. Larger values map to the last entry."""

    def __init__(
        self,
        name: str,
        operation: str,
        parents: Iterable[str] | Mapping[str, object] | str,
        k: int | None = None,
        states: Iterable[object] | None = None,
        true: object = None,
    ) -> None:
        operation = find_name(operation, _OPERATIONS, "gate operation")
        super().__init__(name, BOOLEAN_STATES if states is None else states, parents)
        vars(self).update(operation=operation, k=k, _true_states=None)
        if message := self._find_argument_error(states, true, isinstance(parents, Mapping)):
            raise InputError(f"The {operation!r} gate {self.name} {message}")
        if isinstance(parents, Mapping):
            vars(self)["_true_states"] = tuple(map(tuple, map(to_name_list, parents.values())))
        k = None if k is None else int(k)
        if operation == "count" and states is None:
            last_state = len(self.parents) if k is None else f"{k}+"
            vars(self)["states"] = tuple(map(str, [*range(k or len(self.parents)), last_state]))
        if operation in _NON_BOOLEAN_OPERATIONS:
            output_states = tuple(range(len(self.states)))
        else:
            true_index = resolve_true_state(self.name, self.states, true)
            output_states = (1 - true_index,) * (1 if k is None else k) + (true_index,)
        vars(self).update(k=k, _output_states=output_states)

    def _find_argument_error(self, states: object, true: object, has_mapping: bool) -> str | None:
        """Describe the first constructor argument that is invalid for the operation, if any."""
        operation, k, parent_count = self.operation, self.k, len(self.parents)
        if operation == "at_least" or (operation == "count" and k is not None):
            if not (isinstance(k, Integral) and 1 <= int(k) <= parent_count):
                return f"needs k= from 1 to its parent count, {parent_count}, got {k!r}"
        elif k is not None:
            return f"does not accept k=, got {k!r}"
        if operation in _NON_BOOLEAN_OPERATIONS and true is not None:
            return f"does not accept true=, got {true!r}"
        if operation == "not" and parent_count != 1:
            return f"needs exactly one parent, got {parent_count}"
        if operation in _ORDINAL_OPERATIONS and (states is None or has_mapping):
            return "needs a list of parents, and their states in ascending order as states="
        max_count = k or parent_count
        if operation == "count" and states is not None and len(self.states) != max_count + 1:
            return f"needs a state for each count from 0 to {max_count}, got {len(self.states)}"
        return None

    def resolve(self, parent_states: tuple[States, ...]) -> dict[str, Any]:
        parents = list(zip(self.parents, parent_states, strict=True))
        with prefix_errors(f"A parent of {self.name}"):
            if self.operation in _ORDINAL_OPERATIONS:
                return {
                    "_input_values": [
                        [find_state_index(self.name, self.states, state) for state in states]
                        for states in parent_states
                    ]
                }
            if self._true_states is None:
                hint = "pass parents as a mapping from each parent to its true states"
                true_indices = [{find_true_state(name, states, hint)} for name, states in parents]
            else:
                true_indices = [
                    {find_state_index(name, states, state) for state in true_states}
                    for (name, states), true_states in zip(parents, self._true_states, strict=True)
                ]
        pairs = list(zip(parent_states, true_indices, strict=True))
        values = [[int(i in indices) for i in range(len(states))] for states, indices in pairs]
        labels = tuple(tuple(states[i] for i in sorted(indices)) for states, indices in pairs)
        return {
            "_input_values": values,
            "_true_states": None if self._true_states is None else labels,
        }

    @property
    def _initial_value(self) -> int:
        """The value of the accumulator before the first parent."""
        return len(self._output_states) - 1 if self.operation in ("and", "min", "not") else 0

    def _compute_output(self, inputs: IntArray) -> IntArray:
        """Return the state index for each column of ``inputs``, which has a row per parent."""
        values: IntArray = _OPERATIONS[self.operation].reduce(inputs, initial=self._initial_value)
        return np.take(self._output_states, values, mode="clip")

    def rows(self, cases: IntArray) -> FloatArray:
        inputs = np.empty_like(cases.T)
        for parent, values in enumerate(self._input_values):
            inputs[parent] = np.take(values, cases[:, parent])
        return to_one_hot(self._compute_output(inputs), len(self.states))

    def _compute_value_ranges(self) -> list[range]:
        """Return the accumulator values that must be distinguished after each parent."""
        cap = len(self._output_states) - 1
        is_sum = _OPERATIONS[self.operation] is np.add
        value_ranges = []
        for input_count in range(1, len(self.parents) + 1):
            # Counts that can no longer reach k are equivalent, and merge into the largest of them.
            remaining_count = len(self.parents) - input_count
            min_value = max(cap - 1 - remaining_count, 0) if self.operation == "at_least" else 0
            value_ranges.append(range(min_value, (min(input_count, cap) if is_sum else cap) + 1))
        return value_ranges

    @property
    def decomposed_cells(self) -> int:
        if len(self.parents) < 3:  # The chain has a single factor, which is the table.
            return prod(self.shape)
        cardinalities = [
            len(self._input_values[0]),
            *map(len, self._compute_value_ranges()[1:-1]),
            len(self.states),
        ]
        links = zip(cardinalities[:-1], self._input_values[1:], cardinalities[1:], strict=True)
        return sum(in_count * len(values) * out_count for in_count, values, out_count in links)

    def decompose(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        if len(parents) < 2:
            super().decompose(into, parents, child)
            return
        ufunc, inputs = _OPERATIONS[self.operation], self._input_values
        accumulator, values = parents[0], np.array(inputs[0])
        for index, value_range in enumerate(self._compute_value_ranges()[1:-1], 1):
            next_values = ufunc.outer(values, inputs[index]).clip(value_range[0], value_range[-1])
            accumulator = into.function(
                (accumulator, parents[index]), next_values - value_range[0], len(value_range)
            )
            values = np.array(value_range)
        outputs = np.take(self._output_states, ufunc.outer(values, inputs[-1]), mode="clip")
        into.factor((accumulator, parents[-1], child), to_one_hot(outputs, len(self.states)))

    def active_parents(self, context: Mapping[int, int]) -> set[int]:
        possible_inputs = [
            [values[context[parent]]] if parent in context else values
            for parent, values in enumerate(self._input_values)
        ]
        bounds = np.array([(min(values), max(values)) for values in possible_inputs], np.int64)
        output_for_min, output_for_max = self._compute_output(bounds.reshape(-1, 2))
        if output_for_min == output_for_max and self.operation != "xor":  # Others are monotone.
            return set()
        return {parent for parent, (lower, upper) in enumerate(bounds) if lower < upper}

    def arguments(self) -> dict[str, Any]:
        parents: Any = list(self.parents)
        if self._true_states is not None:
            parents = dict(zip(parents, map(list, self._true_states), strict=True))
        arguments = {
            "name": self.name,
            "operation": self.operation,
            "parents": parents,
            "k": self.k,
            "states": list(self.states),
        }
        if self.operation not in _NON_BOOLEAN_OPERATIONS:
            arguments["true"] = self.states[self._output_states[-1]]
        return {key: value for key, value in arguments.items() if value is not None}

    @property
    def free_parameters(self) -> int:
        return 0

    def __repr__(self) -> str:
        operation = f"at least {self.k}" if self.operation == "at_least" else self.operation
        return f"Gate {self.heading}: {operation}"
