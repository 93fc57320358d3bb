"""Construction, editing and printing of networks and results."""

import math
import pickle

import numpy as np
import pytest
from helpers import create_binary_cpt

import beliefnet as bn

YES_NO = ["yes", "no"]
FLU = bn.Table("Flu", YES_NO, [0.1, 0.9])


def create_cough_network(rows):
    return bn.Network([bn.Table("Cough", YES_NO, rows, ["Flu"]), FLU])


def test_rows_can_be_keyed_in_any_order():
    keyed = create_cough_network({"no": {"no": 0.7, "yes": 0.3}, (True,): [0.8, 0.2]})
    assert keyed == create_cough_network([[0.8, 0.2], [0.3, 0.7]])
    assert keyed.variables == ("Cough", "Flu")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0.8, 0.2], [-0.1, 1.1]], "Cough for Flu=no has -0.1"),
        ([[math.nan, 0.2], [0.3, 0.7]], "Cough for Flu=yes has nan"),
        ([[0.8, 0.2], [0.2, 0.7]], "Cough for Flu=no sums to 0.9"),
        ({"yes": [0.8, 0.2]}, "Cough for Flu=no is missing"),
        ({"yes": [0.8, 0.2], "YES": [0.8, 0.2]}, "Cough for Flu=YES is given twice"),
        ({"yes": [0.8, 0.2], "maybe": [0.5, 0.5]}, "Flu has no state 'maybe'"),
        ({"yes": [1], "no": [1]}, "one number for each of yes, no"),
        ([0.8, 0.2], r"shape \(2,\), but needs \(2, 2\)"),
        ([[0.8, 0.2], [1]], "rows of equal length"),
        ({}, "Cough for Flu=yes is missing"),
    ],
)
def test_error_names_the_invalid_row(rows, message):
    with pytest.raises(bn.InputError, match=message):
        create_cough_network(rows)


def test_rounded_rows_are_normalized_and_others_kept_bit_for_bit():
    rows = [[0.33, 0.33, 0.33], [0.1, 0.2, 0.7 + 1e-13]]
    table = bn.Network([FLU, bn.Table("X", ["a", "b", "c"], rows, "Flu")]).table("X")
    np.testing.assert_allclose(table[0], 1 / 3)
    assert table[1].tolist() == rows[1]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("D", "A"), ("A", "C"), ("B", "A"), ("C", "B")], "cycle: A -> B -> C -> A$"),
        ([("A", "A")], "cycle: A -> A"),
        ([("Rain",), ("Wet", "Rian")], "Wet has the unknown parent 'Rian'. Did you mean Rain"),
        ([("A",), ("A",)], "More than one variable is named A"),
        ([("A",), ("B", "A", "A")], "parents of B repeat A"),
    ],
)
def test_error_describes_the_invalid_graph(nodes, message):
    with pytest.raises(bn.InputError, match=message):
        bn.Network(
            create_binary_cpt(name, [0.5] * 2 ** len(parents), *parents) for name, *parents in nodes
        )


def test_network_is_immutable():
    rows = np.array([[0.8, 0.2], [0.3, 0.7]])
    net = create_cough_network(rows)
    rows[0] = 0.5
    for copy in (net, pickle.loads(pickle.dumps(net))):
        assert copy.query(evidence={"Flu": True})["Cough"][True] == pytest.approx(0.8)
        with pytest.raises(ValueError, match="read-only"):
            copy.table("Cough")[0] = 0.5
    with pytest.raises(AttributeError):
        net.name = "other"
    with pytest.raises(AttributeError):
        net.cpt("Flu").states = ()


def test_editing_returns_a_new_network():
    net = create_cough_network([[0.8, 0.2], [0.3, 0.7]])
    reordered_net = net.replace(bn.Table("Flu", ["no", "yes"], [0.5, 0.5]))
    assert reordered_net.query()["Cough"]["yes"] == pytest.approx(0.55)
    assert reordered_net.query(evidence={"Flu": "yes"})["Cough"]["yes"] == pytest.approx(0.8)
    assert net.query()["Cough"]["yes"] == pytest.approx(0.35)
    assert net.remove("Cough").add(net.cpt("Cough")).cpts == net.cpts[::-1]
    with pytest.raises(bn.InputError, match="Cough would lose a parent"):
        net.remove("Flu")
    with pytest.raises(bn.InputError, match="Cough for Flu=yes is invalid"):
        net.replace(bn.Table("Flu", ["mild", "severe"], [0.5, 0.5]))


def test_exact_name_takes_precedence_and_ambiguous_name_is_rejected():
    net = bn.Network([bn.Table("X", ["low", "LOW", "high"], [0.1, 0.2, 0.7])])
    assert net.probability({"x": "LOW"}) == pytest.approx(0.2)
    assert net.probability({"X": " High "}) == pytest.approx(0.7)
    with pytest.raises(bn.InputError, match="could be low, LOW"):
        net.query(evidence={"X": "Low"})


def test_labels_match_in_any_unicode_normalization_form():
    net = bn.Network([bn.Table("Risque", ["\u00e9lev\u00e9", "bas"], [0.1, 0.9])])
    assert net.probability({"Risque": "e\u0301leve\u0301"}) == pytest.approx(0.1)


def test_results_are_mappings_that_print_and_pickle():
    net = create_cough_network([[0.8, 0.2], [0.3, 0.7]])
    posterior = net.query("Flu", {"Cough": "yes"})
    assert ("Flu" in posterior, "Cough" in posterior) == (True, False)
    assert pickle.loads(pickle.dumps(posterior)).to_dict() == {"Flu": dict(posterior["Flu"])}
    assert repr(posterior) == "Flu  yes  0.228571\n     no   0.771429\nln P(evidence) = -1.049822"
    assert posterior["Flu"].most_probable == "no"
    table = net.joint(["Flu", "Cough"])
    assert table["yes", "no"] == table[{"Cough": "no", "Flu": "yes"}] == pytest.approx(0.02)
    assert repr(table).splitlines()[:2] == ["Flu  Cough  probability", "yes  yes    0.080000"]
    assert "Cough  {yes, no}  <- Flu" in repr(net)
    assert repr(net.cpt("Cough")).splitlines()[-1] == "no   0.3  0.7"


def test_empty_network():
    assert bn.Network([]).query().log_evidence == 0
