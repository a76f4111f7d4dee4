"""Where results may be written, and writing them whole or not at all.

A writer holds a lock beside its draft. The system frees the lock of a writer that is killed, which
tells the next one that the draft may go.
"""

import os
import shutil
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from howfar.core.messages import HowfarError, suggestion
from howfar.core.reading import require_apart

_SECONDS_FOR_READERS, _SECONDS_FOR_WRITERS = 2, 60
_locks: set[Path] = set()
"""Of the drafts that this process is writing."""


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a draft to write beside `path`. It takes that name only if the block succeeds.

    Anything else whose name starts as the draft's does is cleaned up with it.
    """
    from filelock import FileLock

    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        yield path
        return
    path = path.resolve()
    for left in set(path.parent.glob(".howfar-*.writing")) - _locks:
        with suppress(OSError, NotImplementedError):  # it is in use, or is not ours to remove
            with FileLock(left, timeout=0):
                _remove_drafts(left)
            left.unlink()
    lock = path.with_name(f".howfar-{os.urandom(8).hex()}.writing")
    draft, held = lock.with_suffix(".partial"), FileLock(lock)
    _locks.add(lock)
    try:
        with _cleaning_up_on_signals():
            path.parent.stat()  # or the lock would make the folder
            _try_to_lock(held)  # without it, only the draft of a killed writer stays behind
            draft.touch(exist_ok=False)
            if path.exists():
                shutil.copymode(path, draft)
            yield draft
            _rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)
        held.release()
        lock.unlink(missing_ok=True)
        _locks.discard(lock)


def _try_to_lock(lock: Any) -> bool:
    """Take a lock that nobody holds. That fails on the network drives that have no locks."""
    with suppress(OSError, NotImplementedError), warnings.catch_warnings(action="ignore"):
        lock.acquire(timeout=0)
    return lock.is_locked


def _rename(draft: Path, path: Path) -> None:
    """Windows refuses while the file is open, so a reader gets a moment to finish."""
    deadline = time.monotonic() + _SECONDS_FOR_READERS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.01)
    draft.replace(path)


def _remove_drafts(lock: Path) -> None:
    for draft in lock.parent.glob(f"{lock.stem}.partial*"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def _clean_up_and_end(number: int, _: object) -> None:
    for lock in list(_locks):
        with suppress(OSError):
            _remove_drafts(lock)
            lock.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signal


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Only for the signals that would end the process at once. A program's own handlers stay."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    ending = [number for number in known if is_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in ending:
        signal.signal(number, _clean_up_and_end)
    try:
        yield
    finally:
        for number in ending:
            signal.signal(number, signal.SIG_DFL)


def check_destination(path: Path, inputs: Sequence[Path], suffixes: Sequence[str]) -> None:
    """Refuse a bad place to write before the work, not after it."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise HowfarError(
            f"cannot tell a format from the name {path}; {suggestion(path.suffix, suffixes)}"
        )
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise HowfarError(
            f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "no such folder")
        )
    for source in inputs:
        require_apart(path, source)
    if path.is_file():
        try:
            _rename(path, path)  # changes nothing, but fails on Windows while the file is in use
        except PermissionError:
            raise HowfarError(
                f"cannot write over {path}; close the program or the array that has it open"
            ) from None


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    try:
        with atomic_path(path) as draft:
            yield draft
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith("polars"):
            raise
        raise HowfarError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def as_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise HowfarError(f"the path of a file is needed, not a {type(path).__name__}")
    return Path(path)


@contextmanager
def one_writer(path: Path) -> Iterator[None]:
    """Makes the writers of a file take turns. The system frees the lock of one that is killed.

    On a drive without locks, the lock is a file that only one writer can create.
    """
    from filelock import FileLock, SoftFileLock, Timeout

    file = path.resolve()
    if not file.is_file():  # a first version has no work to lose
        yield
        return
    trial = FileLock(file.with_name(f".howfar-{os.urandom(8).hex()}.writing"))
    has_locks = _try_to_lock(trial)
    trial.release()
    kind, suffix = (FileLock, "lock") if has_locks else (SoftFileLock, "saving")
    lock = kind(file.with_name(f".{file.name}.{suffix}"), is_singleton=True)
    try:
        Path(trial.lock_file).unlink(missing_ok=True)
        lock.acquire(timeout=-1 if has_locks else _SECONDS_FOR_WRITERS)
    except Timeout:
        raise HowfarError(
            f"another writer is saving {path}; if none is, delete {lock.lock_file}"
        ) from None
    except OSError as error:
        raise HowfarError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
