"""Minimum-cost solutions and unsatisfiable cores of clauses, by clingo's core-guided optimiser."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import clingo

Clause = Sequence[int]
"""A disjunction of literals: ``n`` for atom n, counting from 1, and ``-n`` for its negation."""

_COST_UNIT = 1e-6  # The solver's weights are 32-bit integers, and -ln p is at most 745.
_POLL_SECONDS = 0.1


class ClauseSolver:
    """A weighted satisfiability problem, projected onto the literals of ``literal_costs``.

    A solution is the sorted indices into ``literal_costs`` of the literals that hold. A search
    raises ``TimeoutError`` once ``timeout`` seconds have passed since construction.
    """

    def __init__(
        self,
        atom_count: int,
        clauses: Iterable[Clause],
        literal_costs: Sequence[tuple[int, float]],
        timeout: float,
    ) -> None:
        import clingo

        options = ["--opt-strategy=usc,oll,disjoint,stratify", "--project", "--models=0"]
        self._control: Any = clingo.Control(options, message_limit=0)
        self._weighted_literals = [literal for literal, _ in literal_costs]
        with self._control.backend() as backend:
            # A new program numbers its atoms from 1, as clauses do.
            backend.add_rule([backend.add_atom() for _ in range(atom_count)], choice=True)
            weighted_atoms = []
            for index, (literal, cost) in enumerate(literal_costs):
                atom = backend.add_atom(clingo.Function("weighted", [clingo.Number(index)]))
                backend.add_rule([atom], [literal])
                # Every weight is positive, so an optimal solution is also subset-minimal.
                weighted_atoms.append((atom, max(1, round(cost / _COST_UNIT))))
            backend.add_minimize(0, weighted_atoms)
            backend.add_project([atom for atom, _ in weighted_atoms])
        self.add_clauses(clauses)
        self._deadline = time.monotonic() + timeout

    def add_clauses(self, clauses: Iterable[Clause]) -> None:
        with self._control.backend() as backend:
            for clause in clauses:
                backend.add_rule([], [-literal for literal in clause])

    def find_optimal_solutions(self, max_count: int) -> list[list[int]]:
        """Find up to ``max_count`` of the solutions that have the minimum cost."""
        solutions = []

        def record_solution(model: "clingo.Model") -> bool:
            if model.optimality_proven or not model.cost:
                symbols = model.symbols(atoms=True)
                solutions.append(sorted(symbol.arguments[0].number for symbol in symbols))
            return len(solutions) < max_count

        with self._run_solver("optN", on_model=record_solution):
            return sorted(solutions)

    def iterate_cost_levels(
        self, max_count: int, *, include_supersets: bool
    ) -> Iterator[list[list[int]]]:
        """Yield up to ``max_count`` solutions, in groups of equal cost and by increasing cost.

        Without ``include_supersets``, a solution that contains an earlier one is skipped.
        """
        literals, remaining_count = self._weighted_literals, max_count
        all_indices = set(range(len(literals))) if include_supersets else set()
        while remaining_count and (level := self.find_optimal_solutions(remaining_count)):
            yield level
            remaining_count -= len(level)
            self.add_clauses(
                [-literals[index] for index in solution]
                + [literals[index] for index in sorted(all_indices.difference(solution))]
                for solution in level
            )

    def find_core(self, assumptions: Sequence[int]) -> list[int] | None:
        """Find an unsatisfiable subset of ``assumptions``, or None if they are satisfiable."""
        with self._run_solver(
            "ignore", assumptions=assumptions, on_model=lambda _: False
        ) as handle:
            if handle.get().satisfiable:
                return None
            core = set(handle.core())
        return [literal for literal in assumptions if literal in core]

    @contextmanager
    def _run_solver(self, optimization_mode: str, **options: Any) -> Iterator["clingo.SolveHandle"]:
        self._control.configuration.solve.opt_mode = optimization_mode
        # Solve asynchronously, so that this thread can check the deadline and be interrupted.
        with self._control.solve(async_=True, **options) as handle:
            while time.monotonic() < self._deadline:
                if handle.wait(_POLL_SECONDS):
                    yield handle
                    return
        raise TimeoutError
