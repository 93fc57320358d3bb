"""Shrinks factors before planning, without changing their sum or any required marginal.

Barren factors are dropped, zeros are propagated until no state is removed (arc consistency), and
axes on which a factor no longer depends are dropped.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import uint
from beliefnet.engine.ir.factors import NEVER_BARREN, REQUIRES_GRADIENT, Factors
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

_NEVER = 2**62


class SimplifiedFactors(NamedTuple):
    """Factors over the states that remain possible. Variables keep their indices."""

    factors: Factors
    """The first is the constant one, and none is barren."""
    origins: IntArray
    """For each factor, the index of the original factor, or -1."""
    state_mask: BoolArray
    """For each original state, whether it remains."""
    log_scale: float
    """The logarithm of the constant that was factored out; -inf if the sum is known to be zero."""

    def restore_states(self, state_start: IntArray, state_count: IntArray) -> IntArray:
        """Convert state indices (variables on the last axis) to those of the original factors."""
        original = self.state_mask.nonzero()[0][self.factors.state_start[:-1] + state_count]
        return np.asarray(original - state_start[:-1])


class _Workspace(NamedTuple):
    """Copies of the factors, sliced in place as states are removed."""

    values: FloatArray
    start: IntArray
    cells: IntArray
    slice_times: IntArray
    """A factor still has the states that were removed after its slice time."""
    removal_times: IntArray
    sizes: IntArray
    """The number of remaining states of each variable."""
    positions: IntArray
    """Scratch space: the positions of the remaining states on one axis."""


def simplify_factors(
    factors: Factors, weights: FloatArray, required_variables: IntArray
) -> SimplifiedFactors:
    """Simplify the product of ``factors`` and the state ``weights``."""
    arrays, origins, state_mask, log_scale = _simplify_arrays(
        factors, weights, find_relevant_variables(factors, weights, required_variables)
    )
    return SimplifiedFactors(Factors(*arrays), origins, state_mask, log_scale)


@kernel
def find_relevant_variables(
    factors: Factors, weights: FloatArray, required_variables: IntArray
) -> BoolArray:
    """Return the mask of non-barren variables: the required, the weighted and their ancestors."""
    is_relevant = np.empty(len(factors.sizes), np.bool_)
    for variable in range(len(is_relevant)):
        is_relevant[variable] = _is_weighted(factors.state_start, weights, variable, False)
    for index in range(len(required_variables)):
        is_relevant[required_variables[index]] = True
    for factor in range(len(factors.owners) - 1, -1, -1):
        if factors.owners[factor] < 0 or is_relevant[factors.owners[factor]]:
            for axis in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
                is_relevant[factors.scope[axis]] = True
    return is_relevant


@inline
def _is_weighted(
    state_start: IntArray, weights: FloatArray, variable: int, ignore_zeros: bool
) -> bool:
    is_weighted = False
    for state in range(state_start[variable], state_start[variable + 1]):
        is_weighted |= weights[state] != 1 and not (ignore_zeros and weights[state] == 0)
    return is_weighted


@kernel
def _simplify_arrays(
    factors: Factors, weights: FloatArray, is_relevant: BoolArray
) -> tuple[
    tuple[IntArray, IntArray, IntArray, IntArray, IntArray, FloatArray, IntArray],
    IntArray,
    BoolArray,
    float,
]:
    factor_count, variable_count, state_count = (
        len(factors.owners),
        len(factors.sizes),
        len(weights),
    )
    fields = np.empty((8, 2 + factor_count + variable_count), np.int64)
    workspace = _Workspace(
        np.empty(1 + len(factors.values) + state_count, np.float64),
        fields[0],
        fields[1],
        fields[2],
        np.empty(state_count, np.int64),
        np.empty(variable_count, np.int64),
        np.empty(state_count, np.int64),
    )
    scope, origins = np.empty(len(factors.scope) + variable_count, np.int64), fields[3]
    out = Factors(
        workspace.sizes, fields[4], fields[5], scope, fields[6], workspace.values, fields[7]
    )
    state_mask = np.empty(state_count, np.bool_)
    scratch = np.empty(variable_count + 2 * len(factors.scope) + 2 * factor_count, np.int64)
    out.state_start[0] = out.scope_start[0] = out.value_start[0] = 0
    output_count, log_scale = 0, -math.inf
    if _propagate_zeros(factors, weights, is_relevant, workspace, scratch):
        output_count, log_scale = _compact_factors(
            factors, weights, is_relevant, workspace, out, origins, scratch
        )
    for state in range(state_count):
        state_mask[state] = workspace.removal_times[state] == _NEVER
    arrays = (
        out.sizes,
        out.state_start[: variable_count + 1],
        out.scope_start[: output_count + 1],
        scope[: out.scope_start[output_count]],
        out.value_start[: output_count + 1],
        out.values[: out.value_start[output_count]],
        out.owners[:output_count],
    )
    return arrays, origins[:output_count], state_mask, log_scale


@inline
def _propagate_zeros(
    factors: Factors,
    weights: FloatArray,
    is_relevant: BoolArray,
    workspace: _Workspace,
    scratch: IntArray,
) -> bool:
    """Slice the non-barren factors until no state is removed. Return False if one is all zeros."""
    _, state_start, scope_start, scope, value_start, _, owners = factors
    factor_count, variable_count = len(owners), len(workspace.sizes)
    first_axis, remaining = scratch[:variable_count], scratch[variable_count:]
    next_axis, axis_factor = remaining[: len(scope)], remaining[len(scope) : 2 * len(scope)]
    queue, is_queued = remaining[2 * len(scope) :], remaining[2 * len(scope) + factor_count :]
    for variable in range(variable_count):
        first_axis[variable], workspace.sizes[variable] = -1, 0
        for state in range(state_start[variable], state_start[variable + 1]):
            workspace.removal_times[state] = _NEVER if weights[state] > 0 else 1
            workspace.sizes[variable] += weights[state] > 0
        if workspace.sizes[variable] == 0:
            return False
    head = queue_length = 0
    for factor in range(factor_count):
        workspace.start[factor] = -1
        if owners[factor] < 0 or is_relevant[owners[factor]]:
            queue[queue_length], is_queued[factor], workspace.slice_times[factor] = factor, 1, 0
            workspace.cells[factor] = value_start[factor + 1] - value_start[factor]
            queue_length += 1
            for axis in range(scope_start[factor], scope_start[factor + 1]):
                next_axis[axis], axis_factor[axis] = first_axis[scope[axis]], factor
                first_axis[scope[axis]] = axis
    time = used_cells = 1
    while queue_length:
        factor = queue[head]
        head, queue_length, is_queued[factor] = (head + 1) % factor_count, queue_length - 1, 0
        used_cells = _slice_factor(factors, workspace, factor, used_cells, time)
        time += 1
        zero_count = 0
        for cell in range(
            workspace.start[factor], workspace.start[factor] + workspace.cells[factor]
        ):
            zero_count += workspace.values[uint(cell)] == 0
        zero_count *= owners[factor] != REQUIRES_GRADIENT
        if zero_count == workspace.cells[factor]:
            return False
        inner = 1
        for axis in range(scope_start[factor + 1] - 1, scope_start[factor] - 1, -1):
            variable = scope[axis]
            size = workspace.sizes[variable]
            if zero_count * size >= workspace.cells[factor]:
                _remove_unsupported_states(state_start, workspace, factor, variable, inner, time)
            inner *= size
            other_axis = first_axis[variable] if workspace.sizes[variable] < size else -1
            while other_axis >= 0:
                if not is_queued[axis_factor[other_axis]]:
                    queue[(head + queue_length) % factor_count] = axis_factor[other_axis]
                    is_queued[axis_factor[other_axis]], queue_length = 1, queue_length + 1
                other_axis = next_axis[other_axis]
    return True


@inline
def _slice_factor(
    factors: Factors, workspace: _Workspace, factor: int, used_cells: int, time: int
) -> int:
    """Drop the factor's removed states, copying it on the first visit. Return the cells in use."""
    is_first_visit = workspace.start[factor] < 0
    source = factors.values if is_first_visit else workspace.values
    source_offset = factors.value_start[factor] if is_first_visit else workspace.start[factor]
    start = used_cells if is_first_visit else source_offset
    outer, inner, is_copied = 1, workspace.cells[factor], not is_first_visit
    for axis in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
        variable = factors.scope[axis]
        old_size = new_size = 0
        for state in range(factors.state_start[variable], factors.state_start[variable + 1]):
            workspace.positions[uint(new_size)], removal_time = (
                old_size,
                workspace.removal_times[uint(state)],
            )
            old_size, new_size = (
                old_size + (removal_time > workspace.slice_times[factor]),
                new_size + (removal_time == _NEVER),
            )
        inner //= old_size
        if new_size < old_size:
            target = start
            for _ in range(outer):
                for index in range(new_size):
                    _copy_cells(
                        source,
                        source_offset + inner * workspace.positions[index],
                        workspace.values,
                        target,
                        inner,
                    )
                    target += inner
                source_offset += inner * old_size
            source, source_offset, is_copied = workspace.values, start, True
        outer *= workspace.sizes[variable]
    if not is_copied:
        _copy_cells(source, source_offset, workspace.values, start, outer)
    workspace.start[factor], workspace.cells[factor], workspace.slice_times[factor] = (
        start,
        outer,
        time,
    )
    return used_cells + outer if is_first_visit else used_cells


@inline
def _copy_cells(
    source: FloatArray, source_offset: int, target: FloatArray, start: int, cells: int
) -> None:
    # There is often only one cell, which is cheaper to copy outside the loop.
    target[uint(start)] = source[uint(source_offset)]
    for cell in range(1, cells):
        target[uint(start + cell)] = source[uint(source_offset + cell)]


@inline
def _remove_unsupported_states(
    state_start: IntArray, workspace: _Workspace, factor: int, variable: int, inner: int, time: int
) -> None:
    """Remove the variable's states for which the factor is all zeros."""
    source_offset, end = workspace.start[factor], workspace.start[factor] + workspace.cells[factor]
    stride = inner * workspace.sizes[variable]
    for state in range(state_start[variable], state_start[variable + 1]):
        if workspace.removal_times[state] == _NEVER:
            run, cell = source_offset, 0
            while run < end and workspace.values[uint(run + cell)] == 0:
                cell += 1
                if cell == inner:
                    run, cell = run + stride, 0
            if run >= end:
                workspace.removal_times[state] = time
                workspace.sizes[variable] -= 1
            source_offset += inner


@inline
def _drop_constant_axis(values: FloatArray, start: int, outer: int, size: int, inner: int) -> bool:
    """Remove the middle axis of a table, if the table does not depend on it."""
    for block in range(outer):
        source_offset = start + block * size * inner
        for cell in range(source_offset, source_offset + (size - 1) * inner):
            if values[uint(cell)] != values[uint(cell + inner)]:
                return False
    for block in range(1, outer):
        _copy_cells(values, start + block * size * inner, values, start + block * inner, inner)
    return True


@inline
def _compact_factors(
    factors: Factors,
    weights: FloatArray,
    is_relevant: BoolArray,
    workspace: _Workspace,
    out: Factors,
    origins: IntArray,
    is_in_factor: IntArray,
) -> tuple[int, float]:
    """Write the unit factor, the non-constant factors, and then the weights, to ``out``."""
    values, state_start, factor_count = workspace.values, factors.state_start, len(factors.owners)
    for variable in range(len(workspace.sizes)):
        is_in_factor[variable] = 0
        out.state_start[variable + 1] = out.state_start[variable] + workspace.sizes[variable]
    values[0], origins[0], out.owners[0], out.scope_start[1], out.value_start[1] = (
        1,
        -1,
        NEVER_BARREN,
        0,
        1,
    )
    output_count, axis_count, mantissa, exponent = 1, 0, 1.0, 0
    for index in range(factor_count + len(workspace.sizes)):
        start, cells, requires_gradient = out.value_start[output_count], 0, False
        if index < factor_count and workspace.start[index] >= 0:
            start, cells, inner = workspace.start[index], 1, workspace.cells[index]
            requires_gradient = factors.owners[index] == REQUIRES_GRADIENT
            for axis in range(factors.scope_start[index], factors.scope_start[index + 1]):
                variable = factors.scope[axis]
                size = workspace.sizes[variable]
                inner //= size
                if size > 1 and (
                    requires_gradient or not _drop_constant_axis(values, start, cells, size, inner)
                ):
                    out.scope[axis_count], is_in_factor[variable] = variable, 1
                    axis_count, cells = axis_count + 1, cells * size
        elif index >= factor_count:
            variable = index - factor_count
            # A variable that is in no factor still multiplies the total by its number of states.
            is_isolated = (
                is_relevant[variable]
                and not is_in_factor[variable]
                and workspace.sizes[variable] > 1
            )
            if is_isolated or _is_weighted(state_start, weights, variable, True):
                for state in range(state_start[variable], state_start[variable + 1]):
                    if workspace.removal_times[state] == _NEVER:
                        values[start + cells], cells = weights[state], cells + 1
                out.scope[axis_count], axis_count = variable, axis_count + (cells > 1)
        if requires_gradient or cells > 1:
            if start != out.value_start[output_count]:
                _copy_cells(values, start, values, out.value_start[output_count], cells)
            origins[output_count] = index if index < factor_count else -1
            out.owners[output_count], output_count = (
                REQUIRES_GRADIENT if requires_gradient else NEVER_BARREN,
                output_count + 1,
            )
            out.scope_start[output_count], out.value_start[output_count] = (
                axis_count,
                out.value_start[output_count - 1] + cells,
            )
        elif cells:
            fraction, power = math.frexp(values[start])
            mantissa, carry = math.frexp(mantissa * fraction)
            exponent += power + carry
    return output_count, math.log(2 * mantissa) + (exponent - 1) * math.log(2.0)
