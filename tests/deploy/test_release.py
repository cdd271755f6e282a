"""The release workflow: linted, and its own steps run as far as they need no forge."""

import hashlib
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from hip_exporter import __version__
from rigs import tools
from rigs.sandbox import run

pytestmark = pytest.mark.tools

WORKFLOW = tools.REPOSITORY / ".github/workflows/release.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]


def step(name, folder, **variables):
    steps = (one for job in JOBS.values() for one in job["steps"])
    (script,) = (one["run"] for one in steps if one.get("name", "").startswith(name))
    env = {
        "PATH": f"{Path(tools.require_program('helm')).parent}:{os.environ['PATH']}",
        "GITHUB_REF_NAME": f"v{__version__}",
        "GITHUB_REPOSITORY": "Owner/hip-exporter",
        "REGISTRY": "localhost",
    }
    return run(["bash", "-eo", "pipefail", "-c", script], False, cwd=folder, env=env | variables)


def test_the_workflow_and_the_packages_scripts_lint(tmp_path):
    shellcheck = tools.require_program("shellcheck")
    lint = tools.require_program("actionlint"), f"-shellcheck={shellcheck}"
    run([*lint, WORKFLOW])
    (tmp_path / "bad.yml").write_text(WORKFLOW.read_text().replace("matrix.target", "matrix.targt"))
    assert "targt" in run([*lint, tmp_path / "bad.yml"], check=False).stdout
    folder = tools.REPOSITORY / "deploy/package"
    run([shellcheck, folder / "build.sh", folder / "hip-exporter", *folder.glob("deb/p*")])


def test_every_image_is_built():
    stages = (tools.REPOSITORY / "deploy/container/Containerfile").read_text()
    built = {one["target"] for one in JOBS["images"]["strategy"]["matrix"]["include"]}
    assert built == set(re.findall(r"(?m)^FROM runner AS (\S+)", stages))


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [({}, ""), ({"GITHUB_REF_NAME": "v0.0.1"}, "is not at 0.0.1"), ({"REGISTRY": ""}, "variable REGISTRY")],
)
def test_only_the_tag_of_this_version_is_released(variables, complaint):
    done = step("Check the tag", tools.REPOSITORY, **variables)
    assert (done.returncode, complaint in done.stdout) == (bool(complaint), True)


def test_the_chart_names_the_owners_image_and_every_file_has_its_checksum(tmp_path):
    shutil.copytree(tools.REPOSITORY / "deploy", tmp_path / "deploy", symlinks=True)
    dist = tmp_path / "dist"
    dist.mkdir()
    for name in ("hip-exporter_1_amd64.deb", "nvidia.image"):
        (dist / name).write_text(name)
    assert step("Package the chart", tmp_path).returncode == 0
    sums = dict(reversed(line.split()) for line in (dist / "SHA256SUMS").read_text().splitlines())
    files = [path for path in dist.iterdir() if path.name != "SHA256SUMS"]
    assert sums == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    chart = dist / f"hip-exporter-{__version__}.tgz"
    pods = run([tools.require_program("helm"), "template", chart, "--set=profile=nvidia"]).stdout
    assert f'"localhost/owner/hip-exporter:{__version__}-nvidia"' in pods
