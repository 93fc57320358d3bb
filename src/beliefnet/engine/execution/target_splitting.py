"""Splits the targets of a query into groups whose ancestors are cheaper to eliminate apart.

An unobserved variable connects its parents only in queries on itself or its descendants. So the
deepest targets are halved until the ancestors of each group are cheap.
"""

import numpy as np

from beliefnet.engine.execution.job import Job, prepare_job
from beliefnet.engine.execution.limits import Limits
from beliefnet.engine.ir.factors import Factors
from beliefnet.engine.ir.query import EMPTY_INDICES
from beliefnet.engine.passes.simplification import find_relevant_variables
from beliefnet.utils.typing import FloatArray, IntArray

_SPLIT_THRESHOLD = 6
"""Targets are split if running takes this many times longer than preparing."""


def split_targets(root_job: Job, weights: FloatArray, limits: Limits) -> list[Job] | None:
    """Return jobs for groups of the targets, or None if they would not be cheaper."""
    factors, spec, root_seconds = root_job.factors, root_job.spec, root_job.plan.seconds
    if len(spec.targets) < 2 or root_seconds <= _SPLIT_THRESHOLD * root_job.preparation_seconds:
        return None
    is_evidence_ancestor = find_relevant_variables(factors, weights, EMPTY_INDICES)
    deepest = _find_deepest_variables(factors, spec.targets[~is_evidence_ancestor[spec.targets]])
    if len(deepest) < 2:
        return None
    evidence_job = prepare_job(spec._replace(targets=EMPTY_INDICES), factors, weights)
    if evidence_job is None or 3 * evidence_job.seconds > root_seconds:
        return None
    is_pending = np.zeros(len(factors.sizes), np.bool_)
    is_pending[spec.targets] = True
    jobs: list[Job] = []
    groups, run_seconds, search_seconds = np.array_split(deepest, 2), 0.0, 0.0
    while groups:
        group = groups.pop()
        targets = np.flatnonzero(is_pending & find_relevant_variables(factors, weights, group))
        job = prepare_job(spec._replace(targets=targets), factors, weights)
        if job is None:
            return None
        max_seconds = 2 * evidence_job.plan.seconds + _SPLIT_THRESHOLD * job.preparation_seconds
        search_seconds += job.preparation_seconds + job.plan.search_seconds
        if job.plan.seconds < max_seconds or len(group) == 1:
            jobs.append(job)
            is_pending[targets] = False
            run_seconds += job.plan.seconds
        else:
            groups += np.array_split(group, 2)
        if search_seconds > min(root_seconds - run_seconds, limits.get_search_budget(run_seconds)):
            return None
    return jobs


def _find_deepest_variables(factors: Factors, variables: IntArray) -> IntArray:
    """Return those of ``variables`` that are not ancestors of the others."""
    is_ancestor = find_relevant_variables(factors, np.ones(factors.state_start[-1]), variables)
    owners = factors.owners[factors.axis_factors]
    is_parent = np.zeros(len(is_ancestor), np.bool_)
    is_parent[factors.scope[(owners != factors.scope) & (owners >= 0) & is_ancestor[owners]]] = True
    return variables[~is_parent[variables]]
