import os

import pytest

from angioray.errors import InputError
from angioray.sources import storage
from angioray.sources.fingerprint import fingerprint


@pytest.mark.parametrize("size", [0, 100, 10**6])
def test_copy_has_the_same_content(tmp_path, size):
    for url in (f"{tmp_path}/a.svs", "memory://prints/b.svs"):
        storage.write_bytes(url, b"x" * size)
    before = fingerprint(tmp_path / "a.svs")
    assert before.content == fingerprint("memory://prints/b.svs").content
    os.utime(tmp_path / "a.svs", (1, 1))
    after = fingerprint(tmp_path / "a.svs")
    assert after.content == before.content
    assert after.modified != before.modified


@pytest.mark.parametrize("position", [0, 500_000, 999_999, 10**6])
@pytest.mark.parametrize(
    ("slide", "file"), [("a.svs", "a.svs"), ("a", "a/1.dcm"), ("a.mrxs", "a/Data0001.dat")]
)
def test_change_in_head_middle_tail_or_size_shows(tmp_path, slide, file, position):
    storage.write_bytes(f"{tmp_path}/a.mrxs", b"")
    storage.write_bytes(f"{tmp_path}/{file}", bytes(10**6))
    before = fingerprint(tmp_path / slide)
    with open(tmp_path / file, "r+b") as stream:
        stream.seek(position)
        stream.write(b"x")
    assert fingerprint(tmp_path / slide).content != before.content


def test_missing_file_and_empty_folder_fail_by_name(tmp_path):
    with pytest.raises(InputError, match=r"gone\.svs does not exist"):
        fingerprint(tmp_path / "gone.svs")
    with pytest.raises(InputError, match="folder with no DICOM slide"):
        fingerprint(tmp_path)
