"""The semirings in which a step of a program or a node of a circuit is evaluated."""

import numpy as np

SUM_PRODUCT, MAX_PRODUCT = range(2)
"""Integer codes, since kernels read them from arrays."""


def get_semiring_operations(semiring: int, is_logarithmic: bool) -> tuple[np.ufunc, np.ufunc]:
    """Return the semiring's (addition, multiplication), on values or on their logarithms."""
    multiply = np.add if is_logarithmic else np.multiply
    if semiring == MAX_PRODUCT:
        return np.maximum, multiply
    return np.logaddexp if is_logarithmic else np.add, multiply
