"""ISCAS ``.bench`` netlists of combinational circuits.

Each signal is a variable. Each gate adds a variable ``NAME_health`` with stuck-at fault modes.
"""

import re

from beliefnet.formats.builder import NetworkBuilder
from beliefnet.model.table import Table
from beliefnet.network import Network
from beliefnet.synthesis.health import OK_MODE, format_health_comment
from beliefnet.synthesis.logic import GATES, STUCK_AT_MODES, create_stuck_at_gate
from beliefnet.utils.labels import BOOLEAN_STATES, find_name

_NAME = r"[^\s(),=]++"
_PORT = re.compile(rf"(input|output)\s*\(\s*({_NAME})\s*\)", re.IGNORECASE)
_GATE = re.compile(rf"({_NAME})\s*=\s*(\w+)\s*\(\s*({_NAME}(?:\s*,\s*{_NAME})*+)\s*\)")
_SYNONYMS = {"buf": "buffer", "buff": "buffer", "inv": "not"}


def read_network(text: str) -> Network:
    builder = NetworkBuilder()
    inputs, gates, outputs = [], [], {}
    for line, line_text in enumerate(text.split("\n"), 1):
        statement = line_text.partition("#")[0].strip()
        if gate := _GATE.fullmatch(statement):
            gates.append((gate[1], gate[2].lower(), re.findall(_NAME, gate[3]), line))
        elif (port := _PORT.fullmatch(statement)) and port[1].lower() == "input":
            inputs.append((port[2], line))
        elif port:
            outputs[port[2]] = line
        elif statement:
            raise builder.create_error(
                "Expected INPUT(a), OUTPUT(a) or a gate, as in c = AND(a, b)", line
            )

    for name, line in inputs:
        builder.declare_variable(
            name, BOOLEAN_STATES, line, comment="input" + "\noutput" * (name in outputs)
        )
        builder.add_cpt(Table(name, BOOLEAN_STATES, [0.5, 0.5]), line)
    for name, *_, line in gates:
        builder.declare_variable(name, BOOLEAN_STATES, line, comment="output" * (name in outputs))
    signals = {name for name, *_ in (*inputs, *gates)}
    for name, line in outputs.items():
        if name not in signals:
            raise builder.create_error(f"The output {name} has no driver", line)
    for name, gate_type, input_signals, line in gates:
        if gate_type == "dff":
            raise builder.create_error(
                f"{name} is a flip-flop: only combinational circuits are supported", line
            )
        health = Table(f"{name}_health", list(STUCK_AT_MODES), STUCK_AT_MODES)
        builder.declare_variable(
            health.name, health.states, line, comment=format_health_comment([OK_MODE])
        )
        builder.add_cpt(health, line)
        with builder.locate_errors(line):
            operation = find_name(_SYNONYMS.get(gate_type, gate_type), GATES, "gate")
            cpt = create_stuck_at_gate(name, operation, input_signals, health.name)
        builder.add_cpt(cpt, line)
    return builder.build_network()
