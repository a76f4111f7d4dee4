"""Where results may be written, and writing them whole or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from howfar.errors import HowfarError, suggestion
from howfar.runtime.atomic import atomic_path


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
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise HowfarError(f"{path} is one of the inputs; write the result to another file")
    if path.is_file():
        try:
            path.replace(
                path
            )  # which changes nothing, and fails on Windows while the file is in use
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
    """Makes the writers of a file take turns. The system frees the lock of one that is killed."""
    from filelock import FileLock

    file = path.resolve()
    try:
        lock = FileLock(file.with_name(f".{file.name}.lock"), is_singleton=True)
        if file.is_file():  # a first version has no work to lose
            lock.acquire()
    except OSError as error:
        raise HowfarError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
