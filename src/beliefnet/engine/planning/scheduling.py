"""Translates a contraction tree to a program.

The forward steps compute the sum. The reverse steps compute its gradient for each table on the path
to a target, and a table times its gradient sums to a marginal: see Darwiche, "A differential
approach to inference in Bayesian networks" (2003).
"""

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import fill_prefix
from beliefnet.engine.ir.factors import REQUIRES_GRADIENT, FactorStructure
from beliefnet.engine.ir.program import (
    CLUSTER_SIZE,
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    OFFSET,
    OUT,
    RELAXED_VARIABLE,
    RIGHT,
    SEMIRING,
    SIZE,
    UNIT_TABLE,
    USES_BLAS,
    Program,
)
from beliefnet.engine.ir.query import MAXIMIZED, SUMMED, QuerySpec
from beliefnet.engine.ir.semiring import MAX_PRODUCT, SUM_PRODUCT
from beliefnet.engine.planning.cost_model import estimate_loop_seconds, estimate_step_seconds
from beliefnet.engine.planning.tree import CELLS, CLUSTER_CELLS, ContractionTree
from beliefnet.utils.typing import IntArray

_SIZE_CLASS_COUNT = 8 * 64


def schedule_tree(
    structure: FactorStructure, spec: QuerySpec, tree: ContractionTree
) -> tuple[Program, float, int]:
    """Return the program, its estimated seconds, and the cells needed besides its buffer."""
    axes, tables, steps, result_tables, forward_step_count, cells, seconds, scratch_cell_count = (
        _schedule_steps(structure, tree, spec.roles, spec.targets, spec.assignment_count > 0)
    )
    leaf_count = len(structure.owners)
    program = Program(
        structure.sizes,
        axes,
        tables,
        steps,
        result_tables,
        leaf_count,
        forward_step_count,
        cells,
        spec.batch_axis,
    )
    return program, seconds, scratch_cell_count


@kernel
def _schedule_steps(
    structure: FactorStructure,
    tree: ContractionTree,
    roles: IntArray,
    targets: IntArray,
    keeps_tables: bool,
) -> tuple[IntArray, IntArray, IntArray, IntArray, int, int, float, int]:
    node_count, leaf_count = len(tree.axis_counts), len(structure.owners)
    max_table_count = 2 * node_count + len(targets)
    axis_count, gradient_count = len(targets), 0
    for table in range(node_count):
        axis_count += tree.axis_counts[table]
        gradient_count += table < leaf_count and structure.owners[table] == REQUIRES_GRADIENT
    axes = np.empty(axis_count, np.int64)
    tables = np.empty((max_table_count, 4), np.int64)
    steps = np.empty((max_table_count, 7), np.int64)
    result_tables = np.empty(len(targets) + gradient_count, np.int64)
    scratch = np.empty((5, max(max_table_count, len(roles), _SIZE_CLASS_COUNT)), np.int64)
    forward_step_count = _add_forward_steps(tree, steps, scratch[0])
    _order_axes(tree, roles, steps, forward_step_count, axes, tables, scratch[0])
    step_count, table_count = _add_reverse_steps(
        structure, tree, targets, forward_step_count, axes, tables, steps, result_tables, scratch
    )
    cell_count = _allocate_tables(
        leaf_count, tables[:table_count], steps[:step_count], result_tables, keeps_tables, scratch
    )
    seconds, scratch_cell_count = 0.0, 0
    for index in range(step_count):
        step = steps[index]
        out_cells, input_cells = (
            tables[step[OUT], SIZE],
            tables[step[LEFT], SIZE] + tables[step[RIGHT], SIZE],
        )
        step_seconds = estimate_step_seconds(
            float(step[CLUSTER_SIZE]),
            float(out_cells),
            float(input_cells),
            step[SEMIRING] == SUM_PRODUCT,
        )
        if step_seconds < 0.99 * estimate_loop_seconds(float(step[CLUSTER_SIZE]), float(out_cells)):
            step[USES_BLAS], scratch_cell_count = (
                1,
                max(scratch_cell_count, input_cells + out_cells),
            )
        seconds += step_seconds
    return (
        axes,
        tables[:table_count],
        steps[:step_count],
        result_tables,
        forward_step_count,
        cell_count,
        seconds,
        scratch_cell_count,
    )


@inline
def _set_step(
    steps: IntArray, index: int, out: int, left: int, right: int, cluster_size: int
) -> None:
    step = steps[index]
    step[OUT], step[LEFT], step[RIGHT], step[CLUSTER_SIZE] = out, left, right, cluster_size
    step[SEMIRING], step[USES_BLAS], step[RELAXED_VARIABLE] = SUM_PRODUCT, 0, -1


@inline
def _add_forward_steps(tree: ContractionTree, steps: IntArray, stack: IntArray) -> int:
    """List the contractions depth first, which keeps few tables live at a time."""
    step_count = 0
    for table in range(len(tree.axis_counts)):
        step_count += tree.children[table, 0] >= 0
    stack[0], depth = len(tree.axis_counts) - 1, 1
    for index in range(step_count - 1, -1, -1):
        depth -= 1
        table = stack[depth]
        left, right = tree.children[table, 0], tree.children[table, 1]
        _set_step(steps, index, table, left, right, int(tree.costs[table, CLUSTER_CELLS]))
        for side in range(2):
            stack[depth] = tree.children[table, side]
            depth += tree.children[stack[depth], 0] >= 0
    return step_count


@inline
def _order_axes(
    tree: ContractionTree,
    roles: IntArray,
    steps: IntArray,
    forward_step_count: int,
    axes: IntArray,
    tables: IntArray,
    last_use: IntArray,
) -> None:
    """Put the longest-lived variables innermost, so that tables share long contiguous runs."""
    variable_count = len(roles)
    fill_prefix(last_use, variable_count, -1)
    for index in range(forward_step_count):
        step, has_summed_axis = steps[index], False
        for side in range(3):
            for axis in range(tree.axis_counts[step[side]]):
                variable = tree.axes[step[side], axis]
                if side == OUT:
                    last_use[variable] = index * variable_count + variable
                    has_summed_axis |= roles[variable] == SUMMED
                elif roles[variable] == MAXIMIZED and last_use[variable] < index * variable_count:
                    step[SEMIRING], step[RELAXED_VARIABLE] = (
                        MAX_PRODUCT,
                        variable if has_summed_axis else -1,
                    )
    end = 0
    for table in range(len(tree.axis_counts)):
        start, end = end, end + tree.axis_counts[table]
        tables[table, FIRST_AXIS], tables[table, END_AXIS] = start, end
        tables[table, SIZE] = int(tree.costs[table, CELLS])
        is_intermediate = tree.children[table, 0] >= 0
        for position in range(start, end):
            variable = tree.axes[table, position - start]
            while (
                is_intermediate
                and position > start
                and last_use[axes[position - 1]] > last_use[variable]
            ):
                axes[position], position = axes[position - 1], position - 1
            axes[position] = variable


@inline
def _add_reverse_steps(
    structure: FactorStructure,
    tree: ContractionTree,
    targets: IntArray,
    forward_step_count: int,
    axes: IntArray,
    tables: IntArray,
    steps: IntArray,
    result_tables: IntArray,
    scratch: IntArray,
) -> tuple[int, int]:
    """Add the steps that the results need. Return the numbers of steps and of tables."""
    sizes, owners, table_count, step_count = (
        structure.sizes,
        structure.owners,
        len(tree.axis_counts),
        forward_step_count,
    )
    smallest_tables, first_target, next_target = scratch[0], scratch[1], scratch[2]
    is_required, gradient_tables = scratch[3], scratch[4]
    _find_smallest_tables(tree, len(sizes), smallest_tables)
    fill_prefix(first_target, table_count, -1)
    fill_prefix(is_required, table_count, 0)
    fill_prefix(gradient_tables, table_count, UNIT_TABLE)
    for index in range(len(targets)):
        table, result_tables[index] = smallest_tables[targets[index]], -1
        if table >= 0:
            next_target[index], first_target[table], is_required[table] = (
                first_target[table],
                index,
                1,
            )
    for table in range(len(owners)):
        is_required[table] |= owners[table] == REQUIRES_GRADIENT
    # Results are normalized, so the gradient of a table without axes can be taken as one.
    for index in range(forward_step_count):
        out, left, right = steps[index, OUT], steps[index, LEFT], steps[index, RIGHT]
        if tree.axis_counts[out]:
            is_required[out] |= is_required[left] | is_required[right]
    for index in range(2 * forward_step_count - 1, -1, -1):
        step, side = steps[index // 2], index % 2
        table, sibling, parent_gradient = (
            step[LEFT + side],
            step[RIGHT - side],
            gradient_tables[step[OUT]],
        )
        if not is_required[table]:
            continue
        if tree.axis_counts[sibling] == 0 and not (
            table < len(owners) and owners[table] == REQUIRES_GRADIENT
        ):
            gradient_tables[table] = parent_gradient
        else:
            for field in range(OFFSET):
                tables[table_count, field] = tables[table, field]
            _set_step(steps, step_count, table_count, parent_gradient, sibling, step[CLUSTER_SIZE])
            gradient_tables[table], table_count, step_count = (
                table_count,
                table_count + 1,
                step_count + 1,
            )
        target = first_target[table]
        while target >= 0:
            axis = len(axes) - 1 - target
            axes[axis], result_tables[target] = targets[target], table_count
            tables[table_count, FIRST_AXIS], tables[table_count, END_AXIS] = axis, axis + 1
            tables[table_count, SIZE] = sizes[targets[target]]
            _set_step(
                steps, step_count, table_count, table, gradient_tables[table], tables[table, SIZE]
            )
            target, table_count, step_count = next_target[target], table_count + 1, step_count + 1
    result_index = len(targets)
    for table in range(len(owners)):
        if owners[table] == REQUIRES_GRADIENT:
            result_tables[result_index], result_index = gradient_tables[table], result_index + 1
    return step_count, table_count


@inline
def _find_smallest_tables(
    tree: ContractionTree, variable_count: int, smallest_tables: IntArray
) -> None:
    """Find, for each variable, the smallest table that has it."""
    costs = tree.costs
    fill_prefix(smallest_tables, variable_count, -1)
    for table in range(len(tree.axis_counts)):
        for axis in range(tree.axis_counts[table]):
            variable = tree.axes[table, axis]
            if (
                smallest_tables[variable] < 0
                or costs[table, CELLS] <= costs[smallest_tables[variable], CELLS]
            ):
                smallest_tables[variable] = table


@inline
def _get_size_class(cells: int) -> tuple[int, int]:
    """Round up to three significant bits; return the size class and its size."""
    shift = 0
    while cells > 8 << shift:
        shift += 1
    units = (cells + (1 << shift) - 1) >> shift
    return 8 * shift + units, units << shift


@inline
def _allocate_tables(
    leaf_count: int,
    tables: IntArray,
    steps: IntArray,
    result_tables: IntArray,
    keeps_tables: bool,
    scratch: IntArray,
) -> int:
    """Assign offsets, reusing those of dead tables of the same size class. Return the total."""
    last_use, first_free, next_free = scratch[0], scratch[1], scratch[2]
    fill_prefix(last_use, len(tables), -1)
    fill_prefix(first_free, _SIZE_CLASS_COUNT, -1)
    for index in range(0 if keeps_tables else len(steps)):
        last_use[steps[index, LEFT]] = last_use[steps[index, RIGHT]] = index
    for index in range(len(result_tables)):
        last_use[max(result_tables[index], UNIT_TABLE)] = -1
    allocated_cell_count = 0
    for table in range(leaf_count):
        tables[table, OFFSET], allocated_cell_count = (
            allocated_cell_count,
            allocated_cell_count + tables[table, SIZE],
        )
    for index in range(len(steps)):
        out = steps[index, OUT]
        size_class, cells = _get_size_class(tables[out, SIZE])
        if first_free[size_class] >= 0:
            tables[out, OFFSET] = tables[first_free[size_class], OFFSET]
            first_free[size_class] = next_free[first_free[size_class]]
        else:
            tables[out, OFFSET], allocated_cell_count = (
                allocated_cell_count,
                allocated_cell_count + cells,
            )
        for side in range(LEFT, RIGHT + 1):
            table = steps[index, side]
            if table >= leaf_count and last_use[table] == index:
                size_class = _get_size_class(tables[table, SIZE])[0]
                next_free[table], first_free[size_class] = first_free[size_class], table
    return allocated_cell_count
