"""Worked examples from the textbooks, and the standard networks' reference results."""

import gzip
import json

import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, requires_shared_data

import beliefnet as bn

TRUE, FALSE = "true", "false"


@pytest.mark.parametrize(
    ("example", "target", "evidence", "expected"),
    [
        ("sprinkler", "D", {}, 0.6995),
        ("sprinkler", "E", {}, 0.364),
        ("sprinkler", "A", {"D": TRUE, "E": FALSE}, 0.357202521),
        ("sprinkler", "A", "D or E", 0.628558631),
        ("burglary", "Burglary", {"JohnCalls": TRUE, "MaryCalls": TRUE}, 0.284171835),
        ("burglary", "Burglary", "JohnCalls and not MaryCalls", 0.005129858),
        ("burglary", "JohnCalls", {"Burglary": TRUE}, 0.849017),
        ("burglary", "Burglary", {"Alarm": TRUE}, 0.373551228),
        ("burglary", "Burglary", {"Alarm": TRUE, "Earthquake": TRUE}, 0.003268424),
        ("burglary", "Burglary", {"JohnCalls": TRUE, "Earthquake": TRUE}, 0.002886613),
        ("burglary", "Alarm", {"JohnCalls": TRUE, "Earthquake": FALSE}, 0.033788238),
        ("fire", "Tampering", {"Report": TRUE}, 0.399169),
        ("fire", "Fire", {"Report": TRUE}, 0.230505),
        ("fire", "Smoke", {"Report": TRUE}, 0.215149),
        ("fire", "Tampering", {"Report": TRUE, "Smoke": TRUE}, 0.028436),
        ("fire", "Fire", {"Report": TRUE, "Smoke": TRUE}, 0.964234),
        ("fire", "Tampering", {"Report": TRUE, "Smoke": FALSE}, 0.500797),
        ("fire", "Fire", {"Report": TRUE, "Smoke": FALSE}, 0.029369),
    ],
)
def test_posteriors_match_the_textbook(example, target, evidence, expected):
    net, tolerance = bn.example(example), 5e-7 if example == "fire" else 5e-10
    assert net.query(target, evidence)[target][TRUE] == pytest.approx(expected, abs=tolerance)
    assert net.probability(target, evidence) == pytest.approx(expected, abs=tolerance)


def test_event_probabilities_match_the_textbook():
    sprinkler, burglary = bn.example("sprinkler"), bn.example("burglary")
    assert sprinkler.probability(dict.fromkeys("ABCDE", TRUE)) == pytest.approx(0.06384)
    assert sprinkler.probability("B or C", "D") == pytest.approx(1, abs=1e-15)
    sentence = "JohnCalls and MaryCalls and Alarm and not Burglary and not Earthquake"
    assert burglary.probability(sentence) == pytest.approx(0.00062811126)
    assert (burglary.free_parameters, burglary.joint_parameters) == (10, 31)


@requires_shared_data
def test_marginals_match_the_reference_results(numba_backend):
    with gzip.open(SHARED_DIRECTORY / "networks/answers.json.gz") as file:
        references = json.load(file)
    assert sum(map(len, references.values())) == 72
    for name, queries in references.items():
        net = bn.load(SHARED_DIRECTORY / f"networks/{name}.bif.gz")
        for query in 3 * queries:  # repeated queries may run on a compiled circuit
            posterior = net.query(evidence=query["evidence"], memory="1GB")
            assert posterior.log_evidence == pytest.approx(query["log_evidence"], abs=1e-9), name
            actual = np.concatenate([posterior[variable].array for variable in query["marginals"]])
            expected = np.concatenate(list(query["marginals"].values()))
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9, err_msg=name)
