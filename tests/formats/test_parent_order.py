"""The ``parent_order`` option, and the detection of files that aGrUM wrote."""

import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main

VALUES = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4"
UAI = f"BAYES\n3\n2 3 2\n3\n1 0 # %s\n1 1 # B\n3 0 1 2 # C\n2 1 0\n3 0 1 0\n12 {VALUES}"
XDSL = """<smile><nodes>
<cpt id="0"><state id="0"/><state id="1"/><probabilities>1 0</probabilities></cpt>
<cpt id="1"><state id="0"/><state id="1"/><state id="2"/><probabilities>0 1 0</probabilities></cpt>
<{0} id="2"><state id="0"/><state id="1"/><parents>0 1</parents><{1}>{2}</{1}></{0}>
</nodes><extensions><genie app="aGrUM 3.3.1"/></extensions></smile>"""
FILES = [
    *(("uai", UAI % name) for name in ("A", "Valve#1", "#", "", " A")),
    ("uai", "# A header\n" + UAI % "A"),
    ("xdsl", XDSL.format("cpt", "probabilities", VALUES)),
]


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments))).output


@pytest.mark.parametrize(("extension", "text"), FILES)
def test_file_from_agrum_requires_parent_order(extension, text, tmp_path):
    path = tmp_path / f"network.{extension}"
    path.write_text(text)
    with pytest.raises(bn.InputError, match=r"line \d+: .*aGrUM.*parent_order"):
        bn.load(path)
    assert "--parent-order" in run_command("query", path)
    for order, expected in (("standard", 0.2), ("reversed", 0.3)):
        assert bn.load(path, parent_order=order).probability({"2": 0}) == pytest.approx(expected)
        assert f"{expected}00000" in run_command("query", path, "2", "--parent-order", order)
        run_command("convert", path, tmp_path / "saved.bif", "--parent-order", order)
        assert bn.load(tmp_path / "saved.bif").probability({"2": 0}) == pytest.approx(expected)


def test_uai_command_requires_parent_order(tmp_path):
    (tmp_path / "model.uai").write_text(UAI % "Valve#1")
    command = ["uai", tmp_path / "model.uai", "--task", "MAR"]
    assert "--parent-order" in run_command(*command)
    assert run_command(*command, "--parent-order", "standard").endswith("2 0.2 0.8\n")
    assert run_command(*command, "--parent-order", "reversed").endswith("2 0.3 0.7\n")


def test_markov_model_from_agrum_is_rejected(tmp_path):
    (tmp_path / "model.uai").write_text("MARKOV\n2\n2 2\n1 # nbr Factors\n2 1 0\n4 1 2 3 4")
    command = ["uai", tmp_path / "model.uai", "--task", "PR"]
    assert "aGrUM" in run_command(*command)
    assert "does not apply" in run_command(*command, "--parent-order", "reversed")
    assert run_command(*command, "--parent-order", "standard") == "PR\n1\n"


def test_other_comments_do_not_require_parent_order(load_text):
    net = load_text("uai", (UAI % "A").replace("2 3 2", "2 3 2 # cardinalities"))
    assert net.probability({"2": 0}) == pytest.approx(0.2)


def test_reversed_order_applies_to_deterministic_nodes(tmp_path):
    path = tmp_path / "network.xdsl"
    path.write_text(XDSL.format("deterministic", "resultingstates", "0 0 1 0 0 0"))
    assert bn.load(path, parent_order="reversed").table("2")[0, 1].tolist() == [0, 1]


@pytest.mark.parametrize(("name", "order"), [("n.bif", "reversed"), ("n.uai", "first")])
def test_invalid_parent_order_is_rejected(name, order):
    with pytest.raises(bn.InputError, match="parent_order"):
        bn.load(name, parent_order=order)
