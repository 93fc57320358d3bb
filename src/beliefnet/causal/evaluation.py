"""Evaluation of formulas on a source in which some conditional probabilities are undefined.

A probability conditional on an empty stratum is unknown, but is in [0, 1]. Its product with zero is
therefore zero, and any other value that depends on it is unknown, with a known lower bound.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from beliefnet.causal.assignments import Assignment
from beliefnet.causal.formula import ForAny, Formula, Probability, Ratio, Sum
from beliefnet.causal.notation import TEXT
from beliefnet.causal.sources import Source
from beliefnet.engine import NEVER_BARREN, Limits, compute_joint, pack_factors
from beliefnet.errors import InputError
from beliefnet.utils.formatting import format_list
from beliefnet.utils.typing import BoolArray, FloatArray

NamedTable = tuple[Sequence[str], FloatArray]
"""The variable name of each axis, and the table."""

MAX_UNPLANNED_CELLS = 2**14
"""A product of up to this many cells is cheaper to compute densely than to plan on the engine."""


class EmptyStratumError(InputError):
    """The estimand requires a probability conditional on a stratum with no data or probability 0.

    Args:
        message: The error message.
        stratum: The state of each variable of that stratum, stored as the attribute ``stratum``.
    """

    def __init__(self, message: str, stratum: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.stratum = stratum


class PartialTable(NamedTuple):
    """A table with an axis per name. ``values`` is only a lower bound where ``unknown_mask``."""

    names: tuple[str, ...]
    values: FloatArray
    unknown_mask: BoolArray

    def align_values(self, names: Sequence[str]) -> FloatArray:
        return _align_axes(self.names, self.values, names)

    def align_unknown_mask(self, names: Sequence[str]) -> BoolArray:
        return _align_axes(self.names, self.unknown_mask, names) > 0


class FormulaEvaluator:
    """Evaluates formulas on one source, caching the value of each shared subformula."""

    def __init__(self, source: Source, limits: Limits) -> None:
        self.source, self.limits = source, limits
        self._cache: dict[object, tuple[Formula, PartialTable]] = {}

    def evaluate_strictly(self, formula: Formula, assignment: Assignment) -> PartialTable:
        """Evaluate ``formula``, raising ``EmptyStratumError`` if any cell is unknown."""
        table = self.evaluate_formula(formula, assignment)
        if table.unknown_mask.any():
            raise self._trace_unknown_cell(
                formula, {**assignment, **_find_first_cell(table.names, table.unknown_mask)}
            )
        return table

    def evaluate_formula(self, formula: Formula, assignment: Assignment) -> PartialTable:
        """Compute the table of ``formula`` over its free variables not in ``assignment``."""
        assignment = {
            name: assignment[name]
            for name in sorted(formula.free_variables.intersection(assignment))
        }
        key = id(formula), *assignment.items()
        if key not in self._cache:
            names = tuple(sorted(formula.free_variables.difference(assignment)))
            table = PartialTable(names, *self.evaluate_node(formula, assignment, names))
            self._cache[key] = formula, table  # The reference prevents reuse of id(formula).
        return self._cache[key][1]

    def evaluate_node(
        self, formula: Formula, assignment: Assignment, names: tuple[str, ...]
    ) -> tuple[FloatArray, BoolArray]:
        """Compute the values and the unknown mask of ``formula``, with an axis per name."""
        match formula:
            case Probability():
                return divide_tables(*self.compute_term_weights(formula, assignment, names))
            case Sum(_, factors):
                tables = [self.evaluate_formula(factor, assignment) for factor in factors]
                unknown_mask = np.zeros(
                    [len(self.source.get_states(name)) for name in names], np.bool_
                )
                for index, table in enumerate(tables):
                    if table.unknown_mask.any():
                        unknown_mask |= self._propagate_unknown(tables, index, names)
                return self.contract_tables(
                    [(table.names, table.values) for table in tables], names
                ), unknown_mask
            case Ratio(numerator, denominator):
                dividend, divisor = (
                    self.evaluate_formula(operand, assignment)
                    for operand in (numerator, denominator)
                )
                values, unknown_mask = divide_tables(
                    dividend.align_values(names),
                    _align_axes(divisor.names, divisor.values * ~divisor.unknown_mask, names),
                )
                return values, unknown_mask | dividend.align_unknown_mask(names)
            case ForAny(bound_variables, body):
                return self._average_known_cells(
                    self.evaluate_formula(body, assignment), bound_variables, names
                )

    def compute_term_weights(
        self, term: Probability, assignment: Assignment, names: Sequence[str]
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the weight of each cell of ``term`` and of its stratum, with an axis per name."""
        variables = term.variables
        free_given = [name for name in term.given if name not in assignment]
        stratum = {name: assignment[name] for name in term.given if name in assignment}
        weights = self.source.compute_weights([*variables, *free_given], stratum, self.limits)
        totals = weights.sum(axis=tuple(range(len(variables))))
        selected = weights[tuple(assignment.get(name, slice(None)) for name in variables)]
        axes = [*(name for name in variables if name not in assignment), *free_given]
        return _align_axes(axes, selected, names), _align_axes(free_given, totals, names)

    def compute_marginal_weights(self, names: Sequence[str]) -> list[NamedTable]:
        """Compute a table that is proportional to the marginal of each of ``names``."""
        return [((name,), self.source.compute_weights([name], {}, self.limits)) for name in names]

    def _average_known_cells(
        self, table: PartialTable, bound_variables: Sequence[str], names: Sequence[str]
    ) -> tuple[FloatArray, BoolArray]:
        """Average the known cells over ``bound_variables``, weighted by their marginals."""
        marginals = self.compute_marginal_weights(bound_variables)
        weights = [(table.names, (~table.unknown_mask).astype(float)), *marginals]
        return divide_tables(
            self.contract_tables([(table.names, table.values), *weights], names),
            self.contract_tables(weights, names),
        )

    def contract_tables(
        self, tables: Sequence[NamedTable], output_names: Sequence[str]
    ) -> FloatArray:
        """Multiply ``tables``, and sum out every variable that is not in ``output_names``."""
        table, log_scale = self._contract_scaled(tables, output_names)
        return np.asarray(table * math.exp(log_scale))

    def _contract_scaled(
        self, tables: Sequence[NamedTable], output_names: Sequence[str]
    ) -> tuple[FloatArray, float]:
        """Return the contraction as a table and the logarithm of its scale factor."""
        names = list(dict.fromkeys([*output_names, *(name for axes, _ in tables for name in axes)]))
        shape = [len(self.source.get_states(name)) for name in names]
        output_count = len(output_names)
        if math.prod(max(cardinality, 2) for cardinality in shape) <= MAX_UNPLANNED_CELLS:
            product = reduce(
                np.multiply, (_align_axes(*table, names) for table in tables), np.ones(shape)
            )
            return product.sum(axis=tuple(range(output_count, len(names)))), 0.0
        variable_indices = {name: index for index, name in enumerate(names)}
        factors = pack_factors(
            shape,
            [[variable_indices[name] for name in axes] for axes, _ in tables],
            [table for _, table in tables],
            [NEVER_BARREN] * len(tables),
        )
        table, log_total = compute_joint(
            factors, np.ones(sum(shape)), np.arange(output_count), self.limits
        )
        return (
            (table, log_total) if log_total > -math.inf else (np.zeros(shape[:output_count]), 0.0)
        )

    def _propagate_unknown(
        self, tables: Sequence[PartialTable], index: int, output_names: Sequence[str]
    ) -> BoolArray:
        """Mask the output cells where an unknown of ``tables[index]`` meets no known zero."""
        indicators = [(table.names, np.sign(table.values + table.unknown_mask)) for table in tables]
        indicators[index] = tables[index].names, tables[index].unknown_mask.astype(float)
        return self._contract_scaled(indicators, output_names)[0] > 0

    def _trace_unknown_cell(self, formula: Formula, cell: Assignment) -> EmptyStratumError:
        """Create the error for the empty stratum that makes one ``cell`` of ``formula`` unknown."""
        cell = {name: cell[name] for name in formula.free_variables}
        match formula:
            case Probability(_, given):
                return self._create_stratum_error(TEXT.format_formula(formula), given, cell)
            case Ratio(numerator, denominator):
                for operand in denominator, numerator:
                    if self.evaluate_formula(operand, cell).unknown_mask:
                        return self._trace_unknown_cell(operand, cell)
                return self._create_stratum_error(
                    f"division by {TEXT.format_formula(denominator)}",
                    sorted(denominator.free_variables),
                    cell,
                )
            case ForAny(bound_variables, body):
                most_probable_states = {
                    name: int(self.source.compute_weights([name], {}, self.limits).argmax())
                    for name in bound_variables
                }
                return self._trace_unknown_cell(body, cell | most_probable_states)
            case Sum(_, factors):
                tables = [self.evaluate_formula(factor, cell) for factor in factors]
                return next(
                    self._trace_unknown_cell(
                        factors[index], cell | _find_first_cell(table.names, mask)
                    )
                    for index, table in enumerate(tables)
                    if table.unknown_mask.any()
                    and (mask := self._propagate_unknown(tables, index, table.names)).any()
                )

    def _create_stratum_error(
        self, term: str, names: Sequence[str], cell: Assignment
    ) -> EmptyStratumError:
        stratum = {name: self.source.get_states(name)[cell[name]] for name in names}
        stratum_text = format_list(map("=".join, stratum.items()), len(stratum))
        return EmptyStratumError(
            f"The estimand requires {term}, but {stratum_text} {self.source.empty_stratum_text}",
            stratum,
        )


def _align_axes(
    axes: Sequence[str], table: FloatArray | BoolArray, names: Sequence[str]
) -> FloatArray:
    """Transpose ``table`` from ``axes`` to ``names``, adding an axis of length 1 per new name."""
    new_axes = [name for name in names if name not in axes]
    padded = np.asarray(table, np.float64).reshape(np.shape(table) + (1,) * len(new_axes))
    return padded.transpose([[*axes, *new_axes].index(name) for name in names])


def divide_tables(dividend: FloatArray, divisor: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the quotient, and the mask of cells that are unknown because ``divisor`` is 0."""
    dividend, divisor = np.broadcast_arrays(dividend, divisor)
    unknown_mask = np.asarray(divisor == 0)
    quotient = np.divide(dividend, divisor, out=np.zeros(dividend.shape), where=~unknown_mask)
    return quotient, unknown_mask


def _find_first_cell(names: Sequence[str], mask: BoolArray) -> dict[str, int]:
    """Find the state indices of the first true cell of ``mask``."""
    return dict(zip(names, map(int, np.unravel_index(mask.argmax(), mask.shape)), strict=True))
