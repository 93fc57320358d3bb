"""``beliefnet examples``: the list of built-in networks."""

import click

from beliefnet.examples import EXAMPLES
from beliefnet.utils.formatting import format_table


@click.command("examples")
def run_examples() -> None:
    """List the built-in networks that NETWORK can name."""
    click.echo(format_table([name, description] for name, (_, description) in EXAMPLES.items()))
