"""Paths, compression, encodings, limits, atomic saving and the convert command."""

import gzip
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main
from beliefnet.formats import builder, source
from beliefnet.utils.files import write_atomically

NON_ASCII_BIF = "variable A {\ntype discrete [1] { élevé }; } probability ( A ) { table 1; }"

posix_only = pytest.mark.skipif(
    os.name != "posix", reason="requires POSIX permissions and symlinks"
)


def test_gzip_with_upper_case_extension_round_trips(small_network, tmp_path):
    path = tmp_path / "NET.BIF.GZ"
    bn.save(small_network, str(path))
    assert gzip.decompress(path.read_bytes()).startswith(b"network Commute")
    assert bn.load(path) == small_network
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(bn.InputError, match="Cannot read"):
        bn.load(path)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("missing.bif", {}, r"missing\.bif.*No such file"),
        ("net.txt", {}, "Cannot infer the format"),
        ("net.txt", {"format": "biff"}, "Did you mean bif"),
        ("net.dot", {}, "write-only"),
        (3, {}, "str or a Path"),
    ],
)
def test_invalid_path_or_format_is_rejected(name, options, cause):
    with pytest.raises(bn.InputError, match=cause):
        bn.load(name, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_encoding_must_be_specified(encoding, tmp_path):
    path = tmp_path / "net.bif"
    path.write_text(NON_ASCII_BIF, encoding=encoding)
    with pytest.raises(bn.InputError, match=r"line \d: .*encoding="):
        bn.load(path)
    with pytest.raises(bn.InputError, match="Unknown text encoding 'klingon'"):
        bn.load(path, encoding="klingon")
    assert bn.load(path, encoding=encoding).states("A") == ("élevé",)


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16"])
def test_xml_declaration_sets_the_encoding(encoding, load_text, tmp_path):
    net, path = load_text("bif", NON_ASCII_BIF), tmp_path / "net.xml"
    bn.save(net, path)
    path.write_text(path.read_text(encoding="utf-8").replace("UTF-8", encoding), encoding=encoding)
    assert bn.load(path) == net


def test_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    (tmp_path / "bomb.bif.gz").write_bytes(gzip.compress(b" " * 2**20) * 1000)
    with pytest.raises(bn.InputError, match="limit of 1 MB"):
        bn.load(tmp_path / "bomb.bif.gz")


def test_cell_limit_counts_all_tables(small_network, network_path, monkeypatch):
    bn.save(small_network, network_path)
    monkeypatch.setattr(builder, "MAX_CELLS", 17)
    assert bn.load(network_path) == small_network
    monkeypatch.setattr(builder, "MAX_CELLS", 16)
    with pytest.raises(bn.InputError, match=r"line \d+: .*limit of 16 cells"):
        bn.load(network_path)


def test_deeply_nested_json_is_rejected(load_text):
    with pytest.raises(bn.InputError, match="nest"):
        load_text("json", "[" * 100_000)


def test_msgspec_is_imported_only_to_load_json(create_edge_case_network, network_path, tmp_path):
    bn.save(create_edge_case_network(0), network_path)
    code = (
        "import sys, beliefnet as bn; bn.save(bn.example('burglary'), sys.argv[2]);"
        "print('msgspec' in sys.modules); bn.load(sys.argv[1]); print('msgspec' in sys.modules)"
    )
    command = [sys.executable, "-c", code, network_path, tmp_path / f"saved{network_path.suffix}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.split() == ["False", str(network_path.suffix == ".json")]


def test_interrupted_write_keeps_the_original_and_removes_the_temporary_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("original")

    def write_interrupted():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_interrupted()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "original")]


@posix_only
def test_save_preserves_symlinks_and_permissions(small_network, tmp_path):
    target, link, reference, new = (
        tmp_path / f"{name}.bif" for name in ("target", "link", "reference", "new")
    )
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    reference.touch()
    bn.save(small_network, link)
    bn.save(small_network, new)
    assert link.is_symlink()
    assert bn.load(target) == small_network
    assert target.stat().st_mode & 0o777 == 0o640
    assert new.stat().st_mode == reference.stat().st_mode


def test_save_to_a_missing_directory_raises(small_network, tmp_path):
    with pytest.raises(bn.InputError, match=r"Cannot write .*net\.bif"):
        bn.save(small_network, tmp_path / "missing" / "net.bif")


def test_dot_quotes_names(tmp_path):
    net = bn.Network([bn.Table('a "b"', [0], [1]), bn.Table("c\\", [0], [[1]], ['a "b"'])])
    bn.save(net, tmp_path / "net.dot")
    assert r'"a \"b\"" -> "c\\";' in (tmp_path / "net.dot").read_text()


def test_convert_command_applies_format_and_encoding_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text(NON_ASCII_BIF, encoding="cp1252")
    arguments = ["convert", "in.txt", "out.txt", "--from", "bif", "--to", "json"]
    assert "--encoding" in CliRunner().invoke(main, arguments).output
    assert CliRunner().invoke(main, [*arguments, "--encoding", "cp1252"]).exit_code == 0
    assert bn.load("out.txt", format="json").states("A") == ("élevé",)
