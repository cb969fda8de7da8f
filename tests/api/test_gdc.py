import logging
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

import angioray
from angioray.api import runs
from angioray.errors import UsageError
from angioray.sources.inputs import list_inputs
from angioray.synthetic.sections import random_section, write_section

NAMES = [f"TCGA-AB-000{i}-01Z-00-DX1.{i}f" for i in range(4)]
SECTION = random_section(7, size_um=(400, 300), vessels_per_mm2=150)


def manifest(folder, rows):
    lines = [f"{id}\t{name}\t{'0' * 32}\t{size}\treleased\n" for id, name, size in rows]
    path = folder / "gdc_manifest.txt"
    path.write_text("id\tfilename\tmd5\tsize\tstate\n" + "".join(lines))
    return path


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("gdc") / "slide.svs"
    write_section(path, SECTION, mpp=0.5, stain="dab")
    return path.read_bytes()


@pytest.fixture
def cart(tmp_path, slide):
    """A download with a whole slide, a short one, a partial one, a missing one and a report."""
    for i, (suffix, data) in enumerate([("", slide), ("", slide[:999]), (".partial", slide)]):
        (tmp_path / f"id-{i}" / "logs").mkdir(parents=True)
        (tmp_path / f"id-{i}" / f"{NAMES[i]}.svs{suffix}").write_bytes(data)
    rows = [(f"id-{i}", f"{name}.svs", len(slide)) for i, name in enumerate(NAMES)]
    return manifest(tmp_path, [*rows, ("id-9", "report.pdf", 5)])


@pytest.fixture
def server(slide):
    """Serve files by id and by range, with no listing. Yield the base URL."""
    files = {"/data/id-0": slide, "/data/id-1": slide[:999]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (data := files.get(self.path)) is None:
                return self.send_error(404)
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            body = data[int(span[1]) : int(span[2]) + 1] if span else data
            self.send_response(206 if span else 200)
            if span:
                last = int(span[1]) + len(body) - 1
                self.send_header("Content-Range", f"bytes {span[1]}-{last}/{len(data)}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{httpd.server_port}/data"
        httpd.shutdown()


def preview(inputs, out, **options):
    return angioray.vessels(inputs, model="dab", out=out, dry_run=True, **options)


def test_real_manifest_has_its_slides_and_patients(reference):
    inputs = list_inputs([reference / "clinical" / "gdc_manifest.TCGA-LUAD.txt"])
    assert (len(inputs), len({each.patient_id for each in inputs})) == (530, 467)
    assert round(sum(each.size for each in inputs) / 1e9) == 414


def test_dry_run_lists_without_ray_or_writing(cart, slide, cli, monkeypatch, caplog):
    monkeypatch.setattr(runs, "open_cluster", None)
    out = cart.parent / "out"
    with caplog.at_level(logging.INFO, "angioray"):
        rows = preview(cart, out)
    assert "Passed over 1 of the 5 rows" in caplog.text
    assert list(rows["slide_id"]) == NAMES
    assert list(rows["patient_id"]) == [name[:12] for name in NAMES]
    assert list(rows["status"]) == ["pending", "incomplete", "incomplete", "missing"]
    assert rows["core_seconds"].sum() == pytest.approx(len(slide) / 13.5e6)
    code, printed, _ = cli("vessels", cart, "--model", "dab", "--out", out, "--dry-run")
    assert code == 0
    assert re.search(r"2 incomplete .*1 missing .*1 pending .*\nRough estimate", printed)
    assert not out.exists()


def test_dry_run_shows_slides_without_outlines_as_skipped(tmp_path, slide):
    for name in "ab":
        (tmp_path / f"{name}.svs").write_bytes(slide)
    (tmp_path / "a.geojson").write_text("{}")
    rows = preview(tmp_path, tmp_path / "out", regions=tmp_path)
    assert list(rows["status"]) == ["pending", "skipped"]
    assert list(rows["size_bytes"]) == [len(slide)] * 2


def test_flat_folder_and_bucket_are_roots(cart, slide, tmp_path):
    (tmp_path / "flat").mkdir()
    (tmp_path / "flat" / f"{NAMES[3]}.svs").write_bytes(slide)
    memory = fsspec.filesystem("memory")
    memory.pipe_file(f"/gdc/id-3/{NAMES[3]}.svs", slide)
    for root in (tmp_path / "flat", "memory://gdc"):
        rows = preview(cart, tmp_path / "out", gdc_root=root)
        assert list(rows["status"]) == ["missing"] * 3 + ["pending"]
    memory.rm("/gdc", recursive=True)


@pytest.mark.parametrize(
    ("id", "name"), [("a", "../../b.svs"), ("..", "b.svs"), ("a", "/b.svs"), ("a", "..\\b.svs")]
)
def test_names_cannot_leave_the_root(tmp_path, id, name):
    with pytest.raises(UsageError, match=r"line 2: .* no folders"):
        list_inputs([manifest(tmp_path, [(id, name, 1)])])


def test_root_that_is_absent_or_unused_is_refused(cart, tmp_path):
    with pytest.raises(UsageError, match="not a folder"):
        list_inputs([cart], gdc_root=tmp_path / "absent")
    with pytest.raises(UsageError, match="needs a GDC manifest"):
        list_inputs([tmp_path / "id-0"], gdc_root=tmp_path)


def test_run_measures_whole_downloads_and_fails_the_rest(cart, server, tmp_path):
    out = tmp_path / "out"
    rows = angioray.vessels(cart, model="dab", out=out, gdc_root=server, cpus=1)
    assert list(rows["status"]) == ["ok", "failed", "failed", "failed"]
    assert rows["vessel_count"][0] == len(SECTION.vessels)
    assert "unfinished" in rows["error"][1]
    assert "missing" in rows["error"][3]
    assert list(preview(cart, out)["status"]) == ["done", "incomplete", "incomplete", "missing"]
    shutil.rmtree(tmp_path / "id-0")
    assert preview(cart, out)["status"][0] == "done"
    with pytest.raises(UsageError, match="min_area_um2"):
        preview(cart, out, min_area_um2=30)
