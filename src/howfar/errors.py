"""The error and the warning that howfar raises, and the phrases they share."""

import difflib
import os
import warnings
from collections.abc import Iterable, Sequence
from inspect import currentframe


class HowfarError(ValueError):
    """Input that howfar cannot use. The message names the place and the way out.

    >>> issubclass(hf.HowfarError, ValueError)
    True
    """


class HowfarWarning(UserWarning):
    """A result was returned, but part of it needs a look.

    >>> issubclass(hf.HowfarWarning, UserWarning)
    True
    """


def warn(message: str) -> None:
    """Warn from the caller's line, however deep in the package the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HowfarWarning, stacklevel=level)


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(typed: object, known: Iterable[object]) -> str:
    """The way out of a mistyped name: the nearest known one, or else the choices."""
    names = {str(name).casefold(): str(name) for name in known}
    near = difflib.get_close_matches(str(typed).casefold(), names, n=1)
    if near:
        return f"did you mean {names[near[0]]!r}?"
    return f"choose from {listing(list(names.values()), 40)}" if names else "there are none"


def one_of(option: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise HowfarError(f"{option} cannot be {value!r}; {suggestion(value, choices)}")


def install_hint(extra: str) -> str:
    return f'the {extra!r} extra: pip install "howfar[{extra}]"'


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."
