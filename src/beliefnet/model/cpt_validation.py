"""Validation of what the methods of a user's CPT subclass return, and add to a lowering.

The engine assumes that its factors are valid, so an invalid one would give a wrong posterior. The
built-in kinds are not wrapped, and pay nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Integral
from typing import Any

import numpy as np

from beliefnet.errors import InputError
from beliefnet.model.lowering import Lowering
from beliefnet.model.rows import EXACT_TOLERANCE, normalize_rows, to_float_array, to_one_hot
from beliefnet.utils.formatting import format_list
from beliefnet.utils.typing import FloatArray, IntArray

_MAX_COMPARED_ROWS = 64
"""The number of parent configurations on which the factors are compared with ``rows``."""

_COMPARISON_TOLERANCE = 1e-6


def wrap_user_methods(cls: type) -> None:
    """Replace each method of ``cls`` that is not built in by one that validates its output."""
    for name, call_and_validate in _VALIDATORS.items():
        method = getattr(cls, name)
        if not getattr(method, "__module__", "").startswith("beliefnet."):
            setattr(cls, name, _wrap_method(name, method, call_and_validate))


def _wrap_method(
    name: str, method: Callable[..., Any], call_and_validate: Callable[..., Any]
) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(cpt: Any, *arguments: Any, **options: Any) -> Any:
        if getattr(type(cpt), name) is not wrapper:  # A call through super() may be partial.
            return method(cpt, *arguments, **options)
        description = f"{type(cpt).__name__}.{name} of {cpt.name}"
        return call_and_validate(method, cpt, description, *arguments, **options)

    return wrapper


def _call_rows(method: Any, cpt: Any, description: str, cases: IntArray) -> FloatArray:
    return _validate_distributions(
        method(cpt, cases),
        (len(cases), len(cpt.states)),
        description,
        lambda row: _format_configuration(cpt, cases[row]),
    )


def _call_parameters(method: Any, cpt: Any, description: str) -> Any:
    rows, source_indices = parameters = method(cpt)
    shape = len(source_indices), len(cpt.states)
    _validate_distributions(rows, shape, description, lambda row: f"parameter row {row}")
    return parameters


def _call_decompose(
    method: Any, cpt: Any, description: str, into: Lowering, parents: Sequence[int], child: int
) -> None:
    addition = _Addition(into, (*parents, child), description)
    method(cpt, into, parents, child)
    addition.validate_factors(cpt, [], np.empty(0))


def _call_expose(
    method: Any, cpt: Any, description: str, into: Lowering, parents: Sequence[int], child: int
) -> Any:
    addition = _Addition(into, (*parents, child), description)
    scopes = method(cpt, into, parents, child)
    if not isinstance(scopes, list | tuple):
        raise InputError(f"{description} must return a list of scopes, got {scopes!r}")
    addition.validate_factors(cpt, scopes, cpt.parameters().rows.ravel())
    return list(scopes)


_VALIDATORS: dict[str, Callable[..., Any]] = {
    "rows": _call_rows,
    "parameters": _call_parameters,
    "decompose": _call_decompose,
    "expose": _call_expose,
}


def _validate_distributions(
    values: object, shape: tuple[int, int], description: str, describe_row: Callable[[int], str]
) -> FloatArray:
    rows = to_float_array(values, f"The result of {description}")
    if rows.shape != shape:
        raise InputError(f"The result of {description} must have shape {shape}, got {rows.shape}")
    if rows.size:
        normalize_rows(rows, lambda row: f"The result of {description} for {describe_row(row)}")
    return rows


def _format_configuration(cpt: Any, configuration: IntArray) -> str:
    triples = zip(cpt.parents, cpt.parent_states or (), configuration.tolist(), strict=False)
    return format_list(f"{name}={states[index]}" for name, states, index in triples) or "no parents"


class _Addition:
    """The factors and auxiliary variables that ``into`` receives after this object is created."""

    def __init__(self, into: Lowering, family: Sequence[int], description: str) -> None:
        self._into, self._family, self._description = into, family, description
        self._first_factor, self._first_auxiliary = len(into.tables), len(into.cardinalities)

    def validate_factors(
        self, cpt: Any, parameter_scopes: Sequence[Any], parameter_values: FloatArray
    ) -> None:
        """Check each factor, and that their product with the parameter factors is ``cpt``."""
        into, description = self._into, self._description
        variables = [*self._family, *range(self._first_auxiliary, len(into.cardinalities))]
        local_indices = {variable: index for index, variable in enumerate(variables)}
        local = Lowering(into.cardinalities[variable] for variable in variables)
        if not all(isinstance(size, Integral) and size > 0 for size in local.cardinalities):
            raise InputError(f"An auxiliary variable of {description} must have a cardinality >= 1")
        for index in range(self._first_factor, len(into.tables)):
            scope, shape = self._resolve_scope(into.scopes[index], local_indices)
            into.tables[index] = self._validate_table(into.tables[index], shape)
            local.factor(scope, into.tables[index])
        resolved = [self._resolve_scope(scope, local_indices) for scope in parameter_scopes]
        offsets = np.cumsum([0, *(math.prod(shape) for _, shape in resolved)])
        if offsets[-1] != len(parameter_values):
            raise InputError(
                f"The scopes that {description} returns must have the {len(parameter_values):,}"
                f" cells of parameters().rows, got {offsets[-1]:,}"
            )
        for (scope, _), table in zip(
            resolved, np.split(parameter_values, offsets[1:]), strict=False
        ):
            local.factor(scope, table)
        self._compare_with_rows(cpt, local)

    def _resolve_scope(
        self, scope: Any, local_indices: dict[int, int]
    ) -> tuple[list[int], tuple[int, ...]]:
        """Return the local indices of the variables of ``scope``, and the shape of its table."""
        try:
            indices = [local_indices[variable] for variable in scope]
        except (KeyError, TypeError):
            indices = None
        if indices is None or len(set(indices)) < len(indices):
            raise InputError(
                f"A scope of {self._description} must list distinct variable indices of its"
                f" parents, its child and its auxiliary variables, got {scope!r}"
            )
        return indices, tuple(self._into.cardinalities[variable] for variable in scope)

    def _validate_table(self, values: object, shape: tuple[int, ...]) -> FloatArray:
        description = f"A factor of {self._description}"
        table = to_float_array(values, description)
        if table.shape != shape:
            raise InputError(f"{description} must have shape {shape}, got {table.shape}")
        invalid_values = table[~((table >= 0) & (table <= 1 + EXACT_TOLERANCE))]
        if invalid_values.size:
            raise InputError(
                f"{description} must have entries from 0 to 1, got {invalid_values[0]}"
            )
        return table

    def _compare_with_rows(self, cpt: Any, local: Lowering) -> None:
        """Contract the factors for all parent configurations, or for a seeded sample of them."""
        from beliefnet.engine import NEVER_BARREN, Limits, compute_joint, pack_factors

        parent_count = len(self._family) - 1
        cardinalities = local.cardinalities[:parent_count]
        configurations = (
            np.array(list(np.ndindex(*cardinalities)), np.int64)
            if math.prod(cardinalities) <= _MAX_COMPARED_ROWS
            else np.random.default_rng(0).integers(
                cardinalities, size=(_MAX_COMPARED_ROWS, parent_count)
            )
        )
        selector = local.auxiliary(len(configurations), determined=False)
        for parent, cardinality in enumerate(cardinalities):
            local.factor((selector, parent), to_one_hot(configurations[:, parent], cardinality))
        owners = [NEVER_BARREN] * len(local.tables)
        table, log_total = compute_joint(
            pack_factors(local.cardinalities, local.scopes, local.tables, owners),
            np.ones(sum(local.cardinalities)),
            np.array([selector, parent_count]),
            Limits(),
        )
        expected = cpt.rows(configurations)
        actual = table * np.exp(log_total) if log_total > -math.inf else np.zeros_like(expected)

        def describe_row(row: int) -> str:
            configuration = _format_configuration(cpt, configurations[row])
            return f"The product of the factors of {self._description} for {configuration}"

        normalize_rows(actual, describe_row)
        errors = abs(actual - expected).max(axis=1)
        if errors[row := int(errors.argmax())] > _COMPARISON_TOLERANCE:
            raise InputError(
                f"{describe_row(row)} is {actual[row].round(6).tolist()},"
                f" but rows returns {expected[row].round(6).tolist()}"
            )
