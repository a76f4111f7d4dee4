"""Where in their texts two documents meet."""

import numpy as np

from howfar.core.arrays import Flags, Indices
from howfar.text.counting import shingles
from howfar.text.documents import Documents
from howfar.text.tokens import intern

Span = tuple[int, int]

_SHORTEST_PASSAGE = {"word": 3, "char": 15, "code": 5}
_MOST_MATCHES, _MOST_TRIED = 15, 50


class Shingled:
    """Two documents' shingles, each with its place in its text. Templates are left out."""

    def __init__(
        self, pair: list[Documents], length: int | None = None, ignored: Flags | None = None
    ) -> None:
        """Shingle the documents. `ignored` marks tokens to leave out, in place of templates."""
        documents = pair[0].join(pair[1:])
        self.located, in_templates = documents.terms.located()
        self.ignored = in_templates if ignored is None else ignored
        self.tokens = self.located.tokens.without(self.ignored)
        self.begins = self.located.starts[~self.ignored]
        self.ends = self.located.ends[~self.ignored]
        usual = max(documents.ngram, _SHORTEST_PASSAGE[documents.token])
        self.length = length or max(1, min(usual, *np.diff(self.tokens.bounds).tolist()))
        self.starts, self.lengths, self.bounds = shingles(self.tokens, self.length)
        self.ids = intern(self.tokens.ids, self.starts, self.lengths)[0]

    def of(self, text: int) -> slice:
        return slice(self.bounds[text], self.bounds[text + 1])

    def runs(self, chosen: Indices) -> list[Span]:
        """The stretches of tokens that these shingles, in order, cover by overlapping."""
        starts, ends = self.starts[chosen], self.starts[chosen] + self.lengths[chosen]
        firsts = np.flatnonzero(np.append(True, starts[1:] >= ends[:-1])[: len(chosen)])
        lasts = np.roll(firsts, -1) - 1
        return list(zip(starts[firsts].tolist(), ends[lasts].tolist(), strict=True))

    def span(self, run: Span) -> Span:
        return int(self.begins[run[0]]), int(self.ends[run[1] - 1])

    def shared(self, text: int) -> list[Span]:
        """The runs of one text that are made of shingles which the other has too."""
        is_shared = np.isin(self.ids[self.of(text)], self.ids[self.of(1 - text)])
        return self.runs(np.flatnonzero(is_shared) + self.bounds[text])

    def ignored_spans(self, text: int) -> list[Span]:
        tokens = slice(*self.located.tokens.bounds[text : text + 2])
        edges = (
            np.flatnonzero(np.diff(self.ignored[tokens], prepend=False, append=False))
            + tokens.start
        )
        starts, ends = self.located.starts[edges[::2]], self.located.ends[edges[1::2] - 1]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    def matches(self) -> list[tuple[Span, Span]]:
        """The longest runs that are the same in both, in the order of the first."""
        ids, starts, middle = self.ids.tolist(), self.starts.tolist(), int(self.bounds[1])
        places: dict[int, list[int]] = {}
        for at in range(middle, len(ids)):
            places.setdefault(ids[at], []).append(at)

        def reach(ours: int, theirs: int) -> int:
            count, room = 1, min(middle - ours, len(ids) - theirs)
            while count < room and ids[ours + count] == ids[theirs + count]:
                if (
                    starts[ours + count] - starts[ours] != count
                    or starts[theirs + count] - starts[theirs] != count
                ):
                    break
                count += 1
            return count

        matches, at = [], 0
        while at < middle:
            tried = [(reach(at, other), -other) for other in places.get(ids[at], [])[:_MOST_TRIED]]
            count, other = max(tried, default=(0, 0))
            if count:
                size, ours, theirs = count - 1 + int(self.lengths[at]), starts[at], starts[-other]
                matches.append(((ours, ours + size), (theirs, theirs + size)))
            at += max(1, count)
        matches.sort(key=lambda match: match[0][0] - match[0][1])
        long = [match for match in matches if match[0][1] - match[0][0] >= 2 * self.length]
        return sorted((long or matches[:1])[:_MOST_MATCHES])


def shared_passages(first: Documents, second: Documents) -> list[str]:
    """The passages that both have, as the first spells them, longest first."""
    both = Shingled([first, second])
    passages = (" ".join(first.texts[0][slice(*both.span(run))].split()) for run in both.shared(0))
    return sorted(dict.fromkeys(passages), key=len, reverse=True)
