"""The policy for probes that someone has asked for."""

import time

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.survey import Survey
from hip_exporter.health.record import is_same_card
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.probe import ProbeRequest, Skip
from hip_exporter.model.sample import tenants
from hip_exporter.probing.runner import WATCH_SECONDS, Runner
from hip_exporter.probing.schedule import Occupancy, Situation, permit

STOPPED = Skip("interrupted", "The test was stopped.")
STUCK = Skip("busy", "An earlier probe is stuck in the driver.")
_IN_USE = Skip("busy", "A compute process is using the GPU. Wait for it to end, or pass --force.")
_UNSURE = Skip("busy", "The GPU's processes cannot be seen, so it may be in use. Pass --force to test it.")
_CHANGED = Skip("interrupted", "The card was replaced or divided anew during the test. Run it again.")


class OnRequest:
    """A sleeping GPU is woken, and one that is allocated but unused is tested, as a prolog needs."""

    watch_seconds = WATCH_SECONDS

    def __init__(self, survey: Survey, daemon: DaemonLink, *, force: bool) -> None:
        self._survey, self._daemon, self._force = survey, daemon, force

    def runner(self, *identities: Identity) -> Runner:
        tenancies = [self._survey.tenancy(identity.address) for identity in identities]
        for tenancy in tenancies:
            tenancy.note_probe_end()  # a job that has just ended may linger, as a probe does
        return Runner(self._survey.supervisor, self, *tenancies)

    def why_declined(self, identity: Identity, partition: Partition) -> Skip | None:
        """Give the obstacle that the last look shows, if any."""
        gpu = self._survey.node.gpus[identity.address]
        reading, pids = gpu.reading, tenants(gpu.reading)
        indices = [one.index for one in gpu.identity.partitions]
        if not is_same_card(gpu.identity, identity) or indices != [one.index for one in identity.partitions]:
            return _CHANGED
        if reading and pids != frozenset() and not self._force:
            return _IN_USE if pids else _UNSURE
        situation = Situation(
            identity, reading and replace(reading, suspended=False), Occupancy(), partition.index
        )
        permitted = permit(self.settings.probe, situation, time.monotonic())
        return permitted if isinstance(permitted, Skip) else None

    @property
    def settings(self) -> Settings:
        return self._survey.settings

    @property
    def lock_seconds(self) -> float:
        return self.settings.probe.timeout_seconds + 1

    @property
    def exit_seconds(self) -> float:
        """A stuck probe fails the daemon's GPU too, so it gets as long as the daemon would give it."""
        report = self._daemon.report
        return max(self.settings.probe.timeout_seconds, report.probe_timeout_seconds if report else 0)

    async def consult(self) -> None:
        await self._daemon.ask_for_pauses()

    async def sample(self, address: str) -> None:
        await self._survey.look(address)

    def is_allocated(self, _: str, /) -> bool:
        return False

    def objection(self, address: str) -> Skip | None:
        return self._daemon.pause_of(address)

    def may_stay_beside_tenant(self, _: ProbeRequest, /) -> bool:
        return self._force
