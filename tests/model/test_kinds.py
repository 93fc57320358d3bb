"""Random instances of every kind of CPT, compared with a row-by-row reference implementation.

Each factory returns a CPT, and a function from a parent configuration to the expected row.
"""

import json
import pickle
from itertools import product
from math import prod

import numpy as np
import pytest
from helpers import compute_full_joint, create_random_rows
from model.references import contract_factors, create_random_sentence

import beliefnet as bn
from beliefnet.model.lowering import Lowering
from beliefnet.model.registry import find_cpt_class

STATES = ["x", "y", "z"]


def create_random_row(rng, cardinality=3):
    return create_random_rows(rng, (cardinality,)).tolist()


def create_random_outcome(rng):
    """Return an outcome as a constructor accepts it, and its distribution."""
    if rng.random() < 0.4:
        state = rng.integers(3)
        return STATES[state], np.eye(3)[state]
    return (create_random_row(rng),) * 2


def sample_subset(rng, states):
    return [state for state in states if rng.random() < 0.6]


def create_noisy_or(rng, parents, gate_class=bn.NoisyOr):
    causes = {
        parent: {state: rng.choice([0, 1, *rng.random(4)]) for state in sample_subset(rng, states)}
        for parent, states in parents.items()
    }
    leak, direction = rng.choice([0, 0.1]), rng.choice([1, -1])

    def compute_expected(configuration):
        no_effect_probability = (1 - leak) * prod(
            1 - causes[name].get(state, 0) for name, state in configuration.items()
        )
        row = [1 - no_effect_probability, no_effect_probability]
        return (row if gate_class is bn.NoisyOr else row[::-1])[::direction]

    return gate_class("Y", causes, leak, states=["true", "false"][::direction]), compute_expected


def create_noisy_and(rng, parents):
    return create_noisy_or(rng, parents, bn.NoisyAnd)


def create_noisy_max(rng, parents):
    causes = {
        name: {s: create_random_row(rng) for s in sample_subset(rng, states)}
        for name, states in parents.items()
    }
    leak = create_random_row(rng)

    def compute_expected(configuration):
        rows = [
            leak,
            *(causes[name].get(state, [0, 0, 1]) for name, state in configuration.items()),
        ]
        return -np.diff([prod(sum(row[level:]) for row in rows) for level in range(4)])

    return bn.NoisyMax("Y", STATES, causes, leak), compute_expected


def create_counting_gate(rng, parents):
    true_states = {parent: sample_subset(rng, states) for parent, states in parents.items()}
    parent_count = len(parents)
    k = int(rng.integers(1, max(parent_count, 1) + 1))
    choices = [
        ("and", None, lambda count: np.eye(2)[int(count != parent_count)]),
        ("or", None, lambda count: np.eye(2)[int(count == 0)]),
        ("xor", None, lambda count: np.eye(2)[1 - count % 2]),
        ("count", None, lambda count: np.eye(parent_count + 1)[count]),
        *[("count", k, lambda count: np.eye(k + 1)[min(count, k)])] * (parent_count > 0),
        *[("at_least", k, lambda count: np.eye(2)[int(count < k)])] * (parent_count > 0) * 3,
        *[("not", None, lambda count: np.eye(2)[count])] * (parent_count == 1) * 3,
    ]
    operation, threshold, compute_row = choices[rng.integers(len(choices))]
    gate = bn.Gate("Y", operation, true_states, k=threshold)
    return gate, lambda configuration: compute_row(
        sum(configuration[name] in true_states[name] for name in configuration)
    )


def create_ordinal_gate(rng, parents):
    reduce_states, identity_state = [(min, "c"), (max, "a")][rng.integers(2)]
    gate = bn.Gate("Y", reduce_states.__name__, list(parents), states=list("abc"))
    return gate, lambda configuration: np.eye(3)[
        "abc".index(reduce_states(configuration.values(), default=identity_state))
    ]


def create_tree(rng, parents):
    subtrees = []

    def create_subtree(depth):
        if subtrees and rng.random() < 0.3:
            return subtrees[rng.integers(len(subtrees))]
        if depth == 0 or not parents:
            leaf, result = create_random_outcome(rng)
            subtrees.append((leaf, lambda _: result))
            return subtrees[-1]
        parent = str(rng.choice(list(parents)))
        children = [create_subtree(depth - 1) for _ in range(3)]
        child_indices = {state: rng.integers(3) for state in parents[parent]}
        branches = {
            tuple(s for s in child_indices if child_indices[s] == index): children[index][0]
            for index in range(2)
        }
        split = bn.Split(parent, branches, otherwise=children[2][0])

        def compute_expected(configuration):
            _, compute_row = children[child_indices[configuration[parent]]]
            return compute_row(configuration)

        subtrees.append((split, compute_expected))
        return subtrees[-1]

    root, compute_expected = create_subtree(4)
    return bn.Tree("Y", STATES, root, list(parents)), compute_expected


def create_rules(rng, parents):
    conditions = [
        create_random_sentence(rng, parents, 2) for _ in range(rng.integers(5) * bool(parents))
    ]
    outcomes, rows = zip(
        *(create_random_outcome(rng) for _ in range(len(conditions) + 1)), strict=True
    )
    pairs = [
        (sentence, outcome) for (sentence, _), outcome in zip(conditions, outcomes, strict=False)
    ]
    otherwise = outcomes[-1]
    if conditions and rng.random() < 0.5:
        pairs, otherwise = [*pairs, (~conditions[0][0], otherwise)], None

    def compute_expected(configuration):
        return rows[[*(predicate(configuration) for _, predicate in conditions), True].index(True)]

    return bn.Rules("Y", STATES, pairs, otherwise, list(parents)), compute_expected


def create_sentence_cpt(rng, parents):
    if not parents:
        return create_tabulated_cpt(rng, parents)
    sentence, predicate = create_random_sentence(rng, parents)
    cpt = bn.Deterministic("Y", sentence, list(parents), ["off", "on"], true="on")
    return cpt, lambda configuration: np.eye(2)[int(predicate(configuration))]


def create_tabulated_cpt(rng, parents):
    results = {key: STATES[rng.integers(3)] for key in product(*parents.values())}
    definition = [results, list(results.values()), lambda *key: results[key]][rng.integers(3)]
    cpt = bn.Deterministic("Y", definition, list(parents), STATES)

    def compute_expected(configuration):
        return np.eye(3)[STATES.index(results[tuple(configuration.values())])]

    return cpt, compute_expected


CPT_FACTORIES = [
    create_noisy_or,
    create_noisy_and,
    create_noisy_max,
    create_counting_gate,
    create_ordinal_gate,
    create_tree,
    create_rules,
    create_sentence_cpt,
    create_tabulated_cpt,
]


def create_uniform_table(name, states):
    return bn.Table(name, states, np.full(len(states), 1 / len(states)))


def generate_instances(create_cpt, count=60):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        cardinalities = rng.choice([1, 2, 2, 3, 3], seed % 6)
        parents = {
            f"P{index}": rng.permutation(list("abc"))[:cardinality].tolist()
            for index, cardinality in enumerate(cardinalities)
        }
        cpt, compute_expected = create_cpt(rng, parents)
        repr(cpt)
        net = bn.Network([*map(create_uniform_table, parents, parents.values()), cpt])
        yield rng, net, net.cpt("Y"), compute_expected


def assert_lowering_matches_table(cpt, add_factors):
    lowering, parent_count = Lowering(cpt.shape), len(cpt.parents)
    add_factors(lowering, range(parent_count), parent_count)
    np.testing.assert_allclose(
        contract_factors(lowering, parent_count + 1), cpt.to_table(), atol=1e-14
    )
    if not cpt.noisy:
        assert not lowering.noise_variables
        np.testing.assert_allclose(
            contract_factors(lowering, parent_count + 1, np.max), cpt.to_table(), atol=1e-14
        )


@pytest.mark.parametrize("create_cpt", CPT_FACTORIES)
def test_table_and_lowerings_match_the_reference(create_cpt):
    for _, _, cpt, compute_expected in generate_instances(create_cpt):
        configurations = [
            dict(zip(cpt.parents, configuration, strict=True))
            for configuration in product(*cpt.parent_states)
        ]
        expected = np.reshape(list(map(compute_expected, configurations)), cpt.shape)
        np.testing.assert_allclose(cpt.to_table(), expected, atol=1e-14)
        assert_lowering_matches_table(cpt, cpt.decompose)
        assert_lowering_matches_table(cpt, cpt.lower_to_factors)


@pytest.mark.parametrize("create_cpt", CPT_FACTORIES)
def test_queries_match_enumeration(create_cpt):
    for _, net, cpt, _ in generate_instances(create_cpt, 18):
        joint = compute_full_joint(net)
        state = joint.reshape(-1, len(cpt.states)).sum(axis=0).argmax()
        posterior = net.query(evidence={"Y": cpt.states[state]})
        for axis, parent in enumerate(cpt.parents):
            weights = np.einsum(joint[..., state], range(joint.ndim - 1), [axis])
            assert list(posterior[parent].values()) == pytest.approx(weights / weights.sum())


def test_layer_and_path_lowerings_match_the_table():
    for _, _, cpt, _ in generate_instances(create_tree, 150):
        if cpt.decision_graph.root >= 0:
            assert_lowering_matches_table(cpt, cpt.decision_graph.lower_by_layers)
            assert_lowering_matches_table(cpt, cpt.decision_graph.lower_by_paths)


@pytest.mark.parametrize("create_cpt", CPT_FACTORIES)
def test_active_parents_include_every_relevant_parent(create_cpt):
    for rng, _, cpt, _ in generate_instances(create_cpt):
        table = bn.Table("Y", cpt.states, cpt.to_table().round(12), cpt.parents).bind_parents(
            cpt.parent_states
        )
        for _ in range(3):
            context = {
                index: rng.integers(cpt.shape[index])
                for index in sample_subset(rng, range(len(cpt.parents)))
            }
            active = cpt.active_parents(context)
            assert table.active_parents(context) <= active
            assert active.isdisjoint(context)


@pytest.mark.parametrize("create_cpt", CPT_FACTORIES)
def test_cpts_round_trip_through_json_and_pickle(create_cpt):
    for _, net, cpt, _ in generate_instances(create_cpt, 30):
        serialized = json.loads(json.dumps(cpt.arguments()))
        loaded = net.replace(find_cpt_class(cpt.kind).from_arguments(serialized))
        for copy in (loaded, pickle.loads(pickle.dumps(net))):
            assert copy == net
            assert (copy.table("Y") == cpt.to_table()).all()
            assert copy.free_parameters == net.free_parameters
            assert repr(copy.cpt("Y")) == repr(cpt)


@pytest.mark.parametrize("create_cpt", CPT_FACTORIES)
def test_rebinding_matches_states_by_label(create_cpt):
    for _, net, cpt, _ in generate_instances(create_cpt, 18):
        if cpt.parents:
            edited = net.replace(create_uniform_table("P0", net.states("P0")[::-1]))
            np.testing.assert_allclose(edited.table("Y"), cpt.to_table()[::-1], atol=1e-14)
            assert_lowering_matches_table(edited.cpt("Y"), edited.cpt("Y").decompose)


def test_subclass_is_found_by_its_kind():
    class Tabulated(bn.Table):
        kind = "tabulated"

    assert find_cpt_class("tabulated") is Tabulated
    with pytest.raises(bn.InputError, match=r"no kind of CPT 'noisy_xor'.*noisy_or"):
        find_cpt_class("noisy_xor")
