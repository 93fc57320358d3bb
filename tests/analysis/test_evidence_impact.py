import math

import numpy as np
import pytest
from helpers import create_binary_cpt, create_random_evidence, create_random_network

import beliefnet as bn
from beliefnet.analysis import retraction, why
from beliefnet.inference.lowering import LoweredNetwork

BURGLARY = bn.example("burglary")


@pytest.mark.parametrize(
    ("target", "evidence", "reasoning", "posterior"),
    [
        ("Burglary", "JohnCalls and MaryCalls", "diagnostic", 0.284171835),
        ("Burglary", "JohnCalls and not MaryCalls", "diagnostic", 0.005129858),
        ("JohnCalls", "Burglary", "predictive", 0.849017),
        ("Burglary", "Alarm and Earthquake", "intercausal", 0.003268424),
        ("Burglary", "JohnCalls and Earthquake", "intercausal", 0.002886613),
        ("Alarm", "JohnCalls and not Earthquake", "mixed", 0.033788238),
        ("Burglary", "Earthquake", "none", 0.001),
        ("Burglary", "Burglary and Alarm", "direct", 1),
        ("Burglary", None, "none", 0.001),
    ],
)
def test_textbook_reasoning_patterns_are_classified(target, evidence, reasoning, posterior):
    result = why(BURGLARY, target, evidence, state="true")
    assert (result.reasoning, result.posterior) == (reasoning, pytest.approx(posterior, abs=1e-9))


@pytest.mark.parametrize("seed", range(30))
def test_effects_match_queries_and_paths_match_separation(seed):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng, zero_fraction=0)
    evidence = create_random_evidence(rng, net, 0.4)
    evidence.pop("V3", None)
    result = why(net, "V3", evidence)
    log_product = sum(net.query([], dict([finding])).log_evidence for finding in evidence.items())
    assert result.conflict == pytest.approx(
        log_product - net.query([], evidence).log_evidence, abs=1e-9
    )
    for row in result:
        name = row.finding.partition("=")[0]
        other_evidence = {other: state for other, state in evidence.items() if other != name}
        assert row.without == pytest.approx(net.query("V3", other_evidence)["V3"][result.state])
        assert bool(row.paths) != net.d_separated(name, "V3", list(other_evidence))


def test_one_path_is_reported_for_each_target_arc():
    [row] = why(bn.example("sprinkler"), "A", {"D": "true"})
    assert row.paths == ("D <- B <- A", "D <- C <- A")


@pytest.mark.parametrize(
    "soft_evidence",
    [
        {"Alarm": bn.Likelihood({"true": 900, "false": 1})},
        {"Alarm": bn.Jeffrey({"true": 0.4, "false": 0.6})},
        "JohnCalls or MaryCalls",
    ],
)
def test_soft_finding_activates_a_collider(soft_evidence):
    result = why(BURGLARY, "Burglary", ["Earthquake", soft_evidence], state="true")
    [earthquake_row] = [row for row in result if row.finding == "Earthquake=true"]
    assert earthquake_row.paths == ("Earthquake -> Alarm <- Burglary",)
    assert earthquake_row.without == pytest.approx(BURGLARY.probability("Burglary", soft_evidence))
    assert earthquake_row.effect < 0 and math.isfinite(result.conflict)


def test_impossible_evidence_is_rejected():
    with pytest.raises(bn.ImpossibleEvidenceError):
        why(bn.example("sprinkler"), "A", "E and not C")


@pytest.mark.parametrize("seed", range(40))
def test_shared_queries_match_separate_queries(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    net = create_random_network(rng, zero_fraction=0.3)
    sample = net.sample(1, seed=seed).row(0, named=True)
    evidence = [{name: state} for name, state in sample.items() if rng.random() < 0.5]
    name = net.variables[seed % len(net)]
    evidence.append({name: bn.Likelihood({state: rng.random() for state in net.states(name)})})
    if seed % 4 == 0:
        evidence.append(bn.Is("V0", sample["V0"]) | bn.Is("V1", sample["V1"]))
    for state in net.states("V3"):
        results = []
        for min_findings in 1, 1000:
            monkeypatch.setattr(retraction, "_MIN_SHARED_FINDINGS", min_findings)
            result = why(net, "V3", evidence, state=state)
            rows = sorted(result, key=lambda row: row.finding)
            results.append([result.conflict, *(value for row in rows for value in row[1:4])])
        assert results[0] == pytest.approx(results[1], abs=1e-9)


@pytest.mark.parametrize("is_chain", [False, True])
def test_the_query_count_does_not_grow_with_the_findings(is_chain, monkeypatch):
    cpts = [create_binary_cpt("H0", 0.3)]
    for index in range(1, 301):
        cpts.append(create_binary_cpt(f"H{index}", [0.1, 0.8], f"H{(index - 1) * is_chain}"))
        cpts.append(create_binary_cpt(f"F{index}", [0.4, 0.6], f"H{index}"))
    net, evidence = bn.Network(cpts), {f"F{index}": index % 2 for index in range(1, 301)}
    calls, apply_findings = [], LoweredNetwork.apply_findings
    monkeypatch.setattr(
        LoweredNetwork, "apply_findings", lambda *args: calls.append(1) or apply_findings(*args)
    )
    [row] = [row for row in why(net, "H0", evidence, state=1) if row.finding == "F2=0"]
    assert len(calls) < 10
    assert row.paths == ("F2 <- H2 <- H1 <- H0" if is_chain else "F2 <- H2 <- H0",)
    assert row.alone == pytest.approx(net.probability("H0=1", {"F2": evidence.pop("F2")}))
    assert row.without == pytest.approx(net.probability("H0=1", evidence))
