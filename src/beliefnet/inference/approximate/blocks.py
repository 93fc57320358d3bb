"""Blocks of variables on which exact inference is cheap once all other variables are clamped."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from beliefnet.engine import Factors, FactorStructure, QuerySpec, find_greedy_order
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

_SMALL_MODEL_CELLS, _MAX_BLOCK_CELLS = 2**12, 2**18


def create_clamping_weights(factors: Factors, is_free: BoolArray, states: IntArray) -> FloatArray:
    """Return state weights that clamp each variable to its entry of ``states``, unless free."""
    weights = np.repeat(is_free, factors.sizes).astype(float)
    weights[factors.state_start[:-1] + states] = 1
    return weights


def iterate_blocks(
    factors: Factors, memory: float, rng: np.random.Generator
) -> Iterator[BoolArray]:
    """Yield masks that cover the variables, each grown from a random variable to a cell limit."""
    # Updating a block reads all the factors anyway, so its tables may be as large as they are.
    max_cells = max(
        min(memory / 128, _MAX_BLOCK_CELLS), 2 * (len(factors.values) - _SMALL_MODEL_CELLS)
    )
    flat_scope = factors.scope.tolist()
    scopes = [flat_scope[start:end] for start, end in pairwise(factors.scope_start.tolist())]
    factors_by_variable: list[list[int]] = [[] for _ in factors.sizes]
    for factor, scope in enumerate(scopes):
        for variable in scope:
            factors_by_variable[variable].append(factor)
    spec = QuerySpec.from_targets(len(factors.sizes))

    def is_tractable(block: BoolArray) -> bool:
        axis_mask = block[factors.scope]
        starts = np.append(0, axis_mask.cumsum())[factors.scope_start]
        structure = FactorStructure(factors.sizes, starts, factors.scope[axis_mask], factors.owners)
        return find_greedy_order(structure, spec, 0, float(max_cells)).is_complete

    uncovered = np.ones(len(factors.sizes), np.bool_)
    if is_tractable(uncovered):
        yield uncovered
        return
    is_isolated = np.array([not adjacent for adjacent in factors_by_variable])
    uncovered &= ~is_isolated
    while uncovered.any():
        origins = rng.permutation(uncovered.nonzero()[0]).tolist()
        levels = _compute_levels(factors_by_variable, scopes, origins)
        # Uncovered variables go first: around a hub, covered ones would fill every block.
        ranks = np.lexsort((~uncovered, levels)).argsort()
        size, excessive_size = 1, len(ranks)
        while excessive_size - size > max(1, size // 8):
            middle = (size + excessive_size) // 2
            size, excessive_size = (
                (middle, excessive_size) if is_tractable(ranks < middle) else (size, middle)
            )
        uncovered &= ranks >= size
        yield (ranks < size) | is_isolated


def _compute_levels(
    factors_by_variable: list[list[int]], scopes: list[list[int]], origins: list[int]
) -> IntArray:
    """Return each variable's level in breadth-first searches from each origin in turn."""
    unvisited = len(factors_by_variable)
    levels, visited_factors, level = [unvisited] * unvisited, set[int](), 0
    for origin in origins:
        frontier = {origin} if levels[origin] == unvisited else set()
        while frontier:
            for variable in frontier:
                levels[variable] = level
            factors = {
                factor for variable in frontier for factor in factors_by_variable[variable]
            } - visited_factors
            visited_factors |= factors
            frontier = {
                neighbor
                for factor in factors
                for neighbor in scopes[factor]
                if levels[neighbor] == unvisited
            }
            level += 1
    return np.array(levels)
