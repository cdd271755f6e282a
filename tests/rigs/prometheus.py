"""The real Prometheus, Alertmanager, node_exporter and promtool. Every server listens on loopback."""

import json
import re
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from rigs import tools
from rigs.daemon import eventually

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name, major=2):
    """Debian's `prometheus` or `promtool`. Version 3 comes from a moving suite, so it may be absent."""
    if major == 2:
        return tools.require_program(name)
    path = tools.RIGS / "prometheus-3/usr/bin" / name
    if not path.exists():
        pytest.skip("Prometheus 3 could not be fetched")
    return str(path)


def promtool(*arguments, major=2, timeout=240, **run_options):
    """Give its output. It must succeed."""
    command = [program("promtool", major), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **run_options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def check_metrics(text):
    """Assert that `promtool check metrics` has nothing to say of an exposition."""
    complaints = promtool("check", "metrics", input=text)
    assert not complaints, complaints


class Server:
    """`with Server(...) as server`: a Go server on a port that the kernel chose, and ready."""

    ready_path = "/-/ready"

    def __init__(self, folder, *command):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_path = self.folder / "server.log"
        self.command = [*map(str, command), "--web.listen-address=127.0.0.1:0"]

    def __enter__(self):
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(self.command, stderr=log, cwd=self.folder)
        try:
            self.address = eventually(self._listening_address, 120)
            self.url = f"http://{self.address}"
            eventually(lambda: self.get(self.ready_path)[0] == 200, 120)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listening_address(self):
        log = self.log_path.read_text()
        assert self.process.poll() is None, log
        found = re.search(r'"Listening on".* address=(\S+)', log)
        return found and found[1]

    def get(self, path, form=None):
        """Give the status and body. With a form, it is a POST."""
        data = form and urllib.parse.urlencode(form).encode()
        try:
            response = DIRECT.open(self.url + path, data, 120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read()


class Prometheus(Server):
    """Runs `config`, which is prometheus.yml as a dict: see `scraping`."""

    def __init__(self, folder, config, *flags, major=2):
        super().__init__(folder, program("prometheus", major), "--config.file=prometheus.yml", *flags)
        self.command.append("--storage.tsdb.path=data")
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def api(self, path, **form):
        status, body = self.get(f"/api/v1/{path}", form or None)
        assert status == 200, f"{form}: {body.decode()}"
        return json.loads(body)["data"]

    def query(self, expression):
        """Give the (labels, value) pairs of an instant query."""
        result = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]


def scraping(*addresses, interval="1s", **job_options):
    """A prometheus.yml that scrapes these exporters."""
    job = {"job_name": "hip-exporter", "static_configs": [{"targets": list(addresses)}], **job_options}
    return {"global": {"scrape_interval": interval, "evaluation_interval": interval}, "scrape_configs": [job]}


class VictoriaMetrics(Server):
    """Scrapes as `config` says, which is prometheus.yml as a dict."""

    ready_path = "/health"

    def __init__(self, folder, config):
        super().__init__(folder, tools.require_program("victoria-metrics"), "-promscrape.config=scrape.yml")
        (self.folder / "scrape.yml").write_text(yaml.safe_dump({"scrape_configs": config["scrape_configs"]}))
        # It does not say which port the kernel chose.
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.command[-1:] = "-storageDataPath=data", f"-httpListenAddr=127.0.0.1:{self._port}"

    def _listening_address(self):
        assert self.process.poll() is None, self.log_path.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self._port)) and f"127.0.0.1:{self._port}"


class Alertmanager(Server):
    """Runs `config`, which is alertmanager.yml as a dict, with no cluster port."""

    def __init__(self, folder, config):
        flags = "--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="
        super().__init__(folder, tools.require_program("prometheus-alertmanager"), *flags)
        (self.folder / "alertmanager.yml").write_text(yaml.safe_dump(config))


class NodeExporter(Server):
    """node_exporter's drm and hwmon collectors alone, on a fixture tree."""

    ready_path = "/metrics"

    def __init__(self, folder, sysfs):
        collectors = "--collector.disable-defaults", "--collector.drm", "--collector.hwmon"
        binary = tools.require_program("prometheus-node-exporter")
        super().__init__(folder, binary, f"--path.sysfs={sysfs}", *collectors)
