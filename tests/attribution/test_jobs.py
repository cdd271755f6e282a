"""Slurm jobs, from prolog files and from cgroups."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hip_exporter.attribution.attributor import Attributor
from hip_exporter.config.settings import AttributionSettings
from hip_exporter.model.holders import Attribution, SlurmJob
from hip_exporter.model.sample import Process
from rigs.held_gpus import AMD, AMD_DPX, IDLE_NODE, NVIDIA, NVIDIA_MIG, UUID, sample
from rigs.procfs import slurm_cgroup

AMD_PROLOG = (
    '{ "SLURM_JOB_ID": "42", "SLURM_JOB_USER": "u", "SLURM_JOB_GPUS": "0,1", "CUDA_VISIBLE_DEVICES": "" }\n'
)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "jobs").mkdir()
    return tmp_path / "jobs"


@pytest.fixture
def attribute(directory, paths):
    attributor = Attributor(AttributionSettings(slurm_job_directory=str(directory)), paths)
    return lambda *samples: attributor.attribute(samples or IDLE_NODE)


@pytest.mark.parametrize(
    ("name", "text", "gpu", "partition"),
    [
        ("0", "42\n", NVIDIA, None),
        ("1.7", "42\n", NVIDIA_MIG, 1),
        ("0", AMD_PROLOG, AMD, None),
        ("2", AMD_PROLOG, AMD_DPX, 1),
        ("2", "42\n", AMD_DPX, 1),
        ("nvidia1", "42\n", NVIDIA, None),
        ("renderD137", "42\n", AMD_DPX, 1),
        ("card1", "42\n", AMD, None),
        ("0000:05:00.0", "42\n", AMD, None),
        (UUID, AMD_PROLOG, NVIDIA, None),
    ],
)
def test_every_way_to_name_a_file(directory, attribute, name, text, gpu, partition):
    (directory / name).write_text(text)
    assert attribute() == Attribution({}, {gpu.address: (SlurmJob("42", partition, 0),)}, {"slurm": None})


@pytest.mark.parametrize(
    ("content", "jobs"),
    [
        (b"7\n8\n", ["7", "8"]),
        (b"\xef\xbb\xbf 7 \r\n\r\n8\r\n7", ["7", "8"]),
        (b"# from the prolog\n7, 8 9_1\n", ["7", "8", "9_1"]),
        (b"0\n", []),
        (b"", []),
        (b'\n  {\n  "SLURM_JOB_ID": 7\n  }\n', ["7"]),
        (b'{"SLURM_JOB_ID": "7"}\n{"SLURM_JOB_ID": "8"}\n', ["7", "8"]),
    ],
)
def test_files_as_people_write_them(directory, attribute, content, jobs):
    (directory / "nvidia1").write_bytes(content)
    found = attribute()
    assert ([job.id for job in found.jobs.get(NVIDIA.address, ())], found.sources) == (jobs, {"slurm": None})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"SLURM_JOB_USER": "u"}', "SLURM_JOB_ID"),
        (b'{"SLURM_JOB_ID": "7"', "SLURM_JOB_ID"),
        (b'{"a":' * 13_000, "SLURM_JOB_ID"),
        (b'7"} 1\n', "no job ID"),
        (b"7" * 65, "no job ID"),
        (b"7\n" * 40_000, "over 64 KiB"),
        (b"\n".join(b"%d" % job for job in range(1, 130)), "over 128 jobs"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_named_and_the_others_still_count(directory, attribute, content, cause):
    (directory / "nvidia1").write_bytes(content)
    (directory / "renderD128").write_text("42")
    found = attribute()
    assert found.sources["slurm"].startswith(str(directory / "nvidia1"))
    assert cause in found.sources["slurm"]
    assert list(found.jobs) == [AMD.address]


@given(st.binary(max_size=40) | st.text('{}":, SLURM_JOB_ID7\n', max_size=40).map(str.encode))
def test_any_content_gives_plain_ids_or_names_the_file(directory, attribute, content):
    (directory / "nvidia1").write_bytes(content)
    found = attribute()
    assert "nvidia1" in (found.sources["slurm"] or "nvidia1")
    assert all(job.id.isascii() and job.id.isprintable() for job in found.jobs.get(NVIDIA.address, ()))


@pytest.mark.parametrize("watched", [(0, 1, 2), (0, 2)])
def test_amds_numbers_count_partitions_even_of_a_board_that_is_excluded(directory, attribute, watched):
    (directory / "5").write_text(AMD_PROLOG)
    boards = [sample(replace(AMD_DPX, address=f"0000:0{index}:00.0", index=index)) for index in watched]
    assert attribute(*boards).jobs == {"0000:02:00.0": (SlurmJob("42", 1, 0),)}


def test_other_entries_are_passed_over_and_a_pipe_does_not_block(directory, attribute):
    for name in (".nvidia1.new", "nvidia1~", "README", "63"):
        (directory / name).write_text("42")
    (directory / "1").mkdir()
    os.mkfifo(directory / "0")
    assert attribute() == Attribution(sources={"slurm": None})


def test_a_missing_or_crowded_directory_is_reported(directory, attribute):
    directory.rmdir()
    assert "create it" in attribute().sources["slurm"]
    directory.mkdir()
    for number in range(1025):
        (directory / str(number)).touch()
    assert "over 1024 entries" in attribute().sources["slurm"]


@pytest.mark.parametrize(
    ("cgroup", "job"),
    [
        (slurm_cgroup(42), "42"),
        ("0::/system.slice/node7_slurmstepd.scope/job_42/step_batch/user/task_0\n", "42"),
        ("0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0\n", "s5K1KKYAYG5D00"),
        ("9:pids:/system.slice/slurmd.service\n4:freezer:/slurm/uid_1000/job_42/step_0\n0::/\n", "42"),
        ("4:devices:/slurm_node7/uid_1000/job_42\n", "42"),
        ("0::/system.slice/slurmstepd.scope/job_42/step_0/user/slurmstepd.scope/job_9\n", "42"),
        ("0::/system.slice/slurmstepd.scope/system\n", None),
        ("0::/user.slice/job_42\n", None),
    ],
)
def test_a_cgroup_names_the_job_with_no_setting(procfs, paths, cgroup, job):
    procfs.add_process(10, cgroup)
    procfs.add_process(11, cgroup)
    samples = [sample(AMD, Process(10, None, 100), Process(11, None, 20))]
    found = Attributor(AttributionSettings(), paths).attribute(samples)
    assert found == Attribution(jobs={AMD.address: (SlurmJob(job, None, 120),)} if job else {})


def test_jobs_that_share_a_gpu_each_get_their_vram(directory, attribute, procfs):
    (directory / "0").write_text("1\n2\n3\n")
    for pid, job in {10: 1, 11: 2}.items():
        procfs.add_process(pid, slurm_cgroup(job))
    found = attribute(sample(NVIDIA, Process(10, None, 100), Process(11, None, 20)))
    assert [(job.id, job.memory_bytes) for job in found.jobs[NVIDIA.address]] == [
        ("1", 100),
        ("2", 20),
        ("3", 0),
    ]


@pytest.mark.parametrize(
    ("cgroup", "vram"),
    [
        ("0::/system.slice/slurmd.service\n", None),
        ("0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00\n", 100),
    ],
)
def test_a_job_whose_cgroup_lacks_its_id_appears_once(directory, attribute, procfs, cgroup, vram):
    (directory / "0").write_text("42")
    procfs.add_process(10, cgroup)
    assert attribute(sample(NVIDIA, Process(10, None, 100))).jobs == {
        NVIDIA.address: (SlurmJob("42", None, vram),)
    }


def in_sluid_cgroup(procfs, pid, sluid):
    procfs.add_process(pid, f"0::/system.slice/slurmstepd.scope/{sluid}/step_0/user/task_0\n")
    return Process(pid, None, pid)


@pytest.mark.parametrize(
    ("claimed", "filed", "vram"),
    [
        ("7\n8\n9\n", {10: "8\n", 11: "7\n"}, {"7": 11, "8": 10, "9": 0}),
        ("7\n", {10: "8\n"}, {"7": 0, "8": 10}),  # a guess would say 7
        ("7\n", {10: ""}, {"7": 10}),  # the prolog is still writing
        ("7\n8\n", {10: "7\n", 11: None}, {"7": 10, "8": None, "s5K1KKYAYG5D11": 11}),
    ],
)
def test_the_prologs_file_turns_a_sluid_into_its_job_id(directory, attribute, procfs, claimed, filed, vram):
    (directory / "nvidia1").write_text(claimed)
    for pid, text in filed.items():
        if text is not None:
            (directory / f".sluid-s5K1KKYAYG5D{pid}").write_text(text)
    found = attribute(sample(NVIDIA, *(in_sluid_cgroup(procfs, pid, f"s5K1KKYAYG5D{pid}") for pid in filed)))
    assert {job.id: job.memory_bytes for job in found.jobs[NVIDIA.address]} == vram
    assert found.sources == {"slurm": None}


@pytest.mark.parametrize(("text", "error"), [("7\n8\n", "names several jobs"), ("<7>", "is no job ID")])
def test_a_bad_sluid_file_is_reported_and_the_other_files_count(directory, attribute, procfs, text, error):
    (directory / "nvidia1").write_text("7\n")
    (directory / ".sluid-s5K1KKYAYG5D00").write_text(text)
    found = attribute(sample(NVIDIA, in_sluid_cgroup(procfs, 10, "s5K1KKYAYG5D00")))
    assert error in found.sources["slurm"]
    assert found.jobs == {NVIDIA.address: (SlurmJob("7", None, 10),)}


def test_numbers_that_processes_contradict_are_not_believed(directory, attribute, procfs):
    (directory / "1").write_text("42")  # the minor number of the GPU whose index is 0
    procfs.add_process(10, slurm_cgroup(42))
    found = attribute(sample(NVIDIA, Process(10, None, 100)), sample(NVIDIA_MIG))
    assert found.jobs == {NVIDIA.address: (SlurmJob("42", None, 100),)}
    assert "name the files by device" in found.sources["slurm"]


@pytest.mark.parametrize(
    ("text", "account"), [("physics\r\n", "physics"), ("", None), ('a"} 1\nb', None), ("x" * 70_000, None)]
)
def test_the_prologs_file_gives_a_job_its_account(directory, attribute, text, account):
    (directory / "nvidia1").write_text("42\n")
    (directory / ".account-42").write_text(text)
    found = attribute()
    assert [job.account for some in found.jobs.values() for job in some] == [account]
    assert found.sources == {"slurm": None}
