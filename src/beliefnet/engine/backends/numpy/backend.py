"""The NumPy implementation of the back-end protocol. Kernels run interpreted."""

from collections.abc import Callable
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from beliefnet.engine.backends.numpy.contraction import run_program
from beliefnet.engine.backends.protocol import CircuitEvaluator, CostModel
from beliefnet.engine.ir.circuit import CompiledCircuit
from beliefnet.engine.ir.evidence import Codes
from beliefnet.engine.ir.gather import Gathers
from beliefnet.utils.typing import FloatArray, IntArray


class NumpyBackend:
    name = "numpy"
    costs = CostModel(
        kernel_slowdown=250.0,
        contraction_slowdown=10.0,
        step_overhead_seconds=2e-5,
        term_seconds=2e-8,
        batch_term_seconds=1e-8,
        query_horizon=8,
        releases_gil=False,
    )
    run_program = staticmethod(run_program)

    def __reduce__(self) -> str:
        return "BACKEND"

    def estimate_load_seconds(self) -> float:
        return 0.0

    def compile_kernel(self, function: Callable[..., Any], allocates: bool) -> Callable[..., Any]:
        return function

    def gather_rows(
        self,
        gathers: Gathers,
        codes: Codes,
        start: int,
        leaves: FloatArray,
        log_products: FloatArray,
    ) -> None:
        rows = np.arange(start, start + len(log_products))
        chunk = codes[:, np.where(rows < codes.shape[1], rows, start)]
        ranges = (
            starmap(slice, pairwise(a.tolist())) for a in (gathers.axis_start, gathers.cell_start)
        )
        for gather, (axes, cells) in enumerate(zip(*ranges, strict=True)):
            offsets = (gathers.strides[axes, None] * chunk[gathers.columns[axes]]).sum(axis=0)
            values = gathers.values.take(gathers.cells[cells, None] + offsets)
            if gather < gathers.leaf_count:
                leaves[cells] = values
            else:
                log_products += values[0]

    def create_evaluator(self, circuit: CompiledCircuit, spans: IntArray) -> CircuitEvaluator:
        from beliefnet.engine.backends.numpy.circuit_evaluator import LevelEvaluator

        return LevelEvaluator(circuit, spans)


BACKEND = NumpyBackend()
