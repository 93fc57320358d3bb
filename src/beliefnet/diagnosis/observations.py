"""Several observations of one system, combined in a network that shares the health variables."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from beliefnet.errors import InputError
from beliefnet.model.evidence import Evidence
from beliefnet.model.renaming import rename_cpt, rename_sentence
from beliefnet.network import Network


class ObservedSystem(NamedTuple):
    """A network and its evidence. Observation i has variables ``NAME@i``; the last, ``NAME``."""

    network: Network
    evidence: Evidence


def parse_observations(net: Network, evidence: Evidence, observations: Any) -> list[Evidence]:
    """Return the evidence of each observation, including the common ``evidence``."""
    if observations is None:
        return [evidence]
    if isinstance(observations, Mapping):
        raise InputError(
            f"observations must be a list of evidence or a table, got {type(observations).__name__}"
        )
    if not isinstance(observations, list | tuple):
        observations = read_observations(net, observations)[0]
    if not observations:
        raise InputError("observations must not be empty")
    return [[evidence, observation] for observation in observations]


def read_observations(
    net: Network, table: Any, **options: Any
) -> tuple[list[dict[str, str]], tuple[str, ...]]:
    """Return the evidence of each row of a frame or a file, and the file reader's notes."""
    from beliefnet.data.table_encoder import TableEncoder

    with closing(TableEncoder(table, like=net, **options)) as encoder:
        for column in encoder.table.columns:
            net.cpt(column)  # raises unless it names a variable
        dataset = encoder.create_dataset()
    columns = list(zip(dataset.variables, dataset.states, strict=True))
    observations = [
        {name: states[code] for (name, states), code in zip(columns, row, strict=True) if code >= 0}
        for row in dataset.codes.T.tolist()
    ]
    return observations, tuple(encoder.table.notes)


def combine_observations(
    net: Network, component_names: Sequence[str], observations: list[Evidence]
) -> ObservedSystem:
    """Copy ``net`` for each observation, sharing the components and their ancestors."""
    *earlier_observations, last_observation = observations
    if not earlier_observations:
        return ObservedSystem(net, last_observation)
    shared_names = {*component_names, *net.graph.ancestors(component_names)}
    copied_cpts, evidence = [], [last_observation]
    for observation_number, observation in enumerate(earlier_observations, 1):

        def get_copy_name(variable: str, suffix: str = f"@{observation_number}") -> str:
            name = net.cpt(variable).name
            return name if name in shared_names else name + suffix

        copied_cpts += [
            rename_cpt(cpt, get_copy_name) for cpt in net.cpts if cpt.name not in shared_names
        ]
        for subject, value, *_ in net.inference_context.parse_evidence(observation):
            copied_subject = (
                get_copy_name(subject)
                if isinstance(subject, str)
                else rename_sentence(subject, get_copy_name)
            )
            evidence.append({copied_subject: value})
    return ObservedSystem(net.add(*copied_cpts), evidence)
