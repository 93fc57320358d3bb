"""The method of batch means: estimates and standard errors from independent weighted batches."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefnet.errors import TooLargeError
from beliefnet.inference.approximate.budget import Budget
from beliefnet.inference.approximate.diagnostics import Diagnostics
from beliefnet.inference.approximate.problem import Estimate
from beliefnet.utils.formatting import format_count
from beliefnet.utils.typing import FloatArray

UNSAMPLED_ERROR_SCALE = 1.5
"""A state that n samples miss may have the probability 3 / n: two standard errors of 1.5 / n."""

_ABORT_CHECK_FRACTION = 0.7
"""The used fraction of the budget at which the projected effective sample size is checked."""


class BatchSummary(NamedTuple):
    """The estimates from one batch."""

    log_total: float
    marginals: FloatArray
    squared_weight_sum: float
    """The sum of the squared normalised weights of its independent samples."""


def compute_student_correction(batch_count: float) -> float:
    """Approximate the ratio of the 97.5% quantiles of Student's t and the normal distribution."""
    degrees = max(batch_count - 1, 1.0)
    return 1 + 1.21 / degrees + 1.44 / degrees**2 + 2.83 / degrees**4


def add_unsampled_error(standard_errors: FloatArray, effective_samples: float) -> FloatArray:
    """Increase standard errors to allow for probability mass that no sample reached."""
    return np.hypot(standard_errors, UNSAMPLED_ERROR_SCALE / effective_samples).clip(0, 0.5)


def create_no_samples_error(sample_count: int) -> TooLargeError:
    return TooLargeError(
        f"None of {format_count(sample_count, 'sample')} was consistent with the evidence, whose"
        " probability is very small or 0. Increase samples, seconds or memory, or use"
        ' method="approximate" or --method approximate.'
    )


def estimate_from_batches(
    sample_batch: Callable[[int], BatchSummary | None], max_batch_size: int, budget: Budget
) -> Estimate:
    """Sample batches of growing size until the budget is used.

    ``sample_batch`` takes a sample count, and returns None if all weights are zero.
    """
    accumulator, is_checked = BatchAccumulator(), False
    while budget.should_continue(count := accumulator.sample_count):
        batch_size = int(min(max(64, count // 3), max_batch_size, budget.max_work - count))
        accumulator.add_batch(batch_size, sample_batch(batch_size))
        used_fraction = budget.get_used_fraction(accumulator.sample_count)
        if not is_checked and used_fraction > _ABORT_CHECK_FRACTION:
            is_checked = True
            if accumulator.effective_samples < used_fraction * budget.min_effective_samples:
                raise TooLargeError(
                    f"The effective sample size is {accumulator.effective_samples:.1f} after"
                    f" {format_count(accumulator.sample_count, 'sample')}, and is not projected to"
                    f" reach {budget.min_effective_samples:g}. Increase seconds or memory."
                )
    if not accumulator.effective_samples:
        raise create_no_samples_error(accumulator.sample_count)
    return accumulator.compute_estimate()


class BatchAccumulator:
    """Keeps weights relative to the largest batch total, and marginals to the first batch."""

    def __init__(self) -> None:
        self.sample_count = 0
        self._batches: list[tuple[int, float, float]] = []
        """The sample count, log total and squared weight sum of each batch."""
        self._log_scale = -math.inf

    def add_batch(self, sample_count: int, batch: BatchSummary | None) -> None:
        self.sample_count += sample_count
        if batch is None:
            self._batches.append((sample_count, -math.inf, 0.0))
            return
        log_total, marginals, squared_weight_sum = batch
        self._batches.append((sample_count, log_total, squared_weight_sum))
        if self._log_scale == -math.inf:
            self._origin, self._moments = marginals, np.zeros((3, len(marginals)))
        if log_total > self._log_scale:
            self._moments *= math.exp(self._log_scale - log_total) ** np.array([[1], [2], [2]])
            self._log_scale = log_total
        weight = sample_count * math.exp(log_total - self._log_scale)
        deviations = weight * (marginals - self._origin)
        self._moments += np.array([deviations, weight * deviations, deviations**2])

    def _compute_batch_weights(self) -> FloatArray:
        return np.array(
            [count * math.exp(log_total - self._log_scale) for count, log_total, _ in self._batches]
        )

    @property
    def effective_samples(self) -> float:
        """Kish's effective sample size."""
        if self._log_scale == -math.inf:
            return 0.0
        weights = self._compute_batch_weights()
        return float(weights.sum() ** 2 / (weights**2 @ [batch[2] for batch in self._batches]))

    def compute_estimate(self) -> Estimate:
        """Apply the delta method: the estimates are ratios of sums over independent batches."""
        weights, effective_samples = self._compute_batch_weights(), self.effective_samples
        total, moments = float(weights.sum()), self._moments
        fractions, mean = weights / total, moments[0] / total
        marginals, batch_count = (
            (self._origin + mean).clip(0, 1),
            float(1 / (fractions @ fractions)),
        )
        variances = (moments[2] - 2 * mean * moments[1]) / total**2 + mean**2 / batch_count
        scale = compute_student_correction(batch_count) / math.sqrt(max(1 - 1 / batch_count, 0.5))
        errors = scale * np.sqrt(variances.clip(0))
        expected_fractions = np.array([batch[0] for batch in self._batches]) / self.sample_count
        log_error = scale * float(np.linalg.norm(fractions - expected_fractions))
        if batch_count < 3:
            # Too few effective batches to estimate a variance, so use that of single samples.
            errors = np.maximum(errors, np.sqrt(marginals * (1 - marginals) / effective_samples))
            log_error = max(
                log_error, math.sqrt(max(0.0, 1 / effective_samples - 1 / self.sample_count))
            )
        return Estimate(
            float(self._log_scale) + math.log(total / self.sample_count),
            marginals,
            Diagnostics(
                samples=self.sample_count,
                effective_samples=effective_samples,
                log_evidence_error=math.hypot(log_error, UNSAMPLED_ERROR_SCALE / effective_samples),
            ),
            add_unsampled_error(errors, effective_samples),
        )
