"""The regular-expression scanner and the lexical functions of the text formats.

The scanner consumes a statement or an entire table per match, and counts lines only to report an
error. Every quantifier in its patterns is possessive, so that malformed text fails in linear time.
"""

import re
from contextlib import suppress
from functools import cache

import numpy as np

from beliefnet.errors import InputError
from beliefnet.formats.source import ErrorLocation, LineError
from beliefnet.utils.typing import FloatArray

STRING = r'"(?:[^"\\]++|\\.)*+"'
"""The pattern of a double-quoted string with backslash escapes."""

_ESCAPE_SEQUENCES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile ``pattern`` so that it skips leading whitespace."""
    return re.compile(rf"\s*+(?:{pattern})", re.DOTALL)


class Scanner:
    """An ``offset`` into a ``text`` whose comments are removed, except for their line breaks."""

    def __init__(self, text: str, comment_marker: str = "/") -> None:
        """Remove C-style comments, or the line comments that start with another marker."""
        self.text = text
        self.offset = 0
        if comment_marker in text:
            code, comment = rf'[^"{comment_marker}]++|{STRING}', rf"{comment_marker}[^\n]*+"
            if comment_marker == "/":
                code, comment = rf"{code}|/(?![/*])", r"//[^\n]*+|/\*.*?\*/"
            segment = rf"(?s)((?:{code})*+)(?:({comment})|(.+)|\Z)"
            self.text = re.sub(segment, self._strip_comment, text)

    def _strip_comment(self, match: re.Match[str]) -> str:
        if match[3]:
            raise self.create_error("Unterminated string or comment", match.start(3))
        return match[1] + ("\n" * match[2].count("\n") or " ") if match[2] else match[1]

    def expect_next(self, pattern: str, description: str) -> re.Match[str]:
        """Consume a match of ``pattern``, or raise an error that names its ``description``."""
        match = compile_pattern(pattern).match(self.text, self.offset)
        if not match:
            excerpt = self.text[self.offset :].lstrip()[:40].partition("\n")[0]
            actual = repr(excerpt) if excerpt else "the end of the file"
            raise self.create_error(f"Expected {description}, got {actual}", self.offset)
        self.offset = match.end()
        return match

    def find_line(self, offset: int) -> int:
        """Return the line number of the first non-whitespace character at or after ``offset``."""
        remainder = self.text[offset:].lstrip()
        end = len(self.text) - len(remainder) if remainder else len(self.text.rstrip())
        return self.text.count("\n", 0, end) + 1

    def create_error(self, cause: object, offset: int) -> LineError:
        return LineError(self.find_line(offset), cause)

    def parse_numbers(self, text: str, offset: int) -> FloatArray:
        """Parse a nested list into a flat array, and report errors at ``offset``."""
        with ErrorLocation(self.find_line, offset):
            return parse_numbers(_replace_delimiters(text))


class NotANumberError(InputError):
    """The token at ``index`` in a list is not a number."""

    def __init__(self, token: str, index: int) -> None:
        super().__init__(f"{token[:40]!r} is not a number")
        self.index = index


def parse_numbers(text: str) -> FloatArray:
    """Parse whitespace-separated numbers as doubles."""
    tokens = text.split()
    if "_" not in text:  # Python accepts _ as a digit separator, but no file format does.
        with suppress(ValueError):
            return np.array(tokens, dtype=np.float64)
    index = next(index for index, token in enumerate(tokens) if not _is_number(token))
    raise NotANumberError(tokens[index], index)


def _is_number(token: str) -> bool:
    try:
        float(token)
    except ValueError:
        return False
    return "_" not in token


def split_tokens(text: str, delimiters: str = ",()") -> list[str]:
    """Split a nested list into a flat list of tokens, and unquote those that are strings."""
    if '"' not in text:
        return _replace_delimiters(text, delimiters).split()
    return list(map(unquote_text, re.findall(rf'(?s){STRING}|[^\s"{delimiters}]++', text)))


def _replace_delimiters(text: str, delimiters: str = ",()") -> str:
    for delimiter in delimiters:
        text = text.replace(delimiter, " ")
    return text


def unquote_text(token: str) -> str:
    """Decode a token if it is quoted. A backslash before a newline is a line continuation."""
    if not token.startswith('"'):
        return token
    if "\\" not in token:
        return token[1:-1]
    return re.sub(
        r'\\(?:\n[ \t]*+(?:\\\|)?|([ntr"\\]))',
        lambda match: _ESCAPE_SEQUENCES.get(match[1], ""),
        token[1:-1],
    )


def quote_text(text: str) -> str:
    """Encode ``text`` as a quoted string; the inverse of ``unquote_text``."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
