"""Reading of delimited text and workbooks: header detection, separators and errors."""

import csv
import gzip
import io
import random
from datetime import datetime

import polars as pl
import pytest
from helpers import SHARED_DIRECTORY, requires_shared_data
from openpyxl import Workbook

import beliefnet as bn
from beliefnet.data import delimited, reader
from beliefnet.data.reader import TableFile

CLEAN_CSV = "id,A,B\n007,x,y\n008,,z\n"
EXPECTED_ROWS = [("007", "x", "y"), ("008", None, "z")]


@pytest.fixture
def read_table(tmp_path):
    def read_content(content, expected_names=(), file_name="cases.csv", **options):
        path = tmp_path / file_name
        if isinstance(content, Workbook):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with TableFile(path, expected_names, **options) as table:
            batches = list(table.iterate_batches())
        row_numbers = [number for batch in batches for number in batch.row_numbers]
        return pl.concat(batch.frame for batch in batches), row_numbers

    return read_content


@pytest.mark.parametrize("expected_names", [(), ("a", "b")])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        CLEAN_CSV.strip(),
        "\ufeff" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("\n", "\n\n  \n"),
        CLEAN_CSV.replace(",", ", ").replace("x", '"x"'),
        "".join(f",{line}\n" for line in CLEAN_CSV.split()),
        CLEAN_CSV + ",,\n,,\n",
        "The cases\n\n" + CLEAN_CSV,
        "The cases,,\n,,\n" + CLEAN_CSV,
        "A\n" + CLEAN_CSV,
        "sep=,\n" + CLEAN_CSV,
        '"id","A","B"\n"007","x","y"\n"008","","z"\n',
    ],
)
def test_formatting_variants_parse_to_the_same_frame(read_table, text, separator, expected_names):
    frame, _ = read_table(text.replace(",", separator), expected_names)
    assert (frame.columns, frame.rows()) == (["id", "A", "B"], EXPECTED_ROWS)


@pytest.mark.parametrize(
    ("text", "expected_columns", "expected_rows"),
    [
        ("A;B\n1,5;2,5\n", ["A", "B"], [("1,5", "2,5")]),
        ("Name, first;A\nx;1\ny;2\n", ["Name, first", "A"], [("x", "1"), ("y", "2")]),
        ('"A" "B"\n"1" "2"\n', ["A", "B"], [("1", "2")]),
        ("From:,me\nTo:,you\nA,B\n1,2\n", ["A", "B"], [("1", "2")]),
        (",A\n0,x\n", ["column 1", "A"], [("0", "x")]),
        ('"my\nid",A\n0,x\n', ["my\nid", "A"], [("0", "x")]),
        ("A,B\n1,\n\n,\n", ["A", "B"], [("1", None), (None, None)]),
        ('A\n1,5\n\n""\n\n\n', ["A"], [("1,5",), (None,), (None,)]),
        ("M. Work\nno\nyes\n", ["M. Work"], [("no",), ("yes",)]),
        ('A,B\n5" nail,x\n6" nail,y\n', ["A", "B"], [('5" nail', "x"), ('6" nail', "y")]),
        ("A,B\n", ["A", "B"], []),
    ],
)
def test_edge_case_tables_are_parsed(read_table, text, expected_columns, expected_rows):
    frame, _ = read_table(text, ("A", "B"))
    assert (frame.columns, frame.rows()) == (expected_columns, expected_rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nA,B\n1,2\n\n1,2,3\n", "line 5 .* 3 cells, but the header has 2"),
        ("A;B;C\n1;2;3\n1;2\n", "line 3 .* 2 cells"),
        ("A,B\n1,2,3\n1,2,3\n", "line 2 "),
        ('A,B\n1,2\n1,"2\n1,2\n', "line 3 .* quoted"),
        ("A,,B\n" + "1,,2\n" * 60 + "1,x,2\n", "line 62 .* no name"),
        ("A,B,A\n1,2,3\n", "more than one column named A"),
        ("\n\n", "empty"),
        ("A\né\n".encode("cp1252"), "--encoding"),
        (CLEAN_CSV.encode("utf-16"), "--encoding"),
        (CLEAN_CSV.encode("utf-16-le"), "--encoding"),
    ],
)
def test_malformed_file_is_rejected_with_the_cause(read_table, content, message):
    with pytest.raises(bn.InputError, match=message):
        read_table(content)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.xls"])
def test_content_that_does_not_match_the_extension_is_rejected(read_table, name):
    with pytest.raises(bn.InputError, match=f"Cannot read .*{name}"):
        read_table(CLEAN_CSV, file_name=name)


def test_encoding_separator_and_gzip_are_applied_and_validated(read_table):
    assert read_table(CLEAN_CSV.encode("utf-16"), encoding="utf-16")[0].rows() == EXPECTED_ROWS
    assert read_table(CLEAN_CSV.replace(",", ":"), separator=":")[0].rows() == EXPECTED_ROWS
    assert (
        read_table(gzip.compress(CLEAN_CSV.encode()), file_name="a.csv.gz")[0].rows()
        == EXPECTED_ROWS
    )
    for options in ({"encoding": "klingon"}, {"separator": "::"}):
        with pytest.raises(bn.InputError, match=next(iter(options))):
            read_table(CLEAN_CSV, **options)


def test_chunked_parsing_of_random_text_matches_the_csv_module(read_table, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CELL_COUNT", 2)
    monkeypatch.setattr(delimited, "HEAD_ROW_COUNT", 0)
    rng = random.Random(0)
    cells = ["a", "", " b ", "$", '"c,d"', '"e\r\nf"', '"g""h"', '""', 'i"j', '"k"l', '"', "m,n"]
    for _ in range(300):
        lines = [",".join(rng.choices(cells, [5] * 8 + [1] * 4, k=2)) for _ in range(3)]
        text = "A,B\n" + "\n".join(lines) + "\n"
        try:
            rows = list(csv.reader(io.StringIO(text, newline=""), strict=True))[1:]
        except csv.Error:
            rows = [[]]
        if all(len(row) >= 2 and not any(row[2:]) for row in rows):
            expected = [(row[0] or None, row[1] or None) for row in rows]
            assert read_table(text, "AB", separator=",")[0].rows() == expected, text
        else:
            with pytest.raises(bn.InputError, match="line"):
                read_table(text, "AB", separator=",")


def test_row_numbers_are_line_numbers(read_table):
    assert read_table('Title\n\nA,B\n1,"x\ny"\n\n2,z\n')[1] == [4, 7]


def test_workbook_sheet_is_selected_and_converted_to_text(read_table):
    workbook = Workbook()
    workbook.active.append(["About these cases"])
    sheet = workbook.create_sheet("Data")
    for row in (["Title"], [], ["id", "A", "B"], ["007", True, 1.0], [], [datetime(2024, 1, 2)]):
        sheet.append(row)
    sheet["C7"] = 0.123456789012345
    sheet["A20"].number_format = "0.00"
    frame, row_numbers = read_table(workbook, ["A"], "a.xlsx")
    assert frame.rows() == [
        ("007", "true", "1"),
        ("2024-01-02", None, None),
        (None, None, "0.123456789012345"),
    ]
    assert row_numbers == [4, 6, 7]
    assert read_table(workbook, ["A"], "a.xlsx", sheet="sheet")[0].columns == ["About these cases"]


@requires_shared_data
@pytest.mark.parametrize(
    ("name", "separator"),
    [
        ("coronary.csv", ","),
        ("house-votes-84.data", ","),
        ("sachs.2005.discrete.txt", "\t"),
        ("sachs.interventional.txt", "\t"),
        ("titanic.csv", ","),
    ],
)
def test_published_tables_match_polars(name, separator):
    path = SHARED_DIRECTORY / "data" / name
    with TableFile(path) as table:
        frame = table.read_frame()
    expected = pl.read_csv(path.read_bytes().strip(), separator=separator, infer_schema=False)
    assert frame.equals(expected.rename(str.strip))


@pytest.mark.parametrize("divider", ["---,---", "==========", "-----,"])
@pytest.mark.parametrize("expected_names", [(), ("A", "B")])
def test_divider_rows_are_skipped(tmp_path, divider, expected_names):
    path = tmp_path / "ruled.csv"
    path.write_text(f"{divider}\nA,B\n{divider}\nx,---\n-,--\n{divider}\n")
    with TableFile(path, expected_names) as table:
        assert table.read_frame().to_dict(as_series=False) == {"A": ["x", "-"], "B": ["---", "--"]}
        assert table.notes == ["Skipped 2 rows of dashes."]


@pytest.mark.parametrize(
    "title", ["Study:,Trial 7,", "# made by x, on y, with z\n# in May", "Exported Monday, 3 May"]
)
def test_a_title_with_separators_is_not_the_header(read_table, title):
    table = "a,b,c\n" + "x,y,1\ny,y,2\n" * 10
    assert read_table(f"{title}\n{table}")[0].equals(read_table(table)[0])


def test_commented_or_partly_empty_header_is_detected(read_table):
    assert read_table("# a,b\n" + "x,1\ny,2\n" * 10)[0].shape == (20, 2)
    assert read_table("a,,c\nrare,y,new\n" + "x,y,z\n" * 20)[0].shape == (21, 3)


def test_space_aligned_columns_lose_no_rows(read_table):
    rows = [(10 ** (n % 3), n, "yes" if n % 2 else "no") for n in range(200)]
    text = "".join(f"{a:>5} {b:>4} {c:>3}\n" for a, b, c in [("dose", "age", "ill"), *rows])
    frame, _ = read_table(text)
    assert frame.columns == ["dose", "age", "ill"]
    assert frame.rows() == [tuple(map(str, row)) for row in rows]


@pytest.mark.parametrize("spaced_label_count", [1, 2, 30])
def test_labels_with_spaces_in_a_single_column_lose_no_rows(read_table, spaced_label_count):
    cells = ["low"] * 20 + ["very high"] * spaced_label_count
    assert read_table("\n".join(["level", *cells]))[0]["level"].to_list() == cells


def test_a_single_column_may_have_a_space_in_its_name(read_table):
    assert read_table("Blood type\nA pos\nB neg\n", ["Blood type"])[0].rows() == [
        ("A pos",),
        ("B neg",),
    ]


def test_tab_takes_precedence_over_a_comma_in_every_row(read_table):
    assert read_table("city, state\tage\nReno, NV\t2\nAustin, TX\t1\n")[0].columns == [
        "city, state",
        "age",
    ]


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
def test_only_an_unquoted_marker_is_missing(read_table, separator):
    text = 'A,B\nNA,"NA"\n"NA",NA\nNa,"say ""NA"""\n'.replace(",", separator)
    expected = [(None, "NA"), ("NA", None), ("Na", 'say "NA"')]
    assert read_table(text, "AB", missing_values=["NA"])[0].rows() == expected
    frame, _ = read_table(text, "AB", missing_values={"A": [], "B": ["NA"]}.get)
    assert frame.rows()[:2] == [("NA", "NA"), ("NA", None)]
