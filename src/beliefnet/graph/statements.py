"""Statements of conditional independence, and their text syntax."""

import re
from dataclasses import dataclass

from beliefnet.errors import InputError
from beliefnet.graph.quoting import QUOTED_NAME_PATTERN, quote_name, unquote_name
from beliefnet.graph.variable_sets import Names, list_names, validate_disjoint
from beliefnet.utils.formatting import escape_control_characters, format_list
from beliefnet.utils.labels import to_label

_UNQUOTED_NAME_PATTERN = r"""(?:(?!_\|\|?_)[^\s,|"'(){};⊥⟂⫫])+"""
_NAME_PATTERN = rf"""(?:{_UNQUOTED_NAME_PATTERN}|(?!""|''){QUOTED_NAME_PATTERN})"""
_SET_PATTERN = rf"\s*({_NAME_PATTERN}(?:\s*,\s*{_NAME_PATTERN})*)\s*"
_STATEMENT_PATTERN = rf"{_SET_PATTERN}(?:_\|\|?_|[⊥⟂⫫]){_SET_PATTERN}(?:\|{_SET_PATTERN})?"


@dataclass(frozen=True, init=False, repr=False)
class Independence:
    """The statement that ``x`` is independent of ``y`` given ``given``.

    ``Independence(["A", "B"], "C", given="D")`` equals ``Independence("A, B _|_ C | D")``. Each of
    the three sets is stored as a sorted tuple, in the attribute of the same name.

    Args:
        x: One variable or several; if ``y`` is None, the text of the complete statement.
        y: One variable or several.
        given: The conditioning variables, in addition to any in the text.

    Raises:
        InputError: If the text is malformed, a side is empty, or the three sets overlap.
    """

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]

    def __init__(self, x: Names, y: Names | None = None, given: Names = ()) -> None:
        sets = [list_names(x), list_names(y), list_names(given)]
        if y is None:
            sets[0], sets[1], parsed_given = _parse_statement(x)
            sets[2] += parsed_given
        x, y, given = (tuple(sorted(set(map(to_label, names)))) for names in sets)
        if not x or not y:
            raise InputError(f"x and y must each contain a variable, got x={x} and y={y}")
        vars(self).update(x=x, y=y, given=given)
        validate_disjoint(self.variables)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables of all three sets."""
        return self.x + self.y + self.given

    @property
    def question(self) -> str:
        """The statement as an English yes/no question."""
        x, y, given = (format_list(names, len(names)) for names in (self.x, self.y, self.given))
        verb = "Is" if len(self.x) == 1 else "Are"
        return f"{verb} {x} independent of {y}{f' given {given}' if given else ''}?"

    def __repr__(self) -> str:
        sets = self.x, self.y, self.given
        x, y, given = (", ".join(map(_format_name, names)) for names in sets)
        return escape_control_characters(f"{x} _|_ {y} | {given}" if given else f"{x} _|_ {y}")


def _parse_statement(text: object) -> list[list[object]]:
    match = re.fullmatch(_STATEMENT_PATTERN, text) if isinstance(text, str) else None
    if match is None:
        raise InputError(
            f"{text!r} is not an independence statement such as 'A, B _|_ C | D'."
            " Separate names with commas, and quote a name that contains spaces or punctuation."
        )
    return [list(map(unquote_name, re.findall(_NAME_PATTERN, names))) for names in match.groups("")]


def _format_name(name: str) -> str:
    return name if re.fullmatch(_UNQUOTED_NAME_PATTERN, name) else quote_name(name)
