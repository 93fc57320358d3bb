"""Runs the manual's pycon blocks as doctests, and its console blocks as commands."""

import doctest
import io
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import SHARED_DIRECTORY, requires_shared_data

from beliefnet.cli.main import main

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
RELEASED_COMMIT = "65d307b"
PAGES = [ROOT_DIRECTORY / "README.md", *sorted(ROOT_DIRECTORY.glob("docs/*.md"))]
BLOCK_PATTERN = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
DOWNLOADS = {"liver.md": ["networks/hepar2.bif.gz"]}
"""Third-party files that a page instructs the reader to download."""
CHANGED_OUTPUTS = {"Brier score 0.001": "Brier score 0.000"}
"""Outputs of the released manual, and what replaces them as the changelog documents."""


def run_console_block(block):
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        line, _, expected = step.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "cat":
            # A page defines an input file by printing it with cat before it exists.
            if not Path(arguments[0]).exists():
                Path(arguments[0]).write_text(expected, encoding="utf-8")
            output = Path(arguments[0]).read_text(encoding="utf-8")
        else:
            assert program == "beliefnet"
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            output = result.output
            assert (result.exit_code != 0) == ("Error:" in expected), output
        assert doctest.OutputChecker().check_output(expected, output, DOCTEST_FLAGS), (
            f"{line}\n{output}"
        )


def read_released_pages():
    """Return the text of each page of the released manual, by file name."""
    command = ["git", "archive", RELEASED_COMMIT, "README.md", "docs"]
    try:
        archive = subprocess.run(
            command, cwd=ROOT_DIRECTORY, capture_output=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        members = [member for member in tar if member.name.endswith(".md")]
        pages = {
            Path(member.name).name: tar.extractfile(member).read().decode() for member in members
        }
    for released_text, current_text in CHANGED_OUTPUTS.items():
        pages = {name: text.replace(released_text, current_text) for name, text in pages.items()}
    return pages


def iterate_pages():
    """Yield the examples of each page, and those of its released version if they differ."""
    current = {page.name: BLOCK_PATTERN.findall(page.read_text(encoding="utf-8")) for page in PAGES}
    released = {name: BLOCK_PATTERN.findall(text) for name, text in read_released_pages().items()}
    if not released:
        reason = f"the commit {RELEASED_COMMIT} is not in the git history"
        yield pytest.param("", [], id="released", marks=pytest.mark.skip(reason))
    changed = {name: blocks for name, blocks in released.items() if blocks != current.get(name)}
    for prefix, pages in (("", current), ("released-", changed)):
        for name, blocks in pages.items():
            if blocks:
                marks = requires_shared_data if name in DOWNLOADS else ()
                yield pytest.param(name, blocks, id=prefix + name, marks=marks)


@pytest.mark.parametrize(("name", "blocks"), list(iterate_pages()))
def test_example_output_matches_the_page(name, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for download in DOWNLOADS.get(name, ()):
        shutil.copy(SHARED_DIRECTORY / download, tmp_path)
    namespace = {}
    for language, block in blocks:
        if language == "console":
            run_console_block(block)
            continue
        test = doctest.DocTestParser().get_doctest(block, namespace, name, name, 0)
        assert (
            doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(test, clear_globs=False).failed
            == 0
        )
        namespace = test.globs
