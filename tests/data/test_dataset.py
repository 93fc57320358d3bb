"""Tests of ``prepare``: column interpretation, discretisation and chunked reading."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SHARED_DIRECTORY, requires_shared_data

import beliefnet as bn
from beliefnet.data import chunks, discretization
from beliefnet.learning import prepare


def create_mixed_frame(row_count=300):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "row": np.arange(row_count),
            "CustomerID": rng.integers(10**9, size=row_count),
            "comment": [f"note {index}" for index in range(row_count)],
            "day": [f"2020-01-{1 + index % 28:02}" for index in range(row_count)],
            "site": ["north"] * row_count,
            "empty": pl.Series([None] * row_count, dtype=pl.String),
            "smokes": rng.choice(["yes", "yes", "yes", "Yes ", "no", "no", "NO", "?"], row_count),
            "grade": rng.choice(["1", "1.0", "2", "10"], row_count),
            "height": rng.normal(170, 10, row_count).round(3),
            "single": rng.normal(size=row_count).round(1).astype(np.float32),
            "income": rng.integers(10**6, size=row_count) * (rng.random(row_count) < 0.4),
            "genotype": rng.choice(["AA", "Aa", "aa"], row_count),
        }
    )


def test_each_column_is_encoded_or_excluded_with_a_note():
    dataset = prepare(create_mixed_frame())
    states = dict(zip(dataset.variables, dataset.states, strict=True))
    notes = "\n".join(dataset.notes)
    assert dataset.variables == ("smokes", "grade", "height", "single", "income", "genotype")
    assert states["smokes"] == ("no", "yes") and states["grade"] == ("1", "2", "10")
    assert states["genotype"] == ("AA", "Aa", "aa")
    assert dataset.codes.dtype == np.int8 and dataset.codes.flags.c_contiguous
    assert np.bincount(dataset.codes[2]).tolist() == [75] * 4
    assert (dataset.codes[4] == 0).sum() == (create_mixed_frame()["income"] == 0).sum()
    for name in ("row", "CustomerID", "comment", "day", "site", "empty"):
        assert f"{name}: left out" in notes
    assert "yes = Yes" in notes and "height: cut at" in notes


@pytest.mark.parametrize("source", ["pandas", "arrow", "csv", "parquet", "lazy"])
def test_encoding_is_independent_of_source_row_order_and_chunk_size(source, tmp_path, monkeypatch):
    monkeypatch.setattr(discretization, "_MAX_BUCKETS", 64)
    expected, order = prepare(create_mixed_frame()), np.random.default_rng(1).permutation(300)
    monkeypatch.setattr(chunks, "_CHUNK_CELL_COUNT", 1000)
    monkeypatch.setattr("beliefnet.data.reader._BATCH_CELL_COUNT", 400)
    frame, path = create_mixed_frame()[order], tmp_path / f"data.{source}"
    if source in ("csv", "parquet"):
        getattr(frame, f"write_{source}")(path)
    frames = {"pandas": frame.to_pandas(), "arrow": frame.to_arrow(), "lazy": frame.lazy()}
    dataset = prepare(frames.get(source, path))
    assert (dataset.states, dataset.notes) == (expected.states, expected.notes)
    for name, details in expected.details.items():
        assert dataset.details[name].bounds == details.bounds
    np.testing.assert_array_equal(dataset.codes, expected.codes[:, order])


def test_weights_give_the_cut_points_of_repeated_rows():
    frame, weights = create_mixed_frame()[["height"]], np.random.default_rng(0).integers(1, 9, 300)
    assert (
        prepare(frame, weights=weights).states
        == prepare(frame[np.arange(300).repeat(weights)]).states
    )


def test_saved_network_accepts_undiscretized_numbers(tmp_path):
    frame = create_mixed_frame()
    bn.save(bn.fit({"height": [], "smokes": "height"}, frame), tmp_path / "net.json")
    net = bn.load(tmp_path / "net.json")
    for number, state in ((-1e9, 0), (1e9, 3)):
        assert net.query("height", {"height": number})["height"].array[state] == 1
    assert net.predict(frame[["height"]], "smokes").null_count().sum_horizontal().item() == 0


@pytest.mark.parametrize("separator", ",.")
def test_ambiguous_thousands_separators_are_rejected(separator):
    frame = pl.DataFrame(
        {"a": ["x", "y"] * 10, "n": [f"{index}{separator}500" for index in range(1, 20)] + ["567"]}
    )
    with pytest.raises(bn.InputError, match=r"'n'.*grouped thousands.*decimal="):
        prepare(frame)
    other_mark = ",.".replace(separator, "")
    assert prepare(frame, bins=2, decimal=other_mark).states[1] == ("<10000", ">=10000")
    assert prepare(frame, weights="n", decimal=separator).total_weight == 766.5
    with pytest.raises(bn.InputError, match="thousands separator"):
        prepare(frame, weights="n")


def test_integers_beyond_float_precision_remain_distinct():
    dataset = prepare(pl.DataFrame({"code": [10**17, 10**17 + 1] * 2}))
    assert dataset.states == ((str(10**17), str(10**17 + 1)),)


def test_decimal_commas_are_parsed_and_rare_text_is_a_state(tmp_path):
    rows = [f"{index},5;{'ab'[index % 2]}" for index in range(40)]
    (tmp_path / "data.csv").write_text("\n".join(["x;y", *rows, "invalid;a"]))
    dataset = prepare(tmp_path / "data.csv", bins=2)
    assert dataset.states[0] == ("<20", ">=20", "invalid")
    assert dataset.notes == ("x: cut at 20, beside invalid.",)


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("dem,y,n\nrep,n,y\ndem,y,?\nrep,n,n\n", 4),
        ("5.1,3.5,a\n4.9,3.0,a\n4.7,3.2,b\n", 3),
        ("country,2019,2020\nfr,3,4\nde,5,6\n", 2),
        ("46,197,0.3\n43,120,0.7\n44,177,0.5\n", 3),
        ("region,2022,2021,2020\na,54,44,17\nb,76,22,11\n", 2),
        ("sex,1,2,3,5\nm,y,n,y,y\nf,n,y,n,n\n", 2),
        ("dem,?,?,?\ndem,n,n,y\nrep,y,y,n\n", 3),
        ("yes\nyes\nno\nyes\n", 4),
    ],
)
def test_header_is_distinguished_from_a_data_row(text, row_count, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    assert len(prepare(tmp_path / "data.csv")) == row_count
    assert len(prepare(tmp_path / "data.csv", header=False)) == text.count("\n")


@requires_shared_data
def test_house_votes_have_the_same_codes_without_a_header(tmp_path):
    path = SHARED_DIRECTORY / "data/house-votes-84.data"
    (tmp_path / "votes.data").write_text(path.read_text().split("\n", 1)[1])
    np.testing.assert_array_equal(prepare(tmp_path / "votes.data").codes, prepare(path).codes)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"a": []}), {}, "no rows"),
        (pd.DataFrame({"a": [1, 1]}), {}, "only value"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "More than one column"),
        (pd.DataFrame({"a": [1, 2]}), {"bins": 1}, "bins must be"),
        (pd.DataFrame({"age": [1, 2]}), {"ignore": "aeg"}, "Did you mean age"),
        (pd.DataFrame({"Fire": ["maybe"]}), {"like": bn.example("fire")}, "no state 'maybe'"),
        ([[1, 2]], {}, "got list"),
    ],
)
def test_invalid_tables_and_options_are_rejected(data, options, message):
    with pytest.raises(bn.InputError, match=message):
        prepare(data, **options)


def test_numbers_mixed_with_placeholders_words_or_censored_values_are_discretized():
    numbers = [str(10 + index % 60) for index in range(120)]
    other_cells = {"dots": ["."] * 40, "words": ["none"] * 40, "censored": ["<5", ">=80"] * 20}
    dataset = prepare(
        pl.DataFrame({name: numbers + cells for name, cells in other_cells.items()}), bins=2
    )
    intervals = ("<40", ">=40")
    assert dataset.states == ((*intervals, "."), (*intervals, "none"), intervals)
    assert dataset.codes[:, [0, 59, 120, 121]].tolist() == [
        [0, 1, 2, 2],
        [0, 1, 2, 2],
        [0, 1, 0, 1],
    ]
    net = bn.fit({"words": []}, dataset)
    assert net.query("words", {"words": 55.5})["words"][">=40"] == 1
    with pytest.raises(bn.InputError, match="no state '<50'"):
        net.predict(pl.DataFrame({"words": ["<50"]}))


def test_units_genotypes_and_unicode_minus_signs_give_distinct_labels():
    frame = pl.DataFrame(
        {
            "mass": [f"{40 + index % 20} kg" for index in range(100)],
            "gene": ["AA", "Aa", "aa", "failed"] * 25,
            "change": [f"\N{MINUS SIGN}{index % 2 + 1}" for index in range(100)],
        }
    )
    dataset = prepare(frame)
    assert dataset.notes[0].startswith("mass: taken as 20 labels (remove any units")
    assert dataset.states[1:] == (("AA", "Aa", "aa", "failed"), ("-2", "-1"))


def test_repeated_header_is_rejected_but_checkbox_columns_are_accepted():
    cells = {"a": ["x", "y", "a", "x"], "b": ["u", "v", "b", "v"]}
    with pytest.raises(bn.InputError, match="header seems to be repeated in 1 row"):
        prepare(pl.DataFrame(cells))
    assert len(prepare(pl.DataFrame({"a": ["a", "no", "a"], "b": ["no", "b", "b"]}))) == 3
