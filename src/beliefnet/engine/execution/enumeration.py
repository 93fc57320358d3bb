"""Expected counts by enumeration, for rows with few missing values in a network of any width.

The observed values divide a row's missing variables into independent connected components, and a
small component is summed over directly.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.ir.evidence import Codes
from beliefnet.engine.ir.factors import Factors, compute_offsets
from beliefnet.utils.typing import FloatArray, IntArray

_MISSING, _VISITED = -1, -2


class VariableFactorIndex(NamedTuple):
    """The factors of each variable, concatenated."""

    start: IntArray
    factors: IntArray

    @classmethod
    def from_factors(cls, factors: Factors) -> "VariableFactorIndex":
        lengths = np.bincount(factors.scope, minlength=len(factors.sizes))
        return cls(
            compute_offsets(lengths.tolist()),
            factors.axis_factors[factors.scope.argsort(kind="stable")],
        )


class _ConnectedComponents(NamedTuple):
    """The factors and missing variables of a row, component by component.

    ``starts`` has each component's first factor, its first variable and its configuration count.
    """

    factors: IntArray
    variables: IntArray
    starts: IntArray


@kernel
def add_expected_counts(
    log_factors: Factors,
    factor_index: VariableFactorIndex,
    codes: Codes,
    weights: FloatArray,
    first_row: int,
    end_row: int,
    max_work: int,
    counts: FloatArray,
    log_totals: FloatArray,
) -> None:
    """Add the expected count of every cell of ``log_factors``, whose values are logarithms.

    ``codes`` is rows by variables. A row that needs more than ``max_work`` look-ups is skipped, and
    its log total is not written.
    """
    factor_count, variable_count = len(log_factors.owners), len(log_factors.sizes)
    states, is_visited = np.empty(variable_count, np.int64), np.empty(factor_count, np.int64)
    components = _ConnectedComponents(
        np.empty(factor_count, np.int64),
        np.empty(variable_count, np.int64),
        np.zeros((factor_count + 1, 3), np.int64),
    )
    joint_table = np.empty(max_work, np.float64)
    for row in range(first_row, end_row):
        for variable in range(variable_count):
            states[variable] = codes[row, variable] if variable < codes.shape[1] else _MISSING
        component_count = _find_components(
            log_factors, factor_index, states, is_visited, components, max_work
        )
        if component_count:
            log_totals[row] = 0.0
        for component in range(component_count):
            log_totals[row] += _enumerate_component(
                log_factors, states, components, component, weights[row], joint_table, counts
            )


@inline
def _find_components(
    log_factors: Factors,
    factor_index: VariableFactorIndex,
    states: IntArray,
    is_visited: IntArray,
    components: _ConnectedComponents,
    max_work: int,
) -> int:
    """Return the number of components, or 0 if they are too large. An observed factor is one."""
    for factor in range(len(is_visited)):
        is_visited[factor] = 0
    component_count = listed_count = expanded_count = missing_count = work = 0
    for seed in range(len(is_visited)):
        if is_visited[seed]:
            continue
        is_visited[seed], components.factors[listed_count] = 1, seed
        listed_count, configuration_count = listed_count + 1, 1
        while expanded_count < listed_count:
            factor = components.factors[expanded_count]
            expanded_count += 1
            for axis in range(log_factors.scope_start[factor], log_factors.scope_start[factor + 1]):
                variable = log_factors.scope[axis]
                if states[variable] != _MISSING:
                    continue
                states[variable], components.variables[missing_count] = _VISITED, variable
                missing_count, configuration_count = (
                    missing_count + 1,
                    configuration_count * log_factors.sizes[variable],
                )
                if configuration_count > max_work:
                    return 0
                for position in range(
                    factor_index.start[variable], factor_index.start[variable + 1]
                ):
                    if not is_visited[factor_index.factors[position]]:
                        is_visited[factor_index.factors[position]] = 1
                        components.factors[listed_count] = factor_index.factors[position]
                        listed_count += 1
        work += configuration_count * (listed_count - components.starts[component_count, 0])
        if work > max_work:
            return 0
        components.starts[component_count, 2] = configuration_count
        component_count += 1
        components.starts[component_count, 0], components.starts[component_count, 1] = (
            listed_count,
            missing_count,
        )
    return component_count


@inline
def _enumerate_component(
    log_factors: Factors,
    states: IntArray,
    components: _ConnectedComponents,
    component: int,
    weight: float,
    joint_table: FloatArray,
    counts: FloatArray,
) -> float:
    """Distribute ``weight`` over the component's configurations; return their log total."""
    first, end = components.starts[component, 0], components.starts[component + 1, 0]
    configuration_count, max_log, total = components.starts[component, 2], -math.inf, 0.0
    if components.starts[component, 1] == components.starts[component + 1, 1]:
        cell = _find_cell(log_factors, states, components.factors[first])
        counts[cell] += weight
        return float(log_factors.values[cell])
    for configuration in range(configuration_count):
        _advance_states(log_factors, states, components, component, configuration)
        joint_table[configuration] = 0.0
        for position in range(first, end):
            joint_table[configuration] += log_factors.values[
                _find_cell(log_factors, states, components.factors[position])
            ]
        max_log = max(max_log, joint_table[configuration])
    if max_log == -math.inf:
        return max_log
    for configuration in range(configuration_count):
        joint_table[configuration] = math.exp(joint_table[configuration] - max_log)
        total += joint_table[configuration]
    for configuration in range(configuration_count):
        _advance_states(log_factors, states, components, component, configuration)
        for position in range(first, end):
            counts[_find_cell(log_factors, states, components.factors[position])] += (
                weight / total * joint_table[configuration]
            )
    return max_log + math.log(total)


@inline
def _advance_states(
    log_factors: Factors,
    states: IntArray,
    components: _ConnectedComponents,
    component: int,
    configuration: int,
) -> None:
    """Set the component's variables to its first configuration, or advance to the next."""
    for position in range(components.starts[component, 1], components.starts[component + 1, 1]):
        variable = components.variables[position]
        if configuration and states[variable] + 1 < log_factors.sizes[variable]:
            states[variable] += 1
            return
        states[variable] = 0


@inline
def _find_cell(log_factors: Factors, states: IntArray, factor: int) -> int:
    cell = 0
    for axis in range(log_factors.scope_start[factor], log_factors.scope_start[factor + 1]):
        cell = cell * log_factors.sizes[log_factors.scope[axis]] + states[log_factors.scope[axis]]
    return int(log_factors.value_start[factor] + cell)
