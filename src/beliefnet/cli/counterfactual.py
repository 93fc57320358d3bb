"""``beliefnet counterfactual``: the probability of a counterfactual event."""

from dataclasses import asdict
from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.loading import load_network, pop_interventions
from beliefnet.cli.options import (
    add_evidence_options,
    add_limit_options,
    json_option,
    network_argument,
)
from beliefnet.cli.output import print_json


@click.command("counterfactual", short_help="Show the probability of a counterfactual event.")
@network_argument
@click.argument("event")
@add_evidence_options
@click.option(
    "--structural", multiple=True, metavar="VAR", help="Treat this noisy gate as a mechanism."
)
@json_option
@add_limit_options
def run_counterfactual(
    network: str,
    event: str,
    evidence: Any,
    structural: tuple[str, ...],
    as_json: bool,
    **limits: Any,
) -> None:
    """Show the counterfactual probability of the sentence EVENT under the intervention --do.

    The evidence describes the factual world.
    """
    interventions = pop_interventions()
    model = bn.causal.structural(load_network(network), structural)
    result = bn.causal.counterfactual(model, event, interventions, evidence, **limits)
    if as_json:
        print_json(asdict(result))
    else:
        click.echo(result)
