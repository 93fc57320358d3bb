"""The posterior of a target state given each finding alone, and given all the others.

Each function serves many findings with two queries. It returns results by finding index, and omits
those that need their own query: all of them where the shared queries would cost more.
"""

import math

import numpy as np

from beliefnet.analysis.derivatives import subtract_with_tolerance
from beliefnet.analysis.queries import restrict_states
from beliefnet.engine import REQUIRES_GRADIENT, Limits, compute_gradients
from beliefnet.errors import TooLargeError
from beliefnet.inference.context import InferenceContext
from beliefnet.inference.lowering import ConditionedFactors
from beliefnet.model.evidence import Finding, Jeffrey
from beliefnet.utils.typing import BoolArray, FloatArray

_MIN_SHARED_FINDINGS = 16

_SECONDS_PER_FINDING = 0.005
"""The estimated time that a shared query may take for each separate query that it replaces."""

_MIN_PROBABILITY = 1e-150
"""A smaller probability gets its own query, which does not underflow."""


def compute_single_posteriors(
    context: InferenceContext,
    target: tuple[int, BoolArray],
    prior: float,
    findings: list[Finding],
    limits: Limits,
) -> dict[int, tuple[float, float]]:
    """Compute P(target | finding) and ln P(finding) by Bayes' rule, from two sets of marginals."""
    selected = _select_findings(dict(enumerate(findings)))
    if not selected or 0 < prior < _MIN_PROBABILITY:
        return {}
    variable_indices = np.unique([finding.variable_index for finding in selected.values()])
    model = context.lowered_network.apply_findings([])
    try:
        marginals = [
            context.compute_marginals(branch, variable_indices, _reduce_limits(limits, selected))[0]
            for branch in (model, restrict_states(model, *target) if prior else model)
        ]
    except TooLargeError:
        return {}
    results = {}
    for index, finding in selected.items():
        states = model.get_state_slice(finding.variable_index)
        probability, likelihood = (float(row[states] @ finding.weights) for row in marginals)
        if _MIN_PROBABILITY < probability < math.inf:
            results[index] = min(1.0, prior * likelihood / probability), math.log(probability)
    return results


def compute_retracted_posteriors(
    context: InferenceContext,
    target: tuple[int, BoolArray],
    posterior: float,
    findings: list[Finding],
    indices: list[int],
    limits: Limits,
) -> dict[int, float]:
    """Compute P(target | the other findings) for each of ``indices``, from two gradients.

    P(e) is linear in the weights of a finding, so the sum of its partial derivatives is the
    probability of the other findings (Darwiche's fast retraction).
    """
    selected = _select_findings({index: findings[index] for index in indices})
    if not selected or any(isinstance(finding.value, Jeffrey) for finding in findings):
        return {}
    factors, weights = context.lowered_network.apply_findings(
        finding for index, finding in enumerate(findings) if index not in selected
    )
    model = ConditionedFactors(
        factors.append_factors(
            [[finding.variable_index] for finding in selected.values()],
            [finding.weights for finding in selected.values()],
            REQUIRES_GRADIENT,
        ),
        weights,
    )
    shared_limits = _reduce_limits(limits, selected)

    def compute_ratios(branch: ConditionedFactors) -> FloatArray:
        """Compute the total of ``branch`` without each finding, divided by its total."""
        _, cells, gradients = compute_gradients(*branch, shared_limits)
        starts = model.factors.value_start[len(factors.owners) :]
        factor_indices = np.searchsorted(starts, cells, "right") - 1
        return np.bincount(factor_indices, gradients, len(selected)).astype(np.float64)

    # A state of probability 0 has no logarithmic gradient, so its complement is used.
    variable_index, state_mask = target
    branch = restrict_states(model, variable_index, state_mask if posterior else ~state_mask)
    try:
        with np.errstate(all="ignore"):
            ratios = compute_ratios(branch) / compute_ratios(model)
    except TooLargeError:
        return {}
    values = (
        posterior * ratios if posterior else subtract_with_tolerance(np.ones_like(ratios), ratios)
    )
    return {
        index: min(1.0, max(0.0, value))
        for index, value, ratio in zip(selected, values.tolist(), ratios.tolist(), strict=True)
        if _MIN_PROBABILITY < ratio < math.inf
    }


def _select_findings(findings: dict[int, Finding]) -> dict[int, Finding]:
    """Select the findings that are fixed weights on one variable; none if there are few."""
    selected = {
        index: finding
        for index, finding in findings.items()
        if finding.variable_index >= 0 and not isinstance(finding.value, Jeffrey)
    }
    return selected if len(selected) >= _MIN_SHARED_FINDINGS else {}


def _reduce_limits(limits: Limits, findings: dict[int, Finding]) -> Limits:
    return limits._replace(seconds=min(limits.seconds, _SECONDS_PER_FINDING * len(findings)))
