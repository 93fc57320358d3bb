"""The public interface of ``bn.learn`` and of the ``learn`` command."""

import os
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import psutil
import pytest
from click.testing import CliRunner
from helpers import SHARED_DIRECTORY, create_binary_cpt, requires_shared_data

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.learning.structure import compare, score_graph
from beliefnet.learning.structure.report import METHOD_TITLES

pytestmark = pytest.mark.usefixtures("numba_backend")

CHAIN = bn.Network(
    [
        create_binary_cpt("A", 0.4),
        create_binary_cpt("B", [0.1, 0.8], "A"),
        create_binary_cpt("C", [0.2, 0.9], "B"),
    ]
)


@pytest.fixture(scope="module")
def frame():
    return CHAIN.sample(2000, seed=0)


def add_missing_values(frame, fraction=0.3):
    rng = np.random.default_rng(0)
    return frame.select(
        pl.when(pl.Series(rng.random(len(frame)) > fraction)).then(name) for name in frame.columns
    )


@pytest.mark.parametrize("method", METHOD_TITLES)
def test_rows_with_missing_values_are_not_dropped(frame, method):
    incomplete_frame = add_missing_values(frame).filter(pl.any_horizontal(pl.all().is_null()))
    net = bn.learn(incomplete_frame, method=method, target="B")
    assert net.report.fit.rows == len(incomplete_frame) and net.report.rounds
    assert not compare(net, CHAIN).missing
    assert net.probability({"C": 1}, {"B": 1}) == pytest.approx(0.9, abs=0.05)
    assert net.report.score == pytest.approx(score_graph(net, incomplete_frame), abs=0.01)


def test_weights_are_equivalent_to_repeated_rows(frame):
    aggregated = frame.group_by(frame.columns, maintain_order=True).len()
    weighted, unweighted = bn.learn(aggregated, weights="len"), bn.learn(frame)
    assert (weighted.graph, weighted.report.score) == (unweighted.graph, unweighted.report.score)
    assert compare(bn.learn(aggregated, weights="len", bootstrap=5), CHAIN).shd == 0


def test_constraints_orient_reversible_arcs(frame):
    assert len(bn.learn(frame).report.reversible) == 2
    for constraints in (
        {"tiers": ["A", "B"]},
        {"required": [("A", "B")]},
        {"forbidden": [("B", "A")]},
    ):
        net = bn.learn(frame, **constraints)
        assert net.graph == CHAIN.graph and not net.report.reversible


def test_an_optimal_start_graph_is_returned_unchanged(frame):
    start = bn.DAG({"A": "B", "B": "C", "C": []})
    assert bn.learn(frame, start=start).graph == start


@pytest.mark.parametrize("label", ["B", "2"])
def test_interventions_orient_arcs_and_are_excluded_from_the_cpts(frame, label):
    experiment = CHAIN.do({"B": 1}).sample(2000, seed=1).with_columns(set=pl.lit(label))
    rows = pl.concat([frame.with_columns(set=None), experiment], how="vertical_relaxed")
    net = bn.learn(rows, interventions="set")
    assert net.graph == CHAIN.graph and not net.report.reversible
    np.testing.assert_allclose(net.table("B"), CHAIN.table("B"), atol=0.04)
    assert "B in 2,000 rows" in str(net.report)
    assert score_graph(net, rows, interventions="set") == net.report.score


def test_an_intervened_value_is_not_evidence_about_a_missing_cause(frame):
    experiment = CHAIN.do({"B": 1}).sample(8000, seed=1).with_columns(A=None, set=pl.lit("B"))
    rows = pl.concat(
        [frame.with_columns(set=None), experiment.cast({"A": frame["A"].dtype})],
        how="vertical_relaxed",
    )
    net = bn.learn(rows, interventions="set")
    assert net.graph == CHAIN.graph and net.report.fit.kept == ()
    for name in "AB":
        np.testing.assert_allclose(net.table(name), bn.fit(CHAIN, frame).table(name), atol=1e-3)


def test_an_intervention_index_is_rejected_if_an_earlier_column_is_skipped(frame):
    rows = frame.with_columns(set=pl.int_range(pl.len()) % 2 * 2).with_row_index("id")
    with pytest.raises(
        bn.InputError, match="2 in the column set is ambiguous, because the column id"
    ):
        bn.learn(rows, interventions="set")
    assert "B in" in str(
        bn.learn(rows.select("A", "B", "C", "set", "id"), interventions="set").report
    )


def test_the_cpts_and_the_fit_report_match_fit(frame):
    rows = frame.head(5).with_columns(weight=pl.int_range(5) / 2)
    options = {"weights": "weight", "prior": 3}
    net = bn.learn(rows, keep=CHAIN.variables, required=[("A", "C"), ("B", "C")], **options)
    fitted = bn.fit(net.graph, rows, **options)
    assert net.report.fit == fitted.report and fitted.report.unseen
    assert net == fitted and net.details("C") == fitted.details("C")


def test_a_parent_configuration_with_only_missing_children_is_reported_unseen():
    rows = pl.DataFrame({"A": ["x", "x", "x", "y"], "B": ["p", "p", "q", None]})
    assert bn.fit({"A": [], "B": ["A"]}, rows).report.unseen == {"B": (1,)}


def test_an_unknown_keyword_is_rejected_with_a_suggestion(frame):
    with pytest.raises(bn.InputError, match=r"learn has no option 'max_parent'.* max_parents"):
        bn.learn(frame, max_parent=2)
    with pytest.raises(bn.InputError, match=r"fit has no option 'weight'.* weights"):
        bn.fit(CHAIN, frame, weight="A")


def test_bootstrap_averaging_does_not_orient_reversible_arcs(frame):
    net = bn.learn(frame, bootstrap=10)
    assert compare(net, CHAIN).shd == 0
    assert list(net.report.strengths.values())[:2] == [(1, 0.5), (1, 0.5)]
    assert bn.learn(frame, bootstrap=5, tiers=["A", "B"], max_parents=1).graph == CHAIN.graph


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("A", "B")], "forbidden": [("A", "B")]}, "A -> B is also forbidden"),
        ({"required": [("A", "B")], "tiers": ["B", "A"]}, "from tier 2 back to tier 1"),
        ({"required": [("A", "B"), ("B", "A")]}, "are inconsistent.* -> A"),
        ({"required": [("A", "C"), ("B", "C")], "max_parents": 1}, r"2 required parents \(A, B\)"),
        ({"start": CHAIN, "forbidden": [("B", "C")]}, "starting arc B -> C"),
        ({"start": CHAIN, "required": [("C", "A")]}, "required and starting arcs are inconsistent"),
        ({"tiers": [["A", "B"], "B"]}, "B is in both tier 1 and tier 2"),
        ({"required": ("A", "B")}, "list of .parent, child. pairs"),
        ({"forbidden": [("A", "Z")]}, "no variable 'Z'"),
        ({"method": "tabo"}, "Did you mean tabu"),
        ({"method": "tan"}, "requires target"),
        ({"method": "chow-liu", "max_parents": 2}, "does not support max_parents"),
        ({"score": "bdeu", "prior": 0}, "prior must be > 0"),
        ({"alpha": 2}, "alpha must"),
        ({"interventions": {"A": [True]}}, "2,000 Booleans"),
    ],
)
def test_invalid_options_are_rejected(frame, options, message):
    with pytest.raises(bn.InputError, match=message):
        bn.learn(frame, **options)


def test_exact_search_rejects_too_many_variables():
    wide_frame = pl.DataFrame(np.random.default_rng(0).integers(2, size=(50, 30)))
    with pytest.raises(bn.TooLargeError, match="at most 22 variables"):
        bn.learn(wide_frame, method="exact")


@pytest.mark.parametrize("method", METHOD_TITLES)
def test_a_single_column_is_accepted(frame, method):
    assert bn.learn(frame[:, :1], method=method, target="A").variables == ("A",)


def test_the_graph_does_not_depend_on_the_hash_seed(frame, tmp_path):
    frame.write_csv(tmp_path / "data.csv")
    command = [sys.executable, "-m", "beliefnet", "learn", "data.csv", "-o", "net.json"]
    outputs = {
        subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        + (tmp_path / "net.json").read_bytes()
        for seed in "0123"
    }
    assert len(outputs) == 1 and b"cannot orient 2 of the arcs" in outputs.pop()


def test_the_command_reports_how_each_column_was_interpreted(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    size = frame["A"].cast(pl.String).cast(float) + np.random.default_rng(0).random(len(frame))
    add_missing_values(frame, 0.05).with_row_index("id").with_columns(size=size).write_csv(
        "data.csv"
    )
    result = CliRunner().invoke(main, "learn data.csv -o net.json --tier A,size --require B C")
    assert "id: left out" in result.output and "size: cut at" in result.output
    assert bn.load("net.json").probability({"A": 1}, {"size": 1.9}) > 0.95
    assert CliRunner().invoke(main, "learn data.csv -o data.csv").exit_code == 1


def test_a_cluster_returns_the_same_network_despite_a_worker_failure(frame):
    distributed = pytest.importorskip("distributed")
    dask_dataframe = pytest.importorskip("dask.dataframe")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        dask_frame = dask_dataframe.from_pandas(frame.to_pandas(), npartitions=3)
        assert bn.learn(dask_frame, client=client).graph == bn.learn(frame).graph
        averaged = bn.learn(frame, bootstrap=6, client=client)
        assert averaged.report.strengths == bn.learn(frame, bootstrap=6).report.strengths
        worker_processes = [psutil.Process(cluster.workers[0].pid)]

        def kill_worker(fraction):
            if worker_processes:
                worker_processes.pop().kill()

        incomplete_frame = add_missing_values(frame)
        actual = bn.learn(incomplete_frame, client=client, progress=kill_worker)
        expected = bn.learn(incomplete_frame)
        assert actual.graph == expected.graph and not worker_processes
        assert actual.report.score == pytest.approx(expected.report.score)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is absent")
def test_scores_match_bnlearn(frame, tmp_path):
    frame.write_csv(tmp_path / "data.csv")
    script = """if (requireNamespace("bnlearn", quietly = TRUE)) {
        d <- read.csv("data.csv", colClasses = "factor")
        g <- bnlearn::model2network("[A][B|A][C|A:B]")
        for (s in c("bic", "aic", "bde", "k2")) cat(sprintf("%.6f ", bnlearn::score(g, d, s))) }"""
    if not (expected := subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path).split()):
        pytest.skip("bnlearn is absent")
    graph = {"A": [], "B": "A", "C": ["A", "B"]}
    actual = [score_graph(graph, frame, score) for score in ("bic", "aic", "bdeu", "k2")]
    assert actual == pytest.approx(list(map(float, expected)), abs=1e-4)


@requires_shared_data
def test_the_default_search_scores_at_least_the_true_graph_of_alarm():
    true_net = bn.load(SHARED_DIRECTORY / "networks/alarm.bif.gz")
    data = bn.learning.prepare(true_net.sample(20_000, seed=0))
    assert bn.learn(data).report.score >= score_graph(true_net.graph, data)


def create_star_network():
    children = [bn.Table(name, [0, 1], [[0.9, 0.1], [0.2, 0.8]], "H") for name in "XYZ"]
    return bn.Network([*children[:2], bn.Table("H", [0, 1], [0.4, 0.6]), children[2]])


def test_dependence_is_detected_when_most_values_are_missing():
    rows = create_star_network().sample(5000, seed=0, blanks=0.8)
    assert bn.learn(rows).report.score >= score_graph(create_star_network(), rows) - 0.01


@pytest.mark.parametrize("method", ["naive-bayes", "chow-liu", "tan"])
def test_bootstrap_averaging_preserves_the_tree_structure(method):
    net = bn.learn(
        create_star_network().sample(2000, seed=0), method=method, target="H", bootstrap=10
    )
    assert net.children("H") == ("X", "Y", "Z")
    assert max(len(net.parents(name)) for name in net) <= 1 + (method == "tan")


def test_normalized_weights_are_rejected():
    with pytest.raises(bn.InputError, match="they sum to 1"):
        bn.learn(create_star_network().sample(100, seed=0), weights=[0.01] * 100)


def test_the_target_is_retained_in_addition_to_the_keep_columns():
    rows = pl.DataFrame({"class_id": list(range(20)) * 5, "x": [0, 1] * 50})
    assert "class_id" in bn.learn(rows, method="tan", target="class_id", keep=["x"])
