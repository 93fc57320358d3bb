"""Inverse-transform sampling of indices from non-negative weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnet.utils.typing import FloatArray, IntArray

StateCodes = NDArray[np.integer[Any]]
"""State indices, in any integer dtype."""


def compute_cumulative_probabilities(weights: FloatArray) -> FloatArray:
    """Return each row's CDF. It ends at exactly 1, so a weight of 0 is never sampled."""
    sums = weights.cumsum(axis=-1)
    probabilities: FloatArray = sums / np.where(sums[..., -1:] > 0, sums[..., -1:], 1)
    return probabilities


def sample_categorical(weights: FloatArray, uniforms: FloatArray) -> IntArray:
    """Sample an index from each row of ``weights``, given one variate in [0, 1) for each row."""
    thresholds = compute_cumulative_probabilities(weights)[:, :-1]
    indices: IntArray = (thresholds <= uniforms[:, None]).sum(axis=1)
    return indices


def resample_systematic(weights: FloatArray, rng: np.random.Generator) -> IntArray:
    """Sample ``len(weights)`` indices at evenly spaced quantiles with a random offset."""
    quantiles = ((np.arange(len(weights)) + rng.random()) / len(weights)).clip(0, 1 - 1e-16)
    return compute_cumulative_probabilities(weights).searchsorted(quantiles, "right")
