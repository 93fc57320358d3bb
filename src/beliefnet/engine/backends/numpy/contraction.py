"""Runs the steps of a program as NumPy operations: broadcasting, or BLAS for large sums."""

import math

import numpy as np

from beliefnet.engine.ir.program import (
    MAX_EXPONENT,
    MIN_EXPONENT,
    STATUS_OK,
    STATUS_OUT_OF_RANGE,
    STATUS_ZERO,
    Program,
)
from beliefnet.engine.ir.semiring import SUM_PRODUCT, get_semiring_operations
from beliefnet.utils.threads import raise_if_cancelled
from beliefnet.utils.typing import FloatArray

_Table = tuple[list[int], FloatArray]
"""A table's variables, and its array."""

_BROADCAST_CHUNK_SIZE = 2**14
_MATMUL_CHUNK_SIZE = 2**32
"""The number of products between two checks for cancellation."""


def run_program(program: Program, buffer: FloatArray, is_logarithmic: bool) -> tuple[int, int]:
    """See ``Backend.run_program``."""
    tables = [program.get_table(buffer, table) for table in range(len(program.tables))]
    steps, total_exponent = program.steps.tolist(), 0
    for index in range(-program.leaf_count, len(steps)):
        out = program.leaf_count + index
        if index >= 0:
            out, left, right, cluster_size, semiring, *_ = steps[index]
            operands = tables[out], tables[left], tables[right]
            is_linear_sum = semiring == SUM_PRODUCT and not is_logarithmic
            if is_linear_sum and cluster_size > _BROADCAST_CHUNK_SIZE:
                multiply_matrices(*operands)
            else:
                _broadcast_tables(*operands, *get_semiring_operations(semiring, is_logarithmic))
        if not is_logarithmic:
            status, exponent = _rescale_table(tables[out][1])
            if status != STATUS_OK:
                return status, 0
            total_exponent += exponent if index < program.forward_step_count else 0
    return STATUS_OK, total_exponent


def _rescale_table(table: FloatArray) -> tuple[int, int]:
    """Divide by a power of two that brings the table into range; return a status and that power."""
    max_value, min_value = float(table.max()), float(table.min())
    if max_value == 0:
        return STATUS_ZERO, 0
    min_value = min_value or float(table.min(where=table > 0, initial=max_value))
    low, high = math.frexp(min_value)[1] - 1, math.frexp(max_value)[1] - 1
    if low >= MIN_EXPONENT and high < MAX_EXPONENT:
        return STATUS_OK, 0
    if low <= -1023 or high - low > MAX_EXPONENT - MIN_EXPONENT - 4:
        return STATUS_OUT_OF_RANGE, 0
    exponent = (low + high - MIN_EXPONENT - MAX_EXPONENT) // 2
    np.ldexp(table, -exponent, out=table)
    return STATUS_OK, exponent


def _broadcast_tables(
    out: _Table, left: _Table, right: _Table, add: np.ufunc, multiply: np.ufunc
) -> None:
    """Run one step in any semiring, in blocks of at most ``_BROADCAST_CHUNK_SIZE`` products."""
    out_variables, out_array = out
    eliminated = [axis for axis in dict.fromkeys(left[0] + right[0]) if axis not in out_variables]
    arrays = [_align_axes(*table, eliminated + out_variables) for table in (left, right)]
    shape = [*map(max, arrays[0].shape[: len(eliminated)], arrays[1].shape), *out_array.shape]
    outer_count = 0
    while math.prod(shape[outer_count:]) > _BROADCAST_CHUNK_SIZE and outer_count + 1 < len(shape):
        outer_count += 1
    reduced_axes = tuple(range(len(eliminated) - outer_count))
    if not outer_count:
        out_array[...] = add.reduce(multiply(*arrays), reduced_axes)
        return
    left_array, right_array = (np.broadcast_to(array, shape) for array in arrays)
    for index in np.ndindex(*shape[:outer_count]):
        raise_if_cancelled()
        block = add.reduce(multiply(left_array[index], right_array[index]), reduced_axes)
        target = out_array[(*index[len(eliminated) :], ...)]
        target[...] = add(target, block) if any(index[: len(eliminated)]) else block


def _align_axes(variables: list[int], array: FloatArray, order: list[int]) -> FloatArray:
    """Return a view with one axis for each variable of ``order``, of length 1 if it is absent."""
    array = array.transpose([variables.index(axis) for axis in order if axis in variables])
    return array[(*(slice(None) if axis in variables else None for axis in order), ...)]


def multiply_matrices(out: _Table, left: _Table, right: _Table) -> None:
    """Run one sum-product step as a stack of matrix products."""
    (out_axes, out_array), left_axes, right_axes = out, left[0], right[0]
    stacked = [axis for axis in out_axes if axis in left_axes and axis in right_axes]
    rows = [axis for axis in out_axes if axis in left_axes and axis not in right_axes]
    columns = [axis for axis in out_axes if axis in right_axes and axis not in left_axes]
    summed = [axis for axis in left_axes if axis in right_axes and axis not in out_axes]
    left_stack = _group_axes(*left, stacked, rows, summed)
    right_stack = _group_axes(*right, stacked, summed, columns)
    product = np.empty((*left_stack.shape[:2], right_stack.shape[2]))
    row_step = max(1, _MATMUL_CHUNK_SIZE // (left_stack.shape[2] * right_stack.shape[2]))
    stack_step = max(1, row_step // left_stack.shape[1])
    for start in range(0, len(left_stack), stack_step):
        matrices = slice(start, start + stack_step)
        for row in range(0, left_stack.shape[1], row_step):
            chunk = matrices, slice(row, row + row_step)
            raise_if_cancelled()
            np.matmul(left_stack[chunk], right_stack[matrices], out=product[chunk])
    computed = stacked + rows + columns
    broadcast = [axis for axis in out_axes if axis not in computed]
    target = out_array.transpose([out_axes.index(axis) for axis in broadcast + computed])
    target[...] = product.reshape(target.shape[len(broadcast) :])


def _group_axes(variables: list[int], array: FloatArray, *groups: list[int]) -> FloatArray:
    """Return the table with one axis for each group, summed over the variables in no group."""
    group_axes = [[variables.index(variable) for variable in group] for group in groups]
    order = [axis for group in group_axes for axis in group]
    summed = [axis for axis in range(array.ndim) if axis not in order]
    shape = [math.prod(array.shape[axis] for axis in group) for group in group_axes]
    array = array.transpose(summed + order)
    return (array.sum(axis=tuple(range(len(summed)))) if summed else array).reshape(shape)
