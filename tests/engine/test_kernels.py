"""The compiler: its functions, its cache, other CPUs, and measures defined by users."""

import multiprocessing
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import howfar as hf
from howfar.engine.kernels import functions
from howfar.engine.kernels.expr import cell, maximum, minimum, where
from howfar.engine.kernels.functions import log
from howfar.engine.kernels.jit import target
from howfar.engine.scorers.folds import terms_by_column
from howfar.experimental import define


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_polynomials_match_numpy(dtype, rng):
    def check(function, twin, values):
        values = np.array([values], dtype)
        term = function(cell("left", "v", dtype))
        found = terms_by_column(term, values.shape[1], {"v": values}, {}, {})
        with np.errstate(all="ignore"):
            expected = twin(values.astype("f8")).astype(dtype)
        assert_allclose(found, expected, 4 * info.eps, 2 * info.smallest_subnormal)

    info, edges = np.finfo(dtype), [0, -1, 1, np.inf, -np.inf, np.nan]
    powers = rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), 3000)
    check(functions.log, np.log, [*np.exp(powers), *rng.uniform(0.9, 1.1, 500), *edges])
    check(functions.exp, np.exp, [*powers, *edges, 1e4, -1e4])
    check(functions.arcsine_of_root, lambda v: np.arcsin(np.sqrt(v)), np.linspace(0, 0.5, 3000))


def test_a_measure_of_ones_own_works_in_every_verb(rng):
    ruzicka = define(
        "ruzicka",
        lambda a, b: (minimum(a, b), maximum(a, b)),
        lambda low, high: (high - low) / high,
        similarity=lambda low, high: low / high,
    )
    x = rng.random((70, 5))
    expected = np.minimum(x[0], x[1]).sum() / np.maximum(x[0], x[1]).sum()
    assert hf.similarity(x[0], x[1], ruzicka) == pytest.approx(expected)
    assert hf.paired(x, x[::-1], ruzicka)[0] == hf.distance(x[0], x[-1], ruzicka)
    assert sum(hf.explain(x[0], x[1], ruzicka).shares.values()) == pytest.approx(1)
    naive.assert_verbs_agree(x, None, ruzicka)


def test_a_measure_of_ones_own_takes_weights_and_gaps():
    lorentzian = define("lorentzian", lambda a, b: log(1 + abs(a - b)))
    configured = hf.measure(lorentzian, weights=[2, 1], missing="skip")
    assert hf.distance([0, 0], [1, np.nan], configured) == pytest.approx(3 * np.log(2))
    changed = define("changed", lambda a, b: abs(a - b) > 1, combine="mean")
    assert hf.distance([0, 0], [1, 3], changed) == 0.5
    rise = define("rise", lambda a, b: where(b > a, b - a, 0), combine="max", symmetric=False)
    assert hf.pairwise([[0, 5], [2, 1]], measure=rise).tolist() == [[0, 2], [4, 0]]


@pytest.mark.parametrize("term", [lambda a, b: max(a, b), lambda a, b: np.abs(a - b)])
def test_a_formula_that_cannot_compile_says_why(term):
    with pytest.raises(hf.HowfarError, match=r"howfar\.experimental"):
        define("mistake", term)


def compiles(cache):
    script = (
        "import logging, howfar as hf; logging.basicConfig(level='DEBUG');"
        "assert hf.distance([0, 0], [3, 4], 'manhattan') == 7"
    )
    environment = {**os.environ, "HOWFAR_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return b"compiling" in done.stderr


def test_only_a_first_call_compiles(tmp_path):
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert compiles(tmp_path)
    assert compiles(stored / "a file, so no folder can be made here")


@pytest.mark.parametrize("cpu", ["generic", "haswell"])
def test_kernels_for_other_cpus(cpu):
    if cpu == "haswell" and not (platform.machine() == "x86_64" and target().has("avx2")):
        pytest.skip("this CPU cannot run AVX2")
    features = "+avx,+avx2,+fma,+bmi,+popcnt" if cpu == "haswell" else ""
    script = """
import naive, numpy as np, howfar as hf
for name in ("euclidean", "jaccard", "smc", "great_circle"):
    x = naive.sample(name, np.random.default_rng(0), 70)
    assert np.allclose(hf.pairwise(x[:5], x, name), naive.matrix(name, x[:5], x), 1e-12, 1e-9)
naive.assert_verbs_agree(np.random.default_rng(0).random((300, 20), "f4"), None, "cosine")
naive.assert_byte_products_are_exact(300, np.random.default_rng(0))
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[1], check=True
    )


def total_distance(x):
    return hf.pairwise(x).sum()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_callers_may_use_threads_and_fork(rng):
    x = rng.random((900, 30))
    expected = total_distance(x)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(total_distance, [x] * 8)) == {expected}
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply_async(total_distance, [x]).get(60) == expected


def test_long_work_shows_progress(rng, capsys, monkeypatch):
    monkeypatch.setattr("howfar.core.resources._QUIET_SECONDS", 0)
    with hf.config(progress=True):
        hf.nearest(rng.random((500, 3)))
    assert "100%" in capsys.readouterr().err
