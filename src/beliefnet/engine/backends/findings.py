"""Applies packed findings to state weights."""

from beliefnet.engine.backends.kernel import inline, nonallocating_kernel
from beliefnet.engine.backends.primitives import sint, uint
from beliefnet.utils.typing import FloatArray


@inline
def _read_int32(packed: bytes, offset: int) -> int:
    value = 0
    for index in range(4):
        value |= sint(packed[uint(offset + index)]) << 8 * index
    return value


@inline
def apply_findings_inline(findings: bytes, weights: FloatArray, out: FloatArray) -> None:
    """Copy ``weights`` to ``out``, with zeros for the states that the findings exclude."""
    for state in range(len(weights)):
        out[state] = weights[state]
    for offset in range(0, len(findings), 12):
        observed_state = _read_int32(findings, offset + 4)
        for state in range(_read_int32(findings, offset), _read_int32(findings, offset + 8)):
            out[uint(state)] *= state == observed_state


apply_findings = nonallocating_kernel(apply_findings_inline)
