"""What was decided or left out on the way to an answer."""

import logging
from collections.abc import Iterable, Iterator

from howfar.errors import Message, Option, warn

LOGGER = logging.getLogger("howfar.notes")
"""Gets each note when it is made, so that the command can print it before a long wait."""


class Notes:
    """Sentences for the user, each kept once. A result shows them in its `repr`."""

    def __init__(self, *earlier: "Notes") -> None:
        self.is_omission: dict[Message, bool] = {}
        for notes in earlier:
            self.is_omission |= notes.is_omission

    def add(self, *parts: str | Option, is_omission: bool = False) -> None:
        message = Message(*parts)
        if message not in self.is_omission:
            self.is_omission[message] = is_omission
            LOGGER.info(message)

    def add_all(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.add(message)

    def omit(self, *parts: str | Option) -> None:
        """Note that rows or columns were left out which the user may expect to count."""
        self.add(*parts, is_omission=True)

    @property
    def has_omissions(self) -> bool:
        return any(self.is_omission.values())

    def warn_of_omissions(self) -> None:
        """For a bare number or array, which has nowhere to show its notes."""
        for message, is_omission in self.is_omission.items():
            if is_omission:
                warn(message)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.is_omission)
