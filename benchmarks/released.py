"""Transport beside an earlier release, whose source comes from git and runs in its own process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import howfar as hf
from benchmarks.harness import Contest, Workload, relative_error

RELEASE, ROOT = "a01f751", Path(__file__).parents[1]
WORKER = """
import sys, numpy as np, howfar as hf
x, a, y, b, p = np.load(sys.argv[1]).values()
for _ in sys.stdin:
    found = hf.distance(hf.PointSet(x, a), hf.PointSet(y, b), hf.measure("wasserstein", p=int(p)))
    print(repr(float(found)), flush=True)
"""


def run_by(commit, *arguments):
    """A call that has a Python process with that commit's source do its job once."""
    folder = tempfile.TemporaryDirectory()
    source = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder.name], input=source, check=True)
    worker = subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": f"{folder.name}/src"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def once(kept=folder):
        print(file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    return once


def against_the_release(x, a, y, b, p):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(problem := Path(folder, "problem.npz"), x, a, y, b, p)
        peer = run_by(RELEASE, "-c", WORKER, problem)
        expected, measure = peer(), hf.measure("wasserstein", p=p)
    return Contest(
        lambda: hf.distance(hf.PointSet(x, a), hf.PointSet(y, b), measure),
        peer,
        lambda found: relative_error(found, expected),
    )


def images(side):
    """Smooth random pictures, in 256 shades."""
    rng, pixels = np.random.default_rng(0), np.argwhere(np.ones((side, side))).astype(float)
    pictures = (ndimage.gaussian_filter(rng.random((side, side)), side / 12) for _ in range(2))
    a, b = (np.rint(255 * (one - one.min()) / np.ptp(one)).ravel() + 1 for one in pictures)
    return against_the_release(pixels, a, pixels, b, 2)


def clouds(count):
    x, y = np.random.default_rng(0).normal(size=(2, count, 2))
    return against_the_release(x, np.ones(count), y + 0.3, np.ones(count), 1)


_transport = partial(Workload, "transport")
WORKLOADS = [
    _transport("images of 32 x 32, p = 2", "howfar 0.1.0", 2.5, partial(images, 32)),
    _transport("images of 64 x 64, p = 2", "howfar 0.1.0", 2.5, partial(images, 64)),
    _transport(
        "100,000 x 100,000 in the plane", "howfar 0.1.0", 0.77, partial(clouds, 100_000), goal=1.5
    ),
]
