"""A value that may be real keeps its own state, and a column is read in one way everywhere."""

import io
import os
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.data import chunks, reader
from beliefnet.learning import evaluate, prepare

PRICE_NET = bn.Network([bn.Table("price", ["<100", ">=100"], [0.5, 0.5])])


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Run a command in a directory that has ``price.json``, with batches of a few rows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reader, "_BATCH_CELL_COUNT", 40)
    monkeypatch.setattr(chunks, "_CHUNK_CELL_COUNT", 40)
    bn.save(PRICE_NET, "price.json")
    return lambda arguments: CliRunner().invoke(main, arguments.split(), catch_exceptions=False)


def decode_column(dataset):
    return [None if code < 0 else dataset.states[0][code] for code in dataset.codes[0]]


def format_prices(prices):
    return "price;shop\n" + "".join(f"{price};a\n" for price in prices)


def read_output(result):
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize("row_index", [0, 100, 200])
@pytest.mark.parametrize(("price", "decisive_price"), [("1.250", "1.250,50"), ("1,250", "300.5")])
def test_one_row_determines_the_decimal_mark_of_all_batches(
    run_command, tmp_path, row_index, price, decisive_price
):
    prices = [price] * 200
    prices.insert(row_index, decisive_price)
    (tmp_path / "data.csv").write_text(format_prices(prices))
    assert read_output(run_command("predict price.json data.csv"))["price=>=100"].sum() == 201
    assert bn.fit(PRICE_NET, "data.csv", prior=0).table("price").tolist() == [0, 1]
    assert prepare("data.csv", weights="price", keep="shop").weights.min() > 100


def test_ambiguous_decimal_mark_is_an_error_until_it_is_specified(run_command, tmp_path):
    (tmp_path / "data.csv").write_text(format_prices(["1.250"] * 200 + ["567"]))
    assert "--decimal" in run_command("predict price.json data.csv").stderr
    for mark, expected_count in ((",", 201), (".", 1)):
        results = read_output(run_command(f"predict price.json data.csv --decimal {mark}"))
        assert results["price=>=100"].sum() == expected_count


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="named pipes require POSIX")
def test_pipe_that_contradicts_its_earlier_rows_is_rejected(run_command, tmp_path):
    os.mkfifo("pipe")
    text = format_prices(["1.250"] * 200 + ["1.250,50"])
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=[text])
    writer.start()
    result = run_command("predict price.json pipe -o out.csv")
    writer.join()
    assert "later rows contradict" in result.stderr and not os.path.exists("out.csv")


def test_saved_network_reads_a_table_as_training_did(run_command, tmp_path):
    prices = [f"{1 + index % 20}.250" for index in range(100)] + ["0,5", "-1"]
    (tmp_path / "data.csv").write_text(format_prices(prices))
    assert run_command("learn data.csv --missing-values -1 -o net.json").exit_code == 0
    net = bn.load("net.json")
    results = net.predict(pl.DataFrame({"price": ["20.250", "-1"]}))
    assert results[f"price={net.states('price')[-1]}"].to_list() == pytest.approx([1, 0.25], 0.05)
    refitted = bn.fit(PRICE_NET, "data.csv")
    assert refitted.predict(pl.DataFrame({"price": ["1.250"]}))["price=>=100"][0] == 1


@pytest.mark.parametrize("create_frame", [pl.DataFrame, pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    "labels",
    [
        ["APAC", "EU", "NA"],
        ["*", "**", "***"],
        ["!", "?", "??"],
        ["K", "NA", "Na"],
        ["N/A", "NULL", "nan", "null"],
        ["3.1", "3.10", "3.9"],
        [f"3.{minor}" for minor in range(1, 21)],
        ["007", "07", "7"],
        ["1000", "1e3", "5"],
        ["MA", "kA", "mA"],
        ["Masse", "Maße", "x"],
        ["1.5", "inf", "1e+16"],
    ],
)
def test_distinct_labels_have_distinct_states(create_frame, labels):
    frame = create_frame({"x": labels * 4})
    dataset = prepare(frame)
    assert decode_column(dataset) == labels * 4
    assert (prepare(frame, like=bn.learn(dataset)).codes == dataset.codes).all()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "1.00", "2"], ["1", "1", "1", "2"]),
        (["no", "no", "No", "NO", "yes"], ["no"] * 4 + ["yes"]),
        (["MA", "MA", "ma", "mA"], ["MA", "MA", "MA", "mA"]),
        (["1.250", "1,250", "3,1", "3,10"], ["1250", "1.250", "3.1", "3.10"]),
        (["1", "NA", "2", "*", "nan"], ["1", None, "2", None, None]),
        (["+", "-", "?", ""], ["+", "-", None, None]),
    ],
)
def test_spellings_and_markers_are_normalized(cells, expected):
    assert decode_column(prepare(pl.DataFrame({"x": cells * 4}))) == expected * 4


def test_only_unquoted_markers_of_a_file_are_missing(run_command, tmp_path):
    (tmp_path / "data.csv").write_text(
        "region,stars,ok\n" + 'EU,*,y\n"NA",**,*\nNA,***,n\nNa,*,y\n' * 9
    )
    dataset = prepare("data.csv")
    assert decode_column(dataset)[:4] == ["EU", "NA", None, "Na"]
    assert dataset.states[1:] == (("*", "**", "***"), ("n", "y"))
    bn.save(bn.fit({"region": []}, dataset), "net.json")
    assert (prepare("data.csv", like=bn.load("net.json")).codes == dataset.codes[0]).all()
    results = read_output(run_command("predict net.json data.csv"))
    assert results["region=NA"][:3].to_list() == pytest.approx([0, 1, 1 / 3])
    assert decode_column(prepare("data.csv", missing_values=[]))[:3] == ["EU", "NA", "NA"]
    net = bn.learn(pl.DataFrame({"region": ["EU", "NA", "Na"] * 3}))
    assert decode_column(prepare("data.csv", like=net))[:3] == ["EU", "NA", "NA"]


@pytest.mark.parametrize("cells", [[1, 2, -999], [1.0, 2.0, -999.0], ["1", "2", " -999.0"]])
@pytest.mark.parametrize("missing_values", [-999, ["-999", "x"], {"X": [-999.0]}])
def test_missing_values_match_numbers_and_texts(cells, missing_values):
    frame = pl.DataFrame({"x": cells * 3})
    assert decode_column(prepare(frame, missing_values=missing_values))[:3] == ["1", "2", None]
    net = bn.Network([bn.Table("x", ["1", "2", "-999"], [0.2, 0.3, 0.5])])
    assert net.predict(frame, missing_values=missing_values)["x=1"][2] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ";"}, "decimal must be"),
        ({"missing_values": [["a"]]}, "missing_values must be"),
        ({"missing_values": {"prize": ["a"]}}, "Did you mean price"),
    ],
)
def test_invalid_cell_options_are_rejected(options, message):
    for function in (prepare, PRICE_NET.predict):
        with pytest.raises(bn.InputError, match=message):
            function(pl.DataFrame({"price": [1, 2]}), **options)


@pytest.mark.parametrize("word", ["countless", "-", "10-20", "5+", "<30"])
@pytest.mark.parametrize("word_count", [1, 15, 60])
def test_text_among_numbers_is_a_state(word, word_count):
    counts = [str(index % 40) for index in range(85)] + [word] * word_count
    frame = pl.DataFrame({"count": counts, "relapse": [cell == word for cell in counts]})
    net = bn.fit({"count": [], "relapse": "count"}, frame, prior=0)
    for count, expected in ((3, 0), (35, 0), (word, 1)):
        assert net.query("relapse", {"count": count})["relapse"]["true"] == expected
    assert evaluate(net, frame, "relapse").targets["relapse"].accuracy == 1


def test_censored_value_is_in_the_interval_that_contains_it():
    words = [f"reason {letter}" for letter in "abcdefghij"]
    dataset = prepare(
        pl.DataFrame({"age": [*map(str, range(80)), "90+", "<1", *words * 4]}), bins=2
    )
    assert dataset.states == (("<40", ">=40", *words),)
    assert decode_column(dataset)[80:82] == [">=40", "<40"]


def test_only_a_named_identifier_that_rarely_repeats_is_excluded():
    rng = np.random.default_rng(0)
    columns = {
        "dept_id": np.arange(600) % 15,
        "days_in_service": rng.permutation(700)[:600],
        "year": np.arange(1400, 2000),
        "patient_id": rng.permutation(600),
    }
    dataset = prepare(pl.DataFrame(columns))
    assert dataset.variables == ("dept_id", "days_in_service", "year")
    assert list(map(len, dataset.states)) == [15, 4, 4]


@pytest.mark.parametrize(
    "levels", [["low", "medium", "high", "NA"], list(map(str, range(20, 0, -1)))]
)
@pytest.mark.parametrize("source", ["pandas", "polars", "arrow", "parquet"])
def test_ordered_categorical_keeps_its_order_and_unused_levels(levels, source, run_command):
    cells = levels[1:] * 20
    frame = pd.DataFrame({"x": pd.Categorical(cells, levels, ordered=True)})
    frame.to_parquet("data.parquet")
    tables = {
        "pandas": frame,
        "polars": pl.DataFrame({"x": cells}, {"x": pl.Enum(levels)}),
        "arrow": pa.table(frame),
        "parquet": "data.parquet",
    }
    dataset = prepare(tables[source])
    assert dataset.states == (tuple(levels),) and decode_column(dataset) == cells


def test_parquet_row_groups_may_have_different_levels(tmp_path):
    tables = [
        pa.table(pd.DataFrame({"x": pd.Categorical(levels, levels, ordered=True)}))
        for levels in (["b", "a"], ["c", "b"])
    ]
    with pq.ParquetWriter(tmp_path / "data.parquet", tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    assert decode_column(prepare(tmp_path / "data.parquet")) == ["b", "a", "c", "b"]


def test_time_steps_are_read_with_the_same_options(run_command, tmp_path):
    transition = [bn.Table("price", ["<100", ">=100"], [[0.9, 0.1], [0.2, 0.8]], ["price[t-1]"])]
    net = bn.DynamicNetwork(PRICE_NET, transition)
    frame = pl.DataFrame({"price": ["1.250", "-1", "1.250"]})
    options = {"missing_values": [-1], "decimal": ","}
    assert net.filter(frame, **options)["price=>=100"].to_list() == pytest.approx([1, 0.8, 1])
    assert net.smooth(frame, **options)["price=>=100"][1] == pytest.approx(0.64 / 0.66)
    assert bn.fit(net, frame, **options).filter(frame)["price=>=100"][1] > 0.5
    bn.save(net, "net.json")
    (tmp_path / "data.csv").write_text(format_prices(["1.250"] * 99 + ["1.250,5", "-1"]))
    results = read_output(run_command("filter net.json data.csv --missing-values -1"))
    assert results["price=>=100"].sum() == pytest.approx(100.8)
