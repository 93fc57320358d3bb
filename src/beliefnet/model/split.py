"""The nodes from which users build decision trees and decision graphs."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beliefnet.errors import InputError
from beliefnet.utils.formatting import escape_control_characters
from beliefnet.utils.labels import to_label, to_name_list


@dataclass(frozen=True)
class Leaf:
    """A copy of a leaf's value. Leaves are equal if copied from the same unmodified object."""

    identity: tuple[int, str]
    value: object = field(compare=False)
    source: object = field(compare=False)  # The reference prevents reuse of the object's id.


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Split:
    """A node of a ``Tree`` that tests one parent.

    A branch's target is another split, a distribution, or a state that then has probability 1. A
    split, list, dict or array that is the target of several branches is one shared node.

    Example::

        Split("Rain", {"heavy": [0.9, 0.1], ("light", "none"): "false"})

    Args:
        parent: The name of the parent.
        branches: A mapping from a state of the parent, or a tuple of states, to a target.
        otherwise: The target for the states that are not in ``branches``.

    Raises:
        InputError: If ``branches`` is not a mapping.
    """

    parent: str
    branches: tuple[tuple[object, "Node"], ...]
    otherwise: "Node | None"

    def __init__(self, parent: str, branches: Mapping[Any, Any], otherwise: object = None) -> None:
        if not isinstance(branches, Mapping):
            raise InputError(
                f"The branches of the split on {parent} must be a mapping from its states,"
                f" got {branches!r}"
            )
        pairs = zip(branches, map(to_node, branches.values()), strict=True)
        vars(self).update(
            parent=to_label(parent),
            branches=tuple((state, node) for key, node in pairs for state in to_name_list(key)),
            otherwise=None if otherwise is None else to_node(otherwise),
        )

    def __repr__(self) -> str:
        return f"Split on {escape_control_characters(self.parent)}"


Node = Split | Leaf


def to_node(value: object) -> Node:
    """Return a node unchanged, and wrap any other value in a leaf."""
    if isinstance(value, Split | Leaf):
        return value
    # Python merges equal constants, so the identity of a tuple or a string does not imply sharing.
    source = value if isinstance(value, list | dict | np.ndarray) else object()
    value = value.tolist() if isinstance(value, np.ndarray) else copy(value)
    return Leaf((id(source), repr(value)), value, source)


def sort_nodes(root: Node) -> dict[Node, str]:
    """Map the distinct nodes, in topological order, to the description of an incoming branch."""
    visited: set[Node] = set()
    postorder = {}
    stack = [(root, "the root", False)]
    while stack:
        node, description, is_expanded = stack.pop()
        if is_expanded:
            postorder[node] = description
        elif node not in visited:
            visited.add(node)
            stack.append((node, description, True))
            if isinstance(node, Split):
                stack += [
                    (target, f"{node.parent}={state}", False) for state, target in node.branches
                ]
                if node.otherwise:
                    stack.append((node.otherwise, f"other states of {node.parent}", False))
    return dict(reversed(postorder.items()))
