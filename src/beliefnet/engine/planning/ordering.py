"""Greedy elimination orders, by weighted fill-in with random perturbation.

Scores are kept up to date edge by edge, as in Kask, Gelfand, Otten and Dechter, "Pushing the power
of stochastic greedy ordering schemes for inference in graphical models" (2011).
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import (
    EMPTY_SLOT,
    RANDOM_MODULUS,
    advance_random,
    fill_prefix,
    find_slot,
    get_hash_capacity,
    uint,
)
from beliefnet.engine.ir.factors import FactorStructure
from beliefnet.engine.ir.query import KEPT, STRICT_PENALTY, SUMMED, QuerySpec
from beliefnet.engine.planning.cost_model import HASH_PROBE_SECONDS, estimate_ordering_seconds
from beliefnet.utils.typing import FloatArray, IntArray

_MAX_PROBES, _MAX_CACHED_EDGES, _UNCACHED_SLOWDOWN = 10**8, 2**17, 8
"""After about a second, or sooner on a graph that exceeds the CPU caches, ordering may stop."""
_INTRACTABLE_BITS = 44
"""It stops only on proof that the order has at least two to this power of cells."""

# The columns of `_Graph.nodes`. The sums are over the weights of the variable's neighbours.
(
    _WEIGHT,
    _WEIGHT_SUM,
    _SQUARE_SUM,
    _EDGE_WEIGHT,
    _BITS,
    _NEIGHBOR_BITS,
    _DEGREE,
    _FIRST_EDGE,
    _STATUS,
) = range(9)
_ELIMINATED, _SCORED, _STALE = range(3)
_EDGE_COUNT, _STALE_COUNT, _PROBE_COUNT = range(3)
_COMPLETE, _STOPPED, _OUT_OF_EDGES = range(3)


class EliminationOrder(NamedTuple):
    variables: IntArray
    cells: float
    """The sum of the cluster sizes."""
    max_cluster_width: int
    """The number of variables in the largest cluster."""
    is_complete: bool
    """False if ordering stopped early; the two fields above are then lower bounds."""
    search_seconds: float


class _Graph(NamedTuple):
    nodes: IntArray
    edges: IntArray
    """Linked lists of (neighbour, next)."""
    pairs: IntArray
    """A hash set of the edges."""
    stale: IntArray
    counters: IntArray


def find_greedy_order(
    structure: FactorStructure, spec: QuerySpec, attempt: int, max_cells: float
) -> EliminationOrder:
    """Order the variables, role by role. Each ``attempt`` uses a different scoring function."""
    edge_capacity, seconds = 4 * len(structure.scope), 0.0
    while True:
        variables, cells, max_cluster_width, probe_count, status = _eliminate_variables(
            structure, spec.roles, spec.max_penalty, attempt, max_cells, edge_capacity
        )
        slowdown = 1 if edge_capacity < _MAX_CACHED_EDGES else _UNCACHED_SLOWDOWN
        seconds += (
            estimate_ordering_seconds(structure) + probe_count * slowdown * HASH_PROBE_SECONDS
        )
        if status != _OUT_OF_EDGES:
            return EliminationOrder(
                variables, cells, max_cluster_width, status == _COMPLETE, seconds
            )
        edge_capacity *= 4


@kernel
def _eliminate_variables(
    structure: FactorStructure,
    roles: IntArray,
    max_penalty: float,
    attempt: int,
    max_cells: float,
    edge_capacity: int,
) -> tuple[IntArray, float, int, int, int]:
    """Return the order, its cells, its largest cluster, the number of probes and a status."""
    variable_count = len(structure.sizes)
    graph = _Graph(
        np.empty((variable_count, 9), np.int64),
        np.empty((2 * edge_capacity, 2), np.int64),
        np.empty(get_hash_capacity(edge_capacity), np.int64),
        np.empty(variable_count, np.int64),
        np.empty(3, np.int64),
    )
    order = np.empty(variable_count, np.int64)
    cluster = np.empty(variable_count, np.int64)
    scratch = np.empty((2, variable_count), np.int64)
    scores = np.empty(variable_count, np.float64)
    winners = np.empty(2 * variable_count, np.int64)
    active_count = _initialize_graph(structure, graph, attempt, scores, winners)
    status, cells, max_cluster_width = _COMPLETE, 0.0, 0
    for factor in range(len(structure.scope_start) - 1):
        scope = structure.scope[structure.scope_start[factor] : structure.scope_start[factor + 1]]
        if not _connect_clique(graph, scope, len(scope)):
            status, active_count = _OUT_OF_EDGES, 0
    random_state = advance_random(advance_random(1 + attempt))
    max_probes = graph.counters[_PROBE_COUNT] + _MAX_PROBES // (
        1 if edge_capacity < _MAX_CACHED_EDGES else _UNCACHED_SLOWDOWN
    )
    for position in range(active_count):
        if graph.counters[_PROBE_COUNT] > max_probes:
            if cells > 2.0**_INTRACTABLE_BITS or _has_wide_core(graph, cluster, scratch):
                cells, status = max(cells, 2.0**_INTRACTABLE_BITS), _STOPPED
                break
            max_probes += max_probes // 2
        random_state = _update_scores(
            graph, roles, max_penalty, attempt, random_state, scores, winners
        )
        variable = order[position] = winners[1]
        degree = _list_neighbors(graph, variable, cluster)
        size = float(structure.sizes[variable])
        for index in range(degree):
            size *= float(structure.sizes[cluster[index]])
        cells, max_cluster_width = cells + size, max(max_cluster_width, degree + 1)
        if cells > max_cells:
            status = _STOPPED
            break
        if _get_fill_weight(graph.nodes, variable) and not _connect_clique(graph, cluster, degree):
            status = _OUT_OF_EDGES
            break
        _remove_variable(graph, variable, cluster, degree)
        _set_score(scores, winners, variable, math.inf)
    return order[:active_count], cells, max_cluster_width, graph.counters[_PROBE_COUNT], status


@inline
def _initialize_graph(
    structure: FactorStructure, graph: _Graph, attempt: int, scores: FloatArray, winners: IntArray
) -> int:
    """Create a graph without edges. Return the number of variables that are in some factor."""
    variable_count = len(scores)
    fill_prefix(graph.pairs, len(graph.pairs), EMPTY_SLOT)
    fill_prefix(graph.counters, 3, 0)
    for variable in range(variable_count):
        graph.nodes[variable, _STATUS] = _ELIMINATED
        scores[variable], winners[variable_count + variable] = math.inf, variable
    for node in range(variable_count - 1, 0, -1):
        winners[node] = winners[2 * node]
    for axis in range(len(structure.scope)):
        variable = structure.scope[axis]
        fields = graph.nodes[variable]
        if fields[_STATUS] == _ELIMINATED:
            size = structure.sizes[variable]
            fill_prefix(fields, 9, 0)
            bits = int(16 * math.log2(size))
            fields[_BITS], fields[_FIRST_EDGE], fields[_STATUS] = bits, -1, _SCORED
            fields[_WEIGHT] = min(size, 1000) if attempt % 2 == 0 else 1 + bits
            _mark_stale(graph, variable)
    return int(graph.counters[_STALE_COUNT])


@inline
def _mark_stale(graph: _Graph, variable: int) -> None:
    if graph.nodes[uint(variable), _STATUS] == _SCORED:
        graph.nodes[uint(variable), _STATUS] = _STALE
        graph.stale[uint(graph.counters[_STALE_COUNT])] = variable
        graph.counters[_STALE_COUNT] += 1


@inline
def _get_fill_weight(nodes: IntArray, variable: int) -> int:
    """Return the weight of the missing edges among the variable's neighbours."""
    fields = nodes[uint(variable)]
    return int(
        (fields[_WEIGHT_SUM] * fields[_WEIGHT_SUM] - fields[_SQUARE_SUM]) // 2
        - fields[_EDGE_WEIGHT]
    )


@inline
def _update_scores(
    graph: _Graph,
    roles: IntArray,
    max_penalty: float,
    attempt: int,
    random_state: int,
    scores: FloatArray,
    winners: IntArray,
) -> int:
    noise = 0.0 if attempt < 3 else (0.05, 0.3, 1.0, 0.15, 0.6)[attempt % 5]
    for index in range(graph.counters[_STALE_COUNT]):
        variable = graph.stale[index]
        fields = graph.nodes[uint(variable)]
        if fields[_STATUS] == _ELIMINATED:
            continue
        fields[_STATUS] = _SCORED
        fill_weight, bits = (
            _get_fill_weight(graph.nodes, variable),
            fields[_BITS] + fields[_NEIGHBOR_BITS],
        )
        # Every third attempt scores by cluster size, which suits very unequal cardinalities.
        score = 1.0 + bits if attempt % 3 == 2 and fill_weight else fill_weight + 1e-4 * (1 + bits)
        if noise:
            random_state = advance_random(random_state)
            score *= 1 + noise * random_state / RANDOM_MODULUS
        if roles[variable] != SUMMED:
            score = (score + 1) * (
                STRICT_PENALTY * STRICT_PENALTY if roles[variable] == KEPT else max_penalty
            )
        _set_score(scores, winners, variable, score)
    graph.counters[_STALE_COUNT] = 0
    return random_state


@inline
def _set_score(scores: FloatArray, winners: IntArray, variable: int, score: float) -> None:
    """Update the tournament tree, whose root ``winners[1]`` has the lowest score."""
    scores[uint(variable)] = score
    node, best = len(scores) + variable, variable
    while node > 1:
        opponent = winners[uint(node ^ 1)]
        if scores[uint(opponent)] < score:
            best, score = opponent, scores[uint(opponent)]
        node >>= 1
        if best != variable and winners[uint(node)] == best:
            break
        winners[uint(node)] = best


@inline
def _list_neighbors(graph: _Graph, variable: int, out: IntArray) -> int:
    degree, edge = 0, graph.nodes[uint(variable), _FIRST_EDGE]
    while edge >= 0:
        out[uint(degree)] = graph.edges[uint(edge), 0]
        degree += graph.nodes[uint(out[uint(degree)]), _STATUS] != _ELIMINATED
        edge = graph.edges[uint(edge), 1]
    return degree


@inline
def _has_wide_core(graph: _Graph, neighbors: IntArray, scratch: IntArray) -> bool:
    """Return whether some subgraph has an intractable cluster, whichever variable goes first."""
    excess, stack, stack_size, core_size = scratch[0], scratch[1], 0, 0
    for variable in range(len(excess)):
        fields = graph.nodes[variable]
        excess[variable] = fields[_BITS] + fields[_NEIGHBOR_BITS] - 16 * _INTRACTABLE_BITS
        if fields[_STATUS] != _ELIMINATED:
            stack[stack_size], core_size = variable, core_size + 1
            stack_size += excess[variable] < 0
    while stack_size:
        variable, stack_size, core_size = stack[stack_size - 1], stack_size - 1, core_size - 1
        for index in range(_list_neighbors(graph, variable, neighbors)):
            neighbor, bits = neighbors[index], graph.nodes[variable, _BITS]
            if 0 <= excess[neighbor] < bits:
                stack[stack_size], stack_size = neighbor, stack_size + 1
            excess[neighbor] -= bits
    return core_size > 0


@inline
def _find_edge(graph: _Graph, first_node: int, second_node: int) -> tuple[int, int]:
    key = min(first_node, second_node) * len(graph.stale) + max(first_node, second_node)
    graph.counters[_PROBE_COUNT] += 1
    return key, find_slot(graph.pairs, len(graph.pairs), key)


@inline
def _connect_clique(graph: _Graph, members: IntArray, member_count: int) -> bool:
    """Connect the members pairwise. Return False if the edge capacity is exceeded."""
    for first in range(member_count):
        for second in range(first):
            key, slot = _find_edge(graph, members[first], members[second])
            if graph.pairs[slot] == EMPTY_SLOT:
                if graph.counters[_EDGE_COUNT] == len(graph.edges):
                    return False
                _add_edge(graph, members[first], members[second])
                graph.pairs[slot] = key
    return True


@inline
def _add_edge(graph: _Graph, first_node: int, second_node: int) -> None:
    nodes, edges = graph.nodes, graph.edges
    # Scanning the shorter list keeps the time linear for a hub with many children.
    if nodes[first_node, _DEGREE] > nodes[second_node, _DEGREE]:
        first_node, second_node = second_node, first_node
    shared_weight, previous, edge = 0, -1, nodes[first_node, _FIRST_EDGE]
    while edge >= 0:
        neighbor, next_edge = edges[uint(edge), 0], edges[uint(edge), 1]
        if nodes[uint(neighbor), _STATUS] != _ELIMINATED:
            previous = edge
            if graph.pairs[uint(_find_edge(graph, neighbor, second_node)[1])] != EMPTY_SLOT:
                nodes[uint(neighbor), _EDGE_WEIGHT] += (
                    nodes[first_node, _WEIGHT] * nodes[second_node, _WEIGHT]
                )
                shared_weight += nodes[uint(neighbor), _WEIGHT]
                _mark_stale(graph, neighbor)
        elif previous >= 0:
            edges[uint(previous), 1] = next_edge
        edge = next_edge
    for _ in range(2):
        edge = graph.counters[_EDGE_COUNT]
        graph.counters[_EDGE_COUNT] += 1
        edges[edge, 0], edges[edge, 1], nodes[first_node, _FIRST_EDGE] = (
            second_node,
            nodes[first_node, _FIRST_EDGE],
            edge,
        )
        _update_neighbor_sums(nodes, first_node, second_node, shared_weight, 1)
        first_node, second_node = second_node, first_node


@inline
def _update_neighbor_sums(
    nodes: IntArray, variable: int, neighbor: int, shared_weight: int, sign: int
) -> None:
    """Add or remove a neighbour; their common neighbours have the weight ``shared_weight``."""
    fields, weight = nodes[uint(variable)], nodes[uint(neighbor), _WEIGHT]
    fields[_WEIGHT_SUM] += sign * weight
    fields[_SQUARE_SUM] += sign * weight * weight
    fields[_EDGE_WEIGHT] += sign * weight * shared_weight
    fields[_NEIGHBOR_BITS] += sign * nodes[uint(neighbor), _BITS]
    fields[_DEGREE] += sign


@inline
def _remove_variable(graph: _Graph, variable: int, cluster: IntArray, degree: int) -> None:
    """Remove a variable whose neighbours form a clique."""
    graph.nodes[variable, _STATUS] = _ELIMINATED
    for index in range(degree):
        shared_weight = graph.nodes[variable, _WEIGHT_SUM] - graph.nodes[cluster[index], _WEIGHT]
        _update_neighbor_sums(graph.nodes, cluster[index], variable, shared_weight, -1)
        _mark_stale(graph, cluster[index])
