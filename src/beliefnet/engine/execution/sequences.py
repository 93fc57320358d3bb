"""The forward, backward and Viterbi recursions, on a circuit for one time step.

The circuit's inputs are the state weights, any parameters, a table over the incoming interface and
one over the outgoing interface. Its gradients for the outgoing table are the next belief, and those
for the incoming table are the backward message (Darwiche, "Constant-space reasoning in dynamic
Bayesian networks", 2001). Rescaling each step would still lose a state that falls 1e308 behind and
recovers later, so the circuit is evaluated in extended range.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.extended_range import (
    CircuitWorkspace,
    compute_flow,
    compute_log_gradient,
    evaluate_forward,
    evaluate_reverse,
    set_log_value,
    set_value,
    trace_inputs,
)
from beliefnet.engine.backends.kernel import inline, kernel
from beliefnet.engine.backends.selection import select_kernel_backend
from beliefnet.engine.execution.circuits import CircuitSpec
from beliefnet.engine.execution.dispatcher import Workload, select_fixed_circuit
from beliefnet.engine.ir.circuit import CompiledCircuit
from beliefnet.engine.ir.factors import Factors
from beliefnet.engine.ir.semiring import MAX_PRODUCT, SUM_PRODUCT
from beliefnet.engine.planning.cost_model import UNROLL_SECONDS
from beliefnet.utils.typing import FloatArray, IntArray

_TERM_SECONDS = 1e-8
_PLAN_SECONDS = 2.5e-3
"""About the time of a step by evidence plans, on a model whose circuit is as slow."""

_RUNS_PER_COMPILATION = 250
"""A circuit is planned as if it ran this many times longer than it takes to compile."""

_CALL_SECONDS = 0.05

MAX_STEP_TERMS = round(_PLAN_SECONDS / _TERM_SECONDS)
"""No circuit is compiled for factors with more cells."""


class SequenceRows(NamedTuple):
    """One row for each time step of some concatenated sequences."""

    step_indices: IntArray
    """The index of each row within its sequence."""
    weights: FloatArray
    log_beliefs: FloatArray
    """The initial belief, followed by the belief after each row."""
    log_totals: FloatArray
    target_spans: IntArray
    posteriors: FloatArray
    """The targets' states by rows."""


def select_step_circuit(
    factors: Factors, variable_count: int, interface_size: int
) -> CompiledCircuit | None:
    """Return a circuit for evidence on the first variables; None if plans would be faster."""
    seconds = UNROLL_SECONDS * (len(factors.values) + interface_size * len(factors.scope))
    select_kernel_backend(seconds)
    search_seconds = _RUNS_PER_COMPILATION * seconds
    return select_fixed_circuit(
        CircuitSpec(factors, factors.state_start[: variable_count + 1], np.arange(variable_count)),
        Workload("time steps", math.inf, _PLAN_SECONDS, _TERM_SECONDS, search_seconds),
    )


class StepEvaluator:
    """Runs the recursions on rows that share a circuit. Threads must not share an instance."""

    def __init__(self, circuit: CompiledCircuit, parameters: FloatArray) -> None:
        self.parameters = parameters
        self.counts = np.zeros_like(parameters)
        """The parameters' expected counts, to which ``smooth_rows`` adds."""
        self._workspace = CircuitWorkspace.from_circuit(circuit)
        self._row_seconds = _TERM_SECONDS * circuit.size
        self._chunk_size = 1 + int(_CALL_SECONDS / self._row_seconds)

    def _split_rows(self, indices: IntArray) -> list[IntArray]:
        """Split into kernel calls that are short enough for KeyboardInterrupt to be raised."""
        select_kernel_backend(len(indices) * self._row_seconds)
        size = self._chunk_size
        if len(indices) <= size:
            return [indices]
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def filter_rows(self, rows: SequenceRows, indices: IntArray, maximizes: bool) -> int | None:
        """Run the forward recursion. Stop at a row of probability 0, and return its index."""
        semiring = MAX_PRODUCT if maximizes else SUM_PRODUCT
        for chunk in self._split_rows(indices):
            if (row := _filter_rows(self._workspace, self.parameters, rows, chunk, semiring)) >= 0:
                return row
        return None

    def smooth_rows(self, rows: SequenceRows, indices: IntArray, log_messages: FloatArray) -> None:
        """Run the backward recursion. The messages are laid out as the beliefs, initially zero."""
        for chunk in self._split_rows(indices[::-1].copy()):
            _smooth_rows(self._workspace, self.parameters, rows, chunk, log_messages, self.counts)

    def decode_rows(self, rows: SequenceRows, indices: IntArray, log_messages: FloatArray) -> None:
        """Trace back maximized rows: the posterior is 1 for the states of the best sequence."""
        for chunk in self._split_rows(indices[::-1].copy()):
            _decode_rows(self._workspace, self.parameters, rows, chunk, log_messages)


@inline
def _set_inputs(
    workspace: CircuitWorkspace,
    parameters: FloatArray,
    rows: SequenceRows,
    row: int,
    log_message: FloatArray,
) -> int:
    """Set the inputs of a row. Return the first input of the incoming table."""
    state_count = rows.weights.shape[1]
    for state in range(state_count):
        set_value(workspace, 1 + state, rows.weights[row, state])
    for index in range(len(parameters)):
        set_value(workspace, 1 + state_count + index, parameters[index])
    incoming, belief = 1 + state_count + len(parameters), row if rows.step_indices[row] else 0
    for cell in range(len(log_message)):
        set_log_value(workspace, incoming + cell, rows.log_beliefs[belief, cell])
        set_log_value(workspace, incoming + len(log_message) + cell, log_message[cell])
    return int(incoming)


@inline
def _write_posteriors(workspace: CircuitWorkspace, rows: SequenceRows, row: int) -> None:
    end = 0
    for target in range(len(rows.target_spans)):
        start, total = end, 0.0
        for state in range(rows.target_spans[target, 0], rows.target_spans[target, 1]):
            rows.posteriors[end, row] = compute_flow(workspace, 1 + state)
            total, end = total + rows.posteriors[end, row], end + 1
        for index in range(start, end):
            rows.posteriors[index, row] /= total


@kernel
def _filter_rows(
    workspace: CircuitWorkspace,
    parameters: FloatArray,
    rows: SequenceRows,
    indices: IntArray,
    semiring: int,
) -> int:
    cell_count = rows.log_beliefs.shape[1]
    unit_message = np.zeros(cell_count)
    for row in indices:
        outgoing = _set_inputs(workspace, parameters, rows, row, unit_message) + cell_count
        log_total = evaluate_forward(workspace, semiring)
        if log_total == -math.inf:
            return int(row)
        evaluate_reverse(workspace, semiring)
        rows.log_totals[row] = log_total
        for cell in range(cell_count):
            rows.log_beliefs[row + 1, cell] = compute_log_gradient(workspace, outgoing + cell)
        _write_posteriors(workspace, rows, row)
    return -1


@kernel
def _smooth_rows(
    workspace: CircuitWorkspace,
    parameters: FloatArray,
    rows: SequenceRows,
    indices: IntArray,
    log_messages: FloatArray,
    counts: FloatArray,
) -> None:
    for row in indices:
        incoming = _set_inputs(workspace, parameters, rows, row, log_messages[row + 1])
        evaluate_forward(workspace, SUM_PRODUCT)
        evaluate_reverse(workspace, SUM_PRODUCT)
        for cell in range(log_messages.shape[1] if rows.step_indices[row] else 0):
            log_messages[row, cell] = compute_log_gradient(workspace, incoming + cell)
        for index in range(len(counts)):
            counts[index] += compute_flow(workspace, incoming - len(counts) + index)
        _write_posteriors(workspace, rows, row)


@kernel
def _decode_rows(
    workspace: CircuitWorkspace,
    parameters: FloatArray,
    rows: SequenceRows,
    indices: IntArray,
    log_messages: FloatArray,
) -> None:
    cell_count = log_messages.shape[1]
    for row in indices:
        incoming = _set_inputs(workspace, parameters, rows, row, log_messages[row + 1])
        evaluate_forward(workspace, MAX_PRODUCT)
        for cell in range(cell_count):
            log_messages[row, cell] = -math.inf
        for state in range(len(rows.posteriors)):
            rows.posteriors[state, row] = 0.0
        for index in range(trace_inputs(workspace, MAX_PRODUCT)):
            node = workspace.traced_inputs[index]
            if node <= len(rows.posteriors):
                rows.posteriors[node - 1, row] = 1.0
            elif incoming <= node < incoming + cell_count:
                log_messages[row, node - incoming] = 0.0
