"""An index-based form of ordered rules, its simplification, and compilation to a decision graph.

The compiler uses Shannon expansion: it assigns a parent, simplifies the rules, and memoises the
node of each residual rule list.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from beliefnet.model.decision_graph import DecisionGraph
from beliefnet.model.rows import Row
from beliefnet.model.sentence import Is, Lookup, Sentence

_TERM_REWRITE_COST = 20  # Rewriting one term takes about as long as visiting this many.


class Condition(NamedTuple):
    """A test of one parent if ``operands`` is empty, and otherwise their conjunction."""

    parent_indices: tuple[int, ...]
    """The parent that each term tests, in order."""

    operands: tuple["Condition", ...]

    truth_values: tuple[bool, ...]
    """Indexed by the parent's state, or by the value of the conjunction."""


RuleList = tuple[tuple[Condition | bool, Row], ...]


class UncoveredContextError(Exception):
    """No rule applies in ``context``, which maps parent indices to state indices."""

    def __init__(self, context: dict[int, int]) -> None:
        self.context = context


def to_condition(sentence: Sentence, lookup: Lookup) -> Condition | bool:
    """Resolve the names in ``sentence``; return a bool if constant folding determines its value."""

    def convert_term(term: Is) -> Condition | bool:
        parent_index, mask = term.to_event(lookup)
        values = tuple(mask.tolist())
        return Condition((parent_index,), (), values) if len(set(values)) > 1 else values[0]

    return sentence.fold_terms(convert_term, _conjoin_conditions, _negate_condition)


def _conjoin_conditions(conditions: Iterable[Condition | bool]) -> Condition | bool:
    conjuncts = list(conditions)
    operands = tuple([conjunct for conjunct in conjuncts if isinstance(conjunct, Condition)])
    if False in conjuncts or not operands:
        return False not in conjuncts
    if len(operands) == 1:
        return operands[0]
    return Condition(
        tuple(chain.from_iterable([operand.parent_indices for operand in operands])),
        operands,
        (False, True),
    )


def _negate_condition(condition: Condition | bool) -> Condition | bool:
    if isinstance(condition, bool):
        return not condition
    parent_indices, operands, truth_values = condition
    return Condition(parent_indices, operands, tuple([not value for value in truth_values]))


def _simplify_condition(
    condition: Condition | bool, context: Mapping[int, int]
) -> Condition | bool:
    if isinstance(condition, bool) or context.keys().isdisjoint(condition.parent_indices):
        return condition
    if not condition.operands:
        return condition.truth_values[context[condition.parent_indices[0]]]
    conjunction = _conjoin_conditions(
        [_simplify_condition(operand, context) for operand in condition.operands]
    )
    return conjunction if condition.truth_values[True] else _negate_condition(conjunction)


def simplify_rules(rules: RuleList, context: Mapping[int, int]) -> RuleList:
    """Return the rules that can affect the outcome given the parent states in ``context``."""
    residual_rules = []
    for condition, row in rules:
        if (condition := _simplify_condition(condition, context)) is not False:
            residual_rules.append((condition, row))
        if condition is True:
            while len(residual_rules) > 1 and residual_rules[-2][1] == row:
                del residual_rules[-2]
            break
    return tuple(residual_rules)


def list_term_parents(rules: RuleList) -> list[int]:
    """Return the parent index of each term of each rule, in order."""
    conditions = (condition for condition, _ in rules if isinstance(condition, Condition))
    return list(chain.from_iterable([condition.parent_indices for condition in conditions]))


def compile_rules(
    rules: RuleList, cardinalities: Sequence[int], max_term_visits: int
) -> DecisionGraph | None:
    """Compile ``rules`` to a graph; return None if the cost exceeds ``max_term_visits``."""
    graph = DecisionGraph(cardinalities)
    node_by_rules: dict[RuleList, int] = {}
    # For each incomplete split: its rules, the parent that it tests, and its completed branches.
    stack: list[tuple[RuleList, int, list[int]]] = []
    rules, remaining_visits = simplify_rules(rules, {}), max_term_visits
    while remaining_visits >= 0:
        if not rules:
            raise UncoveredContextError({parent: len(branches) for _, parent, branches in stack})
        condition, row = rules[0]
        node = graph.add_leaf(row) if isinstance(condition, bool) else node_by_rules.get(rules)
        if node is None:
            assert isinstance(condition, Condition)
            # Of the first rule's parents, the most frequent one simplifies the other rules most.
            term_counts = Counter(list_term_parents(rules))
            stack.append((rules, max(condition.parent_indices, key=term_counts.__getitem__), []))
        while node is not None:
            if not stack:
                graph.root = node
                return graph
            split_rules, parent, branches = stack[-1]
            branches.append(node)
            node = None
            if len(branches) == cardinalities[parent]:
                node = node_by_rules[split_rules] = graph.add_split(parent, stack.pop()[2])
        split_rules, parent, branches = stack[-1]
        rules = simplify_rules(split_rules, {parent: len(branches)})
        term_parents = list_term_parents(split_rules)
        rewrite_count = 1 + term_parents.count(parent)
        remaining_visits -= len(term_parents) + _TERM_REWRITE_COST * rewrite_count
    return None
