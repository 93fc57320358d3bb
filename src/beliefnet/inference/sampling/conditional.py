"""Vectorised sampling of one variable from its CPT."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from beliefnet.inference.sampling.categorical import (
    StateCodes,
    compute_cumulative_probabilities,
    sample_categorical,
)
from beliefnet.model.cpt import CPT
from beliefnet.utils.typing import FloatArray

MAX_CHUNK_ROWS = 2**17
MAX_CHUNK_CELLS = 2**20
_AMBIGUOUS_CODE = 255
"""The lookup table's entry for a random byte that does not determine the state."""


class ConditionalSampler:
    """Samples a variable for many parent configurations, without expanding a large CPT.

    The first random byte nearly always determines the state, which is read from a lookup table.
    Only the remaining samples consume more random bits, so no small probability is rounded to 0.
    """

    def __init__(self, cpt: CPT) -> None:
        self._cpt = cpt
        *self._parent_cardinalities, self._cardinality = cpt.shape
        self._row_count = math.prod(self._parent_cardinalities)
        self._can_tabulate = len(cpt.parents) < 32 and self._cardinality < _AMBIGUOUS_CODE

    def __call__(
        self, parent_codes: Sequence[StateCodes] | StateCodes, count: int, rng: np.random.Generator
    ) -> StateCodes:
        """Sample ``count`` states. ``parent_codes`` has ``count`` codes for each parent."""
        if not self._can_tabulate or 32 * self._row_count > min(count, MAX_CHUNK_ROWS):
            parent_count = len(parent_codes)
            configurations = np.array(parent_codes, np.int64).reshape(parent_count, count).T
            chunk_count = 1 + count * (self._cardinality**2 + parent_count) // MAX_CHUNK_CELLS
            chunks = np.array_split(configurations, min(chunk_count, max(1, count)))
            return np.concatenate(
                [
                    sample_categorical(rows, rng.random(len(rows)))
                    for rows in map(self._cpt.rows, chunks)
                ]
            )
        random_bytes = rng.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
        offsets = self._compute_offsets(parent_codes, random_bytes)
        codes: StateCodes = self._lookup_table.take(offsets, mode="wrap")
        ambiguous = np.flatnonzero(codes == _AMBIGUOUS_CODE)
        row_indices, ambiguous_bytes = np.divmod(offsets[ambiguous], 256)
        remainders = 256 * self._thresholds.take(row_indices, axis=1) - ambiguous_bytes
        codes[ambiguous] = (remainders <= rng.random(len(ambiguous))).sum(axis=0)
        return codes

    def _compute_offsets(
        self, parent_codes: Sequence[StateCodes] | StateCodes, random_bytes: StateCodes
    ) -> StateCodes:
        """Return offsets into ``_lookup_table``. A narrow dtype is several times faster."""
        if not len(parent_codes):
            return random_bytes.astype(np.uint16)
        row_indices = parent_codes[0].astype(np.min_scalar_type(self._row_count))
        for cardinality, codes in zip(
            self._parent_cardinalities[1:], parent_codes[1:], strict=True
        ):
            row_indices *= cardinality
            np.add(row_indices, codes, out=row_indices, casting="unsafe")
        offsets: StateCodes = row_indices.astype(f"u{2 * row_indices.itemsize}")
        offsets *= 256
        offsets += random_bytes
        return offsets

    @cached_property
    def _thresholds(self) -> FloatArray:
        """The CDF without its final 1, with a column for each parent configuration."""
        rows = self._cpt.to_table().reshape(-1, self._cardinality)
        return compute_cumulative_probabilities(rows).T[:-1].copy()

    @cached_property
    def _lookup_table(self) -> StateCodes:
        """The state for each parent configuration and random byte."""
        boundaries = 256 * self._thresholds.T
        run_lengths = np.diff(np.ceil(boundaries), prepend=0, append=256).astype(np.intp)
        states = np.tile(np.arange(self._cardinality, dtype=np.uint8), len(boundaries))
        table = states.repeat(run_lengths.ravel())
        rows, columns = np.nonzero(boundaries % 1)
        table[256 * rows + boundaries[rows, columns].astype(np.intp)] = _AMBIGUOUS_CODE
        return table
