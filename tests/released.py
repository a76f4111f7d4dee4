"""What programs can see of a release. `python tests/released.py NAME` records it in tests/saved."""

import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import howfar as hf

SAVED, EXAMPLES = Path(__file__).with_name("saved"), Path(__file__).parents[1] / "examples"
ROWS = np.arange(72.0).reshape(12, 6) ** 2 % 7
LINES = [
    "pairs exam.csv --measure rare_match --top 3",
    "pairs essays --top 2",
    "nearest towns.csv clinics.csv --where open=yes -k 1 --show address",
    "compare customers.csv --rows C01 C04 --measure gower",
    "matrix birds.csv --by species",
    "search essays river --stem english",
]


def parameters():
    """Of every public function, class and method."""
    found = {}
    for name in hf.__all__:
        thing = getattr(hf, name)
        is_result = hasattr(thing, "to_polars")
        if name.startswith(("Measure", "Howfar")):
            continue
        if not is_result:
            found[name] = list(inspect.signature(thing).parameters)
        for key, member in inspect.getmembers(thing) if isinstance(thing, type) else ():
            if not key.startswith("_"):
                own = inspect.signature(member).parameters if callable(member) else ()
                found[f"{name}.{key}"] = list(own)
    return found


def flags():
    import typer

    from howfar.cli.app import app

    commands = typer.main.get_command(app).commands
    return {name: [f for own in one.params for f in own.opts] for name, one in commands.items()}


def values():
    found = {}
    for entry in hf.measures():
        if entry.family in ("records", "vectors", "distributions"):
            found[entry.name] = (
                hf.pairwise(ROWS[:2], ROWS + np.eye(12, 6), entry)[:, :4].ravel().tolist()
            )
    found["transport"] = [hf.transport(ROWS[:5], ROWS[5:] + 1).similarity_distance]
    return found


def cells(output):
    return [float(c) if re.fullmatch(r"[\d.]+", c) else c for c in re.split("[,\n]", output)]


def stored():
    """What people pickle, as pipelines are kept."""
    normalizers = hf.LinearScale, hf.Standardize, hf.Rank, hf.Gaussianize, hf.UnitLength, hf.TfIdf
    return {
        "transformers": [make().fit(ROWS) for make in (*normalizers, hf.NeighborsTransformer)],
        "measure": hf.measure("seuclidean", reference=ROWS),
        "indexes": [
            hf.Index(ROWS, "cosine"),
            hf.Index([ROWS, ROWS + 1], "wasserstein"),
            hf.Index(hf.Documents(["a b", "b c"]), "jaccard"),
        ],
        "results": [hf.nearest(ROWS, k=1), hf.pairs(ROWS, top=2), hf.explain([0, 1], [2, 2])],
    }


def answers(things):
    made = [transformer.transform(ROWS[:2]) for transformer in things["transformers"]]
    made[-1] = made[-1].toarray()
    made.append(hf.distance(ROWS[0], ROWS[1], things["measure"]))
    for queries, index in zip((ROWS[:1], [ROWS[:3]], ["b"]), things["indexes"], strict=True):
        made.append(hf.pairwise(queries, index))
    made += [result.to_polars().to_numpy().astype(float) for result in things["results"]]
    return np.concatenate([np.ravel(part) for part in made]).tolist()


if __name__ == "__main__":
    command = [sys.executable, "-m", "howfar"]
    outputs = {
        line: cells(subprocess.check_output([*command, *line.split()], cwd=EXAMPLES, text=True))
        for line in LINES
    }
    seen = {"parameters": parameters(), "flags": flags(), "values": values(), "outputs": outputs}
    (SAVED / f"{sys.argv[1]}.json").write_text(json.dumps(seen | {"answers": answers(stored())}))
    (SAVED / f"{sys.argv[1]}.pickle").write_bytes(pickle.dumps(stored()))
