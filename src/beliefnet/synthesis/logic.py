"""Logic gates with stuck-at faults, as decision graphs of size linear in the input count."""

from collections import Counter
from collections.abc import Sequence

from beliefnet.errors import InputError
from beliefnet.model.tree import Split, Tree
from beliefnet.synthesis.health import OK_MODE
from beliefnet.utils.labels import BOOLEAN_STATES

STUCK_AT_MODES = {OK_MODE: 0.999, "stuck_at_0": 0.0005, "stuck_at_1": 0.0005}

GATES = {
    "and": ("and", False),
    "nand": ("and", True),
    "or": ("or", False),
    "nor": ("or", True),
    "xor": ("xor", False),
    "xnor": ("xor", True),
    "buffer": ("identity", False),
    "not": ("identity", True),
}
"""For each gate type, the operation on its inputs and whether the result is inverted."""


def create_stuck_at_gate(output: str, gate_type: str, inputs: Sequence[str], health: str) -> Tree:
    """Create the CPT of ``output`` given ``health`` and ``inputs``, which may have duplicates."""
    operation, is_inverted = GATES[gate_type]
    if not inputs or (operation == "identity" and len(inputs) > 1):
        expected = "one input" if operation == "identity" else "inputs"
        raise InputError(f"The {gate_type} gate {output} needs {expected}, but has {len(inputs)}")
    true_output, false_output = BOOLEAN_STATES[::-1] if is_inverted else BOOLEAN_STATES
    input_counts = Counter(inputs)
    # The subgraphs for the remaining inputs, if the preceding inputs evaluate to true and to false.
    if_true: Split | str = true_output
    if_false: Split | str = false_output
    for name in reversed(input_counts):
        if operation == "and":
            if_true = Split(name, {"true": if_true, "false": false_output})
        elif operation == "or":
            if_false = Split(name, {"true": true_output, "false": if_false})
        elif input_counts[name] % 2:
            if_true, if_false = (
                Split(name, {"true": if_false, "false": if_true}),
                Split(name, {"true": if_true, "false": if_false}),
            )
    if_healthy = if_true if operation == "and" else if_false
    root = Split(health, {OK_MODE: if_healthy, "stuck_at_0": "false", "stuck_at_1": "true"})
    return Tree(output, BOOLEAN_STATES, root, [health, *input_counts])
