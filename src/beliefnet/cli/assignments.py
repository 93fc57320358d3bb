"""Parsing of repeatable options of the form VAR=VALUE."""

from collections.abc import Callable, Iterable, Iterator

from beliefnet.errors import InputError
from beliefnet.utils.labels import find_duplicates


def parse_pairs(option: str, texts: Iterable[str], metavar: str = "STATE") -> list[tuple[str, str]]:
    """Split each text at its first ``=``. ``option`` and ``metavar`` are for the error message."""
    pairs = []
    for text in texts:
        if "=" not in text:
            raise InputError(f"{option} takes VAR={metavar}, got {text!r}")
        pairs.append(text.partition("=")[::2])
    return pairs


def parse_assignments(option: str, texts: Iterable[str], metavar: str = "STATE") -> dict[str, str]:
    """Like ``parse_pairs``, but reject a repeated variable."""
    pairs = parse_pairs(option, texts, metavar)
    if duplicates := find_duplicates(variable for variable, _ in pairs):
        raise InputError(f"{option} names {duplicates[0]} twice")
    return dict(pairs)


def parse_hard_finding(text: str) -> object:
    """Parse a value of ``--evidence``."""
    variable, equals, state = text.partition("=")
    if not equals or variable.endswith("!"):
        raise InputError(f"-e takes VAR=STATE, got {text!r}. Use --given for a sentence.")
    return {variable: state}


def parse_soft_findings(
    texts: list[str], finding_type: Callable[[dict[str, float]], object]
) -> Iterator[object]:
    """Parse the values of ``--likelihood`` or ``--jeffrey``."""
    for text in texts:
        variable, _, weights_text = text.partition("=")
        weights: dict[str, float] = {}
        label_prefix = ""
        # A label may contain commas and colons; only ":NUMBER" terminates it.
        for field in weights_text.split(","):
            state, colon, number = (label_prefix + field).rpartition(":")
            if colon and _is_number(number) and state not in weights:
                weights[state], label_prefix = float(number), ""
            else:
                label_prefix += f"{field},"
        if label_prefix:
            raise InputError(
                "Soft evidence must be VAR=STATE:NUMBER,STATE:NUMBER with no repeated state,"
                f" got {text!r}"
            )
        yield {variable: finding_type(weights)}


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def parse_costs(texts: Iterable[str]) -> dict[str, float]:
    """Parse the values of ``--cost``."""
    costs = {}
    for variable, text in parse_assignments("--cost", texts, "NUMBER").items():
        try:
            costs[variable] = float(text)
        except ValueError:
            raise InputError(f"--cost takes VAR=NUMBER, got '{variable}={text}'") from None
    return costs
