"""Detection of a table in rows of text: its header, its columns and its data rows."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, NoReturn

import polars as pl

from beliefnet.data.cell_text import unescape_formula
from beliefnet.data.header import (
    Row,
    count_filled_cells,
    detect_header,
    get_trimmed_length,
    pair_cells,
    skip_title_rows,
)
from beliefnet.data.read_options import ReadSettings
from beliefnet.errors import InputError
from beliefnet.utils.formatting import format_count, format_list
from beliefnet.utils.labels import find_duplicates

HEAD_ROW_COUNT = 50
"""The number of leading rows that are searched for the header."""

_HEADER_SAMPLE_CELL_COUNT = 2**18

# Runs of fewer than 3 characters are labels, as in the scale from -- to ++.
_is_divider_cell = re.compile(r"\s*:?[-=_]{3,}:?\s*").fullmatch
_is_generated_name = re.compile(r"column \d+").fullmatch


class Origin(NamedTuple):
    """The name of a file, and the unit of its locations: "line" or "row"."""

    name: str
    unit: str

    def format_location(self, row_number: int) -> str:
        return f"{self.unit} {row_number} of {self.name}"


class Batch(NamedTuple):
    """Rows of a file, their 1-based line or row numbers, and the fraction of the file read."""

    frame: pl.DataFrame
    origin: Origin
    row_numbers: Sequence[int]
    progress: float

    def format_location(self, row_index: int) -> str:
        """Identify a row of ``frame`` in an error message."""
        return self.origin.format_location(self.row_numbers[row_index])


class Layout:
    """Finds the header in the leading rows ``head``, and converts the data rows to frames.

    The header is the first row with more than half the maximum count of filled cells. If any row
    contains an expected name, only such rows are candidates; otherwise a title that meets the
    criterion is skipped if a better header follows it directly. Without an expected name or the
    ``header`` setting, a row that may be either a header or a case raises InputError.
    """

    def __init__(self, head: Sequence[Row], origin: Origin, settings: ReadSettings) -> None:
        self._origin, self._skip_rows = origin, settings.skip_rows
        expected_names, has_header = settings.expected_names, settings.header
        is_expected_name = create_name_matcher(expected_names)
        head = [
            () if _is_divider_row(row) or number in self._skip_rows else row
            for number, row in enumerate(head, 1)
        ]
        matching_indices = [
            index
            for index, row in enumerate(head)
            if has_header is not False and any(map(is_expected_name, row))
        ]
        self.has_expected_names = bool(matching_indices)
        cell_counts = {i: count_filled_cells(head[i]) for i in matching_indices or range(len(head))}
        max_cell_count = max(cell_counts.values(), default=0)
        if not max_cell_count:
            raise InputError(f"{origin.name} is empty")
        start = next(index for index, count in cell_counts.items() if 2 * count > max_cell_count)
        self.header_index = (
            start if matching_indices or has_header is False else skip_title_rows(head, start)
        )
        """The row index of the header, or of the first data row if there is no header."""
        self.ambiguous_text = ""
        """A cell of the header that resembles its column, if the row may also be a case."""
        self._unchecked_cell_count = 0
        """How many more cells are searched for the names, to confirm a detected header."""
        if has_header is None:
            has_header = self.has_expected_names or self._detect_header(head, expected_names)
        if not has_header:
            self._include_sparse_rows(head)
        self.has_header = has_header
        self._title_count = sum(map(bool, map(count_filled_cells, head[: self.header_index])))
        self._empty_row_count = self._divider_count = 0
        names = head[self.header_index]
        self.width = len(names)
        filled_indices = {
            i for row in head[self.header_index :] for i, cell in enumerate(row) if cell.strip()
        }
        self.column_indices = [i for i in range(self.width) if i in filled_indices]
        """The indices of the columns that have a name or a value in ``head``."""
        self.empty_column_indices = [i for i in range(self.width) if i not in filled_indices]
        self.columns = [
            (has_header and unescape_formula(names[i].strip())) or f"column {i + 1}"
            for i in self.column_indices
        ]
        if duplicates := find_duplicates(self.columns):
            raise InputError(
                f"{origin.name} has more than one column named {format_list(duplicates)}"
            )
        self.keeps_empty_rows = settings.keep_empty_rows or all(map(is_expected_name, self.columns))
        """Without an id or another extra column, a row of empty cells is a row of no evidence."""

    def _detect_header(self, head: Sequence[Row], expected_names: Collection[str]) -> bool:
        if expected_names and all(map(_is_generated_name, expected_names)):
            return False  # the network was learned from a file without a header
        cells = pair_cells(head[self.header_index], head[self.header_index + 1 :])
        has_header = detect_header(cells)
        if has_header is None:
            self.ambiguous_text = next(cell.text for cell in cells if cell.resembles_column)
        elif has_header and not any(
            cell.is_text_among_numbers or cell.is_generic_value for cell in cells
        ):
            self._unchecked_cell_count = _HEADER_SAMPLE_CELL_COUNT
        return has_header is not False

    def _include_sparse_rows(self, head: Sequence[Row]) -> None:
        """Start a table without a header at the first row that has its width and is no title."""
        width, data_rows = len(head[self.header_index]), head[self.header_index :]
        for index, row in enumerate(head[: self.header_index]):
            cells = pair_cells(row, data_rows)
            is_title = len(cells) == 1 and " " in cells[0].text and not cells[0].resembles_column
            if len(row) == width and cells and not is_title:
                self.header_index = index
                return

    def validate_header(self, frame: pl.DataFrame | None = None) -> None:
        """Raise if the header may be a case, given the leading rows and the data in ``frame``."""
        if self.ambiguous_text:
            self._raise_ambiguous_header(self.ambiguous_text)
        if frame is not None and self._unchecked_cell_count > 0:
            sample = frame.head(1 + self._unchecked_cell_count // frame.width)
            self._unchecked_cell_count -= len(sample) * frame.width
            matches = sample.select(
                (pl.nth(index) == name).any() for index, name in enumerate(self.columns)
            )
            if True in (has_own_name := matches.row(0)):
                self._raise_ambiguous_header(self.columns[has_own_name.index(True)])

    def _raise_ambiguous_header(self, text: str) -> NoReturn:
        raise InputError(
            f"The first row, {self._origin.format_location(self.header_index + 1)}, may be a header"
            f" or a case: {text!r} resembles the values in its column. Specify --header or"
            " --no-header (header=True or False). If the header is repeated, as in concatenated"
            " files, delete the repetitions."
        )

    def create_batch(self, numbered_rows: Iterable[tuple[int, Row]], progress: float) -> Batch:
        """Create a batch of string columns from rows, which must match the header's width."""
        min_width = self.column_indices[-1] + 1
        row_numbers, data_rows = list[int](), list[Row]()
        for row_number, row in numbered_rows:
            if row_number in self._skip_rows:
                continue
            if _is_divider_row(row):
                self._divider_count += 1
                continue
            length = get_trimmed_length(row)
            if not length and not (self.keeps_empty_rows and len(row) >= min_width):
                self._empty_row_count += len(row) > 1
                continue
            if len(row) < min_width or length > self.width:
                has_row_names = not row_numbers and length == self.width + 1
                raise InputError(
                    f"In {self._origin.format_location(row_number)}: the row has"
                    f" {format_count(len(row), 'cell')}, but the header has"
                    f" {format_count(min_width, 'column')}"
                    + ". If the first column contains row names, as in R, add it to the header"
                    * has_row_names
                    + f". If the row is no case, omit it with --skip-rows {row_number}"
                )
            if any(row[index].strip() for index in self.empty_column_indices if index < length):
                raise InputError(
                    f"In {self._origin.format_location(row_number)}: a value is in a column"
                    " with no name"
                )
            row_numbers.append(row_number)
            data_rows.append(row[:min_width])
        all_columns = list(zip(*data_rows, strict=True))
        columns = [all_columns[index] if data_rows else () for index in self.column_indices]
        frame = pl.DataFrame(columns, dict.fromkeys(self.columns, pl.String), orient="col")
        return Batch(replace_empty_with_null(frame), self._origin, row_numbers, progress)

    @property
    def notes(self) -> list[str]:
        """Messages on the rows that have been skipped so far, and on a missing header."""
        skipped_rows = (
            (self._title_count, "row", " above the header"),
            (self._empty_row_count, "empty row", ""),
            (self._divider_count, "row", " of dashes"),
        )
        notes = [
            f"Skipped {format_count(count, noun)}{suffix}."
            for count, noun, suffix in skipped_rows
            if count
        ]
        return (
            notes if self.has_header else [*notes, "Found no header, so the columns are numbered."]
        )


def create_name_matcher(names: Collection[str]) -> Callable[[str], bool]:
    """Create a predicate for a cell that is in ``names``, ignoring case and surrounding spaces."""
    normalized_names = {name.strip().casefold() for name in names}
    return lambda cell: unescape_formula(cell.strip()).casefold() in normalized_names


def replace_empty_with_null(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.when(pl.all() != "").then(pl.all()))


def _is_divider_row(row: Row) -> bool:
    """Return whether ``row`` is a horizontal rule such as ``---,---``."""
    return all(_is_divider_cell(cell) or not cell.strip() for cell in row) and bool(
        get_trimmed_length(row)
    )
