"""The built-in component types, which any system can use by name. The priors are our own.

A short circuit connects all contacts of a switch; an intermittent component works with
probability 0.5.
"""

from functools import cache
from typing import Any

from beliefnet.model.rules import Rules
from beliefnet.synthesis.components import ComponentType
from beliefnet.synthesis.health import OK_MODE
from beliefnet.synthesis.logic import STUCK_AT_MODES
from beliefnet.utils.labels import BOOLEAN_STATES

_POWER_STATES = ("live", "dead")
_INTERMITTENT_DISTRIBUTION = (0.5, 0.5)
_OPPOSITE_POSITIONS = {"up": "down", "down": "up"}
_SWITCH_MODES = {
    OK_MODE: 0.97,
    "upside_down": 0.01,
    "short": 0.005,
    "intermittent": 0.005,
    "broken": 0.01,
}


def _define_conductor(**modes: float) -> dict[str, Any]:
    faults = {mode: {"out": "dead"} for mode in modes if mode != OK_MODE}
    return {
        "inputs": {"power": _POWER_STATES},
        "outputs": {"out": _POWER_STATES},
        "modes": modes,
        "behaviour": {OK_MODE: {"out": "power"}} | faults,
    }


def _define_switch(*contacts: tuple[str, str, str]) -> dict[str, Any]:
    """Define a switch. Each contact is a position, and the input and output that it connects."""
    behavior: dict[str, dict[str, object]] = {mode: {} for mode in _SWITCH_MODES}
    for *_, output in contacts:
        conditions = {
            position: f"{source}=live" for position, source, target in contacts if target == output
        }
        connected = " or ".join(
            f"{condition} and pos={position}" for position, condition in conditions.items()
        )
        inverted = " or ".join(
            f"{condition} and pos={_OPPOSITE_POSITIONS[position]}"
            for position, condition in conditions.items()
        )
        for mode, rule in {
            OK_MODE: (connected, "live"),
            "upside_down": (inverted, "live"),
            "short": (" or ".join(conditions.values()), "live"),
            "intermittent": (connected, _INTERMITTENT_DISTRIBUTION),
        }.items():
            behavior[mode][output] = Rules(output, _POWER_STATES, [rule], otherwise="dead")
        behavior["broken"][output] = "dead"
    inputs = {source: _POWER_STATES for _, source, _ in contacts} | {
        "pos": {"up": 0.5, "down": 0.5}
    }
    outputs = dict.fromkeys(behavior[OK_MODE], _POWER_STATES)
    return {"inputs": inputs, "outputs": outputs, "modes": _SWITCH_MODES, "behaviour": behavior}


def _define_indicator(output: str, **modes: tuple[float, object]) -> dict[str, Any]:
    """Define a component that indicates power. Each mode is a prior and a behaviour."""
    return {
        "inputs": {"power": _POWER_STATES},
        "outputs": {output: BOOLEAN_STATES},
        "modes": {mode: prior for mode, (prior, _) in modes.items()},
        "behaviour": {mode: {output: behavior} for mode, (_, behavior) in modes.items()},
    }


def _define_gate(sentence: str, ports: str = "ab") -> dict[str, Any]:
    behaviors = {OK_MODE: sentence, "stuck_at_0": "false", "stuck_at_1": "true"}
    return {
        "inputs": dict.fromkeys(ports, BOOLEAN_STATES),
        "outputs": {"out": BOOLEAN_STATES},
        "modes": STUCK_AT_MODES,
        "behaviour": {mode: {"out": behavior} for mode, behavior in behaviors.items()},
    }


LIBRARY = {
    "wire": _define_conductor(ok=0.999, broken=0.001),
    "outlet": _define_conductor(),
    "breaker": _define_conductor(ok=0.99, broken=0.01),
    "switch": _define_switch(("up", "power", "out")),
    "two_way_switch": _define_switch(("up", "power", "up"), ("down", "power", "down")),
    "two_way_selector": _define_switch(("up", "up", "out"), ("down", "down", "out")),
    "lamp": _define_indicator(
        "lit",
        ok=(0.96, "power=live"),
        intermittent=(
            0.01,
            Rules("lit", BOOLEAN_STATES, {"power=live": _INTERMITTENT_DISTRIBUTION}, "false"),
        ),
        broken=(0.03, "false"),
    ),
    "sensor": _define_indicator(
        "reading", ok=(0.98, "power=live"), stuck_on=(0.01, "true"), stuck_off=(0.01, "false")
    ),
    "and": _define_gate("a and b"),
    "nand": _define_gate("not (a and b)"),
    "or": _define_gate("a or b"),
    "nor": _define_gate("not (a or b)"),
    "xor": _define_gate("a and not b or b and not a"),
    "xnor": _define_gate("a and b or not a and not b"),
    "buffer": _define_gate("a", "a"),
    "not": _define_gate("not a", "a"),
}
"""The ``ComponentType`` arguments of each built-in type."""


@cache
def get_library_type(name: str) -> ComponentType:
    """Return the type ``name`` of ``LIBRARY``, which is constructed on first use."""
    return ComponentType(**LIBRARY[name])
