"""Preparations of rows of numbers: as they are, or rescaled once so that formulas stay short."""

from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue.pair import NormalizedPair, Pair, Rescaling
from howfar.catalogue.setting import WEIGHTED, Encoding, Preparation, Setting
from howfar.data.items import Rows
from howfar.data.records import Records
from howfar.engine.scorers.folds import terms_by_column
from howfar.kernels.expr import Parts


def require_numbers(setting: Setting) -> None:
    for records in (*setting.sides, setting.reference or setting.y):
        records.require_numbers(
            setting.name,
            "correct it, leave the column out, or use gower, which takes mixed columns",
        )


def as_given(setting: Setting, pair_type: type[Pair] = Pair, **fields: Any) -> Encoding:
    require_numbers(setting)
    split = any(records.has_residues for records in setting.sides)
    weighted, dtype = setting.weights is not None, setting.dtype

    def encode(records: Records, rows: Rows) -> Parts:
        parts = {"values": records.numbers(rows, dtype)}
        if split:
            parts["residues"] = records.residues(rows)
        return parts

    pair = pair_type(dtype.name, weighted, setting.gaps, split, **fields)
    return Encoding(pair, setting.x, setting.y, encode, setting.constants(dtype), key="numbers")


def normalized(normalize: Rescaling, weights_only: bool = False) -> Preparation:
    """Rows rescaled by `normalize`. With `weights_only`, a negative number is an error."""

    def prepare(setting: Setting) -> Encoding:
        require_numbers(setting)
        for records in setting.sides if weights_only else ():
            if records.extent[0] < 0:
                problem = f"is {{value}}, but {setting.name} compares counts or probabilities"
                records.refuse(lambda block: block < 0, f"{problem}; none may be negative")
        weighted, constants = setting.weights is not None, setting.constants()
        pair = NormalizedPair(setting.dtype.name, weighted, setting.gaps, normalize=normalize)
        rescaled = replace(pair, gaps=False).rescaled("left")

        key = "normalized", None if setting.weights is None else setting.weights.tobytes()

        def encode(records: Records, rows: Rows) -> Parts:
            raw = {"raw": records.numbers(rows, np.float64)}
            values = terms_by_column(rescaled, records.shape[1], raw, {}, constants)
            return {"values": values, **(raw if pair.gaps else {})}

        return Encoding(pair, setting.x, setting.y, encode, constants, key=key)

    return Preparation(prepare, WEIGHTED)


NUMBERS = Preparation(as_given, WEIGHTED)
