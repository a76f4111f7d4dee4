"""python -m benchmarks.growth [NAME ...]: how time and memory grow with the size of a job."""

import sys
from functools import partial

import numpy as np

import howfar as hf
from benchmarks import documents, matching, real_jobs, rows, transport
from benchmarks.harness import duration, peak_bytes, timed


def in_the_plane(count, p):
    x, _, y, _ = transport.clouds(count, count, 2)
    return partial(hf.transport, x, y, p=p)


def with_boilerplate(count):
    """Texts of 30 words and a shared notice of 20, one in 20 of them a lightly edited copy."""
    notice = " ".join(f"notice{at}" for at in range(20))
    texts = [f"{text} {notice}" for text in documents.corpus(count, 30)]
    return lambda: hf.pairs(hf.Documents(texts, ngram=3), measure="jaccard", at_least=0.7)


def exam(count):
    """Sheets of 100 questions with four options, from people of every ability."""
    rng = np.random.default_rng(0)
    key, odds = (
        rng.integers(0, 4, 100),
        np.exp(rng.normal(0.5, 1, (count, 1)) + rng.normal(size=100)),
    )
    wrong = (key + rng.choice([1, 2, 3], odds.shape, p=[0.55, 0.3, 0.15])) % 4
    answers = np.where(rng.random(odds.shape) < odds / (1 + odds), key, wrong)
    return partial(hf.copying, answers, key)


def controls(count):
    return partial(hf.match, *matching.cases_and_controls(count, 5 * count, 0.3))


def capacities(count):
    """People crowd in the middle, and the sites lie evenly, with room for half as many again."""
    rng = np.random.default_rng(0)
    people, sites = rng.normal(size=(count, 2)), rng.uniform(-2, 2, (count // 100, 2))
    return partial(hf.match, people, sites, capacity=150)


def shortage(count, room):
    """Districts of up to 3,000 people, and sites with room for this share of them."""
    rng = np.random.default_rng(0)
    people, sites = rng.normal(size=(count, 2)), rng.uniform(-2, 2, (count // 100, 2))
    demand = rng.integers(1, 3000, count)
    return partial(hf.match, people, sites, demand=demand, capacity=round(150_000 * room))


def screening(count):
    rng = np.random.default_rng(0)
    return partial(hf.screen, rng.lognormal(size=(count, 20)), by=rng.random(count) < 0.3)


def segments(count):
    return partial(hf.segments, np.random.default_rng(0).normal(size=(count, 10)), 5)


def nearest_places(count):
    rng = np.random.default_rng(0)
    x, y = rows.random_places(rng, count), rows.random_places(rng, count)
    return partial(hf.nearest, x, y, "great_circle", k=5)


JOBS = {
    "vectors": (
        "images and shifted copies, in 50 components",
        lambda count: real_jobs.graph(real_jobs.components(count)),
        [10_000, 100_000, 1_000_000],
    ),
    "tables": (
        "customers",
        lambda count: real_jobs.graph(real_jobs.customers(count)),
        [10_000, 100_000, 1_000_000],
    ),
    "match": ("cases, with five times as many controls", controls, [2_000, 20_000]),
    "capacities": ("people, with a site for each hundred", capacities, [10_000, 100_000]),
    "enough": ("districts, with room for 150%", partial(shortage, room=1.5), [10_000, 100_000]),
    "short": ("districts, with room for 10%", partial(shortage, room=0.1), [10_000, 100_000]),
    "scarce": ("districts, with room for 0.01%", partial(shortage, room=1e-4), [10_000, 100_000]),
    "screen": ("rows of 20 columns", screening, [10_000, 1_000_000]),
    "segments": ("rows of 10 columns", segments, [2_000, 10_000, 1_000_000]),
    "exam": ("sheets", exam, [200, 2_000, 20_000]),
    "places": ("places a side", nearest_places, [10_000, 100_000, 1_000_000]),
    "join": ("documents", with_boilerplate, [10_000, 100_000, 1_000_000]),
    "transport1": (
        "points a side, p = 1",
        partial(in_the_plane, p=1),
        [1_000, 10_000, 30_000, 100_000],
    ),
    "transport2": (
        "points a side, p = 2",
        partial(in_the_plane, p=2),
        [1_000, 10_000, 30_000, 100_000],
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        unit, build, sizes = JOBS[name]
        build(sizes[0])()
        print(f"\n{name}\n\n| {unit} | time | peak |\n|---|---|---|")
        for size in sizes:
            job = build(size)
            seconds, peak = timed(job)[0], peak_bytes(job)
            print(f"| {size:,} | {duration(seconds)} | {peak / 1e6:,.0f} MB |", flush=True)
