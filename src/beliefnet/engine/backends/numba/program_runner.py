"""Runs a program by the loop kernel and BLAS, with each large step spread over the idle CPUs."""

import numpy as np

from beliefnet.engine.backends.numba.program_kernels import run_steps
from beliefnet.engine.backends.numpy.contraction import multiply_matrices
from beliefnet.engine.ir.program import (
    CLUSTER_SIZE,
    OUT,
    RIGHT,
    SIZE,
    STATUS_OK,
    STATUS_ZERO,
    USES_BLAS,
    Program,
)
from beliefnet.utils.threads import (
    get_cpu_count,
    is_parallel_region,
    raise_if_cancelled,
    run_in_threads,
)
from beliefnet.utils.typing import FloatArray

_PARALLEL_THRESHOLD = 2**20
"""A step with more products takes several times longer than starting the threads."""

_MIN_PART_SIZE, _MAX_PART_COUNT = 2**18, 32
_UNLIMITED = 2**62


def run_program(program: Program, buffer: FloatArray, is_logarithmic: bool) -> tuple[int, int]:
    """See ``Backend.run_program``."""
    step, block, total_exponent, status = -program.leaf_count, 0, 0, STATUS_OK
    max_size = _PARALLEL_THRESHOLD
    while step < len(program.steps) and status == STATUS_OK:
        raise_if_cancelled()
        start = step, block
        step, block, exponent, status = run_steps(
            program, buffer, is_logarithmic, step, block, max_size, 0, 1
        )
        total_exponent += int(exponent)
        if (step, block) != start:
            max_size = _UNLIMITED if block > 0 else _PARALLEL_THRESHOLD
        elif (part_count := _count_parts(program, step)) > 1:
            is_in_range = _run_parts(program, buffer, is_logarithmic, step, part_count)
            step, block = (step + 1, 0) if is_in_range else (step, -1)
        elif program.steps[step, USES_BLAS] and not is_logarithmic:
            _multiply_part(program, buffer, step, 0, 1)
            block = -1
        else:
            max_size = int(program.steps[step, CLUSTER_SIZE])
    return status, total_exponent


def _count_parts(program: Program, step: int) -> int:
    """Return the number of configurations of the output's first axes, on which the step is split.

    It does not depend on the number of CPUs, so that rounding does not either.
    """
    out, left, right, cluster_size, _, uses_blas, _ = program.steps[step].tolist()
    if cluster_size <= _PARALLEL_THRESHOLD:
        return 1
    out_axes, *input_axes = (
        program.axes[slice(*program.tables[t, :SIZE])].tolist() for t in (out, left, right)
    )
    max_cells = program.tables[[out, left, right], SIZE].max()
    part_count, copied_cells = 1, program.tables[[left, right], SIZE]
    # The innermost axis stays whole, so that the parts write to separate cache lines.
    for variable in out_axes[:-1]:
        size = int(program.sizes[variable])
        # BLAS copies an input that lacks the variable once for each part.
        copied_cells *= np.array([1 if variable in axes else size for axes in input_axes])
        if part_count >= min(_MAX_PART_COUNT, cluster_size // _MIN_PART_SIZE) or (
            uses_blas and copied_cells.max() > max_cells
        ):
            break
        part_count *= size
    return part_count


def _run_parts(
    program: Program, buffer: FloatArray, is_logarithmic: bool, step: int, part_count: int
) -> bool:
    """Compute a step in parallel. Return whether its table is non-zero and needs no rescaling."""
    statuses = set()

    def run_part(part: int) -> None:
        next_step, block, status = step, 0, STATUS_OK
        if program.steps[step, USES_BLAS] and not is_logarithmic:
            _multiply_part(program, buffer, step, part, part_count)
            block = -1
        while next_step == step:
            raise_if_cancelled()
            next_step, block, _, status = run_steps(
                program, buffer, is_logarithmic, step, block, _UNLIMITED, part, part_count
            )
        statuses.add(status)

    run_in_threads(run_part, range(part_count), 1 if is_parallel_region() else get_cpu_count())
    return statuses - {STATUS_ZERO} == {STATUS_OK}


def _multiply_part(
    program: Program, buffer: FloatArray, step: int, part: int, part_count: int
) -> None:
    tables = [
        program.get_table(buffer, table) for table in program.steps[step, : RIGHT + 1].tolist()
    ]
    states: dict[int, int] = {}
    for variable, size in zip(tables[OUT][0], tables[OUT][1].shape, strict=True):
        if part_count > 1:
            part_count //= size
            states[variable], part = divmod(part, part_count)
    slices = [
        (
            [variable for variable in variables if variable not in states],
            array[(*(states.get(variable, slice(None)) for variable in variables), ...)],
        )
        for variables, array in tables
    ]
    multiply_matrices(*slices)
