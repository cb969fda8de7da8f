import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from angioray.geometry.points import matched, suppress
from angioray.training.point_metrics import as_points


def test_a_suppressed_point_suppresses_no_other():
    chain = as_points(np.array([[0, 0], [8, 0], [16, 0]]), [0.9, 0.8, 0.7])
    for order in ([0, 1, 2], [2, 0, 1]):
        assert list(suppress(chain[order], 10)["confidence"]) == [0.9, 0.7]


@pytest.mark.parametrize("seed", range(20))
def test_every_prefix_has_as_many_pairs_as_scipy_finds(seed):
    found, truth = np.random.default_rng(seed).uniform(0, 100, (2, 30, 2))
    hits = matched(found, truth[:25], 15)
    for count in (1, 10, 30):
        near = csr_array(cdist(found[:count], truth[:25]) <= 15)
        assert hits[:count].sum() == (maximum_bipartite_matching(near) >= 0).sum()
