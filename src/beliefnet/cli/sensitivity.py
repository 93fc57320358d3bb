"""``beliefnet sensitivity``: parameter sensitivity analysis."""

from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import (
    add_evidence_options,
    add_limit_options,
    json_option,
    network_argument,
    top_option,
)
from beliefnet.cli.output import print_result


@click.command("sensitivity", short_help="Rank parameters by their effect on a probability.")
@network_argument
@click.argument("event")
@add_evidence_options
@click.option(
    "--spread",
    type=float,
    help="Rank by the range when each parameter moves this fraction of its distance to 0 or 1.",
)
@top_option
@json_option
@add_limit_options
def run_sensitivity(
    network: str, event: str, evidence: Any, top: int, as_json: bool, **options: Any
) -> None:
    """Rank the parameters by their effect on the probability of the sentence EVENT."""
    result = bn.analysis.sensitivity(load_network(network), event, evidence, **options)
    print_result(result, as_json, top)
