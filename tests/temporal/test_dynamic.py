"""Compares dynamic inference with the unrolled network, and tests numerical edge cases."""

import itertools
import math
import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import (
    create_binary_cpt,
    create_random_evidence,
    create_random_rows,
    create_structured_network,
)

import beliefnet as bn
from beliefnet.engine import use_strategy
from beliefnet.model.renaming import rename_cpt


def create_random_dynamic_network(rng, zero_fraction=0.2):
    """Create a network with one static variable and three others, with lags of up to three."""
    sizes = dict(zip("SABC", rng.integers(1, 4, 4).tolist(), strict=True))

    def create_table(name, lagged_parents=()):
        parents = [parent for parent in "SABC"[: "SABC".index(name)] if rng.random() < 0.5] + list(
            lagged_parents
        )
        rows = create_random_rows(
            rng, [sizes[member[0]] for member in (*parents, name)], zero_fraction
        )
        return bn.Table(name, range(sizes[name]), rows, parents)

    transition = []
    for name, lag in itertools.product("ABC", (1, 2, 3)):
        if rng.random() < 0.7 / lag**2:
            lagged_parents = dict.fromkeys(
                f"{rng.choice(list('ABC'))}[t-{offset}]" for offset in (1, lag)
            )
            transition.append(create_table(name, lagged_parents))
    return bn.DynamicNetwork(map(create_table, "SABC"), transition, static="S")


def create_structured_dynamic_network(rng):
    """Create a network with every CPT type, in which V0 and V1 are parents at lag 1."""
    initial, later = create_structured_network(rng, 9), create_structured_network(rng, 9)
    names = {name: name for name in later}
    lagged_names = names | {"V0": "V0[t-1]", "V1": "V1[t-1]"}
    transition = [rename_cpt(cpt, lagged_names.get) for cpt in later.cpts[2:]]
    return bn.DynamicNetwork(initial, [*transition, bn.NoisyOr("V0", {"V8[t-1]": 0.7}, 0.1)])


def unroll_evidence(net, steps):
    return [
        {net.name_at(name, step): value}
        for step, evidence in enumerate(steps)
        for name, value in evidence.items()
    ]


def assert_step_matches(net, step, posterior, expected):
    assert posterior.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    for name in posterior:
        expected_values = expected[net.name_at(name, step)].array
        np.testing.assert_allclose(posterior[name].array, expected_values, atol=1e-11)


def assert_matches_unrolled(net, steps):
    unrolled, tracker = net.unroll(len(steps)), net.tracker()
    for step, evidence in enumerate(steps):
        try:
            expected = unrolled.query(evidence=unroll_evidence(net, steps[: step + 1]))
        except bn.ImpossibleEvidenceError:
            with pytest.raises(bn.ImpossibleEvidenceError, match=f"at step {step}"):
                tracker.update(evidence)
            for run_query in (net.smooth, net.mpe):
                with pytest.raises(bn.ImpossibleEvidenceError):
                    run_query(steps)
            steps = [*steps[:step], {}, *steps[step + 1 :]]
            expected = unrolled.query(evidence=unroll_evidence(net, steps[: step + 1]))
        assert_step_matches(net, step, tracker.update(steps[step]), expected)
    evidence = unroll_evidence(net, steps)
    for step, posterior in enumerate(net.smooth(steps)):
        assert_step_matches(net, step, posterior, expected)
    extended_posterior = net.unroll(len(steps) + 2).query(evidence=evidence)
    for step, posterior in enumerate(tracker.forecast(2), len(steps)):
        assert_step_matches(net, step, posterior, extended_posterior)
    best = net.mpe(steps)
    assert best.log_probability == pytest.approx(unrolled.mpe(evidence).log_probability)
    rows = [{name: best[name][step] for name in net.variables} for step in range(len(steps))]
    log_probability = unrolled.query([], evidence + unroll_evidence(net, rows)).log_evidence
    assert log_probability == pytest.approx(best.log_probability)


@pytest.fixture(params=["circuit", "evidence_plan"])
def strategy(request, numba_backend):
    with use_strategy(request.param):
        yield


@pytest.fixture
def umbrella():
    return bn.DynamicNetwork(
        [create_binary_cpt("Rain", 0.5), create_binary_cpt("Umbrella", [0.2, 0.9], "Rain")],
        [create_binary_cpt("Rain", [0.3, 0.7], "Rain[t-1]")],
    )


@pytest.mark.parametrize("seed", range(25))
def test_results_match_the_unrolled_network(seed, strategy):
    rng = np.random.default_rng(seed)
    net = create_random_dynamic_network(rng)
    steps = [create_random_evidence(rng, net.initial, 0.25) for _ in range(6)]
    steps[2]["B"] = bn.Likelihood({state: rng.random() * 3 for state in net.states("B")})
    steps[3]["C"] = set(net.states("C")[:2])
    assert_matches_unrolled(net, steps)


@pytest.mark.parametrize("seed", range(6))
def test_every_cpt_type_matches_the_unrolled_network(seed, strategy):
    rng = np.random.default_rng(seed)
    net = create_structured_dynamic_network(rng)
    assert [cpt.kind for cpt in net.unroll(2).cpts] == [
        net.cpt(name, step).kind for step in range(2) for name in net.variables
    ]
    assert_matches_unrolled(net, [create_random_evidence(rng, net.initial, 0.15) for _ in range(4)])


def test_interpreted_backend_matches_the_unrolled_network(umbrella, numpy_backend):
    assert_matches_unrolled(umbrella, [{"Umbrella": "1"}, {}, {"Umbrella": "0"}])
    assert_matches_unrolled(bn.DynamicNetwork(umbrella.initial), [{"Umbrella": "1"}, {}])


def test_evidence_propagates_to_the_next_slice(strategy):
    net = bn.DynamicNetwork(
        [create_binary_cpt("A", 0.3), create_binary_cpt("B", [0.2, 0.9], "A")],
        create_binary_cpt("A", [0.1, 0.8], "B[t-1]"),
    )
    assert net.forecast([{"A": 1}], "B")[0]["B"]["1"] == pytest.approx(0.711)
    assert net.unroll(2).query("B[1]", {"A[0]": 1})["B[1]"]["1"] == pytest.approx(0.711)


def test_sentences_and_jeffrey_findings_match_the_unrolled_network(umbrella, strategy):
    steps = [{"Umbrella": 1}, "Rain=1 or umbrella=0", {"Umbrella": 0}]
    evidence = [{"Umbrella[0]": 1}, "Rain[1]=1 or Umbrella[1]=0", {"Umbrella[2]": 0}]
    jeffrey = bn.Jeffrey({"0": 0.25, "1": 0.75})
    for last, unrolled_last in ((None, None), ({"Umbrella": jeffrey}, {"Umbrella[3]": jeffrey})):
        expected = umbrella.unroll(4).query(evidence=[*evidence, unrolled_last])
        assert_step_matches(umbrella, 3, umbrella.filter([*steps, last])[3], expected)
        assert_step_matches(umbrella, 0, umbrella.smooth([*steps, last])[0], expected)
        best = umbrella.unroll(4).mpe([*evidence, unrolled_last])
        assert umbrella.mpe([*steps, last]).log_probability == pytest.approx(best.log_probability)


def test_state_recovers_from_a_probability_below_the_range_of_doubles(strategy):
    net = bn.DynamicNetwork(
        [create_binary_cpt("H", 0.3), create_binary_cpt("X", [0.1, 0.9], "H")], static="H"
    )
    frame = pl.DataFrame({"X": [1] * 500 + [0] * 500})
    last = net.filter(frame, "H").row(-1, named=True)
    assert last["H=1"] == pytest.approx(0.3, abs=1e-8)
    assert last["log_evidence"] == pytest.approx(500 * math.log(0.09))
    np.testing.assert_allclose(net.smooth(frame, "H")["H=1"], 0.3, atol=1e-8)
    assert set(net.mpe(frame)["H"]) == {"0"}


def test_no_underflow_within_a_step(strategy):
    sensors = [create_binary_cpt(f"X{index}", [0.001, 0.999], "H") for index in range(150)]
    net = bn.DynamicNetwork([create_binary_cpt("H", 0.3), *sensors], static="H")
    steps = [{cpt.name: state for cpt in sensors} for state in "10"]
    assert net.filter(steps, "H")[1]["H"]["1"] == pytest.approx(0.3)


@pytest.mark.parametrize("frame_type", ["polars", "pandas", "arrow"])
def test_result_frame_has_the_input_type(umbrella, frame_type, strategy):
    frame = pl.DataFrame({"Umbrella": ["1", None, "0", "1"]})
    steps = [{"Umbrella": cell} if cell else None for cell in frame["Umbrella"]]
    frame = {"polars": frame, "pandas": frame.to_pandas(), "arrow": frame.to_arrow()}[frame_type]
    for run_query in (umbrella.filter, umbrella.smooth):
        actual, expected = run_query(frame, "Rain"), run_query(steps, "Rain")
        assert type(actual) is type(frame)
        np.testing.assert_allclose(actual["Rain=1"], [step["Rain"]["1"] for step in expected])
        np.testing.assert_allclose(actual["log_evidence"], [step.log_evidence for step in expected])
        assert len(run_query(frame[:0])) == 0
    assert umbrella.mpe(frame) == umbrella.mpe(steps)


def test_impossible_evidence_error_names_the_step(numba_backend):
    net = bn.DynamicNetwork(
        [create_binary_cpt("Dead", 0.1), create_binary_cpt("Noise", 0.5)],
        create_binary_cpt("Dead", [0.1, 1], "Dead[t-1]"),
    )
    frame = pl.DataFrame({"Dead": [0, 1, None, 0], "Noise": 1})
    for run_query in (net.filter, net.smooth, net.mpe):
        with pytest.raises(bn.ImpossibleEvidenceError, match=r"at step 3 \(row 3") as error_info:
            run_query(frame)
        assert error_info.value.conflict == {"Dead": "0"}
    with pytest.raises(
        bn.BeliefNetError, match="No particle is consistent with the evidence at step 3"
    ):
        net.filter(frame, method="particles", seed=0)


def test_iterator_is_filtered_lazily_in_constant_memory(umbrella, numba_backend):
    stream = umbrella.filter(itertools.cycle([{"Umbrella": "1"}, {"Umbrella": "0"}]))
    next(itertools.islice(stream, 100, None))
    tracemalloc.start()
    next(itertools.islice(stream, 2000, None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_filtering_is_accurate_after_a_million_steps(umbrella, numba_backend):
    frame = pl.DataFrame({"Umbrella": np.arange(10**6) % 2})
    actual, short = umbrella.filter(frame, "Rain"), umbrella.filter(frame[:100], "Rain")
    assert actual["Rain=1"][-1] == pytest.approx(short["Rain=1"][-1], abs=1e-12)
    period = short["log_evidence"][-1] - short["log_evidence"][-3]
    assert actual["log_evidence"][-1] == pytest.approx(short["log_evidence"][-1] + period * 499_950)


def create_coupled_chains(count):
    return bn.DynamicNetwork(
        [create_binary_cpt(f"X{index}", 0.5) for index in range(count)],
        [
            create_binary_cpt(f"X{index}", [0.1, 0.8], f"X{(index + 1) % count}[t-1]")
            for index in range(count)
        ],
    )


def test_large_interface_needs_observations_or_particles(numba_backend):
    net = create_coupled_chains(80)
    with pytest.raises(bn.TooLargeError, match=r'At step 0.*method="approximate"'):
        net.filter([{"X1": 1}])
    evidence = dict.fromkeys(net.variables[1:], 1)
    assert net.filter([evidence, evidence])[1]["X0"]["1"] == pytest.approx(0.8)
    actual = net.forecast([{"X1": 1}], "X0", method="approximate", seed=0)[0]
    assert actual["X0"]["1"] == pytest.approx(0.8, abs=0.02)
    assert not actual.exact
    assert "effective sample size 10,000" in repr(actual)
    assert create_coupled_chains(3).tracker(method="approximate").update().exact


@pytest.mark.parametrize("seed", range(4))
def test_particles_agree_with_the_exact_filter(seed, numba_backend):
    rng = np.random.default_rng(seed)
    net = create_random_dynamic_network(rng, zero_fraction=0)
    steps = [create_random_evidence(rng, net.initial) for _ in range(8)]
    steps = [{name: state for name, state in step.items() if name != "S"} for step in steps]
    steps += [
        "A=0 or B=0",
        {"C": bn.Likelihood({state: 2 + int(state) for state in net.states("C")})},
    ]
    actual = net.filter(steps, method="particles", seed=seed)
    for estimate, exact in zip(actual, net.filter(steps), strict=True):
        assert estimate.log_evidence == pytest.approx(exact.log_evidence, abs=0.1)
        for name in exact:
            np.testing.assert_allclose(estimate[name].array, exact[name].array, atol=0.04)
    assert net.filter(steps, method="particles", seed=seed)[-1].to_dict() == actual[-1].to_dict()


def test_network_is_picklable_comparable_and_immutable(umbrella):
    assert pickle.loads(pickle.dumps(umbrella)) == umbrella != bn.DynamicNetwork(umbrella.initial)
    with pytest.raises(AttributeError):
        umbrella.static = ()


@pytest.mark.parametrize(
    ("transition", "static", "message"),
    [
        (create_binary_cpt("A", [0.1, 0.2], "A[t - 1]"), (), r"written as in A\[t-1\]"),
        (create_binary_cpt("A", [0.1, 0.2], "A[t-5000]"), (), "lag of A"),
        (create_binary_cpt("A", [0.1, 0.2], "B"), (), "cycle"),
        (create_binary_cpt("C", 0.1), (), "has only A, B"),
        (bn.Table("A", [1, 0], [0.5, 0.5]), (), "states 0, 1 at step 0"),
        ([create_binary_cpt("A", 0.1), create_binary_cpt("A", 0.2)], (), "More than one CPT of A"),
        ({1: create_binary_cpt("A", [0.1, 0.2], "A[t-2]")}, (), "from 2 to"),
        (create_binary_cpt("A", 0.1), "A", "A is static"),
        ((), "B", "parent A must be static"),
        (["A"], (), "must contain CPTs"),
    ],
)
def test_invalid_model_is_rejected(transition, static, message):
    with pytest.raises(bn.InputError, match=message):
        bn.DynamicNetwork(
            [create_binary_cpt("A", 0.5), create_binary_cpt("B", [0.1, 0.2], "A")],
            transition,
            static,
        )


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"Rain": 1}, "row for each step"),
        ([{}, {"Rain": 2}], "At step 1: Rain has no state 2"),
        ([{"Rain[t-1]": 1}], "no variable"),
    ],
)
def test_invalid_evidence_is_rejected(umbrella, evidence, message):
    for run_query in (umbrella.filter, umbrella.smooth, umbrella.mpe):
        with pytest.raises(bn.InputError, match=message):
            run_query(evidence)
