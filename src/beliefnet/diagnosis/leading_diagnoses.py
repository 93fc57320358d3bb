"""The most probable joint diagnoses, and the states that each predicts.

The method follows de Kleer and Williams, "Diagnosing multiple faults" (1987) and "Diagnosis with
behavioral modes" (1989).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefnet.diagnosis.components import Component
from beliefnet.diagnosis.consistency import Theory
from beliefnet.diagnosis.observations import ObservedSystem
from beliefnet.engine import Limits
from beliefnet.errors import TooLargeError
from beliefnet.model.evidence import Evidence, Jeffrey, Likelihood
from beliefnet.network import Network
from beliefnet.utils.typing import FloatArray, IntArray

MAX_EXTRA_DIAGNOSES = 1000
"""The maximum number of diagnoses beyond ``k`` that search enumerates to estimate probabilities."""


class LeadingDiagnoses(NamedTuple):
    """A row of ``mode_indices`` for each diagnosis, by decreasing posterior probability."""

    mode_indices: IntArray
    probabilities: FloatArray
    is_proved: bool
    """Whether it is proved that no omitted diagnosis is more probable than a listed one."""
    omitted_mass: float
    """An upper bound on the total posterior probability of the omitted diagnoses."""


def find_input_states(
    net: Network, components: list[Component], evidence: Evidence
) -> IntArray | None:
    """Find the state index of each input (a root that is not a component), by variable index.

    Return None unless ``evidence`` and the modes determine every variable. If they do, the
    posterior of a consistent diagnosis is proportional to its prior.
    """
    lowered_network = net.inference_context.lowered_network
    component_names = {component.name for component in components}
    findings = net.inference_context.parse_evidence(evidence)
    is_root = np.array([not parents for parents in net.graph.parent_indices])
    factors = lowered_network.factors
    if (
        not np.isin(factors.select_factors(~is_root[factors.owners]).values, (0, 1)).all()
        or any(isinstance(finding.value, Likelihood | Jeffrey) for finding in findings)
        or any(map(net.parents, component_names))
    ):
        return None
    conditioned = lowered_network.apply_findings(findings)
    input_states = np.zeros(len(net), np.int64)
    for root in np.flatnonzero(is_root).tolist():
        if net.variables[root] not in component_names:
            possible_states = np.flatnonzero(
                net.cpts[root].to_table() * conditioned.weights[conditioned.get_state_slice(root)]
            )
            if len(possible_states) != 1:
                return None
            input_states[root] = possible_states[0]
    return input_states


def infer_leading_diagnoses(
    system: ObservedSystem,
    components: list[Component],
    k: int,
    log_evidence: float,
    limits: Limits,
    is_deterministic: bool,
) -> LeadingDiagnoses:
    """Find the ``k`` best explanations: by MPE if ``is_deterministic``, and otherwise by MAP."""
    net, evidence = system
    targets = None if is_deterministic else [component.name for component in components]
    results = net.explanations(k, targets, evidence, seconds=limits.seconds, memory=limits.memory)
    mode_indices = [
        [component.modes.index(result.assignment[component.name]) for component in components]
        for result in results
    ]
    probabilities = np.exp([min(0, result.log_probability - log_evidence) for result in results])
    is_proved = all(result.exact for result in results)
    omitted_mass = (
        0.0 if is_proved and len(results) < k else max(0.0, 1 - float(probabilities.sum()))
    )
    return LeadingDiagnoses(np.array(mode_indices), probabilities, is_proved, omitted_mass)


def search_leading_diagnoses(
    theory: Theory, components: list[Component], k: int, compute_log_bound: Callable[[], float]
) -> LeadingDiagnoses | None:
    """Find the consistent diagnoses with the largest priors, normalised over those found.

    Return None if no diagnosis is consistent. ``compute_log_bound`` returns an upper bound on the
    log of the total prior of all consistent diagnoses.
    """
    mode_indices, is_complete = theory.find_consistent_modes(k, k + MAX_EXTRA_DIAGNOSES)
    if not len(mode_indices):
        if is_complete:
            return None
        raise TooLargeError(
            "The system is too large for exact inference, and the search proved no diagnosis"
            " optimal within the time limit. Increase seconds= or --seconds."
        )
    log_priors = np.log(
        [component.prior[mode_indices[:, index]] for index, component in enumerate(components)]
    ).sum(axis=0)
    order = np.argsort(-log_priors, kind="stable")
    log_total = float(np.logaddexp.reduce(log_priors))
    omitted_mass = 0.0 if is_complete else max(0.0, -math.expm1(log_total - compute_log_bound()))
    return LeadingDiagnoses(
        mode_indices[order], np.exp(log_priors[order] - log_total), True, omitted_mass
    )


def bound_consistent_log_prior(
    net: Network,
    components: list[Component],
    evidence: Evidence,
    input_states: IntArray,
    limits: Limits,
) -> float:
    """Compute the log prior of the diagnoses consistent with ``evidence``; 0 if over ``limits``."""
    component_names = {component.name for component in components}
    log_input_probability = sum(
        math.log(cpt.to_table()[state_index])
        for cpt, state_index in zip(net.cpts, input_states.tolist(), strict=True)
        if not cpt.parents and cpt.name not in component_names
    )
    try:
        return (
            net.inference_context.query([], evidence, limits).log_evidence - log_input_probability
        )
    except TooLargeError:
        return 0.0


def simulate_states(
    net: Network, components: list[Component], mode_indices: IntArray, input_states: IntArray
) -> IntArray:
    """Compute the state index of each variable (column) under each diagnosis (row)."""
    states = np.tile(input_states, (len(mode_indices), 1))
    states[:, [net.graph.get_index(component.name) for component in components]] = mode_indices
    for child in net.graph.topological_order:
        if parents := net.graph.parent_indices[child]:
            states[:, child] = net.cpts[child].rows(states[:, parents]).argmax(axis=1)
    return states
