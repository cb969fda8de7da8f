import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from angioray.errors import UsageError
from angioray.results.folder import ResultsFolder, encode
from angioray.results.resume import pending
from angioray.sources import storage
from angioray.sources.inputs import Input


@pytest.fixture
def folder(tmp_path):
    made = ResultsFolder(str(tmp_path), "slides")
    made.begin({"model_id": "a"}, {})
    return made


def test_any_id_gets_a_file_of_its_own_inside_the_folder(folder, tmp_path):
    ids = ["a", "A", "../a", "_a", ".a", "a/b", "切片", "片", "x" * 400]
    for name in ids:
        folder.commit(name, {"slide_id": name})
    assert sorted(pd.read_parquet(tmp_path / "slides")["slide_id"]) == sorted(ids)


def test_commit_stopped_half_way_leaves_the_input_not_done(folder, monkeypatch):
    folder.commit("a", {"slide_id": "a", "status": "ok"})

    def full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(storage, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        folder.commit("a", {"slide_id": "a", "status": "ok"})
    assert folder.rows(["a"]) == [None]


def test_a_users_own_folder_of_a_tables_name_is_refused(tmp_path):
    (tmp_path / "slides").mkdir()
    with pytest.raises(UsageError, match="did not make"):
        ResultsFolder(str(tmp_path), "slides").settings()


def test_a_newer_format_is_refused(folder, tmp_path):
    (tmp_path / "angioray.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="newer"):
        folder.settings()


def test_settings_are_fixed_by_the_first_result_and_not_by_a_failure(folder):
    folder.fail("a", {"slide_id": "a"}, "Missing.")
    folder.check({"model_id": "b"})
    folder.commit("a", {"slide_id": "a", "status": "ok"})
    with pytest.raises(UsageError, match="model_id a, not b"):
        folder.check({"model_id": "b"})


def test_a_failure_is_reported_but_erases_no_result(folder, tmp_path):
    folder.commit("a", {"slide_id": "a", "status": "ok", "vessel_count": 3})
    folder.fail("a", {"slide_id": "a"}, "No pixel size.")
    assert folder.rows(["a"])[0]["error"] == "No pixel size. Its earlier results are kept."
    assert list(pd.read_parquet(tmp_path / "slides")["vessel_count"]) == [3]


def test_a_slide_that_is_measured_again_keeps_the_patient_from_its_manifest(folder):
    folder.fail("a", {"slide_id": "a", "patient_id": "P1"}, "Missing.")
    [again] = pending(folder, [Input("/nowhere/a.svs", "a", "a")])
    assert again.patient_id == "P1"


def test_of_two_runs_with_other_settings_only_the_first_result_gets_in(folder, tmp_path):
    rival = ResultsFolder(str(tmp_path), "slides")
    rival.begin({"model_id": "b"}, {})
    folder.commit("x", {"slide_id": "x", "status": "ok"})
    with pytest.raises(UsageError, match="model_id a, not b"):
        rival.commit("y", {"slide_id": "y", "status": "ok"})
    assert list(pd.read_parquet(tmp_path / "slides")["slide_id"]) == ["x"]


def test_a_row_and_its_vessels_come_from_one_run_however_two_interleave(folder, tmp_path):
    def run(count):
        own = ResultsFolder(str(tmp_path), "slides")
        for name in map(str, range(15)):
            together.wait()
            row = {"slide_id": name, "status": "ok", "vessel_count": count}
            own.commit(name, row, encode(name, {"vessels": {"vessel_id": list(range(count))}}))

    together = threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, (3, 500)))
    rows = pd.read_parquet(tmp_path / "slides").set_index("slide_id")["vessel_count"]
    assert (
        rows.to_dict() == pd.read_parquet(tmp_path / "vessels")["slide_id"].value_counts().to_dict()
    )


def test_credentials_in_a_url_do_not_reach_the_results(folder, tmp_path):
    url = "memory://user:secret@host/a.svs"
    [columns] = pending(folder, [Input(url, "a", "a", regions=url)]).values()
    folder.fail("a", {"slide_id": "a", **columns}, "https://host/a.svs?Signature=secret is gone.")
    assert "secret" not in str(pd.read_parquet(tmp_path / "slides").to_dict())
