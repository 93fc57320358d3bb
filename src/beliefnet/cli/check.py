"""``beliefnet check``: model validation."""

from typing import Any

import click

import beliefnet as bn
from beliefnet.cli.loading import load_network
from beliefnet.cli.options import add_limit_options, json_option, network_argument
from beliefnet.cli.output import print_result


@click.command("check", short_help="List impossible states, redundant arcs and oversized tables.")
@network_argument
@click.option(
    "--most-cells", type=int, default=10_000, show_default=True, help="List tables with more cells."
)
@json_option
@add_limit_options
def run_check(network: str, as_json: bool, **options: Any) -> None:
    """List states with probability 0, arcs with no effect, and oversized tables."""
    result = bn.analysis.check(load_network(network), **options)
    print_result(result, as_json, len(result))
