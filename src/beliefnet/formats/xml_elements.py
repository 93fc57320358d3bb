"""An XML tree with line numbers. Entity declarations are rejected to prevent expansion bombs."""

from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from beliefnet.formats.scanner import parse_numbers
from beliefnet.formats.source import MAX_DEPTH, ErrorLocation, LineError
from beliefnet.utils.typing import FloatArray


@dataclass
class Element:
    """An XML element, with its tag and attribute names in lower case."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    text_chunks: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.text_chunks).strip()

    def find_children(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def find_child(self, tag: str) -> "Element":
        """Return the only child with ``tag``, or an empty element if there is none."""
        first, *duplicates = self.find_children(tag) or [Element(tag, {}, self.line)]
        if duplicates:
            raise LineError(duplicates[0].line, f"<{self.tag}> has more than one <{tag}>")
        return first

    def parse_numbers(self) -> FloatArray:
        with ErrorLocation(int, self.line):
            return parse_numbers(self.text.replace(",", " "))


def parse_xml(text: str) -> Element:
    """Parse a document, and return its root element."""
    parser = expat.ParserCreate()
    document = text.lstrip()
    skipped_line_count = text.count("\n", 0, len(text) - len(document))
    stack = [Element("", {}, 1)]

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber + skipped_line_count
        if len(stack) > MAX_DEPTH:
            raise LineError(line, f"Element nesting exceeds the limit of {MAX_DEPTH} levels")
        element = Element(tag.lower(), {key.lower(): attributes[key] for key in attributes}, line)
        stack[-1].children.append(element)
        stack.append(element)

    def reject_entity(name: str, *_: object) -> NoReturn:
        line = parser.CurrentLineNumber + skipped_line_count
        raise LineError(line, f"XML entities are not supported, got {name!r}")

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = start_element
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda chunk: stack[-1].text_chunks.append(chunk)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        cause = f"Malformed XML: {expat.ErrorString(error.code)}"
        raise LineError(error.lineno + skipped_line_count, cause) from None
    return stack[0].children[0]


def escape_xml(text: str) -> str:
    """Escape ``text`` for element content or a double-quoted attribute value."""
    return (
        text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    )
