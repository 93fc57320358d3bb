"""Reader of Parquet files. PyArrow reads a batch with less memory than a row group occupies."""

from collections.abc import Iterator
from typing import IO, Any

import polars as pl
import pyarrow.parquet as pq

from beliefnet.data.frames import get_arrow_levels
from beliefnet.data.layout import Batch, Origin


class ParquetReader:
    """Reads the rows of a Parquet file in batches, preserving their dtypes."""

    layout = None

    def __init__(self, file: IO[bytes], file_name: str) -> None:
        self._file = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        self._origin = Origin(file_name, "row")
        self.columns: list[str] = self._file.schema_arrow.names
        self.notes: list[str] = []

    def iterate_batches(self, batch_size: int) -> Iterator[Batch]:
        row_count, stop = self._file.metadata.num_rows, 0
        if not row_count:
            yield Batch(pl.DataFrame(self._file.read()), self._origin, (), 1)
        for record_batch in self._file.iter_batches(batch_size, use_threads=False):
            start, stop = stop, stop + len(record_batch)
            yield Batch(
                _to_polars(record_batch),
                self._origin,
                range(start + 1, stop + 1),
                stop / row_count,
            )


def _to_polars(record_batch: Any) -> pl.DataFrame:
    """Convert a batch. An ordered dictionary becomes an Enum, which retains its levels."""
    frame = pl.DataFrame(record_batch)
    enum_columns = [
        pl.nth(index).cast(pl.String).cast(pl.Enum(levels))
        for index, column in enumerate(record_batch.columns)
        if (levels := get_arrow_levels(column)) and frame.to_series(index).dtype == pl.Categorical
    ]
    return frame.with_columns(enum_columns) if enum_columns else frame
