"""Debug logging that does not import the logging module, which takes 6 ms."""

import sys
from functools import cache
from typing import Any


def log_debug(logger_name: str, message: str, *args: object) -> None:
    """Log at DEBUG level. If nothing has imported ``logging``, no handler can be configured."""
    if "logging" in sys.modules:
        _get_logger(logger_name).debug(message, *args, stacklevel=2)


@cache
def _get_logger(name: str) -> Any:
    import logging

    return logging.getLogger(name)
