"""python -m benchmarks.peak: each dense kernel's share of what one core can do.

The peak is measured, as independent fused multiply-adds on full registers. A kernel is credited
with the vector instructions that its fold needs for each column, and with nothing for its finishing
step. The scores are compared with a limit and dropped, so memory is not in the way.
"""

import numpy as np

import howfar as hf
from benchmarks.harness import timed
from howfar.engine.kernels.jit import kernel, target
from howfar.engine.reducers import Skip, Within
from howfar.engine.scorers.filters import fit_filters
from howfar.prepare.preparing import prepare

SIZE, CHAINS, TURNS = 4000, 12, 7


def write_peak(program, lanes):
    values = program.array("values", np.float32)
    chains = [program.variable(values.load(at * lanes, lanes)) for at in range(CHAINS)]
    one = values.load(0, lanes)
    with program.loop(0, program.integer("count")):
        for chain in chains:
            chain.value = program.math("fmuladd", chain.value, one, one)
    for at, chain in enumerate(chains):
        values[at * lanes] = chain.value


def instructions_a_second():
    lanes, count = target().register_bytes // 4, 10**7
    arguments = {"values": np.zeros(CHAINS * lanes, np.float32), "count": count}
    return CHAINS * count / timed(lambda: kernel(write_peak, lanes)(arguments))[0]


def share(x, name, instructions, row_bytes, filtered=False):
    comparison = prepare([x, hf.Index(x, name)], name).bind()
    scorer = comparison.distances()
    if filtered:
        cheap = fit_filters(scorer.right, comparison.measure.geometry.norm)[-1]
        scorer = cheap.scorer(scorer.left, scorer.right)
    needed = SIZE**2 * instructions * row_bytes / target().register_bytes
    turns = [
        (
            timed(lambda: scorer.run(Within(-1e9, scorer.dtype), Skip.NOTHING))[0],
            instructions_a_second(),
        )
        for _ in range(TURNS)
    ]
    return needed / min(seconds for seconds, _ in turns) / max(peak for _, peak in turns)


if __name__ == "__main__":
    hf.config(threads=1)
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((SIZE, 128))
    narrow = wide.astype(np.float32)
    print("| kernel | instructions a column | share of peak |\n|---|---|---|")
    for title, arguments in {
        "Euclidean float32": (narrow, "euclidean", 2, 512),
        "Euclidean float64": (wide, "euclidean", 2, 1024),
        "cosine float32": (narrow, "cosine", 1, 512),
        "Manhattan float32": (narrow, "manhattan", 3, 512),
        "Gower, 20 columns": (wide[:, :20], "gower", 5, 160),
        "Jaccard, 1,024 bits": (rng.random((SIZE, 1024)) < 0.3, "jaccard", 3, 128),
        "simple matching, 64 columns": (rng.integers(1, 6, (SIZE, 64)), "smc", 2, 64),
        "the filter for squares": (narrow, "euclidean", 1, 256, True),
        "the filter for Manhattan": (narrow, "manhattan", 2, 256, True),
    }.items():
        print(f"| {title} | {arguments[2]} | {share(*arguments):.0%} |", flush=True)
