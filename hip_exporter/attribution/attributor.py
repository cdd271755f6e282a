"""Finds the pods and Slurm jobs that hold each GPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from hip_exporter.attribution.claims import read_claims, with_filed_job_ids
from hip_exporter.attribution.containers import containers_by_id
from hip_exporter.attribution.jobs import find_jobs
from hip_exporter.attribution.pods import find_pods, require_whole_listing
from hip_exporter.attribution.processes import Procfs, Tenants, find_tenants
from hip_exporter.attribution.source import Claims, PodListing, SourceError
from hip_exporter.config.settings import AttributionSettings, PathSettings
from hip_exporter.model.device import Identity
from hip_exporter.model.holders import Attribution, Pod
from hip_exporter.model.sample import Sample


class Attributor:
    """It remembers nothing and holds nothing open between calls, so no answer can be stale."""

    def __init__(self, settings: AttributionSettings, paths: PathSettings) -> None:
        self._socket = settings.kubelet_socket
        self._directory = settings.slurm_job_directory
        self._ignored_pods = settings.ignore_pods
        self._paths = paths

    def attribute(self, samples: Sequence[Sample]) -> Attribution:
        """Never raises: a source that breaks is reported in `sources`. The kubelet gets 3 s at most."""
        in_use = any(sample.reading and sample.reading.processes for sample in samples)
        if not (in_use or self._socket or self._directory):
            return Attribution()
        procfs = Procfs(self._paths.procfs)
        tenants = {sample.identity.address: find_tenants(sample, procfs) for sample in samples}
        gpus = [sample.identity for sample in samples]
        sources: dict[str, str | None] = {}
        pods: dict[str, tuple[Pod, ...]] = {}
        claims: Claims = {}
        if self._socket:
            with _reported(sources, "kubelet"):
                pods = self._find_pods(self._socket, procfs, gpus, tenants)
        if self._directory:
            with _reported(sources, "slurm"):
                tenants, sluid_error = with_filed_job_ids(self._directory, tenants)
                claims, claim_error = read_claims(self._directory, gpus, tenants)
                sources["slurm"] = claim_error or sluid_error
        jobs = find_jobs(claims, tenants, self._directory)
        shared = frozenset(address for address in {*pods, *jobs} if tenants[address].has_several_owners())
        return Attribution(pods, jobs, sources, shared)

    def _find_pods(
        self, socket: str, procfs: Procfs, gpus: Sequence[Identity], tenants: Mapping[str, Tenants]
    ) -> dict[str, tuple[Pod, ...]]:
        listing = _ask_kubelet(socket)
        containers = containers_by_id(self._paths.container_logs)
        own = containers.get(procfs.own_container or "")
        require_whole_listing(listing, own)
        # Under DRA our own Pod claims every GPU with admin access, and the kubelet lists that as a tenant's.
        allocations = [one for one in listing.allocations if one.holder != own]
        return find_pods(allocations, gpus, tenants, containers, self._ignored_pods)


@contextmanager
def _reported(sources: dict[str, str | None], name: str) -> Iterator[None]:
    sources[name] = None
    try:
        yield
    except SourceError as error:
        sources[name] = str(error)
    except Exception as error:  # whatever a library makes of a strange answer, sampling must go on
        sources[name] = f"the {name} source failed with {type(error).__name__}: check its setting"


def _ask_kubelet(socket: str) -> PodListing:
    try:
        from hip_exporter.attribution.kubelet import list_pods
    except ImportError:
        raise SourceError(
            "attribution.kubelet_socket needs two more packages: pip install grpclib protobuf"
        ) from None
    return list_pods(socket.removeprefix("unix://"))
