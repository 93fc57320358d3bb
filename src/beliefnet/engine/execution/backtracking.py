"""Reads assignments back from the tables of a forward run, from the root down.

Each step has a choice of states for the variables that it eliminates. The best choice at every step
gives the best assignment. Each next one deviates from an earlier one at one step and is best after
it, as in Lawler, "A procedure for computing the K best solutions to discrete optimization problems"
(1972).
"""

import heapq
import math

import numpy as np

from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.primitives import fill_prefix
from beliefnet.engine.backends.selection import select_kernel_backend
from beliefnet.engine.execution.limits import Limits
from beliefnet.engine.ir.program import (
    CLUSTER_SIZE,
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    OFFSET,
    OUT,
    RIGHT,
    SEMIRING,
    SIZE,
    Program,
    ProgramState,
)
from beliefnet.engine.ir.query import Assignment
from beliefnet.engine.ir.semiring import MAX_PRODUCT
from beliefnet.engine.planning.cost_model import STEP_SECONDS
from beliefnet.errors import TooLargeError
from beliefnet.utils.formatting import format_bytes, format_duration
from beliefnet.utils.threads import raise_if_cancelled
from beliefnet.utils.typing import FloatArray, IntArray

_BEST_CHOICE = -1
_COST_CHECK_INTERVAL = 64
_ASSIGNMENT_SECONDS, _VARIABLE_SECONDS, _STATE_SECONDS, _VARIABLE_BYTES = 2e-5, 3e-7, 3e-9, 50
"""The cost of one assignment, its conversion to names included."""


def find_best_assignments(state: ProgramState, count: int, limits: Limits) -> list[Assignment]:
    """Return up to ``count`` assignments of positive value, best first; earlier states win ties."""
    program, assignments, cutoff = state.program, list[Assignment](), math.inf
    select_kernel_backend(STEP_SECONDS * len(program.steps))
    candidates: list[tuple[float, tuple[tuple[int, int], ...]]] = [(-state.log_total, ())]
    while candidates and len(assignments) < count:
        cost, deviations = heapq.heappop(candidates)
        forced_choices = np.full(program.forward_step_count, _BEST_CHOICE)
        for step, choice in deviations:
            forced_choices[step] = choice
        states, next_choices, losses = _trace_choices(
            program, state.buffer, state.is_logarithmic, forced_choices
        )
        assignments.append(Assignment(-cost, states))
        if not (remaining_count := count - len(assignments)):
            break
        costs = cost + losses[: deviations[-1][0] + 1 if deviations else None]
        for step in np.flatnonzero(costs < cutoff).tolist():
            prefix = deviations if forced_choices[step] == _BEST_CHOICE else deviations[:-1]
            deviation = step, int(next_choices[step])
            heapq.heappush(candidates, (float(costs[step]), (*prefix, deviation)))
        if len(candidates) > 2 * remaining_count:
            candidates = sorted(candidates)[:remaining_count]
            cutoff = candidates[-1][0]
        if len(assignments) % _COST_CHECK_INTERVAL == 0:
            _check_cost(program, min(count, len(assignments) + len(candidates)), limits)
    return assignments


def _check_cost(program: Program, count: int, limits: Limits) -> None:
    """Raise if ``count`` assignments cost too much. The memory limit does not cover results."""
    raise_if_cancelled()
    seconds_each = _VARIABLE_SECONDS * len(program.sizes) + _STATE_SECONDS * int(
        program.sizes.sum()
    )
    select_kernel_backend(_COST_CHECK_INTERVAL * seconds_each)
    seconds, memory = (
        count * (_ASSIGNMENT_SECONDS + seconds_each),
        count * _VARIABLE_BYTES * len(program.sizes),
    )
    if seconds > limits.seconds or memory > Limits().get_memory_limit(memory):
        raise TooLargeError(
            f"{count:,} explanations need at least {format_duration(seconds)} and"
            f" {format_bytes(memory)} of memory. Reduce k, or raise seconds= (--seconds).",
            seconds,
            memory,
        )


@inline
def get_max_choice_count(program: Program) -> int:
    """Return the largest number of choices of any step."""
    max_count = 1
    for index in range(program.forward_step_count):
        step = program.steps[index]
        max_count = max(max_count, step[CLUSTER_SIZE] // program.tables[step[OUT], SIZE])
    return max_count


@inline
def compute_choice_weights(
    program: Program,
    buffer: FloatArray,
    is_logarithmic: bool,
    step: IntArray,
    states: IntArray,
    free_variables: IntArray,
    weights: FloatArray,
) -> tuple[int, int]:
    """Compute the weight of each configuration of the step's variables whose state is still -1.

    ``free_variables`` gets a row for each: its index, and its strides in the two inputs. Return the
    numbers of variables and of choices.
    """
    free_count, left, right = 0, 0, 0
    for side in range(LEFT, RIGHT + 1):
        table, stride = program.tables[step[side]], 1
        left, right = right, table[OFFSET]
        for axis in range(table[END_AXIS] - 1, table[FIRST_AXIS] - 1, -1):
            variable = program.axes[axis]
            if states[variable] == -1:
                (
                    free_variables[free_count, 0],
                    free_variables[free_count, LEFT],
                    free_variables[free_count, RIGHT],
                ) = variable, 0, 0
                states[variable], free_count = -2 - free_count, free_count + 1
            if states[variable] < 0:
                free_variables[-2 - states[variable], side] = stride
            else:
                right += states[variable] * stride
            stride *= program.sizes[variable]
    choice_count = step[CLUSTER_SIZE] // program.tables[step[OUT], SIZE]
    apply_choice(program, states, free_variables, free_count, 0)
    for choice in range(choice_count):
        weights[choice] = (
            buffer[left] + buffer[right] if is_logarithmic else buffer[left] * buffer[right]
        )
        for index in range(free_count):
            variable = free_variables[index, 0]
            delta = 1 if states[variable] + 1 < program.sizes[variable] else -states[variable]
            states[variable] += delta
            left, right = (
                left + delta * free_variables[index, LEFT],
                right + delta * free_variables[index, RIGHT],
            )
            if delta == 1:
                break
    return free_count, choice_count


@inline
def apply_choice(
    program: Program, states: IntArray, free_variables: IntArray, free_count: int, choice: int
) -> None:
    """Set the states that a choice of ``compute_choice_weights`` stands for."""
    for index in range(free_count):
        size = program.sizes[free_variables[index, 0]]
        states[free_variables[index, 0]], choice = choice % size, choice // size


@kernel
def _trace_choices(
    program: Program, buffer: FloatArray, is_logarithmic: bool, forced_choices: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Take each step's forced or best choice. Return the states, the next choices and losses."""
    states = np.empty(len(program.sizes), np.int64)
    next_choices = np.empty(len(forced_choices), np.int64)
    losses = np.empty(len(forced_choices), np.float64)
    free_variables = np.empty((128, 3), np.int64)
    weights = np.empty(get_max_choice_count(program), np.float64)
    fill_prefix(states, len(states), -1)
    for index in range(len(forced_choices) - 1, -1, -1):
        step = program.steps[index]
        free_count, choice_count = compute_choice_weights(
            program, buffer, is_logarithmic, step, states, free_variables, weights
        )
        chosen = max(forced_choices[index], 0)
        for choice in range(choice_count if forced_choices[index] == _BEST_CHOICE else 0):
            chosen = choice if weights[choice] > weights[chosen] else chosen
        apply_choice(program, states, free_variables, free_count, chosen)
        chosen_weight, next_weight = weights[chosen], -math.inf
        for choice in range(choice_count):
            if next_weight < weights[choice] < chosen_weight or (
                next_weight < weights[choice] == chosen_weight and choice > chosen
            ):
                next_weight, next_choices[index] = weights[choice], choice
        losses[index] = math.inf
        if step[SEMIRING] == MAX_PRODUCT and (is_logarithmic or next_weight > 0):
            # The ratio of two products can overflow.
            losses[index] = (
                chosen_weight - next_weight
                if is_logarithmic
                else math.log(chosen_weight) - math.log(next_weight)
            )
    for variable in range(len(states)):
        states[variable] = max(states[variable], 0)
    return states, next_choices, losses
