"""Slicing, or conditioning: one job for each configuration of some variables.

Each slice is simplified and planned again. With zeros or repeated rows, fixing a variable can
remove much of the rest, so that the slices together cost far less than the original job.
"""

import heapq
import math
from itertools import count, product

import numpy as np

from beliefnet.engine.execution.job import Job, prepare_job
from beliefnet.engine.execution.limits import Limits
from beliefnet.engine.ir.query import MAXIMIZED, SUMMED
from beliefnet.engine.planning.tree import CELLS
from beliefnet.utils.threads import raise_if_cancelled

SLICING_THRESHOLD_SECONDS = 0.03

_CANDIDATE_COUNT = 4
_MAX_COST_RATIO = 0.85
"""Slices are used if they cost at most this fraction of the job that they replace."""
_LONG_JOB_COST_RATIO, _LONG_JOB_SECONDS = 1.1, 1.0
"""A long job is split even at a small loss, since gains often come a few variables later."""
_MAX_STATE_COUNT = 32


def find_cutset(job: Job, slice_count: float) -> list[int]:
    """Return variables with about ``slice_count`` configurations that most large tables have."""
    tree, structure, roles = job.tree, job.simplified.factors.structure, job.spec.roles
    is_eligible = roles == (MAXIMIZED if has_maximized_axis(job) else SUMMED)
    tables, axes = np.nonzero(np.arange(tree.axes.shape[1]) < tree.axis_counts[:, None])
    variables, cells, sizes = tree.axes[tables, axes], tree.costs[:, CELLS].copy(), structure.sizes
    cutset: list[int] = []
    while not cutset or math.prod(sizes[cutset].tolist()) < slice_count:
        variable_cells = np.bincount(variables, cells[tables], len(sizes)) * is_eligible
        if not variable_cells.any():
            break
        # The fraction of the cells that remains, for each doubling of the number of slices.
        remaining_fraction = np.maximum(1 - variable_cells / cells.sum() * (1 - 1 / sizes), 1e-9)
        remaining_fraction **= 1 / np.log2(np.maximum(sizes, 2))
        cutset.append(int(np.argmin(np.where(variable_cells > 0, remaining_fraction, np.inf))))
        cells[tables[variables == cutset[-1]]] /= sizes[cutset[-1]]
        is_eligible[cutset[-1]] = False
    return cutset


def has_maximized_axis(job: Job) -> bool:
    """Return whether ``find_cutset`` chooses maximized variables."""
    return MAXIMIZED in job.spec.roles[job.simplified.factors.scope]


def create_slices(root_job: Job, variables: list[int], parent: Job | None = None) -> list[Job]:
    """Return a job on the root's simplified factors for each slice that may be non-zero.

    If ``parent`` is a slice from this function, the new slices subdivide it.
    """
    factors = root_job.simplified.factors
    state_mask, tables = np.ones(factors.state_start[-1], np.bool_), np.arange(len(factors.owners))
    if parent is not None:
        origins, state_mask = parent.simplified.origins, parent.simplified.state_mask
        tables[:] = -1
        tables[origins[origins >= 0]] = np.flatnonzero(origins >= 0)
    spans = [np.arange(*factors.state_start[v : v + 2]) for v in variables]
    jobs = []
    for states in product(*(span[state_mask[span]] for span in spans)):
        weights = state_mask.astype(np.float64)
        weights[np.concatenate(spans)] = 0
        weights[list(states)] = 1
        jobs.append(prepare_job(root_job.spec, factors, weights, parent or root_job, tables))
    return [job for job in jobs if job is not None]


def find_cheaper_slices(root_job: Job, limits: Limits, max_slice_count: float) -> list[Job] | None:
    """Return at most ``max_slice_count`` slices that cost less than the job, or None.

    The most expensive slice is split repeatedly, while the search is short beside the total.
    """
    if root_job.plan.seconds < root_job.preparation_seconds:
        return None
    sequence_numbers, final_jobs = count(), list[Job]()
    pending_jobs = [(-root_job.plan.seconds, next(sequence_numbers), root_job)]
    total_seconds, search_seconds = root_job.plan.seconds, 0.0
    while pending_jobs and len(pending_jobs) + len(final_jobs) < max_slice_count:
        search_budget = min(total_seconds, limits.get_search_budget(total_seconds))
        if search_seconds > search_budget or -pending_jobs[0][0] < SLICING_THRESHOLD_SECONDS:
            break
        raise_if_cancelled()
        _, _, job = heapq.heappop(pending_jobs)
        slices, effort = _find_best_split(root_job, job)
        search_seconds += effort
        if slices is None:
            final_jobs.append(job)
            continue
        total_seconds += sum(part.seconds for part in slices) - job.plan.seconds
        for part in slices:
            heapq.heappush(pending_jobs, (-part.plan.seconds, next(sequence_numbers), part))
    return (
        final_jobs + [job for _, _, job in pending_jobs]
        if total_seconds < _MAX_COST_RATIO * root_job.plan.seconds
        else None
    )


def _find_best_split(root_job: Job, job: Job) -> tuple[list[Job] | None, float]:
    """Return the cheapest split on one of a few variables, if any pays, and the search time."""
    best, search_seconds = None, 0.0
    min_seconds = job.plan.seconds * (
        _LONG_JOB_COST_RATIO if job.plan.seconds > _LONG_JOB_SECONDS else _MAX_COST_RATIO
    )
    # The sums of a slice without maximized variables could not be combined with the maxima.
    has_same_semiring = has_maximized_axis(job) == has_maximized_axis(root_job)
    for variable in (
        find_cutset(job, 2**_CANDIDATE_COUNT) if has_same_semiring and job.plan.program else []
    ):
        if job.simplified.factors.sizes[variable] > _MAX_STATE_COUNT:
            continue
        slices = create_slices(root_job, [variable], None if job is root_job else job)
        search_seconds += sum(
            part.preparation_seconds + part.plan.search_seconds for part in slices
        )
        if (seconds := sum(part.seconds for part in slices)) < min_seconds:
            best, min_seconds = slices, seconds
    if best is not None:
        best = [part.search_plan(min(part.plan.seconds / 20, 0.03)) for part in best]
        search_seconds += sum(part.plan.search_seconds for part in best)
    return best, search_seconds
