import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import (
    assert_posterior,
    compute_full_joint,
    compute_weighted_joint,
    create_binary_cpt,
    create_random_network,
    create_random_rows,
)

import beliefnet as bn
from beliefnet.cli.main import main

NET = bn.Network(
    [
        create_binary_cpt("U", 0.4),
        create_binary_cpt("X", [0.2, 0.7], "U"),
        create_binary_cpt("W", [0.1, 0.8], "U"),
        create_binary_cpt("Y", [0.05, 0.4, 0.3, 0.9], "X", "W"),
    ]
)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"W": 1}, 0.9),
        ({"W": {0, 1}}, 0.528),
        ("W=1 or X=0", 0.9),
        ([{"X": 1}, "W=0"], 0.3),
        ({"W": bn.Likelihood({0: 0.38, 1: 0.62})}, 0.6),
        ({"W": bn.Jeffrey({0: 0.25, 1: 0.75})}, 0.75),
    ],
)
def test_every_form_of_evidence_applies_under_do(evidence, expected):
    treated = NET.do({"X": 1})
    assert treated.query("Y", evidence)["Y"][1] == pytest.approx(expected)
    samples = treated.sample(4000, evidence, seed=0)
    assert (samples["X"] == "1").all()
    assert (samples["Y"] == "1").mean() == pytest.approx(expected, abs=0.03)


def test_predict_and_mpe_work_under_do():
    treated = NET.do({"X": 1})
    predictions = treated.predict(pl.DataFrame({"W": [1, 0, None]}), ["Y", "U"])
    assert predictions["Y=1"].to_list() == pytest.approx([0.9, 0.3, 0.528])
    assert predictions["U=1"][2] == pytest.approx(0.4)
    assert treated.mpe({"W": 1}).assignment["Y"] == "1"
    with pytest.raises(bn.ImpossibleEvidenceError):
        treated.query("Y", {"X": 0})


def test_a_soft_intervention_replaces_the_cpt():
    net = bn.Network(
        [
            create_binary_cpt("A", 0.5),
            create_binary_cpt("B", [0.05, 0.25], "A"),
            create_binary_cpt("C", [0.2, 0.9], "B"),
        ]
    )
    for intervention in {0: 0.3, 1: 0.7}, [0.3, 0.7], create_binary_cpt("B", 0.7):
        assert net.do({"B": intervention}).probability("C=1") == pytest.approx(0.69)


def test_a_policy_may_have_other_parents():
    assert NET.do(create_binary_cpt("X", [0, 1], "W")).probability("Y=1") == pytest.approx(0.373)


def test_interventions_match_the_truncated_factorization():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        net = create_random_network(rng, variable_count=6)
        hard_target, soft_target = net.variables[:2]
        hard_states, soft_states = net.states(hard_target), net.states(soft_target)
        row = create_random_rows(rng, (len(soft_states),))
        mutilated_net = net.replace(
            bn.Table(hard_target, hard_states, [1 / len(hard_states)] * len(hard_states)),
            bn.Table(soft_target, soft_states, row),
        )
        joint = compute_weighted_joint(mutilated_net, {hard_target: "s0"})
        treated = net.do({hard_target: "s0", soft_target: row.tolist()})
        np.testing.assert_allclose(compute_full_joint(treated), joint / joint.sum())
        assert_posterior(treated, treated.query(), joint / joint.sum())


@pytest.mark.parametrize(
    ("interventions", "message"),
    [
        ({"X": 2}, "no state"),
        ({"Q": 1}, "no variable"),
        ({"X": 1, "x": 0}, "two interventions"),
        ({"X": [0.5, 0.6]}, "intervention on X"),
        ({"X": create_binary_cpt("W", 0.5)}, "policy for X"),
        (create_binary_cpt("X", [0, 1], "Y"), "cycle"),
        ("X=1", "mapping"),
    ],
)
def test_invalid_interventions_are_rejected(interventions, message):
    with pytest.raises(bn.InputError, match=message):
        NET.do(interventions)


def test_commands_apply_the_do_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bn.save(NET, "net.json")
    (tmp_path / "rows.csv").write_text("W\n1\n")
    expected = {
        "query net.json Y -e W=1": "0.900000",
        "probability net.json Y=1 -e W=1": "0.9",
        "predict net.json rows.csv -t Y": "0.9",
        "sample net.json -n 1 -g U=0&W=0&Y=0": "0,1,0,0",
        "query net.json --do X=0": "--do names X twice",
    }
    for line, text in expected.items():
        assert text in CliRunner().invoke(main, [*line.split(), "--do", "X=1"]).output, line
