"""Exact probabilities of the events that given components are all faulty, or all healthy."""

import math
from collections.abc import Iterable

from beliefnet.diagnosis.components import Component
from beliefnet.engine import EMPTY_INDICES, Limits
from beliefnet.model.evidence import Evidence
from beliefnet.network import Network


class HealthDistribution:
    """The joint distribution of the health of ``components``, given ``evidence``."""

    def __init__(
        self, net: Network, evidence: Evidence, components: list[Component], limits: Limits
    ) -> None:
        self._context, self._components, self._limits = net.inference_context, components, limits
        self._model, _ = self._context.apply_evidence(
            self._context.parse_evidence(evidence), limits
        )
        self._log_total = self._compute_log_total((), ())

    def compute_probability(self, faulty: Iterable[int] = (), healthy: Iterable[int] = ()) -> float:
        """Compute the probability that the components with these indices are faulty and healthy."""
        return min(1.0, math.exp(self._compute_log_total(faulty, healthy) - self._log_total))

    def _compute_log_total(self, faulty: Iterable[int], healthy: Iterable[int]) -> float:
        model = self._model._replace(weights=self._model.weights.copy())
        for is_faulty, indices in (True, faulty), (False, healthy):
            for component in map(self._components.__getitem__, indices):
                states = model.get_state_slice(self._context.graph.get_index(component.name))
                model.weights[states] *= component.fault_mask == is_faulty
        return self._context.compute_marginals(model, EMPTY_INDICES, self._limits)[1]
