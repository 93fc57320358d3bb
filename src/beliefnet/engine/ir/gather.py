"""The look-ups that slice factors by the codes of each row of a batch."""

from typing import NamedTuple

from beliefnet.utils.typing import FloatArray, IntArray


class Gathers(NamedTuple):
    """Gather ``g`` has a range of axes and a range of cells.

    Its offset in a row is the sum, over its axes, of the column's code times the stride. It reads
    ``values`` at each of its cells plus that offset. The first ``leaf_count`` gathers give leaves,
    cells by rows. Each other one has a single cell, which is a logarithm, and these are summed.
    """

    axis_start: IntArray
    columns: IntArray
    strides: IntArray
    cell_start: IntArray
    cells: IntArray
    values: FloatArray
    leaf_count: int
