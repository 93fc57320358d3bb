"""``beliefnet uai``, against enumeration and the published results."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import SHARED_DIRECTORY, requires_shared_data

from beliefnet.cli.main import main
from beliefnet.formats.uai_queries import read_evidence

pytestmark = pytest.mark.usefixtures("numba_backend")


def solve_task(model, task, *options):
    result = CliRunner().invoke(main, ["uai", str(model), "--task", task, *map(str, options)])
    assert result.exit_code == 0, result.output
    name, *values = result.stdout.split()
    assert name == task
    return list(map(float, values))


def test_every_task_matches_enumeration_on_unnormalized_factors(tmp_path):
    rng = np.random.default_rng(0)
    model, evidence, query = (tmp_path / name for name in ("m.uai", "m.evid", "m.query"))
    evidence.write_text("1 4 0")
    query.write_text("2 3 0")
    for _ in range(40):
        cardinalities = rng.integers(1, 4, 6)
        scopes = [rng.permutation(6)[: rng.integers(4)].tolist() for _ in range(5)]
        tables = [1e70 * np.asarray(rng.random(cardinalities[scope])) for scope in scopes[:3]]
        tables += [
            rng.dirichlet(
                np.ones(cardinalities[scope][-1:] if scope else 1), cardinalities[scope][:-1]
            )
            for scope in scopes[3:]
        ]
        lines = [["MARKOV", 6, *cardinalities, 5], *([len(scope), *scope] for scope in scopes)]
        lines += [[table.size, *table.ravel()] for table in tables]
        model.write_text("\n".join(" ".join(map(str, line)) for line in lines))
        joint = np.ones(cardinalities)
        for scope, table in zip(scopes, tables, strict=True):
            joint = np.einsum(joint, range(6), table.reshape(cardinalities[scope]), scope, range(6))
        joint[:, :, :, :, 1:] = 0
        assert solve_task(model, "PR", "--evidence", evidence) == pytest.approx(
            [math.log10(joint.sum())]
        )
        rows = [
            [cardinalities[i], *np.einsum(joint, range(6), [i]) / joint.sum()] for i in range(6)
        ]
        assert solve_task(model, "MAR", "--evidence", evidence) == pytest.approx(
            [6, *np.concatenate(rows)]
        )
        _, *states = map(int, solve_task(model, "MPE", "--evidence", evidence))
        assert joint[tuple(states)] == pytest.approx(joint.max())
        fields = list(map(int, solve_task(model, "MMAP", "--evidence", evidence, "--query", query)))
        pair_marginal = np.einsum(joint, range(6), [3, 0])
        assert (fields[0], fields[1], fields[3]) == (2, 3, 0)
        assert pair_marginal[fields[2], fields[4]] == pytest.approx(pair_marginal.max())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [[]]),
        ("0", [[]]),
        ("1\n0", [[]]),
        ("2 0 1 2 0", [[(0, 1), (2, 0)]]),
        ("2\r\n0 1\r\n2 0\r\n", [[(0, 1), (2, 0)]]),
        ("1\n2 0 1 2 0", [[(0, 1), (2, 0)]]),
        ("2\n0\n1 2 0", [[], [(2, 0)]]),
        ("2\n0 1\n1 0", [[(0, 1), (1, 0)]]),
    ],
)
def test_both_evidence_formats_are_parsed(tmp_path, text, expected):
    (tmp_path / "e").write_text(text)
    assert read_evidence(tmp_path / "e", [2, 2, 2]) == expected


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ("1 2 0", "no variable 2"),
        ("1\n0 2", "no state 2"),
        ("3 0 1", "counts do not match"),
        ("2 0 0 1 1", "impossible: 0=0, 1=1"),
    ],
)
def test_invalid_evidence_is_reported(tmp_path, evidence, message):
    (tmp_path / "m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 0 0 1")
    (tmp_path / "e").write_text(evidence)
    arguments = ["uai", str(tmp_path / "m.uai"), "--task", "MAR", "--evidence", str(tmp_path / "e")]
    assert message in CliRunner().invoke(main, arguments).stderr


@requires_shared_data
def test_results_match_the_published_values():
    for name, reference in json.loads((SHARED_DIRECTORY / "hard/answers.json").read_text()).items():
        path = SHARED_DIRECTORY / "hard" / name
        if "open" in reference or path.suffix != ".gz":
            continue
        options = ["--evidence", path.with_suffix(".evid")] * path.with_suffix(".evid").exists()
        assert solve_task(path, "PR", *options) == pytest.approx(
            [reference["log10_evidence"]], abs=1e-4
        )
        if path.with_suffix(".MAR").exists():
            expected = list(map(float, path.with_suffix(".MAR").read_text().split()[1:]))
            assert solve_task(path, "MAR", *options) == pytest.approx(expected, abs=1e-5), name
