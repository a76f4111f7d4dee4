"""Signals, kills and a damaged cache, in processes of their own."""

import os
import signal
import subprocess
import sys

import pytest

import howfar as hf

STALLED_WRITE = """
import sys, time, polars as pl
from pathlib import Path
from howfar.io.formats import write
from howfar.core.writing import writing

def batches():
    yield pl.DataFrame({"name": ["private"]})
    print(flush=True)
    time.sleep(60)

with writing(path := Path(sys.argv[1])) as draft:
    write._BATCH_WRITERS[path.suffix](batches(), draft)
"""
only_with_signals = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture(params=["out.csv", "out.parquet"])
def writer(request, tmp_path):
    """A process that is in the middle of writing over an earlier file."""
    (path := tmp_path / request.param).write_text("earlier")
    with subprocess.Popen([sys.executable, "-c", STALLED_WRITE, path], stdout=-1) as process:
        process.stdout.readline()
        yield process, path
        process.kill()


@only_with_signals
def test_a_request_to_end_leaves_no_draft(writer, tmp_path):
    process, path = writer
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


@only_with_signals
def test_a_later_write_removes_a_draft_only_once_its_writer_is_dead(writer, tmp_path):
    (process, path), other = writer, tmp_path / "other.npz"
    drafts = set(tmp_path.iterdir()) - {path}
    hf.Index([[1.0]]).save(other)
    assert drafts
    assert set(tmp_path.iterdir()) == {path, other, *drafts}
    process.kill(), process.wait()
    other.unlink()
    hf.Index([[1.0]]).save(other)
    assert set(tmp_path.iterdir()) == {path, other}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_damaged_machine_code_is_compiled_again(tmp_path):
    code = (
        "import numpy as np; from howfar.solver.line import naive_cost;"
        "x = np.arange(4000.0);"
        "print(naive_cost(x, x + 1, x, x + 1), naive_cost.stats.cache_hits.total())"
    )

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment).split()

    first = run()
    (entry,) = tmp_path.rglob("*.nbc")
    damaged = bytearray(entry.read_bytes())
    damaged[1000:5096] = bytes(4096)
    entry.write_bytes(damaged)
    assert [run(), run()] == [first, [first[0], b"1"]]
