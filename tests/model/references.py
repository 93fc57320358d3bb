"""Naive reference implementations for testing lowerings and sentences."""

import numpy as np

import beliefnet as bn


def contract_factors(lowering, variable_count, reduce=np.sum):
    """Multiply the factors, and eliminate all but the first ``variable_count`` variables."""
    scopes, cardinalities = lowering.scopes, lowering.cardinalities
    last_uses = {variable: index for index, scope in enumerate(scopes) for variable in scope}
    assert last_uses.keys() >= set(range(variable_count, len(cardinalities)))
    axes, result = list(range(variable_count)), np.ones(cardinalities[:variable_count])
    for index, (scope, table) in enumerate(zip(scopes, lowering.tables, strict=True)):
        assert table.shape == tuple(cardinalities[variable] for variable in scope)
        assert table.min() >= 0
        assert table.max() <= 1
        old_axes, axes = range(len(axes)), [*axes, *(v for v in scope if v not in axes)]
        result = np.einsum(result, old_axes, table, list(map(axes.index, scope)), range(len(axes)))
        eliminated = [v for v in scope if v >= variable_count and last_uses[v] == index]
        result = reduce(result, axis=tuple(map(axes.index, eliminated)))
        axes = [variable for variable in axes if variable not in eliminated]
    return result


def create_random_sentence(rng, variables, depth=3):
    """Return a sentence, and an equivalent predicate on assignments."""
    if depth == 0 or rng.random() < 0.15:
        name = str(rng.choice(list(variables)))
        states = {state for state in variables[name] if rng.random() < 0.5}
        return bn.Is(name, states), lambda assignment: assignment[name] in states
    (left, p), (right, q) = (create_random_sentence(rng, variables, depth - 1) for _ in range(2))
    return [
        (~left, lambda assignment: not p(assignment)),
        (left & right, lambda assignment: p(assignment) and q(assignment)),
        (left | right, lambda assignment: p(assignment) or q(assignment)),
        (left.implies(right), lambda assignment: not p(assignment) or q(assignment)),
    ][rng.integers(4)]
