"""Unrolls a program's forward steps over their non-zero entries into an arithmetic circuit.

An entry of a table is a coefficient times a node, so constants are folded as the steps are joined,
and equal sums share one node. See Chavira and Darwiche, "Compiling Bayesian networks using variable
elimination" (2007).
"""

from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import (
    EMPTY_SLOT,
    fill_prefix,
    find_slot,
    get_hash_capacity,
    hash_key,
    sint,
    uint,
)
from beliefnet.engine.ir.circuit import (
    END_TERM,
    FIRST_TERM,
    FORM,
    LINEAR,
    MAXIMUM,
    ONE,
    SUM,
    Circuit,
    NodeIndices,
)
from beliefnet.engine.ir.program import (
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    OFFSET,
    OUT,
    RIGHT,
    SEMIRING,
    SIZE,
    Program,
)
from beliefnet.engine.ir.semiring import MAX_PRODUCT
from beliefnet.utils.typing import FloatArray, IntArray

_MIN_COEFFICIENT, _MAX_COEFFICIENT = 1e-100, 1e100
_KEY_BITS = 62
_TERM_COUNT, _NODE_COUNT, _ENTRY_COUNT = range(3)


class _SparseTables(NamedTuple):
    """The non-zero entries of all tables. A key packs the states of a table's axes in bits."""

    entry_ranges: IntArray
    keys: IntArray
    coefficients: FloatArray
    nodes: IntArray


class _CircuitBuilder(NamedTuple):
    circuit: Circuit
    counts: IntArray
    """The numbers of terms, nodes and entries."""
    digests: IntArray
    digest_nodes: IntArray
    """A hash table of the nodes, by their terms."""
    latest_terms: IntArray
    """For each node, the last term of which it was the first operand."""


def unroll_program(
    program: Program, values: FloatArray, input_nodes: IntArray, input_count: int, max_products: int
) -> tuple[Circuit, int, float] | None:
    """Return the circuit, its root and the root's coefficient.

    ``input_nodes`` has a node for each of the leaves' ``values``, or ``ONE`` for a constant. The
    result is None if there are more than ``max_products`` products, or a coefficient is extreme.
    """
    nodes, operands, coefficients, root, scale = _unroll_steps(
        program, values, input_nodes, input_count, max_products
    )
    circuit = Circuit(nodes.copy(), operands.copy(), coefficients.copy())
    return (circuit, root, scale) if scale else None


@kernel
def _unroll_steps(
    program: Program, values: FloatArray, input_nodes: IntArray, input_count: int, max_products: int
) -> tuple[NodeIndices, NodeIndices, FloatArray, int, float]:
    entry_capacity = max_products + len(values)
    sparse = _SparseTables(
        np.empty((len(program.tables), 2), np.int64),
        np.empty(entry_capacity, np.int64),
        np.empty(entry_capacity, np.float64),
        np.empty(entry_capacity, np.int64),
    )
    circuit = Circuit(
        np.empty((input_count + max_products, 3), np.uint32),
        np.empty((max_products, 2), np.uint32),
        np.empty(max_products, np.float64),
    )
    builder = _CircuitBuilder(
        circuit,
        np.empty(3, np.int64),
        np.empty(get_hash_capacity(max_products), np.int64),
        np.empty(get_hash_capacity(max_products), np.int64),
        np.empty(input_count + max_products, np.int64),
    )
    shifts = np.empty((2, len(program.sizes)), np.int64)
    scratch = np.empty((7, get_hash_capacity(entry_capacity)), np.int64)
    fill_prefix(builder.digests, len(builder.digests), EMPTY_SLOT)
    fill_prefix(builder.latest_terms, input_count, -1)
    builder.counts[_TERM_COUNT], builder.counts[_NODE_COUNT] = 0, input_count
    builder.counts[_ENTRY_COUNT] = _read_leaves(program, values, input_nodes, sparse, shifts[0])
    root, scale, out = ONE, 0.0, 0
    for index in range(program.forward_step_count):
        out = program.steps[index, OUT]
        if max_products >= 0:
            max_products = _join_tables(
                program, program.steps[index], sparse, builder, max_products, shifts, scratch
            )
    node_count = term_count = 0
    if max_products >= 0 and sparse.entry_ranges[out, 1] > sparse.entry_ranges[out, 0]:
        root, scale = (
            sparse.nodes[sparse.entry_ranges[out, 0]],
            sparse.coefficients[sparse.entry_ranges[out, 0]],
        )
        root, node_count, term_count = _drop_unused_nodes(
            circuit, input_count, root, builder.latest_terms
        )
    return (
        circuit.nodes[:node_count],
        circuit.operands[:term_count],
        circuit.coefficients[:term_count],
        root,
        scale,
    )


@inline
def _read_leaves(
    program: Program,
    values: FloatArray,
    input_nodes: IntArray,
    sparse: _SparseTables,
    bits: IntArray,
) -> int:
    for variable in range(len(bits)):
        bits[variable] = 0
        while 1 << bits[variable] < program.sizes[variable]:
            bits[variable] += 1
    entry_count = 0
    for leaf in range(program.leaf_count):
        table, key = program.tables[leaf], 0
        sparse.entry_ranges[leaf, 0] = entry_count
        for cell in range(table[OFFSET], table[OFFSET] + table[SIZE]):
            value = values[cell] if input_nodes[cell] == ONE else 1.0
            sparse.keys[entry_count], sparse.coefficients[entry_count] = key, value
            sparse.nodes[entry_count], entry_count = input_nodes[cell], entry_count + (value > 0)
            shift = 0
            for axis in range(table[END_AXIS] - 1, table[FIRST_AXIS] - 1, -1):
                variable = program.axes[axis]
                state = (key >> shift) & ((1 << bits[variable]) - 1)
                if state + 1 < program.sizes[variable]:
                    key += 1 << shift
                    break
                key, shift = key - (state << shift), shift + bits[variable]
        sparse.entry_ranges[leaf, 1] = entry_count
    return entry_count


@inline
def _widen_keys(
    program: Program,
    table: int,
    sparse: _SparseTables,
    bits: IntArray,
    shifts: IntArray,
    used_bits: int,
    keys: IntArray,
) -> tuple[int, int]:
    """Repack a table's keys in a step's layout. Return the bits in use and the table's mask."""
    first, entry_count = (
        sparse.entry_ranges[table, 0],
        sparse.entry_ranges[table, 1] - sparse.entry_ranges[table, 0],
    )
    fill_prefix(keys, entry_count, 0)
    source_shift = mask = 0
    fields = program.tables[table]
    for axis in range(fields[END_AXIS] - 1, fields[FIRST_AXIS] - 1, -1):
        variable = program.axes[axis]
        if shifts[variable] < 0:
            shifts[variable], used_bits = used_bits, used_bits + bits[variable]
        field_mask, shift = (1 << bits[variable]) - 1, min(shifts[variable], _KEY_BITS)
        for entry in range(entry_count):
            keys[entry] |= (
                (sparse.keys[uint(first + entry)] >> source_shift) & field_mask
            ) << shift
        source_shift, mask = source_shift + bits[variable], mask | field_mask << shift
    return used_bits, mask


@inline
def _join_tables(
    program: Program,
    step: IntArray,
    sparse: _SparseTables,
    builder: _CircuitBuilder,
    max_products: int,
    layout: IntArray,
    scratch: IntArray,
) -> int:
    """Compute the step's table by a hash join. Return the remaining product budget, or -1."""
    keys, heads, links, pairs = scratch[0], scratch[1], scratch[2], scratch[3]
    left_keys, right_keys, pair_links = scratch[4], scratch[5], scratch[6]
    bits, shifts, out, left, right = layout[0], layout[1], step[OUT], step[LEFT], step[RIGHT]
    for side in range(3):
        fields = program.tables[step[side]]
        for axis in range(fields[FIRST_AXIS], fields[END_AXIS]):
            shifts[program.axes[axis]] = -1
    start = sparse.entry_ranges[out, 0] = sparse.entry_ranges[out, 1] = builder.counts[_ENTRY_COUNT]
    used_bits, out_mask = _widen_keys(program, out, sparse, bits, shifts, 0, keys)
    used_bits, left_mask = _widen_keys(program, left, sparse, bits, shifts, used_bits, left_keys)
    used_bits, right_mask = _widen_keys(program, right, sparse, bits, shifts, used_bits, right_keys)
    if used_bits > _KEY_BITS:
        return -1
    shared_mask, right_count = (
        left_mask & right_mask,
        sparse.entry_ranges[right, 1] - sparse.entry_ranges[right, 0],
    )
    capacity = get_hash_capacity(right_count)
    fill_prefix(keys, capacity, EMPTY_SLOT)
    for entry in range(right_count - 1, -1, -1):
        _push_item(keys, heads, capacity, right_keys[entry] & shared_mask, links, entry)
    pair_count = 0
    for entry in range(sparse.entry_ranges[left, 1] - sparse.entry_ranges[left, 0]):
        slot = find_slot(keys, capacity, left_keys[entry] & shared_mask)
        match = -1 if keys[slot] == EMPTY_SLOT else heads[slot]
        while match >= 0:
            if pair_count == max_products:
                return -1
            pairs[pair_count], pair_count, match = entry << 31 | match, pair_count + 1, links[match]
    capacity = get_hash_capacity(min(pair_count, program.tables[out, SIZE]))
    fill_prefix(keys, capacity, EMPTY_SLOT)
    for pair in range(pair_count - 1, -1, -1):
        key = (left_keys[pairs[pair] >> 31] | right_keys[pairs[pair] & 0x7FFFFFFF]) & out_mask
        links[pair] = _push_item(keys, heads, capacity, key, pair_links, pair)
    end = start
    for pair in range(pair_count):
        if heads[links[pair]] == pair:
            sparse.keys[end] = keys[links[pair]]
            if not _reduce_products(sparse, step, pairs, pair_links, pair, builder, end):
                return -1
            end += 1
    sparse.entry_ranges[out, 1] = builder.counts[_ENTRY_COUNT] = end
    return max_products - pair_count


@inline
def _push_item(
    keys: IntArray, heads: IntArray, capacity: int, key: int, links: IntArray, item: int
) -> int:
    """Prepend an item to its key's list, and return the key's slot."""
    slot = find_slot(keys, capacity, key)
    links[item] = -1 if keys[slot] == EMPTY_SLOT else heads[slot]
    keys[slot], heads[slot] = key, item
    return slot


@inline
def _reduce_products(
    sparse: _SparseTables,
    step: IntArray,
    pairs: IntArray,
    links: IntArray,
    pair: int,
    builder: _CircuitBuilder,
    entry: int,
) -> bool:
    """Create an entry from a list of entry pairs. Return False if a coefficient is extreme."""
    _, operands, coefficients = builder.circuit
    first = end = builder.counts[_TERM_COUNT]
    is_maximum = step[SEMIRING] == MAX_PRODUCT
    while pair >= 0:
        left_entry = sparse.entry_ranges[step[LEFT], 0] + (pairs[pair] >> 31)
        right_entry = sparse.entry_ranges[step[RIGHT], 0] + (pairs[pair] & 0x7FFFFFFF)
        high, low = (
            max(sparse.nodes[left_entry], sparse.nodes[right_entry]),
            min(sparse.nodes[left_entry], sparse.nodes[right_entry]),
        )
        coefficient = sparse.coefficients[left_entry] * sparse.coefficients[right_entry]
        if not _MIN_COEFFICIENT < coefficient < _MAX_COEFFICIENT:
            return False
        similar_term = builder.latest_terms[high]
        if (
            first <= similar_term < end
            and operands[similar_term, 0] == high
            and operands[similar_term, 1] == low
        ):
            previous = coefficients[similar_term]
            coefficients[similar_term] = (
                max(previous, coefficient) if is_maximum else previous + coefficient
            )
        else:
            operands[end, 0], operands[end, 1], coefficients[end] = high, low, coefficient
            builder.latest_terms[high], end = end, end + 1
        pair = links[pair]
    sparse.coefficients[entry] = 1.0
    if end == first + 1:
        sparse.coefficients[entry], coefficients[first] = coefficients[first], 1.0
    is_identity = end == first + 1 and operands[first, 1] == ONE
    sparse.nodes[entry] = (
        sint(operands[first, 0]) if is_identity else _intern_node(builder, first, end, is_maximum)
    )
    return True


@inline
def _intern_node(builder: _CircuitBuilder, first: int, end: int, is_maximum: bool) -> int:
    """Return the node with these terms, creating it unless an equal one exists."""
    nodes, operands, coefficients = builder.circuit
    digest, is_linear = 0, True
    for term in range(first, end):
        digest = hash_key(digest + (sint(operands[term, 0]) << 24) + sint(operands[term, 1]))
        digest = hash_key(digest + int(min(coefficients[term], 2.0) * 2.0**50))
        is_linear &= operands[term, 1] == ONE
    form = MAXIMUM if is_maximum else LINEAR if is_linear else SUM
    slot = find_slot(builder.digests, len(builder.digests), digest)
    if builder.digests[slot] != EMPTY_SLOT:
        node = builder.digest_nodes[slot]
        offset = sint(nodes[node, FIRST_TERM]) - first
        is_equal = sint(nodes[node, END_TERM]) == end + offset and nodes[node, FORM] == form
        for term in range(first, end if is_equal else first):
            is_equal &= coefficients[term] == coefficients[term + offset]
            for side in range(2):
                is_equal &= operands[term, side] == operands[term + offset, side]
        if is_equal:
            return int(node)
    node = builder.counts[_NODE_COUNT]
    nodes[node, FIRST_TERM], nodes[node, END_TERM], nodes[node, FORM] = first, end, form
    builder.digests[slot], builder.digest_nodes[slot], builder.latest_terms[node] = digest, node, -1
    builder.counts[_TERM_COUNT], builder.counts[_NODE_COUNT] = end, node + 1
    return int(node)


@inline
def _drop_unused_nodes(
    circuit: Circuit, input_count: int, root: int, new_indices: IntArray
) -> tuple[int, int, int]:
    """Keep the root's descendants. Return its new index, and the numbers of nodes and terms."""
    nodes, operands, coefficients = circuit
    fill_prefix(new_indices, root, 0)
    new_indices[root] = 1
    for node in range(root, input_count - 1, -1):
        if new_indices[node]:
            for term in range(nodes[node, FIRST_TERM], nodes[node, END_TERM]):
                new_indices[operands[term, 0]] = new_indices[operands[term, 1]] = 1
    for node in range(input_count):
        new_indices[node], nodes[node, FIRST_TERM], nodes[node, END_TERM] = node, 0, 0
    node_count, term_count = input_count, 0
    for node in range(input_count, root + 1):
        if new_indices[node]:
            first = term_count
            for term in range(nodes[node, FIRST_TERM], nodes[node, END_TERM]):
                for side in range(2):
                    operands[term_count, side] = new_indices[operands[term, side]]
                coefficients[term_count], term_count = coefficients[term], term_count + 1
            nodes[node_count, FIRST_TERM], nodes[node_count, END_TERM] = first, term_count
            nodes[node_count, FORM], new_indices[node], node_count = (
                nodes[node, FORM],
                node_count,
                node_count + 1,
            )
    return int(new_indices[root]), node_count, term_count
