"""Loading files that were written by other tools."""

import json

import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, requires_shared_data

import beliefnet as bn
from beliefnet.formats.uai import read_factors

pytestmark = requires_shared_data

FORMATS_DIRECTORY = SHARED_DIRECTORY / "formats"
EXPECTED = (
    json.loads((FORMATS_DIRECTORY / "expected.json").read_text())
    if FORMATS_DIRECTORY.is_dir()
    else {}
)


def select_files(*outcomes):
    return [name for name, entry in EXPECTED.items() if entry["outcome"] in outcomes]


def assert_priors(net, priors):
    for name, prior in priors.items():
        actual = net.query(name)[name]
        assert [actual[state] for state in net.states(name)] == pytest.approx(prior, abs=1e-7)


@pytest.mark.parametrize("name", select_files("load"))
def test_loaded_network_has_the_expected_priors(name):
    net = bn.load(FORMATS_DIRECTORY / name)
    assert len(net) == EXPECTED[name]["variables"]
    assert_priors(net, EXPECTED[name]["priors"])


@pytest.mark.parametrize("name", select_files("load"))
def test_network_round_trips_in_its_original_format(name, tmp_path):
    net = bn.load(FORMATS_DIRECTORY / name)
    path = tmp_path / name.partition("/")[2]
    bn.save(net, path)
    loaded = bn.load(path)
    assert loaded.variables == net.variables
    for cpt, loaded_cpt in zip(net.cpts, loaded.cpts, strict=True):
        assert cpt == loaded_cpt or np.array_equal(cpt.to_table(), loaded_cpt.to_table())
        assert loaded.details(cpt.name) == net.details(cpt.name)


UNBALANCED_FILE = "dne/unbbayes_01_-_ChestClinic.dne"


@pytest.mark.parametrize(
    "name", sorted(set(select_files("refuse", "solver_only", "either")) - {UNBALANCED_FILE})
)
def test_unsupported_file_is_rejected_with_a_line_number(name):
    with pytest.raises(bn.InputError, match=r", line \d+: "):
        bn.load(FORMATS_DIRECTORY / name)


def test_unbalanced_parentheses_in_a_table_are_ignored():
    assert_priors(bn.load(FORMATS_DIRECTORY / UNBALANCED_FILE), {"Dyspnea": [0.4359706, 0.5640294]})


@pytest.mark.parametrize("name", select_files("solver_only"))
def test_read_factors_accepts_tables_that_are_not_cpts(name):
    cardinalities, scopes, tables = read_factors(FORMATS_DIRECTORY / name, "standard")
    assert [table.shape for table in tables] == [
        tuple(cardinalities[index] for index in scope) for scope in scopes
    ]
