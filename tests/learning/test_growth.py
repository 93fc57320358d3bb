"""Bounds on the work and memory of learning, for inputs on which they could grow steeply."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import create_binary_cpt

import beliefnet as bn
from beliefnet.learning import em, prepare
from beliefnet.learning.structure import pc
from beliefnet.learning.structure.gibbs_imputation import impute_by_gibbs_sampling


def create_frame(codes, missing_fraction=0.0):
    is_missing = np.random.default_rng(1).random(np.shape(codes)) < missing_fraction
    labels = np.where(is_missing, None, np.char.add("s", np.array(codes).astype(str)))
    return pl.DataFrame({f"X{index}": column.tolist() for index, column in enumerate(labels)})


def test_tan_memory_is_proportional_to_the_rows():
    codes = np.random.default_rng(0).integers(200, size=(6, 5000))
    codes[4] = codes[5] = codes[5] % 2
    data = prepare(create_frame(codes))
    bn.learn(create_frame(codes[3:] % 2), method="tan", target="X0")  # loads the modules
    tracemalloc.start()
    try:
        net = bn.learn(data, method="tan", target="X0")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100e6
    assert max(net.table(name).size for name in net) <= 32 * len(data)
    assert all("X0" in net.parents(name) for name in net.variables[1:])
    wide_net = bn.learn(create_frame(codes[:4]), method="tan", target="X0")
    assert "The tree lacks 2 arcs" in repr(wide_net.report) and "lacks" not in repr(net.report)


@pytest.mark.parametrize("row_count", [1000, 10_000])
def test_pc_finds_a_star_with_few_conditioning_sets(row_count, monkeypatch):
    rng = np.random.default_rng(0)
    hub = rng.integers(2, size=row_count)
    monkeypatch.setattr(pc, "MAX_CONDITIONING_SETS", 31 * 30)
    net = bn.learn(create_frame([hub, *(hub ^ (rng.random((30, row_count)) < 0.2))]), method="pc")
    assert len({*net.parents("X0"), *net.children("X0")}) == 30


def test_pc_separates_a_pair_by_three_common_parents():
    causes = [create_binary_cpt(name, 0.5) for name in "ABC"]
    probabilities = 0.05 + 0.3 * np.indices((2, 2, 2)).sum(axis=0)
    table = np.stack([probabilities, 1 - probabilities], axis=-1)
    net = bn.Network([*causes, *(bn.Table(name, [0, 1], table, [*"ABC"]) for name in "XY")])
    assert bn.learn(net.sample(5000, seed=0), method="pc", alpha=0.001).graph == net.graph


@pytest.mark.parametrize("is_intervened", [False, True])
def test_gibbs_imputation_matches_the_posterior(is_intervened):
    net = bn.Network(
        [
            create_binary_cpt("A", 0.3),
            create_binary_cpt("B", [0.2, 0.9], "A"),
            create_binary_cpt("C", [0.1, 0.7], "B"),
        ]
    )
    evidence, row_count = {"C": net.states("C")[0]}, 20_000
    frame = pl.DataFrame({"A": [None], "B": [None], **evidence}, dict.fromkeys("ABC", pl.String))
    data = prepare(frame, like=net).select_rows(np.zeros(row_count, int))
    masks = {2: np.ones(row_count, bool)} if is_intervened else {}
    codes = impute_by_gibbs_sampling(net, data, masks, 0).codes
    expected = net.joint(["A", "B"], None if is_intervened else evidence).array.ravel()
    assert np.bincount(2 * codes[0] + codes[1]) / row_count == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("prior", [0, 1])
def test_momentum_shortens_em_on_sparse_counts(prior, monkeypatch, numba_backend):
    frame = create_frame(np.random.default_rng(0).integers(25, size=(3, 300)), 0.2)
    graph = {"X0": [], "X1": ["X0"], "X2": ["X1"]}
    report = bn.fit(graph, frame, prior).report
    monkeypatch.setattr(em, "_UNACCELERATED_ITERATION_COUNT", 10**6)
    plain_report = bn.fit(graph, frame, prior).report
    assert report.converged and report.iterations < 0.7 * plain_report.iterations
    assert report.log_likelihood > plain_report.log_likelihood - 0.05
    assert prior or min(np.diff(report.trace)) >= 0
