"""The real daemon, with its real metrics and signals."""

import html
import signal

import pytest

from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.kubelet import Kubelet
from rigs.prometheus import Prometheus, scraping
from rigs.web import Clients, basic, password_hash

NAME = "<b>\"a\\b\" & 'c'</b>\nhip_gpu_up 7"


def test_markup_quotes_and_line_breaks_stay_text(tmp_path):
    nvml = FakeNvml(tmp_path / "nvml", gpus=1)
    nvml.gpus[0].set(Name=NAME)
    with Kubelet() as kubelet:
        kubelet.allocate("team", NAME, "main", "nvidia.com/gpu", nvml.gpus[0].uuid)
        with Daemon(tmp_path, *nvml.flags, kubelet.flag, "--probe.when=never", env=nvml.env) as daemon:
            metrics = daemon.wait_for(lambda metrics: metrics.select("hip_gpu_pod_info"))
            page = daemon.get("/")[2].decode()
    assert metrics.by("pod", "hip_gpu_pod_info") == metrics.by("model", "hip_gpu_info") == {NAME: 1}
    assert metrics.value("hip_gpu_up") == 1
    assert page.count(html.escape(NAME)) == 2
    assert NAME not in page


def test_a_storm_of_reloads_breaks_no_scrape(tmp_path, certificates):
    file = certificates.config(mutual=True, users={"prometheus": password_hash("secret")})
    context, login = certificates.client("prometheus"), basic("prometheus", "secret")
    with (
        Daemon(tmp_path, f"--web.config.file={file}", "--probe.when=never") as daemon,
        Clients(daemon.address) as clients,
    ):
        kept = clients.http(context)
        for _ in range(40):
            daemon.process.send_signal(signal.SIGHUP)
            assert clients.get(headers=login, over=kept).status == 200
            assert clients.get(headers=basic("prometheus", "guess"), tls=context).status == 401
        eventually(lambda: daemon.logs("reloaded") and daemon.get("/-/ready")[0] == 200)


@pytest.mark.tools
@pytest.mark.parametrize("major", [2, 3])
def test_prometheus_scrapes_with_a_certificate_and_a_password(tmp_path, certificates, major):
    file = certificates.config(
        mutual=True, users={"prometheus": password_hash("secret")}, client_allowed_sans=["prometheus"]
    )
    certificates.issue("client", "prometheus")
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    with Daemon(tmp_path, f"--web.config.file={file}", "--probe.when=never") as daemon:
        config = scraping(
            daemon.address,
            scheme="https",
            tls_config={key: str(tmp_path / name) for key, name in files.items()},
            basic_auth={"username": "prometheus", "password": "secret"},
        )
        with Prometheus(tmp_path / "prometheus", config, major=major) as prometheus:
            assert eventually(lambda: prometheus.query('hip_gpu_up{gpu="cpu"} == 1'), 90)


def test_a_bad_edit_of_the_web_config_is_shown_until_it_is_mended(tmp_path):
    file = tmp_path / "web.yml"
    file.write_text("")
    with Daemon(tmp_path, f"--web.config.file={file}", "--probe.when=never") as daemon:
        for content, is_valid in (("basic_auth_user: {}", False), ("# mended", True)):
            file.write_text(content)
            assert daemon.scrape().value("hip_exporter_config_last_reload_successful") == is_valid
            assert (b"web config file was refused" in daemon.get("/")[2]) != is_valid
