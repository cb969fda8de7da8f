import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import pytest
from PIL import Image

import angioray
from angioray.sources import staging, storage
from angioray.sources.inputs import list_inputs


@pytest.fixture
def web():
    """A server's address, and its files by path and query."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = files.get(self.path)
            if data is None:
                self.send_error(403 if "expired" in self.path else 404)
                return
            total = "*" if "endless" in self.path else len(data)
            if span := self.headers["Range"]:
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                data = data[first : last + 1]
            self.send_response(206 if span else 200)
            if span:
                self.send_header("Content-Range", f"bytes {first}-{first + len(data) - 1}/{total}")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", files
        server.shutdown()


def png():
    Image.new("RGB", (30, 20)).save(data := BytesIO(), "PNG")
    return data.getvalue()


def test_files_that_differ_only_in_their_query_are_staged_apart(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ANGIORAY_CACHE_DIR", str(tmp_path))
    address, files = web
    files |= {"/a.ndpi?case=1": b"one", "/a.ndpi?case=2": b"two"}
    for path, data in files.items():
        with staging.staged({"a.ndpi": address + path}) as folder:
            assert (folder / "a.ndpi").read_bytes() == data


@pytest.mark.parametrize("query", ["sig=expired", "sig=gone"])
def test_signed_url_that_does_not_answer_is_listed_to_fail_alone(web, query):
    url = f"{web[0]}/a.svs?{query}"
    assert [(each.id, each.path) for each in list_inputs([url])] == [("a", url)]


def test_signature_keeps_its_last_slash():
    assert storage.absolute("https://host/a.svs?sig=x/") == "https://host/a.svs?sig=x/"


def test_size_that_the_server_withholds_is_not_one_byte(web):
    address, files = web
    files["/endless.svs"] = b"12345"
    assert storage.size(f"{address}/endless.svs") is None


def test_info_has_no_credentials(web):
    address, files = web
    files |= {"/a.png?sig=secret": png(), "/b.svs?sig=secret": b"no slide", "/c.png": png()}
    urls = [address.replace("://", "://me:secret@") + path for path in files]
    found = angioray.info(urls)
    assert [each["path"] for each in found] == [
        f"{address}/{name}" for name in ("a.png", "b.svs", "c.png")
    ]
    assert found[2]["width"] == 30
    assert "secret" not in str(found)


def test_dry_run_has_no_credentials(web, tmp_path):
    address, files = web
    files["/a.svs?sig=secret"] = b"12345"
    urls = [f"{address}/a.svs?sig=secret", address.replace("://", "://me:secret@") + "/b.svs"]
    table = angioray.vessels(urls, model="dab", out=tmp_path / "results", dry_run=True)
    assert table["status"].tolist() == ["pending", "missing"]
    assert table["path"].tolist() == [f"{address}/a.svs", f"{address}/b.svs"]
    assert "secret" not in str(table.to_dict())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://host/my slide.svs?sig=secret is gone.", "https://host/my slide.svs is gone."),
        ("https://host/Crohn's.svs?sig=secret", "https://host/Crohn's.svs"),
        ("https://host/a.svs?name=UTF-8''a.svs&sig=secret", "https://host/a.svs"),
        ("url='https://me:it's@host/a.svs?sig=secret'.", "url='https://host/a.svs'."),
        ("Is https://host/a.svs there? Check it.", "Is https://host/a.svs there? Check it."),
    ],
)
def test_spaces_and_apostrophes_do_not_hide_credentials(text, shown):
    assert storage.redact(text) == shown


def test_a_manifest_may_have_a_signed_url(web):
    address, files = web
    files["/m.csv?sig=secret"] = f"path,slide_id\n{address}/a.svs,first\n".encode()
    assert [each.id for each in list_inputs([f"{address}/m.csv?sig=secret"])] == ["first"]
