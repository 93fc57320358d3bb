"""Which rows and cells of a file become cases: headers, totals, workbooks and Netica's cases."""

import zipfile

import polars as pl
import pytest
from click.testing import CliRunner
from openpyxl import Workbook

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.data import reader
from beliefnet.data.read_options import FILE_OPTIONS
from beliefnet.data.reader import TableFile
from beliefnet.learning import prepare

NUMBER_ROWS = "".join(f"{'ab'[index % 2]},{index + 5}\n" for index in range(20))
NAMED_ROWS = "".join(f"item{index},{index + 5}\n" for index in range(20))


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_rows(path, expected_names=(), **options):
    with TableFile(path, expected_names, **options) as file:
        return file.read_frame().rows()


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="data.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


@pytest.fixture
def write_workbook(tmp_path):
    def write_sheets(*merged_ranges, **sheets):
        workbook = Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        for cells in merged_ranges:
            sheet.merge_cells(cells)
        workbook.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write_sheets


@pytest.mark.parametrize(
    "text",
    [
        "tiger,striped,yes\n" + "lion,plain,no\nwolf,plain,yes\n" * 5,
        "tiger,striped,yes\n" + "lion,plain,no\n" * 5,
        "tiger,striped\n" + "lion,plain\nwolf,spotted\n" * 60 + "zebra,striped\nlion,plain\n" * 2,
        "milk,bread,eggs\n" + "milk,no,eggs\nno,bread,no\n" * 5,
        "P1,tiger\nP2,lion\nP3,wolf\n",
        "0,1\n" + "1,1\n0,0\n" * 5,
        "unknown,3.5\n" + "1,2.5\n2,4.5\n" * 5,
    ],
)
def test_ambiguous_first_row_requires_the_header_option(write_file, text):
    path, line_count = write_file(text), text.count("\n")
    with pytest.raises(bn.InputError, match="--header or --no-header"):
        read_rows(path)
    assert len(read_rows(path, header=True)) == line_count - 1
    assert len(read_rows(path, header=False)) == line_count


def test_sparse_first_row_of_a_table_without_a_header_is_a_case(write_file):
    path = write_file("y,,\n" + "y,y,n\nn,y,y\n" * 5)
    assert len(read_rows(path)) == len(read_rows(path, header=False)) == 11


def test_label_that_equals_its_column_name_is_accepted_beside_a_numeric_column(write_file):
    text = "smoker,age,sex\n" + "smoker,30,f\nnon-smoker,40,m\n" * 5
    assert len(read_rows(write_file(text))) == 10


def test_network_learned_without_a_header_scores_the_same_file(write_file, tmp_path):
    path, network = write_file("red,small\n" + "red,big\nblue,small\n" * 5), tmp_path / "net.json"
    assert run_cli("learn", path, "--no-header", "-o", network).exit_code == 0
    assert "Scored 11 rows" in run_cli("predict", network, path).stderr


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        ("kind,cost\n" + NUMBER_ROWS + "Total,9900\n", 22),
        ("kind,cost\n" + NAMED_ROWS + "Grand total:,\n", 22),
        ("kind,cost\n" + NAMED_ROWS + "Gesamt,290\n", 22),
        ("kind,cost\n" + NUMBER_ROWS + ",290\n", 22),
        ("kind,cost\n" + NUMBER_ROWS + "Exported by the lab,\n", 22),
        ("kind,cost\n,-\n" + NUMBER_ROWS, 2),
        ("kind,cost\n,EUR\n" + NUMBER_ROWS, 2),
        ("kind,cost\n-,[kg/m2]\n" + NUMBER_ROWS, 2),
        ("q1,q2\nDo you smoke,Do you drink\n" + "yes,no\nno,yes\n" * 10, 2),
        ("A B\n2 2\n" + "0 1\n1 0\n" * 10, 2),
        ("A,B,C\n2,3,2\n" + "0,1,1\n1,0,0\n" * 10, 2),
        ("A,B\n2,2\n" + "yes,no\nno,yes\n" * 10, 2),
    ],
)
def test_row_that_may_be_no_case_requires_an_option(write_file, text, line_number):
    path = write_file(text)
    with pytest.raises(bn.InputError, match=f"line {line_number} .*--skip-rows {line_number}"):
        prepare(path)
    assert len(read_rows(path, skip_rows=line_number)) == 20
    assert len(read_rows(path, keep_rows=[line_number])) == 21


def test_total_is_rejected_in_a_batch_of_its_own(write_file, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CELL_COUNT", 1)
    with pytest.raises(bn.InputError, match="line 202 "):
        read_rows(write_file("kind,cost\n" + NUMBER_ROWS * 10 + "Total,1\n"))


@pytest.mark.parametrize(
    "text",
    [
        "surgery,age\n" + "Total,70\nPartial,60\n" * 5 + "Total,80\n",
        "kind,cost\na,countless\n" + NUMBER_ROWS + "b,unknown\n",
        "kind,cost\nrare,<5\n" + NUMBER_ROWS + "other,90+\n",
        "A,B\n2,2\n" + "1,2\n2,1\n" * 5,
    ],
)
def test_unusual_cases_are_kept(write_file, text):
    assert len(read_rows(write_file(text))) == text.count("\n") - 1


def test_no_break_spaces_and_full_width_letters_are_not_separate_states(write_file):
    path = write_file("region\n" + "far east\nwest\n" * 3 + "far\xa0east\n\uff57est\n")
    assert prepare(path, separator=",").states == (("far east", "west"),)


def test_state_counts_are_not_a_case_of_unknown_labels(write_file):
    path, net = (
        write_file("Alarm Burglary\n2 2\n" + "true false\nfalse true\n" * 5),
        bn.example("burglary"),
    )
    with pytest.raises(bn.InputError, match=r"state count.*--skip-rows 2"):
        prepare(path, like=net, unknown="blank")


def test_predict_rejects_a_total_in_a_copied_column(write_file):
    path = write_file("id,Alarm,cost\na,true,1\nb,false,2\nTotal,,3\n")
    assert "--skip-rows 4" in run_cli("predict", "burglary", path).stderr
    assert "Scored 2 rows" in run_cli("predict", "burglary", path, "--skip-rows", "4").stderr


@pytest.mark.parametrize(
    "command", ["predict", "fit", "learn", "evaluate", "filter", "effect", "diagnose"]
)
def test_every_command_has_every_file_option(command):
    help_text = run_cli(command, "--help").stdout
    assert [name for name in FILE_OPTIONS if f"--{name.replace('_', '-')}" not in help_text] == []


def test_merged_cells_have_their_value_in_each_row_and_column(write_workbook):
    rows = [["Calls"], ["JohnCalls", "MaryCalls"], [True, True], [None, True], [True]]
    result = run_cli(
        "predict",
        "burglary",
        write_workbook("A1:B1", "A3:A4", "A5:B6", Data=rows),
        "-t",
        "Burglary",
    )
    probabilities = pl.read_csv(result.stdout.encode())["Burglary=true"].to_list()
    assert probabilities == pytest.approx([0.284172] * 4, abs=1e-6)


@pytest.mark.parametrize(
    ("cell_xml", "expected"),
    [
        (b"><f>A2</f><v></v>", "error"),
        (b"><f>A2</f>", "error"),
        (b"><f>A2</f><v>0</v>", "error"),
        (b"><f>A2</f><v>7</v>", "7"),
        (b' t="str"><f>A2</f><v></v>', None),
    ],
)
def test_formula_is_read_only_as_a_calculated_value(write_workbook, tmp_path, cell_xml, expected):
    path = tmp_path / "edited.xlsx"
    with (
        zipfile.ZipFile(write_workbook(Data=[["A", "B"], [7, 99]])) as source,
        zipfile.ZipFile(path, "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b' t="n"><v>99</v>', cell_xml))
    if expected == "error":
        with pytest.raises(bn.InputError, match="formula in cell B2 of sheet 'Data'"):
            read_rows(path, "AB")
    else:
        assert read_rows(path, "AB") == [("7", expected)]


def test_cover_sheet_is_not_the_table(write_workbook):
    table, expected = [["A", "B"], ["x", "u"], ["y", "v"]], [("x", "u"), ("y", "v")]
    assert read_rows(write_workbook(Cover=[["Survey"], ["May"]], Data=table)) == expected
    path = write_workbook(Legend=[["A", "the cause"], ["B", "the effect"]], Data=table)
    assert read_rows(path, "AB") == read_rows(path, sheet="data") == expected
    for expected_names in ((), "A"):
        with pytest.raises(bn.InputError, match=r"'Legend', 'Data'.*--sheet"):
            read_rows(path, expected_names)


@pytest.mark.parametrize("name", ["cases.csv", "cases.tsv"])
@pytest.mark.parametrize("variable_count", [1, 2])
def test_samples_are_read_back_with_the_same_states(tmp_path, name, variable_count):
    states = ["+ve", "-ve", "'-ve", "=A1", "@home", "-5", "NA", "?"]
    cpts = [bn.Table(variable, states, [1 / 8] * 8) for variable in ("-x", "y")]
    net, network, path = bn.Network(cpts[:variable_count]), tmp_path / "net.json", tmp_path / name
    bn.save(net, network)
    for output in (path, tmp_path / "cases.parquet"):
        run_cli("sample", network, "-n", 200, "--seed", 0, "--blanks", 0.3, "-o", output)
    expected = prepare(tmp_path / "cases.parquet", like=net)
    assert prepare(path, like=net).codes.tolist() == expected.codes.tolist()
    assert set(prepare(path).states[0]) >= set(states[:-1])
    assert not any(
        line.startswith(("+", "-v", "-x", "=", "@")) for line in path.read_text().split()
    )


NETICA_NETWORK = """bnet test {
node A { kind = NATURE; discrete = TRUE; states = (present, absent); levels = (10, 0.5);
  statetitles = ("Is there", "Gone"); parents = (); probs = (0.5, 0.5); };
node B { kind = NATURE; discrete = TRUE; states = (x, y); parents = (); probs = (0.5, 0.5); };
};"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "data.cas",
            "// ~->[CASE-1]->~\n// A B\n\nIDnum NumCases\tA   B\n1 72 present x // first\n"
            "/* two\nlines */\n2\t18 present *\n3 1 absent x\n4 9 absent y\n",
        ),
        ("data.cas", "NumCases\tA\tB\n72\tIs there\t#0\n18\t#0\t#1\n1\tGone\tx\n9\t#1\ty\n"),
        ("data.txt", "// ~->[CASE-1]->~\nNumCases A\n72 10\n18 10.0\n10 0.5\n"),
        ("data.csv", "IDnum,NumCases,A\n1,90,present\n2,10,absent\n"),
    ],
)
def test_netica_cases_are_weighted(write_file, tmp_path, name, text):
    net = bn.load(write_file(NETICA_NETWORK, "net.dne"))
    for suffix in ("json", "dne"):
        bn.save(net, tmp_path / f"copy.{suffix}")
        fitted = bn.fit(bn.load(tmp_path / f"copy.{suffix}"), write_file(text, name), prior=0)
        assert fitted.table("A")[0] == pytest.approx(0.9)


def test_netica_ids_and_weights_are_not_learned_as_variables(write_file):
    path = write_file("IDnum NumCases A B\n1 72 a x\n2 18 a y\n3 1 b x\n4 9 b y\n", "data.cas")
    net = bn.learn(path, prior=0)
    assert net.variables == ("A", "B")
    assert net.query("A")["A"]["a"] == pytest.approx(0.9)
    with pytest.raises(bn.InputError, match=r"line 3 .*state indices"):
        bn.learn(write_file("A B\na x\n#0 y\n", "data.cas"))
