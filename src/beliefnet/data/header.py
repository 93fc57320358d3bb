"""Classification of a row as a header, a title or data, by comparison with the other rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, zip_longest
from typing import NamedTuple

from beliefnet.utils.labels import find_duplicates

Row = Sequence[str]

_MIN_SAMPLE_ROWS = 6
_PLACEHOLDERS = frozenset({"?", "*", "-", ".", "NA", "N/A", "NaN", "nan", "NULL"})
_BOOLEAN_WORDS = frozenset({"yes", "no", "true", "false"})
_DIGITS = re.compile(r"\d+")
is_number = re.compile(r"[<>≤≥]?=?[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\+?").fullmatch


class Cell(NamedTuple):
    """A non-empty cell, and the non-empty texts of its column in other rows."""

    text: str
    column: list[str]

    @property
    def numbers(self) -> list[str]:
        numbers = set(filter(is_number, set(self.column)))
        return [text for text in self.column if text in numbers] if numbers else []

    @property
    def is_generic_value(self) -> bool:
        """Whether the text is a number, a Boolean or a placeholder, rather than a name."""
        text = self.text
        return bool(is_number(text)) or text in _PLACEHOLDERS or text.lower() in _BOOLEAN_WORDS

    @property
    def resembles_column(self) -> bool:
        """Whether the text occurs in its column, is a placeholder, or has the column's form."""
        if self.text in self.column or self.text in _PLACEHOLDERS:
            return True
        if self.text.lower() in _BOOLEAN_WORDS:
            return any(text.lower() in _BOOLEAN_WORDS for text in self.column)
        if is_number(self.text):
            return any(map(is_number, self.column))
        shape, digit_count = _DIGITS.subn("0", self.text)  # as in dates and ids
        return bool(digit_count) and any(
            _DIGITS.sub("0", text) == shape for text in set(self.column)
        )

    @property
    def is_text_among_numbers(self) -> bool:
        if self.resembles_column or not (numbers := self.numbers):
            return False
        return 2 * len(numbers) > sum(text not in _PLACEHOLDERS for text in self.column)

    @property
    def is_outlier(self) -> bool:
        """Whether the text is new to a column of numbers, or of labels that repeat."""
        has_repeats = 2 * len(set(self.column)) < len(self.column)
        return self.is_text_among_numbers or (has_repeats and not self.resembles_column)

    def is_in_range(self, factor: float) -> bool:
        """Return whether the number is within ``factor`` times the magnitude of its column."""
        with suppress(ValueError):  # the magnitude is unknown for text, and for grouped digits
            return abs(float(self.text)) <= factor * (1 + max(map(abs, map(float, self.numbers))))
        return True


def pair_cells(row: Row, other_rows: Sequence[Row]) -> list[Cell]:
    """Pair each non-empty cell of ``row`` with its column in ``other_rows``."""
    columns = list(zip_longest(*other_rows, fillvalue=""))
    return [
        Cell(cell.strip(), list(filter(None, map(str.strip, column))))
        for cell, column in zip_longest(row, columns[: len(row)], fillvalue=())
        if isinstance(cell, str) and cell.strip()
    ]


def get_trimmed_length(row: Row) -> int:
    """Return the length of ``row`` without its trailing empty cells."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1].strip()), 0)


def count_filled_cells(row: Row) -> int:
    """Count non-empty cells. In a non-empty row the first counts, as index columns are unnamed."""
    return bool(get_trimmed_length(row)) + sum(bool(cell.strip()) for cell in row[1:])


def skip_title_rows(head: Sequence[Row], start: int) -> int:
    """Return the index of an unambiguous header after comments and shorter rows, else ``start``."""
    row_indices = [index for index in range(start, len(head)) if count_filled_cells(head[index])]
    for offset, row_index in enumerate(row_indices[: 1 - _MIN_SAMPLE_ROWS]):
        row, rows_below = head[row_index], [head[index] for index in row_indices[offset + 1 :]]
        is_prose = len(row) != len(rows_below[0]) or any(" " in cell for cell in row[1:])
        is_comment = row[0].startswith("#") and is_prose
        if is_comment or count_filled_cells(row) < count_filled_cells(rows_below[0]):
            continue
        cells = pair_cells(row, rows_below)
        if any(cell.resembles_column or cell.is_generic_value for cell in cells):
            break
        return row_index if sum(cell.is_outlier for cell in cells) > 1 else start
    return start


def detect_header(cells: Sequence[Cell]) -> bool | None:
    """Return whether the first row's ``cells`` are column names; None if both are plausible."""
    numbered_cells = _find_progression(cells)
    numbered_texts = {cell.text for cell in numbered_cells}
    if not all(map(_is_within_integers, numbered_cells)):
        cells = [cell for cell in cells if cell.text not in numbered_texts]
    values = [cell for cell in cells if cell.resembles_column]
    if not values:
        return True
    if any(cell.is_text_among_numbers for cell in cells):
        # A label may equal the name of its column, as with smoker and non-smoker.
        has_generic_value = any(cell.is_generic_value for cell in values)
        return None if has_generic_value or 2 * len(values) >= len(cells) else True
    if find_duplicates([cell.text for cell in values]):
        return False
    is_data = (
        len(values) == len(cells)
        and all(cell.is_in_range(10) for cell in values)
        and any(
            cell.is_generic_value or sum(cell.text in other.column for other in cells) > 1
            for cell in values
            if cell.text not in numbered_texts
        )
    )
    return False if is_data else None


def _find_progression(cells: Sequence[Cell]) -> list[Cell]:
    """Return the integer cells if they are evenly spaced, like years or pandas' default names."""
    integers = [cell for cell in cells if cell.text.isdecimal() and len(cell.text) < 9]
    steps = {int(second.text) - int(first.text) for first, second in pairwise(integers)}
    is_progression = len(steps) == 1 and 0 not in steps and (len(integers) > 2 or steps <= {1, -1})
    return integers if is_progression else []


def _is_within_integers(cell: Cell) -> bool:
    """Return whether an integer cell could be a value of a column of integers."""
    has_integers = any(text.lstrip("-").isdecimal() for text in cell.column)
    is_binary = len(cell.column) >= _MIN_SAMPLE_ROWS and set(cell.column) <= {"0", "1"}
    return cell.text in cell.column or (has_integers and not is_binary and cell.is_in_range(2))
