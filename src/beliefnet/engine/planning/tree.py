"""The binary tree along which factors are contracted, built from an order by bucket elimination.

See Dechter, "Bucket elimination: a unifying framework for reasoning" (1999).
"""

from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import fill_prefix, uint
from beliefnet.engine.ir.factors import FactorStructure
from beliefnet.engine.ir.program import UNIT_TABLE
from beliefnet.engine.ir.query import EMPTY_INDICES, KEPT, QuerySpec
from beliefnet.engine.planning.cost_model import estimate_step_seconds
from beliefnet.engine.planning.ordering import EliminationOrder
from beliefnet.utils.typing import FloatArray, IntArray

CELLS, CLUSTER_CELLS, SECONDS = range(3)
"""The columns of ``ContractionTree.costs``."""

_ANY_ROLE = -1
_MAX_PARTNER_COUNT = 6
_EXTRA_AXIS_COUNT = 4  # lets annealing pass through wider trees


class ContractionTree(NamedTuple):
    """Tables: first the factors, then the contractions. The last is the root."""

    children: IntArray
    """Two for each table; -1 for a factor."""
    axis_counts: IntArray
    axes: IntArray
    """Table ``t`` is over ``axes[t, :axis_counts[t]]``, in no particular order."""
    costs: FloatArray
    """For each table: its ``CELLS``, and the ``CLUSTER_CELLS`` and ``SECONDS`` of its step."""

    @property
    def seconds(self) -> float:
        """The time of a forward pass."""
        return float(self.costs[:, SECONDS].sum())

    @property
    def product_count(self) -> float:
        """The number of products in a forward pass."""
        return float(self.costs[:, CLUSTER_CELLS].sum())


class _TreeBuilderState(NamedTuple):
    sizes: IntArray
    roles: IntArray
    holder_counts: IntArray
    """For each variable, the number of unjoined tables that have it."""
    marks: IntArray
    allows_blas: bool


class TreeOutline(NamedTuple):
    """The shape of a tree that was built for similar factors, as a list of buckets."""

    factor_buckets: IntArray
    """For each factor, its bucket."""
    parent_buckets: IntArray
    """For each bucket, the later bucket that receives its result. The last has none."""
    width: int


def build_tree_from_order(
    structure: FactorStructure, spec: QuerySpec, order: EliminationOrder
) -> ContractionTree:
    """Build the tree in which each table joins the bucket of its first variable in ``order``."""
    return _build_tree(
        structure,
        spec,
        order.variables,
        TreeOutline(EMPTY_INDICES, EMPTY_INDICES, order.max_cluster_width),
    )


def build_tree_from_outline(
    structure: FactorStructure, spec: QuerySpec, outline: TreeOutline
) -> ContractionTree:
    """Build the tree that follows ``outline``. The query must not both sum and maximize."""
    return _build_tree(structure, spec, EMPTY_INDICES, outline)


def _build_tree(
    structure: FactorStructure, spec: QuerySpec, order: IntArray, outline: TreeOutline
) -> ContractionTree:
    factor_buckets, parent_buckets, width = outline
    width += _EXTRA_AXIS_COUNT + len(spec.kept_variables)
    allows_blas = not spec.has_maximized
    return ContractionTree(
        *_eliminate_buckets(
            structure, spec.roles, allows_blas, order, factor_buckets, parent_buckets, width
        )
    )


@kernel
def _eliminate_buckets(
    structure: FactorStructure,
    roles: IntArray,
    allows_blas: bool,
    order: IntArray,
    factor_buckets: IntArray,
    parent_buckets: IntArray,
    width: int,
) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    sizes, leaf_count, last_bucket = (
        structure.sizes,
        len(structure.owners),
        len(order) + len(parent_buckets),
    )
    max_table_count = 2 * leaf_count + last_bucket
    tree = ContractionTree(
        np.empty((max_table_count, 2), np.int64),
        np.empty(max_table_count, np.int64),
        np.empty((max_table_count, width), np.int64),
        np.empty((max_table_count, 3), np.float64),
    )
    scratch = np.empty((6, max(max_table_count, len(sizes))), np.int64)
    ranks, first_tables, next_tables, bucket = scratch[0], scratch[1], scratch[2], scratch[3]
    state = _TreeBuilderState(sizes, roles, scratch[4], scratch[5], allows_blas)
    fill_prefix(state.holder_counts, len(sizes), 0)
    fill_prefix(state.marks, len(sizes), 0)
    fill_prefix(first_tables, last_bucket + 1, -1)
    for rank in range(len(order)):
        ranks[order[rank]] = last_bucket if roles[order[rank]] == KEPT else rank
    for table in range(leaf_count):
        _copy_leaf(structure, tree, table, state.holder_counts)
        if table != UNIT_TABLE:
            target_bucket = (
                factor_buckets[table]
                if len(factor_buckets)
                else _find_first_rank(tree, table, ranks, last_bucket)
            )
            next_tables[table], first_tables[target_bucket] = first_tables[target_bucket], table
    table_count = leaf_count
    for rank in range(last_bucket + 1):
        bucket_size, table = 0, first_tables[rank]
        while table >= 0:
            bucket[bucket_size], bucket_size, table = table, bucket_size + 1, next_tables[table]
        while bucket_size < 2 and (
            rank == last_bucket or (bucket_size and _has_private_variable(tree, bucket[0], state))
        ):
            bucket[bucket_size], bucket_size = UNIT_TABLE, bucket_size + 1
        if bucket_size:
            role = roles[order[rank]] if rank < len(order) else _ANY_ROLE
            table_count = _contract_bucket(tree, state, role, bucket, bucket_size, table_count)
            table = bucket[0]
            target_bucket = (
                parent_buckets[rank]
                if rank < len(parent_buckets)
                else _find_first_rank(tree, table, ranks, last_bucket)
            )
            if rank < last_bucket:
                next_tables[table], first_tables[target_bucket] = first_tables[target_bucket], table
    return (
        tree.children[:table_count],
        tree.axis_counts[:table_count],
        tree.axes[:table_count],
        tree.costs[:table_count],
    )


@inline
def _copy_leaf(
    structure: FactorStructure, tree: ContractionTree, table: int, holder_counts: IntArray
) -> None:
    start, cells = structure.scope_start[table], 1.0
    tree.children[table, 0] = tree.children[table, 1] = -1
    tree.axis_counts[table] = structure.scope_start[table + 1] - start
    for axis in range(tree.axis_counts[table]):
        variable = tree.axes[table, axis] = structure.scope[start + axis]
        holder_counts[variable] += 1
        cells *= structure.sizes[variable]
    tree.costs[table, CELLS], tree.costs[table, CLUSTER_CELLS], tree.costs[table, SECONDS] = (
        cells,
        0,
        0,
    )


@inline
def _find_first_rank(tree: ContractionTree, table: int, ranks: IntArray, rank: int) -> int:
    for axis in range(tree.axis_counts[table]):
        rank = min(rank, ranks[tree.axes[table, axis]])
    return rank


@inline
def _has_private_variable(tree: ContractionTree, table: int, state: _TreeBuilderState) -> bool:
    """Return whether the table has a variable to eliminate that no other table has."""
    result = False
    for axis in range(tree.axis_counts[table]):
        variable = tree.axes[table, axis]
        result |= state.holder_counts[variable] == 1 and state.roles[variable] != KEPT
    return result


@inline
def _contract_bucket(
    tree: ContractionTree,
    state: _TreeBuilderState,
    role: int,
    bucket: IntArray,
    bucket_size: int,
    table_count: int,
) -> int:
    """Join the smallest table with the partner of the smallest cluster, until one is left."""
    costs, gap = tree.costs, bucket_size
    while gap > 1:
        gap = (gap + 1) // 3
        _run_sort_pass(costs, bucket, 0, bucket_size, gap)
    while bucket_size > 1:
        bucket_size -= 1
        smallest_table, partner, min_cluster_cells = bucket[bucket_size], bucket_size - 1, np.inf
        window_start = max(0, bucket_size - _MAX_PARTNER_COUNT)
        add_marks(tree, smallest_table, state.marks, 1)
        for index in range(bucket_size - 1, window_start - 1, -1):
            cluster_cells = costs[smallest_table, CELLS] * _count_unmarked_cells(
                tree, bucket[index], state
            )
            if cluster_cells < min_cluster_cells:
                partner, min_cluster_cells = index, cluster_cells
        _join_tables(tree, state, role, smallest_table, bucket[partner], table_count)
        input_cells = costs[smallest_table, CELLS] + costs[bucket[partner], CELLS]
        costs[table_count, CLUSTER_CELLS] = min_cluster_cells
        costs[table_count, SECONDS] = estimate_step_seconds(
            min_cluster_cells, costs[table_count, CELLS], input_cells, state.allows_blas
        )
        bucket[partner], table_count = table_count, table_count + 1
        _run_sort_pass(costs, bucket, window_start, bucket_size, 1)
    return table_count


@inline
def _run_sort_pass(costs: FloatArray, bucket: IntArray, start: int, stop: int, gap: int) -> None:
    """Run one pass of Shell's sort, largest table first."""
    for index in range(start + gap, stop):
        table = bucket[index]
        while index - gap >= start and costs[bucket[index - gap], CELLS] < costs[table, CELLS]:
            bucket[index], index = bucket[index - gap], index - gap
        bucket[index] = table


@inline
def add_marks(tree: ContractionTree, table: int, marks: IntArray, delta: int) -> None:
    """Add ``delta`` to the mark of each of the table's variables."""
    for axis in range(tree.axis_counts[uint(table)]):
        marks[uint(tree.axes[uint(table), axis])] += delta


@inline
def _count_unmarked_cells(tree: ContractionTree, table: int, state: _TreeBuilderState) -> float:
    cells = 1.0
    for axis in range(tree.axis_counts[uint(table)]):
        variable = uint(tree.axes[uint(table), axis])
        cells *= 1 if state.marks[variable] else state.sizes[variable]
    return cells


@inline
def _join_tables(
    tree: ContractionTree, state: _TreeBuilderState, role: int, marked: int, other: int, out: int
) -> None:
    """Create ``out`` without the variables of ``role`` that no other table has; clear marks."""
    sizes, roles, holder_counts, marks, _ = state
    add_marks(tree, other, marks, 1)
    axis_count, cells = 0, 1.0
    tree.children[out, 0], tree.children[out, 1] = other, marked
    for side in range(2):
        table = tree.children[out, side]
        for axis in range(tree.axis_counts[table]):
            variable = tree.axes[table, axis]
            if marks[variable]:
                holder_counts[variable] -= marks[variable] - 1
                marks[variable] = 0
                is_eliminable = roles[variable] == role or (
                    role == _ANY_ROLE and roles[variable] != KEPT
                )
                if holder_counts[variable] > 1 or not is_eliminable:
                    tree.axes[out, axis_count], axis_count = variable, axis_count + 1
                    cells *= sizes[variable]
    tree.axis_counts[out], tree.costs[out, CELLS] = axis_count, cells
