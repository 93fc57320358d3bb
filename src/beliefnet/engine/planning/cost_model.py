"""Estimates of the engine's work, in reference seconds: those of compiled code on one core.

Plans are compared, and search effort is counted, in these units and never by the clock. So a plan
is the same on every run and every back end. A back end's ``CostModel`` converts them to its time.
"""

from beliefnet.engine.backends.kernel import inline
from beliefnet.engine.ir.factors import Factors, FactorStructure

PYTHON_SECONDS = 6e-5
"""The fixed cost of a job."""

STEP_SECONDS = 1.1e-7
"""The fixed cost of a step."""

LOGARITHM_SLOWDOWN = 30

HASH_PROBE_SECONDS = 6e-9
ANNEALING_MOVE_SECONDS = 8e-8

UNROLL_SECONDS = 4e-8
"""The cost of unrolling a product of two non-zero entries into a circuit."""

UNROLL_BYTES = 200
"""The memory of the same."""

EXTENDED_TERM_SECONDS = 2e-9
"""The cost of a node or term of a circuit in one pass of the extended-range evaluator."""

LOOKUP_SECONDS = 1e-8
"""The cost of finding a factor's cell during enumeration."""

_LOOP_CELL_SECONDS = 4e-10
_WRITE_SECONDS = 8e-10
_MATMUL_CALL_SECONDS = 2e-5
_MATMUL_CELL_SECONDS = 4e-11
_TRANSPOSE_SECONDS = 1.5e-9


@inline
def estimate_loop_seconds(cluster_cells: float, out_cells: float) -> float:
    """Estimate a step as loops over the cells that its two inputs span."""
    return STEP_SECONDS + _LOOP_CELL_SECONDS * cluster_cells + _WRITE_SECONDS * out_cells


@inline
def _estimate_matmul_seconds(cluster_cells: float, out_cells: float, input_cells: float) -> float:
    copy_seconds = _TRANSPOSE_SECONDS * (input_cells + out_cells) + _WRITE_SECONDS * out_cells
    return _MATMUL_CALL_SECONDS + _MATMUL_CELL_SECONDS * cluster_cells + copy_seconds


@inline
def estimate_step_seconds(
    cluster_cells: float, out_cells: float, input_cells: float, allows_blas: bool
) -> float:
    """Estimate a step by the cheaper of loops and BLAS, which cannot maximize."""
    seconds = estimate_loop_seconds(cluster_cells, out_cells)
    if allows_blas:
        return min(seconds, _estimate_matmul_seconds(cluster_cells, out_cells, input_cells))
    return seconds


def estimate_simplification_seconds(factors: Factors) -> float:
    return 4e-6 + 8e-8 * len(factors.scope) + 1e-9 * len(factors.values)


def estimate_ordering_seconds(structure: FactorStructure) -> float:
    """Estimate one greedy order of a sparse graph."""
    return 3e-6 + 1.5e-7 * len(structure.scope)


def estimate_planning_seconds(structure: FactorStructure) -> float:
    """Estimate an initial plan."""
    return 1.5 * estimate_ordering_seconds(structure)
