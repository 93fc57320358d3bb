"""Constraints on posteriors, such as ``P(Flu | Cough) >= 0.9``, as linear inequalities."""

import math
import operator
import re
from typing import NamedTuple

import numpy as np

from beliefnet.errors import InputError
from beliefnet.model.sentence import Sentence, to_sentence
from beliefnet.utils.typing import FloatArray

_STRICT_BOUND_OFFSET = 1e-9
_TIE_TOLERANCE = 1e-14
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_CONSTRAINT_PATTERN = re.compile(
    r"P\((.+?)\)\s*(?:([-/])\s*P\((.+)\)\s*)?([<>]=?)\s*([-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?)",
    re.DOTALL,
)
_CONDITIONAL_PATTERN = re.compile(r'((?:"(?:\\.|[^"\\])*"|\|\||[^|"])*)\|(?!\|)(.*)', re.DOTALL)


class Constraint(NamedTuple):
    """A comparison of one posterior, or of the difference or ratio of two, with a bound."""

    events: list[Sentence]
    condition: Sentence | None
    operation: str | None
    comparison: str
    bound: float

    def compute_value(self, posteriors: list[float]) -> float:
        """Evaluate the left-hand side from the posterior of each event."""
        first, last = posteriors[0], posteriors[-1]
        if self.operation == "/":
            return first / last if last else math.inf * first
        return first - last if self.operation else first

    def is_satisfied(self, value: float) -> bool:
        """Compare a left-hand side with the bound, ignoring a difference due to rounding."""
        scale = 1.0 if self.operation == "-" else abs(self.bound)
        is_tie = abs(value - self.bound) <= _TIE_TOLERANCE * scale
        return bool(_COMPARISONS[self.comparison](self.bound if is_tie else value, self.bound))

    def compute_weights(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return three non-negative weight vectors for ``Derivatives.probabilities``.

        The constraint is satisfied if the first weighted sum exceeds the second. Its left-hand side
        is defined if the third is positive.
        """
        bound, sign = self.bound, 1 if ">" in self.comparison else -1
        if "=" not in self.comparison and bound in (0, 1):
            # The search's margin multiplies the odds, so it cannot move a bound of 0 or 1.
            bound += sign * _STRICT_BOUND_OFFSET
        weights, domain_weights = {
            None: ([1 - bound, -bound], [1, 1]),
            "-": ([1 - bound, -bound, -1, 0], [1, 1, 0, 0]),
            "/": ([1, 0, -bound, 0], [1, 0, 1, 0]),
        }[self.operation]
        signed = np.array(weights) * sign
        return np.maximum(signed, 0), np.maximum(-signed, 0), np.array(domain_weights, float)


def parse_constraint(text: str) -> Constraint:
    match = _CONSTRAINT_PATTERN.fullmatch(text.strip()) if isinstance(text, str) else None
    if not match or not math.isfinite(float(match[5])):
        raise InputError(
            'constraint must have a form such as "P(A | B) >= 0.9", "P(A) - P(C=c) < 0.1" or'
            f' "P(A) / P(C) >= 2", got {text!r}'
        )
    first, operation, second, comparison, bound = match.groups()
    terms = [_parse_term(term) for term in (first, second) if term]
    if terms[0][1] != terms[-1][1]:
        raise InputError(f"Both probabilities must have the same condition, got {text!r}")
    return Constraint([term[0] for term in terms], terms[0][1], operation, comparison, float(bound))


def _parse_term(text: str) -> tuple[Sentence, Sentence | None]:
    """Parse ``event | condition``, in which the condition is optional."""
    match = _CONDITIONAL_PATTERN.fullmatch(text)
    return (to_sentence(match[1]), to_sentence(match[2])) if match else (to_sentence(text), None)
