import math

import numpy as np
import pytest
from scipy import stats

from angioray.cohort.effects import effect, holm, mean_margin

# R's `sleep` data
DRUG_1 = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
DRUG_2 = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]


def test_welch_agrees_with_r():
    found = effect(DRUG_1, DRUG_2)  # t.test(extra ~ group, data = sleep)
    assert (found.lower, found.upper) == pytest.approx((-3.3654832, 0.2054832), abs=1e-6)
    assert found.p == pytest.approx(0.07939, abs=1e-5)
    assert found.percent_change == pytest.approx(100 * (0.75 / 2.33 - 1))
    # t = -1.8608, and Hedges' approximate correction
    assert found.hedges_g == pytest.approx(-1.8608 * math.sqrt(2 / 10) * (1 - 3 / 71), abs=1e-3)


def test_paired_agrees_with_r():
    found = effect(DRUG_1, DRUG_2, paired=True)  # t.test(x, y, paired = TRUE)
    assert (found.lower, found.upper) == pytest.approx((-2.4598858, -0.7001142), abs=1e-6)
    assert found.p == pytest.approx(0.002833, abs=1e-6)
    assert found.hedges_g == pytest.approx(-4.0621 / math.sqrt(10) * (1 - 3 / 35), abs=1e-3)


def test_unequal_groups_agree_with_scipy():
    found, known = effect(DRUG_1[:4], DRUG_2), stats.ttest_ind(DRUG_1[:4], DRUG_2, equal_var=False)
    assert (found.lower, found.upper, found.p) == pytest.approx(
        (*known.confidence_interval(), known[1])
    )


@pytest.mark.parametrize(("paired", "true_g"), [(False, 1.5), (True, 1.5 / math.sqrt(2))])
def test_intervals_cover_the_truth(paired, true_g):
    random = np.random.default_rng(1)
    found = [
        effect(random.normal(13, 2, 5), random.normal(10, 2, 5 if paired else 8), paired=paired)
        for _ in range(600)
    ]
    assert np.mean([e.lower < 3 < e.upper for e in found]) == pytest.approx(0.95, abs=0.025)
    assert np.mean([e.g_lower < true_g < e.g_upper for e in found]) == pytest.approx(
        0.95, abs=0.025
    )
    assert np.mean([e.hedges_g for e in found]) == pytest.approx(true_g, abs=0.1)


def test_groups_without_spread_have_no_test():
    found = effect([0.1, 0.1, 0.1], [0, 0, 0])
    assert found.difference == pytest.approx(0.1)
    assert np.isnan([found.p, found.lower, found.hedges_g, found.percent_change]).all()


def test_holm_by_hand():
    adjusted = holm([0.04, math.nan, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, math.nan, 0.04, 0.09, 0.6], nan_ok=True)


def test_margin_of_a_mean():
    assert mean_margin([1, 2, 3]) == pytest.approx(4.302653 / math.sqrt(3))


def test_an_enormous_effect_has_no_interval_for_g():
    assert math.isnan(effect([1, 1 + 1e-9], [0, 0]).g_lower)
