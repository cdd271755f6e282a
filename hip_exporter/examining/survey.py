"""One look at the machine, for the commands that need no daemon. It uses the daemon's own samplers."""

from collections import Counter
from collections.abc import Callable, Sequence

from hip_exporter.clock import Clock
from hip_exporter.config.settings import Settings
from hip_exporter.errors import UserError
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.journal import SilentJournal
from hip_exporter.health.node import EVERY_GPU, Node
from hip_exporter.health.record import NodeRecord
from hip_exporter.host.kernel_log import KernelLog
from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.host.pci import DRIVERS
from hip_exporter.host.routes import Routes, find_routes
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Sample, Sampled
from hip_exporter.probing.tenancy import Tenancy
from hip_exporter.sampling.inventory import take_inventory
from hip_exporter.sampling.machine import Machine
from hip_exporter.supervisor import Supervisor

_FRESH_SECONDS = 60.0  # a command samples when it needs to, and not by the interval


class Survey:
    """Holds the samplers and a health engine for as long as one command runs. It stores nothing."""

    def __init__(self, supervisor: Supervisor, settings: Settings, record: NodeRecord | None = None) -> None:
        self.supervisor, self.settings = supervisor, settings
        self.machine = Machine(supervisor, settings, self._take)
        self.samples: dict[str, Sample] = {}
        self.listeners: list[Callable[[Sampled], None]] = []
        self.kernel_events: Counter[tuple[str, str]] = Counter()  # by address and kind
        self.kernel_log_error: str | None = None
        self._kernel_log = KernelLog(settings.path.kernel_log, settings.path.procfs)
        boot = self._kernel_log.boot_id if record else None
        self.node = Node(record or NodeRecord(), boot, Clock(), SilentJournal(), waits=False)
        self._tenancies: dict[str, Tenancy] = {}

    def tenancy(self, address: str) -> Tenancy:
        if address not in self._tenancies:
            sees_host_pids = in_host_pid_namespace(self.settings.path.procfs)
            self._tenancies[address] = Tenancy(self.node.gpus[address], sees_host_pids=sees_host_pids)
        return self._tenancies[address]

    def routes(self, identities: Sequence[Identity]) -> Routes:
        """Give the routes between these GPUs, by their latest readings."""
        readings = {address: sample.reading for address, sample in self.samples.items() if sample.reading}
        return find_routes(str(self.settings.path.sysfs), identities, readings)

    def _take(self, sampled: Sampled) -> None:
        if tenancy := self._tenancies.get(sampled.sample.identity.address):
            sampled = tenancy.without_our_probe(sampled)
        self.samples[sampled.sample.identity.address] = sampled.sample
        self.node.take_sample(sampled, _FRESH_SECONDS)
        for listener in self.listeners:
            listener(sampled)

    async def take(self) -> list[Identity]:
        """Give every device, by address, those that cannot be sampled too."""
        self.machine.scan()
        if self.machine.bus_error:
            raise UserError(f"{self.machine.bus_error}; see path.sysfs")
        self.node.follow_time()
        paused = self.node.paused_until_unix
        self.machine.sample([address for address in paused if address], all_paused=EVERY_GPU in paused)
        await self.machine.settled()
        self.node.take_inventory(take_inventory(self.machine))
        found = {address: Identity(address, gpu.vendor) for address, gpu in self.machine.on_bus.items()}
        found |= {address: sample.identity for address, sample in self.samples.items()}
        return [found[address] for address in sorted(found.keys() & self.node.gpus.keys())]

    async def look(self, address: str) -> None:
        """Take a sample now. If none comes, the GPU is left with no reading."""
        before = self.samples[address]
        await self.machine.look(before.identity.vendor, address)
        if self.samples[address] is before:  # the sampler has died, or the GPU has gone
            self.machine.sample()
            await self.machine.settled()
        if self.samples[address] is before:
            self.node.gpus[address].note_no_sample_is_due()

    def judge(self, gpu: Gpu) -> None:
        self.read_kernel_log()
        if gpu.reading is None:
            self.machine.scan()  # it may have left the bus
            self.node.take_inventory(take_inventory(self.machine))
            for event in self._kernel_log.earlier:
                if event.address == gpu.address:
                    gpu.explain_silence(event)
        self.node.judge_readings(gpu, self.settings)

    def catch_up(self) -> None:
        """Judge every GPU as a daemon that started now would, by what was logged since the last."""
        self.read_kernel_log()
        if self.kernel_log_error is None:
            self.node.note_earlier_events(self._kernel_log.backlog)
            if self._kernel_log.boot_id or not self.node.has_stored_cards:
                self.node.replay(self._kernel_log.take_backlog(self.node.stored_cursor), is_counted=False)
        self.node.judge(self.settings)

    def read_kernel_log(self) -> None:
        """Give the engine what the drivers have logged since the command began."""
        try:
            events = self._kernel_log.read()
        except UserError as error:
            events, self.kernel_log_error = [], str(error)
        for event in events:
            self.kernel_events[event.address, event.kind] += 1
            self.node.take_kernel_event(event)

    def silence(self, identity: Identity) -> str | None:
        """Why a device gives no readings, if it gives none."""
        sample, on_bus = self.samples.get(identity.address), self.machine.on_bus.get(identity.address)
        if sample:
            return None if sample.reading else "; ".join(problem.message for problem in sample.problems)
        if on_bus and not on_bus.bound:
            return (
                f"the {DRIVERS[identity.vendor]} driver is not bound to it: install the driver, or see dmesg"
            )
        return self.machine.backend_errors().get(identity.vendor) or "its driver does not offer it"
