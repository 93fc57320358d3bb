"""The time limit of the search for a minimal conflict."""

from itertools import count

import pytest

import beliefnet as bn
from beliefnet.inference import conflict


@pytest.mark.parametrize("parent_count", [3, 2000])
def test_minimisation_stops_at_the_deadline_with_a_valid_conflict(parent_count, monkeypatch):
    names = [f"P{index}" for index in range(parent_count)]
    roots = [bn.Table(name, ["true", "false"], [0.5, 0.5]) for name in (*names, "Other")]
    net = bn.Network([*roots, bn.NoisyOr("Y", dict.fromkeys(names, 1.0))])
    expected = {"Y": "true", **dict.fromkeys(names, "false")}
    clock = count(0, 0.01)  # Each check of a subset takes 10 ms.
    monkeypatch.setattr(conflict, "monotonic", clock.__next__)
    subsets, simplify_factors = [], conflict.simplify_factors
    monkeypatch.setattr(
        conflict, "simplify_factors", lambda *args: subsets.append(1) or simplify_factors(*args)
    )
    with pytest.raises(bn.ImpossibleEvidenceError) as caught:
        net.query("Y", {**expected, "Other": "true"}, seconds=1)
    assert len(subsets) < 100
    assert caught.value.conflict == expected
    assert ("not be proved minimal" in str(caught.value)) == (parent_count == 2000)
