"""Estimators that sample in topological order: rejection sampling and likelihood weighting.

See Henrion, "Propagating uncertainty in Bayesian networks by probabilistic logic sampling" (1988),
and Shachter and Peot, "Simulation approaches to general probabilistic inference" (1990).
"""

import math

import numpy as np

from beliefnet.engine import find_relevant_variables
from beliefnet.errors import InputError, TooLargeError
from beliefnet.inference.approximate.batch_means import (
    UNSAMPLED_ERROR_SCALE,
    BatchSummary,
    estimate_from_batches,
)
from beliefnet.inference.approximate.budget import Budget
from beliefnet.inference.approximate.importance import run_importance_sampling
from beliefnet.inference.approximate.missed_mass import compare_with_reference, widen_errors
from beliefnet.inference.approximate.problem import IMPOSSIBLE, Estimate, Problem
from beliefnet.inference.approximate.request import Request
from beliefnet.inference.approximate.weighting import WeightedSamples
from beliefnet.inference.sampling.categorical import StateCodes
from beliefnet.inference.sampling.conditional import ConditionalSampler

_MAX_RELATIVE_ALLOWANCE = 0.1
"""The largest worst-case error that is added, in units of 1 / sqrt(effective sample size)."""
_MAX_REFERENCE_SAMPLES, _MIN_REFERENCE_BYTES = 2048, 2**20
"""The reference's proposal grows with the sampling work, so it takes a fraction of that time."""


def run_forward_sampling(problem: Problem, budget: Budget, is_rejection: bool = False) -> Estimate:
    """Run likelihood weighting, or accept each sample in proportion to the evidence's weight."""
    factors, weights, targets, network = problem
    if network is None:
        raise InputError(
            "The methods likelihood-weighting and rejection need a directed network, but the model"
            " is a set of factors: use the method importance"
        )
    simplified = problem.simplify_factors()
    if simplified.log_scale == -math.inf:
        return IMPOSSIBLE
    graph, is_required = network.graph, find_relevant_variables(factors, weights, targets)
    # Sampling from a CPT needs all its parents, including those that lowering dropped.
    for child in reversed(graph.topological_order):
        is_required[graph.parent_indices[child]] |= is_required[child]
    samplers = {
        variable: ConditionalSampler(network.cpts[variable])
        for variable in graph.topological_order
        if is_required[variable]
    }
    state_weights = np.split(weights, factors.state_start[1:-1])

    log_weight_bound = 0.0

    def sample_batch(count: int) -> BatchSummary | None:
        nonlocal log_weight_bound
        samples = WeightedSamples(np.zeros(count), budget.rng, is_rejection)
        codes: dict[int, StateCodes] = {}
        for variable, sampler in samplers.items():
            codes[variable] = samples.sample_cpt(
                network.cpts[variable],
                sampler,
                [codes[parent] for parent in graph.parent_indices[variable]],
                state_weights[variable],
            )
        # Sentences and repeated likelihoods add factors after the network's.
        for factor in range(len(network.factors.owners), len(factors.owners)):
            *inputs, output = factors.get_scope(factor).tolist()
            table, input_codes = factors.get_table(factor), [codes[index] for index in inputs]
            if output in codes:
                samples.multiply_weights(table[*input_codes, codes[output]], table.max())
            else:
                rows = np.broadcast_to(table[tuple(input_codes)], (count, table.shape[-1]))
                codes[output] = samples.sample_rows(rows, state_weights[output])
        log_weights, log_weight_bound = samples.log_weights, samples.log_weight_bound
        if is_rejection:
            is_accepted = budget.rng.random(count) < np.exp(log_weights - log_weight_bound)
            log_weights = np.where(is_accepted, log_weight_bound, -math.inf)
        if (max_log_weight := log_weights.max()) == -math.inf:
            return None
        sample_weights, marginals = np.exp(log_weights - max_log_weight), np.zeros(len(weights))
        total = sample_weights.sum()
        sample_weights /= total
        for variable in targets.tolist():
            start, end = factors.state_start[variable : variable + 2]
            marginals[start:end] = np.bincount(codes[variable], sample_weights, end - start)
        return BatchSummary(
            max_log_weight + math.log(total / count),
            marginals,
            float(sample_weights @ sample_weights),
        )

    values_per_sample = int(is_required.sum() + 4 * factors.sizes.max(initial=1))
    max_batch_size = int(np.clip(budget.memory / 8 / values_per_sample, 64, 2**14))
    estimate = estimate_from_batches(sample_batch, max_batch_size, budget)
    if not is_rejection:  # accepted samples follow the posterior, so they miss no likely state
        estimate = _account_for_missed_mass(problem, estimate, log_weight_bound, budget)
    assert estimate.standard_errors is not None
    is_uncertain = simplified.state_mask & np.repeat(simplified.factors.sizes > 1, factors.sizes)
    return estimate._replace(standard_errors=estimate.standard_errors * is_uncertain)


def _account_for_missed_mass(
    problem: Problem, estimate: Estimate, log_weight_bound: float, budget: Budget
) -> Estimate:
    """Allow for unsampled assignments of the maximum weight, or rule them out by another method."""
    sample_count, effective_samples = (
        estimate.diagnostics.samples,
        estimate.diagnostics.effective_samples,
    )
    assert sample_count and effective_samples
    log_ratio = (
        log_weight_bound - estimate.log_total + math.log(UNSAMPLED_ERROR_SCALE / sample_count)
    )
    log_error = float(np.logaddexp(0, log_ratio))
    if log_error * math.sqrt(effective_samples) <= _MAX_RELATIVE_ALLOWANCE:
        return widen_errors(estimate, log_error, log_error)
    request = Request("importance", memory=math.ceil(budget.memory / 4), seed=budget.seed)
    reference_budget = Budget(request, min(sample_count, _MAX_REFERENCE_SAMPLES), 0)
    sampled_value_count = sample_count * len(problem.factors.sizes)
    reference_budget.memory = min(
        reference_budget.memory, max(_MIN_REFERENCE_BYTES, sampled_value_count // 4)
    )
    try:
        reference = run_importance_sampling(problem, reference_budget)
    except TooLargeError:
        return widen_errors(estimate, -math.expm1(-log_error), log_error)
    return compare_with_reference(estimate, reference, problem.targets, problem.factors)
