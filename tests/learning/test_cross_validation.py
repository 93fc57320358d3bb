import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.learning import cross_validate, evaluate, get_arc_strengths, prepare

SUFFIXES = ["json", "bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai"]
FIRE_ROWS = bn.example("fire").sample(300, seed=0)


def create_noise_frame():
    codes = np.random.default_rng(0).integers(2, size=(61, 40))
    return pl.DataFrame(dict(zip(["y", *(f"x{n}" for n in range(60))], codes, strict=True)))


def create_numeric_frame(row_count=24):
    rng = np.random.default_rng(0)
    size = rng.normal(size=row_count).round(4)
    return pl.DataFrame({"size": size, "y": size + rng.normal(size=row_count) > 0})


def compute_leave_one_out(train_network, frame):
    return sum(
        evaluate(
            train_network(frame.filter(np.arange(len(frame)) != row)), frame[row]
        ).log_likelihood
        for row in range(len(frame))
    )


def test_a_graph_learned_from_noise_does_not_beat_chance(tmp_path, monkeypatch, numba_backend):
    monkeypatch.chdir(tmp_path)
    create_noise_frame().write_csv("data.csv")

    def run_command(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run_command("learn data.csv -o net.json --method hill-climbing --score aic --max-parents 1")
    run_command("fit net.json data.csv -o net.bif")
    command = "evaluate net.bif data.csv --folds 4 --json"
    relearned, fixed = (json.loads(run_command(command + flag)) for flag in ("", " --no-relearn"))
    assert relearned["relearned"] == ["parameters", "graph"]
    assert relearned["per_row"] < 61 * np.log(0.5) < fixed["per_row"]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "tan", "target": "fire", "prior": 5},
        {"method": "pc", "alpha": 0.3, "tiers": ["Report", ["Fire", "Smoke"]]},
        {"method": "tabu", "score": "k2", "max_parents": 1, "required": [("Report", "Fire")]},
        {"method": "hill-climbing", "forbidden": [("fire", "smoke"), ("smoke", "fire")]},
        {"method": "hill-climbing", "start": {"Fire": ["Smoke"], "Smoke": []}},
        {"method": "chow-liu", "bootstrap": 3, "threshold": 0.9, "seed": 4},
    ],
)
def test_each_fold_repeats_the_saved_options(options, tmp_path):
    bn.save(bn.learn(FIRE_ROWS, **options), tmp_path / "net.json")
    actual = cross_validate(bn.load(tmp_path / "net.json"), FIRE_ROWS, folds=2)
    expected = cross_validate(lambda rows: bn.learn(rows, **options), FIRE_ROWS, folds=2)
    assert actual.log_likelihood == expected.log_likelihood


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_keeps_the_record_and_the_strengths(suffix, tmp_path):
    frame = create_numeric_frame(80).rename({"size": "size (m)"})
    net = bn.learn(frame, method="chow-liu", bootstrap=3, prior=0)
    bn.save(net, tmp_path / f"net.{suffix}")
    loaded = bn.load(tmp_path / f"net.{suffix}")
    assert cross_validate(loaded, frame, folds=2).relearned == ("parameters", "graph", "cut points")
    assert get_arc_strengths(bn.fit(loaded, frame)) == net.report.strengths != {}
    assert bn.draw(loaded).svg == bn.draw(net, strengths=net.report.strengths).svg
    assert bn.draw(loaded).svg != bn.draw(net, strengths={}).svg


@pytest.mark.parametrize("is_graph_learned", [False, True])
@pytest.mark.parametrize("has_words", [False, True])
def test_cut_points_come_from_the_training_rows(is_graph_learned, has_words):
    frame = create_numeric_frame()
    if has_words:
        sizes = [*map(str, frame["size"][:19]), "none", "none", "9+", "<-9", None]
        frame = frame.with_columns(size=pl.Series(sizes))

    def train_network(rows):
        if is_graph_learned:
            return bn.learn(rows, method="naive-bayes", target="y", bins={"size": 3})
        return bn.fit({"y": [], "size": ["y"]}, rows, bins={"size": 3})

    expected = compute_leave_one_out(train_network, frame)
    net = bn.fit(train_network(frame), frame, missing_values=["-"])
    assert cross_validate(net, frame, folds=24).log_likelihood == pytest.approx(expected)
    actual = cross_validate(net.graph, frame[::-1], folds=24, bins={"size": 3})
    assert actual.log_likelihood == pytest.approx(expected)
    fixed = cross_validate(net, frame, folds=24, relearn=False)
    assert fixed.log_likelihood != pytest.approx(expected)
    assert "The graph is fixed" in repr(fixed)


def test_cut_points_that_are_not_learned_again_are_reported():
    frame = create_numeric_frame(40)
    net = bn.learn(frame, method="chow-liu")
    for data, target in ((frame, "size"), (prepare(frame), "y"), (net.sample(40, seed=0), "y")):
        result = cross_validate(net, data, target, folds=2)
        assert result.relearned == ("parameters", "graph")
        assert result.notes[-1] == "Every fold uses the same cut points for size."


def test_a_graph_that_cannot_be_learned_again_is_an_error():
    net = bn.learn(FIRE_ROWS, method="naive-bayes", target="Fire")
    masks = {"Smoke": np.arange(300) < 9}
    for model, cause in (
        (net.remove("Smoke"), "edited"),
        (net.do({"Smoke": "true"}), "edited"),
        (
            net.replace(bn.NoisyOr("Smoke", {"Fire": 0.5}, 0.1, states=net.states("Smoke"))),
            "edited",
        ),
        (bn.learn(FIRE_ROWS, method="tabu", interventions=masks), "interventions"),
    ):
        with pytest.raises(bn.InputError, match=f"{cause}.*relearn=False"):
            cross_validate(model, FIRE_ROWS, folds=2)
        assert cross_validate(model, FIRE_ROWS, folds=2, relearn=False).relearned == ("parameters",)
    edited = net.replace(bn.Table("Fire", net.states("Fire"), [0.5, 0.5]))
    assert "graph" in cross_validate(edited, FIRE_ROWS, folds=2).relearned


def test_a_learned_start_and_fitted_hidden_variables_do_not_reach_the_folds():
    start = bn.learn(FIRE_ROWS, method="chow-liu")
    options = bn.learn(FIRE_ROWS, method="tabu", start=start).provenance["graph"]["options"]
    assert "start" not in options
    graph = {"H": [], **dict.fromkeys(FIRE_ROWS.columns, ("H",))}
    results = [
        cross_validate(bn.fit(graph, rows, hidden={"H": 2}, iterations=3), FIRE_ROWS, folds=2)
        for rows in (FIRE_ROWS, FIRE_ROWS[:200])
    ]
    assert results[0].log_likelihood == results[1].log_likelihood


@pytest.mark.parametrize(
    "provenance",
    [
        {"graph": 1},
        {"graph": {"options": {"progress": "bar"}}},
        {"graph": {"options": {"tiers": 3}}},
        {"cut_points": {"Fire": []}},
        {"strengths": [["Fire", "Smoke"]]},
    ],
)
def test_a_malformed_record_is_an_input_error(provenance):
    net = bn.Network(bn.example("fire").cpts, provenance=provenance)
    with pytest.raises(bn.InputError, match="provenance has an invalid field"):
        get_arc_strengths(net) or cross_validate(net, FIRE_ROWS, folds=2)
