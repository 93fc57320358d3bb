from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    compute_full_joint,
    compute_marginal,
    compute_weighted_joint,
    create_binary_cpt,
    create_random_network,
    create_structured_network,
)

import beliefnet as bn
from beliefnet.engine import use_backend, use_strategy
from beliefnet.engine.execution import row_chunks
from beliefnet.learning import impute, prepare

STRATEGIES = ["circuit", "enumeration", "general_plan", "evidence_plan"]


@pytest.fixture(params=product(["numpy", "numba"], STRATEGIES), ids="-".join)
def backend_and_strategy(request):
    with use_backend(request.param[0]), use_strategy(request.param[1]):
        yield


def sample_incomplete_frame(net, row_count, missing_fraction, seed=0):
    rng = np.random.default_rng(seed)
    frame = net.sample(row_count, seed=seed).cast(pl.String)
    return pl.DataFrame(
        column.scatter(np.flatnonzero(rng.random(row_count) < missing_fraction), None)
        for column in frame
    )


def get_row_evidence(frame):
    return [
        {name: state for name, state in row.items() if state is not None}
        for row in frame.iter_rows(named=True)
    ]


def compute_log_likelihood(net, frame):
    return sum(np.log(compute_weighted_joint(net, row).sum()) for row in get_row_evidence(frame))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("prior", [0, 3])
def test_complete_weighted_rows_match_direct_counts(seed, prior):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng)
    frame, weights = sample_incomplete_frame(net, 40, 0, seed), rng.integers(3, size=40)
    fitted = bn.fit(net, frame, prior, weights=weights)
    for name in net.variables:
        counts, family = np.zeros(net.table(name).shape), (*net.parents(name), name)
        for row, weight in zip(get_row_evidence(frame), weights, strict=True):
            counts[tuple(net.states(member).index(row[member]) for member in family)] += weight
        unseen = np.flatnonzero(counts.sum(axis=-1) == 0)
        assert fitted.report.unseen.get(name, ()) == tuple(unseen)
        counts += (prior or 1e-100) / counts.size
        expected = counts / counts.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(fitted.table(name), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_one_em_iteration_matches_enumeration(seed, backend_and_strategy):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng, zero_fraction=0)
    complete_frame = sample_incomplete_frame(net, 20, 0, seed)
    frame = complete_frame.with_columns(sample_incomplete_frame(net, 20, 0.4, seed)[:, seed % 4 :])
    fitted = bn.fit(net, frame, 0, warm=True, iterations=1)
    joints = [compute_weighted_joint(net, row) for row in get_row_evidence(frame)]
    for name in net.variables:
        counts = (
            sum(compute_marginal(net, joint, *net.parents(name), name) for joint in joints) + 1e-100
        )
        expected = counts / counts.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(fitted.table(name), expected, atol=1e-10)
    assert fitted.report.log_likelihood == pytest.approx(compute_log_likelihood(fitted, frame))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_structured_cpts_retain_their_type_and_increase_the_likelihood(
    seed, missing_fraction, numba_backend
):
    net = create_structured_network(np.random.default_rng(seed), 9)
    frame = sample_incomplete_frame(net, 60, missing_fraction, seed)
    fitted = bn.fit(net, frame, 0)
    assert list(map(type, fitted.cpts)) == list(map(type, net.cpts))
    for cpt in net.cpts:
        if isinstance(cpt, bn.Gate | bn.Deterministic):
            assert fitted.cpt(cpt.name) == cpt
    assert np.diff(fitted.report.trace).min(initial=0) > -1e-9
    assert fitted.report.log_likelihood == pytest.approx(compute_log_likelihood(fitted, frame))
    assert fitted.report.log_likelihood >= compute_log_likelihood(net, frame)


def test_structured_parameters_are_recovered_from_exact_frequencies(numba_backend):
    def create_network(a, b, c):
        states = ["yes", "maybe", "no"]
        split = bn.Split("A", {"true": [a, 1 - a]}, bn.Split("B", {"yes": "false"}, [b, 1 - b]))
        causes = {"A": {"true": [a / 2, b / 2, 1 - a / 2 - b / 2]}}
        return bn.Network(
            [
                bn.Table("A", ["true", "false"], [0.5, 0.5]),
                bn.Table("B", states, [0.3, 0.3, 0.4]),
                bn.NoisyOr("Or", {"A": a, "B": {"maybe": b}}, c),
                bn.NoisyAnd("And", {"A": b, "B": a}, c),
                bn.NoisyMax("Max", states, causes, [c, c, 1 - 2 * c]),
                bn.Tree("Tree", ["true", "false"], split),
                bn.Rules("Rules", ["true", "false"], {"A and B=no": [a, 1 - a]}, [b, 1 - b]),
            ]
        )

    true_net = create_network(0.7, 0.4, 0.1)
    configurations = list(product(*map(true_net.states, true_net.variables)))
    frame = pl.DataFrame(configurations, true_net.variables, orient="row")
    weights = compute_full_joint(true_net).ravel()
    fitted = bn.fit(create_network(0.5, 0.5, 0), frame, 0, weights=weights, tolerance=1e-14)
    for name in true_net.variables:
        np.testing.assert_allclose(fitted.table(name), true_net.table(name), atol=1e-5)
    # When the prior dominates the data, the estimate equals the network's parameters.
    prior_estimate = bn.fit(
        true_net, frame, 1e9, weights=weights[::-1] * (weights > 0), expert=True
    )
    np.testing.assert_allclose(
        compute_full_joint(prior_estimate), compute_full_joint(true_net), atol=1e-8
    )


def test_incomplete_rows_are_not_dropped():
    rows = [(0, 0)] * 3 + [(0, 1), (1, 0)] + [(1, 1)] * 3 + [(1, None)] * 8
    net = bn.fit({"A": [], "B": ["A"]}, pd.DataFrame(rows, columns=["A", "B"]), prior=0)
    assert net.table("A")[1] == pytest.approx(0.75)
    assert net.table("B")[:, 1] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("restarts", [1, None])
def test_em_breaks_the_symmetry_of_uniform_initial_values(restarts, numba_backend):
    frame = pd.DataFrame(product([0, 1], repeat=3), columns=list("XYZ"))
    frame["n"] = frame.sum(axis=1).map({0: 2188, 1: 252, 2: 108, 3: 732})
    initial_net = bn.Network(
        [create_binary_cpt("H", 0.5), *(create_binary_cpt(name, [0.5, 0.5], "H") for name in "XYZ")]
    )
    net = bn.fit(initial_net, frame, 0, weights="n", restarts=restarts)
    order = net.table("H").argsort()[::-1]
    assert net.table("H")[order] == pytest.approx([0.75, 0.25], abs=1e-3)
    for name in "XYZ":
        assert net.table(name)[order, 1] == pytest.approx([0.1, 0.9], abs=1e-3)
    assert net.report.hidden == ("H",)
    assert net == bn.fit(
        initial_net.graph, frame, 0, weights="n", restarts=restarts, hidden={"H": 2}
    )


def test_restarts_do_not_permute_the_hidden_states_of_the_network(numba_backend):
    true_net = bn.Network(
        [create_binary_cpt("H", 0.3), *(create_binary_cpt(name, [0.2, 0.9], "H") for name in "XYZ")]
    )
    frame = true_net.sample(2000, seed=0).drop("H")
    for seed in range(4):
        assert bn.fit(true_net, frame, seed=seed).table("X")[:, 1] == pytest.approx(
            [0.2, 0.9], abs=0.1
        )


def test_update_does_not_change_unobserved_parameter_rows():
    net = bn.Network(
        [
            create_binary_cpt("Z", 0.5),
            create_binary_cpt("A", 0.5),
            create_binary_cpt("Y", [0.1, 0.2, 0.7, 0.9], "Z", "A"),
        ]
    )
    updated = bn.fit(net, pl.DataFrame({"A": [0], "Y": [0], "Z": [0]}), 36, update=True)
    assert updated.table("Y")[..., 1].ravel().tolist() == [pytest.approx(0.09), 0.2, 0.7, 0.9]


def test_updating_a_saved_network_equals_fitting_once(tmp_path):
    net = create_random_network(np.random.default_rng(1))
    frame = sample_incomplete_frame(net, 100, 0)
    bn.save(bn.fit(net, frame[:30]), tmp_path / "net.json")
    updated = bn.fit(bn.load(tmp_path / "net.json"), frame[30:], update=True)
    np.testing.assert_allclose(compute_full_joint(updated), compute_full_joint(bn.fit(net, frame)))


def test_fixed_and_barren_variables_are_not_fitted():
    net = bn.example("burglary")
    frame = net.sample(50, seed=0).drop("MaryCalls")
    fitted = bn.fit(net, frame, fixed="Earthquake")
    assert set(fitted.report.kept) == {"Earthquake", "MaryCalls"}
    assert all(fitted.cpt(name) == net.cpt(name) for name in fitted.report.kept)
    assert fitted.table("Alarm").min() > 0


@pytest.mark.parametrize("b_state", ["true", None])
def test_zero_probability_row_is_identified_in_the_error(b_state, backend_and_strategy):
    causes = [bn.Table(name, ["true", "false"], [0.5, 0.5]) for name in "AB"]
    net = bn.Network([*causes, bn.Gate("G", "and", ["A", "B"])])
    frame = pl.DataFrame({"A": ["true", "false"], "B": ["true", b_state], "G": ["true", "true"]})
    with pytest.raises(bn.ImpossibleEvidenceError, match=r"Row 2 .*A=false.*G=true"):
        bn.fit(net, frame)


def test_row_probability_below_the_float64_range_does_not_underflow(backend_and_strategy):
    names = [f"C{index}" for index in range(130)]
    children = [
        create_binary_cpt(name, [0.001, 0.002][:: 1 - index % 2 * 2], "H")
        for index, name in enumerate(names)
    ]
    net = bn.Network([create_binary_cpt("H", 0.3), *children])
    fitted = bn.fit(net, pl.DataFrame({name: [1] for name in names}), 0, restarts=1, iterations=1)
    assert fitted.report.trace[0] / np.log(10) == pytest.approx(-370.433050)
    assert fitted.table("H")[1] == pytest.approx(0.3)


def test_result_is_independent_of_the_thread_count(numba_backend, monkeypatch):
    net = create_random_network(np.random.default_rng(3), 10)
    frame = sample_incomplete_frame(net, 500, 0.3)
    monkeypatch.setattr(row_chunks, "_SUM_TASK_SECONDS", 1e-9)
    results = []
    for cpu_count in (1, 3):
        monkeypatch.setattr(row_chunks, "get_cpu_count", lambda cpu_count=cpu_count: cpu_count)
        results.append(bn.fit(net, frame, iterations=3))
    assert results[0] == results[1]


def test_imputation_samples_from_the_joint_posterior(numba_backend):
    net = bn.Network(
        [
            create_binary_cpt("A", 0.2),
            create_binary_cpt("B", [0.1, 0.7], "A"),
            create_binary_cpt("C", [0.3, 0.6], "A"),
        ]
    )
    dataset = prepare(pl.DataFrame({"A": [None, 0], "B": [None, 0], "C": [1, 0]}), like=net)
    imputed = impute(net, dataset, 0, 5000)
    actual = np.zeros((2, 2, 2))
    np.add.at(actual, tuple(imputed.codes), imputed.weights)
    expected = compute_weighted_joint(net, {"C": "1"})
    expected /= expected.sum()
    expected[0, 0, 0] = 1
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": -1}, "prior must be"),
        ({"restarts": 0}, "restarts must be"),
        ({"weights": [1]}, "more rows than"),
        ({"weights": [1, 1, 1]}, "3 weights for 2 rows"),
        ({"weights": [1, -1]}, "row 1 .*finite number >= 0"),
        ({"weights": [0, 0]}, "all zero"),
        ({"fixed": "B"}, "no variable 'B'"),
        ({"ignore": "A"}, "No column matches a variable"),
        ({"hidden": {"A": 2}}, "hidden applies only to a graph"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(bn.InputError, match=message):
        bn.fit(bn.Network([create_binary_cpt("A", 0.5)]), pl.DataFrame({"A": [0, 1]}), **options)


@pytest.mark.parametrize("is_logarithmic", [False, True])
def test_a_general_plan_counts_as_evidence_plans_do(numba_backend, is_logarithmic):
    """Patterns have several rows each, and some CPTs are noisy gates."""
    net = create_structured_network(np.random.default_rng(1), 9)
    frame = sample_incomplete_frame(net, 300, 0.15, 1)
    with use_strategy("evidence_plan"):
        expected = bn.fit(net, frame, iterations=2)
    with use_strategy("general_plan", is_logarithmic):
        actual = bn.fit(net, frame, iterations=2)
    assert actual.report.log_likelihood == pytest.approx(expected.report.log_likelihood)
    for name in net:
        np.testing.assert_allclose(actual.table(name), expected.table(name), atol=1e-10)
