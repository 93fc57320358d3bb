"""Deeply immutable JSON objects, for the metadata that is saved with a network."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, NoReturn

import numpy as np

from beliefnet.errors import InputError

_MAX_DEPTH = 32


class FrozenDict(dict[str, Any]):
    """A hashable, picklable ``dict`` that cannot be modified, and that ``json`` can serialize."""

    def _reject_mutation(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("This mapping is immutable. dict(mapping) returns a mutable copy")

    __setitem__ = __delitem__ = __ior__ = _reject_mutation
    clear = pop = popitem = setdefault = update = _reject_mutation

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


EMPTY_MAPPING: Mapping[str, Any] = FrozenDict()


def freeze_mapping(name: str, mapping: object) -> Mapping[str, Any]:
    """Copy the JSON object in the parameter ``name``, with tuples for its lists."""
    if isinstance(mapping, FrozenDict):
        return mapping
    if not isinstance(mapping, Mapping):
        raise InputError(f"{name} must be a mapping, got {mapping!r}")
    frozen: FrozenDict = _freeze_value(name, mapping, 0)
    return frozen


def _freeze_value(name: str, value: object, depth: int) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and isfinite(value):
        return value
    if depth > _MAX_DEPTH:
        raise InputError(f"The nesting of {name} exceeds the limit of {_MAX_DEPTH} levels")
    if isinstance(value, list | tuple):
        return tuple([_freeze_value(name, item, depth + 1) for item in value])
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return FrozenDict({key: _freeze_value(name, value[key], depth + 1) for key in value})
    raise InputError(
        f"{name} must contain only strings, finite numbers, Booleans, None, lists,"
        f" and mappings with string keys, got {value!r}"
    )
