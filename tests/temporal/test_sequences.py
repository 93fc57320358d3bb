"""Fitting dynamic networks, whose parameters are tied across steps."""

import numpy as np
import polars as pl
import pytest
from helpers import create_binary_cpt

import beliefnet as bn

pytestmark = pytest.mark.usefixtures("numba_backend")


def create_model(*transition, static=()):
    initial = [
        create_binary_cpt("S", 0.4),
        create_binary_cpt("X", [0.3, 0.6], "S"),
        create_binary_cpt("Y", [0.1, 0.8], "X"),
    ]
    return bn.DynamicNetwork(initial, transition, static)


PERSISTENT_TRANSITION = create_binary_cpt("X", [0.1, 0.85], "X[t-1]")


def sample_sequences(net, sequence_count, step_count, seed=0):
    rng, unrolled, codes = np.random.default_rng(seed), net.unroll(step_count), {}
    for cpt in (unrolled.cpts[index] for index in unrolled.graph.topological_order):
        configurations = np.array([codes[parent] for parent in cpt.parents], int).reshape(
            -1, sequence_count
        )
        codes[cpt.name] = (cpt.rows(configurations.T)[:, 0] < rng.random(sequence_count)).astype(
            int
        )
    columns = {
        name: np.concatenate([codes[net.name_at(name, step)] for step in range(step_count)])
        for name in net.variables
    }
    return pl.DataFrame({"id": np.tile(np.arange(sequence_count), step_count), **columns})


def test_complete_sequences_are_counted(tmp_path):
    tables = [
        pl.DataFrame({"S": 0, "X": [0, 0, 1, 1, 1], "Y": 1}),
        pl.DataFrame({"S": 0, "X": [1, 0], "Y": [0, 1]}),
    ]
    net = bn.fit(create_model(PERSISTENT_TRANSITION), tables, prior=0)
    np.testing.assert_allclose(net.cpt("X", 1).to_table(), [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])
    np.testing.assert_allclose(net.cpt("Y", 9).to_table(), [[0, 1], [1 / 4, 3 / 4]])
    assert net.report.unseen == {"P(X | S)": (1,)}
    total = sum(net.filter(table)["log_evidence"][-1] for table in tables)
    assert net.report.log_likelihood == pytest.approx(total)
    labeled_tables = (
        table.with_columns(who=pl.lit(f"p{index}")) for index, table in enumerate(tables)
    )
    pl.concat(labeled_tables, how="vertical_relaxed")[[0, 5, 1, 2, 6, 3, 4]].write_csv(
        tmp_path / "steps.csv"
    )
    assert (
        bn.fit(create_model(PERSISTENT_TRANSITION), tmp_path / "steps.csv", prior=0, sequence="who")
        == net
    )


def test_em_iteration_uses_the_expected_counts_of_the_unrolled_network():
    net = create_model(
        PERSISTENT_TRANSITION,
        create_binary_cpt("X", [0.2, 0.4, 0.7, 0.9], "X[t-1]", "X[t-2]"),
        static="S",
    )
    data = sample_sequences(net, 3, 5).drop("S", "X")
    data[4, "Y"] = None
    fitted = bn.fit(net, data, 0, sequence="id", iterations=1, restarts=1, warm=True)
    unrolled, counts = net.unroll(5), {}
    for table in data.partition_by("id"):
        evidence = {
            f"Y[{step}]": state for step, state in enumerate(table["Y"]) if state is not None
        }
        for name, step in [("S", 0), *((name, step) for name in "XY" for step in range(5))]:
            cpt, unrolled_name = net.cpt(name, step), net.name_at(name, step)
            family = unrolled.joint(
                [*unrolled.parents(unrolled_name), unrolled_name], evidence
            ).array
            counts[cpt] = (name, step, counts.get(cpt, (0, 0, 0))[2] + family)
    assert len(counts) == 5
    for name, step, cells in counts.values():
        np.testing.assert_allclose(
            fitted.cpt(name, step).to_table(), cells / cells.sum(axis=-1, keepdims=True)
        )


def test_hidden_chain_is_recovered_and_the_likelihood_never_decreases():
    data = sample_sequences(create_model(PERSISTENT_TRANSITION), 100, 60).drop("X", "S")
    initial_net = create_model(create_binary_cpt("X", [0.4, 0.6], "X[t-1]"))
    net = bn.fit(initial_net, data, 0, sequence="id", restarts=2, fixed="S")
    np.testing.assert_allclose(
        net.cpt("X", 1).to_table(),
        PERSISTENT_TRANSITION.bind_parents((("0", "1"),)).to_table(),
        atol=0.05,
    )
    assert np.diff(net.report.trace).min() > -1e-9
    assert (net.report.hidden, net.report.kept) == (("S", "X"), ("S",))


def test_noisy_gate_keeps_its_cpt_type():
    def create_gate_network(strength, leak):
        initial = [bn.Table(name, ["true", "false"], [0.5, 0.5]) for name in "AB"]
        return bn.DynamicNetwork(
            initial, bn.NoisyOr("B", {"A[t-1]": strength, "B[t-1]": 0.3}, leak)
        )

    data = sample_sequences(create_gate_network(0.7, 0.1), 100, 50).with_columns(
        pl.col("A", "B") == 0
    )
    gate = bn.fit(create_gate_network(0.2, 0.4), data, sequence="id").cpt("B", 1)
    assert gate.kind == "noisy_or"
    np.testing.assert_allclose(
        gate.to_table(), create_gate_network(0.7, 0.1).cpt("B", 1).to_table(), atol=0.04
    )


def test_invalid_sequences_are_rejected():
    data = pl.DataFrame({"id": [1, 1, 2, 2], "S": [0, 0, 0, 1], "X": [0, 0, 0, 1], "Y": 0})
    with pytest.raises(bn.InputError, match=r"S is static.* of sequence 2"):
        bn.fit(create_model(PERSISTENT_TRANSITION, static="S"), data, sequence="id")
    with pytest.raises(bn.InputError, match=r"row 1 .*sequence identifier is missing"):
        bn.fit(
            create_model(PERSISTENT_TRANSITION),
            data.with_columns(id=pl.Series([1, None, 2, 2])),
            sequence="id",
        )
    for table in (data, data.drop("S")):
        with pytest.raises(bn.ImpossibleEvidenceError, match="step 1 of sequence 2"):
            bn.fit(
                create_model(create_binary_cpt("X", [0, 1], "X[t-1]")),
                table,
                sequence="id",
                fixed="X",
            )
