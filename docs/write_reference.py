"""Writes the pages that the code already knows: the measures, the command and the API."""

import inspect
from itertools import groupby
from pathlib import Path

import typer

import howfar as hf
from howfar.cli.app import app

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
    "series": (
        "A series is a row, a list of any length, or with `by=`, a group of a long table's rows, "
        "in the order in which they stand. Blanks at a row's end make it shorter. `window=w` keeps "
        "the path within w steps of the diagonal. Here only the last points differ, by 2.",
        ["a, b = [0, 1, 1, 3], [0, 0, 1, 5]"],
    ),
    "point sets": (
        "See [Transport](guides/transport.md). Here the best plan moves each point by 3, "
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
        "Options": ", ".join(f"`{option}`" for option in measure.accepted_options()),
    }
    listed = "".join(f"- {title}: {fact}\n" for title, fact in facts.items() if fact)
    return f"### {measure.name}\n\n{listed}\n```pycon\n>>> {call}\n{eval(call, names)}\n```\n"


def measures_page():
    parts = [INTRODUCTION]
    for family, measures in groupby(hf.measures(), lambda measure: measure.family):
        (notes, lines), names = FAMILIES[family], {"hf": hf}
        exec("\n".join(lines), names)
        prompts = "".join(f">>> {line}\n" for line in lines)
        parts.append(f"## {family.capitalize()}\n\n{notes}\n\n```pycon\n{prompts}```\n")
        parts += [entry(measure, names) for measure in measures]
    return "\n".join(parts)


COMMAND = """# The command

<!-- Written by `make docs`. Edit the command's help, not this page. -->

The [guides](../README.md#guides) show each job, and [Files](files.md) says what is read and
written. Notes go to standard error. A terminal gets a table, and a pipe gets CSV at full precision.
A mistake gets one sentence and exit status 2. `howfar --install-completion` sets up your shell.

Where an option takes a list of columns, a pattern such as `'Q*'` will do. "Twice" means that you
may give the option once for the first file and once for the second.
"""


def options_table(options):
    lines = ["| option | meaning |", "|---|---|"]
    for option in options:
        names = ", ".join([*option.opts, *option.secondary_opts])
        spelled = f"{names} {option.metavar or ''}".strip()
        if option.param_type_name == "argument":
            spelled = option.metavar or option.name.upper()
        lines.append(f"| `{spelled}` | {option.help} |")
    return "\n".join(lines) + "\n"


def command_page():
    parts, shared = [COMMAND], {}
    for name, command in typer.main.get_command(app).commands.items():
        options = [option for option in command.params if option.name != "help_all"]
        for option in options:
            shared.setdefault(option.rich_help_panel, {}).setdefault(option.name, option)
        summary, _, example = inspect.cleandoc(command.help).partition("\n\nExample: ")
        parts.append(f"## {name}\n\n{summary}\n" + (example and f"\n```text\n{example}\n```\n"))
        if own := [option for option in options if not option.rich_help_panel]:
            parts.append(options_table(own))
    parts.append("## Shared options\n\n`howfar COMMAND --help-all` says which a command takes.\n")
    for panel, options in shared.items():
        if panel:
            parts.append(f"### {panel}\n\n{options_table(options.values())}")
    return "\n".join(parts)


API = """# API

<!-- Written by `make docs`. Edit the docstrings, not this page. -->

Every public name, after `import howfar as hf`. [The library](library.md) explains what they share.
"""


def described(name, thing):
    """The call without its annotations, and the docstring."""
    is_made_by_us = inspect.isclass(thing) and "Args:" not in thing.__doc__
    if callable(thing) and not is_made_by_us:
        parameters = inspect.signature(thing).parameters.values()
        bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
        name += str(inspect.Signature(bare))
    return f"```text\n{name}\n\n{inspect.getdoc(thing)}\n```\n"


def api_page():
    parts = [API]
    for name in sorted(hf.__all__, key=str.lower):
        if inspect.ismodule(thing := getattr(hf, name)):
            continue
        parts.append(f"## {name}\n\n{described(f'hf.{name}', thing)}")
        for member in sorted(vars(thing)) if inspect.isclass(thing) else ():
            if not member.startswith("_") and ">>>" in (getattr(thing, member).__doc__ or ""):
                parts.append(described(f"{name}.{member}", getattr(thing, member)))
    return "\n".join(parts)


PAGES = {"measures.md": measures_page, "command.md": command_page, "api.md": api_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
