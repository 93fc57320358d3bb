import json

import pytest
from click.testing import CliRunner
from helpers import create_binary_cpt, create_grid_network

import beliefnet as bn
from beliefnet.analysis import check
from beliefnet.cli.main import main


def test_every_problem_type_is_detected():
    cpts = [
        create_binary_cpt("A", 0),
        create_binary_cpt("B", [0, 0.5], "A"),
        create_binary_cpt("C", [0.1, 0.1, 0.7, 0.7], "A", "B"),
    ]
    assert list(check(bn.Network(cpts), most_cells=4)) == [
        ("impossible state", "A", "1"),
        ("impossible state", "B", "1"),
        ("arc with no effect", "C", "from B"),
        ("oversized table", "C", "8 cells in 4 rows, 2 distinct"),
    ]


def test_state_whose_probability_underflows_is_not_reported():
    assert not check(
        bn.Network([create_binary_cpt("A", 1e-200), create_binary_cpt("B", [0, 1e-200], "A")])
    )


def test_structural_checks_run_when_the_query_exceeds_its_limit():
    net = create_grid_network(8).add(create_binary_cpt("Independent", [0.5, 0.5], "0,0"))
    result = check(net, seconds=1e-9)
    assert result.skipped and [row.variable for row in result] == ["Independent"]


def test_names_are_escaped_in_html_and_repr():
    result = check(bn.Network([create_binary_cpt("<b>\x1b", 0)]))
    assert "&lt;b&gt;\\x1b" in result._repr_html_() and "\x1b" not in repr(result)


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "burglary"],
        ["why", "burglary", "Alarm", "--likelihood", "JohnCalls=true:2,false:1"],
        ["sensitivity", "burglary", "Alarm", "--do", "Burglary=true"],
        ["tune", "sprinkler", "P(A | D) >= 1", "--change", "cpt"],
        ["observe", "burglary", "Alarm", "--jeffrey", "JohnCalls=true:0.5,false:0.5"],
        ["observe", "burglary", "Alarm", "JohnCalls", "--threshold", "0.01"],
    ],
)
def test_every_command_prints_json(arguments):
    output = CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False).output
    assert bool(json.loads(output)["rows"]) == (arguments[0] != "check")
