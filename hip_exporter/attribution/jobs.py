"""Which Slurm jobs hold each GPU: from the prolog's files, and from the cgroups of its processes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hip_exporter.attribution.job_files import read_account
from hip_exporter.attribution.processes import Tenant, Tenants
from hip_exporter.attribution.source import Claims
from hip_exporter.model.holders import SlurmJob


def find_jobs(
    claims: Claims, tenants: Mapping[str, Tenants], directory: str | None = None
) -> dict[str, tuple[SlurmJob, ...]]:
    claimed: dict[str, set[tuple[str, int | None]]] = defaultdict(set)
    for job, places in claims.items():
        for place in places:
            claimed[place.address].add((job, place.partition))
    jobs = {address: _jobs_on_one(claimed[address], here) for address, here in tenants.items()}
    ids = {job.id for some in jobs.values() for job in some}
    accounts = {job: read_account(directory, job) for job in ids} if directory else {}
    return {
        address: tuple(replace(job, account=accounts.get(job.id)) for job in some)
        for address, some in jobs.items()
        if some
    }


def _jobs_on_one(claimed: set[tuple[str, int | None]], tenants: Tenants) -> tuple[SlurmJob, ...]:
    running: dict[tuple[str, int | None], list[Tenant]] = defaultdict(list)
    for one in tenants.found:
        if one.job:
            running[one.job, one.process.partition].append(one)
    running = _with_guessed_job_id(running, claimed)
    # Where a process shows no job ID, as without Slurm's cgroup plugin, it may be any job's.
    all_told = all(one.job and one.job.isdigit() for one in tenants.found if one.process.compute)
    idle = claimed - running.keys() - {(job, None) for job, _ in running}
    processes: dict[tuple[str, int | None], Sequence[Tenant] | None] = {**running}
    processes |= dict.fromkeys(idle, () if all_told else None)
    jobs = []
    for (job, partition), own in processes.items():
        sole = {other for other, place in claimed if place in (None, partition)} == {job}
        busy = tenants.busy_ratio_of(own, partition, sole_holder=sole)
        jobs.append(SlurmJob(job, partition, tenants.memory_of(own), busy))
    return tuple(sorted(jobs, key=lambda job: (job.partition or 0, job.id)))


def _with_guessed_job_id(
    running: dict[tuple[str, int | None], list[Tenant]], claimed: set[tuple[str, int | None]]
) -> dict[tuple[str, int | None], list[Tenant]]:
    """Take a GPU's only SLUID and its only job ID for one job, where no prolog has filed the SLUID."""
    running_ids, claimed_ids = {job for job, _ in running}, {job for job, _ in claimed}
    if len(running_ids) == len(claimed_ids) == 1 and not min(running_ids).isdigit():
        return {(min(claimed_ids), partition): some for (_, partition), some in running.items()}
    return running
