"""Factories for random causal models with hidden variables, and for queries on them."""

import numpy as np
import pytest
from helpers import create_random_rows

import beliefnet as bn


def _create_model(
    seed, observed_count=5, hidden_count=3, zero_fraction=0.0, max_states=3, density=0.45
):
    """Create a network, and its graph with the U variables hidden. Some of those have a parent."""
    rng = np.random.default_rng(seed)
    parents = {
        f"V{child}": [f"V{parent}" for parent in range(child) if rng.random() < density]
        for child in range(observed_count)
    }
    hidden_names = [f"U{index}" for index in range(hidden_count)]
    for name in hidden_names:
        children = rng.choice(observed_count, rng.choice([2, 2, 2, 3]), replace=False)
        has_parent = children.min() > 0 and rng.random() < 0.2
        parents[name] = [f"V{rng.integers(children.min())}"] if has_parent else []
        for child in children:
            parents[f"V{child}"].append(name)
    cardinalities = {name: int(rng.integers(2, max_states + 1)) for name in parents}
    cpts = []
    for name in rng.permutation(list(parents)).tolist():
        shape = [cardinalities[member] for member in (*parents[name], name)]
        rows = create_random_rows(rng, shape, zero_fraction)
        cpts.append(bn.Table(name, range(cardinalities[name]), rows, parents[name]))
    net = bn.Network(cpts)
    return net, bn.causal.CausalGraph(net, hidden=hidden_names)


def _create_query(seed, graph, max_conditions=2):
    """Choose treatments, outcomes and conditions. The outcome is usually the last variable."""
    rng = np.random.default_rng([seed, 1])
    names = sorted(graph.variables)
    outcomes = [names.pop(-1 if rng.random() < 0.7 else rng.integers(len(names)))]
    names = rng.permutation(names).tolist()
    treatments = [names.pop() for _ in range(rng.choice([1, 1, 2]))]
    return treatments, outcomes, names[: rng.integers(max_conditions + 1)]


@pytest.fixture
def create_model():
    return _create_model


@pytest.fixture
def create_query():
    return _create_query
