"""Reports of generated results, read as text and in a browser."""

import base64
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import simplejpeg

import angioray
from angioray.api.report import report
from angioray.errors import UsageError
from angioray.reports.report.pictures import stored_picture
from angioray.reports.report.review import without_paths
from angioray.results.folder import ResultsFolder
from angioray.synthetic.sections import random_section, write_section

NAMES = ["<script>x</script>", "=1+1", "a'; --"]
JPEG = simplejpeg.encode_jpeg(np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8))


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Twelve slides. The first has 100 vessels per mm², and the others 21 to 31."""
    out = tmp_path_factory.mktemp("cohort")
    folder = ResultsFolder(str(out), "slides")
    ids = NAMES + [f"TCGA-{site}-000{i}" for site in ("AA", "BB", "CC") for i in range(3)]
    for i, name in enumerate(ids):
        row = {"slide_id": name, "patient_id": f"p{i}", "status": "ok", "region": "tissue"}
        row |= {"mpp": (0.25, 0.5)[i % 2], "analyzed_area_mm2": 1.0, "path": "/home/ann/a.svs"}
        row |= {"vessel_count": 20 + i if i else 100, "vessel_area_fraction": 0.02 + i / 1000}
        row |= {"quality_flags": "ink", "ink_fraction": 0.2} if i == 5 else {}
        folder.commit(name, row | {"mvd_per_mm2": row["vessel_count"]}, {"overlays": JPEG})
    folder.fail("bad", {"slide_id": "bad"}, "https://u:secret@host/a/bad.svs?sig=secret is cut.")
    folder.fail("left", {"slide_id": "left"}, "/home/ann/drawn has no outlines.", "skipped")
    (out / "angioray.json").write_text('{"format_version": 1}')
    clinical = {"patient_id": [f"p{i}" for i in range(12)], "event": 1}
    clinical["time"] = [5, 9, 2, 11, 7, 1, 12, 4, 8, 3, 10, 6]
    sheet = tmp_path_factory.mktemp("clinical") / "clinical.csv"
    pd.DataFrame(clinical).to_csv(sheet, index=False)
    angioray.survival(out, clinical=sheet, out=out / "fit")
    return Path(report(out))


def test_table_sorts_by_number_and_names_stay_text(cohort, browser):
    browser.get(cohort.as_uri())
    assert texts(browser, "#counts b") == ["12", "12", "2", "1", "1"]
    names = "#rows .name > span"
    assert texts(browser, names)[:2] == [NAMES[0], "TCGA-AA-0002"]
    assert "Ink hides 20%" in texts(browser, "#check")[0]
    button = browser.find_element("xpath", "//button[.='Microvessels per mm²']")
    button.click()
    assert texts(browser, names)[:2] == NAMES[1:]
    button.click()
    assert texts(browser, names)[:2] == [NAMES[0], "TCGA-CC-0002"]
    browser.find_element("id", "filter").send_keys("-bb-")
    assert texts(browser, "#shown") == ["3 of 12 shown."]
    browser.find_element("css selector", "#rows tr:not([hidden]) img").click()
    assert browser.find_element("id", "large").is_displayed()
    assert len(texts(browser, "script")) == 1


def test_no_path_or_credential_is_mailed(cohort):
    page = cohort.read_text()
    assert "bad.svs is cut." in page
    assert "drawn has no outlines." in page
    assert not [text for text in ("secret", "/home/ann", str(cohort.parent)) if text in page]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/home/Ann Lee/x/a.svs has 0.5 µm/px.", "a.svs has 0.5 µm/px."),
        ("s3://bucket/in/a.svs failed ('/mnt/b.tif').", "a.svs failed ('b.tif')."),
        (r"C:\Users\ann\a.svs is cut.", "a.svs is cut."),
    ],
)
def test_paths_are_cut_to_their_last_name(text, left):
    assert without_paths(text) == left


def test_figures_are_saved_with_the_survival_found_inside(cohort):
    names = ["distributions", "by-site", "by-scan-resolution"]
    names += ["survival-forest", "survival-kaplan-meier"]
    saved = {file.name for file in (cohort.parent / "figures").iterdir()}
    assert saved == {f"{name}.{kind}" for name in names for kind in ("png", "svg")}
    assert "Hazard ratios" in cohort.read_text()


def test_pictures_shrink_to_their_share(cohort):
    uri = stored_picture(str(cohort.parent), "overlays", NAMES[0], 2500).uri
    assert 0 < len(base64.b64decode(uri.partition(",")[2])) <= 2500


def test_crop_methods_rerun_and_missing_source(tmp_path, caplog):
    slide, out = tmp_path / "a.svs", tmp_path / "results"
    section = random_section(1, size_um=(500, 400), vessels_per_mm2=120)
    write_section(slide, section, mpp=0.5, stain="dab")
    options = {"model": "dab", "out": out, "hotspot_area_mm2": 0.03, "min_area_um2": 25}
    angioray.vessels(slide, **options)
    page = Path(report(out)).read_text()
    assert "Objects under 25 µm²" in page
    assert f"with angioray {angioray.__version__}." in page
    assert str(tmp_path) not in page
    data = base64.b64decode(page.split('alt="Hot spot" src="')[1].split('"')[0].split(",")[1])
    blue, green, red = cv2.split(cv2.imdecode(np.frombuffer(data, np.uint8), 1)[:-40].astype(int))
    assert (green - np.maximum(red, blue) > 60).sum() > 200  # outlines
    assert list(angioray.vessels(slide, **options)["status"]) == ["ok"]
    assert angioray.query(out, "SELECT count(*) FROM slides").iloc[0, 0] == 1
    slide.unlink()
    assert "Source image is missing" in Path(report(out)).read_text()
    assert "no hot-spot crop of a," in caplog.text


def test_flat_mounts_show_their_groups(tmp_path, browser):
    out, sheet = tmp_path / "results", tmp_path / "groups.csv"
    folder, ids = ResultsFolder(str(out), "flatmounts"), [*NAMES, "d"]
    for name, count in zip(ids, (10, 12, 30, 34), strict=True):
        row = {"image_id": name, "status": "ok", "mpp": 2.5, "tip_count": count}
        folder.commit(name, row, {"overlays": JPEG})
    groups = {"image_id": ids, "group": ["control"] * 2 + ["=drug"] * 2, "mouse": [1, 2, 3, 4]}
    pd.DataFrame(groups).to_csv(sheet, index=False)
    angioray.compare(out, groups=sheet, out=out / "compared")
    for options in ({"groups": sheet}, {}):
        browser.get(Path(report(out, **options)).as_uri())
        cells = texts(browser, "#analysis-1 td")
        assert cells[:9] == ["tip_count", "=drug", "control", "welch", "2", "2", "32", "11", "21"]
        assert texts(browser, "#rows td:nth-child(4)") == groups["group"]
    shutil.rmtree(out / "compared")
    report(out)
    assert not (out / "figures" / "groups-dot-plot.png").exists()


def test_results_with_only_failures_are_reported_and_other_files_are_kept(tmp_path):
    ResultsFolder(str(tmp_path), "slides").fail("a", {"slide_id": "a"}, "It is cut short.")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UsageError, match=r"holds report\.html.* Move them"):
        report(tmp_path)
    (tmp_path / "report.html").unlink()
    assert "It is cut short." in Path(report(tmp_path)).read_text()


def test_wrong_folders_get_a_clear_message(tmp_path, cohort):
    with pytest.raises(UsageError, match="has no results"):
        report(tmp_path)
    with pytest.raises(UsageError, match="has no tables of `angioray survival`"):
        report(cohort.parent, survival=tmp_path)
    with pytest.raises(UsageError, match="are for flat mounts"):
        report(cohort.parent, groups="groups.csv")
