"""Conversion of Jeffrey findings to the likelihood weights that satisfy all of them at once.

The result is the distribution closest to the original in relative entropy. One finding needs one
step of proportional fitting. Several need Newton's method on the dual problem, which, unlike
iterative proportional fitting, also converges quickly near the boundary of the feasible set.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from beliefnet.errors import TooLargeError
from beliefnet.inference.lowering import ConditionedFactors
from beliefnet.model.evidence import Finding
from beliefnet.utils.typing import FloatArray, IntArray

_MarginalsFunction = Callable[[ConditionedFactors, IntArray], tuple[FloatArray, float]]

_CONVERGENCE_TOLERANCE = 1e-12
_MAX_ACCEPTED_RESIDUAL = 1e-10
_MAX_ITERATIONS = 80
_MAX_STEP_HALVINGS = 30
_MAX_STEP_LENGTH = 8.0
_MAX_LOG_WEIGHT = 700
_MIN_FULL_PRECISION_VALUE = 1e-300


def fit_jeffrey_weights(
    initial: ConditionedFactors, findings: list[Finding], compute_marginals: _MarginalsFunction
) -> ConditionedFactors | None:
    """Return ``initial`` with weights that satisfy ``findings``, or None if there are none."""
    problem = _DualProblem(initial, findings, compute_marginals)
    target = problem.target_probabilities
    if not initial.weights[problem.state_offsets].all():
        return None
    log_weights = np.log(initial.weights[problem.state_offsets])
    for span in problem.spans:
        log_probabilities = problem.compute_log_probabilities(log_weights, span)
        if log_probabilities.min() == -math.inf:
            return None
        log_weights[span] += np.log(target[span]) - log_probabilities
    probabilities, loss = problem.evaluate_loss(log_weights)
    for _ in range(_MAX_ITERATIONS):
        residual = abs(probabilities - target).max()
        if not residual > _CONVERGENCE_TOLERANCE:
            break
        step = problem.compute_newton_step(log_weights, probabilities)
        for _ in range(_MAX_STEP_HALVINGS):
            trial, trial_loss = problem.evaluate_loss(log_weights + step)
            # Near convergence, rounding dominates the change in the loss but not in the residual.
            if trial_loss < loss or (residual < 1e-6 and abs(trial - target).max() < residual):
                break
            step /= 2
        else:
            break
        log_weights, probabilities, loss = log_weights + step, trial, trial_loss
    residual = abs(probabilities - target).max()
    return problem.apply_weights(log_weights) if residual <= _MAX_ACCEPTED_RESIDUAL else None


class _DualProblem:
    """The unknowns are the log weights of the states that have a positive target probability.

    ``state_offsets`` locates them among all states, and ``spans`` has a slice for each finding.
    """

    def __init__(
        self,
        initial: ConditionedFactors,
        findings: list[Finding],
        compute_marginals: _MarginalsFunction,
    ) -> None:
        self._initial, self._compute_marginals = initial, compute_marginals
        self._variable_indices = np.array([finding.variable_index for finding in findings])
        offsets = [
            initial.get_state_slice(finding.variable_index).start + finding.weights.nonzero()[0]
            for finding in findings
        ]
        self.state_offsets = np.concatenate(offsets)
        self.target_probabilities = np.concatenate(
            [finding.weights[finding.weights > 0] for finding in findings]
        )
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, offsets), initial=0))]

    def apply_weights(self, log_weights: FloatArray) -> ConditionedFactors:
        weights, centered = self._initial.weights.copy(), self._center_weights(log_weights)
        if centered.max() > _MAX_LOG_WEIGHT:
            raise TooLargeError(
                "A Jeffrey finding cannot change the odds by a factor of more than 1e600."
            )
        weights[self.state_offsets] = np.exp(centered)
        return self._initial._replace(weights=weights)

    def _center_weights(self, log_weights: FloatArray) -> FloatArray:
        groups = (log_weights[span] for span in self.spans)
        return np.concatenate([group - (group.max() + group.min()) / 2 for group in groups])

    def evaluate_loss(self, log_weights: FloatArray) -> tuple[FloatArray, float]:
        """Return the states' probabilities, and the convex loss whose gradient is the residual."""
        conditioned = self.apply_weights(log_weights)
        marginals, log_total = self._compute_marginals(conditioned, self._variable_indices)
        if log_total == -math.inf:
            return np.zeros(len(log_weights)), math.inf
        loss = log_total - float(self._center_weights(log_weights) @ self.target_probabilities)
        return marginals[self.state_offsets], loss

    def compute_log_probabilities(self, log_weights: FloatArray, span: slice) -> FloatArray:
        """Return one variable's log marginal up to a constant, even if the marginal underflows."""
        probabilities = self.evaluate_loss(log_weights)[0][span]
        if probabilities.min() > _MIN_FULL_PRECISION_VALUE:
            return np.log(probabilities)
        indices = range(span.start, span.stop)
        return np.array([self._condition_on_state(log_weights, span, i)[1] for i in indices])

    def _condition_on_state(
        self, log_weights: FloatArray, span: slice, index: int
    ) -> tuple[FloatArray, float]:
        """Return the marginals and the log total given the state of the unknown ``index``."""
        conditioned, offsets = self.apply_weights(log_weights), self.state_offsets
        conditioned.weights[offsets[span]] *= offsets[span] == offsets[index]
        return self._compute_marginals(conditioned, self._variable_indices)

    def compute_newton_step(self, log_weights: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Return a damped step. The Hessian is the covariance of the states' indicators."""
        size = len(log_weights)
        covariance = np.zeros((size, size))
        for span in self.spans:
            for index in (span.start + probabilities[span].nonzero()[0]).tolist():
                marginals = self._condition_on_state(log_weights, span, index)[0]
                differences = marginals[self.state_offsets] - probabilities
                covariance[index] = probabilities[index] * differences
        residuals = self.target_probabilities - probabilities
        damping = 1e-14 + 1e-3 * abs(residuals).max()
        step: FloatArray = np.linalg.solve(covariance + damping * np.eye(size), residuals)
        return step / max(1.0, abs(step).max() / _MAX_STEP_LENGTH)
