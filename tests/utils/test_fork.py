"""A forked process returns its result, or raises an error that names spawn. It never hangs."""

import json
import subprocess
import sys

import pytest

import beliefnet as bn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="fork is the default on Linux")

SCRIPT = """
import json, multiprocessing, sys
import polars as pl

def evaluate(expression):
    import beliefnet as bn
    try:
        eval(expression, globals() | {"bn": bn})
    except bn.BeliefNetError as error:
        return "spawn" if "spawn" in str(error) else repr(error)
    return "result"

path, setup, *expressions = sys.argv[1:]
exec(setup)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps({text: pool.apply_async(evaluate, [text]).get(30) for text in expressions}))
"""

FRAME_SETUP = """
import beliefnet as bn, numpy as np, pandas as pd
frame, lazy_frame = pl.read_csv(path), pl.scan_csv(path)
arrow_table, pandas_frame = frame.to_arrow(), pd.read_csv(path)
numbers = np.random.default_rng(0).normal(size=len(frame))
mixed_frame = pandas_frame.assign(number=numbers, text=numbers.astype(str))
dataset = bn.learning.prepare(path)
net = bn.learn(dataset)
"""


@pytest.fixture
def run_forked(tmp_path):
    bn.example("fire").sample(3000, seed=0).write_csv(tmp_path / "cases.csv")

    def run_script(setup, *expressions):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "cases.csv", setup, *expressions]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    return run_script


def test_no_entry_point_deadlocks_after_parent_used_polars(run_forked):
    supported = [
        "net.query('Fire', {'Smoke': 'true'})",
        "net.sample(300_000, blanks=0.1)",
        "bn.analysis.why(net, 'Fire', {'Report': 'true'}).to_frame()",
        "bn.learn(dataset)",
    ]
    calls = ["bn.learn({})", "bn.fit(net, {})", "bn.learning.evaluate(net, {}, 'Fire')"]
    calls.append("bn.causal.effect({}, 'Report', {{'Smoke': 'true'}}, graph='Smoke -> Report')")
    tables = ["path", "frame", "lazy_frame", "arrow_table", "pandas_frame", "dataset"]
    others = [call.format(table) for call in calls for table in tables]
    others += [
        "net.predict(frame)",
        "net.predict(arrow_table)",
        "net.predict(mixed_frame)",
        "bn.learn(mixed_frame)",
    ]
    others.append("bn.learning.NetworkClassifier().fit(numbers[:, None], numbers > 0)")
    outcomes = run_forked(FRAME_SETUP, *supported, *others)
    assert {outcomes[expression] for expression in supported} == {"result"}
    assert {
        text: value for text, value in outcomes.items() if value not in ("result", "spawn")
    } == {}


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("import beliefnet; beliefnet.example('fire').query()", "result"),
        ("import beliefnet; pl.read_csv(path)", "spawn"),
        ("pl.read_csv(path)", "spawn"),
        ("", "result"),
    ],
)
def test_error_is_raised_only_if_parent_started_polars_threads(run_forked, setup, expected):
    assert run_forked(setup, "bn.learn(path)") == {"bn.learn(path)": expected}
