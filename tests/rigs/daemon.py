"""The real daemon as a process, on loopback, with folders of its own."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

COMMAND = (sys.executable, "-m", "hip_exporter")


def eventually(condition, timeout=30.0):
    """Give the first true value of `condition()`. The limit is for a busy machine, and times nothing."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.05)
    return value


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def children_of(parent, worker=""):
    """`worker` is "sampler" or "probe", or empty for every child."""
    found, command_part = [], worker and f"workers.{worker}"
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            if parent_of(pid) == parent and command_part in Path(f"/proc/{pid}/cmdline").read_text():
                found.append(pid)
    return found


def _samples_in(text):
    return [one for family in text_string_to_metric_families(text) for one in family.samples]


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text

    @functools.cached_property
    def samples(self):
        return _samples_in(self.text)

    def select(self, name, **labels):
        """Parses only this name's lines, since a test that waits scrapes 20 times a second."""
        lines = [line for line in self.text.split("\n") if line.startswith((f"{name}{{", f"{name} "))]
        return [one for one in _samples_in("\n".join(lines)) if labels.items() <= one.labels.items()]

    def value(self, name, **labels):
        """The one matching series' value, or None if there is none."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, name, **labels):
        return {one.labels.get(label): one.value for one in self.select(name, **labels)}

    def verdict(self, gpu):
        states = self.by("state", "hip_gpu_health_status", gpu=gpu)
        return next((state for state, value in states.items() if value), None)

    def findings(self, gpu):
        return set(self.by("rule", "hip_gpu_health_finding", gpu=gpu))


class Daemon:
    """`with Daemon(folder, "--path.sysfs", tree) as daemon`. Later flags win over the ones set here.

    With no `--path.sysfs` it sees an empty bus, and so the cpu device. A second Daemon on the same folder
    finds the first one's state.
    """

    def __init__(self, folder, *flags, env=None, command=COMMAND, **popen_options):
        self.folder = Path(folder)
        (self.folder / "empty-sys").mkdir(parents=True, exist_ok=True)
        self.kernel_log = self.folder / "kmsg"
        self.kernel_log.touch()
        self.log_path = self.folder / "daemon.log"
        self.flags = [
            "--web.listen-address=127.0.0.1:0",
            f"--path.sysfs={self.folder / 'empty-sys'}",
            f"--path.state={self.folder / 'state'}",
            f"--path.kernel-log={self.kernel_log}",
            *map(str, flags),
        ]
        self.command = tuple(map(str, command))
        self.env = {**os.environ, **(env or {})}
        self._popen_options = popen_options

    def __enter__(self):
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*self.command, *self.flags], stderr=log, env=self.env, **self._popen_options
            )
        try:
            self.address = eventually(self._listening_address)
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://{self.address}"
        return self

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log_path.read_text(), self.log_path.read_text()

    def _listening_address(self):
        assert self.process.poll() is None, self.log_path.read_text()
        return next((line["address"] for line in self.logs("listening")), None)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()

    def logs(self, event=None):
        lines = re.findall(r"^\{.*\}$", self.log_path.read_text(), re.MULTILINE)
        return [line for line in map(json.loads, lines) if event in (None, line["event"])]

    def get(self, path, headers=None, timeout=10):
        """Give the status, headers and body."""
        request = urllib.request.Request(self.url + path, headers=headers or {})
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request, None, timeout
            )
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.headers, response.read()

    def scrape(self):
        status, _, body = self.get("/metrics")
        assert status == 200
        return Metrics(body.decode())

    def wait_for(self, condition, timeout=30.0):
        """Give the first scrape of which `condition` holds."""
        try:
            return eventually(lambda: condition(metrics := self.scrape()) and metrics, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log_path.read_text()[-4000:]}") from None

    def run(self, *arguments, timeout=120):
        """Run another command, such as `status` or `check`, with this daemon's paths."""
        paths = [flag for flag in self.flags if flag.startswith("--path.") and "=" in flag]
        paths += [
            f"{flag}={value}"
            for flag, value in zip(self.flags, self.flags[1:], strict=False)
            if flag.startswith("--path.") and "=" not in flag
        ]
        command = [*self.command, *map(str, arguments), *paths]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=timeout)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def children(self, worker=""):
        return children_of(self.process.pid, worker)
