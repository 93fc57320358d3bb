"""Templates: CPTs that are instantiated for each row of a table, and linked by foreign keys.

After Friedman, Getoor, Koller and Pfeffer, "Learning probabilistic relational models" (1999).
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from beliefnet.data.column_format import NUMERIC_MARKERS
from beliefnet.errors import CasesWarning, InputError
from beliefnet.model.cpt import CPT
from beliefnet.model.deterministic import Deterministic
from beliefnet.model.gate import Gate
from beliefnet.model.noisy import NoisyOr
from beliefnet.model.renaming import rename_cpt
from beliefnet.model.table import Table
from beliefnet.network import Network
from beliefnet.synthesis.components import validate_name_mapping
from beliefnet.synthesis.records import Record, parse_observed_state, read_records
from beliefnet.utils.formatting import format_count, format_list
from beliefnet.utils.labels import (
    BOOLEAN_STATES,
    States,
    find_duplicates,
    find_matching_labels,
    find_name,
    find_state_index,
    format_suggestion,
)
from beliefnet.utils.validation import prefix_errors

_OPERATIONS = ("or", "and", "xor", "at_least", "count", "noisy_or")


@dataclass(frozen=True)
class Aggregate:
    """A gate over an attribute of all rows that link to a row.

    ``Aggregate("Exposed", "or", "Ill", link="home")`` is true for a home if ``Ill`` is true for any
    row whose ``home`` column refers to it.

    Args:
        name: The name of the resulting attribute.
        operation: ``or``, ``and``, ``xor``, ``at_least``, ``count`` or ``noisy_or``.
        attribute: The attribute of the linking rows that is aggregated.
        link: The column of the linking rows that refers to this row.
        state: The state of ``attribute`` that activates an input of the gate.
        k: The threshold of ``at_least``, or the count from which ``count`` has the state ``k+``.
        strength: The causal strength of each input of ``noisy_or``.
        leak: The leak probability of ``noisy_or``.

    Raises:
        InputError: If ``operation`` is unknown, or lacks its ``k`` or ``strength``.
    """

    name: str
    operation: str
    attribute: str
    link: str
    state: object = True
    k: int | None = None
    strength: float | None = None
    leak: float = 0.0

    def __post_init__(self) -> None:
        operation = vars(self)["operation"] = find_name(self.operation, _OPERATIONS, "aggregate")
        if operation in ("at_least", "count") and not (isinstance(self.k, int) and self.k > 0):
            raise InputError(f"k of {self.name} must be an integer >= 1, got {self.k!r}")
        if operation == "noisy_or" and self.strength is None:
            raise InputError(f"strength of {self.name} is required for the operation noisy_or")

    @property
    def states(self) -> States:
        """The states of the resulting attribute."""
        if self.operation == "count" and self.k:
            return (*map(str, range(self.k)), f"{self.k}+")
        return BOOLEAN_STATES

    def _create_gate(self, name: str, parents: list[str], state: str) -> CPT:
        """Create the CPT for one row, which may have any number of ``parents``."""
        if self.operation == "noisy_or":
            causes: Any = {parent: {state: self.strength} for parent in parents}
            return NoisyOr(name, causes, self.leak)
        if self.k is None or self.k <= len(parents):
            return Gate(name, self.operation, dict.fromkeys(parents, state), self.k)
        if self.operation == "at_least":
            return Table(name, BOOLEAN_STATES, {"false": 1})
        return Deterministic(name, lambda *states: states.count(state), parents, self.states)


class Template:
    """The attributes that each row of a table has, as CPTs and aggregates.

    Args:
        name: The name by which links refer to this template.
        rows: A frame, a path or a list of mappings. Columns named after attributes are evidence.
        attributes: The CPTs and aggregates. A parent ``mother.Gene`` follows the link ``mother``.
            Of several CPTs with one name, a row uses the first for which no link is missing.
        key: The column that identifies each row. By default, rows are numbered from 1.
        links: A mapping from each foreign key column to the name of the template it refers to.

    Raises:
        InputError: If an attribute is not a CPT or an ``Aggregate``, the CPTs of one attribute have
            different states, a column is unknown, or a key is empty or repeated.

    Warns:
        CasesWarning: If a column is not an attribute, a link or the key.
    """

    def __init__(
        self,
        name: str,
        rows: Any,
        attributes: Iterable[CPT | Aggregate],
        key: str | None = None,
        links: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.links = name, validate_name_mapping(links, f"The links of {name}")
        self.attributes: dict[str, list[CPT | Aggregate]] = {}
        for definition in attributes:
            if not isinstance(definition, CPT | Aggregate):
                raise InputError(f"attributes must contain CPTs and Aggregates, got {definition!r}")
            definitions = self.attributes.setdefault(definition.name, [])
            definitions.append(definition)
            if definition.states != definitions[0].states:
                raise InputError(f"The CPTs of {definition.name} must have the same states")
        self.rows: dict[str, Record] = {}
        for row_number, row in enumerate(read_records(rows, [*self.attributes, *self.links]), 1):
            with prefix_errors(f"The table of {name}"):
                row_key = (
                    str(row_number) if key is None else row[find_name(key, row, "column")].strip()
                )
                row |= {link: row[find_name(link, row, "column")].strip() for link in self.links}
            if not row_key or self.rows.setdefault(row_key, row) is not row:
                raise InputError(
                    f"Row {row_number} of {name} must have a unique, non-empty {key},"
                    f" got {row_key!r}"
                )
        columns = next(iter(self.rows.values()), {})
        expected = [*self.attributes, *self.links, *([] if key is None else [key])]
        if unused := [column for column in columns if not find_matching_labels(column, expected)]:
            hints = "".join(
                dict.fromkeys(format_suggestion(column, self.attributes) for column in unused)
            )
            message = f"Ignored columns that match no attribute of {name}: {format_list(unused)}."
            warnings.warn(message + hints, CasesWarning, stacklevel=2)

    def __repr__(self) -> str:
        rows = format_count(len(self.rows), "row")
        return f"Template {self.name}: {format_list(self.attributes)} for {rows}"


class Unrolled(NamedTuple):
    """The result of ``unroll``.

    Attributes:
        network: A network with a variable ``Attribute[key]`` for each attribute of each row.
        evidence: The states that the tables' cells give to those variables.
    """

    network: Network
    evidence: dict[str, str]


def unroll(*templates: Template) -> Unrolled:
    """Instantiate each template for all of its rows.

    Args:
        *templates: The templates, including every one that a link refers to.

    Returns:
        The network, and the evidence in the tables.

    Raises:
        InputError: If a name is repeated or unknown, a link refers to no row, no CPT of an
            attribute applies to a row, a cell is not a state, or the links create a cycle.
    """
    schema = _Schema(templates)
    cpts, evidence = [], {}
    for template in templates:
        for attribute, definitions in template.attributes.items():
            bound = [schema.bind_definition(template, definition) for definition in definitions]
            for key, row in template.rows.items():
                cpts.append(cpt := schema.instantiate_cpt(template, bound, key))
                for column in find_matching_labels(attribute, row):
                    state = parse_observed_state(cpt.name, cpt.states, row[column])
                    if state is not None:
                        evidence[cpt.name] = state
    return Unrolled(Network(cpts), evidence)


class _Schema:
    """An index of the template that owns each attribute, and of the rows that each link joins."""

    def __init__(self, templates: tuple[Template, ...]) -> None:
        for template in templates:
            if not isinstance(template, Template):
                raise InputError(
                    f"Each argument of unroll must be a Template, got {type(template).__name__}"
                )
        attribute_names = [name for template in templates for name in template.attributes]
        template_names = [template.name for template in templates]
        if duplicates := find_duplicates(attribute_names) or find_duplicates(template_names):
            raise InputError(f"More than one template uses the name {format_list(duplicates)}")
        self._templates = {template.name: template for template in templates}
        self._owners = {name: template for template in templates for name in template.attributes}
        self._target_keys: dict[tuple[str, str, str], str] = {}
        """The key of the referenced row, by template name, link and key of the referring row."""
        self._source_keys: dict[tuple[str, str, str], list[str]] = {}
        """The keys of the referring rows, by template name, link and key of the referenced row."""
        for template in templates:
            for link in template.links:
                self._index_link(template, link)

    def _get_link_target(self, template: Template, link: str) -> Template:
        name = template.links[find_name(link, template.links, f"link of {template.name} called")]
        return self._templates[find_name(name, self._templates, "template")]

    def _index_link(self, template: Template, link: str) -> None:
        target = self._get_link_target(template, link)
        for key, row in template.rows.items():
            # pandas writes the integers of a column that has missing values as floats, such as 1.0.
            target_key = row[link] if row[link] in target.rows else row[link].removesuffix(".0")
            if target_key in target.rows:
                self._target_keys[template.name, link, key] = target_key
                self._source_keys.setdefault((template.name, link, target_key), []).append(key)
            elif target_key and target_key not in NUMERIC_MARKERS:
                raise InputError(
                    f"The {link} of {key} is {target_key!r}, which is not a key of {target.name}."
                    + format_suggestion(target_key, target.rows)
                )

    def _resolve_parent(self, template: Template, parent: str) -> tuple[str | None, str]:
        """Split the name ``parent`` into the link that it follows, if any, and an attribute."""
        link, dot, attribute = parent.partition(".")
        if not dot or parent in template.attributes:
            return None, find_name(parent, template.attributes, "attribute")
        target = self._get_link_target(template, link)
        return find_name(link, template.links), find_name(attribute, target.attributes, "attribute")

    def _get_states(self, attribute: str) -> States:
        return self._owners[attribute].attributes[attribute][0].states

    def bind_definition(self, template: Template, definition: CPT | Aggregate) -> CPT | Aggregate:
        """Validate an attribute's ``definition`` once for all rows, and resolve its names."""
        with prefix_errors(f"The attribute {definition.name} of {template.name}"):
            if isinstance(definition, CPT):
                parents = (self._resolve_parent(template, name)[1] for name in definition.parents)
                return definition.bind_parents(tuple(map(self._get_states, parents)))
            attribute = find_name(definition.attribute, self._owners, "attribute")
            owner, states = self._owners[attribute], self._get_states(attribute)
            if self._get_link_target(owner, definition.link) is not template:
                raise InputError(f"The link {definition.link} does not refer to {template.name}")
            state = states[find_state_index(attribute, states, definition.state)]
            link = find_name(definition.link, owner.links)
            return replace(definition, attribute=attribute, link=link, state=state)

    def instantiate_cpt(
        self, template: Template, definitions: list[CPT | Aggregate], key: str
    ) -> CPT:
        """Create the CPT of the row ``key`` from the first of ``definitions`` that applies."""
        name = f"{definitions[0].name}[{key}]"
        for definition in definitions:
            if isinstance(definition, Aggregate):
                owner = self._owners[definition.attribute]
                source_keys = self._source_keys.get((owner.name, definition.link, key), [])
                parents = [f"{definition.attribute}[{source_key}]" for source_key in source_keys]
                return definition._create_gate(name, parents, str(definition.state))
            names = {definition.name: name}
            for parent in definition.parents:
                link, attribute = self._resolve_parent(template, parent)
                parent_key = (
                    key if link is None else self._target_keys.get((template.name, link, key))
                )
                if parent_key is None:
                    break
                names[parent] = f"{attribute}[{parent_key}]"
            else:
                return rename_cpt(definition, names.__getitem__)
        raise InputError(
            f"{key} has no {link}: add a CPT for {definition.name} that does not use this link"
        )
