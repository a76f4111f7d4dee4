"""Errors, warnings and notes, and the phrases that they share."""

import difflib
import logging
import os
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from inspect import currentframe
from typing import Self

LOGGER = logging.getLogger("howfar.notes")
"""Gets each note when it is made, so that the command can print it before a long wait."""


def as_keyword(name: str, value: object) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


option_spelling: ContextVar[Callable[[str, object], str]] = ContextVar(
    "howfar_option_spelling", default=as_keyword
)
"""How the user writes an option. The command sets it to give flags."""


class Option(str):
    """An option, perhaps with a value, as a message names it: `dates=` or `--dates`."""

    def __new__(cls, name: str, value: object = None) -> Self:
        return super().__new__(cls, option_spelling.get()(name, value))


def options_joined(names: Iterable[str], word: str = "and") -> str:
    """The options in a row, as in: same= and among=."""
    return f" {word} ".join(map(Option, names))


class HowfarError(ValueError):
    """Input that howfar cannot use. The message names the place and the way out.

    `options` has the names of the options that the message mentions.

    >>> try:
    ...     hf.pairs([[0], [1]])
    ... except hf.HowfarError as error:
    ...     error.options
    ['within', 'at_least', 'top']
    """

    @property
    def options(self) -> list[str]:
        unquoted = re.sub(r"(?<!\w)'[^']*'", "", str(self))  # quotes hold the user's own text
        return re.findall(r"(?<!\S)([a-z_]+)=", unquoted)


class HowfarWarning(UserWarning):
    """A result was returned, but part of it needs a look.

    >>> issubclass(hf.HowfarWarning, UserWarning)
    True
    """


def warn(message: str) -> None:
    """Warn from the caller's line, however deep in the package the cause was found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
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


class Notes:
    """Sentences for the user, each kept once. A result shows them in its `repr`."""

    def __init__(self, *earlier: "Notes", is_logged: bool = True) -> None:
        self.is_logged = is_logged
        self.is_omission: dict[str, bool] = {}
        self.columns: set[Hashable] = set()
        """Those that a note has named as left out."""
        for notes in earlier:
            self.is_omission |= notes.is_omission

    def add(self, message: str, is_omission: bool = False) -> None:
        if message not in self.is_omission:
            self.is_omission[message] = is_omission
            if self.is_logged:
                LOGGER.info(message)

    def add_all(self, messages: Iterable[str]) -> None:
        for message in messages:
            self.add(message)

    def omit(self, message: str) -> None:
        """Note that rows or columns were left out which the user may expect to count."""
        self.add(message, is_omission=True)

    @property
    def has_omissions(self) -> bool:
        return any(self.is_omission.values())

    def warn_of_omissions(self) -> None:
        """For a bare number or array, which has nowhere to show its notes."""
        for message, is_omission in self.is_omission.items():
            if is_omission:
                warn(message)

    def __iter__(self) -> Iterator[str]:
        return iter(self.is_omission)
