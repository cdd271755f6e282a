"""The condition's writer, against a stand-in for an API server that misbehaves.

tests/deploy/test_node_condition.py has the real one.
"""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from hip_exporter.withdrawal import node_condition, reconciler
from hip_exporter.withdrawal.api_server import ApiServer
from hip_exporter.withdrawal.decision import Decision
from hip_exporter.withdrawal.node_condition import NodeCondition
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.staged import BRISK

KIND = "GPUUnhealthy"
FAILED = Decision({"0000:05:00.0": ("hang",)}, is_certain=True)
HEALTHY = Decision(is_certain=True)
RECOVERY_ACTION = 230


class Api(HTTPServer):
    def __init__(self, account):
        super().__init__(("127.0.0.1", 0), Handler)
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        (account / "ca.crt").write_bytes("# Főtanúsítvány\n".encode() + authority.cert_pem.bytes())
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.account, self.conditions, self.writes, self.reads, self.instead = account, [], [], 0, {}
        self.issue_token("first")

    def issue_token(self, token):
        self.token = token
        (self.account / "token").write_text(token)

    def statuses(self):
        return [one["status"] for one in self.writes]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        api, sent = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        assert self.path == "/api/v1/nodes/node-1/status"
        if self.headers["Authorization"] != f"Bearer {api.token}":
            status, body = 401, "{}"
        elif api.instead.get(self.command):
            status, body = api.instead[self.command].pop()
        else:
            if sent:
                api.conditions = json.loads(sent)["status"]["conditions"]
                api.writes += api.conditions
            api.reads += not sent
            node = {"metadata": {"resourceVersion": "7"}, "status": {"conditions": api.conditions}}
            status, body = 200, json.dumps(node)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_PATCH = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path, monkeypatch):
    with Api(tmp_path) as server:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def writer(api, monkeypatch):
    monkeypatch.setattr(reconciler, "_FIRST_RETRY_SECONDS", 0.01)
    writer = NodeCondition(KIND, ApiServer("node-1", api.account), lambda: None)
    yield writer
    writer.close()


def test_a_heartbeat_keeps_the_time_of_the_transition_and_takes_a_new_token(api, writer, monkeypatch):
    monkeypatch.setattr(node_condition, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(node_condition, "LOOK_SECONDS", 0.02)
    since = "2026-01-02T03:04:05Z"
    api.conditions = [
        {"type": KIND, "status": "True", "message": "hip-exporter: ", "lastTransitionTime": since}
    ]
    writer.offer(FAILED, is_dry_run=False)
    eventually(lambda: api.writes)
    api.issue_token("second")
    count = len(api.writes)
    eventually(lambda: len(api.writes) > count + 2)
    assert {one["lastTransitionTime"] for one in api.writes} == {since}
    assert api.writes[-1]["lastHeartbeatTime"] != since
    writer.offer(HEALTHY, is_dry_run=False)
    eventually(lambda: api.statuses()[-1] == "False")
    assert api.writes[-1]["lastTransitionTime"] != since


def test_a_condition_that_the_node_has_lost_is_set_again_and_one_that_stands_is_not(api, writer, monkeypatch):
    assert node_condition.LOOK_SECONDS < 60
    monkeypatch.setattr(node_condition, "LOOK_SECONDS", 0.01)
    writer.offer(FAILED, is_dry_run=False)
    eventually(lambda: api.reads > 5)
    assert api.statuses() == ["True"]
    api.instead["PATCH"] = [(503, "{}")] * 1000
    api.conditions = []
    eventually(lambda: not writer.is_raised)
    api.instead = {}
    eventually(lambda: writer.is_raised)
    assert api.statuses() == ["True", "True"]


@pytest.mark.parametrize(
    ("method", "answer", "said"),
    [
        ("GET", (503, "<html>"), "answered 503"),
        ("GET", (200, "[]"), "is no Node"),
        ("GET", (404, '{"message": "not found"}'), "withdraw.node_name"),
        ("PATCH", (403, '{"message": "forbidden"}'), "forbidden. The service account needs"),
        ("PATCH", (409, '{"message": "modified"}'), "409: modified"),
    ],
)
def test_an_error_is_named_and_outlasted(api, writer, method, answer, said):
    api.instead[method] = [answer] * 1000
    writer.offer(FAILED, is_dry_run=False)
    assert said in eventually(lambda: writer.error)
    assert not writer.is_raised
    api.instead = {}
    eventually(lambda: writer.is_raised and not writer.error)


def test_the_latest_decision_is_written_when_the_api_server_comes_back(api, writer):
    api.RequestHandlerClass = lambda *_: None  # it hangs up
    writer.offer(HEALTHY, is_dry_run=False)
    assert "gives no answer" in eventually(lambda: writer.error)
    writer.offer(FAILED, is_dry_run=False)
    api.RequestHandlerClass = Handler
    eventually(lambda: writer.is_raised)
    assert set(api.statuses()) == {"True"}


@pytest.mark.parametrize("decision", [FAILED, HEALTHY])
def test_a_condition_that_another_program_has_raised_is_left_alone(api, writer, decision):
    api.conditions = [{"type": KIND, "status": "True", "reason": "Xgmi", "message": "a link is down"}]
    writer.offer(decision, is_dry_run=False)
    assert "another program" in eventually(lambda: writer.error)
    assert api.writes == []


def test_a_dry_run_writes_only_to_take_back_our_own_condition(api, writer):
    writer.offer(FAILED, is_dry_run=True)
    eventually(lambda: api.reads)
    writer.offer(FAILED, is_dry_run=False)
    eventually(lambda: writer.is_raised)
    writer.offer(FAILED, is_dry_run=True)
    eventually(lambda: not writer.is_raised)
    assert [one["reason"] for one in api.writes] == ["GPUFailed", "DryRun"]


def test_the_daemon_writes_on_change_and_never_clears_for_an_unidentified_card(tmp_path, stage, api):
    nvml = FakeNvml(tmp_path, 2)
    bad = nvml.gpus[1]
    flags = "--withdraw.node-condition=true", f"--path.service-account={api.account}", "--probe.when=never"
    env = {**nvml.env, "NODE_NAME": "node-1"}
    daemon = Daemon(tmp_path, *nvml.flags, *BRISK, *flags, env=env, command=stage.command)
    with daemon:
        eventually(lambda: api.writes)
        bad.set_fields({RECOVERY_ACTION: 1})
        daemon.wait_for(lambda now: now.value("hip_gpu_withdrawn", gpu=bad.address))
        said = daemon.run("status").stdout
        assert f"{KIND} is True" in said
        assert "Pods still land here unless a controller acts" in said
        assert "Withdrawn" not in said
    assert api.statuses() == ["False", "True"]
    assert api.writes[-1]["message"] == f"hip-exporter: {bad.address} reset_required"

    stage.script(samplers="hang")
    reads = api.reads
    with daemon:
        eventually(lambda: api.reads > reads)
        assert daemon.scrape().verdict(bad.address) == "unknown"
        stage.end_hung_sampler(daemon)
        daemon.wait_for(lambda now: now.value("hip_gpu_up", gpu=bad.address) and api.reads > reads + 1)
        assert "False" not in api.statuses()[1:]
        bad.set_fields({RECOVERY_ACTION: 0})
        eventually(lambda: api.statuses()[-1] == "False")


def test_outside_a_pod_the_daemon_refuses_to_start(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    done = Daemon(tmp_path).run("serve", "--web.listen-address=127.0.0.1:0", "--withdraw.node-condition=true")
    assert done.returncode != 0
    assert "KUBERNETES_SERVICE_HOST" in done.stderr
    assert "Traceback" not in done.stderr
