"""Microsoft's DSC format, in the dialects of bnlearn and GeNIe."""

from collections.abc import Iterator

from beliefnet.formats.blocks import Block
from beliefnet.formats.builder import NetworkBuilder
from beliefnet.formats.export import Dialect, ExportedNetwork
from beliefnet.formats.probability_blocks import (
    DISCRETE_TYPE,
    PROBABILITY_HEADER,
    format_probability_block,
    parse_states,
    read_probability_block,
    skip_block,
)
from beliefnet.formats.scanner import STRING, Scanner, compile_pattern, quote_text, unquote_text
from beliefnet.network import Network

_HEADER = rf"(?P<keyword>node|properties)\b(?P<name>[^{{}};]*+)\{{|{PROBABILITY_HEADER}|(?P<end>\Z)"
_DIALECT = Dialect(
    "// {}",
    name_pattern=r"(?!(?:node|probability|network|type|discrete)\Z)[A-Za-z_][A-Za-z0-9_]*",
    state_pattern=r'(?!.*(?:[",;{}\\]|//))\S(?:.*\S)?',
    supported_details=("title", "position"),
    unsafe_characters='"{}\n',
)


def read_network(text: str) -> Network:
    scanner = Scanner(text)
    builder = NetworkBuilder(scanner.find_line, text)
    signature = scanner.expect_next(
        rf"belief\s++network\s*+({STRING}|\w++)", '"belief network" and a name'
    )
    builder.name = unquote_text(signature[1])
    probability_blocks = []
    while (match := scanner.expect_next(_HEADER, "a node or probability block"))["end"] is None:
        if not match["keyword"]:
            probability_blocks.append((match, skip_block(scanner)))
            continue
        node = Block(scanner, match["keyword"], match["name"].strip(), match.start()).parse_body()
        if node.keyword == "node":
            _declare_node(builder, node)
    for header, end in probability_blocks:
        read_probability_block(scanner, builder, header, end, by_index=True)
    return builder.build_network()


def _declare_node(builder: NetworkBuilder, node: Block) -> None:
    type_text, offset = node.get_field("type")
    match = compile_pattern(DISCRETE_TYPE).fullmatch(type_text.rstrip())
    if not match:
        if "continuous" in type_text.partition('"')[0]:
            builder.reject_unsupported([("continuous node", node.name, offset)])
        raise builder.create_error(
            f"{node.name} must have a type such as discrete[2] = {{...}}", offset
        )
    states = parse_states(builder, node.name, match, offset)
    builder.declare_variable(
        node.name,
        states,
        node.offset,
        title=node.get_text("name"),
        position=node.get_position("position"),
    )


def write_network(net: Network) -> Iterator[str]:
    exported = ExportedNetwork(net, _DIALECT)
    yield f"belief network {quote_text(exported.name)}"
    for node in exported.nodes:
        yield f"node {node.identifier} {{"
        if node.details.title:
            yield f"  name : {quote_text(node.details.title)};"
        states = ", ".join(map(quote_text, node.state_ids))
        yield f"  type : discrete [ {len(node.state_ids)} ] = {{ {states} }};"
        if node.details.position:
            yield "  position : ({:.0f}, {:.0f});".format(*node.details.position)
        yield "}"
    for node in exported.nodes:
        yield from format_probability_block(exported, node, by_index=True)
    yield from exported.metadata_lines
