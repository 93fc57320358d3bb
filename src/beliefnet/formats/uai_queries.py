"""The evidence and query files of the UAI inference competitions."""

from collections.abc import Sequence

from beliefnet.formats.source import FilePath, LineError, open_text

_Token = tuple[int, int]
"""An integer and its line number."""


def read_evidence(path: FilePath, cardinalities: Sequence[int]) -> list[list[tuple[int, int]]]:
    """Return the evidence sets of a file, each as (variable index, state index) pairs.

    A set is a count followed by that many pairs. The file is either one set, or a count followed
    by that many sets.
    """
    with open_text(path) as text:
        tokens = _parse_tokens(text)
        single_set = _split_evidence_sets(tokens, 1)
        counted_sets = _split_evidence_sets(tokens[1:], tokens[0][0]) if tokens else [[]]
        if single_set is not None and counted_sets is not None:
            # Both layouts match the token count. Only the second has one line per set.
            lines = [line for _, line in tokens]
            has_line_per_set = len(set(lines)) == len(counted_sets) + 1 and all(
                lines.count(line) % 2 for line in set(lines)
            )
            single_set = None if has_line_per_set and counted_sets else single_set
        evidence_sets = counted_sets if single_set is None else single_set
        if evidence_sets is None:
            raise LineError(tokens[-1][1], "The counts do not match the numbers that follow them")
        return [
            [
                (
                    _validate_index(variable, len(cardinalities), "variable"),
                    _validate_index(state, cardinalities[variable[0]], "state"),
                )
                for variable, state in zip(evidence[::2], evidence[1::2], strict=True)
            ]
            for evidence in evidence_sets
        ]


def read_query(path: FilePath, variable_count: int) -> list[int]:
    """Return the distinct variable indices of a file that has a count and that many indices."""
    with open_text(path) as text:
        tokens = _parse_tokens(text)
        if not tokens or tokens[0][0] != len(tokens) - 1:
            raise LineError(1, "Expected a count, followed by that many variable indices")
        indices = (_validate_index(token, variable_count, "variable") for token in tokens[1:])
        return list(dict.fromkeys(indices))


def _parse_tokens(text: str) -> list[_Token]:
    tokens = []
    for line, line_text in enumerate(text.split("\n"), 1):
        for token in line_text.partition("#")[0].split():
            if not (token.isdecimal() and len(token) < 19):
                raise LineError(line, f"Expected an integer >= 0, got {token[:40]!r}")
            tokens.append((int(token), line))
    return tokens


def _split_evidence_sets(tokens: list[_Token], set_count: int) -> list[list[_Token]] | None:
    """Return the tokens of each set's pairs, or None unless there are ``set_count`` sets."""
    evidence_sets: list[list[_Token]] = []
    offset = 0
    while offset < len(tokens) and len(evidence_sets) < set_count:
        end = offset + 1 + 2 * tokens[offset][0]
        evidence_sets.append(tokens[offset + 1 : end])
        offset = end
    return evidence_sets if (offset, len(evidence_sets)) == (len(tokens), set_count) else None


def _validate_index(token: _Token, size: int, category: str) -> int:
    index, line = token
    if index >= size:
        raise LineError(line, f"There is no {category} {index}: indices are 0 to {size - 1}")
    return index
