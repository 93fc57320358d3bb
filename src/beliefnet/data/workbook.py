"""Reader of Excel worksheets. Cells are converted to text."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet.cell_range import CellRange

from beliefnet.data.cell_text import CellDecoder
from beliefnet.data.frames import to_text
from beliefnet.data.header import Row, get_trimmed_length
from beliefnet.data.layout import HEAD_ROW_COUNT, Batch, Layout, Origin, create_name_matcher
from beliefnet.data.read_options import ReadSettings
from beliefnet.errors import InputError
from beliefnet.utils.formatting import format_list
from beliefnet.utils.labels import find_name

_MAX_BATCH_CELLS = 2**18


class WorksheetReader:
    """Reads ``sheet``, or by default the only sheet that can be the table."""

    def __init__(self, file: IO[bytes], sheet: str | None, settings: ReadSettings) -> None:
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        sheets: dict[str, Any] = {worksheet.title: worksheet for worksheet in reader.wb.worksheets}
        titles = list(sheets) if sheet is None else [find_name(sheet, sheets, "sheet")]
        row_counts = {title: sheets[title].max_row for title in titles}
        heads = {
            title: list(islice(_iterate_rows(sheets[title]), HEAD_ROW_COUNT)) for title in titles
        }
        heads = {title: head for title, head in heads.items() if any(map(any, head))}
        if not heads:
            raise InputError(f"{settings.file_name} is empty")
        title = _select_sheet(heads, settings)
        self._sheet, self._row_count = sheets[title], row_counts[title]
        self._skipped_titles = [other for other in heads if other != title]
        origin = Origin(f"sheet {title!r} in {settings.file_name}", "row")
        self._merged_ranges = _scan_sheet(reader, title, origin, settings.skip_rows)
        # A title that is merged across the columns must not become a row of names.
        head = list(_fill_merged_cells(heads[title], self._merged_ranges, fills_columns=False))
        width = max(map(len, head))
        self.layout = Layout([_pad_row(row, width) for row in head], origin, settings)
        self.columns = self.layout.columns
        self._decoder = CellDecoder(self.columns, settings.missing_values)

    @property
    def notes(self) -> list[str]:
        skipped_titles = format_list(map(repr, self._skipped_titles))
        return (
            [f"Read the sheet {self._sheet.title!r}, not {skipped_titles}."]
            if skipped_titles
            else []
        ) + self.layout.notes

    def iterate_batches(self, batch_size: int) -> Iterator[Batch]:
        numbered_rows = self._iterate_data_rows()
        batch_size = min(batch_size, 1 + _MAX_BATCH_CELLS // len(self.columns))
        while chunk := list(islice(numbered_rows, batch_size)):
            last_number = chunk[-1][0]
            batch = self.layout.create_batch(
                chunk, last_number / max(last_number, self._row_count or 0)
            )
            yield batch._replace(frame=self._decoder.decode_frame(batch.frame))

    def _iterate_data_rows(self) -> Iterator[tuple[int, Row]]:
        """Yield numbered rows up to the last non-empty one; later rows contain only formatting."""
        width, last_number = self.layout.width, self.layout.header_index + self.layout.has_header
        rows = _fill_merged_cells(_iterate_rows(self._sheet), self._merged_ranges)
        for row_number, row in islice(enumerate(rows, 1), last_number, None):
            if any(row):
                yield from (
                    (number, _pad_row([], width)) for number in range(last_number + 1, row_number)
                )
                yield row_number, _pad_row(row, width)
                last_number = row_number


def _select_sheet(heads: Mapping[str, list[list[str]]], settings: ReadSettings) -> str:
    """Select the first sheet with a row of expected names, else the only possible table."""
    is_expected_name = create_name_matcher(settings.expected_names)
    name_counts = {
        title: max(len(set(filter(is_expected_name, row))) for row in head)
        for title, head in heads.items()
    }
    # One name in a row may be a mention, as on a cover page or in a list of the variables.
    if titles := [title for title, count in name_counts.items() if count > 1]:
        return titles[0]
    titles = [title for title, count in name_counts.items() if count] or list(heads)
    row_counts = {title: sum(map(any, heads[title])) for title in titles}
    titles = [
        title
        for title in titles
        if row_counts[title] == max(row_counts.values())
        or name_counts[title]
        or sum(sum(map(bool, row)) > 1 for row in heads[title]) > 1
    ]
    if len(titles) > 1:
        raise InputError(
            f"The table in {settings.file_name} may be in any of the sheets"
            f" {format_list(map(repr, titles))}: select one with --sheet (sheet=)"
        )
    return titles[0]


def _scan_sheet(
    reader: Any, title: str, origin: Origin, skip_rows: Collection[int]
) -> list[CellRange]:
    """Return the merged ranges of a sheet, and reject a formula that was never calculated.

    The streaming mode of openpyxl reports neither, and its other mode loads every cell.
    """
    ranges: list[CellRange] = []
    first_formula, uncalculated_formula, has_only_zeros = "", "", True
    paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    with reader.archive.open(paths[title]) as source:
        for _, element in iterparse(source):
            namespace, _, tag = element.tag.rpartition("}")
            if tag == "mergeCell":
                ranges.append(CellRange(element.attrib["ref"]))
            elif tag == "row":
                is_skipped = int(element.get("r", 0)) in skip_rows
                for cell in () if is_skipped else element.iterfind(f"*[{namespace}}}f]"):
                    value, address = cell.findtext(f"{namespace}}}v"), cell.get("r", "?")
                    first_formula = first_formula or address
                    has_only_zeros &= value == "0"
                    if value is None or (not value and cell.get("t") != "str"):
                        uncalculated_formula = uncalculated_formula or address
                element.clear()
    # XlsxWriter saves 0 for every formula, and requests a calculation when the file is opened.
    workbook_xml = reader.archive.read(reader.parser.workbook_part_name)
    if has_only_zeros and b'fullCalcOnLoad="1"' in workbook_xml:
        uncalculated_formula = first_formula
    if uncalculated_formula:
        raise InputError(
            f"The formula in cell {uncalculated_formula} of {origin.name} has no saved value."
            " Open and save the workbook in a spreadsheet application, which calculates it."
        )
    return ranges


def _fill_merged_cells(
    rows: Iterable[list[str]], ranges: Iterable[CellRange], fills_columns: bool = True
) -> Iterator[list[str]]:
    """Copy the value of each merged range to its rows, and optionally to its other columns."""
    pending_ranges = sorted(ranges, key=lambda cells: -cells.min_row)
    active_ranges: list[tuple[CellRange, str]] = []
    row_iterator, row_number = iter(rows), 0
    # A file may omit the rows that contain only the continuation of a merged range.
    while (row := next(row_iterator, [] if active_ranges and fills_columns else None)) is not None:
        row_number += 1
        while pending_ranges and pending_ranges[-1].min_row <= row_number:
            cells = pending_ranges.pop()
            if cells.min_col <= get_trimmed_length(row) and row[cells.min_col - 1]:
                active_ranges.append((cells, row[cells.min_col - 1]))
        for cells, text in active_ranges:
            stop = cells.max_col if fills_columns else cells.min_col
            row = _pad_row(row, stop)
            row[cells.min_col - 1 : stop] = [text] * (stop - cells.min_col + 1)
        active_ranges = [pair for pair in active_ranges if pair[0].max_row > row_number]
        yield row


def _iterate_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # a file may declare wrong dimensions, which would truncate the rows
    return (list(map(_format_cell, row)) for row in sheet.iter_rows(values_only=True))


def _pad_row(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None or value == "#N/A" else to_text(value)
