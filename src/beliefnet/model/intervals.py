"""Mapping of numbers to states, for variables whose states represent intervals."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import inf, isinf, nextafter
from typing import NamedTuple

_NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)"
# A label with more than 15 integer digits is an identifier, not a number.
_POINT_PATTERN = re.compile(r"[+-]?(?:\d{1,15}(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?")
_INTERVAL_PATTERNS = [
    re.compile(template.replace("#", _NUMBER))
    for template in (
        r"(?P<opening>[][(]) *(?P<lower>#) *[-,;] *(?P<upper>#) *(?P<closing>[][)])",
        r"(?P<closing><=?|≤) *(?P<upper>#)",
        r"(?P<opening>>=?|≥) *(?P<lower>#)",
        r"(?P<lower>#) *(?:-|\u2013|\.\.|to) *(?P<upper>#)",
        r"(?P<lower>#) *\+",
    )
]


class _Interval(NamedTuple):
    state_index: int
    lower: float
    upper: float
    includes_lower: bool = True
    includes_upper: bool = True

    def contains_value(self, value: float) -> bool:
        is_above_lower = self.lower <= value if self.includes_lower else self.lower < value
        return is_above_lower and (
            value <= self.upper if self.includes_upper else value < self.upper
        )


class Intervals:
    """The intervals that the states of a variable represent.

    A label that equals the number takes precedence, followed by ``bounds`` as defined by
    ``Details``. Without bounds, labels such as ``(0, 5]``, ``>=7.5``, ``5-12`` and ``12+`` are
    parsed. If the first of those cover all numbers, as discretisation makes them, the other states
    are plain labels.
    """

    def __init__(self, states: Sequence[str], bounds: Sequence[float] = ()) -> None:
        labels = list(enumerate(label.strip().strip("'").casefold() for label in states))
        if bounds:
            top_index = 0 if bounds[0] > bounds[-1] else len(states) - 1
            intervals = [
                _Interval(index, lower, upper, includes_upper=lower == upper or index == top_index)
                for index, (lower, upper) in enumerate(map(sorted, pairwise(bounds)))
            ]
        else:
            intervals = [
                interval for index, label in labels if (interval := _parse_interval(index, label))
            ]
            intervals = _find_leading_partition(intervals) or intervals
        points = [
            _Interval(index, float(label), float(label))
            for index, label in labels
            if _POINT_PATTERN.fullmatch(label)
        ]
        self._groups_by_precedence = (
            points,
            [interval for interval in intervals if interval.lower == interval.upper],
            intervals,
        )
        self.cut_points = sorted(
            {end for interval in (*points, *intervals) for end in (interval.lower, interval.upper)}
        )
        """The only values at which the state can change."""

    def find_state(self, value: float) -> int | None:
        """Return the index of the state that contains ``value``, or None unless it is unique."""
        for group in self._groups_by_precedence:
            if matches := [interval for interval in group if interval.contains_value(value)]:
                return matches[0].state_index if len(matches) == 1 else None
        return None

    def find_censored_state(self, text: str) -> int | None:
        """Return the index of the only state consistent with ``<5``, ``90+`` or the like."""
        interval = _parse_interval(0, text.strip().casefold())
        if interval is None or isinf(interval.lower) == isinf(interval.upper):
            return None
        endpoints = [interval.lower, interval.upper, *self.cut_points]
        probes = (nextafter(end, direction) for end in endpoints for direction in (-inf, end, inf))
        state_indices = set(map(self.find_state, filter(interval.contains_value, probes))) - {None}
        return state_indices.pop() if len(state_indices) == 1 else None


def find_interval_state(states: Sequence[str], bounds: Sequence[float], value: float) -> int | None:
    """Return the index of the only state that equals or contains ``value``, or None."""
    return Intervals(states, bounds).find_state(value)


def _find_leading_partition(intervals: list[_Interval]) -> list[_Interval]:
    """Return the leading intervals ``<a``, ``[a, b)``, ..., ``>=z``, or an empty list."""
    lower = -inf
    for count, interval in enumerate(intervals, 1):
        if interval.lower != lower or not interval.includes_lower:
            break
        if interval.upper == inf:
            return intervals[:count]
        if interval.includes_upper:
            break
        lower = interval.upper
    return []


def _parse_interval(state_index: int, label: str) -> _Interval | None:
    for pattern in _INTERVAL_PATTERNS:
        if match := pattern.fullmatch(label):
            groups = match.groupdict()
            lower, upper = float(groups.get("lower", -inf)), float(groups.get("upper", inf))
            return _Interval(
                state_index,
                *((upper, lower) if lower > upper and " to " in label else (lower, upper)),
                includes_lower=groups.get("opening") not in ("(", "]", ">"),
                includes_upper=groups.get("closing") not in (")", "[", "<"),
            )
    return None
