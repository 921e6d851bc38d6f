"""A real HTTP(S) server on loopback, whose answers a test scripts."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.certificate = getattr(self.connection, "getpeercert", lambda: None)()
        self.server.requests.append(self)
        page = self.server.pages.get(url.path)
        with suppress(OSError):  # the client may hang up
            if callable(page):
                page(self)
            else:
                self.reply(page or "", 404 if page is None else 200)

    def reply(self, body="", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(host_pem=None, client_cas=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
    server.pages, server.requests, server.closing = {}, [], threading.Event()
    server.url = f"{'https' if host_pem else 'http'}://127.0.0.1:{server.server_port}"
    if host_pem:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(host_pem)
        context.load_verify_locations(capath=client_cas)
        context.verify_mode = ssl.CERT_OPTIONAL
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()


def trickle(start):
    """A page that sends `start`, and then a byte now and again until the server closes."""

    def page(request):
        request.wfile.write(start)
        while not request.server.closing.wait(0.1):
            request.wfile.write(b"x")

    return page


@contextmanager
def storage():
    """Yields its URL, and its files by path."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self._answer(200 if self.path in files else 404, files.get(self.path, b""))

        def do_PUT(self):
            files[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self._answer(201, b"")

        def _answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", files
        finally:
            server.shutdown()
