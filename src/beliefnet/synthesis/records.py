"""Reading of small tables as records: one mapping from column names to text for each row."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from beliefnet.data.encoding import MISSING_CODE, ColumnEncoder
from beliefnet.data.frames import to_text, wrap_frame
from beliefnet.data.reader import TableFile
from beliefnet.errors import InputError
from beliefnet.utils.labels import States, find_state_index

Record = dict[str, str]


def read_records(table: Any, expected_columns: Collection[str] = ()) -> list[Record]:
    """Read the rows of a file, a frame or a list of mappings. A null becomes an empty string."""
    if isinstance(table, list | tuple):
        for row in table:
            if not isinstance(row, Mapping):
                raise InputError(
                    f"A table given as a list needs a mapping for each row, got {row!r}"
                )
        keys = dict.fromkeys(key for row in table for key in row)
        return [
            {to_text(key): "" if row.get(key) is None else to_text(row[key]) for key in keys}
            for row in table
        ]
    if isinstance(table, str | os.PathLike):
        with TableFile(table, expected_columns) as file:
            table = file.read_frame()
    frame = wrap_frame(table)
    columns = []
    for texts, indices in frame.factorize_columns(dict.fromkeys(range(len(frame.columns)), ())):
        texts_with_null = [*texts, ""]
        columns.append([texts_with_null[index] for index in indices.tolist()])
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def parse_observed_state(variable: str, states: States, text: str) -> str | None:
    """Return the state that a cell's ``text`` denotes, or None if the value is missing."""
    [code] = ColumnEncoder(variable, states).encode_texts([text]).tolist()
    if code < MISSING_CODE:
        code = find_state_index(variable, states, text)  # Raises an error that lists the states.
    return None if code == MISSING_CODE else states[code]
