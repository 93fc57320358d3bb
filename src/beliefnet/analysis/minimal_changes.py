"""The minimal changes to one parameter, or to one CPT, by Chan and Darwiche's distance.

The distance between two distributions is the maximum log-ratio of any world's two probabilities,
minus the minimum. It bounds the change in the log-odds of every event.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefnet.analysis.constraints import Constraint
from beliefnet.analysis.derivatives import Derivatives
from beliefnet.analysis.parameters import SensitivityParameters
from beliefnet.analysis.queries import ROUNDING_TOLERANCE
from beliefnet.model.rows import to_one_hot
from beliefnet.utils.typing import FloatArray, IntArray

MARGINS = (1e-9, 1e-6, 1e-3)
"""Relative overshoots of the bound, in odds. The first that a query verifies is used."""


class Change(NamedTuple):
    """A candidate change to one variable's CPT.

    Attributes:
        variable_index: The index of the variable.
        cell: The changed parameter, or None if any number of them can change.
        compute_rows: Returns the variable's new parameter rows for a margin.
    """

    variable_index: int
    cell: int | None
    compute_rows: Callable[[float], FloatArray]


def compute_distance(old_rows: FloatArray, new_rows: FloatArray) -> float:
    """Return Chan and Darwiche's distance, which is infinite if a cell changes to or from 0."""
    is_changed = old_rows != new_rows
    old_values, new_values = old_rows[is_changed], new_rows[is_changed]
    if not (old_values.all() and new_values.all()):
        return math.inf
    return float(np.ptp(np.append(np.log(new_values) - np.log(old_values), 0)))


def find_parameter_changes(
    parameters: SensitivityParameters,
    derivatives: Derivatives,
    constraint: Constraint,
    variable_indices: IntArray,
) -> Iterator[Change]:
    """Yield the sufficient changes to one parameter, by distance: the change in its log-odds."""
    positive_weights, negative_weights, domain_weights = constraint.compute_weights()
    cells = parameters.reported_cells
    cells = cells[np.isin(parameters.find_cell_variables(cells), variable_indices)]
    covaried_gradients = derivatives.compute_covaried_gradients(parameters)
    endpoints = derivatives.compute_endpoints(parameters, covaried_gradients)[:, :, cells]
    slack = (positive_weights - negative_weights) @ endpoints
    scale = (positive_weights + negative_weights) @ endpoints
    is_satisfied = (slack >= -ROUNDING_TOLERANCE * scale) & (domain_weights @ endpoints > 0)
    is_feasible = is_satisfied.any(axis=0) & (slack[0] != slack[1])
    cells, slack, scale = cells[is_feasible], slack[:, is_feasible], scale[:, is_feasible]
    values, complements = parameters.values[cells], parameters.complements[cells]

    def solve_for_margin(index: int | slice, margin: float) -> FloatArray:
        """Return the parameter and its complement at which the linear slack equals the margin."""
        start, end = slack[:, index] - margin / 2 * scale[:, index]
        has_root = (start > 0) != (end > 0)
        pair = np.where(has_root, np.abs([start, end]), [end > start, end <= start])
        return np.asarray(pair / pair.sum(axis=0))

    def compute_rows(index: int, margin: float) -> FloatArray:
        return parameters.compute_covaried_rows(cells[index], *solve_for_margin(index, margin))

    new_values, new_complements = solve_for_margin(slice(None), MARGINS[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = abs(np.log(new_values * complements) - np.log(new_complements * values))
    # The keys have single precision, so that rounding errors do not break ties.
    for index in np.lexsort(np.array([abs(new_values - values), distances], np.float32)).tolist():
        yield Change(
            parameters.locate_cell(cells[index])[0], int(cells[index]), partial(compute_rows, index)
        )


def find_cpt_changes(
    parameters: SensitivityParameters,
    derivatives: Derivatives,
    constraint: Constraint,
    variable_indices: IntArray,
) -> Iterator[Change]:
    """Return the sufficient changes to one CPT, by distance.

    The constraint must be jointly linear in all rows of each of these CPTs.
    """
    positive_weights, negative_weights, _ = constraint.compute_weights()

    def compute_rows(variable_index: int, margin: float) -> FloatArray:
        rows = parameters.get_rows(variable_index).copy()
        slack_weights = positive_weights - (1 + margin) * negative_weights
        weights = np.array([slack_weights, positive_weights + negative_weights])
        gradients = derivatives.gradients[:, parameters.get_cell_slice(variable_index)]
        gains, scales = (weights @ gradients).reshape(2, *rows.shape)
        # States are in descending order of gain, and then of the derivative of P(e).
        state_order = np.lexsort([-gradients.sum(axis=0).reshape(rows.shape), -gains])
        has_effect = np.ptp(gains, axis=1) > ROUNDING_TOLERANCE * scales.max(axis=1)
        cells = np.flatnonzero(has_effect)[:, None], state_order[has_effect]
        required_gain = -float(slack_weights @ derivatives.probabilities)
        rows[cells] = _compute_nearest_rows(rows[cells], gains[cells], required_gain)
        return rows

    candidates = []
    for index in variable_indices.tolist():
        old_rows, new_rows = parameters.get_rows(index), compute_rows(index, MARGINS[0])
        if (old_rows != new_rows).any():
            distance = np.float32(compute_distance(old_rows, new_rows))
            candidates.append((distance, np.float32(abs(new_rows - old_rows).max()), index))
    return (Change(index, None, partial(compute_rows, index)) for *_, index in sorted(candidates))


def _compute_nearest_rows(rows: FloatArray, gains: FloatArray, required_gain: float) -> FloatArray:
    """Return the nearest rows that add ``required_gain`` to ``sum(rows * gains)``, or ``rows``.

    ``gains`` must descend along each row. For any bounds on the ratios, the optimal change moves a
    fraction of each row onto its leading probability ``mass``. The distance is minimal at the mass
    where the marginal gains, summed over the rows, exceed the current sum by ``required_gain``.
    """
    gains = gains - (rows * gains).sum(axis=1, keepdims=True)
    max_gain = gains[:, 0].sum()
    if not 0 < required_gain * (1 - ROUNDING_TOLERANCE) <= max_gain:
        return rows
    prefix_sums = np.pad(rows.cumsum(axis=1)[:, :-1], [(0, 0), (1, 0)])
    breakpoints = prefix_sums[:, 1:].argsort(axis=None)
    marginal_gains = max_gain + np.diff(gains).ravel()[breakpoints].cumsum()
    crossing_index = np.argmax(marginal_gains <= required_gain * (1 + ROUNDING_TOLERANCE))
    mass = prefix_sums[:, 1:].flat[breakpoints[crossing_index]]
    # If the mass is 0, a cell that is 0 must become positive, and the distance is infinite.
    target_rows = (
        np.clip(mass - prefix_sums, 0, rows) / mass
        if mass
        else to_one_hot(np.array(0), rows.shape[1])
    )
    fraction = required_gain / (target_rows * gains).sum()
    fraction = fraction if fraction < 1 - ROUNDING_TOLERANCE else 1.0
    return np.asarray((1 - fraction) * rows + fraction * target_rows)
