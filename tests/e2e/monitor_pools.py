"""What the tests of monitoring do to a testbed."""

import json
import sys
import time
from html.parser import HTMLParser

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from poolgate.testbed.ports import reserve_port
from poolgate.waiting import wait_for
from tests.e2e.pilot_pools import PilotPools


class MonitorPools(PilotPools):
    """The testbed's route, and an entry of local pilots."""

    def __init__(self, bed, stack):
        super().__init__(bed, stack)
        self.policy["frontend"] = yaml.safe_load((bed.root / "pilots.yaml").read_text())["frontend"]
        self.use_backend("local", cpus=4, max_pilots=1, idle_timeout="5m")
        self.monitor = self.policy["monitor"] = {"interval": "1s"}

    def status(self):
        return json.loads(self.poolgate("status", "--json").stdout)

    def check(self, status):
        return self.poolgate("status", "--check", status=status).stdout

    def wait_for_check(self, status):
        def check():
            done = self.bed.run("poolgate", "status", "--check")
            return done.returncode == status and done.stdout

        self.save_policy()
        return wait_for(f"--check to give {status}", check)

    def start_server(self, *flags, before=None, **options):
        """`before` is a shell command to run first, with the mounts that the server will have."""
        self.save_policy()
        address = f"127.0.0.1:{reserve_port()}"
        command = (sys.executable, "-m", "poolgate", "serve", "--listen", address, *flags)
        shell = ("sh", "-c", f'{before} && exec "$@"', "sh") if before else ()
        self.server = self.start(*shell, *command, **options)
        wait_for("the server", lambda: "Serving" in self.server.log.read_text())
        self.url = f"http://{address}"

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=60, **options)

    def fresh_metrics(self):
        """From a look that began after this call."""
        now, stamp = time.time(), ("collected_timestamp_seconds",)
        return wait_for("a later look", lambda: (found := self.metrics())[stamp] > now and found)

    def metrics(self):
        """By name and then the labels' values, in the order of their names."""
        return {
            (s.name.removeprefix("poolgate_"), *(v for _, v in sorted(s.labels.items()))): s.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for s in family.samples
        }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.tables = [], "", {}
        self._rows = self._cell = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag == "table":
            self._rows = self.tables[dict(attrs)["data-title"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag == "td":
            self._cell = ""

    def handle_endtag(self, tag):
        if tag == "td":
            self._rows[-1].append(self._cell)
            self._cell = None

    def handle_data(self, data):
        self.text += data
        if self._cell is not None:
            self._cell += data
