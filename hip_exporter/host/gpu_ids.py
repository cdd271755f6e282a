"""The ways in which people and schedulers name a GPU."""

import re
from collections.abc import Collection

from hip_exporter.errors import UserError
from hip_exporter.host.pci import parse_address
from hip_exporter.model.device import Identity, Vendor

_DEVICE_FILES: dict[Vendor, str] = {"nvidia": r"/dev/nvidia\d+", "amd": r"/dev/dri/(?:card|renderD)\d+"}


def find_gpu(identities: Collection[Identity], text: str) -> Identity:
    """Find the one GPU that an address, UUID, index or device file names."""
    name = parse_address(text) or _plain(text)
    found = [identity for identity in identities if name in _names(identity)]
    if len(found) == 1:
        return found[0]
    addresses = ", ".join(identity.address for identity in found or identities) or "none"
    if found:
        raise UserError(f"{text!r} names several GPUs: give one of the addresses {addresses}")
    raise UserError(f"no GPU is called {text!r}: give an address, a UUID or an index (here: {addresses})")


def device_file_vendor(text: str) -> Vendor | None:
    return next((vendor for vendor, form in _DEVICE_FILES.items() if re.fullmatch(form, text.strip())), None)


def _plain(name: str) -> str:
    return name.strip().lower().removeprefix("gpu-")


def _names(identity: Identity) -> set[str]:
    patterns: list[tuple[str, object]] = [
        ("{}", identity.address),
        ("{}", identity.index),
        ("{}", identity.uuid),
        ("/dev/nvidia{}", identity.device_minor),
    ]
    for partition in identity.partitions:
        patterns += [
            ("{}", partition.uuid),
            ("/dev/dri/card{}", partition.card_minor),
            ("/dev/dri/renderD{}", partition.render_minor),
        ]
    return {_plain(pattern.format(value)) for pattern, value in patterns if value is not None}
