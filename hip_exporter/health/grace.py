"""Tells a driver that has not loaded yet, or is being upgraded, from one that has failed to bind."""

from hip_exporter.health.record import DriverLoad, NodeRecord
from hip_exporter.model.device import Vendor
from hip_exporter.sampling.inventory import Inventory


class DriverGrace:
    """The grace runs from the boot, or from when the driver was last bound. A restart does not renew it."""

    def __init__(self, record: NodeRecord) -> None:
        self.gone_since_unix: dict[Vendor, float | None] = {}
        self.loads: dict[Vendor, DriverLoad] = {}
        self._unbound: set[Vendor] = set()
        self.absorb(record)

    def follow(self, inventory: Inventory, now_unix: float) -> None:
        on_bus = inventory.on_bus.values()
        bound = {gpu.vendor for gpu in on_bus if gpu.bound} - inventory.changing_drivers
        for vendor in bound:
            self._follow_load(vendor, inventory.driver_load_ids.get(vendor), now_unix)
        self._unbound = {gpu.vendor for gpu in on_bus} - bound
        for vendor in {gpu.vendor for gpu in on_bus}:
            if vendor in bound:
                self.gone_since_unix[vendor] = None
            elif self.gone_since_unix.get(vendor, inventory.uptime_seconds) is None:
                self.gone_since_unix[vendor] = now_unix

    def seconds_gone(self, vendor: Vendor, inventory: Inventory, now_unix: float) -> float | None:
        """For how long no card has been bound to the vendor's driver, or None while one is."""
        if vendor not in self.gone_since_unix:
            return inventory.uptime_seconds
        since = self.gone_since_unix[vendor]
        return None if since is None else now_unix - since

    def seconds_running(self, vendor: Vendor, inventory: Inventory, now_unix: float) -> float | None:
        """For how long the vendor's driver has been there, as far as that is known."""
        came_unix = self.loads[vendor].came_unix if vendor in self.loads else None
        return inventory.uptime_seconds if came_unix is None else now_unix - came_unix

    def absorb(self, record: NodeRecord) -> None:
        """Take in a record of this boot. What we have seen ourselves is newer than it."""
        self.gone_since_unix = {**record.driver_gone_since_unix, **self.gone_since_unix}
        dated = {vendor: load for vendor, load in self.loads.items() if load.came_unix}
        self.loads = {**self.loads, **record.driver_loads, **dated}
        self._unbound |= {
            vendor for vendor, since in record.driver_gone_since_unix.items() if since
        } - dated.keys()

    def take_times(self, record: NodeRecord) -> None:
        self.gone_since_unix, self.loads = dict(record.driver_gone_since_unix), dict(record.driver_loads)

    def _follow_load(self, vendor: Vendor, load_id: int | None, now_unix: float) -> None:
        """A new id shows an upgrade that we did not see, as when an operator evicts our Pod for it."""
        last = self.loads.get(vendor, DriverLoad())
        is_new = vendor in self._unbound or (None not in (last.id, load_id) and last.id != load_id)
        self.loads[vendor] = DriverLoad(load_id or last.id, now_unix if is_new else last.came_unix)
