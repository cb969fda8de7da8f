import gzip
import shutil
import tarfile

import pytest

from angioray.cohort.clinical import files
from angioray.errors import InputError
from angioray.sources import tables

SHEET = b"id,time,event\na,5,1\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "study").mkdir()
    (folder / "survival.csv.GZ").write_bytes(gzip.compress(SHEET))
    return folder


@pytest.mark.parametrize("form", ["zip", "gztar", "tar", None])
def test_gzipped_table_inside_is_unpacked_and_counted(folder, form, monkeypatch):
    path = shutil.make_archive(folder, form, folder) if form else folder
    assert files.unpack(path) == [(f"{path}/survival.csv", SHEET)]
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", len(SHEET) - 1)
    with pytest.raises(InputError, match="unpacks to more than"):
        files.unpack(path)


def test_skipped_members_of_a_tar_count_too(folder, monkeypatch):
    (folder / "zeros.bin").write_bytes(bytes(10**5))
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 10**5)
    with pytest.raises(InputError, match="unpacks to more than"):
        files.unpack(shutil.make_archive(folder, "gztar", folder))


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_number_of_members_is_limited(folder, form, monkeypatch):
    for name in "abc":
        (folder / name).touch()
    monkeypatch.setattr(tables, "MAX_MEMBERS", 3)
    with pytest.raises(InputError, match="more than the 3 files"):
        files.unpack(shutil.make_archive(folder, form, folder))


def test_paths_and_links_reach_no_other_file(folder, tmp_path):
    (other := tmp_path / "other.csv").write_text("untouched")
    (folder / "link.csv").symlink_to(other)
    (folder / "own.csv").write_bytes(SHEET)
    with tarfile.open(path := folder / "cart.tar", "w") as archive:
        archive.add(folder / "link.csv", "link.csv")
        for name in ("../other.csv", str(other)):
            member = archive.gettarinfo(folder / "own.csv")
            member.name = name
            with (folder / "own.csv").open("rb") as file:
                archive.addfile(member, file)
    assert files.unpack(path) == [(f"{path}{other}", SHEET)]
    assert other.read_text() == "untouched"
