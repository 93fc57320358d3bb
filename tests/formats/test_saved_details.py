"""Sample sizes, diagnostic marks, encodings, provenance and Netica's text, and format versions."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import beliefnet as bn

DNE = "bnet n {\nnode A { states = (a, b); probs = (0.9, 0.1); %s };\n%s\n};"
DNE_CHILD = "node B { states = (a, b); parents = (A); probs = ((1, 0), (0, 1)); numcases = %s; };"
NET = 'net {} node A { states = ("a" "b"); } potential (A) { data = (0.9 0.1); experience = %s; }'
COIN = bn.Table("A", ["a", "b"], [0.5, 0.5])


def save_without_comments(net, extension, tmp_path):
    bn.save(net, tmp_path / f"saved.{extension}")
    return re.sub(".*beliefnet: .*", "", (tmp_path / f"saved.{extension}").read_text())


@pytest.mark.parametrize(
    ("extension", "text"),
    [("dne", DNE % ("numcases = 100;", "")), ("net", NET % "100"), ("net", NET % "(100)")],
)
def test_saved_sample_size_weighs_an_update(extension, text, load_text):
    updated = bn.fit(load_text(extension, text), pl.DataFrame({"A": ["b", "b"]}), update=True)
    assert updated.table("A")[0] == pytest.approx(90 / 102)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [("(3, 4.5)", (3, 4.5)), ("7", (7, 7)), ("(@undef, 2)", (0, 2)), ("(@undef, @undef)", ())],
)
def test_netica_sample_sizes_are_read_for_each_row(counts, expected, load_text):
    assert load_text("dne", DNE % ("", DNE_CHILD % counts)).details("B").experience == expected


def test_wrong_number_of_sample_sizes_is_rejected(load_text):
    with pytest.raises(bn.InputError, match="line 3: B has 3 sample sizes for 2 rows"):
        load_text("dne", DNE % ("", DNE_CHILD % "(1, 2, 3)"))


@pytest.mark.parametrize("extension", ["dne", "net"])
def test_sample_sizes_are_written_to_native_fields(extension, small_network, tmp_path, load_text):
    net = bn.fit(small_network, small_network.sample(50, seed=0))
    loaded = load_text(extension, save_without_comments(net, extension, tmp_path))
    for name in net:
        assert loaded.details(name).experience == net.details(name).experience != ()


@pytest.mark.parametrize(
    ("escaped", "expected"),
    [
        (r"5\B16 yr, caf\E9 \80", "5±6 yr, café €"),
        (r"caf\C3\A9", "café"),
        (r"C:\\E9 \\\E9", "C:\\E9 \\é"),
        (r"\FF\FEa\00\18 \"\00\n\00\\\00\E5e", 'a\u2018"\n\\日'),
        ("\\FF\\FEa\\\n\t\\00\\19\\\n\t\\| =\\D8\\00\\DE", "a\u2019\U0001f600"),
        (r"\FE\FF\00a\04\16", "aЖ"),
    ],
)
def test_netica_escapes_are_decoded(escaped, expected, load_text):
    fields = f'title = "{escaped}"; statetitles = ("{escaped}", "x");'
    net = load_text("dne", DNE % (fields, ""))
    assert net.details("A") == bn.Details(expected, state_titles=(expected, "x"))


def test_netica_escapes_preserve_line_numbers(load_text):
    with pytest.raises(bn.InputError, match="line 4: B has no states"):
        load_text("dne", DNE % ('title = "\\E9\\\n\\E9";', "node B {};"))


@pytest.mark.parametrize("keyword", ["param", "node"])
def test_netica_disconnected_parent_is_named(keyword, load_text):
    nodes = f"{keyword} X {{ kind = DISCONNECTED; }}; node B {{ states = (a); parents = (A, X); }};"
    with pytest.raises(bn.InputError, match=r"line 3: B has DISCONNECTED parents.*: X\."):
        load_text("dne", DNE % ("", nodes))


def test_descending_levels_map_numbers_to_states(network_path, load_text):
    net = load_text("dne", DNE % ("discrete = FALSE; levels = (100, 50, 0);", ""))
    bn.save(net, network_path)
    assert bn.load(network_path) == net
    values = [100, 70, 50, 49.9, 0]
    assert [net.query("A", {"A": value})["A"]["a"] for value in values] == [1, 1, 1, 0, 0]
    assert bn.fit(net, pl.DataFrame({"A": np.array(values)}), prior=0).table("A")[0] == 0.6


def test_xdsl_diagnostic_marks_are_written_to_native_fields(tmp_path, load_text):
    details = {
        "A": bn.Details(role="target", fault_states=["b"]),
        "B": bn.Details(role="observation"),
    }
    net = bn.Network([COIN, bn.Table("B", ["a"], [1])], details=details)
    text = save_without_comments(net, "xdsl", tmp_path)
    assert '<cpt id="A" diagtype="target"' in text
    assert '<state id="b" fault="true" />' in text
    assert load_text("xdsl", text) == net


@pytest.mark.parametrize(
    ("net", "version"),
    [
        (bn.Network([COIN], details={"A": bn.Details(bounds=(0, 1, 2), experience=[3])}), 1),
        (bn.Network([COIN], details={"A": bn.Details(bounds=(2, 1, 0))}), 2),
        (bn.Network([COIN], details={"A": bn.Details(encoding={"type": "text"})}), 2),
        (bn.Network([COIN], details={"A": bn.Details(role="observation")}), 2),
        (bn.Network([COIN], details={"A": bn.Details(fault_states=["a"])}), 2),
        (bn.Network([], provenance={"seed": 0}), 2),
        (bn.Network([bn.Unspecified("A", ["a"])]), 2),
    ],
)
def test_json_has_the_lowest_version_that_represents_the_network(net, version, tmp_path):
    bn.save(net, tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text())["version"] == version
    loaded = bn.load(tmp_path / "saved.json")
    assert (loaded, loaded.provenance) == (net, net.provenance)


@pytest.mark.parametrize("version", [1, 2])
def test_file_of_each_version_is_saved_with_identical_text(version, tmp_path):
    path = Path(__file__).with_name(f"version{version}.json")
    bn.save(bn.load(path), tmp_path / "saved.json")
    assert (tmp_path / "saved.json").read_text("utf-8") == path.read_text("utf-8")


def test_provenance_is_immutable_kept_by_edits_and_not_compared():
    arcs = [["A", "B", 0.5]]
    net = bn.Network([COIN], provenance={"search": {"arcs": arcs}})
    arcs.clear()
    edited = net.add(bn.Table("B", ["a"], [1])).do({"A": "a"}).remove("B").replace(COIN)
    assert pickle.loads(pickle.dumps(edited)).provenance == {"search": {"arcs": (("A", "B", 0.5),)}}
    assert edited == bn.Network([COIN])
    with pytest.raises(TypeError, match="immutable"):
        net.provenance["search"]["arcs"] = ()


def test_new_states_reset_the_encoding_and_removed_fault_states():
    details = bn.Details(encoding={"type": "text"}, role="target", fault_states=["a", "b"])
    net = bn.Network([COIN], details={"A": details})
    assert net.do({"A": "a"}).details("A") == details
    edited = net.replace(bn.Table("A", ["b", "c"], [1, 0]))
    assert edited.details("A") == bn.Details(role="target", fault_states=["b"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"state_titles": "ab"}, "state_titles must be a list"),
        ({"position": "12"}, "position must be a list"),
        ({"bounds": "012"}, "bounds must be a list"),
        ({"bounds": (0, 2, 1)}, "ascending or descending"),
        ({"experience": "1"}, "experience must be a list"),
        ({"fault_states": "ab"}, "fault_states must be a list"),
        ({"fault_states": ["c"]}, "'c' is not a state of A"),
        ({"role": "fault"}, "role must be"),
        ({"encoding": ["a"]}, "encoding must be a mapping"),
        ({"encoding": {"a": {1: 2}}}, "string keys"),
        ({"encoding": {"a": np.nan}}, "finite numbers"),
    ],
)
def test_invalid_details_are_rejected(fields, cause):
    with pytest.raises(bn.InputError, match=cause):
        bn.Network([COIN], details={"A": bn.Details(**fields)})
