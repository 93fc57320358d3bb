"""Mean field: the fully factorised distribution nearest to the posterior, and its lower bound.

Each update is optimal for one variable given the others, so the bound never decreases. See Jordan
and others, "An introduction to variational methods for graphical models" (1999).
"""

import math

import numpy as np

from beliefnet.engine import Factors
from beliefnet.inference.approximate.budget import Budget
from beliefnet.inference.approximate.diagnostics import Diagnostics
from beliefnet.inference.approximate.importance import find_feasible_assignment
from beliefnet.inference.approximate.mini_buckets import ROUNDING_TOLERANCE
from beliefnet.inference.approximate.problem import IMPOSSIBLE, Estimate, apply_to_simplified
from beliefnet.utils.typing import FloatArray, IntArray

_TOLERANCE = 1e-8


@apply_to_simplified
def run_mean_field(factors: Factors, targets: IntArray, budget: Budget) -> Estimate:
    marginals = np.repeat(1 / factors.sizes, factors.sizes)
    if not factors.values.all():
        # Any mass on an infeasible assignment makes the bound vacuous, so start at a feasible one.
        if (states := find_feasible_assignment(factors, budget.memory)) is None:
            return IMPOSSIBLE
        marginals[:] = 0
        marginals[factors.state_start[:-1] + states] = 1
    beliefs = np.split(marginals, factors.state_start[1:-1])
    terms = [_LogFactor(factors, factor) for factor in range(len(factors.owners))]
    terms_by_variable: dict[int, list[_LogFactor]] = {}
    for term in terms:
        for variable in term.scope:
            terms_by_variable.setdefault(variable, []).append(term)
    iteration_count, change = 0, math.inf
    while change > _TOLERANCE and budget.should_continue(iteration_count):
        previous = marginals.copy()
        for variable, adjacent_terms in terms_by_variable.items():
            log_belief = np.sum(
                [term.compute_expectation(beliefs, variable) for term in adjacent_terms], axis=0
            )
            beliefs[variable][:] = np.exp(log_belief - np.logaddexp.reduce(log_belief))
        iteration_count, change = iteration_count + 1, abs(marginals - previous).max(initial=0.0)
    probabilities = np.concatenate([[1.0], *(beliefs[variable] for variable in terms_by_variable)])
    entropy = -probabilities[probabilities > 0] @ np.log(probabilities[probabilities > 0])
    log_bound = float(entropy + sum(float(term.compute_expectation(beliefs)) for term in terms))
    return Estimate(
        log_bound,
        marginals,
        Diagnostics(
            iterations=iteration_count,
            converged=bool(change <= _TOLERANCE),
            log_evidence_bounds=(log_bound - ROUNDING_TOLERANCE * (1 + abs(log_bound)), math.inf),
        ),
    )


class _LogFactor:
    """The logarithm of a factor, with its zeros in a separate mask."""

    def __init__(self, factors: Factors, factor: int) -> None:
        self.scope, table = factors.get_scope(factor).tolist(), factors.get_table(factor)
        self._log_table = np.log(np.where(table > 0, table, 1))
        self._is_zero = None if table.all() else table == 0

    def compute_expectation(self, beliefs: list[FloatArray], kept_variable: int = -1) -> FloatArray:
        """Return the mean under ``beliefs``, for each state of ``kept_variable`` if it is >= 0."""
        log_table, is_zero = self._log_table, self._is_zero
        for variable in reversed(self.scope):
            if variable == kept_variable:
                axes = log_table.ndim - 1, *range(log_table.ndim - 1)
                log_table = log_table.transpose(axes)
                is_zero = None if is_zero is None else is_zero.transpose(axes)
            else:
                log_table = log_table @ beliefs[variable]
                is_zero = None if is_zero is None else is_zero @ (beliefs[variable] > 0)
        return log_table if is_zero is None else np.where(is_zero, -math.inf, log_table)
