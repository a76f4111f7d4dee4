"""What the machine allows: its cores and memory, within a container's limits, and its CPU."""

import importlib.util
import math
import os
import sys
from pathlib import Path

from howfar.core.messages import HowfarError

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _groups(controller: str) -> list[Path]:
    """The process's control groups and those above them, under version 2 or 1 of Linux's
    interface."""
    folders = [_CGROUPS, _CGROUPS / controller]
    for line in _words(_OWN_CGROUPS):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            root, group = _CGROUPS / (controller if controllers else ""), Path(path.lstrip("/"))
            folders += [root / above for above in (group, *group.parents)]
    return list(dict.fromkeys(folders))


def _number(folder: Path, *names: str) -> float:
    """From the first of the files that is there. Infinity where it sets no limit."""
    words = next(filter(None, (_words(folder / name) for name in names)), [""])
    return int(words[0]) if words[0].isdigit() else math.inf


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for folder in _groups("cpu"):
        if (quota := _number(folder, "cpu.max", "cpu.cfs_quota_us")) < math.inf:
            stated = _words(folder / "cpu.max")[1:] or _words(folder / "cpu.cfs_period_us")
            period = int(stated[0]) if stated else 100_000
            cores = min(cores, max(1, math.ceil(quota / period)))
    return cores


def _memory_limit_of(folder: Path) -> float:
    """The lower of a group's hard limit and the one above which it is throttled."""
    hard = _number(folder, "memory.max", "memory.limit_in_bytes")
    return min(hard, _number(folder, "memory.high"))


def memory_limit() -> float:
    return min(map(_memory_limit_of, _groups("memory")))


def free_memory() -> int:
    import psutil

    free = int(psutil.virtual_memory().available)
    for folder in _groups("memory"):
        limit = _memory_limit_of(folder)
        used = _number(folder, "memory.current", "memory.usage_in_bytes")
        if limit < math.inf:
            words = _words(folder / "memory.stat")
            counts = dict(zip(words[::2], words[1::2], strict=False))
            # The cache of files counts as used, but gives way.
            cached = sum(
                int(counts.get(f"total_{name}", counts.get(name, 0)))
                for name in ("inactive_file", "active_file")
            )
            free = min(free, int(limit if used == math.inf else max(0, limit - used + cached)))
    return free


def require_polars() -> None:
    """On an x86 CPU without AVX2, importing the usual build of Polars ends the process."""
    if "polars" in sys.modules or importlib.util.find_spec("_polars_runtime_compat"):
        return
    from llvmlite import binding

    is_x86 = binding.get_process_triple().startswith("x86")
    if is_x86 and not binding.get_host_cpu_features().get("avx2"):
        raise HowfarError(
            "this CPU has no AVX2, which Polars needs for files and tables; install its build "
            'for such CPUs: pip install "polars[rtcompat]"'
        )
