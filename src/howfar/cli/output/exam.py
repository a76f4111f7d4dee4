"""The page of `howfar exam`."""

import math
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import shortened
from howfar.results.base import cell_text
from howfar.results.copying import Copying

_MOST_IN_FULL, _MOST_LISTED = 50, 200


def exam_page(found: Copying, table: pl.DataFrame, notes: list[str]) -> tuple[str, dict[str, Any]]:
    """The template, and what it shows."""
    sheets = found._sheets
    pairs = [
        _pair(found, at, row)
        for at, row in enumerate(table.head(_MOST_LISTED).iter_rows(named=True))
    ]
    count = min(_MOST_IN_FULL, int(found.stands_out.sum()))
    return "exam.html", {
        "heading": found._verdict(),
        "notes": notes,
        "examined": f"{found._examined:,}",
        "questions": len(sheets.questions),
        "has_key": sheets.has_key,
        "leads": pairs[:count],
        "others": pairs[count:],
    }


def _chance(p_value: float) -> str:
    if p_value < 1e-6:
        return "less than 1 in a million"
    step = 10 ** math.floor(math.log10(1 / p_value) - 1)  # two digits, rounded in their favour
    return f"at most 1 in {math.floor(1 / p_value / step) * step:,}"


def _pair(found: Copying, at: int, row: dict[str, Any]) -> dict[str, Any]:
    sheets, people = found._sheets, [found.left[at], found.right[at]]
    spelled = [option.upper() if len(option) == 1 else option for option in sheets.options] + [
        "\N{EN DASH}"
    ]
    first, second = sheets.answers[people]
    kinds = np.where(
        (first != second) | (first < 0), "", np.where(first == sheets.key, "right", "wrong")
    )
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
        "chance": _chance(row["p_value"]) if found.stands_out[at] else "",
        "cells": [
            (shortened(str(name), 12), *(spelled[code] for code in codes), kind)
            for name, *codes, kind in zip(
                sheets.questions, sheets.key, first, second, kinds, strict=True
            )
        ],
    }
