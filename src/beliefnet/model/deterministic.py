"""CPTs in which the state is a function of the parents' states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from beliefnet.errors import InputError, TooLargeError
from beliefnet.model.boolean_states import resolve_true_state
from beliefnet.model.cpt import CPT, validate_table_size
from beliefnet.model.lowering import Lowering
from beliefnet.model.rows import to_one_hot
from beliefnet.model.rules import Rules
from beliefnet.model.sentence import Sentence
from beliefnet.model.table import Table
from beliefnet.utils.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    format_magnitude,
    format_table,
)
from beliefnet.utils.labels import BOOLEAN_STATES, States, find_matching_labels, find_state_index
from beliefnet.utils.typing import FloatArray, IntArray
from beliefnet.utils.validation import prefix_errors

MAX_FUNCTION_CALLS = 2**22
"""The maximum number of parent configurations over which a function is tabulated."""


class Deterministic(CPT):
    """A variable whose state is a function of its parents' states.

    Args:
        name: The name of the variable.
        definition: One of:

            - a sentence, such as ``"Power and Switch=up"``;
            - a function from the parents' labels to a state. It is tabulated when the CPT is
              added to a network, which stores only the results;
            - a mapping from parent states (a tuple, or a single state for one parent) to a state;
            - a list with a state for each parent configuration, the last parent varying fastest.
        parents: The names of the parents. For a sentence, the default is its variables.
        states: The labels of the states; exactly two for a sentence.
        true: For a sentence, the state in which it holds. The default is the state labelled true
            or yes.

    Raises:
        InputError: If ``definition`` is invalid or returns an unknown state, or ``true`` is passed
            without a sentence. Checks that need the parents' states run when a network is created.
        TooLargeError: When a network is created, if a function has more than 2**22 parent
            configurations or the table exceeds 2**26 cells.
    """

    kind = "deterministic"

    _delegate: Rules | Table
    """The equivalent CPT: a single rule, or a table of zeros and ones."""

    _unresolved_definition: Callable[..., object] | list[object] | None
    """A function or a list, until the CPT is bound."""

    def __init__(
        self,
        name: str,
        definition: str | Sentence | Callable[..., object] | Mapping[Any, Any] | Iterable[object],
        parents: Iterable[str] | str | None = None,
        states: Iterable[object] = BOOLEAN_STATES,
        true: object = None,
    ) -> None:
        super().__init__(name, states, () if parents is None else parents)
        vars(self)["_unresolved_definition"] = None
        if isinstance(definition, str | Sentence):
            true_index = resolve_true_state(self.name, self.states, true)
            parents = None if parents is None else self.parents
            rule = definition, self.states[true_index]
            delegate = Rules(self.name, self.states, [rule], self.states[1 - true_index], parents)
            vars(self).update(_delegate=delegate, parents=delegate.parents)
        elif true is not None:
            raise InputError(
                f"true={true!r} is valid only if the definition of {self.name} is a sentence"
            )
        elif isinstance(definition, Mapping):
            rows = dict(zip(definition, self._encode_results(definition.values()), strict=True))
            vars(self)["_delegate"] = Table(self.name, self.states, rows, self.parents)
        elif callable(definition):
            vars(self)["_unresolved_definition"] = definition
        elif isinstance(definition, Iterable) and not isinstance(definition, set | frozenset):
            vars(self)["_unresolved_definition"] = list(definition)
        else:
            raise InputError(
                f"The definition of {self.name} must be a sentence, a function, a mapping or a"
                f" list, got {definition!r}"
            )

    def _encode_results(self, results: Iterable[object]) -> FloatArray:
        """Convert states to one-hot rows."""
        with prefix_errors(f"A result of {self.name}"):
            indices = [find_state_index(self.name, self.states, result) for result in results]
        return to_one_hot(np.array(indices, dtype=np.int64), len(self.states))

    def resolve(self, parent_states: tuple[States, ...]) -> dict[str, Any]:
        if self._unresolved_definition is None:
            return {"_delegate": self._delegate.bind_parents(parent_states)}
        validate_table_size(self.name, (*map(len, parent_states), len(self.states)))
        row_count = prod(map(len, parent_states))
        results = self._unresolved_definition
        if callable(results):
            if row_count > MAX_FUNCTION_CALLS:
                raise TooLargeError(
                    f"The function of {self.name} would be called {format_magnitude(row_count)}"
                    f" times; the limit is {MAX_FUNCTION_CALLS:,}."
                    " A sentence, a gate or a tree has no such limit."
                )
            configurations = product(*[map(_Label, states) for states in parent_states])
            results = [self._call_function(results, labels) for labels in configurations]
        if len(results) != row_count:
            raise InputError(
                f"The definition of {self.name} has {format_count(len(results), 'result')},"
                f" but its parents have {format_count(row_count, 'configuration')}"
            )
        table = Table(self.name, self.states, self._encode_results(results), self.parents)
        return {"_delegate": table.bind_parents(parent_states), "_unresolved_definition": None}

    def _call_function(self, function: Callable[..., object], labels: tuple[str, ...]) -> object:
        try:
            return function(*labels)
        except Exception as error:
            configuration = format_list(map("{}={}".format, self.parents, labels), len(labels))
            raise InputError(
                f"The function of {self.name} failed for {configuration or 'no parents'}: {error!r}"
            ) from error

    def rows(self, cases: IntArray) -> FloatArray:
        return self._delegate.rows(cases)

    @property
    def decomposed_cells(self) -> int:
        return self._delegate.decomposed_cells

    def decompose(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        self._delegate.decompose(into, parents, child)

    def active_parents(self, context: Mapping[int, int]) -> set[int]:
        return self._delegate.active_parents(context)

    @property
    def free_parameters(self) -> int:
        return 0

    def arguments(self) -> dict[str, Any]:
        common = {"name": self.name, "states": list(self.states), "parents": list(self.parents)}
        if self._unresolved_definition is not None:
            return {**common, "definition": self._unresolved_definition}
        if isinstance(self._delegate, Rules):
            [(sentence, true)] = self._delegate.rules
            return {**common, "true": true, "definition": str(sentence)}
        rows = self._delegate.arguments()["rows"]
        if isinstance(rows, dict):
            return {
                **common,
                "definition": {key: self._decode_row(row) for key, row in rows.items()},
            }
        return {**common, "definition": list(map(self._decode_row, rows))}

    def _decode_row(self, row: list[float]) -> str:
        return self.states[row.index(1)]

    def __repr__(self) -> str:
        title = f"Deterministic {self.heading}"
        definition = self.arguments()["definition"]
        if isinstance(definition, str):
            return f"{title}: {escape_control_characters(definition)}"
        if self.parent_states is None:
            return title
        pairs = zip(product(*self.parent_states), definition, strict=True)
        rows = ([*configuration, "->", state] for configuration, state in pairs)
        return f"{title}\n{format_table(rows, len(definition))}"


class _Label(str):
    """A label that is falsy if it is false, no or 0, so that a function can use ``a and not b``."""

    def __bool__(self) -> bool:
        return not (self == "0" or find_matching_labels(False, [self]))
