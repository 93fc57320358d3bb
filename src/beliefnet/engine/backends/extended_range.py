"""Evaluates a circuit in numbers that cannot underflow, in either semiring.

A number is a pair (m, e) that stands for m * BASE ** e. This variant serves the workloads that have
no cheap fallback for a row that underflows: time series and completion. It is several times slower
than unscaled doubles in SIMD lanes, and runs on every back end.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.engine.backends.kernel import inline
from beliefnet.engine.backends.primitives import sint, uint
from beliefnet.engine.ir.circuit import END_TERM, FIRST_TERM, FORM, MAXIMUM, ONE, CompiledCircuit
from beliefnet.engine.ir.semiring import MAX_PRODUCT
from beliefnet.utils.typing import FloatArray, IntArray

_BASE = 2.0**320
_MAX_MANTISSA, _MIN_MANTISSA = 2.0**160, 2.0**-160
_LOG_BASE = math.log(_BASE)
_MIN_TERM = 1e-300
_TIE_TOLERANCE = 1e-12
"""Rounding may rank terms with a smaller relative difference either way."""


class CircuitWorkspace(NamedTuple):
    """A circuit, and the memory for one evaluation at a time."""

    compiled: CompiledCircuit
    values: FloatArray
    gradients: FloatArray
    traced_inputs: IntArray
    stack: IntArray

    @classmethod
    def from_circuit(cls, compiled: CompiledCircuit) -> "CircuitWorkspace":
        values, gradients = (np.zeros((len(compiled.circuit.nodes), 2)) for _ in range(2))
        values[ONE, 0] = 1.0
        return cls(compiled, values, gradients, *np.zeros((2, compiled.input_count + 2), np.int64))


@inline
def _normalize_number(mantissa: float, exponent: float) -> tuple[float, float]:
    while (mantissa < _MIN_MANTISSA) & (mantissa > 0):  # one branch, which is predictable
        mantissa, exponent = mantissa * _BASE, exponent - 1
    while mantissa > _MAX_MANTISSA:
        mantissa, exponent = mantissa / _BASE, exponent + 1
    return mantissa, exponent


@inline
def _add_numbers(
    total: float, total_exponent: float, term: float, exponent: float, maximizes: bool
) -> tuple[float, float]:
    """Return the sum or the maximum of two numbers, which need not be normalized."""
    if exponent != total_exponent:
        if term == 0:
            return total, total_exponent
        if total != 0:
            total, total_exponent = _normalize_number(total, total_exponent)
            term, exponent = _normalize_number(term, exponent)
            if exponent < total_exponent:
                term, exponent = term * _BASE ** (exponent - total_exponent), total_exponent
            else:
                total *= _BASE ** (total_exponent - exponent)
    return max(total, term) if maximizes else total + term, exponent


@inline
def _scale_mantissa(mantissa: float, exponent: float) -> float:
    if mantissa == 0 or exponent == 0:
        return mantissa
    return float(mantissa * _BASE ** (exponent / 2) * _BASE ** (exponent / 2))


@inline
def set_value(workspace: CircuitWorkspace, node: int, value: float) -> None:
    workspace.values[node, 0], workspace.values[node, 1] = _normalize_number(value, 0.0)


@inline
def set_log_value(workspace: CircuitWorkspace, node: int, log_value: float) -> None:
    mantissa = exponent = 0.0
    if log_value > -math.inf:
        exponent = float(math.floor(log_value / _LOG_BASE + 0.5))
        mantissa = math.exp(log_value - exponent * _LOG_BASE) if log_value else 1.0
    workspace.values[node, 0], workspace.values[node, 1] = mantissa, exponent


@inline
def _compute_term(workspace: CircuitWorkspace, term: int) -> tuple[float, float]:
    _, operands, coefficients = workspace.compiled.circuit
    values, left, right = workspace.values, operands[uint(term), 0], operands[uint(term), 1]
    mantissa = values[left, 0] * values[right, 0] * coefficients[uint(term)]
    return mantissa, values[left, 1] + values[right, 1]


@inline
def evaluate_forward(workspace: CircuitWorkspace, semiring: int) -> float:
    """Compute the internal nodes from the inputs, and return the log total.

    With ``MAX_PRODUCT`` every node is a maximum; otherwise each node has its own form.
    """
    compiled, values, nodes = workspace.compiled, workspace.values, workspace.compiled.circuit.nodes
    has_exponents = False
    for node in range(compiled.input_count):
        has_exponents |= values[node, 1] != 0
    for node in range(compiled.input_count, len(nodes)):
        maximizes = semiring == MAX_PRODUCT or nodes[node, FORM] == MAXIMUM
        term, total_exponent = sint(nodes[node, FIRST_TERM]), 0.0
        total = _compute_term(workspace, term)[0]
        if has_exponents:
            total_exponent = _compute_term(workspace, term)[1]
        # Most nodes have two or three terms, so a vectorized loop would be slower.
        while (term := term + 1) < nodes[node, END_TERM]:
            mantissa, exponent = _compute_term(workspace, term)
            if has_exponents:
                total, total_exponent = _add_numbers(
                    total, total_exponent, mantissa, exponent, maximizes
                )
            else:
                total = max(total, mantissa) if maximizes else total + mantissa
        values[node, 0], values[node, 1] = _normalize_number(total, total_exponent)
        has_exponents |= values[node, 1] != 0
    mantissa, exponent = values[compiled.root, 0], values[compiled.root, 1]
    if mantissa == 0:
        return -math.inf
    return float(math.log(mantissa) + exponent * _LOG_BASE + compiled.log_scale)


@inline
def evaluate_reverse(workspace: CircuitWorkspace, semiring: int) -> None:
    """Compute the root's gradient for every node."""
    compiled, values, gradients = workspace.compiled, workspace.values, workspace.gradients
    nodes, operands, coefficients = compiled.circuit
    for node in range(len(nodes)):
        gradients[node, 0] = gradients[node, 1] = 0.0
    gradients[compiled.root, 0] = 1.0
    for node in range(compiled.root, 0, -1):
        gradient, exponent = _normalize_number(gradients[node, 0], gradients[node, 1])
        gradients[node, 0], gradients[node, 1] = gradient, exponent
        # A node whose value is zero contributes no probability, whatever its gradient.
        if values[node, 0] != 0 and gradient != 0:
            for term in range(nodes[node, FIRST_TERM], nodes[node, END_TERM]):
                for side in range(2):
                    operand, other = operands[term, side], operands[term, 1 - side]
                    if operand != ONE:
                        gradients[operand, 0], gradients[operand, 1] = _add_numbers(
                            gradients[operand, 0],
                            gradients[operand, 1],
                            gradient * coefficients[term] * values[other, 0],
                            exponent + values[other, 1],
                            semiring == MAX_PRODUCT,
                        )


@inline
def compute_log_gradient(workspace: CircuitWorkspace, node: int) -> float:
    """Return the logarithm of the node's gradient divided by the root's value."""
    gradients, values, root = workspace.gradients, workspace.values, workspace.compiled.root
    if gradients[node, 0] == 0:
        return -math.inf
    exponent: float = gradients[node, 1] - values[root, 1]
    return math.log(gradients[node, 0] / values[root, 0]) + exponent * _LOG_BASE


@inline
def compute_flow(workspace: CircuitWorkspace, node: int) -> float:
    """Return the fraction of the root's value that passes through the node."""
    gradients, values, root = workspace.gradients, workspace.values, workspace.compiled.root
    mantissa = values[node, 0] * gradients[node, 0] / values[root, 0]
    return _scale_mantissa(mantissa, values[node, 1] + gradients[node, 1] - values[root, 1])


@inline
def trace_inputs(workspace: CircuitWorkspace, semiring: int) -> int:
    """Follow the first best term of each maximum, and list the inputs in ``traced_inputs``.

    All terms of a sum lead to the same inputs. Return the number of inputs.
    """
    compiled, values, stack = workspace.compiled, workspace.values, workspace.stack
    nodes, operands, _ = compiled.circuit
    stack[0], depth, count = compiled.root, int(compiled.root != ONE), 0
    while depth:
        depth -= 1
        node = stack[depth]
        if node < compiled.input_count:
            workspace.traced_inputs[count], count = node, count + 1
            continue
        maximizes = semiring == MAX_PRODUCT or nodes[node, FORM] == MAXIMUM
        threshold = values[node, 0] * (1 - _TIE_TOLERANCE) if maximizes else _MIN_TERM
        term = sint(nodes[node, FIRST_TERM])
        while True:
            mantissa, exponent = _compute_term(workspace, term)
            if exponent != values[node, 1] and maximizes:
                mantissa = _scale_mantissa(mantissa, exponent - values[node, 1])
            if (mantissa >= threshold) | (term + 1 == nodes[node, END_TERM]):
                break
            term += 1
        for side in range(2):
            stack[depth] = operands[term, side]
            depth += operands[term, side] != ONE
    return count
