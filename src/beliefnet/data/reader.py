"""The entry point for reading table files: delimited text, Netica cases, Parquet and XLSX."""

import gzip
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Protocol

import polars as pl

from beliefnet.data import case_file
from beliefnet.data.cell_text import MissingValues
from beliefnet.data.dataset import Schema
from beliefnet.data.delimited import DelimitedReader
from beliefnet.data.layout import Batch, Layout, Origin
from beliefnet.data.read_options import ReadSettings, RowNumbers, parse_row_numbers
from beliefnet.data.row_validation import validate_rows
from beliefnet.errors import BeliefNetError, InputError
from beliefnet.utils.fork import raise_if_polars_forked

PARQUET_SUFFIXES = (".parquet", ".pq")

_BATCH_CELL_COUNT = 2**20
_SIGNATURE_BYTES = 256
_ENCODING_HINT = "Specify its encoding with encoding= or --encoding, such as cp1252 or utf-16."


class _FormatReader(Protocol):
    @property
    def layout(self) -> Layout | None: ...

    @property
    def columns(self) -> list[str]: ...

    @property
    def notes(self) -> list[str]: ...

    def iterate_batches(self, batch_size: int) -> Iterator[Batch]: ...


class TableFile(ExitStack):
    """An open table file, as a context manager. Cells are strings, except in Parquet.

    ``expected_names``, such as a network's variables, distinguish the header from a title.
    ``schema`` is that network, if the cells must be its states. ``keep_empty_rows`` retains rows
    of empty cells, as time steps require. The keywords in ``FILE_OPTIONS`` are the user's.
    An unquoted cell that is spelt like one of ``missing_values`` is read as null; a quoted one, or
    a Parquet string, is not. A function gives the markers of each column from its name.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        expected_names: Collection[str] = (),
        *,
        encoding: str | None = None,
        separator: str | None = None,
        sheet: str | None = None,
        header: bool | None = None,
        skip_rows: RowNumbers = None,
        keep_rows: RowNumbers = None,
        missing_values: MissingValues = (),
        schema: Schema | None = None,
        keep_empty_rows: bool = False,
    ) -> None:
        raise_if_polars_forked()
        super().__init__()
        self._path = os.fspath(path)
        if header not in (None, True, False):
            raise InputError(f"header must be True, False or None, got {header!r}")
        self._settings = ReadSettings(
            self._path,
            expected_names,
            schema,
            None if header is None else bool(header),
            parse_row_numbers("skip_rows", skip_rows),
            parse_row_numbers("keep_rows", keep_rows),
            keep_empty_rows,
            missing_values,
        )
        self._encoding = encoding or "UTF-8"
        with self._translate_errors(), ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            self._reader = self._create_reader(file, separator, sheet)
            if self._reader.layout:
                self._reader.layout.validate_header()
            self.push(stack.pop_all())
        self.columns = self._reader.columns
        netica_columns = {case_file.ID_COLUMN, case_file.WEIGHT_COLUMN}.difference(expected_names)
        if not (
            isinstance(self._reader, case_file.CaseFileReader)
            or len(netica_columns.intersection(self.columns)) == 2
        ):
            netica_columns.clear()
        self.id_column, self.weight_column = (
            name if name in netica_columns and name in self.columns else None
            for name in (case_file.ID_COLUMN, case_file.WEIGHT_COLUMN)
        )
        """The columns that the file format defines as the row ids and the row weights."""

    @property
    def notes(self) -> list[str]:
        """Messages on the rows and sheets that have been skipped so far."""
        return self._reader.notes

    def iterate_batches(self, extra_column_count: int = 0) -> Iterator[Batch]:
        """Yield at least one batch, sized to allow for ``extra_column_count`` result columns."""
        batch_size = 1 + _BATCH_CELL_COUNT // (len(self.columns) + extra_column_count)
        batch, layout = None, self._reader.layout
        with self._translate_errors():
            batches = self._reader.iterate_batches(batch_size)
            for batch in validate_rows(batches, self._settings) if layout else batches:
                if layout:
                    layout.validate_header(batch.frame)
                for start in range(0, len(batch.frame) or 1, batch_size):
                    rows = slice(start, start + batch_size)
                    yield batch._replace(
                        frame=batch.frame[rows], row_numbers=batch.row_numbers[rows]
                    )
        if batch is None:
            empty_frame = pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String))
            yield Batch(empty_frame, Origin(self._path, "row"), (), 1)

    def read_frame(self) -> pl.DataFrame:
        """Read all rows into one frame."""
        return pl.concat(batch.frame for batch in self.iterate_batches())

    def _create_reader(
        self, file: BufferedReader, separator: str | None, sheet: str | None
    ) -> _FormatReader:
        suffix, settings = Path(self._path).suffix.lower(), self._settings
        if suffix in PARQUET_SUFFIXES:
            from beliefnet.data.parquet import ParquetReader

            if settings.skip_rows:
                raise InputError(f"skip_rows does not apply to the Parquet file {self._path}")
            return ParquetReader(file, self._path)
        if suffix in (".xlsx", ".xlsm"):
            from beliefnet.data.workbook import WorksheetReader

            return WorksheetReader(file, sheet, settings)
        if suffix in (".xls", ".xlsb", ".ods"):
            raise InputError(
                f"Cannot read {self._path}: {suffix} is not supported; save it as .xlsx or .csv"
            )
        separator = "\t" if separator in ("tab", r"\t") else separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f"separator must be one character such as ; or tab, got {separator!r}")
        file_size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        is_case_file = self._path.lower().endswith((".cas", ".cas.gz")) or (
            case_file.SIGNATURE in file.peek()[:_SIGNATURE_BYTES]
        )
        try:
            byte_stream = gzip.GzipFile(fileobj=file) if suffix == ".gz" else file
            stream = TextIOWrapper(byte_stream, self._encoding, newline="")
        except LookupError:
            raise InputError(
                f"There is no text encoding {self._encoding!r}. {_ENCODING_HINT}"
            ) from None
        self.enter_context(stream)

        def get_progress() -> float:
            return file_size and file.tell() / file_size

        if is_case_file and separator is None:
            return case_file.CaseFileReader(stream, get_progress, settings)
        return DelimitedReader(stream, get_progress, separator, settings)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Re-raise I/O, decoding and parser errors as InputError."""
        try:
            yield
        except (BeliefNetError, MemoryError, ImportError):
            raise
        except UnicodeError:
            raise InputError(
                f"{self._path} is not {self._encoding} text. {_ENCODING_HINT}"
            ) from None
        except Exception as error:  # the libraries raise unrelated types for a corrupt file
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self._path}: {cause}") from error
