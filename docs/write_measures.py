"""Writes measures.md from the catalogue, with each example's value computed."""

from itertools import groupby
from pathlib import Path

import howfar as hf

INTRODUCTION = """# Measures

<!-- Written by `make docs`. Edit the catalogue, not this page. -->

Names ignore case, and `-` is `_`. Where SciPy has the same name, the values agree. Where a measure
has a similarity, its distance is 1 minus that, unless this page says otherwise.
[Choosing a measure](choosing.md) works two examples
step by step, and [The library](library.md#options-of-measures) explains the options.

```pycon
>>> import howfar as hf
```
"""

# For each family: what to know, and the lines that make the examples' a, b and corpus.
FAMILIES = {
    "records": (
        "M11 counts the features that both records have, M00 those that neither has, and M10 and "
        "M01 those that only one has. Two empty sets are identical, except under `russellrao`. "
        "Here M11 = 3, M00 = 1, M10 = 2 and M01 = 1.",
        [
            "a, b = [1, 1, 1, 0, 1, 0, 1], [0, 1, 1, 0, 1, 1, 0]",
            "corpus = [a, b, [0, 0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 0, 0, 1]]",
        ],
    ),
    "vectors": (
        "Here the differences are 3, 4 and 0, the dot product is 20, and the norms are 3 and √56. "
        "The distance under `dot` is minus its similarity.",
        ["a, b = [1, 2, 2], [4, 6, 2]", "corpus = [a, b, [0, 1, 5], [2, 0, 1], [3, 3, 3]]"],
    ),
    "places": (
        "Rows are (latitude, longitude) in degrees, and longitudes wrap. The sphere's radius is "
        "6371.0088 km. These two places are a quarter of a meridian apart.",
        ["a, b = (0, 0), (90, 0)"],
    ),
    "distributions": (
        "Each row is scaled to sum 1, and none of it may be negative. "
        "Here P = (1/4, 3/4, 0) and Q = (0, 3/4, 1/4).",
        ["a, b = [1, 3, 0], [0, 3, 1]"],
    ),
    "strings": (
        "Strings are compared by code point, in NFC and in their own letter case. The similarity "
        "under `levenshtein` is 1 minus the distance over the longer length. `explain` lists the "
        "edits. Here two letters are replaced, and one is inserted.",
        ['a, b = "kitten", "sitting"'],
    ),
    "point sets": (
        "See [Transport](transport.md). Here the best plan moves each point by 3, "
        "and the naive one moves half of the mass by 3 and half by 5.",
        ["a, b = [[0, 0], [4, 0]], [[0, 3], [4, 3]]"],
    ),
    "clusterings": (
        "Here one point of four changes its cluster.",
        ['a, b = (hf.Clustering([0, 1, 5, 6], list(labels)) for labels in ("ppqq", "pppq"))'],
    ),
}
LEARNING = ("balanced", "rare_match", "gower", "seuclidean", "mahalanobis")


def entry(measure, names):
    given = f'"{measure.name}"'
    if measure.name in LEARNING:
        given = f"hf.measure({given}, reference=corpus)"
    verb = "similarity" if measure.formula.startswith("similarity") else "distance"
    call = f"round(hf.{verb}(a, b, {given}), 4)"
    facts = {
        "For": measure.suits,
        "Formula": f"`{measure.formula}`",
        "Distance": "from {:g} to {:g}".format(*measure.range)
        + "; a metric" * (measure.triangle and measure.identity)
        + "; has a similarity" * measure.has_similarity,
        "Undefined for": getattr(measure, "undefined", ""),
        "Also called": ", ".join(f"`{alias}`" for alias in measure.aliases),
        "Options": ", ".join(f"`{option}`" for option in measure._accepted()),
    }
    listed = "".join(f"- {title}: {fact}\n" for title, fact in facts.items() if fact)
    return f"### {measure.name}\n\n{listed}\n```pycon\n>>> {call}\n{eval(call, names)}\n```\n"


def page():
    parts = [INTRODUCTION]
    for family, measures in groupby(hf.measures(), lambda measure: measure.family):
        (notes, lines), names = FAMILIES[family], {"hf": hf}
        exec("\n".join(lines), names)
        prompts = "".join(f">>> {line}\n" for line in lines)
        parts.append(f"## {family.capitalize()}\n\n{notes}\n\n```pycon\n{prompts}```\n")
        parts += [entry(measure, names) for measure in measures]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("measures.md").write_text(page(), encoding="utf-8")
