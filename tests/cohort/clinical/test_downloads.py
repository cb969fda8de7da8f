import gzip
import shutil

import openpyxl
import pytest

from angioray.cohort.clinical.reading import read_clinical
from angioray.errors import InputError, UsageError
from angioray.sources import tables

A, B, C = (f"TCGA-05-000{i}" for i in (1, 2, 3))
CART = {
    "clinical.tsv": [
        "cases.submitter_id demographic.vital_status demographic.days_to_death "
        "diagnoses.days_to_last_follow_up diagnoses.diagnosis_is_primary_disease "
        "diagnoses.ajcc_pathologic_stage diagnoses.age_at_diagnosis demographic.gender",
        f"{A} Dead 100 '-- false IV 9000 male",
        f"{A} Dead 100 50 true IIB 22000 male",
        f"{B} Alive '-- 200 true IA '-- female",
    ],
    "follow_up.tsv": ["cases.submitter_id follow_ups.days_to_follow_up", f"{B} 300", f"{B} 9"],
    "exposure.tsv": ["cases.submitter_id exposures.tobacco_smoking_status", f"{B} Non-Smoker"],
}


@pytest.fixture
def cart(tmp_path):
    (folder := tmp_path / "cart").mkdir()
    for name, lines in CART.items():
        (folder / name).write_text("\n".join(lines).replace(" ", "\t"))
    (folder / "._clinical.tsv").write_bytes(b"\xff\0")
    return folder


@pytest.fixture
def cdr(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["bcr_patient_barcode", "type", "clinical_stage", "OS", "OS.time"])
    book.active["F1"], book.active["G1"], book.active["H1"] = "PFI", "PFI.time", "Redaction"
    book.active.append([A, "LUAD", "Stage III", 1, 100, 0, 100])
    book.active.append([B, "LUAD", "Stage I", 0, 400, 1, 70])
    book.active.append([C, "LUAD", "Stage I", 1, 5, 1, 5, "Redacted"])
    extra = book.create_sheet("ExtraEndpoints")
    for row in (["bcr_patient_barcode", "type", "PFS", "PFS.time"], [A, "LUAD", 1, 100]):
        extra.append(row)
    book.save(tmp_path / "cdr.xlsx")
    return tmp_path / "cdr.xlsx"


@pytest.mark.parametrize("form", ["folder", "files", "gztar", "zip", "gz"])
def test_cart_reads_alike_in_every_form(cart, form):
    files = {"folder": [cart], "files": [cart / name for name in reversed(CART)]}.get(form)
    if form == "gz":
        files = [cart / f"{name}.gz" for name in CART]
        for file in files:
            file.write_bytes(gzip.compress(file.with_suffix("").read_bytes()))
    clinical = read_clinical(files or [shutil.make_archive(cart, form, cart)])
    assert clinical.outcomes.to_numpy().tolist() == [[100, 1], [300, 0]]
    assert clinical.column("stage").tolist() == ["II", "I"]
    assert clinical.column("ajcc pathologic stage").tolist() == ["IIB", "IA"]
    assert clinical.column("age")[A] == 60
    assert clinical.column("smoking").dropna().to_dict() == {B: "never"}


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_oversized_and_damaged_archives_are_refused(cart, form, monkeypatch):
    (cart / "clinical.tsv").write_text("0" * 10_000)
    archive = cart.parent / shutil.make_archive(cart, form, cart)
    monkeypatch.setattr(tables, "MAX_BYTES", 5000)
    with pytest.raises(InputError, match=r"clinical\.tsv.* may hold"):
        read_clinical([archive])
    archive.write_bytes(archive.read_bytes()[:150])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_clinical([archive])


def test_first_download_wins_and_notes_count_the_differences(cart, cdr):
    first, second = read_clinical([cart, cdr]), read_clinical([cdr, cart])
    assert (first.outcomes.loc[B, "time"], second.outcomes.loc[B, "time"]) == (300, 400)
    assert (first.column("stage")[A], second.column("stage")[A]) == ("II", "III")
    notes = " ".join(first.notes)
    assert "differ on the outcome of 1 patient; clinical.tsv is used" in notes
    assert "differs for 1 patient" in notes


def test_endpoints_and_redactions(cart, cdr):
    interval = read_clinical([cart, cdr], endpoint="pfi").outcomes
    assert interval.dropna().to_numpy().tolist() == [[100, 0], [70, 1]]
    assert interval.loc[C].isna().all()
    assert read_clinical([cdr], endpoint="PFS").outcomes.loc[A].tolist() == [100, 1]
    with pytest.raises(UsageError, match="no column gives DSS"):
        read_clinical([cart], endpoint="DSS")


def test_own_sheet_adds_to_a_download_but_may_not_contradict_it(cart, tmp_path):
    own = tmp_path / "own.csv"
    own.write_text(f"patient,sex,status\n{A.lower()},M,1\n{C},F,0\n")
    assert read_clinical([cart, own]).column("sex").tolist() == ["male", "female", "female"]
    own.write_text(f"patient,os_days,event\n{A},500,1\n")
    with pytest.raises(UsageError, match=f"differ on the outcome of 1 patient: {A}"):
        read_clinical([cart, own])
    named = read_clinical([cart, own], time="os_days", event="event")
    assert named.outcomes.loc[A, "time"] == 500


def test_table_from_a_cbioportal_study_page(tmp_path):
    (path := tmp_path / "luad_clinical_data.tsv").write_text(
        "Study ID\tPatient ID\tDiagnosis Age\tOverall Survival (Months)\tOverall Survival Status\t"
        f"Disease Free (Months)\tDisease Free Status\nx\t{A}\t70\t24\t0:LIVING\t12\t1:Recurred\n"
    )
    assert read_clinical([path]).column("age")[A] == 70
    assert read_clinical([path], endpoint="DFI").outcomes.loc[A].tolist() == [365.25, 1]


@pytest.fixture(scope="module")
def real(reference):
    names = {
        "cart": "clinical.cart.2025-10-26.tar.gz",
        "cdr": "TCGA-CDR-SupplementalTableS1.xlsx",
    } | {name: name for name in ("gdc-older", "cbioportal", "xena")}
    return {key: read_clinical([reference / "clinical" / name]) for key, name in names.items()}


def lung(clinical):
    return clinical.outcomes[clinical.column("cancer_type") == "LUAD"]


def test_real_cart_has_517_patients_and_187_deaths(real):
    outcomes = lung(real["cart"])
    assert (len(outcomes), outcomes["event"].sum()) == (517, 187)


def test_real_cdr_has_522_patients_and_188_deaths(real):
    outcomes = lung(real["cdr"])
    assert (len(outcomes), outcomes["event"].sum()) == (522, 188)
    assert (outcomes["time"].isna().sum(), (outcomes["time"] == 0).sum()) == (9, 4)


@pytest.mark.parametrize("source", ["cart", "gdc-older", "xena"])
def test_real_times_agree_with_cdr(real, source):
    gap = (real[source].outcomes - real["cdr"].outcomes).dropna()
    assert len(gap) > 500
    assert (gap["event"] == 0).all()
    assert (gap["time"] == 0).mean() > 0.98


def test_real_months_become_the_days_of_cdr(real):
    # The study's follow-up is older, so only deaths can agree.
    dead = real["cbioportal"].outcomes.query("event == 1")
    gap = (dead["time"] - real["cdr"].outcomes["time"]).dropna()
    assert len(gap) > 250
    assert (gap.abs() <= 2 + 0.002 * dead["time"][gap.index]).mean() > 0.95


@pytest.mark.parametrize("source", ["cdr", "gdc-older", "cbioportal", "xena"])
def test_real_covariates_agree_with_the_cart(real, source):
    for name in ("age", "sex", "stage", "smoking"):
        if name != "smoking" or source in ("cbioportal", "xena"):
            ours, theirs = (real[key].column(name).dropna() for key in ("cart", source))
            ours, theirs = ours.align(theirs, join="inner")
            assert len(ours) > 400
            assert (ours == theirs).mean() > 0.97, name
