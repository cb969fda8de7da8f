import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from botocore.config import Config
from botocore.session import Session

from angioray.errors import InputError, UsageError
from angioray.images.reader import open_image
from angioray.results.reading import present_tables
from angioray.sources import folders, ranges, retries, staging, storage
from jobs.benchmarks.proxy import Proxy


@pytest.fixture
def folder(s3):
    return f"{s3.url}/{uuid.uuid4().hex}"


@pytest.fixture
def proxy(s3, monkeypatch):
    with Proxy(s3.port) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        yield running


@pytest.fixture
def slide(phantom, folder):
    local = phantom[1] / "at-0.5.svs"
    storage.write_bytes(f"{folder}/a.svs", local.read_bytes())
    return local, f"{folder}/a.svs"


def pixels(path, mpp=0.5):
    with open_image(path) as image:
        patch = image.read(image.box(mpp), mpp)
    assert not patch.unreadable
    return patch.pixels


def signed(url):
    bucket, key = url.removeprefix("s3://").split("/", 1)
    client = Session().create_client("s3", config=Config(signature_version="s3v4"))
    return client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key})


@pytest.mark.parametrize("mpp", [0.5, 0.7, 4])
def test_pixels_equal_the_local_ones(slide, mpp):
    np.testing.assert_array_equal(pixels(slide[1], mpp), pixels(slide[0], mpp))


def test_a_read_larger_than_the_window_fetches_each_tile_once(slide, proxy, monkeypatch):
    for name, value in {"MAX_REQUEST": 2**14, "AHEAD": 2**15, "HELD": 2**17}.items():
        monkeypatch.setattr(ranges, f"{name}_BYTES", value)
    with open_image(slide[1]) as image:
        proxy.passed.clear()
        np.testing.assert_array_equal(image.read(image.box(0.5), 0.5).pixels, pixels(slide[0]))
    assert sum(size for _, size in proxy.passed) < slide[0].stat().st_size


def test_neighboring_tiles_come_in_one_request(slide, proxy):
    with open_image(slide[1]) as image:
        assert len(proxy.passed) <= 8
        proxy.passed.clear()
        image.prefetch(image.box(0.5), 0.5)
        image.read(image.box(0.5), 0.5)
    assert len(proxy.passed) == 1


@pytest.mark.parametrize("fault", [503, 429, "reset", "cut"])
@pytest.mark.parametrize("address", [str, signed])
def test_reads_outlast_faults(slide, proxy, fault, address):
    proxy.faults.extend([fault, None] * 8)
    np.testing.assert_array_equal(pixels(address(slide[1])), pixels(slide[0]))


def test_writes_and_listings_outlast_faults(folder, proxy):
    proxy.faults.extend([500, "reset"])
    storage.write_bytes(f"{folder}/a", b"1")
    proxy.faults.extend([503, "cut"])
    assert folders.entries(folder) == ([f"{folder}/a"], [])


def test_a_refusal_is_not_retried_and_shows_no_signature(slide, proxy):
    for url in (slide[1], signed(slide[1])):
        proxy.faults.extend([403] * 3)
        with pytest.raises(PermissionError) as caught:
            storage.read_bytes(url)
        assert "Signature" not in str(caught.value)
        assert proxy.faults
        proxy.faults.clear()


def test_a_lasting_failure_is_an_error_and_not_an_unreadable_tile(slide, proxy, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_S", 0.1)
    with open_image(slide[1]) as image:
        proxy.faults.extend([503] * 100)
        with pytest.raises(InputError, match="could not be fetched"):
            image.read(image.box(0.5), 0.5)
        proxy.faults.clear()
        assert not image.read(image.box(0.5), 0.5).unreadable


@pytest.mark.parametrize("remote", [True, False])
def test_one_of_several_writers_creates_a_file(folder, tmp_path, remote):
    url = f"{folder if remote else tmp_path}/a"
    assert storage.size(url) is None
    with ThreadPoolExecutor() as pool:
        created = list(pool.map(lambda n: storage.create_bytes(url, bytes(n + 1)), range(4)))
    assert sum(created) == 1
    assert storage.size(url) == created.index(True) + 1


def test_a_writer_whose_answer_was_lost_learns_that_it_created_the_file(folder, proxy):
    proxy.faults.append("lost")
    assert storage.create_bytes(f"{folder}/a", b"mine")
    proxy.faults.append("lost")
    assert not storage.create_bytes(f"{folder}/a", b"another's")


@pytest.mark.parametrize("name", ["test3-DAPI-2-(387).ndpi", "cmu-1-dicom"])
def test_staged_slides_equal_the_local_ones(reference, folder, tmp_path, monkeypatch, name):
    monkeypatch.setenv("ANGIORAY_CACHE_DIR", str(tmp_path))
    local = reference / "slides" / name
    for file in local.iterdir() if local.is_dir() else [local]:
        storage.write_bytes(f"{folder}/{file.relative_to(local.parent)}", file.read_bytes())
    url = f"{folder}/{name}"
    for each in [url] if local.is_dir() else [url, signed(url)]:
        np.testing.assert_array_equal(pixels(each, 8), pixels(local, 8))


def test_staging_downloads_once_and_evicts_only_idle_copies(folder, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("ANGIORAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ANGIORAY_CACHE_GB", "2.5e-6")

    def stage(name):
        with staging.staged({name: f"{folder}/{name}"}) as copy:
            return copy / name

    for name in "abc":
        storage.write_bytes(f"{folder}/{name}", bytes(1000))
    with staging.staged({"a": f"{folder}/a"}) as held:
        assert stage("a") == held / "a"
        assert [size for _, size in proxy.passed].count(1000) == 1
        assert [copy.exists() for copy in (held, stage("b"), stage("c"))] == [True, False, True]
    assert held.parent.stat().st_mode & 0o077 == 0
    storage.write_bytes(f"{folder}/a", b"1" * 1000)
    assert stage("a").read_bytes() == b"1" * 1000


def test_missing_s3fs_names_the_extra(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "unused")
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules, "angioray.sources.s3_store", raising=False)
    with pytest.raises(UsageError, match=r"angioray\[s3\]"):
        storage.exists("s3://bucket/a")


def test_redaction_leaves_the_rest_of_a_message():
    text = "https://me:p@ss@host/a.svs?sig=x%2F&t=1: gone (ftp://me:pw@host/b?.svs)."
    assert storage.redact(text) == "https://host/a.svs: gone (ftp://host/b?.svs)."


def test_the_marker_of_a_results_folder_is_no_table(folder):
    storage.write_bytes(f"{folder}/slides/flatmounts/a.parquet", b"x")
    filesystem, path = storage.locate(f"{folder}/slides")
    bucket, key = path.split("/", 1)
    filesystem.call_s3("put_object", Bucket=bucket, Key=f"{key}/", Body=b"")
    assert present_tables(f"{folder}/slides") == ["flatmounts"]


def test_a_name_with_brackets_removes_only_itself(folder):
    for name in ("run1", "run[1]"):
        storage.write_bytes(f"{folder}/{name}/a", b"x")
    storage.remove(f"{folder}/run[1]/a")
    storage.remove(f"{folder}/run?")
    assert [storage.size(f"{folder}/{name}/a") for name in ("run1", "run[1]")] == [1, None]
