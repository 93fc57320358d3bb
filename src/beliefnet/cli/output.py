"""Console output: results on standard output, notes and progress on standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from beliefnet.utils.formatting import escape_control_characters

_PROGRESS_STEP_COUNT = 1000


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def print_result(result: Any, as_json: bool, max_rows: int | None = None) -> None:
    """Print ``result.to_dict()`` as JSON, or else ``result.text(max_rows)`` or ``str(result)``."""
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result if max_rows is None else result.text(max_rows))


def print_notes(*notes: str) -> None:
    for note in notes:
        click.echo(escape_control_characters(note), err=True)


@contextmanager
def open_progress_bar(label: str, uses_stdout: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction. The first call shows the bar.

    The bar is hidden if stderr is not a terminal, or if the block ``uses_stdout`` and that is one.
    """
    is_hidden = (uses_stdout and sys.stdout.isatty()) or not sys.stderr.isatty()
    bar = click.progressbar(
        length=_PROGRESS_STEP_COUNT, label=label, file=sys.stderr, hidden=is_hidden
    )
    with ExitStack() as stack:

        def report_progress(fraction: float) -> None:
            if not bar.entered:
                stack.enter_context(bar)
            bar.update(round(fraction * _PROGRESS_STEP_COUNT) - bar.pos)

        yield report_progress
