"""Memory sizes, and the memory that is available to this process."""

import math
import re
from numbers import Real

from beliefnet.errors import InputError
from beliefnet.utils import cgroups


def parse_memory_size(memory: object) -> float:
    """Return the bytes of a number, or of a size such as ``2GB`` or ``512 MiB``."""
    byte_count = math.nan
    if isinstance(memory, Real):
        byte_count = float(memory)
    elif match := re.fullmatch(
        r"(\d++\.?\d*+|\.\d+|inf) *([kmgt]?)(i?)b?", str(memory).strip().lower()
    ):
        number, prefix, binary = match.groups()
        byte_count = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not byte_count > 0:
        raise InputError(f"memory must be a number of bytes or a size such as 2GB, got {memory!r}")
    return byte_count


def get_available_memory() -> float:
    """Return the bytes that the machine, the cgroups and the address-space limit all allow."""
    import psutil

    available_bytes = [float(psutil.virtual_memory().available), cgroups.read_available_memory()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            available_bytes.append(limit - process.memory_info().vms)
    return max(0.0, min(available_bytes))
