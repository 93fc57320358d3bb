"""Contingency tables of a family with many candidate parents, from bit sets or row by row.

Each state has a bit set over the rows, so a count is the population count of an intersection.
Counts are additive over rows, so the tables of a partitioned dataset can be summed.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from math import inf, prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.data.counting import compute_configuration_indices
from beliefnet.engine import CostModel, inline, kernel, select_backend
from beliefnet.utils import threads
from beliefnet.utils.typing import BoolArray, FloatArray, IntArray

WordArray = NDArray[np.uint64]
Parents = tuple[int, ...]
CountingMethod = Literal["rows", "bits"]

_WORDS_PER_BLOCK = 512  # A family's bit sets for one block of rows fit in the CPU cache.
_WORDS_PER_VECTOR = 32  # The words in one iteration of a vectorised loop.
_CELLS_PER_GROUP = 32  # The cells that are counted each time a candidate is read from memory.
_ROW_CHUNK_SIZE = 2**16
_WORD_SECONDS = 1e-10
_ROW_SECONDS = 2.5e-9
_CALL_SECONDS = 5e-6
_THREADING_THRESHOLD_SECONDS = 5e-3


class CountRequest(NamedTuple):
    """A family, and the candidate parents to cross-tabulate it with.

    The resulting table has a row for each cell of the family, with the child varying fastest. Its
    columns are the states of each candidate in order, and then the row total.
    """

    child: int
    parents: Parents
    candidates: IntArray


class FamilyCounter:
    """Counts families in ``codes``, which is variables by rows and has no missing values.

    ``intervention_masks`` marks the rows in which a variable was set by intervention. These carry
    no information about its causes, and are excluded when it is the child.
    """

    def __init__(
        self,
        codes: NDArray[Any],
        cardinalities: Sequence[int],
        weights: FloatArray | None = None,
        intervention_masks: Mapping[int, BoolArray] | None = None,
    ) -> None:
        self.codes = codes
        self.cardinalities = np.array(cardinalities, np.int64)
        self.weights = weights
        self.intervention_masks = intervention_masks or {}
        self.row_count: int = codes.shape[1]
        self.total_weight = float(self.row_count if weights is None else weights.sum())
        self._state_offsets = np.cumsum([0, *cardinalities])

    def select_rows(self, rows: slice) -> "FamilyCounter":
        weights = None if self.weights is None else self.weights[rows]
        masks = {variable: mask[rows] for variable, mask in self.intervention_masks.items()}
        return FamilyCounter(self.codes[:, rows], self.cardinalities.tolist(), weights, masks)

    def count_families(
        self, requests: Sequence[CountRequest], method: CountingMethod | None = None
    ) -> list[FloatArray]:
        """Return the table of counts for each request.

        By default each request uses the method with the lower estimated time. The method "bits"
        is valid only for unweighted rows.
        """
        cardinalities = self.cardinalities.tolist()
        tables, total_seconds, bit_sets_by_request = [], 0.0, []
        for child, parents, candidates in requests:
            cell_count = prod([cardinalities[member] for member in (*parents, child)])
            state_count = int(self.cardinalities[candidates].sum())
            tables.append(np.zeros((cell_count, state_count + 1)))
            row_seconds, bit_seconds = self._estimate_method_seconds(
                cell_count, len(parents), len(candidates), state_count
            )
            estimate_seconds = partial(_estimate_min_seconds, row_seconds, bit_seconds)
            seconds = estimate_seconds(select_backend(estimate_seconds).costs)
            use_bits = method == "bits" if method else seconds < row_seconds
            # The bit sets are built here, so that the threads do not race to build them.
            bit_sets_by_request.append(self._bit_sets if use_bits else None)
            total_seconds += seconds

        def fill_table(index: int) -> None:
            if (bit_sets := bit_sets_by_request[index]) is None:
                self._count_by_rows(requests[index], tables[index])
            else:
                self._count_by_bits(requests[index], tables[index], bit_sets)

        if total_seconds > _THREADING_THRESHOLD_SECONDS:
            threads.run_in_threads(fill_table, range(len(requests)), threads.get_cpu_count())
        else:
            for index in range(len(requests)):
                fill_table(index)
        return tables

    def _estimate_method_seconds(
        self, cell_count: int, parent_count: int, candidate_count: int, state_count: int
    ) -> tuple[float, float]:
        """Return the time to count by rows, and the time to count by compiled bit sets."""
        row_seconds = (candidate_count + 1) * (self.row_count * _ROW_SECONDS + _CALL_SECONDS)
        pass_count = cell_count * (state_count - candidate_count + 2 * parent_count + 3)
        bit_seconds = pass_count * (self.row_count / 64 + _WORDS_PER_VECTOR) * _WORD_SECONDS
        return row_seconds, bit_seconds if self.weights is None else inf

    def _count_by_rows(self, request: CountRequest, table: FloatArray) -> None:
        child, parents, candidates = request
        cell_count = len(table)
        for start in range(0, self.row_count, _ROW_CHUNK_SIZE):
            threads.raise_if_cancelled()
            chunk = slice(start, start + _ROW_CHUNK_SIZE)
            codes = self.codes[:, chunk]
            weights = None if self.weights is None else self.weights[chunk]
            if child in self.intervention_masks:
                weights = np.where(
                    self.intervention_masks[child][chunk], 0.0, 1.0 if weights is None else weights
                )
            family = [*parents, child]
            cell_indices = compute_configuration_indices(
                [codes[member] for member in family],
                [self.cardinalities[member] for member in family],
            )
            table[:, -1] += np.bincount(cell_indices, weights, cell_count)
            column, offsets_by_cardinality = 0, {}
            for candidate, cardinality in zip(
                candidates, self.cardinalities[candidates].tolist(), strict=True
            ):
                if cardinality not in offsets_by_cardinality:
                    offsets_by_cardinality[cardinality] = cell_indices * cardinality
                counts = np.bincount(
                    offsets_by_cardinality[cardinality] + codes[candidate],
                    weights,
                    cell_count * cardinality,
                )
                table[:, column : column + cardinality] += counts.reshape(cell_count, cardinality)
                column += cardinality

    def _count_by_bits(self, request: CountRequest, table: FloatArray, bit_sets: WordArray) -> None:
        child, parents, candidates = request
        family = np.array((*parents, child))
        row_set_index = self._row_set_indices.get(child, self._state_offsets[-1])
        _count_intersections(
            bit_sets, self._state_offsets, row_set_index, family, candidates, table
        )

    @cached_property
    def _row_set_indices(self) -> dict[int, np.int64]:
        """For each intervened variable, the index of the bit set of its observational rows."""
        start = self._state_offsets[-1] + 1
        return {child: start + index for index, child in enumerate(self.intervention_masks)}

    @cached_property
    def _bit_sets(self) -> WordArray:
        """Blocks by sets by words. The sets are: each state, all rows, ``_row_set_indices``."""
        block_count = max(1, -(-self.row_count // (64 * _WORDS_PER_BLOCK)))
        vector_count = max(1, -(-self.row_count // (64 * _WORDS_PER_VECTOR * block_count)))
        word_count, offsets = _WORDS_PER_VECTOR * vector_count, self._state_offsets
        shape = block_count, offsets[-1] + 1 + len(self.intervention_masks), 8 * word_count
        # Align to 64 bytes: a vector that spans two cache lines loads at half the speed.
        buffer = np.empty(prod(shape) + 64, np.uint8)
        bit_sets = buffer[-buffer.ctypes.data % 64 :][: prod(shape)].reshape(shape)
        flags = np.zeros(block_count * word_count * 64, bool)

        def store_matches(set_index: int, column: NDArray[Any], value: int) -> None:
            np.equal(column, value, out=flags[: self.row_count])
            bit_sets[:, set_index] = np.packbits(flags).reshape(block_count, -1)

        for codes, offset, cardinality in zip(
            self.codes, offsets, self.cardinalities, strict=False
        ):
            for state_index in range(cardinality):
                store_matches(offset + state_index, codes, state_index)
        for index, mask in enumerate(
            [np.zeros(self.row_count, bool), *self.intervention_masks.values()]
        ):
            store_matches(offsets[-1] + index, mask, False)
        return bit_sets.view(np.uint64)


def _estimate_min_seconds(row_seconds: float, bit_seconds: float, costs: CostModel) -> float:
    """Return the time of the faster counting method on a back end with these ``costs``."""
    # Bit sets depend on SIMD and a popcount instruction. Interpreted, they slow down far more than
    # ``kernel_slowdown`` predicts, and are always slower than counting by rows.
    return row_seconds if costs.kernel_slowdown > 1 else min(row_seconds, bit_seconds)


_MASK_55, _MASK_33, _MASK_0F, _MASK_01 = (
    np.uint64((2**64 - 1) // divisor) for divisor in (3, 5, 17, 255)
)


@inline
def _count_set_bits(word: np.uint64) -> np.uint64:
    """Return the population count, by an idiom that LLVM compiles to the popcount instruction."""
    word -= (word >> np.uint64(1)) & _MASK_55
    word = (word & _MASK_33) + ((word >> np.uint64(2)) & _MASK_33)
    return (((word + (word >> np.uint64(4))) & _MASK_0F) * _MASK_01) >> np.uint64(56)


@inline
def _count_common_bits(first: WordArray, second: WordArray) -> float:
    count = np.uint64(0)
    for word in range(len(first)):
        count += _count_set_bits(first[word] & second[word])
    return float(count)


@kernel
def _count_intersections(
    bit_sets: WordArray,
    state_offsets: IntArray,
    row_set_index: np.int64,
    family: IntArray,
    candidates: IntArray,
    table: FloatArray,
) -> None:
    """Add the counts of the rows in the set ``row_set_index`` to ``table``."""
    word_count = bit_sets.shape[2]
    masks, totals = np.empty((_CELLS_PER_GROUP, word_count), np.uint64), np.empty(_CELLS_PER_GROUP)
    for block in range(len(bit_sets)):
        for group_start in range(0, len(table), _CELLS_PER_GROUP):
            group_size = min(_CELLS_PER_GROUP, len(table) - group_start)
            for cell in range(group_size):
                mask, configuration = masks[cell], group_start + cell
                for word in range(word_count):
                    mask[word] = bit_sets[block, row_set_index, word]
                for axis in range(len(family) - 1, -1, -1):
                    offset = state_offsets[family[axis]]
                    cardinality = state_offsets[family[axis] + 1] - offset
                    state_bits = bit_sets[block, offset + configuration % cardinality]
                    configuration //= cardinality
                    for word in range(word_count):
                        mask[word] &= state_bits[word]
                totals[cell] = _count_common_bits(mask, mask)
                table[group_start + cell, -1] += totals[cell]
            column = 0
            for candidate in candidates:
                offset = state_offsets[candidate]
                last_state = state_offsets[candidate + 1] - offset - 1
                for cell in range(group_size):
                    remainder = totals[cell]
                    for state in range(last_state):
                        count = (
                            _count_common_bits(masks[cell], bit_sets[block, offset + state])
                            if remainder
                            else 0.0
                        )
                        table[group_start + cell, column + state] += count
                        remainder -= count
                    table[group_start + cell, column + last_state] += remainder
                column += last_state + 1
