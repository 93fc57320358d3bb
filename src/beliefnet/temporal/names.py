"""The names of lagged variables, such as ``Rain[t-1]``."""

import re

MAX_LAG = 1000


def format_lagged_name(variable: str, lag: int) -> str:
    """Return the name of the variable's value ``lag`` steps earlier."""
    return f"{variable}[t-{lag}]" if lag else variable


def parse_lagged_name(name: str) -> tuple[str, int]:
    """Return the variable and the lag: the inverse of ``format_lagged_name``."""
    match = re.fullmatch(r"(.+)\[t-([1-9][0-9]{0,17})\]", name, re.DOTALL)
    return (match[1], int(match[2])) if match else (name, 0)
