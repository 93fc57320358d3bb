"""Detection of the factors that are conditional distributions."""

from beliefnet.utils.typing import FloatArray


def find_conditional_tables(
    variable_count: int,
    scopes: list[list[int]],
    tables: list[FloatArray],
    tolerance: float = 1e-12,
) -> dict[int, int]:
    """Map each factor that acts as a CPT to its child, in reverse topological order.

    A factor acts as a CPT if it sums to 1 over a variable that no remaining factor mentions.
    """
    factors_by_variable: list[set[int]] = [set() for _ in range(variable_count)]
    for factor, scope in enumerate(scopes):
        for variable in scope:
            factors_by_variable[variable].add(factor)
    owners: dict[int, int] = {}
    candidates = list(range(variable_count))
    for variable in candidates:
        if len(factors_by_variable[variable]) == 1:
            (factor,) = factors_by_variable[variable]
            sums = tables[factor].sum(axis=scopes[factor].index(variable))
            if abs(sums - 1).max() <= tolerance:
                owners[factor] = variable
                for member in scopes[factor]:
                    factors_by_variable[member].remove(factor)
                candidates += scopes[factor]
    return owners
