"""The six promises of docs/library.md."""

import math
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import howfar as hf

ROW = st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3)


@given(ROW, ROW)
def test_exact_for_any_floats(a, b):
    assert hf.distance(a, b) == pytest.approx(math.dist(a, b), rel=1e-12, abs=1e-322)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e-200), ("f8", 1e200), ("f4", 1e-30), ("f4", 1e30)]
)
@pytest.mark.parametrize(
    "name",
    ["euclidean", "cosine", "correlation", "hellinger", "seuclidean", "mahalanobis", "gower"],
)
def test_exact_at_any_scale(name, dtype, scale, rng):
    x, scale = rng.random((20, 4)).astype(dtype), 2.0 ** round(math.log2(scale))
    found = hf.pairwise(x * scale, measure=name) / (scale if name == "euclidean" else 1)
    assert_allclose(found, hf.pairwise(x, measure=name), 1e-12 if dtype == "f8" else 1e-5, 1e-15)


@pytest.mark.parametrize("name", ["canberra", "braycurtis"])
def test_ratios_of_the_largest_floats(name):
    assert hf.distance([1.5e308], [0.5e308], name) == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["euclidean", "correlation", "seuclidean", "mahalanobis", "gower"])
def test_exact_at_any_offset(name, rng):
    x = rng.integers(0, 50, (20, 4))
    assert_allclose(hf.pairwise(x + 1e14, measure=name), hf.pairwise(x, measure=name), 1e-12, 1e-15)


@pytest.mark.parametrize("name", ["manhattan", "seuclidean", "gower", "smc"])
def test_integers_beyond_float64(name, rng):
    x = rng.integers(0, 50, (20, 4))
    assert_allclose(hf.pairwise(x + 2**62, measure=name), hf.pairwise(x, measure=name), 1e-12)


def test_close_rows_keep_their_digits(rng):
    reference = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    a, step = np.array([0.75, -1.5, 2.25]), np.array([1, 3, -2]) * 2.0**-30
    measure = hf.measure("mahalanobis", reference=reference)
    expected = naive.distance("mahalanobis", step, np.zeros(3), reference)
    assert hf.distance(a, a + step, measure) == pytest.approx(expected, rel=1e-11, abs=0)
    found = hf.distance([0.5, 0.5], [0.5 + 1e-9, 0.5 - 1e-9], "jensenshannon")
    assert found == pytest.approx(1e-9 / math.sqrt(2), rel=1e-6, abs=0)


def test_long_rows_are_summed_in_blocks():
    x = np.stack([np.zeros(3_000_000, "f4"), np.full(3_000_000, 0.1, "f4")])
    expected = float(Fraction(float(x[1, 0])) * 3_000_000)
    with hf.config(memory="200MB"):
        assert hf.pairwise(x, measure="manhattan")[0, 1] == pytest.approx(expected, rel=1e-5)


def test_places_are_right_to_a_micrometre():
    metres = hf.measure("great_circle", unit="m")
    degree = 6371008.8 * math.pi / 180
    assert hf.distance([40, 7], [40 + 2**-30, 7], metres) == pytest.approx(
        degree * 2**-30, abs=1e-6
    )
    opposite = hf.distance([40, 7], [-40 + 2**-30, -173], metres)
    assert opposite == pytest.approx(degree * (180 - 2**-30), abs=1e-6)
    assert (
        hf.paired([[90, 0], [3, 180], [3, 45]], [[90, 77], [3, -180], [3, 405]], metres).max() == 0
    )


@pytest.mark.parametrize("name", ["euclidean", "cosine", "jaccard", "mahalanobis", "geodesic"])
@pytest.mark.parametrize("queries", [3, 300])
def test_one_answer(name, queries, rng):
    x, y = naive.sample(name, rng, queries, 20), naive.sample(name, rng, 90_000 // queries, 20)

    def answers(x, y):
        found = hf.nearest(x, y, name, k=3)
        return found.indices, found.distances, naive.listed(hf.pairs(x, y, name, top=40))

    with hf.config(threads=1):
        expected = answers(x, y)
    x.flags.writeable = y.flags.writeable = False
    with hf.config(threads=3, memory="1MB"):
        found = answers(np.asfortranarray(x), y.repeat(2, axis=1)[:, ::2])
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["gower", "rare_match", "russellrao", "yule"])
def test_an_answer_does_not_depend_on_other_queries(name):
    y = [["a", "u"], ["b", "u"], ["c", "v"]]
    together = hf.pairwise([["a", "v"], ["new", "other"]], y, name)
    assert_array_equal(together[:1], hf.pairwise([["a", "v"]], y, name))


def test_sets_do_not_depend_on_other_queries():
    y = [{1, 2}, {2, 3}]
    assert_array_equal(hf.pairwise([{1}, {7, 8}], y, "smc")[0], hf.pairwise([{1}], y, "smc")[0])


def test_a_threshold_is_reached_exactly():
    sets = [set(range(10)), set(range(7))]
    assert len(hf.pairs(sets, measure="jaccard", at_least=0.7)) == 1
    assert len(hf.pairs(sets, measure="jaccard", within=0.3)) == 1
    assert len(hf.pairs(np.array([[0], [0.1]], "f4"), within=0.1)) == 1


def test_undefined_is_nan_with_one_warning():
    rows = {"a": [1, 0], "nothing": [0, 0], "c": [1, 1]}
    with pytest.warns(hf.HowfarWarning, match="row 'nothing' of x") as caught:
        assert hf.nearest(rows, measure="cosine", k=2).indices.tolist() == [
            [2, -1],
            [-1, -1],
            [0, -1],
        ]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(hf.HowfarWarning):
        naive.assert_verbs_agree(list(rows.values()) * 30, None, "cosine")


def test_missing_values():
    x = [[1, np.nan, np.nan, 2], [np.nan, 1, np.nan, 5]]
    with pytest.raises(hf.HowfarError, match=r"row 0, column 1 of x is missing.*skip"):
        hf.pairwise(x)
    with pytest.warns(hf.HowfarWarning, match=r"\(0, 1\).*fewer than 2 of the 4"):
        assert np.isnan(hf.pairwise(x, measure=hf.measure("euclidean", missing="skip"))[0, 1])
    assert hf.distance(*x, hf.measure("euclidean", missing="skip", min_shared=0.25)) == 6


def test_bounded_memory(rng):
    x = rng.random((8000, 16))
    hf.nearest(x, k=2), hf.pairs(x, top=5), hf.pairs(x, within=0.3)  # compiling is not counted
    tracemalloc.start()
    with hf.config(memory="4MB"):
        hf.nearest(x, k=2), hf.pairs(x, top=5), hf.pairs(x, within=0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    with pytest.raises(hf.HowfarError, match=r"72,000.0 GB.*nearest and pairs"):
        hf.pairwise(np.zeros((3_000_000, 1)))


INTERRUPTED = """
import howfar as hf, numpy as np, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
hf.config(threads=2)
job = lambda x: {job}
job(np.random.rand(4000, 40))  # compiling is not counted
sent = []
threading.Timer(2, lambda: (sent.append(time.process_time()), os.kill(os.getpid(), 2))).start()
try:
    job(np.random.rand(400_000, 40))
except KeyboardInterrupt:
    print((time.process_time() - sent[0]) / 2)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize(
    "job", ["hf.nearest(x, measure='manhattan')", "hf.transport(x[:, :2], x[:, 2:4])"]
)
def test_ctrl_c_stops_work_within_a_second(job):
    """It counts each thread's own time, which a busy machine does not stretch."""
    script = INTERRUPTED.format(job=job)
    assert float(subprocess.check_output([sys.executable, "-c", script], timeout=300)) < 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_in_the_middle_of_the_simplex_is_no_crash():
    script = """
import howfar as hf, numpy as np, os, signal, threading
from howfar.solver import simplex
signal.signal(signal.SIGINT, signal.default_int_handler)
x, y = np.random.rand(2, 6000, 2)
hf.transport(x, y)
pivot = simplex.pivot
def interrupted(tree, *rest):
    if len(tree.parent) > 12_000:
        threading.Timer(0.002, os.kill, (os.getpid(), 2)).start()
        simplex.pivot = pivot
    return pivot(tree, *rest)
simplex.pivot = interrupted
try:
    hf.transport(x, y)
except KeyboardInterrupt:
    print("stopped")
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], timeout=300).strip() == b"stopped"
    )
