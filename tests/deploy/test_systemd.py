"""The unit under a real systemd, installed by the recipe in its page."""

import re
import sysconfig

import pytest
import yaml

from rigs import guest_gpus, manual, rocm, systemd, tools
from rigs.daemon import eventually
from rigs.kfd import cards
from rigs.sandbox import run

pytestmark = pytest.mark.tools

UNIT = tools.REPOSITORY / "deploy/systemd/hip-exporter.service"
CONFIG = "/etc/hip-exporter/config.yaml"
CAP_SYSLOG = 1 << 34
# An empty bus gives the cpu device, whatever this machine holds.
NO_GPU = {"path": {"sysfs": "/var/local"}}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with guest_gpus.emulated(tmp_path_factory.mktemp("emulated"), [cards.GFX942]) as machine:
        yield machine


@pytest.fixture(scope="module")
def host(tmp_path_factory, machine):
    binds = f"--bind={machine.folder}:{guest_gpus.MOUNT}", f"--bind-ro={rocm.HIP_6_3.libraries}:/opt/rocm/lib"
    with systemd.boot(tmp_path_factory.mktemp("systemd"), *binds) as host:
        lines = (manual.block("install.md", words) for words in ("venv /opt", "sysusers"))
        host.shell("cd /clone\n" + "".join(lines))
        assert host.show("ActiveState") == "active"
        host.wait_for(lambda metrics: metrics.select("hip_exporter_build_info"))
        yield host


def restart(host, settings, drop_in=""):
    host.shell("systemctl stop hip-exporter; systemctl clean --what=state hip-exporter")
    host.path(CONFIG).write_text(yaml.safe_dump(settings))
    folder = host.path("/etc/systemd/system/hip-exporter.service.d")
    folder.mkdir(exist_ok=True)
    (folder / "test.conf").write_text(f"[Service]\n{drop_in}\n")
    host.shell("systemctl daemon-reload; systemctl start hip-exporter")


def wait_for_a_pass(host, gpu):
    metrics = host.wait_for(lambda metrics: metrics.select("hip_check_success", gpu=gpu))
    checks = metrics.by("check", "hip_check_success", gpu=gpu)
    assert {"launch", "integer", "copy", "memory"} <= checks.keys(), host.journal()
    assert set(checks.values()) == {1}, host.journal()


def test_passes_a_probe_unprivileged_and_answers_root_alone(host):
    restart(host, {**NO_GPU, "probe": {"when": "always"}})
    wait_for_a_pass(host, "cpu")

    pid = host.show("MainPID")
    assert host.shell(f"ps -o user:20= -p {pid}").stdout.strip() == "hip-exporter"
    assert {"render", "video"} <= set(host.shell(f"ps -o supgrp:99= -p {pid}").stdout.strip().split(","))
    status = dict(line.split(":\t") for line in host.path(f"/proc/{pid}/status").read_text().splitlines())
    assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (CAP_SYSLOG, "1", "2")
    assert host.show("LimitCORE") == "0"

    assert "cpu" in host.shell("hip-exporter status").stdout
    assert host.shell("runuser -u nobody -- hip-exporter status", check=False).returncode == 2


def test_the_real_hip_runtime_passes_a_probe_in_the_sandbox(host, machine):
    settings = {"path": {"sysfs": f"{guest_gpus.MOUNT}/sys"}, "probe": {"when": "always", "timeout": "2m"}}
    variables = " ".join(f"{name}={value}" for name, value in guest_gpus.ENV.items())
    restart(host, settings, f"Environment={variables}\nReadWritePaths={guest_gpus.MOUNT}")
    wait_for_a_pass(host, machine.addresses[0])
    assert machine.launches()


def test_the_sandbox_leaves_devices_and_other_users_processes_in_sight(host):
    restart(host, NO_GPU, "ExecStartPost=/bin/grep -q init.scope /proc/1/cgroup")
    # nspawn enforces no device list, so ask whether an option has implied one.
    assert (host.show("DevicePolicy"), host.show("DeviceAllow")) == ("auto", "")
    assert (host.show("PrivateDevices"), host.show("ProtectClock")) == ("no", "no")


def test_reloads_in_place_and_refuses_a_bad_file(host):
    restart(host, {**NO_GPU, "gpus": {"expected": 3}})
    pid = host.show("MainPID")
    host.path(CONFIG).write_text(yaml.safe_dump({**NO_GPU, "gpus": {"expected": 5}}))
    host.shell("systemctl reload hip-exporter")
    host.wait_for(lambda metrics: metrics.value("hip_gpus_expected") == 5)

    host.path(CONFIG).write_text("gpus: {expectd: 7}")
    assert host.shell("systemctl reload hip-exporter", check=False).returncode != 0
    eventually(lambda: "expectd" in host.journal())
    host.wait_for(lambda metrics: metrics.value("hip_gpus_expected") == 5)
    assert (host.show("MainPID"), host.show("ActiveState")) == (pid, "active")


def test_the_watchdog_restarts_a_stalled_daemon_and_spares_a_sound_one(host):
    restart(host, {**NO_GPU, "probe": {"when": "never"}}, "WatchdogSec=6s\nRestartSec=0")
    pid, started_us = host.show("MainPID"), int(host.show("ActiveEnterTimestampMonotonic"))
    eventually(lambda: int(host.show("WatchdogTimestampMonotonic")) > started_us + 7_000_000)
    assert host.show("MainPID") == pid

    host.shell(f"kill -STOP {pid}")
    eventually(lambda: host.show("MainPID") not in (pid, "0") and host.show("ActiveState") == "active", 90)
    assert "Watchdog timeout" in host.journal()
    host.wait_for(lambda metrics: metrics.value("hip_gpu_up", gpu="cpu") == 1)


def test_slurms_recipe_works_beside_the_unit(host):
    host.shell("cd /clone\n" + manual.blocks("slurm.md")[0])
    restart(host, {**NO_GPU, "attribution": {"slurm_job_directory": "/run/hip-exporter-jobs"}})
    host.wait_for(lambda metrics: metrics.value("hip_exporter_attribution_up", source="slurm") == 1)
    host.wait_for(lambda metrics: metrics.verdict("cpu") == "ok")
    # Slurm gives it no environment, and it is silent only when `status` has answered.
    assert host.shell("env -i /opt/hip-exporter/slurm/health-check").stderr == ""


def test_finds_its_folders_though_systemd_239_names_none():
    """A newer systemd sets these variables itself, so a boot would not show their absence."""
    lines = " ".join(re.findall(r"(?m)^Environment=(.*)", UNIT.read_text())).split()
    folders = {"STATE": "%S", "CACHE": "%C", "RUNTIME": "%t"}
    assert {f"{name}_DIRECTORY={under}/hip-exporter" for name, under in folders.items()} <= set(lines)


def test_stops_cleanly(host):
    restart(host, NO_GPU)
    host.wait_for(lambda metrics: metrics.value("hip_gpu_up", gpu="cpu") == 1)
    host.shell("systemctl stop hip-exporter")
    assert (host.show("Result"), host.show("ExecMainStatus")) == ("success", "0")
    assert host.shell("pgrep --uid hip-exporter", check=False).stdout == ""


def test_verifies(host):
    restart(host, NO_GPU)
    verdict = host.shell("systemd-analyze verify --recursive-errors=no hip-exporter.service")
    assert verdict.stdout + verdict.stderr == ""


def test_exposure_is_at_most_2_7():
    """0.3 of that is for adjtimex, which only reads the clock in a unit that lacks CAP_SYS_TIME."""
    run([tools.require_program("systemd-analyze"), "security", "--offline=true", "--threshold=27", UNIT])


def test_systemd_247_knows_every_line_but_one(tmp_path):
    old = tools.RIGS / "systemd-247"
    if not (old / ".specs").exists():
        pytest.skip("systemd 247 was not fetched by `make rigs`")
    multiarch = sysconfig.get_config_var("MULTIARCH")
    libraries = old / "lib" / multiarch, old / "usr/lib" / multiarch, old / "lib/systemd"
    loader = next(libraries[0].glob("ld-linux*")), "--library-path", ":".join(map(str, libraries))
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/hip-exporter/bin/hip-exporter", "/bin/true"))

    command = [*loader, old / "usr/bin/systemd-analyze", "verify", unit]
    env = {"SYSTEMD_UNIT_PATH": f"{tmp_path}:{old}/lib/systemd/system", "SYSTEMD_LOG_COLOR": "0"}
    complaints = run(command, env=env).stderr
    # PrivateIPC came with 248.
    assert [line.partition(": ")[2] for line in complaints.splitlines() if UNIT.name in line] == [
        "Unknown key name 'PrivateIPC' in section 'Service', ignoring."
    ]
