"""What `make dist` builds, on stand-ins for the hosts that it is for.

To test packages that are already built, name their folder in HIP_EXPORTER_TEST_DIST.
"""

import json
import os
import re
import shutil
import ssl

import pytest
import trustme
import yaml

from hip_exporter import __version__
from rigs import guest_gpus, last_release, manual, rocm, systemd, tools
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon
from rigs.kfd import cards, faults
from rigs.sandbox import run
from rigs.web import password_hash

pytestmark = [pytest.mark.tools, pytest.mark.timeout(900)]

CONFIG = "/etc/hip-exporter/config.yaml"
STATE = "/var/lib/hip-exporter/state.json"
COMPILERS_LIBRARIES = "libgcc_s.so.1", "libstdc++.so.6"
INSTALL_DEB = "cd /dist; " + manual.block("install.md", "apt install").splitlines()[0]
SETTINGS = {"web": {"listen_address": "127.0.0.1:10942"}}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    if os.uname().machine != "x86_64":
        pytest.skip("the stand-ins are for an x86-64 host")
    if os.geteuid():
        tools.missing("root")
    for program in ("micromamba", "dpkg-deb", "rpmbuild"):
        tools.require_program(program)
    folder = tmp_path_factory.mktemp("dist")
    if built := os.environ.get("HIP_EXPORTER_TEST_DIST"):
        shutil.copytree(built, folder, dirs_exist_ok=True)
    else:
        run(["make", "-C", tools.REPOSITORY, "dist", f"DIST={folder}"], timeout=800)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def trees(dist):
    found = {}
    for arch in ("x86_64", "aarch64"):
        folder = dist / f"my {arch} tools"
        folder.mkdir()
        run(["tar", "-xf", dist / f"hip-exporter-{__version__}-linux-{arch}.tar.gz", "-C", folder])
        found[arch] = folder / "hip-exporter"
    return found


def glibc_2_28(arch):
    return tools.require_path(f"glibc-2.28/{arch}-conda-linux-gnu/sysroot")


def test_there_are_three_packages_for_each_architecture_with_their_checksums(dist):
    checked = run(["sha256sum", "--check", "SHA256SUMS"], cwd=dist).stdout
    assert len(checked.splitlines()) == 6
    debs = [run(["dpkg-deb", "--field", deb, "Architecture"]).stdout for deb in sorted(dist.glob("*.deb"))]
    assert debs == ["amd64\n", "arm64\n"]
    assert run(["rpm", "-qp", "--qf=%{ARCH} ", *sorted(dist.glob("*.rpm"))]).stdout == "aarch64 x86_64 "


@pytest.mark.parametrize(("arch", "machine"), [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_every_binary_is_for_its_machine_and_needs_nothing_newer_than_glibc_2_28(trees, arch, machine):
    python = trees[arch] / "python"
    binaries = [python / "bin/hip-exporter", *python.rglob("*.so"), *python.rglob("*.so.*")]
    text = run(["readelf", "--wide", "--file-header", "--dynamic", "--version-info", *binaries]).stdout
    assert set(re.findall(r"Machine:.* (\S+)", text)) == {machine}
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28
    present = {path.name for path in (*binaries, *(glibc_2_28(arch) / "lib64").iterdir())}
    assert set(re.findall(r"NEEDED.*\[(.*)\]", text)) - present <= set(COMPILERS_LIBRARIES)
    assert max(map(int, re.findall(r"Name: GLIBCXX_3\.4\.(\d+)", text)), default=0) <= 25  # GCC 8
    # A folder of the build, under /tmp, would let any user give OpenSSL its settings.
    assert b'OPENSSLDIR: "/opt/hip-exporter/python/ssl"' in (python / "lib/libcrypto.so.3").read_bytes()


def test_it_carries_what_an_operator_needs_and_each_licence(trees):
    tree = trees["x86_64"]
    for name in ("systemd/hip-exporter.service", "prometheus/alerts.yml", "grafana/dashboards/fleet.json"):
        assert (tree / "deploy" / name).read_bytes() == (tools.REPOSITORY / "deploy" / name).read_bytes()
    assert (tree / "docs/runbook.md").is_file()
    assert all(os.access(tree / "slurm" / name, os.X_OK) for name in ("prolog", "epilog", "health-check"))
    licences = {
        folder.name: sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        for folder in (tree / "licenses").iterdir()
    }
    assert [name for name, size in licences.items() if size < 300] == []
    bundled = {"python", "openssl", "libffi", "libzlib", "nvidia_cuda_nvrtc_cu12", "nvidia_ml_py", "msgspec"}
    assert bundled <= {name.partition("-")[0] for name in licences}


def assert_serves_a_tree(folder, command, env):
    tree = AmdTree(folder / "sys")
    flags = f"--path.sysfs={tree.root}", "--probe.when=never"
    with Daemon(folder, *flags, command=command, env=env) as daemon:
        metrics = daemon.wait_for(lambda now: now.verdict(tree.addresses[0]) == "ok", 120)
        assert metrics.select("hip_gpu_temperature_celsius")
        assert b"MI300X" in daemon.get("/")[2]
        return daemon, os.readlink(f"/proc/{daemon.process.pid}/exe")


def test_the_tarball_runs_where_there_is_only_glibc_2_28(trees, tmp_path):
    root, busybox = tmp_path / "root", tools.require_program("busybox")
    shutil.copytree(glibc_2_28("x86_64") / "lib64", root / "lib64", symlinks=True)
    for name in COMPILERS_LIBRARIES:
        shutil.copy(tools.require_path(f"glibc-2.28/lib/{name}"), root / "lib64")
    shutil.copytree(trees["x86_64"], root / "my tools/hip-exporter", copy_function=os.link, symlinks=True)
    work = tmp_path / "work"
    for folder in (root / "bin", root / "proc", root / "dev", root / work.relative_to("/"), work):
        folder.mkdir(parents=True)
    for name in ("sh", "readlink"):
        shutil.copy(busybox, root / "bin" / name)
    (root / "bin/hip-exporter").symlink_to("/my tools/hip-exporter/bin/hip-exporter")
    script = (
        f"mount --bind {work} {root}{work}; mount -t proc proc {root}/proc;"
        f'touch {root}/dev/null; mount --bind /dev/null {root}/dev/null; exec chroot {root} "$@"'
    )
    inside = "unshare", "--mount", "sh", "-ec", script, "sh"
    # As a site's environment modules leave them.
    (work / "json.py").write_text("raise SystemExit('not the bundled json')")
    env = {"PYTHONHOME": str(work), "PYTHONPATH": str(work)}
    _, program = assert_serves_a_tree(work, [*inside, "/bin/hip-exporter"], env)
    assert program.endswith("/my tools/hip-exporter/python/bin/hip-exporter")

    code = """
import importlib, os, pkgutil, bcrypt, grpclib.client, google.protobuf.descriptor_pb2, hip_exporter
from hip_exporter.vendors.nvidia.nvrtc import Nvrtc
for module in pkgutil.walk_packages(hip_exporter.__path__, "hip_exporter."):
    module.name.endswith("__main__") or importlib.import_module(module.name)
print(os.confstr("CS_GNU_LIBC_VERSION"), Nvrtc(12000).compile("__global__ void nothing() {}", "sm_90")[:4])
"""
    done = run([*inside, "/my tools/hip-exporter/python/bin/hip-exporter", "-c", code])
    assert done.stdout == "glibc 2.28 b'\\x7fELF'\n"


def test_under_qemu_the_aarch64_tarball_serves_and_passes_the_checks(trees, tmp_path):
    # A user namespace has a table of formats of its own (Linux 6.7), so the host's is left alone.
    magic = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
    mask = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"
    (tmp_path / "rule").write_text(f":aarch64:M::{magic}:{mask}:{tools.require_program('qemu-aarch64')}:")
    formats = "/proc/sys/fs/binfmt_misc"
    script = f'mount -t binfmt_misc none {formats}; cat {tmp_path}/rule >{formats}/register; exec "$@"'
    command = "unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"
    env = {
        "QEMU_LD_PREFIX": str(glibc_2_28("aarch64")),
        "CXX": f"{tools.require_program('aarch64-linux-gnu-g++')} -static-libstdc++ -static-libgcc",
    }
    daemon, program = assert_serves_a_tree(tmp_path, [*command, trees["aarch64"] / "bin/hip-exporter"], env)
    assert "qemu-aarch64" in program

    def check(*flags):
        paths = f"--path.sysfs={tmp_path}/empty-sys", f"--path.state={tmp_path}/cpu"
        arguments = "check", "--gpu=cpu", "--probe-only", "--probe.timeout=4m", "--json", *paths, *flags
        return run([*daemon.command, *arguments], check=False, env=daemon.env)

    done = check()
    assert done.returncode == 0, done.stdout + done.stderr
    (probe,) = json.loads(done.stdout)["gpus"][0]["probes"]
    passed = {one["name"] for one in probe["checks"] if one["status"] == "pass"}
    assert {"integer", "fp32", "fp64", "half", "convert", "copy", "memory"} <= passed
    assert check("--inject=wrong-answer").returncode == 1


def test_the_rpm_installs_into_an_empty_root_and_leaves_the_config_and_the_state(dist, trees, tmp_path):
    (package,) = dist.glob("*.x86_64.rpm")
    rpm = "unshare", "--net", "rpm", f"--root={tmp_path}"
    config, state = tmp_path / CONFIG[1:], tmp_path / STATE[1:]
    run([*rpm, "--install", package])
    run([*rpm, "--verify", "--nouser", "--nogroup", "hip-exporter"])
    run(["diff", "--recursive", trees["x86_64"], tmp_path / "opt/hip-exporter"])
    run([tmp_path / "usr/bin/hip-exporter", f"--config.file={config}", "--config.check"])
    state.parent.mkdir(parents=True)
    for path in (config, state):
        path.write_text("mine")
    run([*rpm, "--upgrade", "--replacepkgs", package])
    assert config.read_text() == "mine"
    run([*rpm, "--erase", "hip-exporter"])
    assert (state.read_text(), (tmp_path / "opt/hip-exporter").exists()) == ("mine", False)


def configure(host, **settings):
    host.path(CONFIG).parent.mkdir(exist_ok=True)
    host.path(CONFIG).write_text(yaml.safe_dump(SETTINGS | settings))


def test_the_deb_serves_with_no_python_and_keeps_a_fault_through_upgrade_and_removal(dist, tmp_path):
    tree = AmdTree(tmp_path / "sys")
    (gpu,) = tree.addresses
    binds = f"{dist}:/dist", f"{tree.root}:/srv/sys"
    with systemd.boot(tmp_path, *(f"--bind-ro={bind}" for bind in binds)) as host:
        host.shell("apt-get purge -qq -y 'python3*' 'libpython3*' procps; ! command -v python3")
        host.shell(INSTALL_DEB)
        host.wait_for(lambda now: now.value("hip_gpu_up", gpu="cpu") == 1)
        assert host.show("UnitFileState") == "enabled"
        assert host.shell("ls -d /run/hip-exporter-jobs; dpkg --verify hip-exporter").stdout.count("\n") == 1

        configure(host, path={"sysfs": "/srv/sys"}, probe={"when": "never"}, sample={"interval": "1s"})
        host.shell("systemctl restart hip-exporter")
        host.wait_for(lambda now: now.verdict(gpu) == "ok")
        tree.gpus[0].report_uncorrectable()
        host.wait_for(lambda now: now.verdict(gpu) == "failed")
        host.shell("systemctl reload hip-exporter")

        pid, settings = host.show("MainPID"), host.path(CONFIG).read_text()
        host.shell("dpkg --install /dist/*_amd64.deb")
        assert host.show("MainPID") not in (pid, "0")
        assert host.path(CONFIG).read_text() == settings
        host.wait_for(lambda now: now.findings(gpu) == {"uncorrectable_error"})
        assert_trusts_the_systems_authorities(host)

        host.shell("dpkg --remove hip-exporter")
        assert host.show("ActiveState") == "inactive"
        assert [host.path(name).exists() for name in ("/opt/hip-exporter", CONFIG)] == [False, True]
        host.shell("dpkg --purge hip-exporter")
        assert not host.path(CONFIG).exists()
        assert "uncorrectable_error" in host.path(STATE).read_text()


def test_the_rpms_scripts_set_up_restart_and_stop_the_service(dist, tmp_path):
    """On Debian with this machine's rpm, for want of a system that uses it."""
    rpm = "LD_LIBRARY_PATH=/outer/lib/x86_64-linux-gnu RPM_CONFIGDIR=/outer/lib/rpm /outer/bin/rpm"
    with systemd.boot(tmp_path, f"--bind-ro={dist}:/dist", "--bind-ro=/usr:/outer") as host:
        host.shell(f"{rpm} --install /dist/*.x86_64.rpm; systemctl enable --now hip-exporter")
        host.wait_for(lambda now: now.value("hip_gpu_up", gpu="cpu") == 1)
        pid = host.show("MainPID")
        host.shell(f"{rpm} --upgrade --replacepkgs /dist/*.x86_64.rpm")
        assert host.show("MainPID") not in (pid, "0")
        host.shell(f"{rpm} --erase hip-exporter")
        assert (host.show("ActiveState"), host.path(STATE).exists()) == ("inactive", True)


def assert_trusts_the_systems_authorities(host):
    authority = trustme.CA()
    host.path("/etc/tls.pem").write_bytes(
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes()
    )
    web = {
        "tls_server_config": {"cert_file": "tls.pem", "key_file": "tls.pem"},
        "basic_auth_users": {"ops": password_hash("secret")},
    }
    host.path("/etc/web.yml").write_text(yaml.safe_dump(web))
    configure(host, web=SETTINGS["web"] | {"config": {"file": "/etc/web.yml"}}, path={"sysfs": "/srv/sys"})
    host.shell("systemctl restart hip-exporter")
    client = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    login = {"Authorization": "Basic b3BzOnNlY3JldA=="}
    assert host.sandbox.get("https://127.0.0.1:10942/metrics", login, client)[0] == 200

    ask = "hip-exporter job 1 --prometheus https://127.0.0.1:10942"
    assert "certificate" in host.shell(ask, check=False).stderr
    host.shell("mkdir -p /etc/ssl/certs")
    host.path("/etc/ssl/certs/ca-certificates.crt").write_bytes(authority.cert_pem.bytes())
    assert "401" in host.shell(ask, check=False).stderr


def test_a_wrong_answer_outlasts_the_upgrade_from_a_clone_of_0_2_and_the_rollback(dist, tmp_path_factory):
    old = last_release.unpack(tmp_path_factory.mktemp("old"))
    install_old = "cd /old\n" + manual.blocks(old / "docs/systemd.md")[0]
    with guest_gpus.emulated(tmp_path_factory.mktemp("emulated"), [cards.GFX942]) as machine:
        (gpu,), unit = machine.addresses, machine.units()[1]
        machine.plant(faults.wrong_result("unit_fp32", unit))
        binds = f"{dist}:/dist", f"{old}:/old", f"{rocm.HIP_6_3.libraries}:/opt/rocm/lib"
        flags = f"--bind={machine.folder}:{guest_gpus.MOUNT}", *(f"--bind-ro={bind}" for bind in binds)
        with systemd.boot(tmp_path_factory.mktemp("systemd"), *flags) as host:
            configure(
                host, path={"sysfs": f"{guest_gpus.MOUNT}/sys"}, probe={"when": "always", "timeout": "4m"}
            )
            variables = " ".join(f"{name}={value}" for name, value in guest_gpus.ENV.items())
            drop_in = host.path("/etc/systemd/system/hip-exporter.service.d/test.conf")
            drop_in.parent.mkdir()
            drop_in.write_text(f"[Service]\nEnvironment={variables}\nReadWritePaths={guest_gpus.MOUNT}\n")

            def wait_for_the_fault(folder):
                host.wait_for(lambda now: now.findings(gpu) == {"wrong_answer"}, timeout=280)
                assert host.shell(f"readlink /proc/{host.show('MainPID')}/exe").stdout.startswith(folder)
                done = host.shell(f"hip-exporter report {gpu}", check=False)
                assert re.search(r"fp32.*expected 0x", done.stdout, re.DOTALL), done

            host.shell(install_old)
            wait_for_the_fault("/usr/bin")
            machine.mend()  # so that only the stored record can fail it from here on

            host.shell(manual.block("install.md", "pyvenv") + INSTALL_DEB)
            wait_for_the_fault("/opt/hip-exporter/python")
            assert host.show("FragmentPath").endswith("/lib/systemd/system/hip-exporter.service")
            # The real HIP runtime works under the bundled Python, and its pass ends nothing.
            check = f"env {variables} hip-exporter check --force"
            assert host.shell(f"{check} --probe-only").returncode == 0
            assert host.shell("hip-exporter status", check=False).returncode == 1

            host.shell(f"apt remove -y hip-exporter\n{install_old}")
            wait_for_the_fault("/usr/bin")
