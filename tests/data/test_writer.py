"""Writing of frames to CSV and Parquet."""

import csv
from datetime import date

import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.writer import write_table


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"]
    non_formulas = ["-5", "+1.5e3", "-1,5", "-inf", "-", "007", "a=b", 'say "hi",\nthen go']
    texts = pl.Series(formulas + non_formulas)
    frame = pl.DataFrame({"=x": texts, "-1": texts.cast(pl.Categorical), "^.*$": texts, "n": -1.5})
    write_table([frame, frame], tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=x", "-1", "^.*$", "n"]
    expected_texts = [f"'{text}" for text in formulas] + non_formulas
    assert rows == [[text, text, text, "-1.5"] for text in expected_texts] * 2


def test_parquet_preserves_dtypes_and_text(tmp_path):
    frame = pl.DataFrame({"text": ["=1"], "day": [date(2024, 1, 2)], "list": [[1]]}).with_columns(
        small=pl.lit(7, pl.Int8), state=pl.lit("b", pl.Enum(["b", "a"]))
    )
    write_table([frame.clear(), frame, frame], tmp_path / "out.parquet")
    actual = pl.read_parquet(tmp_path / "out.parquet")
    assert (actual.schema, actual.rows()) == (frame.schema, frame.rows() * 2)


@pytest.mark.parametrize(("name", "message"), [("a.csv", "write Parquet"), ("a.xlsx", r"\.csv")])
def test_unsupported_dtype_or_extension_is_rejected(tmp_path, name, message):
    with pytest.raises(bn.InputError, match=message):
        write_table([pl.DataFrame({"list": [[1]]})], tmp_path / name)
    assert not list(tmp_path.iterdir())
