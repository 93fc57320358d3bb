"""Identification of the state that represents true: by its label, never by its index."""

from functools import lru_cache

from beliefnet.errors import InputError
from beliefnet.utils.formatting import format_list
from beliefnet.utils.labels import States, find_matching_labels, find_state_index


def find_true_state(variable: str, states: States, hint: str) -> int:
    """Return the index of the only state labelled true or yes, or raise an error with ``hint``."""
    labels = _find_true_labels(states)
    if len(labels) != 1:
        raise InputError(
            f"Cannot determine which state of {variable} ({format_list(states)}) means true: {hint}"
        )
    return states.index(labels[0])


def resolve_true_state(variable: str, states: States, true: object) -> int:
    """Return the index of a Boolean CPT's true state, which ``true`` names unless it is None."""
    if len(states) != 2:
        raise InputError(
            f"{variable} is Boolean, so it must have two states, got {format_list(states)}"
        )
    if true is None:
        return find_true_state(variable, states, "specify it with true=")
    return find_state_index(variable, states, true)


@lru_cache(maxsize=256)  # A gate can have thousands of parents, mostly with identical states.
def _find_true_labels(states: States) -> list[str]:
    return find_matching_labels(True, states)
