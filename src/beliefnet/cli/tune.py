"""``beliefnet tune``: parameter changes that satisfy a constraint."""

from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import (
    NETWORK_OUTPUT,
    add_evidence_options,
    add_limit_options,
    json_option,
    network_argument,
)
from beliefnet.cli.output import print_result


@click.command("tune", short_help="Find the smallest changes that satisfy a constraint.")
@network_argument
@click.argument("constraint")
@click.argument("variables", nargs=-1, metavar="[VARIABLE]...")
@add_evidence_options
@click.option(
    "--change",
    type=click.Choice(["parameter", "cpt"]),
    default="parameter",
    show_default=True,
    help="Scope of one suggested change.",
)
@click.option("-k", type=int, default=10, show_default=True, help="Number of suggestions.")
@click.option(
    "-o",
    "--output",
    type=NETWORK_OUTPUT,
    metavar="FILE",
    help="Save the network with the first change.",
)
@json_option
@add_limit_options
def run_tune(
    network: str,
    constraint: str,
    variables: tuple[str, ...],
    evidence: Any,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the smallest changes that satisfy a CONSTRAINT such as "P(A | B=b) >= 0.9".

    The search covers the CPT of each VARIABLE, or by default all CPTs.
    """
    net = load_network(network)
    result = bn.analysis.tune(net, constraint, evidence, variables=variables or None, **options)
    print_result(result, as_json, len(result))
    if output is not None:
        if not (result or result.holds):
            raise bn.InputError(f"There is no tuned network to save as {output}")
        bn.save(result[0].network if result else net, output)
