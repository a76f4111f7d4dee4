"""Delivers a verdict on copying. A page names only the people of its own cases."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from howfar.cli import terminal
from howfar.cli.delivery import deliver, render, table_of_groups, write_all
from howfar.cli.evidence import copying_evidence
from howfar.cli.options import Output
from howfar.cli.terminal import say
from howfar.core.arrays import Indices
from howfar.core.messages import counted, listing, shortened
from howfar.jobs.copying.results import CopiedTexts, Copying, Verdict
from howfar.results.base import cell_text

_MOST_IN_FULL = 50
_CASE_FILE, _OUR_MARK = re.compile(r"case-[0-9]+\.html"), b'name="generator" content="howfar"'


def _has_gaps(verdict: Verdict) -> bool:
    """Whether anything was set aside or not read, of which no verdict can speak."""
    has_warnings = any(note.startswith("warning") for note in terminal.notes)
    return has_warnings or (isinstance(verdict, CopiedTexts) and bool(verdict.set_aside))


def deliver_verdict(
    verdict: Verdict, output: Output, cases: Path | None, groups: bool = False
) -> None:
    if verdict.stands_out.any():
        say(f"{verdict.heading()}: a lead, not proof")
    elif _has_gaps(verdict):
        say(f"{verdict.heading()}; that clears nobody for what was set aside or not read")
    else:
        say(f"{verdict.heading()}: the pairs listed are no more alike than honest work can be")
    if cases is not None:
        _write_cases(verdict, cases)
    leads = np.flatnonzero(verdict.stands_out)
    table = verdict.to_polars()
    if groups:
        members = [np.union1d(verdict.left[case], verdict.right[case]) for case in verdict.cases()]
        table = table_of_groups(members, verdict.question)
    deliver(table, output, verdict, page=partial(_page, verdict, leads))


def _write_cases(verdict: Verdict, folder: Path) -> None:
    pages = {}
    for number, pairs in enumerate(verdict.cases(), 1):
        positions = np.unique([verdict.left[pairs], verdict.right[pairs]])
        people = dict.fromkeys(map(cell_text, verdict.question.name(0, positions)))
        heading = f"case {number}: {listing(list(people), 12)}"
        pages[folder / f"case-{number:02}.html"] = render(
            b"", heading=heading, **_page(verdict, pairs)
        )
    folder.mkdir(exist_ok=True)
    write_all(pages)
    for path in folder.iterdir():  # a case of an earlier run must not pass for one of this
        if path not in pages and _CASE_FILE.fullmatch(path.name) and _OUR_MARK in path.read_bytes():
            path.unlink()
            say(f"removed {path}, from an earlier run")
    say(f"{counted(len(pages), 'case')} in {folder}")


def _page(verdict: Verdict, pairs: Indices) -> dict[str, Any]:
    """The template, and what it shows of these pairs."""
    names = [
        verdict.question.name(0, ends[pairs[_MOST_IN_FULL:]])
        for ends in (verdict.left, verdict.right)
    ]
    content: dict[str, Any] = {
        "notes": list(map(cell_text, verdict.public_notes)),
        "examined": f"{verdict.examined:,}",
        "further": [f"{cell_text(a)} and {cell_text(b)}" for a, b in zip(*names, strict=True)],
    }
    shown = pairs[:_MOST_IN_FULL]
    if isinstance(verdict, CopiedTexts):
        content["set_aside"] = [shortened(passage, 1500) for passage in verdict.set_aside]
        content["is_code"] = verdict.unit == "token"
        content["has_gaps"], content["unit"] = _has_gaps(verdict), verdict.unit
        people = verdict.people(pairs).sort("share", descending=True, maintain_order=True)
        content["people"] = [
            (cell_text(name), *counts, cell_text(where), ignored)
            for name, *counts, where, ignored in people.rows()
        ]
        return content | {"template": "copied.html", "evidence": copying_evidence(verdict, shown)}
    table = verdict.to_polars()
    content["questions"] = len(verdict.questions)
    content["has_key"] = bool(verdict.sheets.has_key[verdict.left[pairs]].all())
    content["leads"] = [_of_sheets(verdict, at, table.row(at, named=True)) for at in shown.tolist()]
    return content | {"template": "exam.html"}


def _chance(p_value: float) -> str:
    if p_value < 1e-6:
        return "less than 1 in a million"
    step = 10 ** math.floor(math.log10(1 / p_value) - 1)  # two digits, rounded in their favour
    return f"at most 1 in {math.floor(1 / p_value / step) * step:,}"


def _of_sheets(verdict: Copying, at: int, row: dict[str, Any]) -> dict[str, Any]:
    sheets, people = verdict.sheets, [verdict.left[at], verdict.right[at]]
    options = [
        option.upper() if len(option) == 1 or option[1] == "," else option
        for option in sheets.options
    ] + ["\N{EN DASH}"]
    (first, second), key = sheets.answers[people], sheets.key[people[0]].clip(min=-1)
    kinds = np.where((first != second) | (first < 0), "", np.where(first == key, "right", "wrong"))
    both_wrong = (sheets.answered[people] & ~sheets.right[people]).all(axis=0)
    return {
        **row,
        "names": [cell_text(row["left"]), cell_text(row["right"])],
        "shown": [
            ", ".join(
                f"{name.removeprefix(end)} {value}"
                for name, value in row.items()
                if name.startswith(end)
            )
            for end in ("left_", "right_")
        ],
        "scores": sheets.right[people].sum(axis=1).tolist(),
        "both": int(sheets.answered[people].all(axis=0).sum()),
        "both_wrong": int(both_wrong.sum()),
        "chance": _chance(row["p_value"]),
        "cells": [
            (shortened(str(name), 12), *(options[code] for code in codes), kind)
            for name, *codes, kind in zip(sheets.questions, key, first, second, kinds, strict=True)
        ],
    }
