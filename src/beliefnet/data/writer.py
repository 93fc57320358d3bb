"""Streaming writer of CSV, TSV and Parquet files."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from beliefnet.data.cell_text import FORMULA_PATTERN, QUOTED_PREFIX
from beliefnet.data.number_parsing import create_number_pattern
from beliefnet.data.reader import PARQUET_SUFFIXES
from beliefnet.errors import InputError
from beliefnet.utils.files import write_atomically
from beliefnet.utils.fork import raise_if_polars_forked

_SEPARATOR_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_ROW_GROUP_BYTES = 2**24
_MARKER_PATTERN = r"(?i)^\s*([?*]|n/?a|nan|null)\s*$"
_QUOTE_TRIGGER = f"{QUOTED_PREFIX}\r"
"""Makes Polars quote a cell, and is then removed from the output."""


def write_table(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None) -> None:
    """Write one or more frames with equal columns to ``path``, or as CSV to stdout if it is None.

    An existing file is replaced only after the last frame is written.
    """
    raise_if_polars_forked()
    if path is None:
        _write_csv(frames, sys.stdout.buffer, ",")
        return
    suffix = validate_table_suffix(path)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if suffix in PARQUET_SUFFIXES:
            _write_parquet(frames, file)
        else:
            _write_csv(frames, file, _SEPARATOR_BY_SUFFIX[suffix])


def validate_table_suffix(path: str | os.PathLike[str]) -> str:
    """Return the extension of ``path`` in lower case, or raise if it cannot be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATOR_BY_SUFFIX, *PARQUET_SUFFIXES):
        raise InputError(f"Cannot write {path}: the extension must be .csv, .tsv or .parquet")
    return suffix


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (frame.to_arrow() for frame in frames)
    pending_tables = [next(tables)]
    schema = pending_tables[0].schema
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=dictionary_columns) as writer:
        for table in tables:
            # Small row groups are slow to read, and the in-memory footer grows with their count.
            if len(pending_tables) * table.get_total_buffer_size() > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending_tables))
                pending_tables = []
            pending_tables.append(table)
        writer.write_table(pa.concat_tables(pending_tables))


def _write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    for index, frame in enumerate(frames):
        tables = [pl.DataFrame([_escape_cells(column) for column in frame])]
        if index == 0:
            tables.insert(0, _escape_cells(pl.Series(frame.columns)).to_frame().transpose())
        for table in tables:
            # An empty line at the end of a single column would not be read as a row.
            null_text = '""' if table.width == 1 else ""
            text = table.write_csv(include_header=False, separator=separator, null_value=null_text)
            file.write(text.replace(_QUOTE_TRIGGER, "").encode())
    file.flush()


def _escape_cells(column: pl.Series) -> pl.Series:
    """Prefix an apostrophe to a formula, and quote a label that is spelt like a missing value."""
    dtype = column.dtype
    if dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Duration):
        raise InputError(
            f"CSV cannot store the type {dtype} of the column {column.name!r}: write Parquet"
        )
    if not isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    if not text.str.contains(f"^{FORMULA_PATTERN}|{_MARKER_PATTERN}").any():
        return text
    is_number = text.str.contains("|".join(map(create_number_pattern, ".,")))
    is_formula = text.str.contains(f"^{FORMULA_PATTERN}") & ~is_number
    escaped = ("'" + text).zip_with(is_formula, text).alias(column.name)
    return escaped.str.replace(_MARKER_PATTERN, f"{_QUOTE_TRIGGER}${{0}}")
