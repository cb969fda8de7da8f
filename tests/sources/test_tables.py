import contextlib
import csv
import datetime
import io

import fsspec
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from angioray.errors import InputError
from angioray.sources import tables
from angioray.sources.tables import read_table

CLEAN = [("a.svs", "007", 1.214), ("é.svs", "NA", 0.5)]


def table_of(content, name="table.csv"):
    data = content.encode() if isinstance(content, str) else content
    fsspec.filesystem("memory").pipe_file(f"/tables/{name}", data)
    return read_table(f"memory://tables/{name}", "path", ["slide_id", "mpp"])


def values(table):
    return [(row.text("path"), row.text("slide_id"), row.number("mpp")) for row in table]


@pytest.mark.parametrize(
    "text",
    [
        "path,slide_id,mpp\na.svs,007,1.214\né.svs,NA,0.5",
        "\ufeffpath;slide_id;mpp\r\na.svs;007;1,214\r\né.svs;NA;0,5\r\n",
        "sep=;\npath;slide_id;mpp\na.svs;007;1.214\né.svs;NA;.5\n",
        "path\tslide_id\tmpp\ra.svs\t007\t1,214\re\u0301.svs\tNA\t0,5\r",
        ' Path , Slide ID ,MPP (µm/px)\n "a.svs" , ="007" ,1.214\né.svs\u00a0,NA,5E-1\n',
        'Path, and "size\n\n# path,slide_id,mpp\npath,SlideID,mpp\na.svs,007,1.214\né.svs,NA,.5',
        ",,,,\n,path,slide_id,mpp,\n,a.svs,007,1.214,\n,,,,\n\n,é.svs,NA,0.5,a note\n",
        'path,slide_id,mpp\na.svs,007,1.214,,\npath,slide_id,mpp\né.svs,NA,"0,5"\n',
        '"a\nnote",mpp,path,slide_id\n"x,\ny",1.214,a.svs,007\n,0.5,é.svs,NA\n',
    ],
)
def test_untidy_file_equals_the_clean_one(text):
    assert values(table_of(text)) == CLEAN


def test_one_column_is_never_split():
    table = table_of('Slides\npath\nSmith, J.svs\na;b.svs\n"c,d.svs"\n')
    assert [row.text("path") for row in table] == ["Smith, J.svs", "a;b.svs", "c,d.svs"]
    assert "mpp" not in table


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[("", None), ("NA", None), ("'--", None), ("[Not Available]", None), ("0,250", 0.25)],
        *[("1.234,5", 1234.5), ("1,234.5", 1234.5), ("1 234", 1234), ("1.234.567", 1234567)],
        ("\N{MINUS SIGN}2", -2),
    ],
)
def test_numbers(cell, number):
    assert values(table_of(f"path;mpp\na;{cell}\n")) == [("a", "", number)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\npath,mpp\na.svs,0,5\n", r"line 4: 'a.svs,0,5' has 3 cells.*quotes"),
        ("path,slide_id,mpp\na.svs,0.5\n", r"line 2: 'a.svs,0.5' has 2 cells"),
        ('path,slide_id\na.svs,"x\nb.svs,y\n', r"line 2: .*Close each quote"),
        ('path,mpp\na.svs,"1,234"\n', r"line 2: mpp '1,234' is ambiguous. Write 1234 or 1.2340"),
        ("path;mpp\na.svs;0,5\nb.svs;1.234\n", r"line 3: mpp '1.234' is ambiguous"),
        ("path,mpp\na.svs,40x\n", r"line 2: mpp '40x' is not a number"),
        ("path,mpp\na.svs,1e999\n", r"line 2: mpp '1e999' is not a number"),
        ("path,mpp,MPP\na.svs,1,2\n", r"line 2: several columns are called mpp"),
        ("path\né.svs\n".encode("cp1252"), r"line 2: this is not UTF-8 text. Save it as"),
        ("path\n".encode("utf-16"), r"line 1: this is not UTF-8"),
        ("file,mpp\na.svs,1\n", "has no column called path"),
        ("", "has no column called path"),
    ],
)
def test_refusal_names_the_file_and_the_cause(content, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        values(table_of(content))


def test_workbook_is_read_as_it_is_displayed():
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    day = datetime.date(2024, 2, 1)
    header = ["Path", "Slide ID", "mpp", "scanned"]
    for row in [["Cohort"], [], header, ["a.svs", 7, 1.214, day], [], ["é.svs", "NA", 0.5]]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(data := io.BytesIO())
    table = table_of(data.getvalue(), "table.XLSX")
    assert values(table) == CLEAN
    assert [(row.line, row.text("scanned")) for row in table] == [(4, "2024-02-01"), (6, "")]
    with pytest.raises(InputError, match="not a readable Excel workbook"):
        table_of(data.getvalue()[:500], "table.xlsx")


def test_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="a table may hold"):
        table_of("path\nlong name.svs\n")


cells = st.text("aé07NA,;|\t\n\"'# .", max_size=8).map(lambda text: f"<{text}>")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@seeded
@given(
    rows=st.lists(st.tuples(cells, cells, st.integers(0, 10**6)), max_size=5),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    top=st.sampled_from(["", "\ufeff", "Cohort 3, by path; final\n\n", '# "notes\n']),
    mark=st.sampled_from(".,"),
)
def test_any_written_table_is_read_back(rows, delimiter, newline, quoting, top, mark):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerow(["PATH", " Slide id", "mpp"])
    writer.writerows((a, b, f"{n / 100:.2f}".replace(".", mark)) for a, b, n in rows)
    assert values(table_of(top + text.getvalue())) == [(a, b, n / 100) for a, b, n in rows]


@seeded
@given(st.lists(st.sampled_from(["path", "mpp", *',;\t"\n\r\x00 #1.']), max_size=20))
def test_any_text_gives_rows_or_a_message(pieces):
    with contextlib.suppress(InputError):
        values(table_of("".join(pieces)))


@pytest.mark.parametrize(
    ("name", "column", "count"),
    [
        ("gdc_manifest.TCGA-LUAD.txt", "filename", 530),
        ("cbioportal/data_clinical_patient.txt", "patient_id", None),
        ("xena/TCGA-LUAD.survival.tsv", "_PATIENT", None),
        ("gdc-older/clinical.tsv", "submitter_id", None),
    ],
)
def test_real_clinical_tables_lose_no_row(reference, name, column, count):
    path = reference / "clinical" / name
    lines = [line for line in path.read_text("utf-8").splitlines() if line and line[0] != "#"]
    table = read_table(path, column)
    assert len(table) == (count or len(lines) - 1)
    assert all(row.text(column) for row in table)
