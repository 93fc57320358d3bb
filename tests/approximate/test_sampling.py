"""Compares the distribution of ``Network.sample`` with enumeration."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import (
    compute_weighted_joint,
    create_binary_cpt,
    create_random_evidence,
    create_random_network,
    create_structured_network,
)

import beliefnet as bn
from beliefnet.cli.main import main


def assert_sampled_from(frame, joint):
    counts = np.zeros(joint.shape)
    np.add.at(counts, tuple(column.to_physical().to_numpy() for column in frame), 1)
    expected = len(frame) * joint / joint.sum()
    assert not counts[joint == 0].any()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 4).all()


@pytest.mark.parametrize("create_network", [create_random_network, create_structured_network])
def test_samples_follow_the_posterior(create_network, numba_backend):
    rng = np.random.default_rng(0)
    for seed in range(20):
        net = create_network(rng)
        evidence = create_random_evidence(rng, net, observed_fraction=0.25 * (seed % 2))
        joint = compute_weighted_joint(net, evidence)
        if joint.any():
            assert_sampled_from(net.sample(5000, evidence, seed=seed), joint)
        else:
            with pytest.raises(bn.ImpossibleEvidenceError):
                net.sample(1, evidence)


def test_sampling_accepts_every_form_of_evidence(backend):
    net = bn.example("burglary")
    evidence = [
        "JohnCalls or Earthquake",
        {"Alarm": bn.Jeffrey({"true": 0.4, "false": 0.6})},
        {"MaryCalls": bn.Likelihood({"true": 5, "false": 1})},
    ]
    assert_sampled_from(
        net.sample(2000, evidence, seed=0), net.joint(net.variables, evidence).array
    )


def test_sampling_with_evidence_probability_that_underflows():
    sensors = [
        create_binary_cpt(f"S{index}", [1e-200, 0.5][:: (-1) ** index], "A") for index in range(8)
    ]
    net = bn.Network([create_binary_cpt("A", 0.3), *sensors])
    frame = net.sample(2000, {sensor.name: 1 for sensor in sensors}, seed=0)
    assert (frame["A"] == "1").mean() == pytest.approx(0.3, abs=0.04)


def test_sampling_gates_with_many_parents_and_high_cardinality():
    causes = [create_binary_cpt(f"C{index}", 0.01) for index in range(100)]
    effect = bn.NoisyOr("E", {cause.name: {1: 0.5} for cause in causes})
    row = np.arange(300) % 3 / 300
    frame = bn.Network([*causes, effect, bn.Table("Wide", range(300), row)]).sample(9000, seed=0)
    assert (frame["E"] == "true").mean() == pytest.approx(1 - 0.995**100, abs=0.02)
    assert_sampled_from(frame[["Wide"]], row)


def test_probabilities_below_one_in_256_are_sampled():
    row = np.array([0, 1e-4, 1e-3, 0, 0.9988, 1e-4, 0])
    assert_sampled_from(bn.Network([bn.Table("A", range(7), row)]).sample(10**6, seed=0), row)


def test_blanks_option_masks_cells_without_changing_the_samples():
    net = bn.example("burglary")
    complete, incomplete = net.sample(4000, seed=1), net.sample(4000, seed=1, blanks=0.25)
    assert complete.schema == {name: pl.Enum(net.states(name)) for name in net}
    assert incomplete.null_count().to_numpy().mean() == pytest.approx(1000, abs=50)
    assert all((incomplete[name] == complete[name]).all() for name in net)
    assert net.sample(0).schema == complete.schema


@pytest.mark.parametrize("options", [{"n": -1}, {"n": 1.5}, {"seed": "x"}, {"blanks": 2}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(bn.InputError):
        bn.example("burglary").sample(**{"n": 1, **options})


def test_sample_command_matches_the_python_api(tmp_path):
    path = tmp_path / "samples.parquet"
    options = ["-n", "50", "--seed", "3", "-e", "Alarm=true", "-o", str(path)]
    assert CliRunner().invoke(main, ["sample", "burglary", *options]).exit_code == 0
    expected = bn.example("burglary").sample(50, {"Alarm": True}, seed=3)
    assert pl.read_parquet(path).rows() == expected.rows()
