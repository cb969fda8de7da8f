import contextlib
import csv
import datetime
import io
import zipfile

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
        ("path;mpp\na.svs;567\nb.svs;1.234\n", r"line 3: mpp '1.234' is ambiguous"),
        pytest.param(f"path,mpp\na.svs,{'1' * 10**5}x\n", "is not a number", id="long"),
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


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_merged_cell_holds_for_each_of_its_rows():
    rows = [["Cohort"], ["path", "slide_id", "mpp"], ["a", "x", 2], ["b"], [], ["c", "y"], ["d"]]
    table = table_of(workbook(rows, ["A1:C1", "B3:B5", "C3:C6"]), "table.xlsx")
    assert values(table) == [("a", "x", 2), ("b", "x", 2), ("c", "y", 2), ("d", "", None)]


@pytest.mark.parametrize(
    ("limit", "most", "what"),
    [("MAX_ROWS", 3, "rows"), ("MAX_COLUMNS", 2, "columns"), ("MAX_CELLS", 6, "cells")],
)
def test_shape_is_limited(monkeypatch, limit, most, what):
    book = workbook([["path", "mpp"], ["a", 1], ["b", 2]])
    for name, content in [("table.csv", "path,mpp\r\na,1\r\nb,2\r\n"), ("table.xlsx", book)]:
        monkeypatch.setattr(tables, limit, most)
        assert len(table_of(content, name)) == 2
        monkeypatch.setattr(tables, limit, most - 1)
        with pytest.raises(InputError, match=f"more than the {most - 1} {what}"):
            table_of(content, name)


def test_small_file_that_would_fill_memory_is_refused():
    for text, what in [
        ("path" + "\n" * 2_000_001, "2,000,000 rows"),
        ("path" + "," * 10**6, "1,000,000 characters"),
        ("path" + "," * 10**4 + "\na" * 10**4, "50,000,000 cells"),
    ]:
        with pytest.raises(InputError, match=what):
            table_of(text)


def test_workbook_cannot_expand_or_reach_other_files(tmp_path, monkeypatch):
    def repacked(change, method=zipfile.ZIP_DEFLATED):
        source = zipfile.ZipFile(io.BytesIO(workbook([["path"], [12345]])))
        with zipfile.ZipFile(data := io.BytesIO(), "w", method) as target:
            for name in source.namelist():
                part = source.read(name)
                target.writestr(name, change(part) if "sheet1" in name else part)
        return data.getvalue()

    (other := tmp_path / "other").write_text("7")
    entity = f'<!DOCTYPE worksheet [<!ENTITY e SYSTEM "{other.as_uri()}">]><worksheet'.encode()
    monkeypatch.setattr(tables, "MAX_BYTES", 10**5)
    for data, message in [
        (repacked(lambda x: x.replace(b"<worksheet", entity).replace(b"12345", b"&e;")), "not a"),
        (repacked(lambda xml: xml + b" " * 10**5), "a table may hold"),
        (repacked(bytes, zipfile.ZIP_BZIP2), "unusual compression"),
    ]:
        with pytest.raises(InputError, match=message):
            table_of(data, "table.xlsx")


def test_whole_numbers():
    table = table_of("path;size\na;0\na;2.0\na;23,456\na;23.456\na;1 000 000\na;NA\n")
    assert [row.whole_number("size") for row in table] == [0, 2, 23456, 23456, 10**6, None]
    for row in table_of("path;size\na;-1\na;1.5\na;1.23E+09\na;1,234.567\n"):
        with pytest.raises(InputError, match=f"line {row.line}: .* not a size. Write a whole"):
            row.whole_number("size")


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


@seeded
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]))
def test_grouped_number_is_read_in_any_convention(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert values(table_of(f"path;mpp\na;{text}\n")) == [("a", "", cents / 100)]


@seeded
@given(st.text("0129.,e+-' ", max_size=8))
def test_any_cell_gives_a_number_or_a_message(text):
    (row,) = table_of(f"path;mpp\na;{text}\n")
    with contextlib.suppress(InputError):
        assert row.number("mpp") is None or tables.is_number(row.text("mpp"))
    with contextlib.suppress(InputError):
        assert (row.whole_number("mpp") or 0) >= 0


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
