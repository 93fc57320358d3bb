"""The options with which every function and command reads a table file."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from beliefnet.data.cell_text import MissingValues
from beliefnet.data.dataset import Schema
from beliefnet.errors import InputError
from beliefnet.utils.labels import format_suggestion
from beliefnet.utils.validation import validate_integer

RowNumbers = int | Iterable[int] | None

FILE_OPTIONS = ("encoding", "separator", "sheet", "header", "skip_rows", "keep_rows")
"""The public keywords for reading a file, which ``learning.prepare`` documents."""
CELL_OPTIONS = ("missing_values", "decimal")
"""Those for reading the cells of a file or a frame."""


class ReadSettings(NamedTuple):
    """The validated arguments of ``TableFile``, for the reader of each format."""

    file_name: str
    expected_names: Collection[str]
    schema: Schema | None
    header: bool | None
    skip_rows: frozenset[int]
    keep_rows: frozenset[int]
    keep_empty_rows: bool
    missing_values: MissingValues


def validate_file_options(function_name: str, options: Iterable[str]) -> None:
    """Reject a function's extra keywords outside ``FILE_OPTIONS`` or ``CELL_OPTIONS``."""
    for name in options:
        if name not in (names := (*FILE_OPTIONS, *CELL_OPTIONS)):
            hint = format_suggestion(name, names)
            raise InputError(f"{function_name} has no option {name!r}.{hint}")


def parse_row_numbers(parameter: str, value: RowNumbers) -> frozenset[int]:
    """Validate one 1-based line or row number, or several."""
    if isinstance(value, str):
        raise InputError(f"{parameter} must be an integer or a list of integers, got {value!r}")
    numbers = () if value is None else value if isinstance(value, Iterable) else [value]
    return frozenset(validate_integer(parameter, number, 1) for number in numbers)
