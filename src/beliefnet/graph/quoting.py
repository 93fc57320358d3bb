"""Quoting of names in sentences and independence statements."""

import re

QUOTED_NAME_PATTERN = r"""(?s:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
"""A name in single or double quotes."""


def quote_name(name: str) -> str:
    """Enclose ``name`` in double quotes, and escape its double quotes and backslashes."""
    return '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'


def unquote_name(token: str) -> str:
    """Return the name that a quoted or unquoted ``token`` denotes."""
    return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1]) if token[0] in "\"'" else token
