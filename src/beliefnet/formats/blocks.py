"""The nested ``header { field = value; }`` blocks of Hugin and Netica files, and of DSC nodes."""

from dataclasses import dataclass, field

from beliefnet.formats.scanner import STRING, Scanner, compile_pattern, split_tokens, unquote_text
from beliefnet.formats.source import MAX_DEPTH
from beliefnet.utils.typing import FloatArray

_INTERVAL_SEMICOLON = r";(?=[-+.\de]++[][])"  # aGrUM does not quote states such as [0;1.5[
_VALUE = rf'(?:[^;"{{}}]++|{STRING}|{_INTERVAL_SEMICOLON}|\{{(?:[^"{{}}]++|{STRING})*+\}})*+'
_STATEMENT = (
    rf"([\w.]++)\s*+[=:]({_VALUE});"  # a field
    rf'|([\w.]++)(?!\s*+:)((?:[^{{}};="(]++|{STRING}|\([^)]*+\))*+)\{{'  # a block header
    r"|(\})|;|(\Z)"
)


@dataclass
class Block:
    """A block whose header, at ``offset``, is ``keyword`` followed by ``name``."""

    scanner: Scanner
    keyword: str
    name: str
    offset: int
    fields: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    """The value and the offset of every assignment to each field."""
    children: list["Block"] = field(default_factory=list)

    def parse_body(self, depth: int = 1) -> "Block":
        """Parse fields and child blocks up to the closing brace, or at depth 0 the end of file."""
        scanner = self.scanner
        if depth > MAX_DEPTH:
            raise scanner.create_error(
                f"Block nesting exceeds the limit of {MAX_DEPTH} levels", self.offset
            )
        while True:
            match = scanner.expect_next(_STATEMENT, "a block, or a field that ends with ;")
            key, value, keyword, name, closing_brace, end_of_file = match.groups()
            if key:
                self.fields.setdefault(key, []).append((value, match.start()))
            elif keyword:
                self.children.append(
                    Block(scanner, keyword, name.strip(), match.start()).parse_body(depth + 1)
                )
            elif closing_brace and not depth:
                raise scanner.create_error("Unmatched }", match.start())
            elif end_of_file is not None and depth:
                raise scanner.create_error(
                    f"{self.keyword} {self.name} has no closing }}", self.offset
                )
            elif closing_brace or end_of_file is not None:
                return self

    def get_field(self, key: str) -> tuple[str, int]:
        """Return the source text of a field, which is empty if it is missing, and its offset."""
        first, *duplicates = self.fields.get(key) or [("", self.offset)]
        if duplicates:
            raise self.scanner.create_error(
                f"{self.name} has the field {key} more than once", duplicates[0][1]
            )
        return first

    def get_text(self, key: str) -> str:
        value, offset = self.get_field(key)
        if '"' not in value:
            return value.strip()
        if not compile_pattern(rf"(?:{STRING}\s*+)++").fullmatch(value):
            raise self.scanner.create_error(f"Expected a quoted string and ; after {key}", offset)
        return "".join(map(unquote_text, compile_pattern(f"({STRING})").findall(value.rstrip())))

    def get_tokens(self, key: str) -> list[str]:
        return split_tokens(self.get_field(key)[0])

    def get_numbers(self, key: str) -> FloatArray:
        return self.scanner.parse_numbers(*self.get_field(key))

    def get_position(self, key: str) -> tuple[float, ...] | None:
        return tuple(self.get_numbers(key).tolist()) or None


def parse_top_level_blocks(scanner: Scanner) -> list[Block]:
    """Parse a file that consists only of blocks."""
    root = Block(scanner, "", "", 0).parse_body(depth=0)
    for key, [(_, offset), *_] in root.fields.items():
        raise scanner.create_error(f"The field {key} is outside any block", offset)
    return root.children
