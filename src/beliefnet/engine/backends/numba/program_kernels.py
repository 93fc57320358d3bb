"""Runs the steps of a program as loops over dense tables.

After each step the result is rescaled by a power of two, if necessary, into a range in which no
product of two entries underflows. If its entries are too far apart for that, the run stops.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import fill_prefix, uint
from beliefnet.engine.ir.program import (
    CLUSTER_SIZE,
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    MAX_EXPONENT,
    MIN_EXPONENT,
    OFFSET,
    OUT,
    RIGHT,
    SEMIRING,
    SIZE,
    STATUS_OK,
    STATUS_OUT_OF_RANGE,
    STATUS_ZERO,
    USES_BLAS,
    Program,
)
from beliefnet.engine.ir.semiring import MAX_PRODUCT
from beliefnet.utils.typing import FloatArray, IntArray

_WORK_CHUNK_SIZE = 2**26
"""The kernel returns after about this many products, so that KeyboardInterrupt is raised."""

# A loop has a stride in each of OUT, LEFT and RIGHT, followed by these columns.
_LENGTH, _VARIABLE, _COUNTER = 3, 4, 5
_MAX_LOOP_COUNT = 128
_MIN_RUN_LENGTH = 6
_MAX_RUN_LENGTH = 2048
_MAX_BLOCK_SIZE = 256


@kernel
def run_steps(
    program: Program,
    values: FloatArray,
    is_logarithmic: bool,
    step: int,
    next_block: int,
    max_cluster_size: int,
    part: int,
    part_count: int,
) -> tuple[int, int, int, int]:
    """Continue from ``next_block`` of ``step``; -1 means that the step is already computed.

    Negative steps rescale the leaves. The kernel returns after a bounded amount of work, or before
    a step that uses BLAS or exceeds ``max_cluster_size``. It returns the new ``step`` and
    ``next_block``, the binary exponent that it removed from the root, and a status.

    If ``part_count`` exceeds 1, it is the number of configurations of the first axes of the step's
    output. Only that ``part`` of that step is computed, and its range is checked but not rescaled.
    """
    loops = np.empty((_MAX_LOOP_COUNT + 1, 6), np.int64)
    offsets = np.empty((3, _MAX_BLOCK_SIZE), np.int64)
    loop_indices = np.empty(len(program.sizes), np.int64)
    fill_prefix(loop_indices, len(loop_indices), -1)
    bits = values.view(np.uint64)
    total_exponent, status, work = 0, STATUS_OK, 0
    end_step = len(program.steps) if part_count == 1 else step + 1
    while step < end_step and status == STATUS_OK and work < _WORK_CHUNK_SIZE:
        table = program.steps[step, OUT] if step >= 0 else program.leaf_count + step
        start, cell_count = program.tables[table, OFFSET], program.tables[table, SIZE]
        if part_count > 1:
            cell_count //= part_count
            start += part * cell_count
        if step >= 0 and next_block >= 0:
            cluster_size = program.steps[step, CLUSTER_SIZE]
            uses_blas = program.steps[step, USES_BLAS] and not is_logarithmic
            if uses_blas or cluster_size > max_cluster_size:
                break
            if next_block == 0:
                for cell in range(start, start + cell_count):
                    values[uint(cell)] = -math.inf if is_logarithmic else 0.0
            loop_count = _arrange_loops(
                program, program.steps[step], part, part_count, loops, loop_indices
            )
            next_block = _contract_blocks(
                values, is_logarithmic, program.steps[step], next_block, loops, loop_count, offsets
            )
            work += 16 * cluster_size if is_logarithmic else cluster_size
            if next_block >= 0:
                break
        if not is_logarithmic:
            status, exponent = _rescale_table(values, bits, start, cell_count, part_count == 1)
            total_exponent += exponent if step < program.forward_step_count else 0
        step, next_block = step + 1, 0
    return step, next_block, total_exponent, status


@inline
def _rescale_table(
    values: FloatArray, bits: NDArray[np.uint64], start: int, cell_count: int, rescales: bool
) -> tuple[int, int]:
    # Non-negative doubles order as their bits do, and integer comparisons vectorize.
    min_bits, max_bits = uint(0xFFFFFFFFFFFFFFFF), uint(0)
    for cell in range(start, start + cell_count):
        pattern = bits[uint(cell)]
        max_bits = max(max_bits, pattern)
        min_bits = min(min_bits, pattern if pattern else uint(0xFFFFFFFFFFFFFFFF))
    if max_bits == 0:
        return STATUS_ZERO, 0
    min_exponent, max_exponent = int(min_bits >> uint(52)) - 1023, int(max_bits >> uint(52)) - 1023
    if min_exponent >= MIN_EXPONENT and max_exponent < MAX_EXPONENT:
        return STATUS_OK, 0
    is_too_wide = max_exponent - min_exponent > MAX_EXPONENT - MIN_EXPONENT - 4
    if min_exponent == -1023 or is_too_wide or not rescales:
        return STATUS_OUT_OF_RANGE, 0
    exponent = (min_exponent + max_exponent - MIN_EXPONENT - MAX_EXPONENT) // 2
    for cell in range(start, start + cell_count):
        values[uint(cell)] = math.ldexp(values[uint(cell)], -exponent)
    return STATUS_OK, exponent


@inline
def _arrange_loops(
    program: Program,
    step: IntArray,
    part: int,
    part_count: int,
    loops: IntArray,
    loop_indices: IntArray,
) -> int:
    """Create a loop for each axis, innermost first as in the largest table; fuse adjacent ones.

    The last row of ``loops`` gets the offset of the part in each table.
    """
    tables, largest_side, loop_count = program.tables, OUT, 0
    for side in range(LEFT, RIGHT + 1):
        if tables[uint(step[side]), SIZE] > tables[uint(step[largest_side]), SIZE]:
            largest_side = side
    for rotation in range(3):
        side, stride = (largest_side + rotation) % 3, 1
        table = uint(step[uint(side)])
        for axis in range(tables[table, END_AXIS] - 1, tables[table, FIRST_AXIS] - 1, -1):
            variable = program.axes[uint(axis)]
            size = program.sizes[uint(variable)]
            if loop_indices[uint(variable)] < 0:
                loop = loops[uint(loop_count)]
                loop[OUT] = loop[LEFT] = loop[RIGHT] = 0
                loop[_LENGTH], loop[_VARIABLE] = size, variable
                loop_indices[uint(variable)], loop_count = loop_count, loop_count + 1
            loops[uint(loop_indices[uint(variable)]), uint(side)], stride = stride, stride * size
    bases, axis = loops[_MAX_LOOP_COUNT], tables[uint(step[OUT]), FIRST_AXIS]
    for side in range(3):
        bases[side] = tables[uint(step[side]), OFFSET]
    while part_count > 1:
        loop = loops[loop_indices[program.axes[axis]]]
        part_count //= loop[_LENGTH]
        for side in range(3):
            bases[side] += part // part_count * loop[side]
        part, loop[_LENGTH], axis = part % part_count, 1, axis + 1
    fused_count = 0
    for index in range(loop_count):
        loop, inner = loops[index], loops[uint(max(fused_count - 1, 0))]
        loop_indices[uint(loop[_VARIABLE])] = -1
        if loop[_LENGTH] == 1:
            continue
        can_fuse = fused_count > 0 and inner[_LENGTH] < _MAX_RUN_LENGTH
        for side in range(3):
            can_fuse &= loop[side] == inner[side] * inner[_LENGTH]
        if can_fuse:
            inner[_LENGTH] *= loop[_LENGTH]
        else:
            for field in range(_LENGTH + 1):
                loops[uint(fused_count), field] = loop[field]
            fused_count += 1
    return fused_count


@inline
def _contract_blocks(
    values: FloatArray,
    is_logarithmic: bool,
    step: IntArray,
    next_block: int,
    loops: IntArray,
    loop_count: int,
    offsets: IntArray,
) -> int:
    """Accumulate blocks from ``next_block`` on. Return the next block, or -1 after the last.

    A block is the innermost loop, if that is long, repeated at the ``offsets`` of the next loops.
    """
    first_outer_loop = 1 if loop_count > 0 and loops[0, _LENGTH] >= _MIN_RUN_LENGTH else 0
    run_length, block_size = loops[0, _LENGTH] if first_outer_loop else 1, 1
    offsets[OUT, 0] = offsets[LEFT, 0] = offsets[RIGHT, 0] = 0
    while (
        first_outer_loop < loop_count
        and block_size * loops[first_outer_loop, _LENGTH] <= _MAX_BLOCK_SIZE
        and block_size * run_length < _MAX_RUN_LENGTH
    ):
        for index in range(block_size, block_size * loops[first_outer_loop, _LENGTH]):
            for side in range(3):
                offsets[side, uint(index)] = (
                    offsets[side, uint(index - block_size)] + loops[first_outer_loop, side]
                )
        block_size, first_outer_loop = (
            block_size * loops[first_outer_loop, _LENGTH],
            first_outer_loop + 1,
        )
    out = loops[_MAX_LOOP_COUNT, OUT]
    left = loops[_MAX_LOOP_COUNT, LEFT]
    right = loops[_MAX_LOOP_COUNT, RIGHT]
    quotient = next_block
    for index in range(first_outer_loop, loop_count):
        loop = loops[index]
        loop[_COUNTER], quotient = quotient % loop[_LENGTH], quotient // loop[_LENGTH]
        out, left = out + loop[_COUNTER] * loop[OUT], left + loop[_COUNTER] * loop[LEFT]
        right += loop[_COUNTER] * loop[RIGHT]
    work, maximizes = 0, step[SEMIRING] == MAX_PRODUCT
    while work < _WORK_CHUNK_SIZE:
        if is_logarithmic or maximizes:
            _reduce_runs(
                values,
                out,
                left,
                right,
                offsets,
                block_size,
                run_length,
                loops[0],
                is_logarithmic,
                maximizes,
            )
        elif run_length > 1:
            _add_runs(values, out, left, right, offsets, block_size, run_length, loops[0])
        else:
            for index in range(block_size):
                values[uint(out + offsets[OUT, index])] += (
                    values[uint(left + offsets[LEFT, index])]
                    * values[uint(right + offsets[RIGHT, index])]
                )
        next_block, work = (
            next_block + 1,
            work + block_size * run_length * (16 if is_logarithmic else 1),
        )
        delta = 0
        for index in range(first_outer_loop, loop_count):
            loop = loops[index]
            delta = 1 if loop[_COUNTER] + 1 < loop[_LENGTH] else 1 - loop[_LENGTH]
            loop[_COUNTER] += delta
            out, left = out + delta * loop[OUT], left + delta * loop[LEFT]
            right += delta * loop[RIGHT]
            if delta == 1:
                break
        if delta != 1:
            return -1
    return next_block


@inline
def _add_runs(
    values: FloatArray,
    out: int,
    left: int,
    right: int,
    offsets: IntArray,
    block_size: int,
    run_length: int,
    loop: IntArray,
) -> None:
    """Accumulate one block. The common strides have separate loops, which vectorize."""
    first_side, second_side = (RIGHT, LEFT) if loop[LEFT] == 0 else (LEFT, RIGHT)
    left, right = (right, left) if loop[LEFT] == 0 else (left, right)
    out_stride, left_stride, right_stride = loop[OUT], loop[first_side], loop[second_side]
    for index in range(block_size):
        out_index, left_index, right_index = (
            out + offsets[OUT, index],
            left + offsets[first_side, index],
            right + offsets[second_side, index],
        )
        if out_stride == 0:
            total = 0.0
            if left_stride == 1 and right_stride == 1:
                for cell in range(run_length):
                    total += values[uint(left_index + cell)] * values[uint(right_index + cell)]
            else:
                for cell in range(run_length):
                    total += (
                        values[uint(left_index + cell * left_stride)]
                        * values[uint(right_index + cell * right_stride)]
                    )
            values[uint(out_index)] += total
        elif out_stride == 1 and left_stride == 1 and right_stride == 1:
            for cell in range(run_length):
                values[uint(out_index + cell)] += (
                    values[uint(left_index + cell)] * values[uint(right_index + cell)]
                )
        elif out_stride == 1 and left_stride == 1 and right_stride == 0:
            factor = values[uint(right_index)]
            for cell in range(run_length if factor else 0):
                values[uint(out_index + cell)] += values[uint(left_index + cell)] * factor
        else:
            for cell in range(run_length):
                values[uint(out_index + cell * out_stride)] += (
                    values[uint(left_index + cell * left_stride)]
                    * values[uint(right_index + cell * right_stride)]
                )


@inline
def _reduce_runs(
    values: FloatArray,
    out: int,
    left: int,
    right: int,
    offsets: IntArray,
    block_size: int,
    run_length: int,
    loop: IntArray,
    is_logarithmic: bool,
    maximizes: bool,
) -> None:
    """Accumulate one block by maximum or in logarithms."""
    for index in range(block_size):
        out_index, left_index, right_index = (
            out + offsets[OUT, index],
            left + offsets[LEFT, index],
            right + offsets[RIGHT, index],
        )
        for _ in range(run_length):
            term = (
                values[uint(left_index)] + values[uint(right_index)]
                if is_logarithmic
                else values[uint(left_index)] * values[uint(right_index)]
            )
            previous = values[uint(out_index)]
            result = term if term > previous else previous
            if not maximizes and result > -math.inf:
                result += math.log1p(math.exp(min(term, previous) - result))
            values[uint(out_index)] = result
            out_index, left_index, right_index = (
                out_index + loop[OUT],
                left_index + loop[LEFT],
                right_index + loop[RIGHT],
            )
