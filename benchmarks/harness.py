"""Times a workload beside its peer: same run, taking turns, warm, best of several."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SECONDS_EACH = 4
MOST_TURNS = 15


@dataclass
class Contest:
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    error: Callable[[Any], float]
    """How far our result is from a float64 oracle."""
    peer_error: Callable[[Any], float] | None = None
    """The same for the peer, if its result has another form."""


@dataclass
class Workload:
    group: str
    title: str
    peer: str
    floor: float | None
    build: Callable[[], Contest]
    goal: float | None = None


def relative_error(found, expected):
    return float(np.max(np.abs(found - expected) / np.maximum(np.abs(expected), 1e-300)))


def absolute_error(found, expected):
    return float(np.max(np.abs(found - expected)))


def timed(call):
    time.sleep(0.15)  # OpenMP and BLAS threads spin on for a while after a peer's call
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak_bytes(call):
    """The most that Python, NumPy and Numba held at once for the call, with its result."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


HEADINGS = ["workload", "peer", "ours", "peer's", "ratio", "floor", "goal"]
HEADINGS += ["error", "peer's error", "peak"]


def run(workload):
    """The workload's row of the table, and whether it met its floor."""
    try:
        contest = workload.build()
    except FileNotFoundError as lacking:
        return [workload.title, workload.peer, f"not run: {lacking}"], True
    error = contest.error(contest.ours())
    ours, theirs, peer_error = [], [], None
    while len(ours) < 3 or (len(ours) < MOST_TURNS and sum(ours) + sum(theirs) < SECONDS_EACH):
        ours.append(timed(contest.ours)[0])
        if not theirs or sum(theirs) < 3 * SECONDS_EACH:
            seconds, result = timed(contest.peer)
            theirs.append(seconds)
            if peer_error is None:
                peer_error = (contest.peer_error or contest.error)(result)
            del result
    ratio = min(theirs) / min(ours)
    met = workload.floor is None or ratio >= workload.floor
    floor = "" if workload.floor is None else f"{workload.floor:g}{'' if met else ' MISSED'}"
    times = [duration(min(ours)), duration(min(theirs)), f"{ratio:.3g}", floor]
    times.append("" if workload.goal is None else f"{workload.goal:g}")
    errors = [f"{value:.0e}" if value else "0" for value in (error, peer_error)]
    peak = f"{peak_bytes(contest.ours) / 1e6:,.0f} MB"
    return [workload.title, workload.peer, *times, *errors, peak], met
