"""A program: a list of pairwise contractions over one buffer."""

from typing import NamedTuple

import numpy as np

from beliefnet.utils.typing import FloatArray, IntArray

FIRST_AXIS, END_AXIS, SIZE, OFFSET = range(4)
"""The columns of ``Program.tables``."""

OUT, LEFT, RIGHT, CLUSTER_SIZE, SEMIRING, USES_BLAS, RELAXED_VARIABLE = range(7)
"""The columns of ``Program.steps``."""

UNIT_TABLE = 0
"""The table that holds the constant one. A contraction with it only reduces."""

MIN_EXPONENT, MAX_EXPONENT = -500, 450
"""Tables are rescaled into this range of binary exponents, so that no product underflows."""

STATUS_OK, STATUS_ZERO, STATUS_OUT_OF_RANGE = range(3)
"""The outcome of a run: finished, stopped at an all-zero table, or in need of logarithms."""


class Program(NamedTuple):
    sizes: IntArray
    axes: IntArray
    tables: IntArray
    """For each table: its range of ``axes`` in C order, its cell count and its buffer offset."""
    steps: IntArray
    """``OUT`` is ``LEFT`` times ``RIGHT`` in the ``SEMIRING``, reduced over the other axes.

    ``CLUSTER_SIZE`` is the number of products. If a step maximizes before every summed variable is
    eliminated, ``RELAXED_VARIABLE`` is one of the variables that it maximizes; otherwise it is -1.
    """
    result_tables: IntArray
    """The table proportional to each target's marginal (-1 if the target has one state left),
    followed by the table proportional to the gradient of each factor that requires one."""
    leaf_count: int
    forward_step_count: int
    """The last forward step computes the root."""
    cell_count: int
    """The length of the buffer."""
    batch_axis: int
    """The variable that indexes independent rows, or -1. It is the innermost axis of each table
    that depends on the row, the root included."""

    @property
    def forward_steps(self) -> IntArray:
        return self.steps[: self.forward_step_count]

    @property
    def root(self) -> int:
        return int(self.steps[self.forward_step_count - 1, OUT])

    def get_table(self, buffer: FloatArray, table: int) -> tuple[list[int], FloatArray]:
        """Return the table's variables and its view of ``buffer``."""
        first_axis, end_axis, size, offset = self.tables[table].tolist()
        variables = self.axes[first_axis:end_axis]
        return variables.tolist(), buffer[offset : offset + size].reshape(self.sizes[variables])


class ProgramState(NamedTuple):
    """The buffer of a program that has run."""

    program: Program
    buffer: FloatArray
    log_total: float
    """The logarithm of the root's sum. If it is -inf, the tables are undefined."""
    is_logarithmic: bool

    def get_log_root(self) -> tuple[list[int], FloatArray]:
        """Return the root's variables, and the logarithm of its normalized table."""
        variables, table = self.program.get_table(self.buffer, self.program.root)
        if self.is_logarithmic:
            return variables, table - self.log_total
        with np.errstate(divide="ignore"):
            return variables, np.log(table / table.sum())
