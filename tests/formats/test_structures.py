"""Models that were saved without their tables."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main

STRUCTURE = bn.Network([bn.Unspecified("A", [0, 1]), bn.Unspecified("B", [0, 1], "A")])
DATA = pl.DataFrame({"A": [0, 0, 0, 1], "B": [0, 0, 1, 1]})
BIF = "variable A { type discrete [2] {0, 1}; } variable B { type discrete [2] {0, 1}; }"
NET = 'net {} node A { states = ("0" "1"); } node B { states = ("0" "1"); }'
DSC = 'belief network "unknown"' + "".join(
    f' node {name} {{ type : discrete [2] = {{"0", "1"}}; }}' for name in "AB"
)
DNE = "bnet unknown { node A { numstates = 2; }; node B { numstates = 2; parents = (A); %s }; };"
XMLBIF = "<BIF><NETWORK>{}<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN>%s</DEFINITION></NETWORK></BIF>"
XMLBIF = XMLBIF.format(
    "".join(
        f"<VARIABLE><NAME>{name}</NAME><OUTCOME>0</OUTCOME><OUTCOME>1</OUTCOME></VARIABLE>"
        for name in "AB"
    )
)
XDSL = """<smile><nodes><cpt id="A"><state id="0"/><state id="1"/><probabilities/></cpt>
<{0} id="B"><state id="0"/><state id="1"/><parents>A</parents></{0}></nodes></smile>"""
JSON = """{"format": "beliefnet", "version": 1, "variables": [
{"name": "A", "kind": "table", "states": ["0", "1"]},
{"name": "B", "kind": "unspecified", "states": ["0", "1"], "parents": ["A"]}]}"""


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("bif", BIF + "probability (A) {} probability (B | A) { }"),
        ("bif", BIF + 'probability (B | A) { property note "x;"; table ; }'),
        ("net", NET + "potential (A) {} potential (B | A) { data = (); }"),
        ("net", NET + "potential (B | A) {}"),
        ("dsc", DSC + "probability (A) {} probability (B | A) {}"),
        ("dne", DNE % ""),
        ("dne", DNE % "probs = ((@undef, @undef), (@undef, @undef)); numcases = 1;"),
        ("xml", XMLBIF % ""),
        ("xml", XMLBIF % "<TABLE> </TABLE>"),
        *(("xdsl", XDSL.format(tag)) for tag in ("cpt", "deterministic", "noisymax")),
        ("json", JSON),
    ],
)
def test_file_without_tables_loads_as_a_structure(extension, text, load_text):
    assert load_text(extension, text) == STRUCTURE


def test_uai_preamble_loads_as_a_structure_that_the_solver_rejects(load_text, tmp_path):
    net = load_text("uai", "BAYES 2 2 2 2 1 0 2 0 1")
    assert net.cpts[1] == bn.Unspecified("1", [0, 1], "0").bind_parents((("0", "1"),))
    result = CliRunner().invoke(main, ["uai", str(tmp_path / "network.uai"), "--task", "PR"])
    assert "no table for the variables 0, 1" in result.output


@pytest.mark.parametrize("blocks", ["", "probability (A) {}"])
def test_truncated_structure_is_rejected(blocks, load_text):
    with pytest.raises(bn.InputError, match=r"has no table.* truncated"):
        load_text("bif", BIF + blocks)


def test_structure_round_trips(network_path, create_edge_case_network):
    for seed in range(6):
        net = create_edge_case_network(seed)
        cpts = net.cpts[:: 1 + seed % 2]
        net = net.replace(*(bn.Unspecified(cpt.name, cpt.states, cpt.parents) for cpt in cpts))
        bn.save(net, network_path)
        assert bn.load(network_path) == net == pickle.loads(pickle.dumps(net))


@pytest.mark.parametrize(
    "operation",
    [
        lambda net: net.query("A"),
        lambda net: net.query(method="gibbs"),
        lambda net: net.probability({"A": 0}),
        lambda net: net.mpe(),
        lambda net: net.sample(1),
        lambda net: net.predict(DATA.drop("A"), "A"),
        lambda net: net.plan(),
        lambda net: bn.analysis.check(net),
        lambda net: bn.analysis.sensitivity(net, {"B": 0}),
        lambda net: bn.draw(net, {"A": 0}),
        lambda net: bn.fit(net, DATA, expert=True),
    ],
)
def test_operation_that_requires_probabilities_names_the_variables(operation):
    with pytest.raises(bn.InputError, match=r"no table for A, B\..* fit"):
        operation(STRUCTURE)


def test_table_of_an_unspecified_variable_is_rejected():
    with pytest.raises(bn.InputError, match="no table for B"):
        STRUCTURE.table("B")


def test_fit_estimates_the_tables():
    assert bn.fit(STRUCTURE, DATA, prior=0).table("B") == pytest.approx(
        np.array([[2 / 3, 1 / 3], [0, 1]])
    )


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_fit_matches_the_fit_of_a_network_with_tables(missing_fraction, small_network):
    data = small_network.sample(200, seed=0, blanks=missing_fraction)
    cpts = (bn.Unspecified(cpt.name, cpt.states, cpt.parents) for cpt in small_network.cpts)
    actual, expected = bn.fit(small_network.replace(*cpts), data), bn.fit(small_network, data)
    for name in expected:
        assert actual.table(name) == pytest.approx(expected.table(name))


def test_variable_that_is_not_fitted_stays_unspecified():
    assert bn.fit(STRUCTURE, DATA.drop("B")).cpt("B") == STRUCTURE.cpt("B")
    with pytest.raises(bn.InputError, match=r"no table for B\."):
        bn.fit(STRUCTURE, DATA, fixed="B")


def test_dynamic_structure_is_saved_and_fitted(tmp_path):
    net = bn.DynamicNetwork(STRUCTURE, [bn.Unspecified("A", [0, 1], "A[t-1]")])
    bn.save(net, tmp_path / "saved.json")
    with pytest.raises(bn.InputError, match="no table for A"):
        net.filter(DATA)
    fitted = bn.fit(bn.load(tmp_path / "saved.json"), DATA, prior=0)
    assert fitted.cpt("A", 1).to_table()[0] == pytest.approx([2 / 3, 1 / 3])


def test_structure_is_drawn():
    assert bn.draw(STRUCTURE).svg == bn.draw(STRUCTURE, bars=False).svg
    assert "<svg" in STRUCTURE._repr_html_()
    assert STRUCTURE.cpt("B")._repr_html_() is None


def test_commands_describe_and_fit_a_structure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bn.save(STRUCTURE, "structure.net")
    DATA.write_csv("data.csv")

    def run_command(command):
        return CliRunner().invoke(main, command.split()).output

    assert json.loads(run_command("info structure.net --json"))["unspecified"] == ["A", "B"]
    assert "A, B" in run_command("info structure.net")
    assert "no table for A, B" in run_command("query structure.net")
    assert "<svg" in run_command("draw structure.net")
    run_command("fit structure.net data.csv --prior 0 -o fitted.net")
    assert bn.load("fitted.net").table("A").tolist() == [0.75, 0.25]
