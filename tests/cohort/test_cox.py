import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.datasets import load_rossi
from scipy.stats import chi2

from angioray.cohort.bootstrap import intervals, resample
from angioray.cohort.cox import Cox, Sample
from angioray.cohort.model import fit_model
from angioray.errors import UsageError


def sample(rows, terms, *, time="time", event="event", robust=False):
    return Sample(
        terms,
        rows[terms].to_numpy(float),
        rows[time].to_numpy(float),
        rows[event].to_numpy(bool),
        np.asarray(rows.get("stratum", np.zeros(len(rows), int))),
        pd.factorize(rows.get("id", rows.index))[0],
        robust,
    )


def cohort(seed, *, effect=0.0, fields=1, count=150):
    rng = np.random.default_rng(seed)
    area = rng.normal(size=count)
    death, loss = rng.exponential(30 * np.exp(-effect * area)), rng.exponential(45, count)
    rows = pd.DataFrame(
        {"id": range(count), "time": np.ceil(np.minimum(death, loss)), "event": death < loss}
    ).assign(area=area, age=rng.normal(65, 9, count))
    rows = rows.loc[rows.index.repeat(fields)]
    return rows.assign(area=rows["area"] + (fields > 1) * rng.normal(0, 0.5, len(rows)))


def test_clustered_fit_of_diabetic_eyes_equals_r(reference):
    # survival 3.5-3: coxph(Surv(time, status) ~ trt + I(age < 20), diabetic, cluster = id)
    rows = pd.read_csv(reference / "cox/diabetic.csv").eval("young = age < 20")
    table = fit_model(sample(rows, ["trt", "young"], event="status", robust=True)).table
    assert table["coefficient"].tolist() == pytest.approx([-0.77892967, -0.05388286], abs=1e-7)
    assert table["se"].tolist() == pytest.approx([0.1485074, 0.1786400], abs=1e-7)


def test_clustered_fit_with_every_event_tied_equals_r(reference):
    # survival 3.5-3: coxph(Surv(time, event) ~ age + male + area, fields, cluster = id)
    rows = pd.read_csv(reference / "cox/repeated-fields.csv")
    table = fit_model(sample(rows, ["age", "male", "area"], robust=True)).table
    expected = [[-0.01754438, -0.06172014, -0.37313867], [0.01828956, 0.33595410, 0.15335241]]
    np.testing.assert_allclose(table[["coefficient", "se"]].T, expected, atol=1e-7)


def test_newtons_method_agrees_with_lifelines_within_strata():
    rows = load_rossi().rename(columns={"wexp": "stratum"})
    terms = ["fin", "age", "prio"]
    data = sample(rows, terms, time="week", event="arrest")
    theirs = CoxPHFitter(strata="stratum").fit(
        rows[[*terms, "stratum", "week", "arrest"]], "week", "arrest"
    )
    fit = fit_model(data)
    np.testing.assert_allclose(Cox(data).solve(), fit.table["coefficient"], atol=1e-7)
    np.testing.assert_allclose(fit.table["coefficient"], theirs.params_, atol=1e-4)
    np.testing.assert_allclose(fit.table["se"], theirs.standard_errors_, rtol=1e-4)
    assert fit.concordance == pytest.approx(theirs.concordance_index_, abs=1e-3)


def test_proportional_hazards_test_is_the_score_test_of_a_drifting_coefficient():
    rows = cohort(3, effect=0.7, count=60)
    x, time, event = rows["area"].to_numpy(), rows["time"].to_numpy(), rows["event"].to_numpy()
    time = time + np.linspace(0, 0.5, len(time))
    cox = Cox(sample(rows.assign(time=time), ["area"]))
    (beta,), score, information = cox.solve(), 0, np.zeros((2, 2))
    for i in np.flatnonzero(event):
        at_risk = x[time >= time[i]]
        mean = np.average(at_risk, weights=np.exp(beta * at_risk))
        spread = np.average((at_risk - mean) ** 2, weights=np.exp(beta * at_risk))
        score += np.log(time[i]) * (x[i] - mean)
        information += spread * np.outer(*[[1, np.log(time[i])]] * 2)
    expected = chi2.sf(score**2 * np.linalg.inv(information)[1, 1], 1)
    assert cox.proportional_hazards(np.array([beta]), np.log) == pytest.approx([expected])


def test_crossing_hazards_fail_the_check():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 2
    rows = pd.DataFrame({"group": group, "time": rng.weibull(0.7 + 2 * group), "event": True})
    assert fit_model(sample(rows, ["group"])).table["ph_p"].item() < 1e-4


@pytest.mark.parametrize("fields", [1, 3])
def test_about_5_percent_of_1000_null_cohorts_are_rejected(fields):
    effect, drift = [], []
    for seed in range(1000):
        cox = Cox(sample(cohort(seed, fields=fields), ["area", "age"], robust=fields > 1))
        beta = cox.solve()
        effect.append(cox.table(beta)["p"][0] < 0.05)
        drift.append(cox.proportional_hazards(beta, np.log)[0] < 0.05)
    assert 0.03 < np.mean(effect) < 0.075
    assert 0.03 < np.mean(drift) < 0.075


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda rows: -rows["time"], "separated from the rest by odd,"),
        (lambda rows: rows["time"] < 10, "separated from the rest by odd,"),
        (lambda rows: rows["event"], "separated from the rest by odd,"),
        (lambda rows: 2 * rows["age"] + 1, "age and odd are collinear"),
        (lambda rows: 0.1, "odd is constant"),
    ],
)
def test_term_that_cannot_be_estimated_is_named(column, message):
    rows = cohort(0).assign(odd=column)
    with pytest.raises(UsageError, match=message):
        fit_model(sample(rows, ["area", "age", "odd"]))


def test_bootstrap_resamples_patients_not_fields():
    data = sample(cohort(1, effect=0.5, fields=4), ["area"], robust=True)
    draws = resample(data, 0, range(300))
    cox = Cox(data)
    table = cox.table(cox.solve())
    assert draws.std() == pytest.approx(table["se"].item(), rel=0.2)
    assert intervals(draws)["bootstrap_lower"] == pytest.approx(table["lower"].item(), rel=0.06)
    np.testing.assert_array_equal(resample(data, 0, range(7, 9)), draws[7:9])
