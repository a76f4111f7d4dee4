"""Containers, caches, consoles and other libraries' conventions."""

import io
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial import distance
from sklearn import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import howfar as hf
from howfar import compat
from howfar.cli import terminal
from howfar.core import machine


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/jobs/mine",
            {
                "jobs/cpu.max": "50000 100000",
                "jobs/mine/cpu.max": "max 100000",
                "jobs/mine/memory.max": "300000000",
                "jobs/mine/memory.current": "250000000",
                "jobs/mine/memory.stat": "anon 1\ninactive_file 50000000",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "300000000",
                "memory/memory.usage_in_bytes": "200000000",
            },
        ),
    ],
)
def test_a_containers_limits(tmp_path, monkeypatch, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.memory_limit(), machine.free_memory()) == (1, 3e8, 1e8)
    with pytest.raises(hf.HowfarError, match=r"0\.1 GB is free"):
        hf.pairwise(np.zeros((5000, 1)))


COMPILING = """
import sys, tempfile
from howfar.text import tokens as scan
import numpy as np
print(scan.characters_in(np.ones(1, np.uint8)).sum(), len(scan.characters_in.stats.cache_hits))
"""
READ_ONLY = """
import tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""


def test_a_damaged_and_a_read_only_cache(tmp_path):
    def compiled(before=""):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(
            [sys.executable, "-c", before + COMPILING], env=variables
        ).split()

    compiled()
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert compiled() == [b"1", b"0"]
    assert compiled(READ_ONLY) == [b"1", b"1"]


def test_a_stream_that_takes_a_little_at_a_time(monkeypatch):
    class Narrow(io.BytesIO):
        def write(self, content):
            return super().write(content[:3])

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Narrow()))
    terminal.show(hf.pairs([[0], [2]], top=1).to_polars())
    assert sys.stdout.buffer.getvalue() == b"left,right,distance\n0,1,2.0\n"


def test_a_console_that_lacks_a_character(tmp_path):
    (tmp_path / "a.csv").write_text("id,v\nłódź,1\nb,2\n", "utf-8")
    script = (
        "import sys; sys.stdout.isatty = lambda: True; from howfar.__main__ import main; main()"
    )
    command = [sys.executable, "-c", script, "pairs", tmp_path / "a.csv"]
    assert b"\\u0142" in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "cp437"}
    )


def test_without_avx2(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    script = """
import howfar as hf
hf.pairwise("a.npy", out="b.npy")
from llvmlite import binding
binding.get_process_triple, binding.get_host_cpu_features = lambda: "x86_64", dict
from howfar.__main__ import main
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "polars[rtcompat]" in done.stderr) == (2, True)


def test_a_file_in_use_is_refused_before_the_work(tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError

    (tmp_path / "a.npy").touch()
    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(hf.HowfarError, match="has it open"):
        hf.pairwise([[0]], out=tmp_path / "a.npy")


def test_pdfs_from_several_threads(tmp_path):
    figure = Figure()
    figure.text(0.1, 0.5, "the tide turned")
    figure.savefig(tmp_path / "a.pdf")
    with ThreadPoolExecutor(4) as threads:
        texts = set(threads.map(lambda _: hf.Documents.read(tmp_path).texts[0], range(200)))
    assert texts == {"the tide turned"}


@pytest.mark.parametrize(
    "line",
    [
        "pairs a.csv --sheet 2",
        "pairs a.csv --text t -m jaccard --weighting tfidf",
        "search a.csv x --text t --by t",
        "pairs a.csv --text t --by-folder",
    ],
)
def test_an_option_without_effect_is_named(howfar, line):
    done = howfar(line, a_csv="id,t\n1,x y\n2,x z\n")
    assert done.status == 0
    assert f"{[word for word in line.split() if word[:2] == '--'][-1]} has no effect" in done.err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        hf.Standardize,
        hf.LinearScale,
        hf.Rank,
        hf.Gaussianize,
        hf.UnitLength,
        hf.TfIdf,
        hf.NeighborsTransformer,
    ],
)
def test_scikit_learns_checks(make):
    failed = {
        row["check_name"]
        for row in check_estimator(make(), on_fail=None)
        if row["status"] == "failed"
    }
    assert failed == {"check_dtype_object"} | (
        set() if make is hf.NeighborsTransformer else {"check_fit1d"}
    )


def test_tables_from_a_pipeline():
    table = pd.DataFrame({"a": [1.0, 2, 4]}, index=list("xyz"))
    steps = clone(make_pipeline(hf.Standardize(), hf.Rank()).set_output(transform="polars"))
    assert steps.fit_transform(table).to_dict(as_series=False) == {"a": [1 / 3, 2 / 3, 1]}
    assert steps[0].feature_names_in_.tolist() == ["a"]
    assert list(hf.Rank().set_output(transform="pandas").fit_transform([[1, 2]])) == ["x0", "x1"]


def test_scipys_conventions():
    with pytest.raises(TypeError) as raised:
        compat.pdist([[0], [1]], nonsense=1)
    assert isinstance(raised.value, hf.HowfarError)
    assert compat.cdist([[1]], [[4]], lambda u, v, by: by * (v - u)[0], by=2).tolist() == [[6]]
    assert compat.squareform(compat.pdist([[0], [3]], distance.cityblock))[1, 0] == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: hf.nearest(np.eye(10), k=10**7),
        lambda: hf.pairwise(np.eye(10, 12_000), measure="mahalanobis"),
    ],
)
def test_refusals_come_early(call):
    tracemalloc.start()
    with pytest.raises(hf.HowfarError, match=r"lower k|cannot invert"):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
