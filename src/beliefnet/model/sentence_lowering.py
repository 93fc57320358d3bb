"""Lowering of sentences to chains of two-input gates: Tseitin encoding, with factors as clauses."""

from collections.abc import Iterable

import numpy as np

from beliefnet.model.lowering import Lowering
from beliefnet.utils.typing import BoolArray

Event = tuple[int, BoolArray]
"""A variable index, and the mask of the states in which the event occurs."""


def negate_event(event: Event) -> Event:
    """Return the complement of ``event``, which requires no factor."""
    return event[0], ~event[1]


def intersect_events(into: Lowering, events: Iterable[Event]) -> Event:
    """Return the intersection of ``events``. Events on the same variable merge without a factor."""
    masks: dict[int, BoolArray] = {}
    for variable_index, mask in events:
        masks[variable_index] = masks[variable_index] & mask if variable_index in masks else mask
    (result_index, result_mask), *other_events = masks.items()
    for variable_index, mask in other_events:
        result_index = into.function((result_index, variable_index), result_mask[:, None] & mask, 2)
        result_mask = np.array([False, True])
    return result_index, result_mask
