import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from angioray import UsageError
from angioray.results.folder import ResultsFolder
from angioray.results.reading import read_results
from angioray.results.schemas import FLATMOUNTS


def commit(url):
    ResultsFolder(str(url), "flatmounts").commit("b", {"image_id": "b", "tip_count": 3})


def test_a_column_that_an_older_file_lacks_is_null(tmp_path):
    commit(tmp_path)
    pq.write_table(pa.table({"image_id": ["a"], "gone": [1]}), tmp_path / "flatmounts/a.parquet")
    (tmp_path / "flatmounts/._a.parquet").write_text("left by macOS")
    assert read_results(tmp_path, "flatmounts").schema == FLATMOUNTS
    assert read_results(tmp_path, "flatmounts", ["tip_count"])[0].to_pylist() == [None, 3]


def test_a_url_is_read(tmp_path):
    commit(url := f"memory://{tmp_path.name}")
    assert read_results(url, "flatmounts")["image_id"].to_pylist() == ["b"]
    assert len(read_results(url, "tips")) == 0


def test_missing_empty_damaged_and_newer_folders_say_so(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_results(tmp_path / "absent", "flatmounts")
    with pytest.raises(UsageError, match=r"no `flatmounts` results.*angioray tips"):
        read_results(tmp_path, "flatmounts")
    commit(tmp_path)
    (file := tmp_path / "flatmounts/a.parquet").write_text("damaged")
    with pytest.raises(UsageError, match=r"a\.parquet cannot be read"):
        read_results(tmp_path, "flatmounts")
    pq.write_table(pa.table({"image_id": ["a"]}, metadata={"angioray_format_version": "99"}), file)
    with pytest.raises(UsageError, match="newer angioray"):
        read_results(tmp_path, "flatmounts")
