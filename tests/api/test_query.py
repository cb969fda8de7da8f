import csv
import io
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import angioray
from angioray import UsageError
from angioray.api.query import query
from angioray.api.table import table
from angioray.cli.query import Format
from angioray.cli.query import query as command
from angioray.results.folder import ResultsFolder, encode
from angioray.results.patients import FEATURES, per_patient
from angioray.results.reading import read_results

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs/query.md").read_text()


def commit(url, slide, areas=(10.0, 30.0)):
    row = {"slide_id": slide, "patient_id": "TCGA-AA-0001", "status": "ok", "region": "tumor"}
    vessels = {"area_um2": areas, "is_large": [False] * 2, "geometry": [b"\x01\xff"] * 2}
    parts = {
        "vessels": vessels,
        "fields": {"kind": ["random", "hotspot"], "mvd_per_mm2": [1.0, 5.0]},
        "cells": {"class": ["tumor"]},
    }
    ResultsFolder(str(url), "slides").commit(
        slide, {**row, "analyzed_area_mm2": 2.0, "vessel_count": 2}, encode(slide, parts)
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    url = tmp_path_factory.mktemp("query") / "results"
    commit(url, "a")
    commit(url, "=b", (1.0, 2.0))
    ResultsFolder(str(url), "slides").fail("c", {"slide_id": "c"}, "No pixel size.")
    ResultsFolder(str(url), "flatmounts").commit(
        "m", {"image_id": "m", "status": "ok"}, encode("m", {"tips": {"tip_id": [1]}})
    )
    (url.parent / "clinical.csv").write_text("patient_id,cancer_type\nTCGA-AA-0001,BRCA\n")
    return url


@pytest.fixture
def printed(results, capsys):
    def run(sql, form):
        command(str(results), sql, Format(form))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("sql", re.findall(r"```sql\n(.*?)```", DOCS, re.DOTALL))
def test_each_query_in_the_docs_finds_rows(results, monkeypatch, sql):
    monkeypatch.chdir(results.parent)
    assert len(query(results, sql))


def test_the_python_in_the_docs_runs(results, monkeypatch):
    monkeypatch.chdir(results.parent)
    monkeypatch.setitem(vars(angioray), "query", query)
    monkeypatch.setitem(vars(angioray), "table", table)
    exec(re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)[0], names := {})
    assert names["areas"].to_dict() == {"a": 40, "=b": 3}


def test_the_view_is_the_table_that_survival_uses(results):
    direct = per_patient(read_results(results, "slides"), read_results(results, "fields"))
    pd.testing.assert_frame_equal(table(results, "patients"), direct)
    assert direct["mvd_per_mm2"].tolist() == [1]


def test_parameters_and_plain_number_types(results):
    sql = "SELECT sum(vessel_count) AS n, 1.5 AS n FROM Slides WHERE slide_id = $id"
    found = query(results, sql, params={"id": "a"}, frame="arrow")
    assert found == pa.table({"n": [2], "n_1": [1.5]})


@pytest.mark.parametrize("store", ["", "memory://"])
@pytest.mark.parametrize("name", ['it\'s "µ"', "a[1]", "a*", "slide_id=x"])
def test_any_folder_name_on_any_store(tmp_path, store, name):
    for other in ("a1", "ab"):
        commit(f"{store}{tmp_path}/{other}", "a", (7.0, 7.0))
    commit(url := f"{store}{tmp_path}/{name}", "a")
    found = query(url, "SELECT slide_id, sum(area_um2) FROM vessels GROUP BY 1")
    assert found.to_numpy().tolist() == [["a", 40]]


def test_older_files_read_as_null_and_newer_ones_are_refused(tmp_path):
    (tmp_path / "slides").mkdir()
    old = pa.table({"slide_id": ["a"], "status": ["ok"]})
    pq.write_table(old, file := tmp_path / "slides/a.parquet")
    assert query(tmp_path, "FROM patients")[list(FEATURES)].isna().to_numpy().tolist() == [
        [True] * len(FEATURES)
    ]
    pq.write_table(old.replace_schema_metadata({"angioray_format_version": "99"}), file)
    with pytest.raises(UsageError, match="newer angioray"):
        query(tmp_path, "FROM slides")


def test_an_interrupted_commit_has_no_rows(tmp_path):
    for slide in "ab":
        commit(tmp_path, slide)
    for left in (2, 0):
        next((tmp_path / "slides").iterdir()).unlink()
        assert len(query(tmp_path, "FROM vessels")) == len(table(tmp_path, "vessels")) == left
        assert len(table(tmp_path, "vessels", frame="dask")) == left


def test_only_the_named_tables_are_read_and_a_damaged_file_is_named(tmp_path):
    commit(tmp_path, "a")
    for name in ("a", "z"):
        (tmp_path / f"cells/{name}.parquet").write_text("damaged")
    assert len(query(tmp_path, "FROM patients")) == 1
    (tmp_path / "cells/a.parquet").unlink()
    with pytest.raises(UsageError, match=r"z\.parquet"):
        query(tmp_path, "FROM cells")


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO '{}/slides/x.parquet'",
        "SELECT 1; COPY (SELECT 1) TO '{}/x.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{}/x.csv'",
        "/* µµ */ COPY (PIVOT cells ON class USING count(*)) TO '{}/x.csv'",
        "ATTACH '{}/x.db'",
        "EXPORT DATABASE '{}/x'",
        "DELETE FROM slides",
    ],
)
def test_a_query_cannot_write(results, sql):
    before = set(results.rglob("*"))
    with pytest.raises(UsageError, match="only reads"):
        query(results, sql.format(results))
    assert set(results.rglob("*")) == before


def test_no_extension_is_fetched_and_spills_stay_out_of_the_working_folder(results):
    settings = dict(query(results, "SELECT name, value FROM duckdb_settings()").to_numpy())
    assert settings["autoinstall_known_extensions"] == "false"
    assert settings["autoload_known_extensions"] == "false"
    assert Path(settings["temp_directory"]).is_absolute()
    assert not Path(settings["temp_directory"]).exists()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM vesels", "The tables are slides, vessels, .* patients"),
        ("SELECT mvd FROM patients", "patients has patient_id, region"),
        ("SELEC 1", "syntax error"),
        (" ", "empty"),
        ("SELECT if(range < 900000, '1', 'x')::INT FROM range(1000000)", "convert"),
    ],
)
def test_errors_say_what_there_is(results, sql, message):
    with pytest.raises(UsageError, match=message):
        query(results, sql)


def test_bad_arguments_are_named(results, tmp_path):
    for call, message in [
        (lambda: query(tmp_path, "SELECT 1"), "has no results"),
        (lambda: query(tmp_path / "absent", "SELECT 1"), "does not exist"),
        (lambda: query(results, "SELECT 1", frame="dask"), "pandas or arrow"),
        (lambda: query(results, "SELECT 1", memory_limit="lots"), "(?i)memory"),
        (lambda: table(results, "vesels"), "tables are slides"),
        (lambda: table(results, "tips", columns=["x"]), "no x. It has image_id"),
    ]:
        with pytest.raises(UsageError, match=message):
            call()


def test_a_dask_frame_keeps_geometry_and_null_counts(results):
    vessels = table(results, "vessels", columns=["geometry", "vessel_id"], frame="dask").compute()
    assert vessels.to_dict("list") == {"geometry": [b"\x01\xff"] * 4, "vessel_id": [None] * 4}
    assert table(results, "slides", frame="dask")["vessel_count"].sum().compute() == 4
    assert len(table(results, "patients", frame="dask")) == 1


def test_csv_is_safe_in_a_spreadsheet_and_has_one_header(printed):
    sql = "SELECT slide_id, -vessel_count AS n FROM slides ORDER BY 1"
    assert printed(sql, "csv") == "slide_id,n\r\n'=b,-2\r\na,-2\r\nc,\r\n"
    assert printed("SELECT 1 AS n WHERE false", "csv") == "n\r\n"
    text = printed("SELECT range AS \"a\nb\", 'µ' AS u FROM range(20001)", "csv")
    assert text.rfind("\ufeff") == 0
    assert list(csv.reader(io.StringIO(text[1:])))[1:] == [[str(i), "µ"] for i in range(20001)]


def test_json_is_valid(printed):
    sql = "SELECT geometry AS g, ['nan'::DOUBLE] AS x, sum(1) OVER () AS n, DATE '2020-01-02' AS d"
    expected = {"g": "01ff", "x": [None], "n": 4, "d": "2020-01-02"}
    assert json.loads(printed(f"{sql} FROM vessels", "json")) == [expected] * 4
    assert json.loads(printed("SELECT 1 WHERE false", "json")) == []
    assert len(json.loads(printed("FROM range(20001)", "json"))) == 20001


def test_the_table_says_when_it_is_cut(printed):
    assert "first" not in printed("FROM range(100)", "table")
    *_, last, note = printed("FROM range(5000000)", "table").splitlines()
    assert (last.strip(), "first 100 rows" in note) == ("99", True)
    assert "patients" in printed("SHOW TABLES", "table")


def test_a_closed_pipe_is_quiet(results):
    code = "import typer; from angioray.cli.query import query; typer.run(query)"
    arguments = [sys.executable, "-c", code, results, "FROM range(5000000)", "--format=csv"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\r\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_benchmark_cohort_agrees_with_itself(tmp_path):
    benchmark = runpy.run_path(str(ROOT / "jobs/benchmarks/cohort.py"))
    benchmark["generate"](tmp_path, 10, 100)
    results = tmp_path / "results"
    assert len(table(results, "vessels")) == 1000
    summed = query(results, f"{benchmark['AGGREGATE']} ORDER BY patient_id")
    patients = table(results, "patients")
    assert summed["vessels"].tolist() == patients["vessel_count"].tolist()
    assert summed["diameter_um"].tolist() == pytest.approx(patients["mean_diameter_um"].tolist())
    assert patients[list(FEATURES)].notna().all(axis=None)
