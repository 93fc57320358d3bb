"""The free-text properties of BIF and XMLBIF."""

from typing import Any

from beliefnet.formats.scanner import STRING, compile_pattern, unquote_text


def parse_property(text: str) -> dict[str, Any]:
    """Return the ``Details`` field, if any, that a property such as ``position = (1, 2)`` sets."""
    key, _, value = _strip_quotes(text).partition("=")
    key = key.strip().lower()
    if key == "position":
        number = r"(-?[0-9]{1,15}+(?:\.[0-9]*+)?)"
        match = compile_pattern(rf"\(\s*+{number}[\s,]++{number}\s*+\)").match(value)
        return {"position": match.groups()} if match else {}
    if key in ("title", "label", "description", "comment"):
        return {"comment" if key == "comment" else "title": _strip_quotes(value)}
    return {}


def _strip_quotes(text: str) -> str:
    text = text.strip()
    return unquote_text(text) if compile_pattern(STRING).fullmatch(text) else text
