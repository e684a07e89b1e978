"""A loopback proxy that records each request to an S3 server, and spoils those that a test chooses."""

import math
import re
import socket
import ssl
import struct
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from support.servers import serving


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict
    body: bytes
    hang_up: bool = False


# A fault takes a function that asks the real server, and gives an Answer, or None to reset the connection.


def answering(status, text):
    return lambda _: Answer(status, {"content-length": len(text.encode())}, text.encode())


def refusal(status, code, message=""):
    return answering(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>" if code else "")


def after(event):
    """No fault of the server's: `event` is called, and the request goes through."""

    def fault(forward):
        event()
        return forward()

    return fault


def reset(_):
    return None


def truncated(forward):
    answer = forward()
    return replace(answer, body=answer.body[: len(answer.body) * 2 // 3], hang_up=True)


def truncated_without_length(forward):
    answer = truncated(forward)
    del answer.headers["content-length"]
    return answer


def edited(pattern, replacement):
    def fault(forward):
        answer = forward()
        body = re.sub(pattern, replacement, answer.body, flags=re.DOTALL)
        return Answer(answer.status, answer.headers | {"content-length": len(body)}, body)

    return fault


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        line, headers = f"{self.command} {unquote(self.path)}", {k.lower(): v for k, v in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        headers.pop("expect", None)
        self.server.requests.append((line, headers))

        def forward(without=()):
            with closing(HTTPConnection(self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, {k: v for k, v in headers.items() if k not in without})
                reply = upstream.getresponse()
                kept = {k.lower(): v for k, v in reply.getheaders() if k.lower() != "connection"}
                return Answer(reply.status, kept, reply.read())

        answer = self.server.fault_for(line)(forward)
        self.close_connection = answer is None or answer.hang_up
        if answer is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def handle(self):
        try:
            if isinstance(self.connection, ssl.SSLSocket):
                self.connection.do_handshake()
        except OSError as error:
            self.server.failed_handshakes.append(error)
            return
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def reset(self):
        self.requests, self.failed_handshakes, self._rules = [], [], []

    def spoil(self, pattern, fault, times=math.inf):
        """Apply a fault to the requests whose "METHOD /path?query" has the pattern."""
        self._rules.append([pattern, fault, times])

    def fault_for(self, line):
        for rule in self._rules:
            if rule[2] > 0 and re.search(rule[0], line):
                rule[2] -= 1
                return rule[1]
        return lambda forward: forward()

    def access_keys(self):
        """The ids of the keys that signed the requests."""
        return {re.search(r"Credential=([^/]+)", headers["authorization"])[1] for _, headers in self.requests}

    def seen(self, pattern):
        """The headers of each request that has the pattern."""
        return [headers for line, headers in self.requests if re.search(pattern, line)]


@contextmanager
def faulty_proxy(upstream, certificate=None):
    """With `certificate`, a PEM file that has its key too, it speaks HTTPS."""
    proxy = _Proxy(("127.0.0.1", 0), _Handler)
    proxy.upstream = upstream.removeprefix("http://")
    proxy.reset()
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
    with serving(proxy) as url:
        proxy.url = url.replace("http:", "https:") if certificate else url
        yield proxy
