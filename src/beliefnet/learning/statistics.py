"""Sufficient statistics of a table: counts that are summed over its chunks, local or remote."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from beliefnet.data.counting import count_configurations
from beliefnet.data.dataset import Codes
from beliefnet.data.encoding import MISSING_CODE
from beliefnet.data.table_encoder import ChunkSummary, EncodedChunk
from beliefnet.engine import Limits
from beliefnet.errors import ImpossibleEvidenceError, InputError
from beliefnet.graph.traversal import find_reachable
from beliefnet.learning.expectation import DistinctRows, FamilyComponent
from beliefnet.model.cpt import CPT
from beliefnet.model.parameter_vector import ParameterVector
from beliefnet.network import Network
from beliefnet.utils.cluster import Cluster
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

_BLOCK_CELL_COUNT = 2**20


class _Counts(NamedTuple):
    """A count for each parameter, and the log-likelihood that those counts do not determine."""

    cell_counts: FloatArray
    log_likelihood: float = 0.0
    impossible_row: int | None = None
    """The index of a row that has probability 0 for all values of the free parameters."""


class CountingPlan:
    """Determines which families are counted directly, and which require inference.

    A family is identified by the index of its child. ``column_indices`` has each variable's index
    in a chunk's codes, or -1; ``has_missing`` is a mask over those columns.
    """

    def __init__(
        self,
        net: Network,
        parameters: ParameterVector,
        column_indices: Sequence[int],
        has_missing: BoolArray,
    ) -> None:
        self.parameters, self.column_indices = parameters, column_indices
        graph = net.graph
        self.members = [[*parents, child] for child, parents in enumerate(graph.parent_indices)]
        observed_variables = [index for index, column in enumerate(column_indices) if column >= 0]
        self.relevant_variables = sorted(
            find_reachable(observed_variables, graph.parent_indices.__getitem__)
        )
        """The observed variables and their ancestors. The others are barren in every row."""
        self.hidden_variables = [
            index for index in self.relevant_variables if column_indices[index] < 0
        ]
        incomplete_variables = {
            *self.hidden_variables,
            *(index for index in observed_variables if has_missing[column_indices[index]]),
        }
        self.latent_families = {
            child
            for child in self.relevant_variables
            if min(column_indices[member] for member in self.members[child]) < 0
            or self._has_latent_noise(child)
        }
        """The families that no row observes completely."""
        pending_families = {
            child
            for child in self.relevant_variables
            if child in self.latent_families
            or incomplete_variables.intersection(self.members[child])
        }
        neighbors: list[list[int]] = [[] for _ in column_indices]
        for child in sorted(pending_families):
            for parent in incomplete_variables.intersection(graph.parent_indices[child]):
                neighbors[child].append(parent)
                neighbors[parent].append(child)
        self.components = []
        while pending_families:
            families = sorted(find_reachable([min(pending_families)], neighbors.__getitem__))
            self.components.append(
                FamilyComponent(graph, parameters, families, incomplete_variables)
            )
            pending_families.difference_update(families)
        self.incomplete_families = [
            child for component in self.components for child in component.families
        ]

    def _has_latent_noise(self, child: int) -> bool:
        """Return whether a fitted CPT combines several parameter rows, as a noisy gate does."""
        cpt = self.parameters.cpts[child]
        no_configurations = np.empty((0, len(cpt.parents)), np.int64)
        return not self.parameters.is_fixed(child) and cpt.selected(no_configurations) is None

    def select_codes(
        self, chunk: EncodedChunk, variable_indices: Sequence[int], rows: IntArray | slice
    ) -> Codes:
        """Copy the codes of variables in ``rows``. A variable without a column is missing."""
        columns = np.array([self.column_indices[index] for index in variable_indices])
        codes = chunk.codes[(columns, rows) if isinstance(rows, slice) else np.ix_(columns, rows)]
        codes[columns < 0] = MISSING_CODE
        return codes

    def find_incomplete_rows(self, chunk: EncodedChunk, component: FamilyComponent) -> BoolArray:
        """Return a mask of the rows that require inference in ``component``."""
        is_latent = not self.latent_families.isdisjoint(component.families)
        mask = np.full(chunk.codes.shape[1], is_latent)
        if not is_latent:
            for index in component.variable_indices:
                mask |= chunk.codes[self.column_indices[index]] == MISSING_CODE
        return mask


def _count_complete_rows(chunk: EncodedChunk, plan: CountingPlan) -> _Counts:
    """Count each family in the rows that require no inference in its component."""
    excluded_rows: dict[int, BoolArray] = {}
    for component in plan.components:
        mask = plan.find_incomplete_rows(chunk, component)
        excluded_rows |= dict.fromkeys(component.families, mask)
    parameters = plan.parameters
    counts, log_likelihood = np.zeros(len(parameters.values)), 0.0
    fixed_zero_mask = ~parameters.free_cell_mask & (parameters.values == 0)
    for child in plan.relevant_variables:
        cpt, cells = parameters.cpts[child], parameters.get_cell_slice(child)
        is_fixed_zero = fixed_zero_mask[cells].reshape(-1, len(cpt.states))
        blocks = _iterate_observed_blocks(chunk, plan, child, excluded_rows.get(child))
        for row_indices, codes, weights in blocks:
            if parameters.is_fixed(child):
                probabilities = compute_child_probabilities(cpt, codes)
                is_impossible = probabilities == 0
                log_likelihood += np.log(probabilities + is_impossible) @ weights
            else:
                indices = _find_parameter_cells(cpt, codes)
                counts[cells] += count_configurations(indices, is_fixed_zero.shape, weights)
                is_impossible = is_fixed_zero[indices] if is_fixed_zero.any() else np.False_
            if is_impossible.any():
                return _Counts(counts, impossible_row=int(row_indices[is_impossible.argmax()]))
    return _Counts(counts, float(log_likelihood))


def _count_available_rows(chunk: EncodedChunk, plan: CountingPlan) -> _Counts:
    """Count each incomplete family in all rows that observe it, to initialise EM."""
    parameters = plan.parameters
    counts = np.zeros(len(parameters.values))
    for child in plan.incomplete_families:
        if not parameters.is_fixed(child):
            cpt, cpt_counts = parameters.cpts[child], counts[parameters.get_cell_slice(child)]
            shape = len(cpt_counts) // len(cpt.states), len(cpt.states)
            for _, codes, weights in _iterate_observed_blocks(chunk, plan, child, np.False_):
                cpt_counts += count_configurations(
                    _find_parameter_cells(cpt, codes), shape, weights
                )
    return _Counts(counts)


def compute_child_probabilities(cpt: CPT, family_codes: Any) -> FloatArray:
    """Compute P(child | parents) in each row, from the codes of the parents and then the child."""
    child_codes = family_codes[-1]
    probabilities: FloatArray = cpt.rows(family_codes[:-1].T)[
        np.arange(len(child_codes)), child_codes
    ]
    return probabilities


def _find_parameter_cells(cpt: CPT, family_codes: Any) -> tuple[IntArray, Codes]:
    """Return the row and column in the CPT's parameters of each observation of its family."""
    parameter_rows = cpt.selected(family_codes[:-1].T)
    assert parameter_rows is not None
    return parameter_rows, family_codes[-1]


def _iterate_observed_blocks(
    chunk: EncodedChunk, plan: CountingPlan, child: int, excluded_rows: BoolArray | np.bool_ | None
) -> Iterator[tuple[IntArray, Codes, FloatArray]]:
    """Yield the indices, family codes and weights of the rows that observe a family, in blocks.

    ``excluded_rows`` is a mask, False to exclude no observed row, or None if no value is missing.
    """
    if child in plan.latent_families:
        return
    members, row_count = plan.members[child], chunk.codes.shape[1]
    block_size = 1 + _BLOCK_CELL_COUNT // (len(members) + len(plan.parameters.cpts[child].states))
    for start in range(0, row_count, block_size):
        block = slice(start, min(start + block_size, row_count))
        row_indices = np.arange(block.start, block.stop)
        codes = plan.select_codes(chunk, members, block)
        weights = np.ones(len(row_indices)) if chunk.weights is None else chunk.weights[block]
        if excluded_rows is not None or chunk.weights is not None:
            mask = (weights > 0) & (codes.min(axis=0) > MISSING_CODE)
            if isinstance(excluded_rows, np.ndarray):
                mask &= ~excluded_rows[block]
            row_indices, codes, weights = row_indices[mask], codes[:, mask], weights[mask]
        yield row_indices, codes, weights


def _find_distinct_rows(chunk: EncodedChunk, plan: CountingPlan) -> list[DistinctRows]:
    """Find the distinct rows that require inference, for each component."""
    weights = np.ones(chunk.codes.shape[1]) if chunk.weights is None else chunk.weights
    component_rows = []
    for component in plan.components:
        row_indices = np.flatnonzero(plan.find_incomplete_rows(chunk, component) & (weights > 0))
        codes = plan.select_codes(chunk, component.variable_indices, row_indices)
        component_rows.append(component.deduplicate_rows(codes, weights[row_indices], row_indices))
    return component_rows


def _count_incomplete_rows(
    component_rows: list[DistinctRows], plan: CountingPlan, values: FloatArray, limits: Limits
) -> _Counts:
    """Compute the expected counts of the rows that require inference, under ``values``."""
    counts, log_likelihood = np.zeros(len(values)), 0.0
    for component, rows in zip(plan.components, component_rows, strict=True):
        expected_counts, log_probabilities = component.compute_expected_counts(values, rows, limits)
        if (impossible_rows := rows.first_indices[log_probabilities == -np.inf]).size:
            return _Counts(counts, impossible_row=int(impossible_rows.min()))
        np.add.at(counts, component.parameter_indices, expected_counts)
        log_likelihood += float(log_probabilities @ rows.weights)
    return _Counts(counts, float(log_likelihood))


class TableStatistics:
    """Implements ``em.SufficientStatistics`` for a table whose encoded chunks are on a cluster."""

    def __init__(
        self,
        net: Network,
        parameters: ParameterVector,
        variables: Sequence[str],
        cluster: Cluster,
        chunk_handles: list[Any],
        summaries: Sequence[ChunkSummary],
        limits: Limits,
    ) -> None:
        self._cluster, self._chunk_handles, self._limits = cluster, chunk_handles, limits
        self._chunk_sizes = [summary.row_count for summary in summaries]
        self.parameters, self.row_count = parameters, sum(self._chunk_sizes)
        self.total_weight = sum(summary.total_weight for summary in summaries)
        if not self.total_weight > 0:
            raise InputError("The data has no rows, or the row weights are all zero")
        missing_counts = np.sum([summary.missing_counts for summary in summaries], axis=0)
        # A column whose values are all missing is equivalent to an absent column.
        indices_by_name = {
            name: index
            for index, name in enumerate(variables)
            if missing_counts[index] < self.row_count
        }
        column_indices = [indices_by_name.get(name, -1) for name in net.variables]
        self.plan = CountingPlan(net, parameters, column_indices, missing_counts > 0)
        self.hidden_variables: Sequence[int] = self.plan.hidden_variables
        self.latent_families: Collection[int] = self.plan.latent_families
        self.incomplete_families: Sequence[int] = self.plan.incomplete_families
        self._plan_handle = cluster.scatter(self.plan)
        self.complete_counts, self._fixed_log_likelihood = self._sum_counts(
            _count_complete_rows, chunk_handles
        )
        self._distinct_row_handles: list[Any] = []

    def compute_available_counts(self) -> FloatArray:
        return self._sum_counts(_count_available_rows, self._chunk_handles)[0]

    def prepare_inference(self, iteration_count: int) -> None:
        self._distinct_row_handles = self._cluster.submit_tasks(
            _find_distinct_rows, self._chunk_handles, self._plan_handle
        )
        row_counts = np.sum(self._cluster.map(_get_row_counts, self._distinct_row_handles), axis=0)
        for component, row_count in zip(self.plan.components, row_counts.tolist(), strict=True):
            component.batch.select_strategies(row_count * iteration_count)
        # The workers' copy of the plan lacks the selected strategies.
        self._plan_handle = self._cluster.scatter(self.plan)

    def compute_expected_counts(self, values: FloatArray) -> tuple[FloatArray, float]:
        counts, log_likelihood = self.complete_counts, self._fixed_log_likelihood
        log_likelihood += compute_log_likelihood(counts, values)
        if not self.plan.components:
            return counts, log_likelihood
        expected_counts, incomplete_log_likelihood = self._sum_counts(
            _count_incomplete_rows, self._distinct_row_handles, values, self._limits
        )
        return counts + expected_counts, log_likelihood + incomplete_log_likelihood

    def _sum_counts(
        self, count_chunk: Callable[..., _Counts], handles: list[Any], *args: Any
    ) -> tuple[FloatArray, float]:
        """Sum the counts and log-likelihoods of ``count_chunk`` over the chunks."""
        results = self._cluster.map(count_chunk, handles, self._plan_handle, *args)
        for chunk_index, result in enumerate(results):
            if result.impossible_row is not None:
                self._raise_impossible_row(chunk_index, result.impossible_row)
        counts = np.sum([result.cell_counts for result in results], axis=0)
        return counts, sum(result.log_likelihood for result in results)

    def _raise_impossible_row(self, chunk_index: int, row_index: int) -> NoReturn:
        (codes,) = self._cluster.map(
            _get_row_codes, [self._chunk_handles[chunk_index]], self._plan_handle, row_index
        )
        parameters = self.parameters
        evidence = {
            cpt.name: cpt.states[code]
            for cpt, code in zip(parameters.cpts, codes, strict=True)
            if code != MISSING_CODE
        }
        context = Network(parameters.create_cpts(parameters.uniform_values)).inference_context
        error = context.create_conflict_error(context.parse_evidence(evidence), self._limits)
        raise ImpossibleEvidenceError(
            f"Row {sum(self._chunk_sizes[:chunk_index]) + row_index + 1:,} of the data (counting"
            f" from 1) has probability 0 under the parameters that are not fitted. {error}",
            error.conflict,
        )


def compute_log_likelihood(counts: FloatArray, values: FloatArray) -> float:
    """Compute the log-likelihood of complete rows from their counts and the parameter values."""
    cells = np.flatnonzero(counts > 0)
    return float((counts[cells] * np.log(values[cells])).sum())


def _get_row_counts(component_rows: list[DistinctRows]) -> list[int]:
    return [len(rows.first_indices) for rows in component_rows]


def _get_row_codes(chunk: EncodedChunk, plan: CountingPlan, row_index: int) -> Codes:
    """Return the code of every variable of the network in one row."""
    variable_indices = range(len(plan.column_indices))
    return plan.select_codes(chunk, variable_indices, slice(row_index, row_index + 1)).ravel()
