"""The coverage of confidence intervals, on seeded samples of models with known effects."""

import numpy as np
import polars as pl
import pytest
from helpers import create_binary_cpt
from scipy.stats import beta, binom

import beliefnet as bn
from beliefnet.causal import EmptyStratumError, effect

TREATED, CONTROL = {"X": 1}, {"X": 0}
FORK = "X <- Z -> Y; X -> Y"


def create_trial(treated_events, control_events, arm_size):
    outcomes = np.arange(arm_size) < np.array([[treated_events], [control_events]])
    return pl.DataFrame({"X": np.repeat([1, 0], arm_size), "Y": outcomes.ravel().astype(int)})


@pytest.mark.parametrize("arm_size", [5, 30])
def test_a_proportion_is_covered_at_every_rate(arm_size):
    counts = np.arange(arm_size + 1)
    trials = (create_trial(count, 0, arm_size) for count in counts)
    rows = [effect(trial, "Y", TREATED, graph="X -> Y").average for trial in trials]
    lower, upper = np.array([(row.lower, row.upper) for row in rows]).T
    rates = np.linspace(0.001, 0.999, 500)[:, None]
    is_covered = (lower <= rates) & (rates <= upper)
    assert (binom.pmf(counts, arm_size, rates) * is_covered).sum(axis=1).min() >= 0.93
    clopper_pearson_upper = beta.ppf(0.975, counts[:-1] + 1, arm_size - counts[:-1])
    assert upper[:-1] == pytest.approx(clopper_pearson_upper, abs=0.05)


def test_a_difference_of_rare_events_is_covered():
    counts = np.array(list(np.ndindex(7, 7)))
    rows = [
        effect(create_trial(*pair, 30), "Y", TREATED, versus=CONTROL, graph="X -> Y", resamples=119)
        for pair in counts
    ]
    lower, upper = np.array([(row.average.lower, row.average.upper) for row in rows]).T
    for rates in (0.03, 0.03), (0.03, 0), (0.001, 0.06), (0.07, 0.02):
        is_covered = (lower <= rates[0] - rates[1]) & (rates[0] - rates[1] <= upper)
        assert binom.pmf(counts, 30, rates).prod(axis=1) @ is_covered >= 0.93


MODELS = {
    "adjusted": (FORK, None, {"Z": (0.4,), "X": ([0.3, 0.7], "Z")}, ("X", "Z")),
    "conditional": (FORK, {"Z": 1}, {"Z": (0.4,), "X": ([0.3, 0.7], "Z")}, ("X", "Z")),
    "front door": (
        "X -> M -> Y; X <-> Y",
        None,
        {"U": (0.5,), "X": ([0.3, 0.7], "U"), "M": ([0.25, 0.75], "X")},
        ("M", "U"),
    ),
    "ratio": (
        "W -> Z -> X -> Y; X <-> W <-> Y",
        None,
        {"U": (0.5,), "W": ([0.3, 0.7], "U"), "Z": ([0.4, 0.6], "W"), "X": ([0.4, 0.6], "Z")},
        ("X", "U"),
    ),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("versus", [None, CONTROL])
def test_identified_effects_on_rare_events_are_covered(model, versus):
    graph, evidence, causes, parents = MODELS[model]
    cpts = [create_binary_cpt(name, *arguments) for name, arguments in causes.items()]
    net = bn.Network([*cpts, create_binary_cpt("Y", [0.002, 0.005, 0.02, 0.04], *parents)])
    expected = effect(net, "Y", TREATED, evidence, versus=versus).average
    expected = expected.difference if versus else expected.value
    is_covered, widths = [], []
    for seed in range(24):
        options = {"versus": versus, "graph": graph, "resamples": 39, "seed": seed}
        try:
            row = effect(net.sample(100, seed=seed), "Y", TREATED, evidence, **options).average
        except EmptyStratumError:
            continue
        is_covered.append(row.lower <= expected <= row.upper)
        widths.append(row.upper - row.lower)
    assert len(is_covered) > 16
    assert np.mean(is_covered) >= 0.93
    assert np.median(widths) < (1 if model == "ratio" else 0.6)


def test_the_stratum_with_the_largest_influence_determines_the_limit():
    """Z=0 has 99% of the weight, and no event in its 30 treated rows."""
    rows = np.repeat([[0, 1, 0], [0, 0, 1], [1, 1, 0]], [30, 1950, 20], axis=0)
    data = pl.DataFrame(rows, schema=["Z", "X", "Y"], orient="row")
    upper = effect(data, "Y", TREATED, graph=FORK).of(1).upper
    assert upper == pytest.approx(1 - 0.025 ** (1 / 30), abs=0.025)


def test_many_strata_do_not_inflate_the_interval():
    data = pl.DataFrame(list(np.ndindex(50, 2, 2)) * 20, schema=["Z", "X", "Y"], orient="row")
    row = effect(data, "Y", TREATED, graph=FORK).of(1)
    assert 1 < (row.upper - row.lower) / (2 * 1.96 * 0.5 / 2000**0.5) < 1.25


def test_strata_with_one_row_in_each_arm_are_covered():
    rng, strata, is_covered = np.random.default_rng(0), np.arange(80) // 2, []
    for seed in range(30):
        data = pl.DataFrame({"Z": strata, "X": [0, 1] * 40, "Y": rng.integers(2, size=80)})
        row = effect(data, "Y", TREATED, graph=FORK, resamples=79, seed=seed).average
        is_covered.append(row.lower <= 0.5 <= row.upper < row.lower + 0.7)
    assert np.mean(is_covered) >= 0.93


def test_a_constant_outcome_is_not_certain():
    data = create_trial(0, 0, 30)
    assert 0.85 < effect(data, "Y", TREATED, graph="X -> Y").of(0).lower < 0.92
    average = effect(data.with_columns(Y=7), "Y", TREATED, versus=CONTROL, graph="X -> Y").average
    assert (average.lower, average.upper) == (-np.inf, np.inf)


def test_the_resample_count_is_increased_to_resolve_the_level():
    data = create_trial(3, 5, 30)
    assert "from 39 resamples" in effect(data, "Y", TREATED, graph="X -> Y", resamples=1).notes[-1]
    with pytest.raises(bn.InputError, match="requires more than 1,000,000 resamples"):
        effect(data, "Y", TREATED, graph="X -> Y", level=1 - 1e-9)
