"""Pictures, the report, and writing under bad conditions."""

import io
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import howfar as hf

HOSTILE = ["=1+1", "<script>document.title='run'</script>", "$\\frac{$", "{=1}"]
TABLE = pd.DataFrame({"name": HOSTILE, "$v^{$": [1, 2, 4, 9], "$w_{$": list("aabb")}).to_csv(
    index=False
)


@pytest.mark.parametrize("count", [1, 5, 3000])
def test_every_result_has_a_picture(count, rng):
    x = pd.DataFrame(
        rng.uniform(0, 60, (count, 2)), index=np.resize(HOSTILE, count), columns=["$a_{$", "b"]
    )
    results = [
        hf.pairwise(x, labeled=True),
        hf.pairs(x, top=3),
        hf.nearest(x),
        hf.nearest(x, x[:3], "great_circle"),
        hf.transport(x[:99], x[:99] + 1),
        hf.transport(x.b, x.b + 1),
        hf.explain(x.iloc[0], x.iloc[-1]),
        hf.search(["a b", "b"], "b"),
        hf.screen(x, other=x + 1),
        pickle.loads(pickle.dumps(hf.pairs(x, top=3))),
    ]
    for figure in [*(result.plot() for result in results), hf.Rank().fit(x).plot(x)]:
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=30)
        assert buffer.getvalue().startswith(b"\x89PNG")
        assert any(axes.has_data() for axes in figure.axes)


@pytest.mark.parametrize(
    "line",
    [
        "matrix a.csv",
        "nearest a.csv",
        "screen a.csv --by $w_{$",
        "normalize a.csv --method rank",
        "compare a.csv a.csv",
        "pairs a.csv --by $w_{$",
    ],
)
def test_text_stays_text(howfar, line):
    assert howfar(f"{line} -o out.xlsx --plot out.svg --report out.html", a_csv=TABLE).status == 0
    assert b"<f" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert "<script" not in Path("out.html").read_text(encoding="utf-8") + Path(
        "out.svg"
    ).read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(howfar, tmp_path):
    texts = f"id,body\n{HOSTILE[1]},one <b>two three four five\nother,two three four six\n"
    assert howfar("pairs a.csv --text body --report out.html", a_csv=texts).status == 0
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}/profile"]
    quiet += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", "--headless", *quiet, "--dump-dom", (tmp_path / "out.html").as_uri()]
    page = BeautifulSoup(
        subprocess.run(command, capture_output=True, timeout=90).stdout, "html.parser"
    )
    assert page.title.text == "1 pair, by jaccard"
    assert [mark.text for mark in page.find_all("mark")] == ["two three four"] * 2
    assert HOSTILE[1] in page.h3.text
    assert "a lead, not proof" in page.text


def test_a_failed_write_keeps_the_earlier_file(howfar, monkeypatch):
    def full(table, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(sys.modules["howfar.io.formats.write"]._WRITERS, ".csv", full)
    assert howfar("matrix a.csv -o out.csv", a_csv=TABLE, out_csv="earlier").fails_naming(
        "No space"
    )
    assert sorted(os.listdir()) == ["a.csv", "out.csv"]
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("ending", ["| head -1", "> /dev/full"])
def test_a_closed_pipe_or_a_full_disk_gives_no_traceback(ending, tmp_path, rng):
    np.save(tmp_path / "a.npy", rng.random((300, 2)))
    done = subprocess.run(
        f"'{sys.executable}' -m howfar matrix a.npy {ending}",
        shell=True,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    said = done.stderr.splitlines()
    assert any(line.startswith("howfar: euclidean on 2 columns") for line in said)
    assert all(line.startswith("howfar: ") for line in said)
    if "full" in ending:
        assert (done.returncode, "No space left" in said[-1]) == (2, True)
    else:
        assert done.stdout.startswith("label,1,2,")


def test_help_has_examples_and_the_shell_completes(howfar):
    for command in (
        "exam",
        "match",
        "segments",
        "compare",
        "matrix",
        "nearest",
        "pairs",
        "search",
        "screen",
        "normalize",
    ):
        assert f"Example: howfar {command}" in howfar(f"{command} --help").out
    asking = {
        "_HOWFAR_COMPLETE": "complete_bash",
        "COMP_WORDS": "howfar pairs --measure ja",
        "COMP_CWORD": "3",
    }
    done = subprocess.run(
        [sys.executable, "-m", "howfar"], env=os.environ | asking, capture_output=True
    )
    assert done.stdout.split() == [b"jaccard", b"jaro_winkler"]


def test_the_picture_of_pairs_shows_those_that_just_missed_the_list(rng):
    x = rng.random((1000, 6))
    bars = hf.pairs(x, top=3).plot().axes[0].containers[0]
    distances = hf.pairwise(x, condensed=True)
    for bar in bars[:3]:
        inside = (distances >= bar.get_x() - 1e-12) & (distances < bar.get_x() + bar.get_width())
        assert bar.get_height() == inside.sum()


def test_a_link_on_a_map_takes_the_short_way():
    x = np.column_stack([np.zeros(36), np.arange(36) * 10.0])
    (links, *_) = hf.nearest(x, x + 6, "great_circle", k=2).plot().axes[0].collections
    assert max(np.ptp(link[:, 0]) for link in links.get_segments()) < 7
