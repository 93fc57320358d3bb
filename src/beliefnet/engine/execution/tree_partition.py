"""Partitions a job's tree at a small table, and solves the two halves in sequence.

The lower half sends that table up as a message. The upper half sends down either the posterior of
the message's variables divided by the message, as in Hugin propagation, or their best states.
"""

import math
from collections.abc import Callable

import numpy as np

from beliefnet.engine.execution.job import Job, prepare_job
from beliefnet.engine.ir.factors import NEVER_BARREN, REQUIRES_GRADIENT, Factors
from beliefnet.engine.ir.program import LEFT, OUT, RIGHT
from beliefnet.engine.ir.query import (
    EMPTY_INDICES,
    KEPT,
    MAXIMIZED,
    SUMMED,
    ZERO_RESULT,
    Assignment,
    QueryResult,
    QuerySpec,
)
from beliefnet.engine.planning.tree import CELLS
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

HalfSolver = Callable[[Job | None, float, float], QueryResult]
"""Solves a job, given its fraction of the work and the bytes that are held meanwhile."""

_BYTES_PER_MESSAGE_CELL = 64
_MAX_MESSAGE_FRACTION = 0.3
_MIN_HALF_FRACTION = 0.1
_NATS_PER_FACTOR = 300


def find_best_cut(job: Job, memory: float) -> int | None:
    """Return the small table that divides the tree's memory most evenly; None if none does well."""
    cells = job.tree.costs[:, CELLS]
    subtree_cells = _sum_subtrees(job, cells)
    smaller_fraction = (
        np.minimum(subtree_cells - cells, subtree_cells.max() - subtree_cells) / subtree_cells.max()
    )
    message_fraction = _BYTES_PER_MESSAGE_CELL * cells / memory
    scores = np.where(
        (message_fraction < _MAX_MESSAGE_FRACTION) & (smaller_fraction > _MIN_HALF_FRACTION),
        smaller_fraction - message_fraction / 2,
        -math.inf,
    )
    return int(scores.argmax()) if scores.max() > -math.inf else None


def _sum_subtrees(job: Job, values: FloatArray) -> FloatArray:
    sums = values.tolist()
    for out, left, right in _list_forward_steps(job):
        sums[out] += sums[left] + sums[right]
    return np.array(sums)


def _list_forward_steps(job: Job) -> list[list[int]]:
    steps: list[list[int]] = job.program.forward_steps[:, [OUT, LEFT, RIGHT]].tolist()
    return steps


class _Half:
    """Some of a job's factors, and the part of its query that concerns them."""

    def __init__(self, job: Job, factor_mask: BoolArray, cut: int, scope: IntArray) -> None:
        self._job, self._cut, self._scope = job, cut, scope
        self.factors = job.simplified.factors.select_factors(factor_mask)
        self._tables = factor_mask.nonzero()[0]
        self.variable_mask = np.zeros(len(self.factors.sizes), np.bool_)
        self.variable_mask[self.factors.scope] = self.variable_mask[scope] = True
        # A variable with one state is in no factor, and so belongs to both halves.
        self.variable_mask |= self.factors.sizes == 1
        root_spec = job.spec
        self.spec = root_spec._replace(
            roles=np.where(self.variable_mask, root_spec.roles, SUMMED),
            targets=root_spec.targets[self.variable_mask[root_spec.targets]],
        )

    def create_message_job(self) -> Job | None:
        """Create the job that computes the table at the cut."""
        roles = self.spec.roles.copy()
        roles[self._scope] = KEPT
        roles[(roles == KEPT) & ~np.isin(np.arange(len(roles)), self._scope)] = SUMMED
        factors = self.factors._replace(owners=np.full_like(self.factors.owners, NEVER_BARREN))
        spec = QuerySpec(roles, EMPTY_INDICES, 0, self.spec.max_penalty, is_sum_only=False)
        return self._prepare_job(spec, factors)

    def create_receiving_job(self, log_message: FloatArray, adds_probe: bool = False) -> Job | None:
        """Create the half's job given a message, and optionally a table of ones with a gradient."""
        # Entries too far apart for one table of doubles are spread over several equal factors.
        copy_count = 1 + int(-log_message[log_message > -math.inf].min() / _NATS_PER_FACTOR)
        factors = self.factors.append_factors(
            [self._scope] * copy_count,
            [np.exp(log_message / copy_count)] * copy_count,
            NEVER_BARREN,
        )
        if adds_probe:
            factors = factors.append_factors(
                [self._scope], [np.ones(log_message.shape)], REQUIRES_GRADIENT
            )
        return self._prepare_job(self.spec, factors)

    def create_conditioned_job(self, states: IntArray) -> Job | None:
        """Create the half's job with the variables at the cut fixed to ``states``."""
        weights, starts = np.ones(self.factors.state_start[-1]), self.factors.state_start
        for variable in self._scope:
            weights[starts[variable] : starts[variable + 1]] = 0
            weights[starts[variable] + states[variable]] = 1
        return self._prepare_job(self.spec, self.factors, weights)

    def _prepare_job(
        self, spec: QuerySpec, factors: Factors, weights: FloatArray | None = None
    ) -> Job | None:
        tables = np.append(self._tables, [self._cut] * (len(factors.owners) - len(self._tables)))
        weights = np.ones(factors.state_start[-1]) if weights is None else weights
        return prepare_job(spec, factors, weights, self._job, tables.astype(np.int64))


def solve_halves(job: Job, cut: int, solve_half: HalfSolver) -> QueryResult:
    """Return the result for the job's simplified factors."""
    tree, factors, spec = job.tree, job.simplified.factors, job.spec
    is_below_cut = np.zeros(len(tree.axis_counts), np.bool_)
    is_below_cut[cut] = True
    for out, left, right in reversed(_list_forward_steps(job)):
        if is_below_cut[out]:
            is_below_cut[left] = is_below_cut[right] = True
    scope, factor_mask = (
        np.sort(tree.axes[cut, : tree.axis_counts[cut]]),
        is_below_cut[: len(factors.owners)],
    )
    lower, upper = (_Half(job, side, cut, scope) for side in (factor_mask, ~factor_mask))
    held_bytes = _BYTES_PER_MESSAGE_CELL * tree.costs[cut, CELLS]
    needs_lower_results = len(lower.spec.targets) > 0 or REQUIRES_GRADIENT in lower.factors.owners
    fractions = np.array(
        [tree.costs[is_below_cut, CELLS].sum(), tree.costs[~is_below_cut, CELLS].sum(), 0]
    )
    fractions = (
        fractions * [1, 3, 0] + [0, 0, 3 * fractions[0]] if needs_lower_results else fractions
    )
    message_fraction, upper_fraction, lower_fraction = (fractions / fractions.sum()).tolist()

    message = solve_half(lower.create_message_job(), message_fraction, held_bytes)
    if message.log_total == -math.inf:
        return ZERO_RESULT
    upper_result = solve_half(
        upper.create_receiving_job(message.log_table, needs_lower_results),
        upper_fraction,
        held_bytes,
    )
    log_total = message.log_total + upper_result.log_total
    if log_total == -math.inf:
        return ZERO_RESULT
    if spec.assignment_count:
        assignments = _combine_assignments(
            lower, message, upper_result, scope, lambda part: solve_half(part, 0, held_bytes)
        )
        return QueryResult(log_total, assignments=assignments)
    if not needs_lower_results:
        return upper_result._replace(log_total=log_total)

    upper_gradients, posterior = np.split(upper_result.gradients, [-message.log_table.size])
    is_positive = posterior.reshape(message.log_table.shape) > 0
    log_message = np.full(is_positive.shape, -math.inf)
    log_message[is_positive] = np.log(posterior[posterior > 0]) - message.log_table[is_positive]
    lower_result = solve_half(
        lower.create_receiving_job(log_message - log_message.max()), lower_fraction, held_bytes
    )
    requires_gradient = factors.owners == REQUIRES_GRADIENT
    is_lower_cell = np.repeat(
        factor_mask[requires_gradient], np.diff(factors.value_start)[requires_gradient]
    )
    gradients = np.empty(len(is_lower_cell))
    gradients[is_lower_cell], gradients[~is_lower_cell] = lower_result.gradients, upper_gradients
    marginals = np.where(
        np.repeat(lower.variable_mask, factors.sizes),
        lower_result.marginals,
        upper_result.marginals,
    )
    return QueryResult(log_total, marginals, gradients)


def _combine_assignments(
    lower: _Half,
    message: QueryResult,
    upper_result: QueryResult,
    scope: IntArray,
    solve_half: Callable[[Job | None], QueryResult],
) -> tuple[Assignment, ...]:
    """Extend each of the upper half's assignments with the best ones of the lower half."""
    is_lower_variable = (lower.spec.roles == MAXIMIZED) & (lower.factors.sizes > 1)
    is_lower_variable[scope] = False
    completions: dict[bytes, tuple[Assignment, ...]] = {}
    assignments = []
    for log_value, states in upper_result.assignments:
        key = states[scope].tobytes()
        if key not in completions:
            completions[key] = (
                solve_half(lower.create_conditioned_job(states)).assignments
                if is_lower_variable.any()
                else upper_result.assignments[:1]
            )
        for lower_log_value, lower_states in completions[key]:
            loss = completions[key][0].log_value - lower_log_value
            merged_states = np.where(is_lower_variable, lower_states, states)
            assignments.append(Assignment(message.log_total + log_value - loss, merged_states))
    assignments.sort(key=lambda assignment: -assignment.log_value)
    return tuple(assignments[: lower.spec.assignment_count])
