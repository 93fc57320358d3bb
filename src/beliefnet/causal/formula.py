"""Expression trees over an observed distribution, and constructors that simplify them.

Every formula denotes a probability, so its value is in [0, 1]. Common subformulas are shared, not
copied.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Probability:
    """P(variables | given)."""

    variables: tuple[str, ...]
    given: tuple[str, ...] = ()

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return frozenset(self.variables + self.given)


@dataclass(frozen=True)
class Sum:
    """The product of ``factors``, summed over ``bound_variables``, which may be empty."""

    bound_variables: tuple[str, ...]
    factors: tuple["Formula", ...]

    @cached_property
    def free_variables(self) -> frozenset[str]:
        names = frozenset().union(*(factor.free_variables for factor in self.factors))
        return names.difference(self.bound_variables)


@dataclass(frozen=True)
class Ratio:
    """A conditional probability, as a joint probability divided by its marginal."""

    numerator: "Formula"
    denominator: "Formula"

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return self.numerator.free_variables | self.denominator.free_variables


@dataclass(frozen=True)
class ForAny:
    """A ``body`` whose value does not depend on ``bound_variables``, if the graph is correct."""

    bound_variables: tuple[str, ...]
    body: "Formula"

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return self.body.free_variables.difference(self.bound_variables)


Formula = Probability | Sum | Ratio | ForAny


def _get_factors(formula: Formula) -> tuple[Formula, ...]:
    """Return the factors of a product, or any other formula as a single factor."""
    return (
        formula.factors if isinstance(formula, Sum) and not formula.bound_variables else (formula,)
    )


def create_product(formulas: Iterable[Formula]) -> Formula:
    """Create a flattened product, with the ``Probability`` factors first."""
    factors = [factor for formula in formulas for factor in _get_factors(formula)]
    factors.sort(key=lambda factor: not isinstance(factor, Probability))
    return factors[0] if len(factors) == 1 else Sum((), tuple(factors))


def create_sum(bound_variables: Sequence[str], formulas: Iterable[Formula]) -> Formula:
    """Sum a product, with one sum for each group of factors that ``bound_variables`` connect."""
    factors = dict(enumerate(_get_factors(create_product(formulas))))
    factor_indices: dict[str, list[int]] = {name: [] for name in bound_variables}
    for index, factor in factors.items():
        for name in factor.free_variables.intersection(factor_indices):
            factor_indices[name].append(index)
    for name in bound_variables:
        if len(factor_indices[name]) == 2:
            first, second = factor_indices[name]
            if merged := _apply_total_probability(name, factors[first], factors[second]):
                factors[first] = merged
                del factors[second], factor_indices[name]
                for other in merged.free_variables.intersection(factor_indices):
                    factor_indices[other] = sorted({first, *factor_indices[other]} - {second})
    ranks = {name: rank for rank, name in enumerate(bound_variables)}
    sums = []
    for start in list(factors):
        if start not in factors:
            continue
        group, names = {start: factors.pop(start)}, []
        queue = [start]
        for index in queue:
            for name in group[index].free_variables.intersection(factor_indices):
                names.append(name)
                neighbors = [other for other in factor_indices.pop(name) if other in factors]
                group |= {other: factors.pop(other) for other in neighbors}
                queue += neighbors
        group_factors = tuple(group[index] for index in sorted(group))
        sums.append(Sum(tuple(sorted(names, key=ranks.__getitem__)), group_factors))
    return create_product(sums)


def _apply_total_probability(name: str, first: Formula, second: Formula) -> Probability | None:
    """Return P(a | c) if the factors are P(a | name, c) and P(name | c), in either order."""
    if isinstance(first, Probability) and isinstance(second, Probability):
        for conditional, prior in (first, second), (second, first):
            if prior.variables == (name,) and prior.free_variables == set(conditional.given):
                return Probability(conditional.variables, prior.given)
    return None


def create_ratio(numerator: Formula, denominator: Formula) -> Formula:
    """Create a ratio, cancelling common factors."""
    numerator_factors, denominator_factors = list(_get_factors(numerator)), []
    for factor in _get_factors(denominator):
        if factor in numerator_factors:
            numerator_factors.remove(factor)
        else:
            denominator_factors.append(factor)
    numerator = create_product(numerator_factors)
    return (
        Ratio(numerator, create_product(denominator_factors)) if denominator_factors else numerator
    )


def find_variables(formula: Formula) -> set[str]:
    """Find every variable in ``formula``, free or bound."""
    visited: dict[int, Formula] = {}
    stack = [formula]
    while stack:
        node = stack.pop()
        if id(node) not in visited:
            visited[id(node)] = node
            match node:
                case Sum(_, factors):
                    stack += factors
                case Ratio(numerator, denominator):
                    stack += numerator, denominator
                case ForAny(_, body):
                    stack.append(body)
    return {name for node in visited.values() for name in node.free_variables}
