"""Reads the files that a Slurm prolog writes, one a GPU, for dcgm-exporter or for AMD's exporter."""

import os
import re
import stat
from itertools import islice

import msgspec

from hip_exporter.attribution.source import JobFile, SourceError

MAX_ENTRIES = 1024
MAX_FILE_BYTES = 64 << 10
MAX_JOBS_A_FILE = 128

_JOB_ID = re.compile(r"[0-9A-Za-z_.+-]{1,64}")
_ACCOUNT = re.compile(r"[\w.+@-]{1,64}")


class _Environment(msgspec.Struct):
    SLURM_JOB_ID: str | int


_ENVIRONMENTS = msgspec.json.Decoder(_Environment)


def list_names(directory: str) -> list[str]:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in islice(entries, MAX_ENTRIES + 1)]
    except OSError as error:
        raise SourceError(
            f"attribution.slurm_job_directory {directory} cannot be listed ({error.strerror}): "
            "create it at boot, and let this user read it"
        ) from None
    if len(names) > MAX_ENTRIES:
        raise SourceError(f"{directory} has over {MAX_ENTRIES} entries: keep one file a GPU there")
    return sorted(names)


def read_job_file(directory: str, name: str) -> JobFile:
    path = os.path.join(directory, name)
    text = _read(path).decode("utf-8-sig", "replace").strip()
    is_json = text.startswith("{")
    words = _ids_in_json(path, text) if is_json else re.findall(r"[^\s,]+", re.sub(r"#.*", "", text))
    # Some epilogs write 0 rather than remove the file. Slurm counts from 1.
    jobs = tuple(job for job in dict.fromkeys(words) if job not in ("", "0"))
    if not all(map(_JOB_ID.fullmatch, jobs)):
        raise SourceError(f"{path} holds something that is no job ID: write one ID a line")
    if len(jobs) > MAX_JOBS_A_FILE:
        raise SourceError(f"{path} names over {MAX_JOBS_A_FILE} jobs: have the epilog remove those that end")
    return JobFile(name, "amd" if is_json else "nvidia", jobs)


def read_job_id(directory: str, sluid: str) -> str | None:
    """Give the job ID that our prolog has filed under a SLUID, or None if it has filed none."""
    jobs = read_job_file(directory, f".sluid-{sluid}").jobs
    if len(jobs) > 1:
        raise SourceError(f"{directory}/.sluid-{sluid} names several jobs: write that job's ID alone")
    return jobs[0] if jobs else None


def read_account(directory: str, job: str) -> str | None:
    """Give the account that our prolog has filed for a job. It is only a label, so a bad file is no error."""
    try:
        account = _read(os.path.join(directory, f".account-{job}")).decode("utf-8-sig", "replace").strip()
    except SourceError:
        return None
    return account if _ACCOUNT.fullmatch(account) else None


def _read(path: str) -> bytes:
    try:
        # Opening a pipe or a device could block.
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return b""  # its job has just ended
    except OSError as error:
        raise SourceError(
            f"{path} cannot be read ({error.strerror}): have the prolog set umask 022"
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise SourceError(f"{path} is over {MAX_FILE_BYTES >> 10} KiB: have the epilog remove jobs that end")
    return content


def _ids_in_json(path: str, text: str) -> list[str]:
    try:
        return [str(one.SLURM_JOB_ID).strip() for one in _ENVIRONMENTS.decode_lines(text)]
    except (msgspec.DecodeError, RecursionError):
        raise SourceError(f"{path} is not a JSON object with SLURM_JOB_ID: mend the prolog") from None
