"""A loopback server whose readers share one throttle, and a payload that streams from it."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENT_BYTES, EVENTS_PER_SECOND = 20_000, 10
FED_EFFICIENCY = 0.1  # so that two cores can run many

_PAYLOAD = f"""#!/usr/bin/env python3
# Reads and works on events, then prints where it ran and for how long it waited.
import http.client, os, sys, time
port, seconds, efficiency = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
is_thin = "IS_GLIDEIN" in open(os.environ["_CONDOR_MACHINE_AD"]).read()
server = http.client.HTTPConnection("127.0.0.1", port)
start = due = time.monotonic()
cpu = time.process_time()
for _ in range(round(seconds * {EVENTS_PER_SECOND})):
    server.request("GET", "/thin" if is_thin else "/fast")
    assert len(server.getresponse().read()) == {EVENT_BYTES}
    cpu += efficiency / {EVENTS_PER_SECOND}
    while time.process_time() < cpu:
        sum(range(5000))
    # It reads a little ahead, which makes up for a short delay.
    due = max(due + 1 / {EVENTS_PER_SECOND}, time.monotonic() - 0.3)
    time.sleep(max(0, due - time.monotonic()))
print("thin" if is_thin else "fast", time.monotonic() - start - seconds)
"""


class ThinLink:
    """Pilots read through it. Static workers read from the same server with no throttle."""

    def __init__(self, jobs):
        self.feeds = jobs
        self.port = None
        self._free_at, self._lock = 0, threading.Lock()

    def reader(self, folder, seconds, name="reader", efficiency=FED_EFFICIENCY):
        """Lines of a submit file."""
        path = folder / name
        path.write_text(_PAYLOAD)
        path.chmod(0o755)
        return f"executable = {path}", f"arguments = {self.port} {seconds} {efficiency}"

    def pass_one_event(self):
        with self._lock:
            took = 1 / (self.feeds * EVENTS_PER_SECOND)
            # Its buffers make up for a short lull.
            self._free_at = done = max(self._free_at, time.monotonic() - 0.2) + took
        time.sleep(max(0, done - took - time.monotonic()))


@contextmanager
def thin_link(jobs):
    link = ThinLink(jobs)

    class Request(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", 2 * EVENT_BYTES

        def do_GET(self):
            if self.path == "/thin":
                link.pass_one_event()
            self.send_response(200)
            self.send_header("Content-Length", str(EVENT_BYTES))
            self.end_headers()
            self.wfile.write(bytes(EVENT_BYTES))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        link.port = server.server_address[1]
        server.handle_error = lambda *_: None  # jobs are killed in mid-read
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield link
        finally:
            server.shutdown()
