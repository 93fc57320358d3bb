"""CPTs that are defined by ordered if-then rules."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from beliefnet.errors import InputError, TooLargeError
from beliefnet.model.conditions import (
    RuleList,
    UncoveredContextError,
    compile_rules,
    list_term_parents,
    simplify_rules,
    to_condition,
)
from beliefnet.model.cpt import MAX_TABLE_CELLS
from beliefnet.model.decision_graph import DecisionGraph, estimate_chain_cost
from beliefnet.model.lowering import Lowering
from beliefnet.model.outcomes import (
    Outcome,
    OutcomeCPT,
    format_outcome,
    get_outcome_row,
    parse_outcome,
    serialize_outcome,
)
from beliefnet.model.rows import Row
from beliefnet.model.sentence import Is, Sentence, to_sentence
from beliefnet.utils.formatting import format_list, format_table
from beliefnet.utils.labels import States, find_name
from beliefnet.utils.typing import FloatArray, IntArray
from beliefnet.utils.validation import prefix_errors

MAX_TERM_VISITS = 10**7
"""The compilation of rules is aborted after visiting this many terms."""

_CELLS_PER_TERM_VISIT = 100  # The engine processes about this many cells in the time of one visit.


class Rules(OutcomeCPT):
    """A CPT in which the first rule whose condition holds determines the distribution.

    Example::

        Rules("Wet", ["true", "false"], {"Rain or Sprinkler=on": [0.9, 0.1]}, otherwise="false")

    Args:
        name: The name of the variable.
        states: The labels of the states.
        rules: A mapping from sentences to outcomes, or a list of such pairs. An outcome is a
            distribution, or a state that then has probability 1.
        otherwise: The outcome if no condition holds. If it is None, the rules must cover every
            parent configuration.
        parents: The names of the parents. The default is the variables of the conditions, in
            order of appearance.

    Attributes:
        rules: The parsed ``(sentence, outcome)`` pairs.
        otherwise: The parsed default outcome, or None.

    Raises:
        InputError: If a condition or an outcome is invalid, or, when a network is created, a
            condition names an unknown parent or state or a parent configuration is not covered.
        TooLargeError: When a network is created, if ``otherwise`` is None and verifying coverage
            exceeds the compilation limit.
    """

    kind = "rules"

    rules: tuple[tuple[Sentence, Outcome], ...]
    otherwise: Outcome | None
    _bound_rules: "_BoundRules"

    def __init__(
        self,
        name: str,
        states: Iterable[object],
        rules: Mapping[Any, Any] | Iterable[tuple[str | Sentence, object]],
        otherwise: object = None,
        parents: Iterable[str] | str | None = None,
    ) -> None:
        try:
            items = rules.items() if isinstance(rules, Mapping) else rules
            pairs = [(condition, outcome) for condition, outcome in items]
        except (TypeError, ValueError):
            raise InputError(
                f"Each rule of {name} must be a pair of a condition and an outcome"
            ) from None
        with prefix_errors(f"A sentence of {name}"):
            conditions = [to_sentence(condition) for condition, _ in pairs]
        variables = dict.fromkeys(name for condition in conditions for name in condition.variables)
        super().__init__(name, states, variables if parents is None else parents)
        outcomes = [
            parse_outcome(self.name, self.states, outcome, f"Rule {rule_number} of {self.name}")
            for rule_number, (_, outcome) in enumerate(pairs, 1)
        ]
        if otherwise is not None:
            otherwise = parse_outcome(
                self.name, self.states, otherwise, f"The otherwise= outcome of {self.name}"
            )
        vars(self).update(rules=tuple(zip(conditions, outcomes, strict=True)), otherwise=otherwise)

    def resolve(self, parent_states: tuple[States, ...]) -> dict[str, Any]:
        bound_rules = _BoundRules(self, parent_states)
        try:
            if self.otherwise is None and bound_rules.graph is None:
                raise TooLargeError(
                    f"Verifying that the rules of {self.name} cover every parent configuration"
                    " exceeds the compilation limit: set a default outcome with otherwise="
                )
        except UncoveredContextError as error:
            terms = [
                Is(self.parents[parent], parent_states[parent][state_index])
                for parent, state_index in error.context.items()
            ]
            configuration = format_list(terms, len(terms)) or "any parent configuration"
            raise InputError(
                f"No rule of {self.name} covers {configuration}: add one, or otherwise="
            ) from None
        return {"_bound_rules": bound_rules}

    def rows(self, cases: IntArray) -> FloatArray:
        rows = np.tile(self._bound_rules.default_row, (len(cases), 1))
        for condition, outcome in reversed(self.rules):
            mask = condition.compute_truth_values(
                self._bound_rules.find_parent, lambda parent: cases[:, parent]
            )
            rows[mask] = get_outcome_row(self.states, outcome)
        return rows

    @property
    def decomposed_cells(self) -> int:
        graph = self._bound_rules.get_graph_if_cheaper()
        return graph.cell_count if graph else sum(count for _, count in self._bound_rules.links)

    def decompose(self, into: Lowering, parents: Sequence[int], child: int) -> None:
        if graph := self._bound_rules.get_graph_if_cheaper():
            graph.lower_to_factors(into, parents, child)
            return

        def find_variable(name: str) -> tuple[int, States]:
            parent_index, states = self._bound_rules.find_parent(name)
            return parents[parent_index], states

        # Each condition becomes a variable, and the rules become a tree that tests them in order.
        events = [condition.lower_to_event(into, find_variable) for condition, _ in self.rules]
        graph = DecisionGraph(into.cardinalities)
        graph.root = graph.add_leaf(self._bound_rules.default_row)
        for (variable, mask), (_, outcome) in zip(events[::-1], self.rules[::-1], strict=True):
            leaf = graph.add_leaf(get_outcome_row(self.states, outcome))
            graph.root = graph.add_split(
                variable, [leaf if is_true else graph.root for is_true in mask]
            )
        graph.lower_to_factors(into, range(len(into.cardinalities)), child)

    def active_parents(self, context: Mapping[int, int]) -> set[int]:
        parents = set(list_term_parents(simplify_rules(self._bound_rules.rules, context)))
        graph = self._bound_rules.graph
        return parents & graph.find_active_parents(context) if graph else parents

    @property
    def outcomes(self) -> list[Outcome]:
        default_outcomes = [] if self.otherwise is None else [self.otherwise]
        return [*(outcome for _, outcome in self.rules), *default_outcomes]

    def replace_outcomes(self, outcomes: Sequence[Outcome], states: States) -> Self:
        rules = tuple(zip((condition for condition, _ in self.rules), outcomes, strict=False))
        return self.replace_attributes(
            rules=rules, otherwise=(None if self.otherwise is None else outcomes[-1]), states=states
        )

    def arguments(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "states": list(self.states),
            "parents": list(self.parents),
            "rules": [
                [str(condition), serialize_outcome(outcome)] for condition, outcome in self.rules
            ],
            "otherwise": None if self.otherwise is None else serialize_outcome(self.otherwise),
        }

    def __repr__(self) -> str:
        lines = [(f"if {condition}:", outcome) for condition, outcome in self.rules]
        if self.otherwise is not None:
            lines.append(("otherwise:", self.otherwise))
        rows = ([f"{prefix} {format_outcome(self.states, outcome)}"] for prefix, outcome in lines)
        return f"Rules {self.heading}\n{format_table(rows, len(lines))}"


class _BoundRules:
    """Rules resolved against their parents' states, with the costs of their two lowerings.

    A chain of sentences is always small, but keeps each parent in scope between its first and last
    terms. A decision graph removes that coupling where possible, but can be too large to compile.
    """

    def __init__(self, cpt: Rules, parent_states: tuple[States, ...]) -> None:
        self._parent_indices = {parent: index for index, parent in enumerate(cpt.parents)}
        self._parent_states = parent_states
        self._cardinalities = list(map(len, parent_states))
        with prefix_errors(f"A sentence of {cpt.name}"):
            rules = [
                (to_condition(sentence, self.find_parent), outcome)
                for sentence, outcome in cpt.rules
            ]
        if cpt.otherwise is not None:
            rules.append((True, cpt.otherwise))
        self.rules: RuleList = tuple(
            (condition, get_outcome_row(cpt.states, outcome)) for condition, outcome in rules
        )
        # Each term adds one gate, and at most one step of the selection among the rules.
        cells_per_state = 2 * (2 + len(cpt.states))
        self.links = [
            (parent, cells_per_state * self._cardinalities[parent])
            for parent in list_term_parents(self.rules)
        ]
        self._chain_cost = estimate_chain_cost(self.links, self._cardinalities)
        self._requires_coverage = cpt.otherwise is None

    def find_parent(self, name: str) -> tuple[int, States]:
        """Return the index and the states of the parent that ``name`` matches."""
        index = self._parent_indices[find_name(name, self._parent_indices, "parent")]
        return index, self._parent_states[index]

    @property
    def default_row(self) -> Row:
        """The last rule's row. The rules are exhaustive, so it applies if no other rule does."""
        return self.rules[-1][1]

    @cached_property
    def graph(self) -> DecisionGraph | None:
        """The compiled rules, or None if compiling exceeds the limit or the time it could save."""
        break_even_visits = min(self._chain_cost // _CELLS_PER_TERM_VISIT, MAX_TERM_VISITS // 4)
        max_term_visits = MAX_TERM_VISITS if self._requires_coverage else break_even_visits
        return compile_rules(self.rules, self._cardinalities, max_term_visits)

    def get_graph_if_cheaper(self) -> DecisionGraph | None:
        """Return the graph if it is within the size limit and costs no more than the chain."""
        graph = self.graph
        is_cheaper = (
            graph
            and graph.contraction_cost <= self._chain_cost
            and graph.cell_count <= MAX_TABLE_CELLS
        )
        return graph if is_cheaper else None
