"""Checks for posterior mass that a sampler missed, which the variance of its samples cannot show.

A region that the proposal rarely samples can hold most of the posterior. The other samples then
agree with each other, on a wrong estimate.
"""

import dataclasses
import math

import numpy as np

from beliefnet.engine import Factors, get_state_indices
from beliefnet.errors import TooLargeError
from beliefnet.inference.approximate.batch_means import BatchAccumulator
from beliefnet.inference.approximate.budget import Budget
from beliefnet.inference.approximate.particles import ParticleSampler
from beliefnet.inference.approximate.problem import Estimate
from beliefnet.utils.formatting import format_count
from beliefnet.utils.typing import FloatArray, IntArray

_MAX_MISSED_LOG_RATIO = math.log(2)
"""An estimate is rejected if its total is too small by a larger factor."""
_MAX_RARE_PROBABILITY = 0.02
_PROBE_PARTICLE_COUNT, _PILOT_PARTICLE_COUNT = 128, 256
_MAX_PROBE_COUNT, _MAX_STRATUM_COUNT = 12, 3
_MIN_PROBE_STEPS, _BYTES_PER_PROBE_STEP, _SAMPLES_PER_PROBE = 512, 15_000, 4096
"""Probes use a small fraction of the time, to which the memory and the samples are proportional."""
_SECONDS_PER_PROBE_STEP, _MAX_RESERVED_FRACTION = 6e-5, 0.25


def widen_errors(estimate: Estimate, errors: FloatArray | float, log_error: float) -> Estimate:
    """Add ``errors`` to the marginals' errors, and ``log_error`` to the total's, in quadrature."""
    diagnostics = estimate.diagnostics
    assert estimate.standard_errors is not None and diagnostics.log_evidence_error is not None
    return estimate._replace(
        standard_errors=np.hypot(estimate.standard_errors, errors).clip(0, 0.5),
        diagnostics=dataclasses.replace(
            diagnostics, log_evidence_error=math.hypot(diagnostics.log_evidence_error, log_error)
        ),
    )


def compare_with_reference(
    estimate: Estimate, reference: Estimate, variables: IntArray, factors: Factors
) -> Estimate:
    """Widen the errors of the total and of ``variables`` by any significant difference."""
    (values, errors), (reference_values, reference_errors) = map(
        _append_total, (estimate, reference)
    )
    indices = np.append(get_state_indices(factors, variables), -1)
    differences = np.zeros(len(values))
    differences[indices] = reference_values[indices] - values[indices]
    # An estimate is no evidence against a state that it did not sample.
    is_unsampled = np.append(np.minimum(values, 1 - values)[:-1] < errors[:-1], False)
    tolerances = 2 * errors + np.where(is_unsampled, 0, 3 * reference_errors)
    differences[abs(differences) <= tolerances + 1e-12] = 0
    _validate_total(estimate, differences[-1], 'Use method="importance" or --method importance.')
    return widen_errors(estimate, differences[:-1], differences[-1])


def _append_total(estimate: Estimate) -> tuple[FloatArray, FloatArray]:
    """Return the marginals followed by the log total, and their standard errors."""
    errors, log_error = estimate.standard_errors, estimate.diagnostics.log_evidence_error
    assert errors is not None and log_error is not None
    return np.append(estimate.marginals, estimate.log_total), np.append(errors, log_error)


def stratify_missed_states(sampler: ParticleSampler, state_count: int, budget: Budget) -> None:
    """Give ``sampler`` a stratum for each state that is probable, but missed by a pilot batch."""
    step_count = max(_MIN_PROBE_STEPS, budget.memory // _BYTES_PER_PROBE_STEP)
    probe_count = step_count // max(1, len(sampler.variables)) - 1
    while probe_count > 0 and len(sampler.stratum_states) < _MAX_STRATUM_COUNT:
        if (batch := sampler.sample_batch(_PILOT_PARTICLE_COUNT, budget.rng)) is None:
            return
        pilot = BatchAccumulator()
        pilot.add_batch(
            _PILOT_PARTICLE_COUNT, sampler.summarize_batch(batch, np.zeros(state_count))
        )
        state, _ = _find_missed_state(sampler, pilot.compute_estimate(), probe_count, budget.rng)
        if state < 0:
            return
        sampler.stratum_states.append(state)
        probe_count //= 2


def reserve_probe_time(sampler: ParticleSampler, budget: Budget) -> None:
    """Make sampling stop early enough for ``estimate_missed_errors`` to meet the time limit."""
    seconds = _MAX_PROBE_COUNT * len(sampler.variables) * _SECONDS_PER_PROBE_STEP
    budget.reserved_seconds = min(seconds, _MAX_RESERVED_FRACTION * budget.seconds)


def estimate_missed_errors(
    sampler: ParticleSampler, estimate: Estimate, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the errors of the marginals and of the log total, from states that were missed."""
    probe_count = max(
        1 + (estimate.diagnostics.samples or 0) // _SAMPLES_PER_PROBE,
        _MIN_PROBE_STEPS // max(1, len(sampler.variables)),
    )
    _, log_probability = _find_missed_state(sampler, estimate, probe_count, rng)
    log_ratio = float(np.logaddexp(0, log_probability))
    _validate_total(
        estimate, log_ratio, 'Increase memory, or use method="mini-buckets" for guaranteed bounds.'
    )
    return -math.expm1(-log_ratio), log_ratio


def _find_missed_state(
    sampler: ParticleSampler, estimate: Estimate, probe_count: int, rng: np.random.Generator
) -> tuple[int, float]:
    """Estimate the totals of rarely sampled states, by sampling with each of them clamped.

    Of those significantly above ``estimate``, return the largest and the log of its ratio to the
    estimated total; or -1 and -inf. The states that are sampled first are probed, since their
    look-ahead is the least accurate.
    """
    marginals, errors = estimate.marginals, _append_total(estimate)[1]
    thresholds = np.minimum(
        np.log(marginals + 2 * errors[:-1]),
        np.log(2 * marginals + 1 / (estimate.diagnostics.samples or 1)) + 2 * errors[-1],
    )
    states, result = sampler.list_unstratified_states(), (-1, -math.inf)
    states = states[marginals[states] < _MAX_RARE_PROBABILITY]
    for state in states[: min(probe_count, _MAX_PROBE_COUNT)].tolist():
        if batch := sampler.sample_stratum(_PROBE_PARTICLE_COUNT, rng, state):
            log_probability = batch.log_total - estimate.log_total
            if log_probability > max(result[1], thresholds[state]):
                result = state, log_probability
    return result


def _validate_total(estimate: Estimate, missed_log_ratio: float, advice: str) -> None:
    if missed_log_ratio > _MAX_MISSED_LOG_RATIO + 2 * (
        estimate.diagnostics.log_evidence_error or 0
    ):
        raise TooLargeError(
            f"The {format_count(estimate.diagnostics.samples or 0, 'sample')} missed about"
            f" {-math.expm1(-missed_log_ratio):.0%} of the posterior: the evidence favours states"
            f" that are too rare under the proposal to be sampled. {advice}"
        )
