"""The parameters of a network as one flat vector.

Counts, priors, estimates and gradients all use its layout.
"""

from collections.abc import Collection, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from beliefnet.engine import compute_offsets
from beliefnet.model.cpt import CPT
from beliefnet.utils.typing import FloatArray

ScalarT = TypeVar("ScalarT", bound=np.generic)


class ParameterVector:
    """The concatenated parameter rows of some CPTs. A *cell* is an index into the vector.

    A row is one distribution over a variable's states. It is free, tied to a free row, or fixed.
    The variables in ``fixed_indices`` have no rows.

    Attributes:
        cpts: The CPT of each variable.
        values: The value of each cell in ``cpts``.
        row_offsets: The first row of each variable, followed by the row count.
        cell_offsets: The first cell of each variable, followed by the cell count.
        row_widths: The cell count of each row.
        row_starts: The first cell of each row.
        row_variables: The variable index of each row.
        free_row_mask: Whether each row is free.
        free_cell_mask: Whether each cell is in a free row.
        source_cells: For each cell, the cell to which it is tied, or otherwise itself.
    """

    def __init__(self, cpts: Sequence[CPT], fixed_indices: Collection[int] = ()) -> None:
        self.cpts = tuple(cpts)
        parameters = [
            CPT.parameters(cpt) if index in fixed_indices else cpt.parameters()
            for index, cpt in enumerate(cpts)
        ]
        self.values: FloatArray = np.concatenate([rows for rows, _ in parameters], axis=None)
        self.row_offsets = compute_offsets(len(rows) for rows, _ in parameters)
        self.cell_offsets = compute_offsets(rows.size for rows, _ in parameters)
        row_counts = np.diff(self.row_offsets)
        self.row_widths = np.repeat([len(cpt.states) for cpt in cpts], row_counts)
        self.row_starts = self.row_widths.cumsum() - self.row_widths
        self.row_variables = np.repeat(np.arange(len(cpts)), row_counts)
        sources = np.concatenate([source_indices for _, source_indices in parameters])
        row_shifts = np.where(
            sources < 0, 0, sources + self.row_offsets[self.row_variables] - np.arange(len(sources))
        )
        self.free_row_mask = (sources >= 0) & (row_shifts == 0)
        self.free_cell_mask = self.broadcast_rows(self.free_row_mask)
        cell_shifts = self.broadcast_rows(row_shifts * self.row_widths)
        self.source_cells = np.arange(len(self.values)) + cell_shifts

    def get_cell_slice(self, variable_index: int) -> slice:
        return slice(*self.cell_offsets[variable_index : variable_index + 2].tolist())

    def get_row_slice(self, variable_index: int) -> slice:
        return slice(*self.row_offsets[variable_index : variable_index + 2].tolist())

    def is_fixed(self, variable_index: int) -> bool:
        """Return whether the variable has no rows."""
        return bool(self.row_offsets[variable_index] == self.row_offsets[variable_index + 1])

    def sum_rows(self, cell_values: FloatArray) -> FloatArray:
        """Sum the cells of each row, along the last axis."""
        return np.add.reduceat(cell_values, self.row_starts, axis=-1)

    def broadcast_rows(self, row_values: NDArray[ScalarT]) -> NDArray[ScalarT]:
        """Repeat each row's value for all of its cells, along the last axis."""
        return row_values.repeat(self.row_widths, axis=-1)

    @property
    def uniform_values(self) -> FloatArray:
        """``values`` with every free row replaced by the uniform distribution."""
        return np.where(self.free_cell_mask, self.broadcast_rows(1 / self.row_widths), self.values)

    def normalize_counts(self, counts: FloatArray, default_values: FloatArray) -> FloatArray:
        """Normalise the free rows with a positive total; other rows get ``default_values``."""
        totals = self.broadcast_rows(self.sum_rows(counts))
        return np.divide(
            counts, totals, out=default_values.copy(), where=self.free_cell_mask & (totals > 0)
        )

    def create_cpt(self, variable_index: int, cell_values: FloatArray) -> CPT:
        """Copy one variable's CPT with new values for that variable's cells."""
        cpt = self.cpts[variable_index]
        if self.is_fixed(variable_index):
            return cpt
        return cpt.with_parameters(cell_values.reshape(-1, len(cpt.states)))

    def create_cpts(self, values: FloatArray) -> list[CPT]:
        """Copy every CPT with new values for all cells."""
        return [
            self.create_cpt(index, values[self.get_cell_slice(index)])
            for index in range(len(self.cpts))
        ]
