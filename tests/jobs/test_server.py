"""How `job` reaches its server, and what it makes of one that misbehaves. The server here is a mock."""

import base64
import json
import random
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest
import trustme

from hip_exporter.cli.main import main
from hip_exporter.jobs.history import any_of

NOW = 1_800_000_000


def sound_job(form, gpus=2):
    """A job that held its GPUs for the last hour, and of which nothing else is stored."""
    query = form["query"]
    if query == "vector(time())":
        return [{"metric": {}, "value": [NOW, str(NOW)]}]
    if "start" not in form:
        is_known = "hip_gpu_info" in query
        return [
            {"metric": {"instance": "a", "gpu": str(gpu)}, "value": [NOW, "1"]}
            for gpu in range(gpus * is_known)
        ]
    times = range(int(form["start"]), int(form["end"]) + 1, int(form["step"]))
    values = [[when, "1"] for when in times if NOW - 3600 < when <= NOW]
    is_stored = "slurm_job_info" in query or "(up{" in query
    return [
        {"metric": {"instance": "a", "gpu": str(gpu)}, "values": values} for gpu in range(gpus * is_stored)
    ]


def success(result, **more):
    return 200, json.dumps({"status": "success", "data": {"result": result}, **more})


class Mock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.answer = [], lambda form: success(sound_job(form))
        self.address = f"127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        pass


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.requests.append((self.path, self.headers))
        status, body = self.server.answer({name: value for name, (value,) in form.items()})
        self.send_response(status)
        if status == 307:
            self.send_header("Location", f"http://{self.server.address}/login")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def ask(server, capsys):
    def ask(*flags, job="7"):
        code = main(["job", job, f"--prometheus=http://{server.address}", *flags])
        said = capsys.readouterr()
        assert "Traceback" not in said.err
        return code, said.out + said.err

    return ask


def test_a_larger_job_takes_no_more_queries(server, ask):
    assert ask()[0] == 0
    few, server.requests = len(server.requests), []
    server.answer = lambda form: success(sound_job(form, gpus=500))
    assert "500 GPUs, running since" in ask()[1]
    assert len(server.requests) == few


def test_a_matcher_takes_just_its_names_and_stays_short():
    dice = random.Random(0)
    for _ in range(200):
        names = sorted({"".join(dice.choices('ab.|("\\', k=dice.randint(0, 4))) for _ in range(30)})
        chosen = sorted(dice.sample(names, dice.randint(1, 12)))
        pattern = json.loads(any_of("a", chosen).removeprefix("a=~"))
        assert [name for name in names if re.fullmatch(pattern, name)] == chosen
    assert len(any_of("instance", (f"gpu-{number:04}.cluster.example:10942" for number in range(512)))) < 2000


@pytest.mark.parametrize("word", [{"warnings": ["store eu-2 timed out"]}, {"isPartial": True}])
def test_a_partial_reply_is_no_all_clear(server, ask, word):
    server.answer = lambda form: success(sound_job(form), **(word if "finding" in form["query"] else {}))
    code, text = ask()
    assert (code, "Cannot tell." in text, "reply was partial" in text) == (2, True, True), text


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (401, "Unauthorized", "--token-file"),
        (404, "", "/api/v1/query"),
        (307, "", "redirects to"),
        (422, '{"status": "error", "error": "too many samples"}', "422: too many samples"),
        (503, "busy\x1b[2J\nNo suspect.", "503: busy [2J No suspect."),
        (200, '{"status": "error", "error": "timeout"}', "refused a query: timeout"),
        (200, "<html>Sign in</html>", "does not answer as Prometheus does"),
        (
            200,
            '{"status": "success", "data": {"result": [{"metric": {}, "val',
            "does not answer as Prometheus",
        ),
        (
            200,
            '{"status": "success", "data": {"result": [{"metric": {}, "values": [[1]]}]}}',
            "does not answer",
        ),
    ],
)
def test_one_failed_query_fails_the_command(server, ask, status, body, said):
    server.answer = lambda form: (status, body) if "finding" in form["query"] else success(sound_job(form))
    code, text = ask()
    assert (code, said in text, text.count("\n")) == (2, True, 1), text
    assert {path for path, _ in server.requests} == {"/api/v1/query", "/api/v1/query_range"}


def test_a_server_that_is_silent_is_given_up(server, ask):
    done = threading.Event()
    server.answer = lambda _: done.wait(30) and success([])
    code, text = ask("--timeout=1s")
    done.set()
    assert (code, "timed out" in text) == (2, True), text


def test_credentials_and_headers_go_with_every_query_and_into_no_message(server, ask, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    basic = f"Basic {base64.b64encode(b'ann:s3cret').decode()}"
    for flags, expected in {
        (f"--token-file={tmp_path}/secret",): "Bearer s3cret",
        ("--user=ann", f"--password-file={tmp_path}/secret"): basic,
        (f"--prometheus=ann:s3cret@{server.address}/prometheus/",): basic,
    }.items():
        server.requests, server.answer = [], lambda form: success(sound_job(form, gpus=0))
        assert "s3cret" not in ask(*flags, "--header=X-Scope-OrgID: gpus")[1]
        assert {(sent["Authorization"], sent["X-Scope-OrgID"]) for _, sent in server.requests} == {
            (expected, "gpus")
        }
    assert server.requests[0][0] == "/prometheus/api/v1/query"


def test_tls_checks_the_server_and_can_prove_the_client(ask, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client")
    with Mock() as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        url, trust = f"--prometheus=https://{secure.address}", f"--ca-file={tmp_path}/ca"
        assert "--ca-file" in ask(url)[1]
        assert ask(url, trust)[0] == 2
        assert ask(url, trust, f"--cert-file={tmp_path}/client")[0] == 0
        secure.shutdown()


@pytest.mark.parametrize(
    ("job", "flag", "said"),
    [
        ('7"} or up{a="', "--json", "neither a Slurm job's ID"),
        ("team/", "--json", "neither a Slurm job's ID"),
        ("7", "--prometheus=ftp://127.0.0.1:1", "give a URL"),
        ("7", "--prometheus=http://127.0.0.1:port", "give a URL"),
        ("7", "--since=0", "--since: '0' is out of range"),
        ("7", "--until=yesterday", "is no time"),
        ("7", "--until=25:00", "is no time"),
        ("7", "--until=0001-01-01", "--until"),
        ("7", "--label=a b=c", "NAME=VALUE"),
        ("7", "--header=A: b\r\nC: d", "NAME: VALUE"),
        ("7", "--token-file=/no/such/file", "cannot read"),
        ("7", "--password-file=/no/such/file", "needs --user"),
        ("7", "--ca-file=/no/such/file", "cannot use /no/such/file"),
    ],
)
def test_bad_input_is_refused_before_any_query(server, ask, job, flag, said):
    code, text = ask(flag, job=job)
    assert (code, said in text, server.requests) == (2, True, []), text
