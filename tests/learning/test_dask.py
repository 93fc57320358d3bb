"""Results on a Dask cluster of worker processes must equal local results."""

import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.learning import prepare

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
dd = pytest.importorskip("dask.dataframe", reason="the dask extra is not installed")

NET = bn.example("fire")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = NET.sample(600, seed=0).to_pandas().astype(object)
    return frame.mask(rng.random(frame.shape) < 0.2)


def assert_same_fit(actual, expected):
    for name in expected.variables:
        assert actual.states(name) == expected.states(name)
        np.testing.assert_allclose(actual.table(name), expected.table(name), atol=1e-12)
    assert actual.report.trace == pytest.approx(expected.report.trace)
    assert actual.report.notes == expected.report.notes


def test_states_and_cut_points_are_computed_across_partitions(client, frame):
    frame = frame.dropna().assign(x=lambda rows: np.sin(rows.index), n=lambda rows: rows.index % 3)
    dask_frame, graph = (
        dd.from_pandas(frame.sort_values("x"), 3, sort=False),
        {"Fire": [], "x": "Fire"},
    )
    assert_same_fit(bn.fit(graph, dask_frame, weights="n"), bn.fit(graph, frame, weights="n"))
    assert prepare(dask_frame).states == prepare(frame).states


def test_predict_matches_the_local_result(client, frame):
    expected = NET.predict(frame, "Fire", most_probable=True)
    lazy_result = NET.predict(dd.from_pandas(frame, 3), "Fire", most_probable=True)
    pd.testing.assert_frame_equal(lazy_result.compute(), expected)
    cluster_result = NET.predict(frame, "Fire", most_probable=True, client=client)
    pd.testing.assert_frame_equal(cluster_result, expected)


@pytest.mark.parametrize("partition_count", [1, 4])
def test_decimal_mark_is_inferred_across_partitions(client, partition_count):
    prices = pd.DataFrame({"price": [f"{1 + index % 20}.250" for index in range(79)] + ["1.250,5"]})
    dask_frame = dd.from_pandas(prices, partition_count)
    net = bn.fit({"price": []}, dask_frame, bins=2)
    assert net.states("price") == ("<11000", ">=11000")
    unfitted = bn.Network([bn.Table("price", net.states("price"), [0.5, 0.5])])
    assert unfitted.predict(dask_frame).compute()["price=>=11000"].sum() == 39
    refitted = bn.fit(unfitted, dask_frame)
    assert refitted.details("price").encoding == {"decimal": ","}
    np.testing.assert_allclose(refitted.table("price"), net.table("price"))


def test_fit_command_accepts_a_scheduler_address(client, frame, tmp_path):
    data_path, output_path = tmp_path / "data.csv", tmp_path / "net.json"
    frame.to_csv(data_path, index=False)
    arguments = [
        "fit",
        "fire",
        data_path,
        "-o",
        output_path,
        "--iterations",
        2,
        "--scheduler",
        client.scheduler.address,
    ]
    assert (
        CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    )
    expected = bn.fit(NET, frame, iterations=2)
    np.testing.assert_allclose(bn.load(output_path).table("Alarm"), expected.table("Alarm"))


def test_worker_error_propagates_to_the_caller(client):
    with pytest.raises(bn.InputError, match="no state 'maybe'"):
        bn.fit(NET, dd.from_pandas(pd.DataFrame({"Fire": ["true", "maybe"]}), 2))


@pytest.mark.parametrize("is_partitioned", [True, False])
def test_em_result_is_unaffected_by_a_worker_restart(client, frame, is_partitioned):
    restarted_workers = []

    def restart_worker(fraction):
        if fraction > 0.4 and not restarted_workers:
            keys_by_worker = client.has_what()
            restarted_workers.append(
                max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
            )
            client.restart_workers(restarted_workers)

    data = dd.from_pandas(frame, 4) if is_partitioned else frame
    net = bn.fit(NET, data, iterations=4, client=client, progress=restart_worker)
    assert restarted_workers and restarted_workers[0] not in client.nthreads()
    assert_same_fit(net, bn.fit(NET, frame, iterations=4))


def test_missing_extra_error_gives_the_install_command(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(bn.InputError, match=r"pip install 'beliefnet\[dask\]'"):
        bn.fit(NET, frame, client="an address")
