"""Resolution and validation of the sets of variables in independence queries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from beliefnet.errors import InputError
from beliefnet.utils.formatting import format_list
from beliefnet.utils.labels import find_duplicates, find_name, to_name_list

Names = str | Iterable[str]
"""One variable name or several."""


def resolve_indices(indices: Mapping[str, int], names: Names | None) -> list[int]:
    """Look up ``names`` in ``indices``, and remove duplicates."""
    resolved = [
        indices[name if type(name) is str and name in indices else find_name(name, indices)]
        for name in list_names(names)
    ]
    return list(dict.fromkeys(resolved))


def resolve_disjoint_sets(
    indices: Mapping[str, int], x: Names, y: Names, given: Names | None
) -> tuple[list[int], list[int], list[int]]:
    """Look up the three sets of an independence query in ``indices``; raise if they overlap."""
    x_indices, y_indices = resolve_indices(indices, x), resolve_indices(indices, y)
    given_indices = resolve_indices(indices, given)
    all_indices = x_indices + y_indices + given_indices
    if len(set(all_indices)) < len(all_indices):
        names = list(indices)
        validate_disjoint([names[index] for index in all_indices])
    return x_indices, y_indices, given_indices


def list_names(names: Names | None) -> list[Any]:
    """Convert one name, several or None to a list."""
    return [] if names is None else to_name_list(names)


def validate_disjoint(names: Sequence[str]) -> None:
    """Raise if ``names``, the concatenated sets of an independence query, has duplicates."""
    if duplicates := find_duplicates(names):
        raise InputError(
            "The two sides and the given variables must not overlap,"
            f" but more than one of them contains {format_list(duplicates)}"
        )
