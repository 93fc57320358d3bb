"""The E-step for one connected component of incomplete families.

The expected count of a parameter is its value times the derivative of ln P(row), summed over rows
(Darwiche, "A differential approach to inference in Bayesian networks", 2003).
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.data.dataset import Codes
from beliefnet.engine import REQUIRES_GRADIENT, ExpectationBatch, Limits, pack_factors
from beliefnet.graph.dag import DAG
from beliefnet.model.lowering import Lowering
from beliefnet.model.parameter_vector import ParameterVector
from beliefnet.utils.typing import FloatArray, IntArray


class DistinctRows(NamedTuple):
    """Distinct rows of codes, the total weight of each, and the index of its first occurrence."""

    codes: NDArray[np.int16]
    weights: FloatArray
    first_indices: IntArray


class FamilyComponent:
    """Families that are connected through ``incomplete_variables``, which some rows omit.

    Each family gets a separate copy of every other variable, since one that is always observed
    creates no dependence between families.
    """

    def __init__(
        self,
        graph: DAG,
        parameters: ParameterVector,
        families: Sequence[int],
        incomplete_variables: Collection[int],
    ) -> None:
        self.families = families
        local_indices: dict[tuple[int, int], int] = {}
        scopes = [
            [
                local_indices.setdefault(
                    (member, -1 if member in incomplete_variables else child), len(local_indices)
                )
                for member in (*graph.parent_indices[child], child)
            ]
            for child in families
        ]
        source_variables = [member for member, _ in local_indices]
        self.variable_indices = sorted(set(source_variables))
        """The members of all the families."""
        self._source_columns = np.searchsorted(self.variable_indices, source_variables)
        lowering = Lowering(len(parameters.cpts[member].states) for member in source_variables)
        parameter_scopes: list[Sequence[int]] = []
        for child, (*local_parents, local_child) in zip(families, scopes, strict=True):
            cpt = parameters.cpts[child]
            if parameters.is_fixed(child):
                cpt.lower_to_factors(lowering, local_parents, local_child)
            else:
                parameter_scopes += cpt.expose(lowering, local_parents, local_child)
        tables = [
            np.ones([lowering.cardinalities[variable] for variable in scope])
            for scope in parameter_scopes
        ]
        factors = pack_factors(
            lowering.cardinalities, lowering.scopes, lowering.tables, lowering.owners
        ).append_factors(parameter_scopes, tables, REQUIRES_GRADIENT)
        self.batch = ExpectationBatch(factors, len(local_indices))
        self.parameter_indices = np.concatenate(
            [parameters.source_cells[parameters.get_cell_slice(child)] for child in families]
        )
        """The index in the parameter vector of each factor cell that requires a gradient."""

    def deduplicate_rows(
        self, codes: Codes, weights: FloatArray, row_indices: IntArray
    ) -> DistinctRows:
        """Merge equal rows, given ``codes`` of shape (variable count, row count)."""
        rows = np.ascontiguousarray(codes.T)
        keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return DistinctRows(
            rows[first_indices].take(self._source_columns, axis=1).astype(np.int16),
            np.bincount(inverse, weights).astype(np.float64),
            row_indices[first_indices],
        )

    def compute_expected_counts(
        self, values: FloatArray, rows: DistinctRows, limits: Limits
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the expected count of each of ``parameter_indices``, and each row's ln P."""
        return self.batch.compute_counts(
            values[self.parameter_indices], rows.codes, rows.weights, limits
        )
