"""The ``parent_order`` option of UAI and XDSL, whose tables aGrUM writes in non-standard order."""

from collections.abc import Sequence

from beliefnet.formats.source import LineError
from beliefnet.utils.typing import FloatArray

PARENT_ORDERS = ("standard", "reversed")


def depends_on_parent_order(parent_cardinalities: Sequence[int]) -> bool:
    """Return whether the two orders give different tables."""
    return sum(cardinality > 1 for cardinality in parent_cardinalities) > 1


def to_standard_order(values: FloatArray, shape: Sequence[int]) -> FloatArray:
    """Return a table of ``shape`` from ``values``, in which the first parent varies fastest."""
    *parent_shape, state_count = shape
    axes = [*reversed(range(len(parent_shape))), len(parent_shape)]
    return values.reshape(*reversed(parent_shape), state_count).transpose(axes)


def create_parent_order_error(line: int, marker: str, variable: str) -> LineError:
    """Create the error for a file in which ``marker`` indicates that aGrUM wrote it."""
    return LineError(
        line,
        f"{marker} that aGrUM wrote this file, so the rows of {variable} may have the first parent"
        " varying fastest, contrary to the standard. Specify parent_order='reversed'"
        " (--parent-order reversed) for aGrUM's order, or 'standard' for the last parent fastest.",
    )
