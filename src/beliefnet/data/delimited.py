"""Reader of delimited text such as CSV and TSV, in chunks of lines.

Polars parses a chunk in which every line is one complete row. Any other chunk is parsed by Python's
``csv``, which is slower but reports the line number and the cell count of each row.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TextIO

import polars as pl

from beliefnet.data.cell_text import CellDecoder
from beliefnet.data.header import Row
from beliefnet.data.layout import (
    HEAD_ROW_COUNT,
    Batch,
    Layout,
    Origin,
    create_name_matcher,
    replace_empty_with_null,
)
from beliefnet.data.read_options import ReadSettings
from beliefnet.errors import InputError

_SEPARATORS = ",;\t|"
_SINGLE_COLUMN_SEPARATOR = "\x1f"
_SNIFF_LINE_COUNT = 10
_MAX_CHUNK_CHARACTERS = 2**22


class DelimitedReader:
    """Reads the rows of a text stream that was opened with ``newline=""``, in a single pass."""

    def __init__(
        self,
        stream: TextIO,
        get_progress: Callable[[], float],
        separator: str | None,
        settings: ReadSettings,
    ) -> None:
        self._stream, self._get_progress = stream, get_progress
        self._origin = Origin(settings.file_name, "line")
        self._skip_rows = settings.skip_rows
        lines = [
            stream.readline().removeprefix("\ufeff"),
            *islice(stream, HEAD_ROW_COUNT + _SNIFF_LINE_COUNT),
        ]
        if "\0" in lines[0]:
            raise UnicodeError  # UTF-16 without a byte-order mark can be valid UTF-8
        # A title may use another separator than the table, so each line is sniffed as a header.
        is_expected_name = create_name_matcher(settings.expected_names)
        separators = [
            separator
            or (
                _SINGLE_COLUMN_SEPARATOR
                if is_expected_name(line)
                else _sniff_separator(lines[index : index + _SNIFF_LINE_COUNT])
            )
            for index, line in enumerate(lines[: HEAD_ROW_COUNT + 1])
        ]
        head = [_parse_first_row(lines[i:], delimiter) for i, delimiter in enumerate(separators)]
        self.layout = Layout(head, self._origin, settings)
        if (
            not separator
            and separators[self.layout.header_index] == " "
            and self._is_header_misdetected(head)
        ):
            # The table is a single column of labels that contain spaces, and has no title.
            separators = [_SINGLE_COLUMN_SEPARATOR] * len(head)
            head = [
                _parse_first_row([line], _SINGLE_COLUMN_SEPARATOR) for line in lines[: len(head)]
            ]
            self.layout = Layout(head, self._origin, settings)
        self._consumed_line_count = header_index = self.layout.header_index
        self._separator = separators[header_index]
        names = lines[header_index].split(self._separator)[1:]
        self._is_padded = bool(names) and (
            self._separator == " " or all(name.startswith(" ") for name in names)
        )
        unread_lines = iter(lines[header_index:])
        if self.layout.has_header:
            next(self._parse_rows(unread_lines, 1))
        self._pending_lines = list(unread_lines)
        self._decoder = CellDecoder(self.columns, settings.missing_values)

    def _is_header_misdetected(self, head: list[Row]) -> bool:
        """Return whether the detected header is a data row of a single-column table."""
        header_index = self.layout.header_index
        rows_above = [row for row in head[:header_index] if row]
        if (
            not rows_above
            or any(len(row) > 1 for row in rows_above)
            or self.layout.has_expected_names
        ):
            return False
        has_header = self.layout.has_header and not self.layout.ambiguous_text
        return len(rows_above) > 1 or not (has_header and any(head[header_index + 1 :]))

    @property
    def columns(self) -> list[str]:
        return self.layout.columns

    @property
    def notes(self) -> list[str]:
        return self.layout.notes

    def iterate_batches(self, batch_size: int) -> Iterator[Batch]:
        """Yield batches of approximately ``batch_size`` rows, or fewer if the rows are long."""
        character_count = min(_MAX_CHUNK_CHARACTERS, 4 * batch_size * self.layout.width)
        while lines := self._read_chunk(character_count):
            text = "".join(lines)
            lines = self._decoder.tag_quoted_markers(lines, text, self._separator)
            first_number = self._consumed_line_count + 1
            line_numbers = range(first_number, first_number + len(lines))
            needs_rows = self._is_padded or any(map(line_numbers.__contains__, self._skip_rows))
            frame = None if needs_rows else self._parse_with_polars(lines)
            if frame is None:
                numbered_rows = self._parse_rows(iter(lines), len(lines))
                batch = self.layout.create_batch(numbered_rows, self._get_progress())
                yield batch._replace(frame=self._decoder.decode_frame(batch.frame))
            else:
                self._consumed_line_count += len(lines)
                frame = self._decoder.decode_frame(frame, text)
                yield Batch(frame, self._origin, line_numbers, self._get_progress())

    def _read_chunk(self, character_count: int) -> list[str]:
        """Read the next lines, omitting empty lines at the end of the file."""
        lines, self._pending_lines = (
            self._pending_lines + self._stream.readlines(character_count),
            [],
        )
        whitespace = " \r\n"
        while lines and not lines[-1].strip(whitespace) and (line := self._stream.readline()):
            lines.append(line)
        while lines and not lines[-1].strip(whitespace):
            lines.pop()
        return lines

    def _parse_with_polars(self, lines: list[str]) -> pl.DataFrame | None:
        """Parse a chunk, or return None unless each line is one data row of the header's width."""
        layout, separator = self.layout, self._separator
        has_no_values = re.compile(rf'[-=_:\s"{re.escape(separator)}]*').fullmatch
        if any(
            not layout.keeps_empty_rows or line.strip(f'{separator}"\r\n')
            for line in filter(has_no_values, lines)
        ):
            return None
        # Polars pads a short row with nulls. A sentinel cell on every line makes that detectable.
        sentinel = f"{separator}$\n"
        text = sentinel.join([line.rstrip("\r\n") for line in lines]) + sentinel
        try:
            frame = pl.read_csv(
                text.encode(), has_header=False, separator=separator, infer_schema=False
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.shape != (len(lines), layout.width + 1) or frame.to_series(-1).has_nulls():
            return None
        columns = (replace_empty_with_null(frame) if '""' in text else frame).get_columns()
        if any(columns[index].count() for index in layout.empty_column_indices):
            return None
        return pl.DataFrame(
            {
                name: columns[index]
                for name, index in zip(layout.columns, layout.column_indices, strict=True)
            }
        )

    def _parse_rows(self, lines: Iterator[str], line_count: int) -> Iterator[tuple[int, Row]]:
        """Yield the rows that start in the next ``line_count`` lines, with their line numbers.

        The last row may continue beyond ``lines``, into the stream.
        """
        reader = csv.reader(
            chain(lines, self._stream),
            delimiter=self._separator,
            skipinitialspace=self._is_padded,
            strict=True,
        )
        line_offset = self._consumed_line_count
        while reader.line_num < line_count:
            line_number = self._consumed_line_count + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"In {self._origin.format_location(line_number)}: a quoted cell is not"
                    f" terminated correctly, or a cell is too long ({error})"
                ) from None
            self._consumed_line_count = line_offset + reader.line_num
            yield line_number, row or [""]


def _sniff_separator(lines: list[str]) -> str:
    """Detect the separator of a table whose header is ``lines[0]``."""
    sample = "".join(lines)
    header = re.split(r"[\r\n]", re.sub(r'"[^"]*"', "", sample), maxsplit=1)[0]
    candidates = "".join(separator for separator in _SEPARATORS if separator in header)
    if not candidates:  # aligned columns are separated by runs of spaces
        sample = "\n".join(" ".join(line.split()) for line in lines)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(reversed(_SEPARATORS))  # in a tie, commas are likeliest to be text
    try:
        return sniffer.sniff(sample, candidates or " ").delimiter
    except csv.Error:
        # A single column, or ragged rows, which are rejected with a line number when parsed.
        return max(candidates, key=header.count, default=_SINGLE_COLUMN_SEPARATOR)


def _parse_first_row(lines: list[str], separator: str) -> Row:
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
