import gzip
import socket
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from hip_exporter.errors import UserError
from hip_exporter.model.snapshot import Snapshot
from hip_exporter.web import listener
from hip_exporter.web.messages import RefusedError, take_request
from hip_exporter.web.server import check_port
from rigs import snapshots
from rigs.web import BODY, SCRAPE, read_until_closed, web_settings


def test_metrics_are_negotiated_by_the_accept_header(served):
    response = served.get("/metrics?collect=all", {"accept": "application/openmetrics-text"})
    assert (response.status, response.content) == (200, BODY)
    assert response.headers["Content-Type"] == "application/openmetrics-text"


@pytest.mark.parametrize("path", ["/metrics", "/"])
@pytest.mark.parametrize(
    ("accepted", "compressed"),
    [
        ("gzip", True),
        ("br, GZIP;q=0.5", True),
        ("gzip;q=0", False),
        ("gzip; q=0.000, br", False),
        ("br", False),
    ],
)
def test_gzip_is_sent_only_to_those_who_take_it(served, path, accepted, compressed):
    response = served.get(path, {"Accept-Encoding": accepted})
    assert response.headers["Content-Encoding"] == ("gzip" if compressed else None)
    content = gzip.decompress(response.content) if compressed else response.content
    assert content.startswith((b"hip_gpu_up", b"<!doctype html>"))


@pytest.mark.parametrize(
    ("snapshot", "healthy", "ready"),
    [
        (Snapshot(ready=False), 200, 503),
        (snapshots.faulty_node(), 200, 200),
        (Snapshot(ready=True, alive_until_monotonic=time.monotonic() - 1), 503, 503),
    ],
    ids=["starting", "a GPU has failed", "stalled"],
)
def test_health_follows_the_loop_and_never_a_gpu(served, snapshot, healthy, ready):
    served.snapshot = snapshot
    assert [served.get(path).status for path in ("/-/healthy", "/-/ready", "/metrics")] == [
        healthy,
        ready,
        200,
    ]


@pytest.mark.parametrize("path", ["/metrics/", "/-/reload", "/-/quit", "/favicon.ico", "/../etc/passwd"])
def test_anything_else_is_not_found(served, path):
    assert [served.get(path, method=method).status for method in ("GET", "POST")] == [404, 404]


def test_other_methods_are_not_allowed(served):
    response = served.get(method="POST", body=b"x")
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")


def test_head_has_no_body_and_the_connection_is_kept(served):
    connection = served.http()
    assert served.get(method="HEAD", over=connection).headers["Content-Length"] == str(len(BODY))
    first_socket = connection.sock
    assert [served.get(over=connection).content for _ in range(3)] == [BODY] * 3
    assert connection.sock is first_socket is not None


def test_pipelined_requests_are_all_answered(served):
    client = served.connect(SCRAPE * 5 + b"GET /-/ready HTTP/1.0\n\n")
    answers = read_until_closed(client)
    assert answers.count(BODY) == 5
    assert answers.endswith(b"Ready.\n")


def test_a_failing_route_is_logged_once_and_recovers(served):
    with capture_logs() as logs:
        served.snapshot = None
        assert [served.get(path).status for path in ("/", "/", "/metrics")] == [500, 500, 200]
        served.snapshot = Snapshot()
        assert served.get("/").status == 200
    assert [line["event"] for line in logs] == ["cannot answer", "answering works again"]


def test_a_busy_port_names_itself_and_the_cure(served, serve):
    busy = f"cannot listen on {served.server.address}: address already in use; .*--web.listen-address$"
    with pytest.raises(UserError, match=busy):
        serve(address=served.server.address)
    with pytest.raises(UserError, match=busy):
        check_port(web_settings(address=served.server.address))


def test_closing_ends_connections_and_frees_the_port_even_while_a_child_lives(served):
    connection = served.http()
    served.get(over=connection)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, close_fds=False):
        served.server.close()
        assert read_until_closed(connection.sock) == b""
        check_port(web_settings(address=served.server.address))


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_ipv6_is_served(serve):
    try:
        served = serve(address="[::1]:0")
    except UserError:
        pytest.skip("loopback has no IPv6 address")
    assert served.server.address.startswith("[::1]:")
    assert served.get().content == BODY


@pytest.mark.parametrize(("ipv6", "bound"), [(True, ("", 9, True)), (False, ("0.0.0.0", 9, False))])
def test_no_host_is_every_interface_with_or_without_ipv6(monkeypatch, ipv6, bound):
    """Tests listen on loopback alone, so this one records what would have been bound."""
    asked = []

    def create_server(address, dualstack_ipv6=False, **_):
        asked.append((*address, dualstack_ipv6))
        return socket.socket()

    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: ipv6)
    monkeypatch.setattr(socket, "create_server", create_server)
    listener.Listener(":9").close()
    assert asked == [bound]


@given(st.integers(0, len(SCRAPE)), st.binary(max_size=6))
def test_a_damaged_request_is_read_refused_or_awaited(place, damage):
    received = bytearray(SCRAPE[:place] + damage + SCRAPE[place:])
    try:
        request = take_request(received)
    except RefusedError as refusal:
        status = refusal.response.status
        assert status == 400
    else:
        assert request is None or request.path.encode("latin-1") in SCRAPE[:place] + damage + SCRAPE[place:]
