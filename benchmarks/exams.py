"""python -m benchmarks.exams FOLDER: how `hf.copying` does on real exams.

The folder holds credential.csv, credential_key.csv, credential_flagged.csv and iqitems.csv.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import howfar as hf

folder = Path(sys.argv[1])
sheets = pd.read_csv(folder / "credential.csv", index_col="id").drop(columns="centre")
flagged = sheets.index.isin(pd.read_csv(folder / "credential_flagged.csv").id)
key = pd.read_csv(folder / "credential_key.csv")
for title, found in {
    "rare_match": hf.pairs(sheets, measure="rare_match", top=20),
    "copying": hf.copying(sheets, key),
    "copying, with no key": hf.copying(sheets),
}.items():
    both = flagged[found.left] & flagged[found.right]
    leads = getattr(found, "stands_out", both[:0])
    print(f"{title}: {both.sum()} of 20 flagged; {leads.sum()} stand out", end=", ")
    print(f"{both[: leads.sum()].sum()} of them flagged")

warnings.simplefilter("ignore")
online = pd.read_csv(folder / "iqitems.csv").replace(0, np.nan)
for title, honest, own_key in (("online", online, None), ("not flagged", sheets[~flagged], key)):
    rooms = [honest.sample(size, random_state=seed) for size in (12, 30, 200) for seed in range(40)]
    accused = sum(hf.copying(room, own_key).stands_out.any() for room in rooms)
    print(f"{title}: a pair stands out in {accused} of {len(rooms)} rooms")
