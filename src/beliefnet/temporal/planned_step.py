"""One exact filtering step, with a plan for its evidence instead of a circuit.

It is used for large interfaces, sentences over several variables, and Jeffrey findings.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.engine import (
    EMPTY_INDICES,
    NEVER_BARREN,
    Factors,
    Limits,
    QuerySpec,
    compute_marginals,
    run_query,
)
from beliefnet.errors import ImpossibleEvidenceError, TooLargeError
from beliefnet.inference.conflict import create_conflict_error
from beliefnet.inference.jeffrey import fit_jeffrey_weights
from beliefnet.inference.lowering import ConditionedFactors
from beliefnet.model.evidence import Finding, Jeffrey
from beliefnet.temporal.slices import TimeSlice
from beliefnet.utils.typing import FloatArray, IntArray

_MAX_LOG_RANGE = 500.0
"""Values whose logarithms differ by at most this fit in one table of doubles."""


class Belief(NamedTuple):
    """A distribution over the interface. Observed variables have no axis, which keeps it small."""

    codes: IntArray
    """The observed state of each interface variable, or -1."""
    log_table: FloatArray
    """Over the unobserved variables, flattened."""

    def expand_table(self, shape: list[int]) -> FloatArray:
        """Return the flattened log table over the entire interface."""
        cells = np.zeros(1, np.int64)
        for size, code in zip(shape, self.codes.tolist(), strict=True):
            cells = np.add.outer(cells * size, np.arange(size) if code < 0 else code).ravel()
        table = np.full(math.prod(shape), -math.inf)
        table[cells] = self.log_table
        return table


class PlannedStep:
    """A time slice, conditioned on the belief from the earlier steps."""

    def __init__(self, time_slice: TimeSlice, belief: Belief, limits: Limits) -> None:
        self._slice, self._belief, self._limits = time_slice, belief, limits
        self._network = time_slice.network.inference_context.lowered_network

    def run_step(
        self, findings: list[Finding], targets: IntArray, location: str
    ) -> tuple[FloatArray, float, Belief]:
        """Return the targets' marginals, ln P(findings | earlier steps) and the next belief."""
        try:
            result = self._compute_step(findings, targets)
        except TooLargeError as error:
            raise TooLargeError(
                f"At {location}: {str(error).partition('. ')[0]}. Increase seconds or memory, or"
                ' run a particle filter with method="approximate" or --method approximate.',
                error.seconds,
                error.memory,
            ) from None
        if result is None:
            raise self._create_conflict_error(findings, location)
        return result

    def _compute_step(
        self, findings: list[Finding], targets: IntArray
    ) -> tuple[FloatArray, float, Belief] | None:
        """Return the result of ``run_step``, or None if the findings have probability 0."""
        conditioned = self._apply_all_findings(findings)
        if conditioned is None:
            return None
        values, log_total = self._compute_marginals(conditioned, targets)
        if log_total == -math.inf:
            return None
        ordinary = [finding for finding in findings if not isinstance(finding.value, Jeffrey)]
        if len(ordinary) < len(findings):
            log_total = self._compute_marginals(self._apply_findings(ordinary), EMPTY_INDICES)[1]
        marginals = [values[conditioned.get_state_slice(target)] for target in targets.tolist()]
        return (
            np.concatenate([np.empty(0), *marginals]),
            log_total,
            self._compute_next_belief(conditioned),
        )

    def _create_conflict_error(
        self, findings: list[Finding], location: str
    ) -> ImpossibleEvidenceError:
        def is_possible(subset: list[Finding], limits: Limits) -> bool:
            conditioned = self._apply_all_findings(subset)
            return (
                conditioned is not None
                and self._compute_marginals(conditioned, EMPTY_INDICES, limits)[1] > -math.inf
            )

        error = create_conflict_error(self._network, findings, is_possible, self._limits)
        condition = ", given the earlier steps" if self._slice.start else ""
        message = str(error).replace("impossible:", f"impossible at {location}{condition}:", 1)
        return ImpossibleEvidenceError(message, error.conflict)

    def _apply_findings(self, findings: list[Finding]) -> ConditionedFactors:
        """Apply the findings and the belief's codes, and drop the incoming variables' priors."""
        factors, weights = conditioned = self._network.apply_findings(findings)
        for variable, code in zip(self._slice.incoming.tolist(), self._belief.codes, strict=True):
            if code >= 0:
                weights[conditioned.get_state_slice(variable)] = (
                    np.arange(factors.sizes[variable]) == code
                )
        return ConditionedFactors(
            factors.select_factors(~np.isin(factors.owners, self._slice.incoming)), weights
        )

    def _apply_all_findings(self, findings: list[Finding]) -> ConditionedFactors | None:
        """Also fit the weights of Jeffrey findings. Return None if no weights satisfy them."""
        conditioned = self._apply_findings(findings)
        if jeffrey := [finding for finding in findings if isinstance(finding.value, Jeffrey)]:
            return fit_jeffrey_weights(conditioned, jeffrey, self._compute_marginals)
        return conditioned

    def _iterate_magnitude_bands(self, factors: Factors) -> Iterator[tuple[Factors, float]]:
        """Split the belief into bands that fit in doubles. Yield each product and log scale."""
        codes, remaining = self._belief
        scope = self._slice.incoming[codes < 0].tolist()
        while (log_scale := float(remaining.max())) > -math.inf:
            is_in_band = remaining >= log_scale - _MAX_LOG_RANGE
            table = np.exp(remaining - log_scale) * is_in_band
            yield factors.append_factors([scope], [table], NEVER_BARREN), log_scale
            remaining = np.where(is_in_band, -math.inf, remaining)

    def _compute_marginals(
        self, conditioned: ConditionedFactors, targets: IntArray, limits: Limits | None = None
    ) -> tuple[FloatArray, float]:
        values, log_total = np.zeros(len(conditioned.weights)), -math.inf
        for factors, log_scale in self._iterate_magnitude_bands(conditioned.factors):
            band_values, band_log_total, _ = compute_marginals(
                factors, conditioned.weights, targets, limits or self._limits
            )
            if band_log_total > -math.inf:
                log_total = float(np.logaddexp(log_total, band_log_total + log_scale))
                values += (band_values - values) * math.exp(band_log_total + log_scale - log_total)
        return values, log_total

    def _compute_next_belief(self, conditioned: ConditionedFactors) -> Belief:
        outgoing, sizes = self._slice.outgoing, conditioned.factors.sizes
        supports = (
            conditioned.weights[conditioned.get_state_slice(variable)].nonzero()[0]
            for variable in outgoing
        )
        codes = np.array([states[0] if len(states) == 1 else -1 for states in supports], np.int64)
        unobserved = outgoing[codes < 0]
        cell_count = min(math.prod(sizes[unobserved].tolist()), 10**300)
        self._limits.check_cost(1e-7 * cell_count, 64.0 * cell_count)
        spec = QuerySpec.from_roles(len(sizes), kept=unobserved)
        log_table = np.full(cell_count, -math.inf)
        for factors, log_scale in self._iterate_magnitude_bands(conditioned.factors):
            result = run_query(spec, factors, conditioned.weights, self._limits)
            if result.log_total > -math.inf:
                band_table = result.log_table.transpose(np.argsort(np.argsort(unobserved))).ravel()
                log_table = np.logaddexp(log_table, band_table + (result.log_total + log_scale))
        return Belief(codes, log_table - np.logaddexp.reduce(log_table))
