"""Reading of ``Network.provenance``, which may come from a file. docs/learning.md specifies it."""

from collections.abc import Collection, Mapping
from typing import Any

from beliefnet.errors import InputError


def get_field(record: Mapping[str, Any], key: str, default: Any) -> Any:
    """Return ``record[key]``, which must have the type of ``default``, or else ``default``."""
    value = record.get(key, default)
    if not isinstance(value, type(default)):
        raise create_field_error(key, value)
    return value


def create_field_error(key: str, value: object) -> InputError:
    return InputError(f"The network's provenance has an invalid field {key!r}: {value!r:.80}")


def read_arc_strengths(
    provenance: Mapping[str, Any], variables: Collection[str]
) -> dict[tuple[str, str], tuple[float, float]]:
    """Return the bootstrap strength and direction of each recorded pair of ``variables``."""
    strengths = {}
    for row in get_field(provenance, "strengths", ()):
        match row:
            case (str(tail), str(head), float() | int() as strength, float() | int() as direction):
                if tail in variables and head in variables:
                    strengths[tail, head] = strength, direction
            case _:
                raise create_field_error("strengths", row)
    return strengths
