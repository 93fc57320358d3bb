"""Evidence as state weights: zero excludes a state, and one leaves it unconstrained.

Hard evidence has two compact forms: packed findings for one query, and codes for a batch.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnet.engine.ir.factors import concatenate_ranges
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

Codes = NDArray[np.signedinteger[Any]]
"""State indices, observed variables by rows; -1 is a missing value."""

pack_finding = struct.Struct("<3i").pack
"""Packs a variable's first state, its observed state and its end, as indices among all states.

Python joins bytes faster than it builds an array.
"""


class RowEvidence:
    """Converts the codes of the variables with these state ``spans`` to state weights."""

    def __init__(self, spans: IntArray, state_count: int) -> None:
        sizes = spans[:, 1] - spans[:, 0]
        self.state_indices = concatenate_ranges(spans[:, 0], sizes)
        """The states of the observed variables, as indices among all states."""
        self.columns = np.repeat(np.arange(len(spans)), sizes)
        """For each of those states, its variable's index in the codes."""
        self._states, self._state_count = self.state_indices - spans[self.columns, 0], state_count

    def compute_indicators(self, codes: Codes) -> BoolArray:
        """Return, for ``state_indices`` by rows, whether the row allows the state."""
        state_codes = codes[self.columns]
        indicators: BoolArray = (state_codes < 0) | (self._states == state_codes.T).T
        return indicators

    def compute_weights(self, row_codes: Codes) -> FloatArray:
        """Return the weight of every state in one row."""
        weights = np.ones(self._state_count)
        weights[self.state_indices] = self.compute_indicators(row_codes)
        return weights
