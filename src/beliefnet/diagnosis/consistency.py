"""Consistency-based diagnosis, which uses only the zeros of a network.

Conflicts and minimal diagnoses are those of Reiter, "A theory of diagnosis from first principles"
(1987), with the network's fault modes. Conflicts are enumerated as in Liffiton, Previti, Malik and
Marques-Silva, "Fast, flexible MUS enumeration" (2016).
"""

import math
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, count
from typing import Any

import numpy as np

from beliefnet.diagnosis.clause_solver import Clause, ClauseSolver
from beliefnet.diagnosis.components import Component
from beliefnet.diagnosis.observations import ObservedSystem
from beliefnet.engine import Limits
from beliefnet.inference.conflict import find_minimal_conflict
from beliefnet.utils.typing import IntArray
from beliefnet.utils.validation import validate_integer

_DEFAULT_SEARCH_TIMEOUT = 10.0
"""The time limit of each search, unless ``seconds`` is given."""

_MAX_RESULT_COUNT = 10**5
_MAX_SATISFIABLE_SEEDS = 100
_MAX_COST_LEVELS = 100

SearchResult = tuple[list[list[int]], bool]
"""Sets of component indices, and whether the enumeration is complete."""


def create_search_limits(k: int, seconds: float | None, memory: float | str | None) -> Limits:
    """Validate the options of a search for ``k`` sets, and apply the default timeout."""
    validate_integer("k", k, 1, _MAX_RESULT_COUNT)
    return Limits.from_options(_DEFAULT_SEARCH_TIMEOUT if seconds is None else seconds, memory)


class Theory:
    """Reiter's SD and OBS as clauses: the zeros of a network and of its evidence.

    Each component c has a fault atom, AB(c). Each search stops after ``timeout`` seconds.
    """

    def __init__(self, system: ObservedSystem, components: list[Component], timeout: float) -> None:
        self._components, self._timeout = components, timeout
        context = system.network.inference_context
        factors, weights = context.lowered_network.apply_findings(
            context.parse_evidence(system.evidence)
        )
        atoms = count(1)
        state_literals: list[list[int]] = []
        self._clauses: list[Clause] = []
        # The clauses only forbid states, so only components need at-most-one constraints.
        for cardinality in factors.sizes.tolist():
            first = next(atoms)
            others = [-first] if cardinality == 2 else [next(atoms) for _ in range(cardinality - 1)]
            state_literals.append([first, *others])
        self._clauses += [literals for literals in state_literals if len(literals) != 2]
        flat_literals = np.array([literal for literals in state_literals for literal in literals])
        self._clauses += [[-literal] for literal in flat_literals[weights == 0].tolist()]
        for factor_index in range(len(factors.owners)):
            scope = factors.get_scope(factor_index).tolist()
            zero_mask = factors.get_table(factor_index) == 0
            self._clauses += [
                [-state_literals[scope[axis]][state_index] for axis, state_index in nogood]
                for nogood in _find_nogoods(zero_mask.shape, zero_mask.tobytes())
            ]
        self._mode_literals = [
            np.array(state_literals[context.graph.get_index(component.name)])
            for component in components
        ]
        self._fault_atoms = [next(atoms) for _ in components]
        for component, literals, fault_atom in zip(
            components, self._mode_literals, self._fault_atoms, strict=True
        ):
            fault_literals = literals[component.fault_mask].tolist()
            self._clauses += combinations((-literals).tolist(), 2)
            self._clauses += [[fault_atom, -literal] for literal in fault_literals]
            self._clauses.append([-fault_atom, *fault_literals])

    def _create_solver(self, literal_costs: list[tuple[int, float]]) -> ClauseSolver:
        return ClauseSolver(self._fault_atoms[-1], self._clauses, literal_costs, self._timeout)

    def find_minimal_diagnoses(self, k: int) -> SearchResult:
        """Find the ``k`` minimal sets of faults with the largest product of priors."""
        costs = (-math.log(component.fault_prior or 1e-300) for component in self._components)
        solver = self._create_solver(list(zip(self._fault_atoms, costs, strict=True)))
        diagnoses: list[list[int]] = []
        with suppress(TimeoutError):
            for level in solver.iterate_cost_levels(k + 1, include_supersets=False):
                diagnoses += level
            return diagnoses[:k], len(diagnoses) <= k
        return diagnoses[:k], False

    def find_minimal_conflicts(self, k: int) -> SearchResult:
        """Find up to ``k`` minimal sets of components that cannot all be healthy, by MARCO."""
        index_by_literal = {-atom: index for index, atom in enumerate(self._fault_atoms)}
        solver = self._create_solver([])
        # Any further conflict is disjoint from some minimal hitting set of the known conflicts.
        # The map solver finds such a set, and its complement is the next seed.
        atoms = range(1, len(index_by_literal) + 1)
        map_solver = ClauseSolver(len(atoms), [], [(atom, 1) for atom in atoms], self._timeout)
        conflicts: list[list[int]] = []
        with suppress(TimeoutError):
            for _ in range(k + _MAX_SATISFIABLE_SEEDS):
                if not (hitting_sets := map_solver.find_optimal_solutions(1)):
                    return conflicts, True
                seed = [
                    literal
                    for literal, index in index_by_literal.items()
                    if index not in hitting_sets[0]
                ]
                if (core := solver.find_core(seed)) is None:  # Block the seed's subsets.
                    map_solver.add_clauses([[-atoms[index] for index in hitting_sets[0]]])
                    continue
                if len(conflicts) == k:
                    break
                # Shrink the core to a minimal one, and block its supersets.
                core = find_minimal_conflict(
                    [], core, lambda literals: solver.find_core(literals) is None
                )
                conflicts.append(sorted(index_by_literal[literal] for literal in core))
                map_solver.add_clauses([[atoms[index] for index in conflicts[-1]]])
        return conflicts, False

    def find_consistent_modes(self, min_count: int, max_count: int) -> tuple[IntArray, bool]:
        """Find rows of consistent mode indices by decreasing prior, and whether no other exists.

        A last group of ties that reaches ``max_count`` is truncated to the rows that ``min_count``
        requires, because a partial group is biased towards some components.
        """
        priors = [component.prior for component in self._components]
        default_modes = np.array([prior.argmax() for prior in priors])
        deviations = [
            (index, mode, math.log(prior.max()) - math.log(prior[mode]))
            for index, prior in enumerate(priors)
            for mode in prior.nonzero()[0].tolist()
            if mode != default_modes[index]
        ]
        solver = self._create_solver(
            [(int(self._mode_literals[index][mode]), cost) for index, mode, cost in deviations]
        )
        solutions: list[list[int]] = []
        is_complete = False
        with suppress(TimeoutError):
            for level_index, level in enumerate(
                solver.iterate_cost_levels(max_count, include_supersets=True)
            ):
                if len(solutions) + len(level) == max_count or (
                    level_index >= _MAX_COST_LEVELS and len(solutions) >= min_count
                ):
                    solutions += level[: max(0, min_count - len(solutions))] if solutions else level
                    break
                solutions += level
            else:
                is_complete = True
        rows = np.tile(default_modes, (len(solutions), 1))
        for row, solution in zip(rows, solutions, strict=True):
            for index, mode, _ in map(deviations.__getitem__, solution):
                row[index] = mode
        return rows, is_complete


@lru_cache(maxsize=256)  # A system has many components, but few distinct tables.
def _find_nogoods(shape: tuple[int, ...], mask_bytes: bytes) -> list[list[tuple[int, int]]]:
    """Find minimal sets of (axis, state index) that together cover exactly a table's zeros."""
    zero_mask = np.frombuffer(mask_bytes, np.bool_).reshape(shape)
    covered_mask = np.zeros(shape, np.bool_)
    nogoods = []
    cells: list[list[Any]] = np.argwhere(zero_mask).tolist()
    for cell in cells:
        if not covered_mask[tuple(cell)]:
            for axis, state_index in enumerate(cell):
                cell[axis] = slice(None)
                if not zero_mask[tuple(cell)].all():
                    cell[axis] = state_index
            covered_mask[tuple(cell)] = True
            nogoods.append([(axis, key) for axis, key in enumerate(cell) if isinstance(key, int)])
    return nogoods
