"""Small Boolean networks from textbooks."""

from itertools import product

from beliefnet.model.table import Table
from beliefnet.network import Network
from beliefnet.utils.labels import BOOLEAN_STATES


def _create_boolean_table(name: str, true_probabilities: list[float], *parents: str) -> Table:
    """Create a table from P(true) for the parent configurations in the order TT, TF, FT, FF."""
    configurations = product(BOOLEAN_STATES, repeat=len(parents))
    rows = {
        configuration: [probability, round(1 - probability, 12)]
        for configuration, probability in zip(configurations, true_probabilities, strict=True)
    }
    return Table(name, BOOLEAN_STATES, rows, parents)


def create_sprinkler_network() -> Network:
    """Create Darwiche's network: winter A, sprinkler B, rain C, wet grass D, slippery road E."""
    cpts = [
        _create_boolean_table("A", [0.6]),
        _create_boolean_table("B", [0.2, 0.75], "A"),
        _create_boolean_table("C", [0.8, 0.1], "A"),
        _create_boolean_table("D", [0.95, 0.9, 0.8, 0], "B", "C"),
        _create_boolean_table("E", [0.7, 0], "C"),
    ]
    return Network(cpts, "sprinkler")


def create_burglary_network() -> Network:
    """Create Pearl's burglar alarm network, with Russell and Norvig's parameters."""
    cpts = [
        _create_boolean_table("Burglary", [0.001]),
        _create_boolean_table("Earthquake", [0.002]),
        _create_boolean_table("Alarm", [0.95, 0.94, 0.29, 0.001], "Burglary", "Earthquake"),
        _create_boolean_table("JohnCalls", [0.9, 0.05], "Alarm"),
        _create_boolean_table("MaryCalls", [0.7, 0.01], "Alarm"),
    ]
    return Network(cpts, "burglary")


def create_fire_network() -> Network:
    """Create Poole and Mackworth's fire alarm network, with a report of people leaving."""
    cpts = [
        _create_boolean_table("Fire", [0.01]),
        _create_boolean_table("Tampering", [0.02]),
        _create_boolean_table("Alarm", [0.5, 0.85, 0.99, 0.0001], "Tampering", "Fire"),
        _create_boolean_table("Smoke", [0.9, 0.01], "Fire"),
        _create_boolean_table("Leaving", [0.88, 0.001], "Alarm"),
        _create_boolean_table("Report", [0.75, 0.01], "Leaving"),
    ]
    return Network(cpts, "fire")
