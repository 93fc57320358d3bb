"""Parsing of ``do``, ``versus`` and ``evidence`` where each variable must have a single state."""

from collections.abc import Iterable, Mapping, Sequence

from beliefnet.causal.sources import Source
from beliefnet.errors import InputError
from beliefnet.model.evidence import Jeffrey, Likelihood
from beliefnet.utils.formatting import format_list
from beliefnet.utils.labels import find_name, find_state_index

Assignment = Mapping[str, int]
"""A mapping from variable names to state indices."""


def merge_mappings(parameter: str, value: object) -> dict[str, object]:
    """Merge the ``value`` of a parameter (None, a mapping or a list of them) into one mapping."""
    merged: dict[str, object] = {}
    for item in [] if value is None else value if isinstance(value, list) else [value]:
        if not isinstance(item, Mapping):
            raise InputError(f"{parameter} must map variables to states, got {item!r}")
        if duplicates := [name for name in item if name in merged]:
            raise InputError(f"{parameter} names {duplicates[0]} twice")
        merged.update(item)
    return merged


def _parse_assignment(
    parameter: str, value: object, names: Sequence[str], source: Source
) -> dict[str, int]:
    """Parse the ``value`` of a parameter, which must give one state to each of ``names``."""
    states = merge_mappings(parameter, value)
    assignment = {}
    for key, state in states.items():
        name = find_name(key, names, f"variable for {parameter} named")
        if isinstance(state, Iterable | Likelihood | Jeffrey) and not isinstance(state, str):
            raise InputError(f"{parameter} must give {name} a single state, got {state!r}")
        assignment[name] = find_state_index(name, source.get_states(name), state)
    if not len(assignment) == len(states) == len(names):
        raise InputError(
            f"{parameter} must give one state to each of {format_list(names)}, got {value!r}"
        )
    return assignment


def parse_assignments(
    source: Source,
    treatment: Sequence[str],
    given: Sequence[str],
    do: object,
    versus: object,
    evidence: object,
) -> list[Assignment]:
    """Parse ``do``, and ``versus`` if it is given, each combined with ``evidence``."""
    evidence_assignment = _parse_assignment("evidence", evidence, given, source)
    interventions = {"do": do} if versus is None else {"do": do, "versus": versus}
    return [
        evidence_assignment | _parse_assignment(parameter, value, treatment, source)
        for parameter, value in interventions.items()
    ]
