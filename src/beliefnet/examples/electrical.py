"""Poole and Mackworth's house wiring, described with the component types of the library."""

import tomllib
from pathlib import Path

from beliefnet.network import Network
from beliefnet.synthesis.systems import System


def create_electrical_network() -> Network:
    """Build two breakers, two outlets, a lamp on two two-way switches, and one on a switch."""
    fields = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return System(fields.pop("components"), fields.pop("inputs")).network(**fields)
