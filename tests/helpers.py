"""Brute-force reference computations and seeded random networks, shared by the tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import beliefnet as bn

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="the reference networks in ../shared are absent"
)


def create_binary_cpt(name, probabilities, *parents):
    """Create a CPT over 0 and 1 from P(1) in each parent configuration: 00, 01, 10, 11."""
    return bn.Table(name, [0, 1], [[1 - p, p] for p in np.atleast_1d(probabilities)], parents)


def compute_full_joint(net):
    """Return the joint distribution, with an axis for each variable."""
    axes = {name: axis for axis, name in enumerate(net.variables)}
    joint = np.ones([len(net.states(name)) for name in net.variables])
    all_axes = list(axes.values())
    for name in net.variables:
        family = [axes[member] for member in (*net.parents(name), name)]
        joint = np.einsum(joint, all_axes, net.table(name), family, all_axes)
    return joint


def create_random_rows(rng, shape, zero_fraction=0.3):
    """Create distributions along the last axis, with zeros and sometimes equal or uniform rows."""
    table = rng.random(shape) * (rng.random(shape) >= zero_fraction)
    if table.flat[0] > (0.7 if len(shape) == 1 else 0.9):
        table[...] = 1
    table[..., rng.integers(shape[-1])] += table.sum(axis=-1) == 0
    if len(shape) > 1 and rng.random() < 0.3:
        table = np.broadcast_to(table.take([0], axis=rng.integers(len(shape) - 1)), shape)
    return table / table.sum(axis=-1, keepdims=True)


def create_random_network(rng, variable_count=7, max_parents=3, max_states=4, zero_fraction=0.3):
    """Create shuffled tables with zeros, one-state variables and disconnected components."""
    cardinalities = rng.integers(1, max_states + 1, variable_count)
    nodes = []
    for child in range(variable_count):
        parents = rng.permutation(child)[: rng.integers(max_parents + 1)]
        rows = create_random_rows(
            rng, (*cardinalities[parents], cardinalities[child]), zero_fraction
        )
        states = [f"s{state}" for state in range(cardinalities[child])]
        nodes.append(bn.Table(f"V{child}", states, rows, [f"V{parent}" for parent in parents]))
    return bn.Network([nodes[index] for index in rng.permutation(variable_count)])


def create_random_evidence(rng, net, observed_fraction=0.3):
    """Observe a random subset of the variables. The evidence may have probability 0."""
    observed = [name for name in net.variables if rng.random() < observed_fraction]
    return {name: str(rng.choice(net.states(name))) for name in observed}


def compute_weighted_joint(net, evidence):
    """Multiply the joint by ``evidence``: a state, a set or a Likelihood for each variable."""
    joint = compute_full_joint(net)
    for name, value in evidence.items():
        states = net.states(name)
        if isinstance(value, bn.Likelihood):
            weights = [value.weights[state] for state in states]
        else:
            weights = [state in ({value} if isinstance(value, str) else value) for state in states]
        shape = [-1 if other == name else 1 for other in net.variables]
        joint = joint * np.reshape(weights, shape)
    return joint


def compute_marginal(net, joint, *names):
    """Sum ``joint`` onto ``names``, in that order, and normalise."""
    axes = [net.variables.index(name) for name in names]
    return np.einsum(joint, list(range(joint.ndim)), axes) / joint.sum()


def assert_posterior(net, posterior, joint):
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-11)
    for name in posterior:
        np.testing.assert_allclose(
            posterior[name].array, compute_marginal(net, joint, name), rtol=1e-10
        )


def create_grid_network(side_length, seed=0, deterministic_fraction=0.0):
    """Create a grid with rightward and downward arcs. Its treewidth is about ``side_length``."""
    rng = np.random.default_rng(seed)
    nodes = []
    for row, column in np.ndindex(side_length, side_length):
        parents = [f"{i},{j}" for i, j in ((row - 1, column), (row, column - 1)) if min(i, j) >= 0]
        rows = rng.dirichlet([1, 1], (2,) * len(parents))
        rows = rows.round() if rng.random() < deterministic_fraction else rows
        nodes.append(bn.Table(f"{row},{column}", [0, 1], rows, parents))
    return bn.Network(nodes)


def create_structured_network(rng, variable_count=11):
    """Create Boolean CPTs of every type, some with too many parents to be expanded."""
    states = "true", "false"

    def create_row():
        return create_random_rows(rng, (2,), zero_fraction=0.15)

    def create_split(parents):
        if not parents or rng.random() < 0.2:
            return create_row()
        return bn.Split(parents[0], {"true": create_row(), "false": create_split(parents[1:])})

    def create_cpt(name, parents):
        strengths, leak = {parent: rng.random() for parent in parents}, rng.choice([0, 0.1])
        factories = [
            lambda: bn.NoisyOr(name, strengths, leak),
            lambda: bn.NoisyAnd(name, strengths, leak),
            lambda: bn.Gate(name, str(rng.choice(["and", "or", "xor"])), parents),
            lambda: bn.Deterministic(name, " or not ".join(parents)),
            lambda: bn.Tree(name, states, create_split(parents), parents),
            lambda: bn.Rules(name, states, [(" and ".join(parents), create_row())], create_row()),
        ]
        return (
            factories[rng.integers(len(factories))]()
            if parents
            else bn.Table(name, states, create_row())
        )

    return bn.Network(
        create_cpt(
            f"V{child}", [f"V{index}" for index in rng.permutation(child)[: rng.choice([0, 2, 7])]]
        )
        for child in range(variable_count)
    )


def start_python(code, **environment):
    """Run ``code`` in a subprocess that can import this module."""
    command = [sys.executable, "-c", code]
    search_path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(search_path), **environment}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
