import json
import math

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import SHARED_DIRECTORY, create_binary_cpt, requires_shared_data

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.learning import cross_validate, evaluate

NET = bn.Network([create_binary_cpt("A", 0.2), create_binary_cpt("B", [0.1, 0.7], "A")])


def test_metrics_match_closed_form_values():
    frame = pl.DataFrame({"A": [1, 0, 0, None], "B": [1, 1, None, 1], "n": [2, 1, 1, 1]})
    result = evaluate(NET, frame, "a", weights="n")
    assert result.log_likelihood == pytest.approx(math.log(0.14**2 * 0.08 * 0.8 * 0.22))
    metrics, p = result["A"], 7 / 11
    assert (metrics.cases, metrics.accuracy, metrics.baseline) == (4, 0.75, 0.5)
    assert metrics.confusion.tolist() == [[1, 1], [0, 2]]
    assert metrics.log_loss == pytest.approx(-math.log(p * p * (1 - p) * 0.8) / 4)
    assert metrics.brier == pytest.approx((4 * (1 - p) ** 2 + 2 * p**2 + 0.08) / 8)
    assert metrics.calibration_error == pytest.approx((abs(3 * p - 2) + 0.2) / 4)


def test_zero_probability_rows_are_counted_and_misclassified():
    net = NET.add(create_binary_cpt("C", 0.0))
    result = evaluate(net, pl.DataFrame({"A": [0, 0], "C": [0, 1]}), "A")
    assert (result.impossible, result.log_likelihood, result["A"].accuracy) == (1, -math.inf, 0.5)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["per_row"] is None


def test_leave_one_out_excludes_the_test_row_from_training():
    frame = NET.sample(12, seed=1)
    expected = sum(
        evaluate(bn.fit(NET, frame.filter(np.arange(12) != row)), frame[row]).log_likelihood
        for row in range(12)
    )
    assert cross_validate(NET, frame, "A", folds=12).log_likelihood == pytest.approx(expected)
    assert repr(cross_validate(NET, frame, folds=3)) == repr(
        cross_validate(NET, frame[::-1], folds=3)
    )


@requires_shared_data
def test_naive_bayes_accuracy_on_house_votes(numba_backend):
    def fit_naive_bayes(dataset):
        return bn.fit(
            {name: [] if name == "Class" else "Class" for name in dataset.variables}, dataset
        )

    result = cross_validate(
        fit_naive_bayes, SHARED_DIRECTORY / "data/house-votes-84.data", "Class", folds=3
    )
    assert result.rows == 435 and 0.88 < result["Class"].accuracy < 0.93


def test_fit_and_evaluate_commands_match_the_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = bn.example("fire").sample(200, seed=0)
    frame.write_csv("data.csv")

    def run_command(command_line):
        return CliRunner().invoke(main, command_line.split(), catch_exceptions=False)

    assert "200 rows by counting" in run_command("fit fire data.csv -o net.json --prior 2").stdout
    fitted = bn.load("net.json")
    assert fitted == bn.fit(bn.example("fire"), frame, 2)
    output = json.loads(run_command("evaluate net.json data.csv -t fire --json").stdout)
    assert output == evaluate(fitted, frame, "Fire").to_dict()
    assert "held out in 2 folds" in run_command("evaluate fire data.csv --folds 2").stdout
    assert run_command("fit fire data.csv -o data.csv").exit_code == 1


def test_brier_score_follows_scikit_learn():
    frame = pl.DataFrame({"A": [0, 1]})
    for probabilities, expected in (([0.2, 0.8], 0.34), ([0.2, 0.5, 0.3], 0.68)):
        net = bn.Network([bn.Table("A", range(len(probabilities)), probabilities)])
        assert evaluate(net, frame, "A")["A"].brier == pytest.approx(expected)


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        (
            "a.dne",
            "bnet n { node A { kind = NATURE; discrete = TRUE; states = (a, b); parents = ();"
            " probs = (0.9, 0.1); numcases = 100; }; };",
        ),
        (
            "a.net",
            'net {} node A { states = ("a" "b"); }'
            " potential (A) { data = (0.9 0.1); experience = (100); }",
        ),
    ],
)
def test_update_adds_to_the_sample_sizes_of_other_tools(file_name, text, tmp_path):
    (tmp_path / file_name).write_text(text)
    net = bn.fit(bn.load(tmp_path / file_name), pl.DataFrame({"A": ["b", "b"]}), update=True)
    assert net.table("A") == pytest.approx([90 / 102, 12 / 102])
    assert net.details("A").experience == pytest.approx([102])


def test_update_rejects_sample_sizes_that_do_not_match_the_rows():
    net = bn.Network(NET.cpts, details={"B": bn.Details(experience=(100,))})
    with pytest.raises(bn.InputError, match=r"2 experience counts for B.*expert"):
        bn.fit(net, NET.sample(3, seed=0), update=True)


def test_the_evaluate_command_escapes_its_notes(tmp_path):
    path = tmp_path / "data.parquet"
    pl.DataFrame({"a\x1b": np.arange(20) / 7, "b": [0, 1] * 10}).write_parquet(path)
    result = CliRunner().invoke(
        main, ["evaluate", str(path), "--folds=2", "-t", "a\x1b"], color=True
    )
    assert "the same cut points" in result.stderr and "\x1b" not in result.output
