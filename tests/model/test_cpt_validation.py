"""Invalid outputs of a user's CPT subclass."""

import numpy as np
import polars as pl
import pytest
from helpers import create_binary_cpt

import beliefnet as bn
from beliefnet.model.cpt import Parameters

TABLE = np.array([[0.9, 0.1], [0.3, 0.7]])
INVALID_TABLES = [
    ([[1.1, -0.1], [0.3, 0.7]], r"1\.1"),
    ([[1, -1e-9], [0.3, 0.7]], "-1e-09"),
    ([[np.nan, 0.1], [0.3, 0.7]], "nan"),
    ([[np.inf, 0.1], [0.3, 0.7]], "inf"),
    ([[0.5, 0.1], [0.3, 0.7]], "X=0 sums to 0.6"),
    ([[0, 0], [0, 0]], "sums to 0"),
    ([[0.9, 0.1, 0], [0.3, 0.7, 0]], "must have shape"),
    ([0.9, 0.1], "must have shape"),
    ([["a", "b"], ["c", "d"]], "must be numbers"),
]


class Custom(bn.CPT):
    kind, free_parameters = "custom", 0

    def resolve(self, parent_states):
        return {}

    def arguments(self):
        return {}

    def rows(self, cases):
        return TABLE[cases[:, 0]]


def create_network(**methods):
    mixin = type("Mixin", (), methods)
    cpt = type("Child", (mixin, Custom), {})("Y", [0, 1], ["X"])
    return bn.Network([create_binary_cpt("X", 0.5), cpt, create_binary_cpt("Z", 0.5)])


def create_fittable_network(expose):
    return create_network(parameters=lambda self: Parameters(TABLE, np.arange(2)), expose=expose)


@pytest.mark.parametrize(("table", "message"), INVALID_TABLES)
def test_invalid_rows_are_rejected(table, message):
    net = create_network(rows=lambda self, cases: np.array(table)[cases[:, 0]])
    with pytest.raises(bn.InputError, match=rf"Child\.rows of Y.*{message}"):
        net.query("X", {"Y": 1})


@pytest.mark.parametrize(("table", "message"), [*INVALID_TABLES, (TABLE[::-1], "rows returns")])
def test_invalid_factors_are_rejected(table, message):
    net = create_network(
        decompose=lambda self, into, parents, child: into.factor([*parents, child], table)
    )
    with pytest.raises(bn.InputError, match=rf"Child\.decompose of Y.*{message}"):
        net.query("X", {"Y": 1})


@pytest.mark.parametrize("scope", [[1, 1], [2, 1], [0, 9], [0, -1], ["X", "Y"], 0])
def test_invalid_scopes_are_rejected(scope):
    net = create_network(decompose=lambda self, into, parents, child: into.factor(scope, TABLE))
    with pytest.raises(bn.InputError, match="distinct variable indices"):
        net.query("X", {"Y": 1})


def test_a_valid_decomposition_is_accepted():
    def decompose(self, into, parents, child):
        into.factor([into.function(parents, [1, 0], 2), child], TABLE[::-1].tolist())

    assert create_network(decompose=decompose).probability("X=1", "Y=1") == pytest.approx(0.875)


@pytest.mark.parametrize(
    ("expose", "message"),
    [
        (lambda self, into, parents, child: None, "must return a list"),
        (lambda self, into, parents, child: [[child]], "4 cells"),
        (lambda self, into, parents, child: [[child, *parents]], "sums to"),
        (lambda self, into, parents, child: into.factor([child], [1, -1]) or [], "got -1"),
    ],
)
def test_an_invalid_exposure_is_rejected(expose, message):
    net = create_fittable_network(expose)
    with pytest.raises(bn.InputError, match=message):
        bn.fit(net, pl.DataFrame({"X": [0, 1, None], "Y": [0, 1, 1], "Z": [0, 1, 1]}))
    with pytest.raises(bn.InputError, match=message):
        bn.analysis.sensitivity(net, "X=1", "Y=1")


def test_a_valid_exposure_is_accepted():
    net = create_fittable_network(lambda self, into, parents, child: [[*parents, child]])
    assert len(bn.analysis.sensitivity(net, "X=1", "Y=1")) > 2
