"""Stands between a worker and moto, to break its S3 calls and to watch what it deletes."""

import contextlib
import http.client
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

STALL_SECONDS = 2
# Longer than a worker waits for an answer.
HANG_SECONDS = 40
ERRORS = {
    "fail": (500, "InternalError"),
    "throttle": (503, "SlowDown"),
    "deny": (403, "AccessDenied"),
}


class Proxy(ThreadingHTTPServer):
    """`fault_for(method)` names what to do to an S3 call: one of ERRORS, stall, hang or cut."""

    request_queue_size = 256

    def __init__(self, upstream: str, fault_for: Callable[[str], str | None]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = urlsplit(upstream).netloc
        self.fault_for = fault_for
        self.faults: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.saved: set[str] = set()
        self.bodies: dict[str, str] = {}
        self.on_delete: Callable[[str], None] = lambda body: None

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A killed worker leaves broken connections, which are no news."""


class Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError("the worker died while sending")
        action = self.headers.get("X-Amz-Target", "").removeprefix("AmazonSQS.")
        self.server.calls[action or self.command] += 1
        fault = None if action else self.server.fault_for(self.command)
        if fault:
            self.server.faults[fault] += 1
        if fault in ERRORS:
            status, code = ERRORS[fault]
            error = f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
            return self.reply(status, [("Content-Length", str(len(error)))], error)
        if fault == "hang":
            time.sleep(HANG_SECONDS)
            raise ConnectionError("never answered")
        if fault == "stall":
            time.sleep(STALL_SECONDS)
        if action == "DeleteMessageBatch":
            for entry in json.loads(body)["Entries"]:
                self.server.on_delete(self.server.bodies[entry["ReceiptHandle"]])

        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            content = response.read()
        if response.status == 200:
            self.note(action, content)
        if fault == "cut":
            if content:
                self.reply(response.status, response.getheaders(), content[: len(content) // 2])
            raise ConnectionError("cut short")
        return self.reply(response.status, response.getheaders(), content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def note(self, action: str, content: bytes) -> None:
        url = urlsplit(self.path)
        if action == "ReceiveMessage":
            for message in json.loads(content).get("Messages", []):
                self.server.bodies[message["ReceiptHandle"]] = message["Body"]
        elif (self.command, "uploadId" in url.query) in [("PUT", False), ("POST", True)]:
            self.server.saved.add(unquote(url.path))

    def reply(self, status: int, headers: list[tuple[str, str]], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


@contextlib.contextmanager
def proxy(upstream: str, fault_for: Callable[[str], str | None]) -> Iterator[Proxy]:
    with Proxy(upstream, fault_for) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
