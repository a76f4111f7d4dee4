"""The thread pool. Kernels release the GIL, so plain threads run them side by side."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from howfar.runtime import settings

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_QUIET_SECONDS = 0.7

_stop: ContextVar[threading.Event | None] = ContextVar("howfar_stop", default=None)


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
    return 1 if _stop.get() is not None else settings.current().threads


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
    if not settings.current().progress or _stop.get() is not None:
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
        stack.enter_context(settings.config(progress=False))  # one bar: inner jobs show none
        yield advance
