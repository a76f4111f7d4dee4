"""The settings of `config`, and the threads, memory checks and progress bar that obey them."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral
from typing import Any, SupportsIndex, TypeVar, cast

from howfar.core.machine import free_memory, memory_limit, usable_cores
from howfar.core.messages import HowfarError

_SMALLEST_BUDGET = 1_000_000
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_QUIET_SECONDS = 0.7

_stop: ContextVar[threading.Event | None] = ContextVar("howfar_stop", default=None)


@dataclass(frozen=True)
class Settings:
    """What `config` has set."""

    threads: int
    memory: int
    progress: bool = False
    client: Any = None


_USUAL_BUDGET = int(max(_SMALLEST_BUDGET, min(1_000_000_000, memory_limit() / 4)))
_DEFAULTS = Settings(usable_cores(), _USUAL_BUDGET)
_current = ContextVar("howfar_settings", default=_DEFAULTS)


def current() -> Settings:
    return _current.get()


class config:  # noqa: N801 - it is used like a function
    """Set how howfar works in this thread: for a `with` block, or from here on if called alone.

    Args:
        threads: By default, the usable cores.
        memory: Bounds the working space, not the results. Bytes, or text such as "500MB".
        progress: Whether to show a bar on standard error during long work.
        client: A dask.distributed client, on whose cluster searches then run; False ends that.

    >>> with hf.config(threads=1, memory="100MB"):
    ...     hf.distance([0], [2])
    2.0
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        progress: bool | None = None,
        client: Any = None,
    ) -> None:
        self._before = chosen = current()
        if threads is not None:
            chosen = replace(chosen, threads=whole_number("threads", threads))
        if memory is not None:
            chosen = replace(chosen, memory=_parse_bytes(memory))
        if progress is not None:
            chosen = replace(chosen, progress=bool(progress))
        if client is not None:
            if client is not False and not hasattr(client, "nthreads"):
                raise HowfarError(f"client must be a dask.distributed Client, not {client!r}")
            chosen = replace(chosen, client=None if client is False else client)
        self._chosen = chosen
        _current.set(chosen)

    def __enter__(self) -> None:
        _current.set(self._chosen)

    def __exit__(self, *_: object) -> None:
        _current.set(self._before)


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise HowfarError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(cast(SupportsIndex, value))


def _parse_bytes(size: int | str) -> int:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if not match:
        raise HowfarError(f"memory must be a size such as '500MB' or '2GiB', not {size!r}")
    number, prefix, binary = match.groups()
    unit = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if prefix else 1
    if float(number) * unit < _SMALLEST_BUDGET:
        raise HowfarError(f"memory must be at least 1MB, not {size!r}")
    return int(float(number) * unit)


def is_large(size: float) -> bool:
    """Whether data on disk should stay there."""
    return 4 * size > current().memory


def require_memory(size: int, what: str, way_out: str) -> None:
    """Refuse a result that the machine cannot hold, before any work is spent on it."""
    if size >= 64 * _SMALLEST_BUDGET:
        require_room(size, free_memory(), what, way_out)


def require_room(size: int, free: float, what: str, way_out: str) -> None:
    if size > free:
        raise HowfarError(
            f"{what} would take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free; {way_out}"
        )


def require_places(queries: int, k: int, items: int) -> None:
    """Places beyond the number of items would only hold -1 and NaN."""
    require_memory(queries * k * 24, f"{k:,} results for each of {queries:,} queries", "lower k")
    if k > 2 * items and queries * (k - items) * 16 > max(current().memory, 256 * _SMALLEST_BUDGET):
        raise HowfarError(f"k is {k:,}, but there are only {items:,} items to find; lower k")


class _StoppedError(Exception):
    """Unwinds a worker after another one failed or the user pressed Ctrl-C."""


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="howfar")  # started on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def checkpoint() -> None:
    """Call between the steps of a long task, so that it ends when its job does."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise _StoppedError


def threads() -> int:
    """How many threads a job started here would get. A task's own jobs stay on its thread."""
    return 1 if _stop.get() is not None else current().threads


def fitting(size: int) -> int:
    """How many things of this size fit each thread's share of the memory budget."""
    return current().memory // (size * threads())


def run(work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
    """Do every task, on the calling thread and its helpers, and return the results in order."""
    helpers = min(threads(), len(tasks)) - 1
    results: list[Any] = [None] * len(tasks)
    waiting, lock = iter(range(len(tasks))), threading.Lock()

    def drain() -> None:
        while True:
            checkpoint()
            with lock:
                index = next(waiting, None)
            if index is None:
                return
            results[index] = work(tasks[index])

    if helpers < 1:
        drain()
    else:
        _on_threads(drain, helpers)
    return results


class _OneBlasThread:
    """Keeps BLAS to its caller's thread. Its own threads would spin on the cores that ours need.

    The setting is the whole process's, so the last of several blocks to end restores it.
    """

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._limit = self._libraries.limit(limits=1)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def _on_threads(drain: Callable[[], None], helpers: int) -> None:
    stop = threading.Event()

    def guarded() -> None:
        _stop.set(stop)
        try:
            drain()
        except _StoppedError:
            pass
        except BaseException:
            stop.set()
            raise

    futures = []
    try:
        for _ in range(helpers):
            futures.append(_executor().submit(copy_context().run, guarded))
        copy_context().run(guarded)
        for future in futures:
            future.result()
    finally:
        stop.set()
        wait(futures)  # no helper may write to the result after the call has ended


def spans(start: int, stop: int, step: int) -> list[slice]:
    return [slice(at, min(at + step, stop)) for at in range(start, stop, step)]


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts work done. A bar appears once the job has proved long."""
    if not current().progress or _stop.get() is not None:
        yield lambda _: None
        return
    started, lock, done = time.monotonic(), threading.Lock(), 0.0
    bar: Any = None

    def advance(amount: float) -> None:
        nonlocal bar, done
        with lock:
            done += amount
            if bar is None and time.monotonic() - started > _QUIET_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                bar = stack.enter_context(Progress(console=console, transient=console.is_terminal))
                bar.add_task(title, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        stack.enter_context(config(progress=False))  # one bar: inner jobs show none
        yield advance
