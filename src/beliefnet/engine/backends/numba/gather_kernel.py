"""Slices factors by the codes of a chunk of rows."""

import numpy as np

from beliefnet.engine.backends.kernel import kernel
from beliefnet.engine.backends.primitives import uint
from beliefnet.engine.ir.evidence import Codes
from beliefnet.engine.ir.gather import Gathers
from beliefnet.utils.typing import FloatArray


@kernel
def gather_rows(
    gathers: Gathers, codes: Codes, start: int, leaves: FloatArray, log_products: FloatArray
) -> None:
    """See ``Backend.gather_rows``."""
    axis_start, columns, strides, cell_start, cells, values, leaf_count = gathers
    chunk_size = len(log_products)
    offsets, row_count = np.empty(chunk_size, np.int32), min(chunk_size, codes.shape[1] - start)
    for gather in range(len(axis_start) - 1):
        for row in range(chunk_size):
            offsets[row] = 0
        for axis in range(axis_start[gather], axis_start[gather + 1]):
            column, stride = uint(columns[axis]), np.int32(strides[axis])
            for row in range(row_count):
                offsets[row] += codes[column, uint(start + row)] * stride
        for row in range(row_count, chunk_size):
            offsets[row] = offsets[0]
        for index in range(cell_start[gather], cell_start[gather + 1]):
            cell = cells[index]
            if gather < leaf_count:
                for row in range(chunk_size):
                    leaves[uint(index), row] = values[uint(cell + offsets[row])]
            else:
                for row in range(chunk_size):
                    log_products[row] += values[uint(cell + offsets[row])]
