"""Mapping of numbers to the states of variables with intervals."""

import math

import numpy as np
import pytest

from beliefnet.data.encoding import MISSING_CODE, ColumnEncoder
from beliefnet.model.details import Details
from beliefnet.model.intervals import find_interval_state

INTERVAL_EXAMPLES = [
    (["low", "high"], (0, 5, 10), {-1: None, 0: 0, 4.9: 0, 5: 1, 10: 1, 10.1: None}),
    (["none", "some"], (0, 0, math.inf), {0: 0, 1e-300: 1, math.inf: 1}),
    (["2", "1"], (0, 1.5, 3), {0.5: 0, 1: 1, 2: 0, 2.5: 1}),
    (["(5, 10]", "(0, 5]"], (), {0: None, 5: 1, 5.1: 0, 10: 0}),
    (["[-inf;-1e3[", "[-1e3;1.5]"], (), {-math.inf: 0, -1000: 1, 2: None}),
    (["<7.5", ">=7.5"], (), {7: 0, 7.5: 1}),
    (["<140", ">140"], (), {139: 0, 140: None, 141: 1}),
    (["<5", "5-12", "12+"], (), {5: 1, 11.5: 1, 12: None, 13: 2}),
    (["0", "1.50", "2+", "unknown"], (), {0: 0, 1: None, 1.5: 1, 7: 2}),
    (["yes", "no"], (), {0: None, 1: None, math.nan: None}),
]


@pytest.mark.parametrize(("states", "bounds", "expected"), INTERVAL_EXAMPLES)
def test_number_maps_to_the_state_of_its_interval(states, bounds, expected):
    assert {number: find_interval_state(states, bounds, number) for number in expected} == expected


@pytest.mark.parametrize(("states", "bounds", "expected"), INTERVAL_EXAMPLES)
def test_vectorized_encoding_matches_scalar_lookup(states, bounds, expected):
    points = np.array([*expected, -math.inf, math.inf], float)
    numbers = np.concatenate([points, np.nextafter(points, 1e9), np.nextafter(points, -1e9)])
    codes = ColumnEncoder("X", tuple(states), Details(bounds=bounds)).encode_numbers(numbers)
    for number, code in zip(numbers, codes, strict=True):
        assert (code if code >= 0 else None) == find_interval_state(states, bounds, number)
        assert (code == MISSING_CODE) == math.isnan(number)
