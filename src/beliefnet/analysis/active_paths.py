"""The active paths from each finding to a target, and their reasoning patterns."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from beliefnet.analysis.queries import is_single_state
from beliefnet.graph.dag import DAG
from beliefnet.graph.separation import run_bayes_ball
from beliefnet.model.evidence import Finding


class ActivePath(NamedTuple):
    """A path from a finding to the target."""

    arc_count: int
    text: str
    pattern: str


def find_active_paths(
    graph: DAG, target_index: int, findings: list[Finding]
) -> list[list[ActivePath]]:
    """Find each finding's paths to the target that are active given the others, shortest first.

    The target is split into one copy for each incident arc. One Bayes-ball search from a copy then
    finds the path through that arc for all findings. A finding that allows several states becomes
    an observed child of its variables.
    """
    names, parent_lists = list(graph.variables), [list(row) for row in graph.parent_indices]
    observers: defaultdict[int, list[int]] = defaultdict(list)
    finding_indices: defaultdict[int, list[int]] = defaultdict(list)
    for index, finding in enumerate(findings):
        sources = finding.get_variable_indices(graph)
        observers[sources[0] if is_single_state(finding) else len(names)].append(index)
        if not is_single_state(finding):
            parent_lists.append(sources)
            names.append(f"[{finding}]")
        for source in sources:
            finding_indices[source].append(index)

    def get_unblocked_findings(node: int) -> list[int]:
        """Return the findings on ``node``, except where another finding observes it."""
        observer_indices = observers.get(node)
        if observer_indices is None:
            return finding_indices.get(node, [])
        return observer_indices if len(observer_indices) == 1 and node in finding_indices else []

    paths: list[list[ActivePath]] = [[] for _ in findings]
    for index in get_unblocked_findings(target_index):
        paths[index].append(ActivePath(0, names[target_index], "direct"))
    if target_index in observers:
        return paths

    split_graph = _split_node(parent_lists, target_index)
    target_copies = range(len(names), len(split_graph.variables))
    names += [names[target_index]] * len(target_copies)
    given, direct_indices = set(observers), set(finding_indices[target_index])
    for target_copy in target_copies:
        predecessors, _ = run_bayes_ball(split_graph, [target_copy], set(), given)
        end_states: dict[int, int] = {}
        for state in predecessors:
            for index in get_unblocked_findings(max(state, ~state)):
                end_states.setdefault(index, state)
        tree = _PathTree(predecessors, target_copy, names)
        for index, state in end_states.items():
            if index not in direct_indices:
                paths[index].append(tree.create_path(state))
    return [sorted(row, key=lambda path: path.arc_count) for row in paths]


def _split_node(parent_lists: list[list[int]], node: int) -> DAG:
    """Create a DAG in which each arc of ``node`` ends at its own, appended copy of that node."""
    for parents in parent_lists[:]:
        if node in parents:
            parents[parents.index(node)] = len(parent_lists)
            parent_lists.append([])
    parent_lists += [[parent] for parent in parent_lists[node]]
    parent_lists[node] = []
    return DAG({str(child): list(map(str, parents)) for child, parents in enumerate(parent_lists)})


@dataclass(slots=True)
class _Step:
    """The first node of a path to the target. ``state`` is ``~node`` if the next is its parent."""

    state: int
    next_step: "_Step | None" = None
    arc_count: int = 0
    pattern: str = "none"
    text: str = ""
    """If not empty, its suffix from ``text_offset`` is the text of the path."""
    text_offset: int = 0


class _PathTree:
    """The walks of a Bayes-ball search, reversed and without loops. Shared steps are built once."""

    def __init__(self, predecessors: dict[int, int], root: int, names: list[str]) -> None:
        self._predecessors, self._names = predecessors, names
        self._steps = {root: _Step(root, text=names[root])}

    def create_path(self, state: int) -> ActivePath:
        new_states = []
        while state not in self._steps:
            new_states.append(state)
            state = self._predecessors[state]
        step = self._steps[state]
        for state in reversed(new_states):
            step = self._steps[state] = self._prepend_step(state, step)
        return ActivePath(step.arc_count, self._format_path(step), step.pattern)

    def _prepend_step(self, state: int, path: _Step) -> _Step:
        """Extend ``path`` by ``state``, or cut the loop if the path already has that node."""
        if earlier_visit := self._steps.get(~state):
            step = path
            while step.arc_count > earlier_visit.arc_count and step.next_step:
                step = step.next_step
            if step is earlier_visit:
                return step
        pattern = "diagnostic" if state < 0 else "predictive"
        if path.pattern == "intercausal" or state >= 0 > path.state:
            pattern = "intercausal"
        elif path.pattern not in ("none", pattern):
            pattern = "mixed"
        return _Step(state, path, path.arc_count + 1, pattern)

    def _format_path(self, step: _Step) -> str:
        new_steps, parts, offset = [], [], 0
        while not step.text and step.next_step:
            arrow = " <- " if step.state < 0 else " -> "
            parts.append(self._names[max(step.state, ~step.state)] + arrow)
            new_steps.append(step)
            step = step.next_step
        text = "".join([*parts, step.text[step.text_offset :]])
        for new_step, part in zip(new_steps, parts, strict=True):
            new_step.text, new_step.text_offset = text, offset
            offset += len(part)
        return text


def combine_patterns(patterns: Iterable[str]) -> str:
    """Return the reasoning pattern that summarises several."""
    distinct_patterns = set(patterns) - {"none"}
    if "intercausal" in distinct_patterns:
        # Intercausal reasoning requires an observed effect, so it includes a diagnostic step.
        distinct_patterns.discard("diagnostic")
    return "mixed" if len(distinct_patterns) > 1 else next(iter(distinct_patterns), "none")
