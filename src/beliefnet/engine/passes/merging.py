"""Replaces a variable by one that determines it, in all factors but the defining one.

The product is unchanged, and so is every result. But the replaced variable becomes a leaf below its
representative, and no cluster has to hold both.
"""

import numpy as np

from beliefnet.engine.ir.factors import REQUIRES_GRADIENT, Factors, pack_factors
from beliefnet.utils.typing import FloatArray, IntArray


def merge_equivalent_variables(factors: Factors) -> Factors | None:
    """Return the same product with the same factor indices; None if no variable is determined."""
    if factors.values.all():
        return None
    # For each replaced variable: its determinant, and its state for each state of the determinant.
    images: dict[int, tuple[int, IntArray]] = {}
    defining_factors = set()

    def find_representative(variable: int) -> tuple[int, IntArray]:
        states = np.arange(factors.sizes[variable])
        while variable in images:
            variable, image = images[variable]
            states = states[image]
        return variable, states

    is_pairwise = (np.diff(factors.scope_start) == 2) & (factors.owners != REQUIRES_GRADIENT)
    for factor in np.flatnonzero(is_pairwise).tolist():
        support, scope = factors.get_table(factor) > 0, factors.get_scope(factor).tolist()
        for (source, target), rows in ((scope, support), (scope[::-1], support.T)):
            is_functional = len(rows) <= rows.shape[1] and rows.sum(axis=1).max() == 1
            if is_functional and target not in images and find_representative(source)[0] != target:
                images[target] = (
                    find_representative(source)[0],
                    rows.argmax(axis=1)[find_representative(source)[1]],
                )
                defining_factors.add(factor)
                break
    if not images:
        return None
    scopes, tables = [], []
    for factor in range(len(factors.owners)):
        scope, table = factors.get_scope(factor).tolist(), factors.get_table(factor)
        is_unchanged = factor in defining_factors or factors.owners[factor] == REQUIRES_GRADIENT
        if not is_unchanged and not images.keys().isdisjoint(scope):
            scope, table = _substitute_variables(table, list(map(find_representative, scope)))
        scopes.append(scope)
        tables.append(table)
    return pack_factors(factors.sizes.tolist(), scopes, tables, factors.owners.tolist())


def _substitute_variables(
    table: FloatArray, axes: list[tuple[int, IntArray]]
) -> tuple[list[int], FloatArray]:
    """Return the table over the axes' representatives; axes that share one form a diagonal."""
    scope = list(dict.fromkeys(variable for variable, _ in axes))
    indices = [
        states.reshape([-1 if other == variable else 1 for other in scope])
        for variable, states in axes
    ]
    return scope, table[tuple(indices)]
