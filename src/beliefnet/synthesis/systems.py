"""Systems: instances of component types and of other systems, connected by named signals."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from beliefnet.errors import InputError
from beliefnet.model.cpt import CPT
from beliefnet.model.details import Details
from beliefnet.model.renaming import RenameFunction, rename_cpt
from beliefnet.network import Network
from beliefnet.synthesis.components import (
    HEALTH_VARIABLE,
    TYPE_KEY,
    ComponentType,
    InputPorts,
    validate_name_mapping,
)
from beliefnet.synthesis.library import LIBRARY, get_library_type
from beliefnet.utils.formatting import format_count, format_list
from beliefnet.utils.labels import States, find_name, format_suggestion, to_label
from beliefnet.utils.validation import prefix_errors

MAX_COMPONENTS = 10**5
"""The limit after subsystems are expanded, since each level of nesting can multiply the count."""

MAX_NESTING_DEPTH = 50


class _Instance(NamedTuple):
    name: str
    type: "ComponentType | System"
    signals: dict[str, str]
    """The signal at each connected port."""

    def qualify_name(self, local_name: str) -> str:
        """Return the name that the enclosing system uses for one of this instance's variables."""
        separator = "." if isinstance(self.type, System) else "_"
        return self.signals.get(local_name, f"{self.name}{separator}{local_name}")


class _Node(NamedTuple):
    cpt: CPT
    component: str
    comment: str = ""


class System:
    """A set of components. Ports are connected by assigning them the same signal::

        System({"Fuse": {"type": "breaker", "power": "Mains", "out": "Ring"},
                "Lamp": {"type": "lamp", "power": "Ring"}},
               inputs={"Mains": {"live": 0.99, "dead": 0.01}})

    Args:
        components: For each component, its ``type`` and the signal at each connected port. A type
            is a ``ComponentType``, the name of a library type, or another system, whose ports are
            its ``inputs`` and the signals that its components drive.
        inputs: For each input signal, a list of states, or a prior as a mapping from states to
            probabilities.

    Raises:
        InputError: If a type or port is unknown, an input port without a prior is unconnected, a
            signal has no driver or several, connected ports have different states, or the system
            is empty, has more than 100,000 components or has more than 50 levels of nesting.
    """

    def __init__(
        self, components: Mapping[str, Mapping[str, Any]], inputs: Mapping[str, Any] | None = None
    ) -> None:
        self.inputs = InputPorts(inputs)
        self._instances = [
            _parse_instance(name, fields)
            for name, fields in validate_name_mapping(components, "Components").items()
        ]
        subsystems = [
            instance.type for instance in self._instances if isinstance(instance.type, System)
        ]
        self._component_count: int = len(self._instances) + sum(
            system._component_count for system in subsystems
        )
        self._depth: int = 1 + max((system._depth for system in subsystems), default=0)
        if not self._instances:
            raise InputError("A system requires at least one component")
        if self._component_count > MAX_COMPONENTS or self._depth > MAX_NESTING_DEPTH:
            raise InputError(
                f"A system may have at most {MAX_COMPONENTS:,} components and a nesting depth of"
                f" {MAX_NESTING_DEPTH}, got {self._component_count:,} and {self._depth}"
            )
        self.outputs: dict[str, States] = {}
        self._drivers = dict.fromkeys(self.inputs.states, "the system's input")
        for instance in self._instances:
            driving_ports = instance.type.outputs | {
                port: prior.states
                for port, prior in instance.type.inputs.priors.items()
                if port not in instance.signals
            }
            for port, states in driving_ports.items():
                self._register_driver(instance, port, states)
        signals = self.inputs.states | self.outputs
        for instance in self._instances:
            for port, states in instance.type.inputs.states.items():
                self._validate_input(instance, port, states, signals)

    def _register_driver(self, instance: _Instance, port: str, states: States) -> None:
        signal, driver = instance.qualify_name(port), f"the port {port} of {instance.name}"
        if self._drivers.setdefault(signal, driver) != driver:
            raise InputError(f"{signal} is driven by both {self._drivers[signal]} and {driver}")
        self.outputs[signal] = states

    def _validate_input(
        self, instance: _Instance, port: str, states: States, signals: dict[str, States]
    ) -> None:
        signal, description = instance.signals.get(port), f"The port {port} of {instance.name}"
        if signal is None:
            if port not in instance.type.inputs.priors:
                raise InputError(f"{description} is not connected")
        elif signal not in signals:
            hint = format_suggestion(signal, signals)
            raise InputError(f"{description} is connected to {signal}, which has no driver.{hint}")
        elif set(signals[signal]) != set(states):
            raise InputError(
                f"{description} expects the states {format_list(states)}, but {signal}, from"
                f" {self._drivers[signal]}, has the states {format_list(signals[signal])}"
            )

    def network(self, name: str = "", health: str = HEALTH_VARIABLE) -> Network:
        """Build the Bayesian network of the system.

        Args:
            name: The name of the network.
            health: The suffix of health variables, which are named ``{component}_{health}``.

        Returns:
            A network with a variable for each signal and each component's health.

        Raises:
            InputError: If an input of the system has no prior, or there is a feedback loop.
        """
        for port in self.inputs.states:
            if port not in self.inputs.priors:
                raise InputError(f"The input {port} is not connected, so it requires a prior")
        nodes = [_Node(prior, "") for prior in self.inputs.priors.values()]
        nodes += self._expand_instances(str, "", to_label(health))
        owners = {node.cpt.name: node.component for node in nodes}
        try:
            TopologicalSorter({node.cpt.name: node.cpt.parents for node in nodes}).prepare()
        except CycleError as error:
            signals = error.args[1][1:]
            components = format_list(dict.fromkeys(map(owners.get, signals)))
            raise InputError(
                f"There is a feedback loop through {components}, on {format_list(signals)}"
            ) from None
        details = {node.cpt.name: Details(comment=node.comment) for node in nodes}
        return Network([node.cpt for node in nodes], to_label(name), details=details)

    def _expand_instances(
        self, to_network_name: RenameFunction, prefix: str, health_suffix: str
    ) -> list[_Node]:
        """Create the CPTs of all components, recursively, with the network's variable names."""
        nodes = []
        for instance in self._instances:
            component = prefix + instance.name

            def rename_variable(local_name: str, instance: _Instance = instance) -> str:
                if local_name == HEALTH_VARIABLE and isinstance(instance.type, ComponentType):
                    return to_network_name(f"{instance.name}_{health_suffix}")
                return to_network_name(instance.qualify_name(local_name))

            nodes += [
                _Node(rename_cpt(prior, rename_variable), component)
                for port, prior in instance.type.inputs.priors.items()
                if port not in instance.signals
            ]
            if isinstance(instance.type, System):
                nodes += instance.type._expand_instances(
                    rename_variable, f"{component}.", health_suffix
                )
                continue
            with prefix_errors(f"The wiring of {component}"):
                for cpt in instance.type.cpts:
                    comment = instance.type.comments.get(cpt.name, "")
                    nodes.append(_Node(rename_cpt(cpt, rename_variable), component, comment))
        return nodes

    def __repr__(self) -> str:
        names = format_list(instance.name for instance in self._instances)
        return f"System of {format_count(len(self._instances), 'component')}: {names}"


def _parse_instance(name: str, fields: object) -> _Instance:
    connections = validate_name_mapping(fields, f"The type and connections of {name}")
    component_type = connections.pop(TYPE_KEY, None)
    with prefix_errors(f"The component {name}"):
        if isinstance(component_type, str):
            component_type = get_library_type(find_name(component_type, LIBRARY, "type"))
        if not isinstance(component_type, ComponentType | System):
            raise InputError(
                f"Its type must be a name, a ComponentType or a System, got {component_type!r}"
            )
        ports = component_type.inputs.states | component_type.outputs
        signals = {
            find_name(port, ports, "port"): to_label(signal) for port, signal in connections.items()
        }
    return _Instance(name, component_type, signals)
