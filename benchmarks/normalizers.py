from functools import partial

import numpy as np
from scipy import stats
from sklearn.preprocessing import QuantileTransformer

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error


def gaussianize():
    x = np.random.default_rng(0).lognormal(size=(1_000_000, 10))
    expected = stats.norm.ppf((stats.rankdata(x[:, 0]) - 0.5) / len(x))
    peer = QuantileTransformer(output_distribution="normal", random_state=0)
    return Contest(
        partial(hf.normalize, x, "gaussian"),
        partial(peer.fit_transform, x),
        lambda found: absolute_error(found[:, 0], expected),
    )


WORKLOADS = [Workload("normalizers", "Gaussianize 1,000,000 x 10", "scikit-learn", 4, gaussianize)]
