"""Dynamic networks in files and on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import SHARED_DIRECTORY, requires_shared_data

import beliefnet as bn
from beliefnet.cli.main import main

FIXTURE_PATH = Path(__file__).with_name("version1.json")

XDSL = """<smile id="Plant"><nodes>
<cpt id="Site"><state id="a"/><state id="b"/><probabilities>0.5 0.5</probabilities></cpt>
<cpt id="Start" dynamic="anchor"><state id="a"/><state id="b"/>
  <probabilities>0.2 0.8</probabilities></cpt>
<cpt id="X" dynamic="plate"><state id="a"/><state id="b"/><parents>Start Site</parents>
  <probabilities>0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6</probabilities></cpt>
<cpt id="Y" dynamic="plate"><state id="a"/><state id="b"/><probabilities>1 0</probabilities></cpt>
<cpt id="End" dynamic="terminal"><state id="a"/><state id="b"/><parents>X</parents>
  <probabilities>0.6 0.4 0.5 0.5</probabilities></cpt>
</nodes><dynamic numslices="4">
<cpt id="X" order="2"><parents>Y</parents>
  <probabilities>.1 .9 .2 .8 .3 .7 .4 .6 .5 .5 .6 .4 .7 .3 .8 .2</probabilities></cpt>
<cpt id="X" order="1"><parents>X</parents>
  <probabilities>.9 .1 .8 .2 .7 .3 .6 .4</probabilities></cpt>
<deterministic id="Y" order="3"><parents>Y</parents><resultingstates>b a</resultingstates>
</deterministic>
</dynamic></smile>"""


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_text(name, text):
    Path(name).write_text(text)
    return bn.load(name)


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_xdsl_with_lags_anchors_and_terminals():
    net = load_text("plant.xdsl", XDSL)
    unrolled = net.unroll(4)
    assert net.static == ("Site", "Start")
    assert [unrolled.parents(f"X[{step}]") for step in range(4)] == [
        ("Start", "Site"),
        ("Site", "X[0]"),
        ("Site", "X[1]", "Y[0]"),
        ("Site", "X[2]", "Y[1]"),
    ]
    assert unrolled.table("X[3]")[1, 0, 1].tolist() == [0.6, 0.4]
    assert [posterior["Y"].most_probable for posterior in net.forecast([], steps=7)] == list(
        "aaabbba"
    )
    bn.save(net, "plant.json")
    assert bn.load("plant.json") == net


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('order="2"', 'order="x"', "line 11: The order of X must be"),
        (
            " .8 .2</probabilities></cpt>\n<cpt",
            "</probabilities></cpt>\n<cpt",
            "line 11.*expected 16",
        ),
        ('"terminal"', '"other"', "line 8.*dynamic='other' node End"),
        (
            '"terminal"><state id="a"/><state id="b"/><parents>X',
            '"plate"><state id="a"/><state id="b"/><parents>Start',
            "End has an anchor",
        ),
        ('id="Y" dynamic="plate"', 'id="Y"', "line 10: Y is static"),
    ],
)
def test_invalid_xdsl_file_is_rejected(old, new, message):
    with pytest.raises(bn.InputError, match=message):
        load_text("plant.xdsl", XDSL.replace(old, new))


@requires_shared_data
def test_files_saved_by_genie_are_loaded():
    weather = bn.load(SHARED_DIRECTORY / "formats/xdsl/hocsinhnghiemtuc_tutorial6.xdsl")
    after_rain = weather.forecast([{"Location": "Sahara", "Rain": True}])[0]
    assert (len(weather), after_rain["Rain"]["true"]) == (3, pytest.approx(0.001))
    latch = bn.load(SHARED_DIRECTORY / "formats/xdsl/makebelieve_RS_Latch.xdsl")
    pulses = [{"S": step == 2, "R": step in (0, 5)} for step in range(8)]
    assert "".join(state[0] for state in latch.mpe(pulses)["NOR1"]) == "FFTTTFFF"


def test_version_one_file_round_trips():
    net = bn.load(FIXTURE_PATH)
    assert net.cpt("Fault", 2).parents == ("Fault[t-1]", "Fault[t-2]", "Old")
    bn.save(net, "again.json")
    assert Path("again.json").read_text() == FIXTURE_PATH.read_text()


def test_invalid_transition_is_rejected_with_its_line_number():
    lines = FIXTURE_PATH.read_text().splitlines()
    line = next(index for index, text in enumerate(lines) if '"from": 2' in text) - 1
    with pytest.raises(bn.InputError, match=rf"line {line}: .*\$\.from"):
        load_text("bad.json", FIXTURE_PATH.read_text().replace('"from": 2', '"from": "2"'))
    with pytest.raises(bn.InputError, match="is not a name"):
        load_text("bad.json", json.dumps(json.loads(FIXTURE_PATH.read_text()) | {"static": [{}]}))


@pytest.mark.parametrize("suffix", ["bif", "xml", "net", "xdsl", "dne", "dsc", "uai", "dot"])
def test_other_formats_require_unrolling(suffix):
    assert "--unroll" in run_command("convert", FIXTURE_PATH, f"out.{suffix}").stderr
    assert not Path(f"out.{suffix}").exists()
    assert run_command("convert", FIXTURE_PATH, f"out.{suffix}", "--unroll", 3).exit_code == 0


def test_filter_command_keeps_its_belief_across_batches(monkeypatch):
    monkeypatch.setattr("beliefnet.data.reader._BATCH_CELL_COUNT", 20)
    steps = pl.DataFrame({"hour": range(30), "Alarm": ["true", None, "false"] * 10})
    steps.write_csv("steps.csv")
    result = run_command("filter", FIXTURE_PATH, "steps.csv", "-t", "Fault", "--forecast", 2)
    actual = pl.read_csv(io.StringIO(result.stdout))
    expected = bn.load(FIXTURE_PATH).filter(
        pl.concat([steps, steps.clear(2)]).drop("hour"), "Fault"
    )
    assert actual["hour"].to_list() == [*range(30), None, None]
    np.testing.assert_allclose(actual.drop("hour"), expected)
    assert "Filtered 30 steps." in result.stderr
    result = run_command(
        "filter", FIXTURE_PATH, "steps.csv", "--method", "particles", "--particles", 100
    )
    assert "effective_sample_size" in result.stdout
    assert "approximately" in result.stderr


def test_commands_report_invalid_input():
    Path("steps.csv").write_text("Old\ntrue\nfalse\n")
    assert (
        "at step 1 (line 3 of steps.csv)" in run_command("filter", FIXTURE_PATH, "steps.csv").stderr
    )
    assert (
        "would replace"
        in run_command("filter", FIXTURE_PATH, "steps.csv", "-o", "steps.csv").stderr
    )
    assert "not a dynamic network" in run_command("filter", "burglary", "steps.csv").stderr
    assert (
        "not a dynamic network"
        in run_command("convert", "burglary", "b.json", "--unroll", 2).stderr
    )
