"""Stands in front of a store on loopback. It logs each request, and may delay or fail it."""

import contextlib
import http.client
import http.server
import socket
import threading
import time
import urllib.parse
from typing import NamedTuple

# What `Proxy.interfere` may give, beside None, a status, or a status and a body: hang up before the
# store has the request, after it has acted, or halfway through its answer.
DROP, LOSE_ANSWER, CUT = "drop", "lose answer", "cut"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    """By their names in lower case."""

    @property
    def is_listing(self):
        return self.method == "GET" and "prefix" in self.query and "uploads" not in self.query

    @property
    def is_copy(self):
        return "x-amz-copy-source" in self.headers or "/rewriteTo/" in self.path


class Proxy(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.delay, self.log = port, delay, []
        self.interfere = lambda request: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        pass  # A client has hung up.

    def once(self, fault, matches=lambda request: True, times=1):
        """Has the next ``times`` requests that match meet this fault."""
        left = threading.Semaphore(times)
        self.interfere = lambda r: fault if matches(r) and left.acquire(blocking=False) else None


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.store = http.client.HTTPConnection("127.0.0.1", self.server.port)

    def finish(self):
        self.store.close()
        super().finish()

    def log_message(self, *_):
        pass

    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, urllib.parse.unquote(url.path), query, headers)
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.log.append(request)
        time.sleep(self.server.delay)
        fault = self.server.interfere(request)
        if isinstance(fault, int | tuple):
            status, text = (fault, "") if isinstance(fault, int) else fault
            self.send_response(status)
            self.send_header("Content-Length", len(text))
            self.end_headers()
            self.wfile.write(text.encode() * (self.command != "HEAD"))
            return
        if fault != DROP:
            self.store.request(self.command, self.path, body or None, dict(self.headers))
            self.relay(self.store.getresponse(), fault)
        if fault:
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def relay(self, answer, fault):
        if fault == LOSE_ANSWER:
            return
        whole = answer.read() if fault or answer.length is None else None
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if not answer.getheader("Content-Length"):
            self.send_header("Content-Length", len(whole or b""))
        self.end_headers()
        if whole is not None:
            self.wfile.write(whole[: len(whole) // 2] if fault else whole)
        while part := answer.read(1 << 20):
            self.wfile.write(part)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = serve
