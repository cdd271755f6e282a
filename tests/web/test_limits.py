import contextlib
import os
import resource
import select
import socket
import threading
import time
from pathlib import Path

import pytest

from hip_exporter.web import loop
from rigs.daemon import Daemon, eventually
from rigs.tools import REPOSITORY
from rigs.web import BODY, SCRAPE, Clients, read_until_closed

PLACES = {name: count for name, (count, _) in loop.LIMITS.items()}
START = b"GET /metrics HTTP/1.1\r\n"


def still_open(clients):
    hangups = select.poll()
    for client in clients:
        hangups.register(client, select.POLLRDHUP)
    return len(clients) - len(hangups.poll(0))


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize(
    ("opening", "waiting_for"),
    [(b"", "request"), (START + b"Host: a", "request"), (b"GET /-/ready HTTP/1.1\r\n\r\n", "reuse")],
    ids=["idle", "dribbling", "kept alive"],
)
def test_500_clients_cost_no_thread_and_lock_nobody_out(served, opening, waiting_for):
    threads = threading.active_count()
    clients = [served.connect(opening) for _ in range(500)]
    assert served.get().content == BODY
    assert 0 < still_open(clients) <= PLACES[waiting_for]
    assert threading.active_count() <= threads


def test_a_crowd_from_one_host_displaces_only_its_own(served):
    prometheus = served.connect(START, source="127.0.0.2")
    for _ in range(300):
        served.connect()
    served.get()
    prometheus.sendall(b"Connection: close\r\n\r\n")
    assert read_until_closed(prometheus).endswith(BODY)


def test_idle_clients_leave_a_kept_connection_alone(served):
    prometheus = served.http()
    served.get(over=prometheus)
    for _ in range(300):
        served.connect()
    served.get()
    assert served.get(over=prometheus).content == BODY


def test_dribbling_does_not_put_off_the_deadline(serve, monkeypatch):
    monkeypatch.setitem(loop.LIMITS, "request", (8, 0.3))
    served = serve()
    idle, dribbler = served.connect(), served.connect(START)

    def dribble():
        with contextlib.suppress(OSError):
            dribbler.send(b"x")
        return still_open([idle, dribbler]) == 0

    eventually(dribble)


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (START + b"Cookie: " + b"x" * 4_000_000, 431),
        (b"GET /" + b"x" * 20_000, 431),
        (START + b"A: b\r\n" * 101 + b"\r\n", 431),
        (START + b"Content-Length: 99999999999\r\n\r\n" + b"x" * 4_000_000, 413),
        (START + b"Transfer-Encoding: chunked\r\n\r\n", 413),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n" + SCRAPE, 405),
        (START + b"Content-Length : 5\r\n\r\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\n", 400),
        (b"\x16\x03\x01", 400),
    ],
    ids=["header", "path", "header count", "body", "chunks", "post", "bad header", "http2", "tls"],
)
def test_a_request_past_a_limit_gets_one_refusal_before_it_ends(served, request_bytes, status):
    answer = read_until_closed(served.connect(request_bytes))
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert answer.count(b"HTTP/1.1") == 1
    assert served.get().status == 200


def test_a_request_at_the_limits_is_answered(served):
    head = START + b"Connection: close\r\n" + b"A: b\r\n" * 98 + b"Cookie: "
    assert read_until_closed(served.connect(head.ljust(16384 - 4, b"x") + b"\r\n\r\n")).endswith(BODY)


def test_readers_that_stop_are_bounded_and_delay_nobody(served):
    served.body = os.urandom(8 << 20)
    readers = [served.connect(SCRAPE) for _ in range(PLACES["reader"] + 8)]
    assert served.get().content == served.body
    eventually(lambda: 0 < still_open(readers) <= PLACES["reader"])


def test_clients_that_leave_early_do_no_harm(served):
    for sent in range(len(SCRAPE) + 1):
        client = served.connect(SCRAPE[:sent])
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        client.close()
    assert served.get().content == BODY


def test_with_no_descriptors_left_the_daemon_answers_and_never_spins(tmp_path):
    with (
        Daemon(tmp_path, "--probe.when=never", "--sample.interval=1h") as daemon,
        Clients(daemon.address) as clients,
    ):
        pid = daemon.process.pid
        daemon.wait_for(lambda metrics: metrics.value("hip_gpu_up"))
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (min(set(range(999)) - used), limits[1]))
        for _ in range(50):
            clients.connect()
        assert b"hip_gpu_up" in read_until_closed(clients.connect(b"GET /metrics HTTP/1.0\r\n\r\n"))

        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))  # not even the spare one is of use
        waiting = clients.connect(b"GET /metrics HTTP/1.0\r\n\r\n")
        before = cpu_seconds(pid)
        time.sleep(1)
        assert cpu_seconds(pid) - before < 0.2
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert b"hip_gpu_up" in read_until_closed(waiting)


def test_the_manual_states_the_limits():
    manual = (REPOSITORY / "docs/install.md").read_text()
    assert [limit for limit in loop.LIMITS.values() if "| {} | {:g} s |".format(*limit) not in manual] == []
