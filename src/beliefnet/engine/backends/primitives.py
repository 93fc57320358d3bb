"""Primitives for kernels: unsigned indices, a hash table and a random number generator."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from beliefnet.engine.backends.kernel import inline
from beliefnet.utils.typing import IntArray

uint = np.uint64
"""Casts an index to unsigned, since the check for negative indices blocks vectorization."""

sint = cast(Callable[[Any], int], np.int64)
"""Casts to signed, since Numba promotes mixed signed and unsigned arithmetic to float."""

EMPTY_SLOT = -1

RANDOM_MODULUS = 2**31 - 1


@inline
def advance_random(state: int) -> int:
    """Return the next state, in [1, RANDOM_MODULUS), of Park and Miller's generator."""
    return state * 48271 % RANDOM_MODULUS


@inline
def get_hash_capacity(key_count: int) -> int:
    """Return a power of two that holds ``key_count`` keys at a load factor of at most 0.5."""
    capacity = 4
    while capacity < 2 * key_count:
        capacity *= 2
    return capacity


@inline
def hash_key(key: int) -> int:
    """Hash a non-negative key, without any product that overflows."""
    mixed = (key & 0x7FFFFFFF) * 0x4F1BBCDD + (key >> 31) * 0x2545F491
    return (mixed >> 29) ^ (mixed >> 11)


@inline
def find_slot(keys: IntArray, capacity: int, key: int) -> int:
    """Return the slot of ``key`` in an open-addressed table, or the empty slot for it."""
    slot = hash_key(key) & (capacity - 1)
    while keys[uint(slot)] != key and keys[uint(slot)] != EMPTY_SLOT:
        slot = (slot + 1) & (capacity - 1)
    return slot


@inline
def fill_prefix(array: IntArray, length: int, value: int) -> None:
    """Set ``array[:length] = value``. Slice assignment is slow to compile."""
    for index in range(length):
        array[index] = value
