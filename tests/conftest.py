import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/kernels"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name, kind=str):
        return [kind(row[name]) for row in self.rows]

    def fails_naming(self, *words):
        return self.status == 2 and all(word in self.err.splitlines()[-1] for word in words)


@pytest.fixture
def howfar(capfd, tmp_path, monkeypatch):
    """Runs the command in a scratch folder. Keywords are files to write first: a_csv is a.csv."""
    from howfar.cli.app import run

    monkeypatch.chdir(tmp_path)

    def command(line, **files):
        for name, content in files.items():
            path = Path(".".join(name.rsplit("_", 1)))
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = run(line.split() if isinstance(line, str) else list(map(str, line)))
        return Outcome(status, *capfd.readouterr())

    return command
