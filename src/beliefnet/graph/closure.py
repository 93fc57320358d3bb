"""Search of the graphoid closure of a set of statements, after Baioletti, Busanello and Vantaggi.

A statement *subsumes* all that follow from it by decomposition and weak union. The search keeps
only statements that no other subsumes, and applies contraction and intersection to the largest
compatible parts of two statements. This is complete: when the queue is empty, every derivable
statement is subsumed. The search is best-first, with ties broken by the shortest proof.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Any, NamedTuple

import numpy as np

Triple = Any
"""``x``, ``y`` and ``given`` as bit sets, or as arrays of bit sets."""


class Derivation(NamedTuple):
    """The axiom that derived a statement, and the two earlier statements that it was applied to."""

    axiom: str
    first: Triple
    second: Triple

    def compute_sets(self) -> tuple[Any, Any, Any, Any]:
        """Compute the largest ``x``, ``y``, ``w`` and ``z`` of the result ``x _|_ y, w | z``.

        The second statement subsumes ``x _|_ w | z, y``. The first subsumes ``x _|_ y | z`` for
        contraction, and ``x _|_ y | z, w`` for intersection.
        """
        (x1, y1, z1), (x2, y2, z2) = self.first, self.second
        y = y1 & get_scope(self.second)
        w = y2 & ~(y | z1) if self.axiom == "contraction" else y2 & (x1 | z1)
        return x1 & x2, y, w, (z1 | z2) & ~(y | w)


def get_scope(statement: Triple) -> Any:
    """Return the bit set of all variables in ``statement``."""
    return statement[0] | statement[1] | statement[2]


def swap_sides(statement: Triple) -> Triple:
    """Apply the symmetry axiom."""
    x, y, z = statement
    return y, x, z


def is_subsumed(statement: Triple, premise: Triple) -> Any:
    """Test if ``statement`` follows from ``premise`` by two-sided decomposition and weak union."""
    (x1, y1, z1), (x2, y2, z2) = premise, statement
    return (x2 & ~x1) | (y2 & ~y1) | (z1 & ~z2) | (z2 & ~(x1 | y1 | z1)) == 0


def is_implied(statement: Triple, premise: Triple) -> bool:
    """Test if ``premise`` subsumes ``statement`` up to symmetry."""
    return bool(is_subsumed(statement, premise) or is_subsumed(swap_sides(statement), premise))


def search_closure(
    goal: Triple, premises: list[Triple], axioms: list[str], max_inferences: float
) -> tuple[bool | None, dict[Triple, Derivation | None]]:
    """Decide whether ``goal`` is derivable; the outcome is None after ``max_inferences``.

    Also return the derivation of each statement, in the order of discovery; a premise has None.
    """
    derivations: dict[Triple, Derivation | None] = dict.fromkeys(premises)
    if any(is_implied(goal, premise) for premise in premises):
        return True, derivations
    queue = [
        (-_compute_priority(premise, goal), 1, premise, derivation)
        for premise, derivation in derivations.items()
    ]
    heapify(queue)
    enqueued = set(derivations)
    dtype = np.int64 if max(map(get_scope, derivations), default=0) < 2**63 else object
    # The rows are x, y, given and the proof size. Each statement is stored in both orientations.
    maximal = np.zeros((4, 0), dtype)
    remaining_inferences = max_inferences
    while queue:
        _, proof_size, statement, derivation = heappop(queue)
        if is_subsumed(statement, maximal[:3]).any():
            continue
        derivations[statement] = derivation
        new = np.array([(*statement, proof_size), (*swap_sides(statement), proof_size)], dtype).T
        is_redundant = is_subsumed(maximal[:3], new[:3, :, None]).any(axis=0)
        maximal = np.hstack([maximal[:, ~is_redundant], new])
        remaining_inferences -= maximal.shape[1] // 2
        if remaining_inferences < 0:
            return None, derivations
        for result, proof_size, derivation in _derive_consequences(new, maximal, axioms):
            remaining_inferences -= 1
            if result in enqueued:
                continue
            if is_implied(goal, result):
                return True, derivations | {result: derivation}
            enqueued.add(result)
            heappush(queue, (-_compute_priority(result, goal), proof_size, result, derivation))
    return False, derivations


def _compute_priority(statement: Triple, goal: Triple) -> int:
    """Favour large statements, which subsume more, but penalize variables outside ``goal``.

    A statement that has such variables on both sides is rarely part of a proof.
    """
    x, y, _ = statement
    irrelevant_count = min((x & ~get_scope(goal)).bit_count(), (y & ~get_scope(goal)).bit_count())
    return int((x | y).bit_count() - 2 * irrelevant_count)


def _derive_consequences(
    new: Any, maximal: Any, axioms: list[str]
) -> Iterator[tuple[Triple, int, Derivation]]:
    """Combine each new statement with each maximal one, and yield what neither subsumes."""
    new, maximal = np.repeat(new, maximal.shape[1], axis=1), np.tile(maximal, 2)
    first, second = np.hstack([new, maximal]), np.hstack([maximal, new])
    unmatched_given = (first[2] & ~get_scope(second)) | (second[2] & ~get_scope(first))
    compatible = np.flatnonzero((unmatched_given == 0) & (first[0] & second[0] != 0))
    proof_sizes = first[3, compatible] + second[3, compatible]
    order = compatible[np.argsort(proof_sizes, kind="stable")]
    first, second, proof_sizes = first[:3, order], second[:3, order], np.sort(proof_sizes)
    for axiom in axioms:
        x, y, w, z = Derivation(axiom, first, second).compute_sets()
        result = x, y | w, z
        is_new = (y != 0) & (w != 0) & ~is_subsumed(result, first) & ~is_subsumed(result, second)
        for row in map(tuple, np.vstack([*result, proof_sizes, first, second]).T[is_new].tolist()):
            yield row[:3], row[3], Derivation(axiom, row[4:7], row[7:])
