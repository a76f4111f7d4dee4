"""python -m benchmarks.first_use: each command of the README and a transport, with empty caches.

The yardstick is five times the CPU time of importing sklearn.metrics. It fails below a ratio of 1.
"""

import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


def cpu_seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "examples").symlink_to(ROOT / "examples")
        for name, points in zip(
            "ab", np.random.default_rng(0).normal(size=(2, 600, 2)), strict=True
        ):
            np.save(Path(folder, f"600{name}.npy"), points)
        caches = dict.fromkeys(("HOWFAR_CACHE_DIR", "NUMBA_CACHE_DIR"), f"{folder}/cache")
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | caches,
            check=True,
            capture_output=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(words):
    allowed = 5 * min(cpu_seconds("-c", "import sklearn.metrics") for _ in range(3))
    print(f"allowed: {allowed:.1f} s\n\n| command | CPU time | ratio |\n|---|---|---|")
    slowest = 0
    listed = re.findall(r"`howfar (\w+ examples/[^`]*)`", (ROOT / "README.md").read_text())
    for command in [*listed, "compare 600a.npy 600b.npy"]:
        if not words or any(word in command for word in words):
            seconds = cpu_seconds("-m", "howfar", *shlex.split(command))
            print(f"| {command} | {seconds:.1f} s | {allowed / seconds:.2g} |", flush=True)
            slowest = max(slowest, seconds)
    return int(slowest > allowed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
