"""Every evidence form, CPT type, query and method, compared with enumeration."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from helpers import (
    compute_full_joint,
    compute_marginal,
    create_random_rows,
    create_structured_network,
)

import beliefnet as bn

pytestmark = pytest.mark.usefixtures("numba_backend")

SAMPLING_METHODS = ["importance", "likelihood-weighting", "rejection", "gibbs"]
ITERATIVE_METHODS = ["loopy", "join-graph", "mean-field", "mini-buckets"]
EVIDENCE_FORMS = ["none", "state", "set", "sentence", "likelihood", "jeffrey", "all"]


def create_network(rng):
    """Create the Boolean CPT types, with a three-state noisy-MAX and table as descendants."""
    net, levels = create_structured_network(rng, 8), ["high", "low", "absent"]
    causes = {
        parent: {"true": create_random_rows(rng, (3,), zero_fraction=0)}
        for parent in ("V2", "V5", "V7")
    }
    return net.add(
        bn.NoisyMax("Max", levels, causes, leak=[0.05, 0.1, 0.85]),
        bn.Table(
            "Last", levels, create_random_rows(rng, (3, 2, 3), zero_fraction=0), ["Max", "V6"]
        ),
    )


def reshape_to_axis(net, name, values):
    return np.reshape(values, [-1 if other == name else 1 for other in net.variables])


def create_evidence(form, net):
    """Return evidence of one form, and the conditioned joint, which sums to P(e)."""
    sentence_mask = reshape_to_axis(net, "V3", [True, False]) | reshape_to_axis(
        net, "Max", [True, False, False]
    )
    findings_by_form = {
        "state": ({"Last": "low"}, reshape_to_axis(net, "Last", [0, 1, 0])),
        "set": ({"Last": {"high", "low"}}, reshape_to_axis(net, "Last", [1, 1, 0])),
        "sentence": ("V3 or Max=high", sentence_mask),
        "likelihood": (
            {"V4": bn.Likelihood({"true": 3, "false": 0.5})},
            reshape_to_axis(net, "V4", [3, 0.5]),
        ),
    }
    selected = [entry for name, entry in findings_by_form.items() if form in (name, "all")]
    evidence = [finding for finding, _ in selected]
    joint = math.prod([weights for _, weights in selected], start=compute_full_joint(net))
    if form in ("jeffrey", "all"):
        evidence.append({"Max": bn.Jeffrey({"high": 0.7, "low": 0.1, "absent": 0.2})})
        marginal = compute_marginal(net, joint, "Max")
        if not marginal.all():
            return evidence, 0 * joint
        joint = joint * reshape_to_axis(net, "Max", [0.7, 0.1, 0.2] / marginal)
    return evidence, joint


def generate_scenarios():
    for seed, form in itertools.product(range(4), EVIDENCE_FORMS):
        net = create_network(np.random.default_rng(seed))
        evidence, joint = create_evidence(form, net)
        if joint.any():
            yield net, evidence, joint


def get_probability(net, joint, assignment):
    return joint[tuple(net.states(name).index(assignment[name]) for name in net.variables)]


def test_exact_queries_match_enumeration():
    for net, evidence, joint in generate_scenarios():
        for options in ({}, {"memory": "1MB"}, {"method": "approximate", "seconds": 5}):
            posterior = net.query(evidence=evidence, **options)
            assert posterior.exact
            assert posterior.log_evidence == pytest.approx(math.log(joint.sum()), abs=1e-9)
            for name in net:
                np.testing.assert_allclose(
                    posterior[name], compute_marginal(net, joint, name), atol=1e-9
                )
            best = net.mpe(evidence, **options)
            assert best.log_probability == pytest.approx(math.log(joint.max()))
            assert get_probability(net, joint, best.assignment) == pytest.approx(joint.max())
        pair = compute_marginal(net, joint, "Max", "V1")
        np.testing.assert_allclose(net.joint(["Max", "V1"], evidence), pair, atol=1e-9)
        assert net.probability("Max=low or V1", evidence) == pytest.approx(1 - pair[::2, 1].sum())
        actual = [
            explanation.log_probability
            for explanation in net.explanations(3, ["Max", "V1"], evidence)
        ]
        expected = np.sort(pair[pair > 0])[::-1][:3] * joint.sum()
        np.testing.assert_allclose(actual, np.log(expected), atol=1e-9)


def test_sample_frequencies_match_the_marginals():
    for net, evidence, joint in generate_scenarios():
        rows = net.sample(4000, evidence, seed=0)
        assert all(
            get_probability(net, joint, assignment) > 0
            for assignment in rows.head(200).iter_rows(named=True)
        )
        for name in net:
            frequencies = (
                np.bincount(rows[name].to_physical(), minlength=len(net.states(name))) / 4000
            )
            np.testing.assert_allclose(frequencies, compute_marginal(net, joint, name), atol=0.04)


@pytest.mark.parametrize("method", SAMPLING_METHODS)
def test_sampling_methods_are_within_their_standard_errors(method):
    for net, evidence, joint in generate_scenarios():
        posterior = net.query(evidence=evidence, method=method, samples=3000, seed=0)
        assert posterior.method == method
        for name in net:
            tolerance = 6 * np.array(list(posterior.standard_errors[name].values())) + 2e-3
            assert (
                abs(posterior[name].array - compute_marginal(net, joint, name)) <= tolerance
            ).all()


@pytest.mark.parametrize("method", ITERATIVE_METHODS)
def test_iterative_methods_report_valid_exactness_and_bounds(method):
    for net, evidence, joint in generate_scenarios():
        posterior = net.query(evidence=evidence, method=method, iterations=20)
        for name in net:
            expected = compute_marginal(net, joint, name)
            assert sum(posterior[name].values()) == pytest.approx(1)
            assert not posterior.exact or np.allclose(posterior[name], expected)
            if method == "mini-buckets":
                lower, upper = np.array(list(posterior.bounds[name].values())).T
                assert ((lower - 1e-9 <= expected) & (expected <= upper + 1e-9)).all()


def test_predict_matches_enumeration():
    for seed in range(4):
        net = create_network(np.random.default_rng(seed))
        rows = net.sample(30, seed=0, blanks=0.6).with_columns(pl.all().cast(pl.String))
        for row, scores in zip(rows.to_dicts(), net.predict(rows, "Max").rows(), strict=True):
            evidence = {name: state for name, state in row.items() if state is not None}
            masks = [
                reshape_to_axis(net, name, np.equal(net.states(name), evidence[name]))
                for name in evidence
            ]
            joint = math.prod(masks, start=compute_full_joint(net))
            expected = [*compute_marginal(net, joint, "Max"), math.log(joint.sum())]
            np.testing.assert_allclose(scores, expected, atol=1e-9)
