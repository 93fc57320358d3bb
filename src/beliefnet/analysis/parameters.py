"""The parameter vector for sensitivity analysis, with labels, co-variation and a lowering.

Under proportional co-variation, a change to one cell scales the other cells of its row by a common
factor, so that the row still sums to 1. If they are all 0, they get equal values.
"""

from collections.abc import Sequence
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from beliefnet.analysis.row_labels import create_row_labels
from beliefnet.inference.context import InferenceContext
from beliefnet.inference.lowering import LoweredNetwork
from beliefnet.model.lowering import Lowering
from beliefnet.model.parameter_vector import ParameterVector
from beliefnet.utils.labels import find_state_index
from beliefnet.utils.typing import FloatArray


class SensitivityParameters(ParameterVector):
    """The parameters of a network, and a lowering in which each is an entry of a factor.

    Attributes:
        reported_cells: The free cells that results list. A row of two cells has one independent
            parameter, so one of them is listed; a row of one cell has none.
        complements: For each cell, the sum of the other cells of its row.
        lowered_network: The lowering.
        factor_indices: The factors of the lowering whose entries are parameters.
        entry_cells: For each entry of those factors, in the layout of all factors' values, the free
            cell that determines it. Other entries have -1.
    """

    def __init__(self, context: InferenceContext) -> None:
        super().__init__(context.cpts)
        self._graph = context.graph
        self._labels = list(map(create_row_labels, self.cpts))
        is_reported = self.broadcast_rows(self.row_widths > 2)
        states = np.array([labels.reported_state for labels in self._labels])
        is_reported[(self.row_starts + states[self.row_variables])[self.row_widths == 2]] = True
        self.reported_cells = np.flatnonzero(is_reported & self.free_cell_mask)
        self._prepare_covariation()
        self._lower_network(context)

    def _prepare_covariation(self) -> None:
        # For a dominant cell, subtracting it from the row's sum would cause catastrophic
        # cancellation, so the other cells are summed directly.
        is_dominant = self.values > 0.75
        self._dominant_cells = np.flatnonzero(is_dominant)
        self._dominant_rows = self.broadcast_rows(np.arange(len(self.row_widths)))[is_dominant]
        weights = np.where(is_dominant, 0, self.values)
        self.complements = self.broadcast_rows(self.sum_rows(self.values)) - self.values
        self.complements[is_dominant] = self.sum_rows(weights)[self._dominant_rows]
        weights[self.broadcast_rows(self.sum_rows(weights) == 0) & ~is_dominant] = 1
        self._non_dominant_weights = np.divide(
            weights, self.broadcast_rows(self.sum_rows(weights)), out=weights, where=weights > 0
        )

    def _lower_network(self, context: InferenceContext) -> None:
        cell_ranges: dict[int, tuple[int, int]] = {}

        def expose_cpt(into: Lowering, parents: Sequence[int], child: int) -> None:
            start = self.cell_offsets.item(child)
            for scope in self.cpts[child].expose(into, parents, child):
                end = start + prod(into.cardinalities[variable] for variable in scope)
                cell_ranges[len(into.tables)] = start, end
                into.factor(scope, self.values[start:end])
                start = end

        self.lowered_network = LoweredNetwork(self._graph, self.cpts, context.details, expose_cpt)
        factors = self.lowered_network.factors
        self.factor_indices = np.array(list(cell_ranges), np.int64)
        self.entry_cells = np.full(len(factors.values), -1)
        free_sources = np.where(self.free_cell_mask[self.source_cells], self.source_cells, -1)
        for factor_index, (start, end) in cell_ranges.items():
            offset = factors.value_start.item(factor_index)
            self.entry_cells[offset : offset + end - start] = free_sources[start:end]

    def compute_complement_means(self, gradients: FloatArray) -> FloatArray:
        """Average over the other cells of each cell's row, with the weights of co-variation."""
        terms = gradients * self.values
        means = self.broadcast_rows(self.sum_rows(terms)) - terms
        means /= np.maximum(self.complements, 0.2)  # Only dominant cells have less.
        dominant_means = self.sum_rows(gradients * self._non_dominant_weights)
        means[:, self._dominant_cells] = dominant_means[:, self._dominant_rows]
        return means

    def get_rows(self, variable_index: int) -> FloatArray:
        """Return a view of one variable's values, with a row for each distribution."""
        cardinality = len(self.cpts[variable_index].states)
        return self.values[self.get_cell_slice(variable_index)].reshape(-1, cardinality)

    def compute_covaried_rows(self, cell: int, value: float, complement: float) -> FloatArray:
        """Return the rows of the cell's variable, with the cell and its complement replaced."""
        variable_index, row, state_index = self.locate_cell(cell)
        rows = self.get_rows(variable_index).copy()
        weights = np.delete(rows[row], state_index)
        weights = weights if weights.any() else weights + 1
        rows[row] = np.insert(weights / weights.sum() * complement, state_index, value)
        return rows

    def find_cell_variables(self, cells: Any) -> Any:
        """Return the variable index of a cell, or of each in an array of cells."""
        return self.cell_offsets.searchsorted(cells, "right") - 1

    def locate_cell(self, cell: int) -> tuple[int, int, int]:
        """Return a cell's variable index, its row within that variable, and its state index."""
        variable_index = int(self.find_cell_variables(cell))
        offset = int(cell) - self.cell_offsets.item(variable_index)
        return variable_index, *divmod(offset, len(self.cpts[variable_index].states))

    def describe_cell(self, cell: int) -> tuple[str, str, str]:
        """Return a cell's variable name, state label and row label."""
        variable_index, row, state_index = self.locate_cell(cell)
        cpt = self.cpts[variable_index]
        return cpt.name, cpt.states[state_index], self._labels[variable_index].format_row(row)

    def find_cell(self, variable: str, state: object, given: object) -> int:
        """Return the cell with these labels. This is the inverse of ``describe_cell``."""
        variable_index = self._graph.get_index(variable)
        cpt, rows = self.cpts[variable_index], self.get_row_slice(variable_index)
        state_index = find_state_index(cpt.name, cpt.states, state)
        row = self._labels[variable_index].find_row(given, self.free_row_mask[rows])
        return int(self.row_starts[rows][row]) + state_index

    def extract_free_cells(self, cell_values: FloatArray, variable: str) -> FloatArray:
        """Copy the values for one variable's free cells, in the shape in which it is reported."""
        variable_index = self._graph.get_index(variable)
        cells = self.get_cell_slice(variable_index)
        free_values: FloatArray = cell_values[cells][self.free_cell_mask[cells]]
        return free_values.reshape(self._labels[variable_index].shape)


_cache: WeakKeyDictionary[InferenceContext, SensitivityParameters] = WeakKeyDictionary()


def get_parameters(context: InferenceContext) -> SensitivityParameters:
    """Return the parameters of a network, which are cached for the lifetime of its context."""
    if context not in _cache:
        _cache[context] = SensitivityParameters(context)
    return _cache[context]
