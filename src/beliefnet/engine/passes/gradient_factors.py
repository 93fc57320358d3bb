"""Locates the cells of the factors that require a gradient, before and after simplification."""

import numpy as np

from beliefnet.engine.backends.kernel import kernel
from beliefnet.engine.backends.primitives import uint
from beliefnet.engine.ir.factors import REQUIRES_GRADIENT, Factors
from beliefnet.utils.typing import BoolArray, IntArray


def get_gradient_cell_mask(factors: Factors) -> BoolArray:
    """Return, for each cell, whether its factor requires a gradient."""
    return np.repeat(factors.owners == REQUIRES_GRADIENT, np.diff(factors.value_start))


def count_gradient_cells(factors: Factors) -> int:
    return int(np.diff(factors.value_start) @ (factors.owners == REQUIRES_GRADIENT))


@kernel
def find_remaining_cells(
    factors: Factors, state_mask: BoolArray, indexes_all_cells: bool
) -> IntArray:
    """Return the gradient cells whose states are all in ``state_mask``.

    They are indices among all cells if ``indexes_all_cells``, and else among the gradient cells.
    """
    result, states = np.empty(len(factors.values), np.int64), np.empty(len(state_mask), np.int64)
    result_count = cell_offset = 0
    for factor in range(len(factors.owners)):
        if factors.owners[factor] == REQUIRES_GRADIENT:
            result[result_count], cell_count = 0, 1
            cell_offset = factors.value_start[factor] if indexes_all_cells else cell_offset
            for axis in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
                variable, state_count = factors.scope[axis], 0
                for state in range(factors.sizes[variable]):
                    states[state_count] = state
                    state_count += state_mask[factors.state_start[variable] + state]
                for prefix in range(cell_count - 1, -1, -1):
                    base = result[uint(result_count + prefix)] * factors.sizes[variable]
                    for index in range(state_count):
                        result[uint(result_count + prefix * state_count + index)] = (
                            base + states[index]
                        )
                cell_count *= state_count
            for index in range(result_count, result_count + cell_count):
                result[uint(index)] += cell_offset
            result_count += cell_count
            cell_offset += factors.value_start[factor + 1] - factors.value_start[factor]
    return result[:result_count]
