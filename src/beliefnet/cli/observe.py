"""``beliefnet observe``: value of information and same-decision probability."""

from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.assignments import parse_costs
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import (
    add_evidence_options,
    add_limit_options,
    json_option,
    network_argument,
    top_option,
)
from beliefnet.cli.output import print_result


@click.command("observe", short_help="Rank candidate observations by value of information.")
@network_argument
@click.argument("target")
@click.argument("candidates", nargs=-1, metavar="[CANDIDATE]...")
@add_evidence_options
@click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="VAR=NUMBER",
    help="Cost of an observation.  [default: 1]",
)
@click.option(
    "--threshold",
    type=float,
    help="Show the same-decision probability instead: that P(TARGET), for a sentence TARGET, stays"
    " on the same side of this threshold after all candidates are observed.",
)
@top_option
@json_option
@add_limit_options
def run_observe(
    network: str,
    target: str,
    candidates: tuple[str, ...],
    evidence: Any,
    costs: tuple[str, ...],
    threshold: float | None,
    top: int,
    as_json: bool,
    **limits: Any,
) -> None:
    """Rank each CANDIDATE, or every unobserved variable, by its information about TARGET."""
    query = load_network(network), target, evidence, candidates or None
    result: Any
    if threshold is None:
        result = bn.analysis.value_of_information(*query, parse_costs(costs), **limits)
    elif costs:
        raise bn.InputError("--cost cannot be combined with --threshold")
    else:
        result = bn.analysis.same_decision_probability(*query, threshold, **limits)
    print_result(result, as_json, top)
