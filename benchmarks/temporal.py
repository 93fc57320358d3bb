"""Dynamic networks: the time per step, and the time and memory for long sequences."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import beliefnet as bn
from beliefnet.cli.main import main
from benchmarks.harness import format_seconds, get_peak_memory, measure_median_seconds, run_isolated

_STATES = ["a", "b"]
_MODELS = {"umbrella": (1, 1), "sensors": (1, 20), "coupled": (5, 5)}
"""The number of hidden chains and of sensors in each model."""


def create_model(chain_count, sensor_count):
    rng = np.random.default_rng(0)

    def create_cpt(name, *parents):
        parents = list(dict.fromkeys(parents))
        return bn.Table(name, _STATES, rng.dirichlet([2, 2], (2,) * len(parents)), parents)

    initial = [create_cpt(f"X{chain}") for chain in range(chain_count)]
    initial += [
        create_cpt(f"Y{sensor}", f"X{sensor % chain_count}") for sensor in range(sensor_count)
    ]
    transition = [
        create_cpt(f"X{chain}", f"X{chain}[t-1]", f"X{(chain + 1) % chain_count}[t-1]")
        for chain in range(chain_count)
    ]
    return bn.DynamicNetwork(initial, transition)


def create_observations(sensor_count, step_count):
    rng, labels = np.random.default_rng(1), pl.Series(_STATES)
    return pl.DataFrame(
        {
            f"Y{sensor}": labels.gather(rng.integers(2, size=step_count))
            for sensor in range(sensor_count)
        }
    )


def check_against_unrolled_network(net, frame):
    rows = frame.to_dicts()
    evidence = [
        {net.name_at(name, step): row[name] for name in row} for step, row in enumerate(rows)
    ]
    expected = net.unroll(len(rows)).query(evidence=evidence)
    smoothed = [expected[f"X0[{step}]"]["a"] for step in range(len(rows))]
    np.testing.assert_allclose(net.smooth(frame)["X0=a"], smoothed)
    np.testing.assert_allclose(net.filter(frame)["X0=a"][-1], smoothed[-1])
    np.testing.assert_allclose(net.filter(frame)["log_evidence"][-1], expected.log_evidence)


def measure_step_seconds(net, frame):
    rows = frame[:2000].to_dicts()
    return [
        measure_median_seconds(lambda: net.filter(frame, "X0"), 3) / len(frame),
        measure_median_seconds(lambda: net.smooth(frame, "X0"), 3) / len(frame),
        measure_median_seconds(lambda: net.mpe(frame), 3) / len(frame),
        measure_median_seconds(lambda: net.filter(rows, "X0"), 3) / len(rows),
    ]


def measure_command_memory(directory):
    paths = [str(directory / name) for name in ("net.json", "steps.csv", "out.csv")]
    main(["filter", *paths[:2], "-o", paths[2]], standalone_mode=False)
    return get_peak_memory()


def run_suite(options, report):
    report.print_row("a step of", "filter", "smooth", "mpe", "one at a time")
    for name, (chain_count, sensor_count) in _MODELS.items():
        if name in (options.only or _MODELS):
            net = create_model(chain_count, sensor_count)
            frame = create_observations(sensor_count, 10**5)
            check_against_unrolled_network(net, frame[:30])
            report.print_row(name, *map(format_seconds, measure_step_seconds(net, frame)))
    net, frame = create_model(1, 1), create_observations(1, 4 * 10**6)
    short_seconds, long_seconds = (
        measure_median_seconds(partial(net.filter, frame[:step_count], "X0"), 3)
        for step_count in (10**5, 10**6)
    )
    report.check_target("filtering a million steps, seconds", long_seconds, max_value=1.5)
    report.check_target("ten times the steps, time", long_seconds / short_seconds, max_value=12)
    peak_bytes = []
    with TemporaryDirectory() as directory:
        bn.save(net, Path(directory, "net.json"))
        for step_count in (10**6, 4 * 10**6):
            frame[:step_count].write_csv(Path(directory, "steps.csv"))
            peak_bytes.append(run_isolated(measure_command_memory, Path(directory), timeout=120))
    report.check_target(
        "four million steps against one, peak memory", peak_bytes[1] / peak_bytes[0], max_value=1.2
    )
