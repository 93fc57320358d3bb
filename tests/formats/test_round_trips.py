"""Save and load round trips, and the rejection of corrupted files."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import beliefnet as bn

VERSION_1_PATH = Path(__file__).with_name("version1.json")
EDGE_CASE_TOKENS = [
    *("-1", "1e999", "nan", "9" * 30, "\\", "/*", "é"),
    *("null", "[]", "{}", '""', "true"),
]


def test_edge_case_labels_details_and_doubles_round_trip(network_path, create_edge_case_network):
    for seed in range(25):
        net = create_edge_case_network(seed)
        bn.save(net, network_path)
        loaded = bn.load(network_path)
        assert (loaded, loaded.provenance) == (net, net.provenance), seed


@pytest.mark.parametrize(
    ("extension", "supported_fields"),
    [
        ("bif", {"title", "comment", "position"}),
        ("xmlbif", {"title", "comment", "position"}),
        ("xdsl", {"title", "comment", "position"}),
        ("net", {"title", "comment", "position", "bounds"}),
        ("dne", {"title", "comment", "position", "bounds", "state_titles"}),
        ("dsc", {"title", "position"}),
    ],
)
def test_details_are_written_to_the_native_fields_of_the_format(
    extension, supported_fields, small_network, tmp_path, load_text
):
    bn.save(small_network, tmp_path / f"saved.{extension}")
    text = (tmp_path / f"saved.{extension}").read_text()
    loaded = load_text(extension, re.sub(".*beliefnet: .*", "", text))
    assert (loaded.name, loaded.cpts) == (small_network.name, small_network.cpts)
    for name in small_network:
        fields = vars(small_network.details(name))
        assert loaded.details(name) == bn.Details(**{key: fields[key] for key in supported_fields})


def test_disallowed_label_is_written_as_the_title(tmp_path, load_text):
    bn.save(bn.Network([bn.Table("Âge moyen", ["<5", "5+"], [0.5, 0.5])]), tmp_path / "saved.dne")
    text = (tmp_path / "saved.dne").read_text(encoding="utf-8")
    loaded = load_text("dne", re.sub(".*beliefnet: .*", "", text))
    assert loaded.states("Age_moyen") == ("lt_5", "x5_plus")
    assert loaded.details("Age_moyen") == bn.Details("Âge moyen", state_titles=("<5", "5+"))


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: f"\ufeff{text}",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n \n" + text.replace("\n", " \t\n\n"),
        lambda text: text.rstrip(),
    ],
    ids=["byte-order mark", "CRLF", "CR", "whitespace", "no final newline"],
)
def test_line_endings_whitespace_and_bom_are_ignored(network_path, small_network, transform):
    bn.save(small_network, network_path)
    network_path.write_bytes(transform(network_path.read_text()).encode())
    assert bn.load(network_path) == small_network


def test_mutated_file_loads_or_raises_input_error(network_path, small_network):
    is_structured = network_path.suffix in (".json", ".xdsl")
    bn.save(bn.load(VERSION_1_PATH) if is_structured else small_network, network_path)
    tokens = re.findall(r"[\w.]+|\s+|.", network_path.read_text(encoding="utf-8"))
    rng = random.Random(network_path.suffix)
    error_count = 0
    for _ in range(300):
        mutant = list(tokens)
        for _ in range(rng.randint(1, 2)):
            index = rng.randrange(len(mutant))
            replacement = rng.choices(rng.choice([tokens, EDGE_CASE_TOKENS]), k=rng.randint(0, 1))
            mutant[index : index + rng.choice([0, 1, 1, 1, 2, 7])] = replacement
        network_path.write_text("".join(mutant), encoding="utf-8")
        try:
            assert isinstance(bn.load(network_path), bn.Network)
        except bn.InputError:
            error_count += 1
    assert 0 < error_count < 300


def test_truncated_file_never_loads_with_different_probabilities(network_path, small_network):
    bn.save(small_network, network_path)
    data = network_path.read_bytes()
    for length in range(0, len(data), 7):
        network_path.write_bytes(data[:length])
        try:
            loaded = bn.load(network_path)
        except bn.InputError:
            continue
        assert len(loaded) == len(small_network)
        assert np.allclose(loaded.cpts[-1].to_table(), small_network.table("Late"), atol=0.01)


def test_every_cpt_kind_round_trips_to_the_same_table(network_path):
    net = bn.load(VERSION_1_PATH)
    bn.save(net, network_path)
    loaded = bn.load(network_path)
    assert loaded.variables == net.variables
    for name in net:
        assert loaded.states(name) == net.states(name)
        assert np.array_equal(loaded.table(name), net.table(name))


def test_xdsl_preserves_structured_cpts(tmp_path):
    causes = [bn.Table(f"C{index}", ["off", "true"], [0.9, 0.1]) for index in range(100)]
    wide = bn.NoisyOr("Wide", {cause.name: 0.3 for cause in causes}, leak=0.01)
    net = bn.load(VERSION_1_PATH).add(wide, *causes)
    bn.save(net, tmp_path / "net.xdsl")
    loaded = bn.load(tmp_path / "net.xdsl")
    assert loaded.cpt("Fever") == net.cpt("Fever")
    assert isinstance(loaded.cpt("Both"), bn.Deterministic)
    assert np.array_equal(loaded.cpt("Wide").effects, net.cpt("Wide").effects)
    with pytest.raises(bn.TooLargeError, match="Wide"):
        bn.save(net, tmp_path / "net.bif")


def test_version_1_file_loads_every_cpt_kind(tmp_path):
    net = bn.load(VERSION_1_PATH)
    kinds = {"Table", "NoisyOr", "NoisyAnd", "NoisyMax", "Deterministic", "Gate", "Tree", "Rules"}
    assert {type(cpt).__name__ for cpt in net.cpts} == kinds
    assert net.details("Age").bounds == (0, 18, 65, np.inf)
    assert net.table("Cough")[0, 1].tolist() == pytest.approx([0.802, 0.198])
    assert net.table("Works")[1].tolist() == pytest.approx([0.095, 0.905])
    assert net.table("Fever")[0].tolist() == [0.5, 0.25, 0.25]
    assert net.table("Both")[..., 0].tolist() == [[1, 0], [0, 0]]
    assert net.table("Group")[:, 0].tolist() == [1, 0, 1]
    assert net.table("Visit")[..., 0].tolist() == [[0.75, 0.25, 0.75], [0.125] * 3]
    assert net.table("Rest")[..., 0].tolist() == [[0.5, 0.5], [0.5, 0.125]]
    bn.save(net, tmp_path / "resaved.json")
    assert bn.load(tmp_path / "resaved.json") == net
