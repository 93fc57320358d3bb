"""Logical sentences about the states of variables, for queries, evidence and CPTs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn, TypeVar

import numpy as np

from beliefnet.errors import InputError
from beliefnet.model.boolean_states import find_true_state
from beliefnet.model.lowering import Lowering
from beliefnet.model.sentence_lowering import Event, intersect_events, negate_event
from beliefnet.model.sentence_syntax import (
    MAX_NESTING_DEPTH,
    STATE_PATTERN,
    VARIABLE_PATTERN,
    SentenceParser,
    format_name,
)
from beliefnet.utils.labels import (
    States,
    find_matching_labels,
    find_state_index,
    to_label,
    to_name_list,
)
from beliefnet.utils.typing import BoolArray, IntArray

T = TypeVar("T")

Lookup = Callable[[str], tuple[int, States]]
"""A function from a variable's name to its index and states. It raises for an unknown name."""

MAX_TERMS = 10**6
"""The maximum term count. Reusing a sentence as an operand can double the count at each step."""

_PRECEDENCE = {"implies": 0, "or": 1, "and": 2, "not": 3}


class Sentence(ABC):
    """An immutable statement that is true or false for each assignment of the variables.

    Create terms with ``Is``, and combine them with ``&``, ``|``, ``~`` and ``implies``. ``str``
    returns text that parses to an equal sentence.
    """

    _depth = 0
    _term_count = 1

    @abstractmethod
    def fold_terms(
        self,
        map_term: Callable[["Is"], T],
        conjoin: Callable[[Iterable[T]], T],
        negate: Callable[[T], T],
    ) -> T:
        """Evaluate the sentence in an arbitrary Boolean algebra.

        Args:
            map_term: Returns the value of a term.
            conjoin: Returns the conjunction of one or more values.
            negate: Returns the negation of a value.

        Returns:
            The value of the sentence.
        """

    @property
    def variables(self) -> tuple[str, ...]:
        """The distinct variable names in the sentence, as written, in order of appearance."""
        names = self.fold_terms(
            lambda term: [term.variable],
            lambda operands: [name for operand in operands for name in operand],
            lambda operand: operand,
        )
        return tuple(dict.fromkeys(names))

    def split_conjuncts(self) -> list["Sentence"]:
        """Split the sentence into conjuncts: ``not (A or B)`` gives ``not A`` and ``not B``.

        Returns:
            Sentences that cannot be split further, whose conjunction is equivalent to this one.
        """
        return [self]

    def compute_truth_values(
        self, lookup: Lookup, get_column: Callable[[int], IntArray]
    ) -> BoolArray:
        """Evaluate the sentence for arrays of assignments.

        Args:
            lookup: Returns the index and the states of a variable, given its name.
            get_column: Returns an array of state indices, given a variable index. The arrays of
                different variables must broadcast.

        Returns:
            The truth values, with the broadcast shape.

        Raises:
            InputError: If a variable or a state is unknown.
        """

        def evaluate_term(term: Is) -> BoolArray:
            variable_index, mask = term.to_event(lookup)
            return mask[get_column(variable_index)]

        return self.fold_terms(evaluate_term, partial(reduce, np.logical_and), np.logical_not)

    def lower_to_event(self, into: Lowering, lookup: Lookup) -> Event:
        """Add factors that compute the truth value of the sentence.

        Args:
            into: The lowering that receives the factors and auxiliary variables.
            lookup: Returns the index and the states of a variable, given its name.

        Returns:
            A variable index, and the mask of the states in which the sentence is true. The
            variable is a determined auxiliary unless the sentence contains only one variable.

        Raises:
            InputError: If a variable or a state is unknown.
        """
        return self.fold_terms(
            lambda term: term.to_event(lookup), partial(intersect_events, into), negate_event
        )

    def implies(self, other: "Sentence | str") -> "Sentence":
        """Create the material implication ``self => other``.

        Args:
            other: The consequent, as a sentence or as text.

        Returns:
            A sentence that is false only if this one is true and ``other`` is false.

        Raises:
            InputError: If ``other`` is not a valid sentence, or the result exceeds the limit on
                nesting depth or term count.
        """
        return _join_sentences("implies", [self, to_sentence(other)])

    def __and__(self, other: "Sentence | str") -> "Sentence":
        return _join_sentences("and", [self, to_sentence(other)])

    def __or__(self, other: "Sentence | str") -> "Sentence":
        return _join_sentences("or", [self, to_sentence(other)])

    def __invert__(self) -> "Sentence":
        return _join_sentences("not", [self])

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A sentence cannot be converted to bool: combine sentences with &, | and ~ instead of"
            " and, or and not, and use Network.probability to evaluate one"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return to_sentence, (str(self),)

    def __repr__(self) -> str:
        return f"Sentence({str(self)!r})"


@dataclass(frozen=True, init=False, repr=False)
class Is(Sentence):
    """The term that a variable is in one of a set of states.

    ``Is("X", "a")`` is ``X=a``, ``Is("X", {"a", "b"})`` is ``X in {a, b}``, and ``Is("X")``
    is ``X``.

    Args:
        variable: The name of the variable.
        states: A state or a collection of states. The default is the state labelled true or yes.

    Attributes:
        variable: The name of the variable.
        states: The sorted labels, or None for the true state.

    Raises:
        InputError: If ``variable`` or a state is not a string, a number or a Boolean.
    """

    variable: str
    states: States | None

    def __init__(self, variable: str, states: object = None) -> None:
        labels = None if states is None else tuple(sorted(set(map(to_label, to_name_list(states)))))
        vars(self).update(variable=to_label(variable), states=labels)

    def to_event(self, lookup: Lookup) -> Event:
        """Resolve the names in the term.

        Args:
            lookup: Returns the index and the states of a variable, given its name.

        Returns:
            The variable index, and the mask of the states in which the term is true.

        Raises:
            InputError: If the variable or a state is unknown, or no true state can be identified.
        """
        variable_index, states = lookup(self.variable)
        mask = np.zeros(len(states), dtype=np.bool_)
        if self.states is None:
            hint = f"specify a state, as in {Is(self.variable, states[0])}"
            mask[find_true_state(self.variable, states, hint)] = True
        for label in self.states or ():
            mask[find_state_index(self.variable, states, _coerce_label(label, states))] = True
        return variable_index, mask

    def fold_terms(
        self,
        map_term: Callable[["Is"], T],
        conjoin: Callable[[Iterable[T]], T],
        negate: Callable[[T], T],
    ) -> T:
        return map_term(self)

    def _format_term(self, is_negated: bool) -> str:
        name = format_name(self.variable, VARIABLE_PATTERN)
        if self.states is None:
            return f"not {name}" if is_negated else name
        states = ", ".join(format_name(state, STATE_PATTERN) for state in self.states)
        if len(self.states) == 1:
            return f"{name}{'!=' if is_negated else '='}{states}"
        return f"{name} {'not in' if is_negated else 'in'} {{{states}}}"

    def __str__(self) -> str:
        return self._format_term(is_negated=False)


@dataclass(frozen=True, repr=False)
class _Compound(Sentence):
    """Operands joined by one connective. Implication is right-associative."""

    connective: str
    operands: tuple[Sentence, ...]
    _depth: int = 0
    _term_count: int = 0

    def fold_terms(
        self,
        map_term: Callable[[Is], T],
        conjoin: Callable[[Iterable[T]], T],
        negate: Callable[[T], T],
    ) -> T:
        def fold_operand(index: int) -> T:
            value = self.operands[index].fold_terms(map_term, conjoin, negate)
            return negate(value) if self._is_operand_negated(index) else value

        conjunction = conjoin(map(fold_operand, range(len(self.operands))))
        return conjunction if self.connective in ("and", "not") else negate(conjunction)

    def _is_operand_negated(self, index: int) -> bool:
        """Return whether an operand is negated when the connective is expressed as and/not."""
        return (
            index == len(self.operands) - 1
            if self.connective == "implies"
            else self.connective != "and"
        )

    def split_conjuncts(self) -> list[Sentence]:
        inner = self.operands[0]
        if self.connective == "and":
            operands = list(self.operands)
        elif (
            self.connective == "not" and isinstance(inner, _Compound) and inner.connective != "and"
        ):
            operands = [
                ~operand if inner._is_operand_negated(index) else operand
                for index, operand in enumerate(inner.operands)
            ]
        else:
            return [self]
        return [conjunct for operand in operands for conjunct in operand.split_conjuncts()]

    def __str__(self) -> str:
        if self.connective == "not":
            inner = self.operands[0]
            return (
                inner._format_term(is_negated=True) if isinstance(inner, Is) else f"not ({inner})"
            )
        return (" => " if self.connective == "implies" else f" {self.connective} ").join(
            f"({operand})"
            if isinstance(operand, _Compound)
            and _PRECEDENCE[operand.connective] <= _PRECEDENCE[self.connective]
            else str(operand)
            for operand in self.operands
        )


def to_sentence(value: str | Sentence) -> Sentence:
    """Parse text to a sentence; return a sentence unchanged."""
    if isinstance(value, Sentence):
        return value
    if not isinstance(value, str):
        raise InputError(
            f"A sentence must be a string such as 'A and B=b', or a Sentence, got {value!r}"
        )
    return SentenceParser[Sentence](value, Is, _join_sentences).parse_text()


def _join_sentences(connective: str, operands: list[Sentence]) -> Sentence:
    """Join ``operands``, flattening repeats of ``connective`` so that long lists stay shallow."""
    flattened: list[Sentence] = []
    depth = 0
    for index, operand in enumerate(operands):
        is_premise = connective == "implies" and index < len(operands) - 1
        if isinstance(operand, _Compound) and operand.connective == connective and not is_premise:
            if connective == "not":
                return operand.operands[0]
            flattened += operand.operands
            depth = max(depth, operand._depth)
        else:
            flattened.append(operand)
            depth = max(depth, operand._depth + 1)
    term_count = sum(operand._term_count for operand in operands)
    if depth > MAX_NESTING_DEPTH or term_count > MAX_TERMS:
        raise InputError(
            f"A sentence is limited to nesting depth {MAX_NESTING_DEPTH} and {MAX_TERMS:,} terms,"
            f" got depth {depth} and {term_count:,} terms"
        )
    return _Compound(connective, tuple(flattened), depth, term_count)


def _coerce_label(label: str, states: States) -> object:
    """Reinterpret an unmatched label as a Boolean or a number, since sentence text is untyped."""
    if label in states or find_matching_labels(label, states):
        return label
    if label.casefold() in ("true", "false"):
        return label.casefold() == "true"
    return f"{label}.0" if re.fullmatch(r"-?\d+", label) and f"{label}.0" in states else label
