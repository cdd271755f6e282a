"""Nothing that a release offered is taken away: tests/released/ holds what each one had."""

import pytest
import yaml

from rigs import surface
from rigs.tools import REPOSITORY

RELEASES = {path.stem: yaml.safe_load(path.read_text()) for path in REPOSITORY.glob("tests/released/*.yaml")}
RETIRED = RELEASES.pop("retired")


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    return surface.observe(tmp_path_factory.mktemp("surface"))


@pytest.mark.endurance
@pytest.mark.parametrize("version", RELEASES)
def test_all_that_a_release_had_is_still_here(facts, version):
    excused = {subject: facts.get(subject, set()) | set(gone) for subject, gone in RETIRED.items()}
    assert surface.lost(RELEASES[version], facts | excused) == {}


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("subject", "fact"),
    [
        ("commands", "doctor"),
        ("flags of check", "--force"),
        ("check --level", "deep"),
        ("settings", "probe.interval=300.0"),
        ("routes", "/-/ready 200"),
        ("metric hip_gpu_temperature_celsius", "sensor"),
        ("JSON of status.gpus", "evidence"),
        ("exit codes", "status with no daemon: 2"),
        ("rules of alerts.yml", "HipGpuMissing"),
        ("chart values.image", "tag"),
        ("files of deploy/slurm", "prolog"),
    ],
)
def test_the_loss_of_any_one_thing_is_named(facts, subject, fact):
    fewer = facts | {subject: facts[subject] - {fact}}
    assert fact in surface.lost(RELEASES["0.2.0"], fewer)[subject]
