"""Encoding of pandas, Polars and Arrow columns as state codes."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import beliefnet as bn
from beliefnet.data.encoding import ColumnEncoder, FrameEncoder, match_columns
from beliefnet.data.frames import wrap_frame
from beliefnet.model.details import Details


def encode_column(column, states, bounds=(), unknown="error"):
    if isinstance(column, pa.Array | pa.ChunkedArray):
        frame = wrap_frame(pa.table({"X": column}))
    else:
        series = pl.Series(column) if isinstance(column, list) else column
        frame = wrap_frame(series.rename("X").to_frame())
    encoder = FrameEncoder({0: ColumnEncoder("X", tuple(states), Details(bounds=bounds))}, unknown)
    return encoder.encode_frame(frame, frame.format_location)[0].tolist()


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(["1", None, "2"]),
        pl.Series([" 1.0", "?", "2,0"]),
        pl.Series(["1", None, "2"], dtype=pl.Categorical),
        pl.Series(["1", None, "2"], dtype=pl.Enum(["unused", "1", "2"])),
        pl.Series([1, None, 2], dtype=pl.UInt8),
        pl.Series([1.0, np.nan, 2.0]),
        pl.Series([1.0, np.nan, 2.0], dtype=pl.Float32),
        pl.Series([Decimal("1.00"), None, Decimal("2.00")]),
        pd.Series(["1", None, "2"]),
        pd.Series([1, pd.NA, "2"], dtype=object),
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([1, None, 2], dtype="Float64"),
        pd.Series([1, None, 2], dtype="double[pyarrow]"),
        pd.Series([1, None, 2]),
        pd.Series(pd.Categorical([1, None, 2], [7, 1, 2])),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["1", None, "2"]).dictionary_encode())),
        pa.chunked_array([["1"], [None, "2"]]),
        pa.chunked_array([pa.array(chunk).dictionary_encode() for chunk in (["1", None], ["2"])]),
        pa.array([1, None, 2]).dictionary_encode(),
        pa.array([1.0, np.nan, 2.0]),
    ],
)
def test_every_column_type_is_matched_by_label(column):
    assert encode_column(column, ["2", "1"]) == [1, -1, 0]


@pytest.mark.parametrize("create_column", [pl.Series, pd.Series, pa.array])
@pytest.mark.parametrize(
    ("cells", "states", "expected_codes"),
    [
        ([True, None, False], ["No", "Yes"], [1, -1, 0]),
        (["TRUE", "False"], ["yes", "no"], [0, 1]),
        ([None, None], ["a"], [-1, -1]),
        ([np.nan], ["a"], [-1]),
        ([], ["a"], []),
        (["", " ", "?", "*", "NA", "N/A", "None"], ["None"], [-1] * 6 + [0]),
        (["NA", "?", "*"], ["?", "NA"], [1, 0, -1]),
        (["a", "A", " b\u00a0"], ["A", "a", "B"], [1, 0, 2]),
        (["1", "1.0"], ["1.0", "1"], [1, 0]),
        ([2**60 + 1], [str(2**60), str(2**60 + 1)], [1]),
        ([5, 6], ["(0, 5]", "(5, 9]"], [0, 1]),
        (["(5, 9]", "4,5", "NA"], ["(0, 5]", "(5, 9]"], [1, 0, -1]),
    ],
)
def test_cells_are_matched_to_states(create_column, cells, states, expected_codes):
    assert encode_column(create_column(cells), states) == expected_codes


@pytest.mark.parametrize(
    "column", [pl.Series([0.7], dtype=pl.Float32), pd.Series([0.7], dtype="f")]
)
def test_float32_value_equal_to_a_bound_is_in_the_upper_interval(column):
    assert encode_column(column, "ab", (0, 0.7, 1)) == [1]


def test_true_and_one_are_distinct_in_an_object_column():
    assert encode_column(pd.Series([1, True, None, 1.0], dtype=object), ["true", "1"]) == [
        1,
        0,
        -1,
        1,
    ]


@pytest.mark.parametrize(
    ("cells", "expected_codes"),
    [
        (["1.234"], [0]),
        (["1,234", "0,5"], [0, 0]),
        (["1,234", "0.5"], [1, 0]),
        (["1.234", "0,5", "1.234,5", "1\u00a0234,5"], [1, 0, 1, 1]),
        (["1,234.5", "1e3"], [1, 1]),
    ],
)
def test_decimal_mark_is_inferred_from_the_column(cells, expected_codes):
    assert encode_column(cells, "ab", (0, 10, 1e4)) == expected_codes


@pytest.mark.parametrize("cells", [["1,234"], ["1.234", "0,5", "0.5"]])
def test_ambiguous_number_is_rejected(cells):
    with pytest.raises(bn.InputError, match=r"row 0.*decimal mark"):
        encode_column(cells, "ab", (0, 10, 1e4), unknown="blank")


@pytest.mark.parametrize(
    ("cells", "states", "bounds", "message"),
    [
        (["low", "hihg"], ["low", "high"], (), "'hihg'. Did you mean high.*are low, high"),
        ([1, 0], ["1", "2"], (), "no state '0'"),
        ([None, 1], ["true", "false"], (), "no state '1'"),
        ([1.0, 11.0], "ab", (0, 5, 10), "'11'.*cover 0 to 10"),
        (["ab", "AB"], ["ab", "Ab"], (), "could be ab, Ab"),
        ([2**60, 2**60 + 1], [str(2**60)], (), "no state"),
    ],
)
def test_unknown_label_is_rejected_or_encoded_as_missing(cells, states, bounds, message):
    with pytest.raises(bn.InputError, match=f"row 1 .*column 'X'.*{message}"):
        encode_column(cells, states, bounds)
    assert encode_column(cells, states, bounds, "blank")[1] == -1


@pytest.mark.parametrize("create_column", [pl.Series, pd.Series, pa.array])
@pytest.mark.parametrize("cell", [["a"], {"a": 1}])
def test_column_of_collections_is_rejected(create_column, cell):
    with pytest.raises(bn.InputError, match="'X'"):
        encode_column(create_column([cell]), "ab")


def test_column_names_are_matched_like_labels():
    assert match_columns(["id", " flu", "cough", "Cough"], ["Cough", "Flu"]) == {
        1: "Flu",
        3: "Cough",
    }
    for columns in (["flu", "FLU"], ["Flu", "Flu"]):
        with pytest.raises(bn.InputError, match="both match"):
            match_columns(columns, ["Flu"])


def test_pandas_input_does_not_require_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd, beliefnet as bn\n"
        "frame = pd.DataFrame({'Alarm': ['true', None]})\n"
        "print(bn.example('burglary').predict(frame, 'Alarm', most_probable=True).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(2, 4)\n"
