"""``beliefnet independent``: d-separation and context-specific independence."""

import click

import beliefnet as bn
from beliefnet.cli.assignments import parse_assignments
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import (
    given_variables_option,
    json_option,
    network_argument,
    validate_given_variables,
)
from beliefnet.cli.output import print_json
from beliefnet.utils.labels import find_matching_labels


@click.command("independent")
@network_argument
@click.argument("x")
@click.argument("y")
@given_variables_option
@click.option(
    "-c", "--context", multiple=True, metavar="VAR=STATE", help="A variable in a given state."
)
@json_option
def run_independent(
    network: str, x: str, y: str, given: tuple[str, ...], context: tuple[str, ...], as_json: bool
) -> None:
    """Test whether X is independent of Y, and show the reason.

    X, Y and each --given are one variable, or a comma-separated list of variables.
    """
    from dataclasses import asdict

    net = load_network(network)

    def parse_names(*texts: str) -> list[str]:
        # A variable's name may contain a comma.
        return [
            name
            for text in texts
            for name in ([text] if find_matching_labels(text, net.variables) else text.split(","))
        ]

    given_variables = parse_names(*given)
    validate_given_variables(given_variables, net.variables)
    if context:
        states = parse_assignments("--context", context)
        result = bn.independent_in_context(
            net, parse_names(x), parse_names(y), states, given_variables
        )
    else:
        result = net.graph.separation(parse_names(x), parse_names(y), given_variables)
    if as_json:
        print_json({"independent": bool(result), "reason": result.reason, **asdict(result)})
    else:
        click.echo(result)
