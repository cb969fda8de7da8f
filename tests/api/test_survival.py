import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from lifelines import CoxPHFitter
from scipy.stats import false_discovery_control

from angioray.api import survival_files
from angioray.api.survival import survival
from angioray.cohort.screen import Cell, fit_cell
from angioray.cohort.terms import Formula
from angioray.errors import UsageError
from angioray.results.schemas import TABLES

AREA = "vessel_area_fraction"


class Study:
    """300 patients, whose hazard halves with each SD of vessel area."""

    def __init__(self, folder, count=300):
        rng = np.random.default_rng(0)
        self.folder, self.out = folder, folder / "out"
        ids, z = [f"TCGA-AA-{i:04}" for i in range(count)], rng.normal(size=count)
        death, loss = rng.exponential(900 * 2.0**z), rng.exponential(1500, count)
        self.slides = pd.DataFrame({"slide_id": [f"{i}-01Z-00-DX1" for i in ids]}).assign(
            patient_id=ids,
            status="ok",
            region="tumor",
            analyzed_area_mm2=10.0,
            vessel_count=rng.poisson(500, count),
            vessel_area_fraction=0.05 + 0.01 * z,
        )
        self.clinical = pd.DataFrame({"patient_id": ids}).assign(
            time=np.ceil(np.minimum(death, loss)),
            event=(death < loss).astype(int),
            age=rng.integers(40, 85, count),
            sex=rng.choice(["female", "male"], count),
            stage=rng.choice(["I", "II", "III"], count, p=[0.2, 0.5, 0.3]),
            cancer_type=rng.choice(["LUAD", "OV"], count),
        )
        self.fields = None

    def write(self):
        for name, rows in (("slides", self.slides), ("fields", self.fields)):
            if rows is not None:
                (self.folder / "results" / name).mkdir(parents=True, exist_ok=True)
                table = pa.Table.from_pylist(rows.to_dict("records"), TABLES[name])
                pq.write_table(table, self.folder / "results" / name / "all.parquet")
        self.clinical.to_csv(self.folder / "clinical.csv", index=False)
        return self.folder / "results", self.folder / "clinical.csv"

    def run(self, **options):
        results, clinical = self.write()
        return survival(results, **{"clinical": clinical, "out": self.out, **options})


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture
def no_plots(monkeypatch):
    for name in ("draw_forest", "draw_kaplan_meier"):
        monkeypatch.setattr(survival_files, name, lambda *_: (b"", b""))


def test_planted_effect_is_found_and_patients_csv_refits_to_cox_csv(study, monkeypatch):
    monkeypatch.setattr(ray, "init", None)
    study.clinical["arm"] = np.resize(["$x^{$", "plain", "plain"], 300)
    adjust = ["age", "sex", "stage", "arm"]
    study.run(features=[AREA, "mvd_per_mm2"], adjust=adjust, strata="cancer_type", split="tertile")
    cox = pd.read_csv(study.out / "cox.csv", index_col="term")
    rows = pd.read_csv(study.out / "patients.csv")
    assert list(cox)[:7] == ["unit", "coefficient", "se", "hazard_ratio", "lower", "upper", "p"]
    assert list(rows) == ["patient_id", "time", "event", *cox.index, "cancer_type"]
    assert cox["coefficient"][AREA] == pytest.approx(np.log(0.5), abs=3 * cox["se"][AREA])
    assert cox["upper"][AREA] < 0.7
    assert rows[AREA].std() == pytest.approx(1)
    assert cox["unit"][2:].to_dict() == {
        "age": "per year",
        "sex": "male vs female",
        "stage_II": "II vs I",
        "stage_III": "III vs I",
        "arm": "$x^{$ vs plain",
    }
    again = CoxPHFitter(strata="cancer_type").fit(rows.drop(columns="patient_id"), "time", "event")
    np.testing.assert_allclose(cox["coefficient"], again.params_, atol=1e-4)
    np.testing.assert_allclose(cox["se"], again.standard_errors_, atol=1e-5)
    assert "$x^{$ vs plain" in (study.out / "forest.svg").read_text()
    groups = pd.read_csv(study.out / "log_rank.csv").query("feature == @AREA")
    assert groups["patients"].tolist() == [100, 100, 100]
    assert groups["median_time"].is_monotonic_increasing
    assert groups["log_rank_p"].max() < 1e-6


def test_random_fields_clustered_by_patient_equal_r(study, reference, no_plots):
    rows = pd.read_csv(reference / "cox/repeated-fields.csv")
    rows["patient_id"] = rows["slide_id"] = "P" + rows["id"].astype(str)
    study.clinical = rows.drop_duplicates("id")[["patient_id", "time", "event", "age", "male"]]
    study.slides = rows.drop_duplicates("id").assign(status="ok", analyzed_area_mm2=1.0)
    fields = rows.assign(kind="random", field_id=rows.index, vessel_area_fraction=rows["area"])
    study.fields = pd.concat([fields, fields.assign(kind="hotspot", vessel_area_fraction=9.0)])
    found = study.run(unit="field", adjust=["age", "male"])
    figures = found.cox[["coefficient", "se"]].div([rows["area"].std(), 1, 1], axis=0)
    expected = [[-0.37313867, -0.01754438, -0.06172014], [0.15335241, 0.01828956, 0.33595410]]
    np.testing.assert_allclose(figures.T, expected, atol=1e-7)
    assert len(found.patients) == len(rows)
    assert found.log_rank["patients"].sum() == rows["id"].nunique()


def test_each_exclusion_is_counted_and_a_patients_slides_are_pooled(study, no_plots):
    slides, clinical = study.slides, study.clinical
    slides.loc[0, "status"] = "failed"
    slides.loc[2, "slide_id"] = "TCGA-AA-0002-11A-01-TS1"
    slides.loc[3, "analyzed_area_mm2"] = 0
    slides.loc[8, AREA] = None
    clinical.loc[5, "time"], clinical.loc[6, "time"], clinical.loc[7, "age"] = None, 0, None
    study.clinical = clinical.drop(4)
    more = slides.loc[[9, 9]].assign(analyzed_area_mm2=30.0, vessel_area_fraction=0.09)
    more["slide_id"] = ["TCGA-AA-0009-01Z-00-DX2", "TCGA-AA-0009-01A-01-BS1"]
    study.slides = pd.concat([slides, more])
    listing = study.folder / "review.txt"
    listing.write_text("# folded\nTCGA-AA-0001-01Z-00-DX1.svs\n")
    found = study.run(adjust="age", exclude=listing)
    assert found.exclusions.to_numpy().tolist() == [
        ["in the results", 0, 0, 302, 300],
        ["failed", 1, 1, 301, 299],
        ["listed in --exclude", 1, 1, 300, 298],
        ["not a primary tumor", 1, 1, 299, 297],
        ["not a diagnostic section", 1, 0, 298, 297],
        ["no analyzed area", 1, 1, 297, 296],
        ["no clinical row", 1, 1, 296, 295],
        ["no time", 1, 1, 295, 294],
        ["time of 0 or less", 1, 1, 294, 293],
        ["no age", 1, 1, 293, 292],
        [f"no {AREA}", 1, 1, 292, 291],
    ]
    assert len(found.excluded_slides) == 10
    pooled, single = found.patients[AREA][:2]
    assert pooled / single == pytest.approx((slides[AREA][9] + 3 * 0.09) / 4 / slides[AREA][10])
    listing.write_text("slide_id,why\nTCGA-AA-0001-01Z-00-DX1,folded\n")
    assert len(study.run(adjust="age", exclude=listing, all_samples=True).patients) == 292
    listing.write_text("TCGA-AA-0001-01Z-00-DX7\n")
    with pytest.raises(UsageError, match="DX7"):
        study.run(exclude=listing)


def test_reference_is_chosen_and_makes_numbers_categories(study, no_plots):
    study.clinical["grade"] = np.resize([1, 2, 3], 300)
    found = study.run(adjust=["stage", "grade"], reference=["stage=iii", "grade=2"])
    assert found.cox["unit"][1:].tolist() == ["I vs III", "II vs III", "1 vs 2", "3 vs 2"]


def test_few_events_per_term_are_warned_of(tmp_path, no_plots):
    found = Study(tmp_path, 30).run(adjust=["age", "sex"])
    assert "fewer than 10 events per term" in found.warnings[0]


@pytest.mark.parametrize(
    ("clinical", "slides", "options", "message"),
    [
        ({"patient_id": lambda c: "P" + c.index.astype(str)}, {}, {}, "TCGA-AA-0000.*matches.*P0"),
        ({"event": 0}, {}, {}, "event"),
        ({"sex": "male"}, {}, {"adjust": "sex"}, "sex is constant"),
        ({}, {AREA: 0.03}, {}, f"{AREA} is constant"),
        ({"months": lambda c: 12 * c.age}, {}, {"adjust": ["age", "months"]}, "age and months"),
        ({"follow": lambda c: c.time}, {}, {"adjust": "follow"}, "rest by follow"),
        ({"arm": lambda c: c.event.map({0: "a", 1: "b"})}, {}, {"adjust": "arm"}, "arm is a has"),
        ({"arm": lambda c: c.sex}, {}, {"adjust": "arm", "strata": "sex"}, "arm is constant"),
        ({}, {"region": ["tissue"] + 299 * ["tumor"]}, {}, "tissue in TCGA-AA-0000"),
        ({}, {}, {"features": "age"}, "age is not an image feature"),
        ({}, {}, {"features": "perivascular_tumor_fraction"}, "--cell-model"),
        ({}, {}, {"adjust": "stage", "reference": "stage=V"}, "stage is V"),
        ({}, {}, {"reference": "stage=I"}, "column of --adjust"),
        ({}, {}, {"adjust": "sex", "strata": "sex"}, "sex would enter the model twice"),
        ({}, {}, {"unit": "slide"}, "--unit"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(study, clinical, slides, options, message):
    study.clinical, study.slides = study.clinical.assign(**clinical), study.slides.assign(**slides)
    with pytest.raises(UsageError, match=message):
        study.run(**options)
    assert not study.out.exists()


def test_input_is_never_replaced(study):
    sheet = study.folder / "patients.csv"
    sheet.write_text("mine")
    with pytest.raises(UsageError, match="would replace"):
        study.run(clinical=sheet, out=study.folder)
    assert sheet.read_text() == "mine"


def test_command_prints_exclusions_and_hazard_ratios(study, cli, no_plots):
    study.slides.loc[0, "status"] = "failed"
    results, clinical = study.write()
    status, out, _ = cli("survival", results, "--clinical", clinical, "--out", study.out)
    assert status == 0
    assert ["failed", "1", "1", "299", "299"] in [line.split() for line in out.splitlines()]
    assert "299 patients" in out
    assert "per SD" in out


def test_screen_fits_each_feature_in_each_cancer_and_replaces_older_files(study, cluster, no_plots):
    clinical = study.clinical
    clinical.loc[clinical["cancer_type"] == "OV", "sex"] = "female"
    clinical.loc[:2, "cancer_type"] = "UVM"
    study.clinical = clinical[clinical["cancer_type"] == "LUAD"]
    alone = study.run(adjust="sex").cox.iloc[0]
    (study.out / "notes.txt").write_text("mine")
    study.clinical = clinical
    table = study.run(screen=True, adjust="sex", bootstrap=20).screen
    table = table.set_index(["group", "feature"])
    assert len(table) == 6
    for name in ("coefficient", "se", "p"):
        assert table[name]["LUAD", AREA] == pytest.approx(alone[name], rel=1e-5)
    assert table["q"].dropna().tolist() == false_discovery_control(table["p"].dropna()).tolist()
    assert table.index[table["q"] < 0.01].tolist() == [("LUAD", AREA), ("OV", AREA)]
    assert table["bootstrap_upper"]["OV", AREA] < 1
    assert "sex is constant" in table["note"]["OV", AREA]
    assert table["reason"]["UVM", AREA] == "Fewer than 5 events."
    assert {path.stem for path in study.out.iterdir()} == {
        *("screen", "screen_patients", "exclusions", "excluded_slides", "notes"),
        ".angioray-survival",
    }


def test_bootstrap_depends_on_the_seed_and_not_on_the_workers(study, cluster, no_plots):
    one, two, other = (
        study.run(bootstrap=120, cpus=cpus, seed=seed).cox
        for cpus, seed in [(1, 0), (2, 0), (2, 1)]
    )
    pd.testing.assert_frame_equal(one, two)
    assert one["bootstrap_lower"].item() != other["bootstrap_lower"].item()
    assert one["bootstrap_lower"].item() == pytest.approx(one["lower"].item(), rel=0.1)


def test_only_an_earlier_runs_files_are_replaced(study, no_plots):
    study.out.mkdir()
    for name in ("patients.csv", "screen.csv"):  # before any run, and after one
        (study.out / name).write_text("mine")
        with pytest.raises(UsageError, match=f"holds {name}, which"):
            study.run()
        assert (study.out / name).read_text() == "mine"
        (study.out / name).unlink()
        study.run()


@pytest.mark.parametrize("column", ["time", "age"])
def test_conflict_stops_only_a_patient_who_enters(study, no_plots, column):
    study.clinical = pd.concat([study.clinical, study.clinical[:1].assign(**{column: 7})])
    with pytest.raises(UsageError, match=f"{column} for 1 patient: TCGA-AA-0000"):
        study.run(adjust="age")
    study.slides = study.slides[1:]
    assert len(study.run(adjust="age").patients) == 299


def test_screen_stratifies_by_a_covariate_with_an_eventless_category(study):
    rows = study.clinical.assign(**{AREA: study.slides[AREA]})
    rows.loc[rows["stage"] == "I", "event"] = 0
    row = fit_cell(Cell("all", rows, Formula([AREA], ["stage"]), 0, 0))
    scaled = rows[["time", "event", "stage"]].assign(x=rows[AREA] / rows[AREA].std())
    expected = CoxPHFitter(strata="stage").fit(scaled, "time", "event").params_["x"]
    assert row["coefficient"] == pytest.approx(expected, abs=1e-4)
    assert row["note"] == "Stratified by stage, which has no events in I."
