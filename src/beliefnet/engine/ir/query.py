"""The specification of a query on factors, and its result."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.utils.typing import FloatArray, IntArray

SUMMED, MAXIMIZED, KEPT = range(3)
"""The roles of variables."""

NO_BATCH_AXIS = -1

EMPTY_INDICES: IntArray = np.empty(0, np.int64)
EMPTY_VALUES: FloatArray = np.empty(0)

STRICT_PENALTY = 1e100
"""An ordering penalty that exceeds every elimination score."""


class QuerySpec(NamedTuple):
    """A sum and then a maximum over variables, as a table over the kept variables.

    A query that is not ``is_sum_only`` has no targets, and no gradients are computed for it.
    """

    roles: IntArray
    targets: IntArray = EMPTY_INDICES
    """The variables whose marginals are computed."""
    assignment_count: int = 0
    """The number of best assignments. If it is positive, every table stays in memory."""
    max_penalty: float = STRICT_PENALTY
    """The ordering penalty of maximized variables. A smaller one gives an upper bound."""
    is_sum_only: bool = True
    """Whether every variable other than the batch axis is summed."""
    batch_axis: int = NO_BATCH_AXIS
    """A kept variable whose states are independent rows."""

    @classmethod
    def from_targets(
        cls, variable_count: int, targets: IntArray = EMPTY_INDICES, assignment_count: int = 0
    ) -> "QuerySpec":
        """Create the query that sums every variable."""
        return cls(np.zeros(variable_count, np.int64), targets, assignment_count)

    @classmethod
    def from_roles(
        cls,
        variable_count: int,
        maximized: IntArray = EMPTY_INDICES,
        kept: IntArray = EMPTY_INDICES,
        assignment_count: int = 0,
    ) -> "QuerySpec":
        """Create the query that maximizes and keeps the given variables, and sums the others."""
        roles = np.zeros(variable_count, np.int64)
        roles[maximized], roles[kept] = MAXIMIZED, KEPT
        return cls(roles, assignment_count=assignment_count, is_sum_only=False)

    @property
    def required_variables(self) -> IntArray:
        """The variables that are not barren, even if none of their descendants is observed."""
        return self.targets if self.is_sum_only else self.roles.nonzero()[0]

    @property
    def kept_variables(self) -> IntArray:
        return EMPTY_INDICES if self.is_sum_only else (self.roles == KEPT).nonzero()[0]

    @property
    def has_maximized(self) -> bool:
        return not self.is_sum_only and MAXIMIZED in self.roles


class Assignment(NamedTuple):
    log_value: float
    states: IntArray
    """A state index for each variable; it is defined only for the maximized variables."""


class QueryResult(NamedTuple):
    """The result of a query. If ``log_total`` is -inf, the other fields are undefined."""

    log_total: float
    marginals: FloatArray = EMPTY_VALUES
    """One entry for every state; those of the targets are defined."""
    gradients: FloatArray = EMPTY_VALUES
    """The gradient of ``log_total`` for the cells of the factors that require one."""
    log_table: FloatArray = EMPTY_VALUES
    """The table over the kept variables in ascending order, minus ``log_total``."""
    assignments: tuple[Assignment, ...] = ()


ZERO_RESULT = QueryResult(-math.inf)
