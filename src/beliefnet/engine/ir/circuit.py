"""An arithmetic circuit: a program's forward steps, unrolled over their non-zero entries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.utils.typing import FloatArray, IntArray

NodeIndices = NDArray[np.uint32]

ONE = 0
"""The node whose value is one. The input nodes follow it, and then the internal nodes."""

FIRST_TERM, END_TERM, FORM = range(3)
"""The columns of ``Circuit.nodes``."""

SUM, LINEAR, MAXIMUM = range(3)
"""The forms of nodes. A linear node is a sum whose second operands are all ``ONE``."""

MAX_SAFE_VALUE = 1e100
"""An unscaled evaluation whose total exceeds this may have overflowed."""

MIN_LIKELIHOOD = 1e-200
"""If every factor is a CPT, underflow is negligible beside a total of at least this."""


class Circuit(NamedTuple):
    """Each node is the sum or the maximum of terms: a coefficient times two earlier nodes."""

    nodes: NodeIndices
    operands: NodeIndices
    coefficients: FloatArray


class CompiledCircuit(NamedTuple):
    """A circuit that takes any evidence as input.

    Node ``1 + s`` is the weight of state ``s``. The parameters follow: the cells of the factors
    that require a gradient.
    """

    circuit: Circuit
    root: int
    log_scale: float
    """The logarithm of the constant by which the root's value must be multiplied."""
    min_safe_value: float
    """If no positive value or gradient is below this, no product has underflowed."""
    state_start: IntArray
    input_count: int
    """The number of nodes without terms, ``ONE`` included."""

    @property
    def state_count(self) -> int:
        return int(self.state_start[-1])

    @property
    def size(self) -> int:
        """The number of nodes and terms, to which the evaluation time is proportional."""
        return len(self.circuit.nodes) + len(self.circuit.operands)
