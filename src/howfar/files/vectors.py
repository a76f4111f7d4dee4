"""Word vectors, in the text format of GloVe and word2vec."""

import gzip
from collections.abc import Callable, Container
from pathlib import Path

from howfar.errors import HowfarError


def read_vectors(
    path: Path, wanted: Container[str], fold: Callable[[str], str]
) -> dict[str, list[float]]:
    """The wanted words' vectors. Of several spellings, the first counts: it is the commonest."""
    found: dict[str, list[float]] = {}
    width = number = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", errors="replace"
        ) as lines:
            for number, line in enumerate(lines, 1):
                fields = line.split(None, 1)
                if not fields or (
                    number == 1 and len(fields) == 2 and all(f.strip().isdigit() for f in fields)
                ):
                    continue  # word2vec begins with the table's size
                width = width or len(line.split()) - 1
                if (word := fold(fields[0])) in wanted and word not in found:
                    cells = line.split()
                    values = [float(cell) for cell in cells[-width:]]
                    if len(cells) <= width or not width:
                        raise ValueError(line)
                    if len(cells) == width + 1:  # else it is a phrase that begins with the word
                        found[word] = values
    except (OSError, EOFError) as error:
        raise HowfarError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    except ValueError:
        raise HowfarError(f"line {number} of {path} is not a word and {width} numbers") from None
    return found
