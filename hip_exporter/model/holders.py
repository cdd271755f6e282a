"""Who holds a GPU."""

from collections.abc import Mapping

from msgspec import Struct


class Pod(Struct, frozen=True):
    namespace: str
    name: str
    container: str
    partition: int | None = None
    memory_bytes: int | None = None
    busy_ratio: float | None = None


class SlurmJob(Struct, frozen=True):
    id: str
    partition: int | None = None  # of the GPU, not Slurm's
    memory_bytes: int | None = None
    busy_ratio: float | None = None
    account: str | None = None


class Attribution(Struct, frozen=True):
    pods: Mapping[str, tuple[Pod, ...]] = {}  # by address
    jobs: Mapping[str, tuple[SlurmJob, ...]] = {}
    # Each source in use (kubelet, slurm): None while it works, else the cause and the cure.
    sources: Mapping[str, str | None] = {}
    shared: frozenset[str] = frozenset()  # held GPUs whose processes have more than one owner


class ProcessOwner(Struct, frozen=True):
    """A GPU process as `status` shows it. It never goes over HTTP."""

    address: str
    pid: int
    partition: int | None
    memory_bytes: int | None
    user: str | None
    command: str | None
