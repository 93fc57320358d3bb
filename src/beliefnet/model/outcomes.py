"""The outcomes of tree leaves and rules, and the fitting of CPTs that select one of them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from beliefnet.model.cpt import CPT, Parameters
from beliefnet.model.lowering import Lowering
from beliefnet.model.rows import Row, parse_distribution
from beliefnet.utils.formatting import escape_control_characters, format_list
from beliefnet.utils.labels import States, find_state_index
from beliefnet.utils.typing import FloatArray, IntArray
from beliefnet.utils.validation import prefix_errors

Outcome = str | Row
"""The result of a leaf or a rule: a state that has probability 1, or a distribution."""

_CHUNK_CELL_COUNT = 2**22


def parse_outcome(variable: str, states: States, value: object, description: str) -> Outcome:
    """Validate the result of a leaf or a rule. ``description`` identifies it in errors."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(parse_distribution(variable, states, value, description).tolist())
    with prefix_errors(description):
        return states[find_state_index(variable, states, value)]


def get_outcome_row(states: States, outcome: Outcome) -> Row:
    """Return the distribution that ``outcome`` represents."""
    if isinstance(outcome, str):
        return tuple([float(state == outcome) for state in states])
    return outcome


def serialize_outcome(outcome: Outcome) -> str | list[float]:
    """Convert ``outcome`` to JSON-compatible data."""
    return outcome if isinstance(outcome, str) else list(outcome)


def format_outcome(states: States, outcome: Outcome) -> str:
    """Format a state as its label, and a distribution as ``true 0.9, false 0.1``."""
    if isinstance(outcome, str):
        return escape_control_characters(outcome)
    return format_list(map("{} {:.6g}".format, states, outcome))


class OutcomeCPT(CPT):
    """A CPT in which each parent configuration selects one of a list of outcomes.

    Each distribution is a separate free parameter row, even if two are equal. An outcome that is a
    state is fixed.
    """

    @property
    @abstractmethod
    def outcomes(self) -> list[Outcome]:
        """The outcome of each leaf or rule."""

    @abstractmethod
    def replace_outcomes(self, outcomes: Sequence[Outcome], states: States) -> Self:
        """Copy a bound CPT with different outcomes.

        Args:
            outcomes: A replacement for each element of ``self.outcomes``.
            states: The states over which the new outcomes are defined.

        Returns:
            A bound CPT with the same splits or conditions.
        """

    @property
    def free_parameters(self) -> int:
        return sum(isinstance(outcome, tuple) for outcome in self.outcomes) * (len(self.states) - 1)

    def parameters(self) -> Parameters:
        source_indices = [
            -1 if isinstance(outcome, str) else index for index, outcome in enumerate(self.outcomes)
        ]
        return Parameters(
            np.array([get_outcome_row(self.states, outcome) for outcome in self.outcomes]),
            np.array(source_indices),
        )

    def with_parameters(self, rows: FloatArray) -> Self:
        pairs = zip(self.outcomes, rows.tolist(), strict=True)
        return self.replace_outcomes(
            [outcome if isinstance(outcome, str) else tuple(row) for outcome, row in pairs],
            self.states,
        )

    def selected(self, cases: IntArray) -> IntArray:
        chunks = np.array_split(cases, 1 + len(cases) * len(self.outcomes) // _CHUNK_CELL_COUNT)
        return np.concatenate(
            [self._create_selector().rows(chunk).argmax(axis=1) for chunk in chunks]
        )

    def expose(self, into: Lowering, parents: Sequence[int], child: int) -> list[Sequence[int]]:
        selector_variable = into.auxiliary(len(self.outcomes), determined=True)
        self._create_selector().lower_to_factors(into, parents, selector_variable)
        return [(selector_variable, child)]

    def _create_selector(self) -> Self:
        """Create the deterministic CPT whose state is the index of the selected outcome."""
        index_labels = tuple(map(str, range(len(self.outcomes))))
        return self.replace_outcomes(index_labels, index_labels)
