"""Namespaces for servers that need root: their own loopback, mounts and processes, all gone at the end."""

import ctypes
import os
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rigs import tools
from rigs.daemon import Metrics, eventually

_CLONE_NEWNET = 0x40000000
_INIT = """
ip link set lo up
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
echo ready
read -r
"""


def children(pid):
    found = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True)
    return [int(child) for child in found.stdout.split()]


def run(command, check=True, timeout=280, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


class Sandbox:
    """`with Sandbox(folder) as sandbox`. It also ends if the test process is killed."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            tools.missing("root")
        tools.require_program("ip")
        self.folder = Path(folder)
        self.env = dict(os.environ)
        self._servers = []

    def __enter__(self):
        self._unshare = subprocess.Popen(
            ["unshare", "--net", "--mount-proc", "--uts", "--ipc", "--pid", "--fork", "bash", "-ec", _INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._unshare.stdout.readline() == b"ready\n"
        (self._init,) = children(self._unshare.pid)
        self.enter = ["nsenter", f"--target={self._init}", "--net", "--mount", "--uts", "--ipc", "--pid"]
        return self

    def __exit__(self, *_):
        self._unshare.communicate(timeout=60)
        for server in self._servers:
            server.wait(60)

    def run(self, *command, **options):
        return run([*self.enter, *command], env=self.env, **options)

    def start(self, name, *command):
        """Start a server, with its output in `log(name)`."""
        with (self.folder / f"{name}.log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._servers.append(subprocess.Popen([*self.enter, *map(str, command)], env=self.env, **streams))
        return self._servers[-1]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")[-6000:]

    def get(self, url, headers=None, tls=None):
        """Give the status and text, or None and the error where nothing answers."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._get, urllib.request.Request(url, headers=headers or {}), tls).result()

    def _get(self, request, tls):
        with open(f"/proc/{self._init}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), _CLONE_NEWNET) == 0
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        try:
            with urllib.request.build_opener(*handlers).open(request, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError as error:
            return None, str(error)

    def wait_for_metrics(self, condition, log, port=10942, host="127.0.0.1", timeout=90):
        """Give the first scrape of which `condition` holds. `log()` explains a failure."""

        def scrape():
            status, text = self.get(f"http://{host}:{port}/metrics")
            return status == 200 and condition(metrics := Metrics(text)) and metrics

        try:
            return eventually(scrape, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{log()}") from None
