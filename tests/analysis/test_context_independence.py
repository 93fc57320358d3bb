import json

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import create_binary_cpt, create_random_network

import beliefnet as bn
from beliefnet.cli.main import main

INPUTS = [
    create_binary_cpt("Switch", 0.5),
    create_binary_cpt("A", 0.3),
    create_binary_cpt("B", 0.6),
]
A, B = (bn.Split(name, {0: [0.9, 0.1], 1: [0.2, 0.8]}) for name in "AB")
TREE = bn.Tree("Out", [0, 1], bn.Split("Switch", {0: A, 1: B}))
RULES = bn.Rules(
    "Out", [0, 1], [("Switch=0 and A=1 or Switch=1 and B=1", [0.2, 0.8])], otherwise=[0.9, 0.1]
)


@pytest.mark.parametrize("cpt", [TREE, RULES], ids=["tree", "rules"])
def test_context_deactivates_the_unselected_input(cpt):
    net = bn.Network([*INPUTS, cpt])
    assert not net.graph.d_separated("B", "Out", "Switch")
    assert str(bn.independent_in_context(net, "B", "Out", {"Switch": 0})).splitlines() == [
        "B is d-separated from Out when Switch=0.",
        "Arcs with no effect: B -> Out",
        "No path joins them.",
    ]
    assert bn.independent_in_context(net, "B", "Out", {"Switch": 1}).path == ("B", "Out")
    assert bn.independent_in_context(net, "A", "B", {"Switch": 1}, given=["Out", "Switch"])
    with pytest.raises(bn.InputError, match="overlap"):
        bn.independent_in_context(net, "Switch", "Out", {"Switch": 0})


def test_context_specific_independence_holds_numerically():
    rng = np.random.default_rng(0)
    context_specific_count = 0
    for net in (create_random_network(rng, 5, max_states=2) for _ in range(150)):
        x, y, given, context_variable, _ = net.variables
        marginal = net.query(context_variable)[context_variable]
        context = {context_variable: max(marginal, key=marginal.get)}
        if bn.independent_in_context(net, x, y, context, given):
            assert bn.Worlds.of(net).given(context).independent(x, y, given)
            context_specific_count += not net.graph.d_separated(x, y, [given, context_variable])
    assert context_specific_count > 10


def run_independent_command(*arguments):
    return CliRunner().invoke(main, ["independent", *arguments], catch_exceptions=False)


def test_command_accepts_variable_sets_and_prints_json():
    arguments = ["burglary", "Burglary, earthquake", "JohnCalls,MaryCalls", "--json"]
    assert json.loads(run_independent_command(*arguments).output)["path"] == [
        "Burglary",
        "Alarm",
        "JohnCalls",
    ]
    for option in ["--given", "Alarm"], ["--context", "Alarm=true"]:
        result = json.loads(run_independent_command(*arguments, *option).output)
        assert (result["independent"], result["blockers"]) == (True, ["Alarm"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-c", "Alarm"], "VAR=STATE"),
        (["-c", "Alarm=loud"], "no state 'loud'"),
        (["-c", "Alarm=true", "-c", "Alarm=false"], "twice"),
        (["-c", "Alarm=true", "-c", "alarm=false"], "twice"),
        (["-g", "Burglary"], "overlap"),
    ],
)
def test_command_reports_invalid_input(options, message):
    result = run_independent_command("burglary", "Burglary", "JohnCalls", *options)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize(
    "command",
    ["independent burglary JohnCalls MaryCalls", "identify burglary -x Burglary -y JohnCalls"],
)
def test_finding_passed_as_given_variable_is_rejected(command):
    result = CliRunner().invoke(main, [*command.split(), "--given", "Alarm=true"])
    assert "a variable without its state" in result.output


def test_cause_with_probability_one_deactivates_all_parents():
    roots = [bn.Table("K", ["on"], [1]), bn.Table("A", ["true", "false"], [0.5, 0.5])]
    net = bn.Network([*roots, bn.NoisyOr("N", {"K": {"on": 1}, "A": 0.8})])
    assert net.cpt("N").active_parents({}) == set()
