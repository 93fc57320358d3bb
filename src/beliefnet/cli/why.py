"""``beliefnet why``: the impact of each finding on a target."""

from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import (
    add_evidence_options,
    add_limit_options,
    json_option,
    network_argument,
)
from beliefnet.cli.output import print_result


@click.command("why", short_help="Show the impact of each finding on a target.")
@network_argument
@click.argument("target")
@add_evidence_options
@click.option("--state", help="State to explain.  [default: the one with the largest increase]")
@json_option
@add_limit_options
def run_why(network: str, target: str, evidence: Any, as_json: bool, **options: Any) -> None:
    """Show each finding's impact on TARGET and its path, and whether the findings conflict."""
    result = bn.analysis.why(load_network(network), target, evidence, **options)
    print_result(result, as_json, len(result))
