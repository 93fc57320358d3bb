from importlib.resources import files
from itertools import product

import numpy as np
import pytest
from helpers import create_structured_network

import beliefnet as bn
from beliefnet.model.renaming import rename_cpt
from beliefnet.synthesis import ComponentType, System
from beliefnet.synthesis.health import find_marked_components

BOOLEAN = ["true", "false"]
MAINS = {"Mains": {"live": 0.9, "dead": 0.1}}
UNIFORM_INPUTS = {name: {"true": 0.5, "false": 0.5} for name in "AB"}


@pytest.mark.parametrize("seed", range(20))
def test_renaming_preserves_the_cpt_type_and_table(seed):
    net = create_structured_network(np.random.default_rng(seed))
    copy = bn.Network(rename_cpt(cpt, "my {}".format) for cpt in net.cpts)
    for original, renamed in zip(net.cpts, copy.cpts, strict=True):
        assert (type(renamed), renamed.parents) == (
            type(original),
            tuple(f"my {name}" for name in original.parents),
        )
        np.testing.assert_array_equal(renamed.to_table(), original.to_table())


def test_mode_behavior_accepts_every_cpt_type():
    rows = {"true": [0.2, 0.8], "false": [0.6, 0.4]}
    behaviors = {
        "ok": "a or b",
        "spare": "a",
        "weak": bn.NoisyOr("out", {"a": 0.9, "b": 0.5}),
        "odd": bn.Table("out", BOOLEAN, rows, "b"),
        "random": [0.3, 0.7],
        "dead": False,
    }
    component_type = ComponentType(
        {"a": BOOLEAN, "b": BOOLEAN[::-1]},
        {"out": BOOLEAN},
        dict.fromkeys(behaviors, 1 / 6),
        {mode: {"out": behavior} for mode, behavior in behaviors.items()},
        healthy=["ok", "spare"],
    )
    net = System({"X": {"type": component_type, "a": "A", "b": "B"}}, UNIFORM_INPUTS).network()
    for a, b in product([True, False], repeat=2):
        expected = [a or b, a, 1 - (1 - 0.9 * a) * (1 - 0.5 * b), 0.2 if b else 0.6, 0.3, 0]
        actual = [
            net.probability("X_out", {"A": a, "B": b, "X_health": mode}) for mode in behaviors
        ]
        assert actual == pytest.approx(np.array(expected, float))
    assert find_marked_components(net) == {"X_health": ["ok", "spare"]}
    assert {row.variable for row in bn.diagnose(net).measurements} == {"X_out"}


@pytest.mark.parametrize(
    ("gate_type", "truth_table"),
    {
        "and": "1000",
        "nand": "0111",
        "or": "1110",
        "nor": "0001",
        "xor": "0110",
        "xnor": "1001",
    }.items(),
)
def test_library_gates_match_their_truth_tables(gate_type, truth_table):
    gates = {
        "G": {"type": gate_type, "a": "A", "b": "B"},
        "Tied": {"type": gate_type, "a": "A", "b": "A"},
    }
    net = System(gates, UNIFORM_INPUTS).network()
    for (a, b), bit in zip(product([True, False], repeat=2), truth_table, strict=True):
        given = {"A": a, "B": b, "G_health": "ok", "Tied_health": "ok"}
        assert net.probability("G_out", given) == pytest.approx(int(bit))
        assert net.probability("Tied_out", given) == pytest.approx(int(truth_table[0 if a else 3]))


def test_nested_subsystems_have_separate_components():
    room_system = System(
        {"S": {"type": "switch", "power": "feed"}, "L": {"type": "lamp", "power": "S_out"}},
        {"feed": ["live", "dead"]},
    )
    floor_system = System(
        {name: {"type": room_system, "feed": "riser"} for name in ("Hall", "Den")},
        {"riser": ["live", "dead"]},
    )
    house = System(
        {"Top": {"type": floor_system, "riser": "Mains", "Den.L_lit": "Lit"}}, MAINS
    ).network()
    assert house.parents("Lit") == ("Top.Den.L_health", "Top.Den.S_out")
    assert house.d_separated("Lit", "Top.Hall.L_lit", given="Mains")
    conduction_probability = 0.5 * (0.97 + 0.01 + 0.005 / 2) + 0.005
    assert house.probability("Lit") == pytest.approx(0.9 * conduction_probability * 0.965)


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"L": {"type": "lamp"}}, "port power of L is not connected"),
        ({"L": {"type": "lamp", "power": "Main"}}, "L .* has no driver. Did you mean Mains"),
        ({"L": {"type": "lamp", "powre": "Mains"}}, "component L .* no port 'powre'"),
        ({"L": {"type": "lump"}}, "component L .* no type 'lump'"),
        ({"L": {"power": "Mains"}}, "component L .* type must be"),
        ({"W": {"type": "wire", "power": "Mains", "out": "Mains"}}, "driven by both .* of W"),
        (
            {"W": {"type": "wire", "power": "Mains"}, "N": {"type": "not", "a": "W_out"}},
            "a of N expects the states true, false, but W_out, from the port out of W,"
            " has the states live",
        ),
        (
            {"U": {"type": "not", "a": "V_out"}, "V": {"type": "not", "a": "U_out"}},
            "feedback loop through (U, V|V, U)",
        ),
    ],
)
def test_wiring_errors_name_the_components(components, message):
    with pytest.raises(bn.InputError, match=message):
        System(components, MAINS).network()


TYPE_DEFINITION = "[types.t]\ninputs.a = ['x', 'y']\noutputs.o = ['x', 'y']\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "not TOML"),
        ("compnents = 1", "Did you mean components"),
        ("components = 1", "components: Expected `object`"),
        ("", "at least one component"),
        (
            TYPE_DEFINITION + "modes = {ok = 0.9, bad = 0.1}\nbehaviour.ok.o = 'a'",
            "no entry for the mode bad",
        ),
        (TYPE_DEFINITION + "behaviour.ok.o = 'z'", "type t .* 'z' is neither a state"),
        (
            TYPE_DEFINITION + "behaviour.ok.o = {kind = 'table'}",
            "type t is invalid: .* no table for o",
        ),
        (TYPE_DEFINITION + "behaviour.ok.o = {rules = {'b=x' = 'x'}}", "no port 'b'"),
        ("[systems.s.components]\nA = {type = 's'}", "no type 's'"),
        (
            "inputs.X = ['true', 'false']\ncomponents.N = {type = 'not', a = 'X'}",
            "requires a prior",
        ),
        (
            "[systems.s0.components]\nA.type = 'not'\nA.a = 'A_out'\n"
            + "".join(
                f"[systems.s{level + 1}.components]\nA.type = 's{level}'\nB.type = 's{level}'\n"
                for level in range(40)
            ),
            "at most 100,000 components",
        ),
    ],
    ids=range(11),
)
def test_invalid_descriptions_are_rejected(tmp_path, text, message):
    (tmp_path / "invalid.toml").write_text(text)
    with pytest.raises(bn.InputError, match=message):
        bn.load(tmp_path / "invalid.toml")


@pytest.mark.parametrize("suffix", ["json", "bif", "xdsl", "xmlbif", "net"])
def test_health_markers_round_trip_through_files(tmp_path, suffix):
    net = bn.example("electrical")
    bn.save(net, tmp_path / f"house.{suffix}")
    assert find_marked_components(bn.load(tmp_path / f"house.{suffix}")) == find_marked_components(
        net
    )
    assert len(find_marked_components(net)) == 7


def test_electrical_description_loads_as_the_example():
    assert bn.load(files("beliefnet.examples") / "electrical.toml") == bn.example("electrical")
