"""An HTTP proxy on loopback that delays requests, injects faults and counts what passes."""

import http.client
import threading
import time
from collections import deque
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self


class Proxy(ThreadingHTTPServer):
    """Each of `faults` meets one request.

    A fault is a status, "reset", "cut" (half a body), "lost" (done, but not answered) or None.
    """

    request_queue_size = 128

    def __init__(self, port: int, delay_s: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.delay_s = port, delay_s
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults: deque[int | str | None] = deque()
        self.passed: list[tuple[str, int]] = []
        """The path and the bytes of each answer."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay_s)
        fault = None
        with suppress(IndexError):
            fault = self.server.faults.popleft()
        self.close_connection = fault is not None
        if isinstance(fault, int):
            self.send_error(fault)
        if fault not in (None, "cut", "lost"):
            return
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body or None, dict(self.headers))
            answer = upstream.getresponse()
            data = answer.read()
        if fault == "lost":
            return
        self.server.passed.append((self.path, len(data)))
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() == "transfer-encoding":
                name, value = "Content-Length", str(len(data))
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if fault else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments: object) -> None:
        pass
