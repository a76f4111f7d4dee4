"""The manual's examples run, and print what it says that they print."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

import howfar as hf
from howfar.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = [name for name in typer.main.get_command(app).commands if name != "measures"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@each_page
def test_examples(page, howfar, monkeypatch):
    source = "\n".join(blocks(page, "pycon"))
    session = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(session).failed

    text = page.read_text("utf-8")
    lines = re.findall(r"`howfar ([^`]*(?:examples/|rows\.npy)[^`]*)`", text)
    lines += re.findall(r"^howfar (.*)", "".join(blocks(page, "sh")), re.M)
    for line in lines:
        outcome = howfar(shlex.split(line))
        assert outcome.status == 0, outcome.err

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TERM", "dumb")
    for block in blocks(page, "console"):
        line, expected = block.removeprefix("$ howfar ").split("\n", 1)
        outcome = howfar(shlex.split(line))
        assert re.findall(r"[\w.]+", outcome.err + outcome.out) == re.findall(r"[\w.]+", expected)


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("name", ["measures.md", "command.md", "api.md"])
def test_the_generated_pages_are_current(name):
    written = runpy.run_path(ROOT / "docs/write_reference.py")["PAGES"][name]()
    assert written == (ROOT / "docs" / name).read_text("utf-8"), "run: make docs"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_names_every_option(name, howfar, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = (howfar([name, option]).out for option in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 48
    assert set(re.findall(r"--[a-z]+", whole)) <= set(re.findall(r"--[a-z]+", short))


@pytest.mark.parametrize("module", ["compat", "experimental"])
def test_the_docstrings_of_modules(module):
    failed, attempted = doctest.testmod(getattr(hf, module))
    assert attempted > failed == 0


@pytest.mark.parametrize("name", hf.__all__)
def test_each_public_name_has_its_parameters_and_an_example(name):
    thing, runner = getattr(hf, name), doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(thing, name, globs={"hf": hf}):
        runner.run(test)
    assert runner.tries > runner.failures == 0
    if not (hasattr(thing, "to_polars") or name.startswith(("Measure", "Howfar", "Dataset"))):
        described = re.findall(r"\w+", " ".join(re.findall(r"(?m)^ +([\w, ]+):", thing.__doc__)))
        assert set(inspect.signature(thing).parameters) <= set(described)


def test_the_picture_of_overlap(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["overlap.py"])
    runpy.run_path("examples/overlap.py")
    tight, wide = re.findall(r"mover's 1, similarity distance (\S+)", capsys.readouterr().out)
    assert float(tight) > 0.9
    assert float(wide) < 0.3
    assert Path("overlap.png").exists()


@pytest.mark.parametrize(
    "line", ["--help", "measures --help", *(f"{c} --help-all" for c in COMMANDS)]
)
def test_flags_show_no_type(line, howfar):
    assert "<bool>" not in howfar(line).out
