"""The viewer's HTTP server, for one user on one machine."""

import json
import re
import secrets
import threading
import webbrowser
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import parse_qsl

from angioray.errors import AngiorayError, UsageError
from angioray.reports.viewer.catalog import Catalog
from angioray.reports.viewer.layers import in_view, object_at
from angioray.sources.redaction import redact

_TEXT = "text/plain; charset=utf-8"
_STATIC = {
    "index.html": "text/html; charset=utf-8",
    "viewer.css": "text/css; charset=utf-8",
    "viewer.js": "text/javascript; charset=utf-8",
    "overlay.js": "text/javascript; charset=utf-8",
    "openseadragon.min.js": "text/javascript; charset=utf-8",
}
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
"""With any port, which an SSH tunnel may change."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; worker-src blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Viewer:
    """A running viewer. Whoever has `url`, which holds a secret, can see the results."""

    def __init__(self, results: str, port: int) -> None:
        if not 0 <= port <= 65535:
            raise UsageError(f"--port can be 1 to 65535, or 0 for any free one, not {port}.")
        catalog = Catalog(results)
        try:
            self._server = _Server(port, catalog)
        except OSError as error:
            raise UsageError(
                f"Port {port} cannot be used ({error.strerror}). Choose another --port, or omit it."
            ) from error
        self.url = f"http://127.0.0.1:{self._server.server_port}/{self._server.token}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()
        self._scratch = ExitStack()

    def open_browser(self) -> None:
        """Open the viewer by way of a private file, since other users can read a command line."""
        page = Path(self._scratch.enter_context(TemporaryDirectory()), "angioray.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={self.url}">')
        webbrowser.open(page.as_uri())

    def wait(self) -> None:
        """Block until the viewer is closed."""
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._server.catalog.close()
        self._scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Viewer({self.url})"


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port: int, catalog: Catalog) -> None:
        self.catalog, self.token = catalog, secrets.token_hex(16)
        super().__init__(("127.0.0.1", port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # A browser drops the requests of a view that it has left.
            super().handle()

    def do_GET(self) -> None:
        status, kind, body = self._answer()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: each path holds the token."""

    def _answer(self) -> tuple[int, str, bytes]:
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            return 403, _TEXT, b"The viewer answers only as 127.0.0.1 or localhost."
        path, _, query = self.path.partition("?")
        prefix = f"/{self.server.token}/"
        if not secrets.compare_digest(path[: len(prefix)].encode(), prefix.encode()):
            return 403, _TEXT, b"Open the whole address that `angioray view` printed."
        try:
            return 200, *_route(self.server.catalog, path[len(prefix) :] or "index.html", query)
        except AngiorayError as error:
            return 500, _TEXT, redact(str(error)).encode()
        except (LookupError, ValueError):
            return 404, _TEXT, b"The viewer has no such page."


def _route(catalog: Catalog, path: str, query: str) -> tuple[str, bytes]:
    if path in _STATIC:
        return _STATIC[path], (files(__package__) / "static" / path).read_bytes()
    numbers = {name: float(value) for name, value in parse_qsl(query)}
    if not all(abs(value) < 1e12 for value in numbers.values()) or numbers.get("step", 1) <= 0:
        raise ValueError(query)
    match [int(part) if part.isdecimal() else part for part in path.split("/")]:
        case ["images"]:
            return _json(catalog.listing())
        case ["images", int(index)]:
            return _json(catalog.details(index))
        case ["images", int(index), "tiles", int(halvings), int(column), int(row)]:
            return "image/jpeg", catalog.tile(index, halvings, column, row)
        case ["images", int(index), "view"]:
            left, top, right, bottom = (numbers[key] for key in ("left", "top", "right", "bottom"))
            if left < right and top < bottom:
                bounds = left, top, right, bottom
                return _json(in_view(catalog.layers(index), bounds, numbers["step"]))
        case ["images", int(index), "at"]:
            x, y, step = (numbers[key] for key in ("x", "y", "step"))
            return _json(object_at(catalog.layers(index), x, y, step))
    raise LookupError(path)


def _json(value: Any) -> tuple[str, bytes]:
    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    except ValueError:  # JSON has no NaN.
        text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))
    return "application/json", text.encode()
