"""Tables of time steps: several sequences in one table, and steps without evidence."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import create_binary_cpt
from polars.testing import assert_frame_equal

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.data import reader

NET = bn.DynamicNetwork(
    [create_binary_cpt("X", 0.4), create_binary_cpt("Y", [0.2, 0.7], "X")],
    [create_binary_cpt("X", [0.1, 0.85], "X[t-1]")],
)
LOG = pl.DataFrame(
    {
        "time": np.arange(30) // 3,
        "machine": ["b", "a", "c"] * 10,
        "Y": np.random.default_rng(0).integers(2, size=30),
    }
)[:-2]


@pytest.fixture
def run_filter(tmp_path):
    bn.save(NET, tmp_path / "net.json")

    def run_command(text, *options):
        (tmp_path / "steps.csv").write_text(text)
        arguments = ["filter", str(tmp_path / "net.json"), str(tmp_path / "steps.csv"), *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run_command


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_each_sequence_has_the_results_of_its_own_table(method, convert):
    run_query = getattr(NET, method)
    results = pl.DataFrame(run_query(convert(LOG.drop("time")), sequence="machine"))
    for machine in "abc":
        is_selected = LOG["machine"] == machine
        assert_frame_equal(results.filter(is_selected), run_query(LOG.filter(is_selected)[["Y"]]))


def test_trajectory_of_several_sequences_is_in_row_order():
    best, log_probability = NET.mpe(LOG.drop("time"), sequence="machine"), 0
    for offset in range(3):
        expected = NET.mpe(LOG[offset::3][["Y"]])
        assert best["X"][offset::3] == expected["X"]
        log_probability += expected.log_probability
    assert best.log_probability == pytest.approx(log_probability)


@pytest.mark.parametrize(
    "table",
    [
        LOG,
        LOG.sort("machine", "time").rename({"time": "Step"}).to_arrow(),
        pl.DataFrame({"timestamp": [datetime(2024, 1, 1)] * 2, "Y": [0, 1]}).to_pandas(),
        pl.DataFrame({"date": ["2024-01-01"] * 2, "Y": [0, 1]}).to_pandas(),
    ],
)
@pytest.mark.filterwarnings("ignore::beliefnet.CasesWarning")
def test_repeated_time_step_requires_the_sequence_option(table):
    functions = NET.filter, NET.smooth, NET.mpe, NET.forecast, NET.tracker().extend
    for function in (*functions, lambda data, **options: bn.fit(NET, data, **options)):
        with pytest.raises(bn.InputError, match=r"repeated.*--sequence"):
            function(table)
        function(table, sequence=False)


@pytest.mark.parametrize(
    "text",
    [
        "day,Y\nMonday,0\nTuesday,1\nMonday,0\n",
        "date,hour,Y\n2024-01-01,0,0\n2024-01-01,12,1\n2024-01-02,0,0\n",
        "time,response_time,Y\n1,5,0\n,5,1\n,5,0\n",
    ],
)
def test_recurring_values_within_one_sequence_are_accepted(run_filter, text):
    assert "Filtered 3 steps." in run_filter(text, "--forecast", "2").stderr


def test_command_continues_each_sequence_across_batches(run_filter, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CELL_COUNT", 1)
    for table in (LOG, LOG.sort("machine", "time")):
        assert "--sequence" in run_filter(table.write_csv()).stderr
    assert run_filter(LOG.write_csv(), "--single-sequence").exit_code == 0
    result = run_filter(LOG.write_csv(), "--sequence", "machine", "--forecast", "1")
    assert "Filtered 28 steps of 3 sequences." in result.stderr
    steps = pl.concat([LOG.drop("time"), pl.DataFrame({"machine": list("bac")})], how="diagonal")
    expected = steps[["machine"]].hstack(NET.filter(steps, sequence="machine"))
    assert_frame_equal(pl.read_csv(result.stdout.encode()).drop("time"), expected)


def test_unused_column_does_not_delete_empty_steps(run_filter, tmp_path):
    rows = ["0,0", ",", "1,1", ","] * 10
    results = []
    for text in ("\n".join(["X,Y", *rows]), "X,Y,note\n" + ",\n".join([*rows, ""])):
        assert "Filtered 40 steps." in run_filter(text).stderr
        results.append(bn.fit(NET, tmp_path / "steps.csv").cpt("X", 1))
    assert results[0] == results[1]
