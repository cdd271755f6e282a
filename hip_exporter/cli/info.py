"""`hip-exporter info` lists each device: what it is, where it sits and what it is joined to."""

import argparse
import asyncio
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from hip_exporter.cli.exit_codes import COULD_NOT_TELL, HEALTHY
from hip_exporter.cli.output import plain, print_json, print_table, size, target_name
from hip_exporter.cli.wiring import hop_lines, link_lines, nic_lines, peer_lines, read_wiring
from hip_exporter.config.settings import Settings
from hip_exporter.errors import UserError
from hip_exporter.examining.survey import Survey
from hip_exporter.host.routes import Routes
from hip_exporter.model.device import Identity, Partition, Properties
from hip_exporter.model.sample import Reading
from hip_exporter.probing.probe import Probe, make_request
from hip_exporter.supervisor import Supervisor

Device = dict[str, Any]

_MOST_AT_ONCE = 8
_WORDS = {
    "pci": "PCI",
    "uuid": "UUID",
    "ecc": "ECC",
    "l2": "L2",
    "vbios": "VBIOS",
    "nics": "NICs",
    "numa": "NUMA",
    "pcie": "PCIe",
}
_UNITS: dict[str, Callable[[int], str | None]] = {
    "_bytes_per_second": lambda rate: f"{rate / 1e9:,.0f} GB/s",
    "_bytes": size,
    "_hertz": lambda hertz: f"{hertz / 1e6:,.0f} MHz",
    "_bits": lambda bits: f"{bits} bits",
    "_per_second": lambda transfers: f"{transfers / 1e9:g} GT/s",
}
_LISTS: dict[str, Callable[[Any], Iterable[str]]] = {
    "links": link_lines,
    "peers": peer_lines,
    "nics": nic_lines,
    "pcie_hops": hop_lines,
}


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    devices = asyncio.run(_describe_all(settings))
    if not devices:
        raise UserError("there is no device to list: run `hip-exporter doctor`")
    if arguments.json:
        print_json({"devices": devices})
    else:
        for device in devices:
            _print(device)
    return (
        HEALTHY
        if any(device["name"] or device["total_memory_bytes"] for device in devices)
        else COULD_NOT_TELL
    )


async def _describe_all(settings: Settings) -> list[Device]:
    async with Supervisor() as supervisor:
        survey, slots = Survey(supervisor, settings), asyncio.Semaphore(_MOST_AT_ONCE)
        identities = await survey.take()
        routes = survey.routes(identities)

        async def describe(identity: Identity, partition: Partition) -> Device:
            async with slots:
                return await _describe(survey, identity, partition, routes)

        return await asyncio.gather(*(describe(one, part) for one in identities for part in one.partitions))


async def _describe(survey: Survey, identity: Identity, partition: Partition, routes: Routes) -> Device:
    """Give what the runtime says, filled in from the sample, which is all there is with no runtime."""
    sample = survey.samples.get(identity.address)
    reading = sample.reading if sample and sample.reading else Reading()
    error = "The GPU is asleep, and is left so." if reading.suspended else survey.silence(identity)
    known: Device = dict.fromkeys(Properties.__struct_fields__)
    if error is None:
        result = await Probe(
            survey.supervisor, make_request(survey.settings, identity, partition, None)
        ).result()
        error = None if result.outcome == "pass" else result.message
        if result.properties:
            known |= msgspec.structs.asdict(result.properties.corrected_by(identity))
    for part in reading.partitions:
        if part.index is not None and part.index == partition.index:
            total, used = part.memory_size_bytes, part.memory_used_bytes
            free = None if total is None or used is None else total - used
            reading = replace(reading, memory_size_bytes=total, memory_free_bytes=free)
    sampled = {
        "name": identity.model,
        "architecture": identity.architecture,
        "pci_address": None if identity.vendor == "cpu" else identity.address,
        "total_memory_bytes": reading.memory_size_bytes,
        "ecc_enabled": reading.reliability.ecc_enabled,
    }
    known |= {key: value for key, value in sampled.items() if known[key] is None}
    wiring = read_wiring(str(survey.settings.path.sysfs), identity.address, reading, routes)
    return {
        "gpu": identity.address,
        "partition": partition.index,
        "name": None,
        "vendor": identity.vendor,
        "index": identity.index,
        "uuid": partition.uuid or identity.uuid,
        "serial": identity.serial,
        "driver_version": identity.driver_version,
        "vbios_version": identity.vbios_version,
        **dict.fromkeys(("platform", "runtime_version", "architecture", "compute_capability", "pci_address")),
        "total_memory_bytes": None,
        "free_memory_bytes": reading.memory_free_bytes,
        **known,
        **msgspec.structs.asdict(wiring),
        "error": error,
    }


def _print(device: Device) -> None:
    print(plain(f"{target_name(device['gpu'], device['partition'])}  {device['name'] or ''}"))
    shown = {key: value for key, value in device.items() if key not in ("gpu", "partition", "name")}
    print_table(
        ("", *line) for key, value in shown.items() if value is not None for line in _lines(key, value)
    )
    print()


def _lines(key: str, value: Any) -> list[tuple[str, object]]:
    if key not in _LISTS:
        return [_line(key, value)]
    return [("" if row else _line(key, value)[0], text) for row, text in enumerate(_LISTS[key](value))]


def _line(key: str, value: Any) -> tuple[str, object]:
    if unit := next((suffix for suffix in _UNITS if key.endswith(suffix)), None):
        key, value = key.removesuffix(unit), _UNITS[unit](value)
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, tuple):
        value = " x ".join(map(str, value))
    first, *rest = key.split("_")
    return " ".join([_WORDS.get(first, first.capitalize()), *rest]), value
