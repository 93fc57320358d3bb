"""Lowering of a network to factors, and of findings to state weights and additional factors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.engine import Factors, pack_factors
from beliefnet.graph.dag import DAG
from beliefnet.model.cpt import CPT, set_read_only
from beliefnet.model.details import Details
from beliefnet.model.evidence import Finding, Jeffrey, Likelihood
from beliefnet.model.lowering import Lowering
from beliefnet.utils.labels import States
from beliefnet.utils.typing import FloatArray


class ConditionedFactors(NamedTuple):
    """Factors and a weight for each state. Their product is the unnormalised posterior."""

    factors: Factors
    weights: FloatArray

    def get_state_slice(self, variable_index: int) -> slice:
        """Return the slice of the variable's states in an array over all states."""
        return slice(*self.factors.state_start[variable_index : variable_index + 2].tolist())


class LoweredNetwork:
    """A network's factors. Its variables keep their indices, and auxiliary variables follow."""

    def __init__(
        self,
        graph: DAG,
        cpts: tuple[CPT, ...],
        details: Mapping[str, Details],
        lower_cpt: Callable[[Lowering, Sequence[int], int], None] | None = None,
    ) -> None:
        """If ``lower_cpt`` is given, it is called instead of each CPT's ``lower_to_factors``."""
        self.graph, self.cpts, self._details = graph, cpts, details
        lowering = Lowering(len(cpt.states) for cpt in cpts)
        for child in graph.topological_order:
            lowering.owner = child
            add_factors = lower_cpt or cpts[child].lower_to_factors
            add_factors(lowering, graph.parent_indices[child], child)
        self.factors = pack_factors(
            lowering.cardinalities, lowering.scopes, lowering.tables, lowering.owners
        )
        self.noise_variables = lowering.noise_variables
        """The auxiliary variables that the network's variables do not determine."""

    def find_variable(self, name: object) -> tuple[int, States]:
        variable_index = self.graph.get_index(name)
        return variable_index, self.cpts[variable_index].states

    def get_variable_name(self, variable_index: int) -> str:
        names = self.graph.variables
        if variable_index < len(names):
            return names[variable_index]
        return f"(auxiliary {variable_index - len(names)})"

    def get_bounds(self, variable_index: int) -> tuple[float, ...]:
        details = self._details.get(self.graph.variables[variable_index])
        return details.bounds if details else ()

    def create_state_finding(self, variable_index: int, state_index: int) -> Finding:
        cpt = self.cpts[variable_index]
        mask = np.zeros(len(cpt.states))
        mask[state_index] = 1
        return Finding(cpt.name, cpt.states[state_index], variable_index, set_read_only(mask))

    def apply_findings(self, findings: Iterable[Finding]) -> ConditionedFactors:
        """Condition on ``findings``. A Jeffrey finding only excludes its states of weight 0."""
        lowering = Lowering(self.factors.sizes.tolist())
        updates: list[tuple[int, FloatArray]] = []
        likelihood_variables: set[int] = set()
        for subject, value, variable_index, state_weights in findings:
            if type(value) is str:
                updates.append((variable_index, state_weights))
            elif not isinstance(subject, str):
                variable_index, mask = subject.lower_to_event(lowering, self.find_variable)
                updates.append((variable_index, mask.astype(float)))
            elif isinstance(value, Jeffrey):
                updates.append((variable_index, np.sign(state_weights)))
            elif isinstance(value, Likelihood) and variable_index in likelihood_variables:
                # The product of two likelihoods could underflow, so this one is a separate factor.
                lowering.factor([variable_index], state_weights)
            else:
                updates.append((variable_index, state_weights))
                if isinstance(value, Likelihood):
                    likelihood_variables.add(variable_index)
        factors = self.factors
        if lowering.tables:
            factors = pack_factors(
                lowering.cardinalities,
                lowering.scopes,
                lowering.tables,
                lowering.owners,
                after=factors,
            )
        weights = np.ones(factors.state_start[-1])
        for variable_index, state_weights in updates:
            start = factors.state_start[variable_index]
            weights[start : start + len(state_weights)] *= state_weights
        return ConditionedFactors(factors, weights)
