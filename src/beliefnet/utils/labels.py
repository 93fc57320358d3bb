"""Matching of user input to the names of variables and states.

An exact match takes precedence; otherwise a match that ignores case and surrounding spaces must be
unique. A value is never interpreted as an index.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from unicodedata import normalize

import numpy as np

from beliefnet.errors import InputError, UnknownNameError
from beliefnet.utils.formatting import format_list

States = tuple[str, ...]

BOOLEAN_STATES: States = ("true", "false")
_BOOLEAN_SPELLINGS = {True: ("true", "yes"), False: ("false", "no")}


def to_label(value: object) -> str:
    """Convert a value to a label: ``1`` and ``1.0`` are ``"1"``, ``True`` is ``"true"``."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return _BOOLEAN_SPELLINGS[bool(value)][0]
    if isinstance(value, Real):
        return str(value).removesuffix(".0")
    raise InputError(f"{value!r} is not a name: use text, a number or a Boolean")


def validate_labels(values: Iterable[object], description: str) -> tuple[str, ...]:
    """Return ``values`` as unique, non-empty labels. ``description`` is the subject of errors."""
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{description} must be a list of names, got {values!r}")
    labels = tuple([value if type(value) is str else to_label(value) for value in values])
    if "" in labels:
        raise InputError(f"{description} include an empty name")
    if len(set(labels)) < len(labels):
        raise InputError(f"{description} repeat {format_list(find_duplicates(labels))}")
    return labels


def find_duplicates(labels: Iterable[str]) -> list[str]:
    """Return the labels that occur more than once."""
    return [label for label, count in Counter(labels).items() if count > 1]


def to_name_list(names: object) -> list[object]:
    """Convert one name or several to a list. A set is sorted, so that hashing affects no result."""
    if isinstance(names, set | frozenset):
        return sorted(names, key=str)
    if isinstance(names, np.ndarray):
        names = names.tolist()
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    return list(names)


_ASCII_EQUIVALENTS = {0xA0: 0x20, **{code + 0xFEE0: code for code in range(0x21, 0x7F)}}


def normalize_unicode(text: str) -> str:
    """Apply NFC, and replace no-break spaces and full-width forms. NFKC would also merge m², m2."""
    return text if text.isascii() else normalize("NFC", text).translate(_ASCII_EQUIVALENTS)


def normalize_label(label: str) -> str:
    """Strip surrounding spaces, fold case and apply ``normalize_unicode``."""
    return normalize_unicode(label.strip().casefold())


def find_matching_labels(value: object, labels: Collection[str]) -> list[str]:
    """Return the labels that match ``value``: none if it is unknown, several if it is ambiguous."""
    if isinstance(value, bool | np.bool_):
        spellings: Sequence[str] = _BOOLEAN_SPELLINGS[bool(value)]
    else:
        text = to_label(value)
        if text in labels:
            return [text]
        spellings = [normalize_label(text)]
        if not isinstance(value, str):
            spellings = [*spellings, f"{text}.0"]
    return [label for label in labels if normalize_label(label) in spellings]


def find_state_index(variable: str, states: Sequence[str], value: object) -> int:
    """Return the index of the state that matches ``value``, or raise UnknownNameError."""
    matches = find_matching_labels(value, states)
    if len(matches) == 1:
        return states.index(matches[0])
    if matches:
        raise UnknownNameError(
            f"{value!r} could be {format_list(matches)} of {variable}: use the exact label"
        )
    raise UnknownNameError(
        f"{variable} has no state {value!r}.{format_suggestion(value, states)}"
        f" Its states are {format_list(states, 30)}."
    )


def find_name(value: object, names: Collection[str], category: str = "variable") -> str:
    """Return the name that matches ``value``, or raise UnknownNameError with suggestions."""
    matches = find_matching_labels(value, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UnknownNameError(
            f"{value!r} could be the {category} {format_list(matches)}: use the exact name"
        )
    hint = format_suggestion(value, names) or f" The choices are {format_list(names) or 'none'}."
    raise UnknownNameError(f"There is no {category} {value!r}.{hint}")


def format_suggestion(value: object, names: Iterable[str]) -> str:
    """Return `` Did you mean ...?`` with the names similar to ``value``, or an empty string."""
    from difflib import get_close_matches

    names_by_casefold = {name.casefold(): name for name in names}
    close_matches = get_close_matches(str(value).casefold(), names_by_casefold)
    return (
        f" Did you mean {format_list(names_by_casefold[name] for name in close_matches)}?"
        if close_matches
        else ""
    )
