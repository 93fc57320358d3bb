"""The text of a cell in a file, versus its value: missing-value markers and formula escapes."""

import re
from collections.abc import Callable, Collection, Iterable

import polars as pl

MissingValues = Collection[str] | Callable[[str], Collection[str]]
"""The markers of a missing value in all columns, or a function of a column's name."""

QUOTED_PREFIX = "\ufdd0"
"""A Unicode noncharacter. It tags a quoted marker, since CSV parsers do not report quoting."""

FORMULA_PATTERN = r"'*\s*[=+\-@]\s*\S"
"""The start of a text that is written after an apostrophe, so that it is not evaluated."""


class CellDecoder:
    """Replaces unquoted ``missing_values`` with null, and unescapes formulas."""

    def __init__(self, columns: Iterable[str], missing_values: MissingValues) -> None:
        self._markers = [_get_column_markers(name, missing_values) for name in columns]
        self._all_markers = {marker for markers in self._markers for marker in markers} - {""}

    def tag_quoted_markers(self, lines: list[str], text: str, separator: str) -> list[str]:
        """Insert ``QUOTED_PREFIX`` in each quoted marker of ``lines``, which ``text`` joins."""
        markers = [re.escape(marker) for marker in self._all_markers if f'"{marker}"' in text]
        if not markers:
            return lines
        boundary = rf"[^{re.escape(separator)} \r\n]"
        pattern = re.compile(rf'"(?<!{boundary}")(?=(?:{"|".join(markers)})"(?!{boundary}))')
        return [pattern.sub(f'"{QUOTED_PREFIX}', line) for line in lines]

    def decode_frame(self, frame: pl.DataFrame, text: str | None = None) -> pl.DataFrame:
        """Decode the cells of ``frame``. Steps are omitted if its source ``text`` needs none."""
        if text is None or "'" in text:
            frame = frame.select(pl.all().str.replace(f"^'({FORMULA_PATTERN})", "${1}"))
        used_markers = {marker for marker in self._all_markers if text is None or marker in text}
        if not used_markers:
            return frame
        return frame.select(
            pl.when(~pl.nth(index).str.strip_chars().is_in(list(markers))).then(
                pl.nth(index).str.strip_prefix(QUOTED_PREFIX)
            )
            if (markers := used_markers.intersection(column_markers))
            else pl.nth(index).str.strip_prefix(QUOTED_PREFIX)
            for index, column_markers in enumerate(self._markers)
        )


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that prevents a spreadsheet from evaluating ``text``."""
    return re.sub(f"^'(?={FORMULA_PATTERN})", "", text)


def _get_column_markers(column: str, missing_values: MissingValues) -> Collection[str]:
    return missing_values(column) if callable(missing_values) else missing_values
