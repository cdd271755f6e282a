"""The NVLinks, one by one and summed."""

from collections import Counter
from collections.abc import Mapping

import pynvml
from msgspec.structs import replace

from hip_exporter.host.pci import parse_address
from hip_exporter.model.sample import Link, Links
from hip_exporter.vendors.nvidia.queries import CONSTANT, COSTLY_SECONDS, Queries

_ALL_LINKS = 2**32 - 1
_CARRIES_TRAFFIC = (pynvml.NVML_NVLINK_STATE_ACTIVE, pynvml.NVML_NVLINK_STATE_SLEEP)
_TRAFFIC_KIBIBYTES = {
    "receive": pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
    "transmit": pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
}
_ERRORS = {
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: "crc",
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: "replay",
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: "recovery",
    # NVLink 5 has these in their place.
    pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: "recovery",
    pynvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: "symbol",
    pynvml.NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS: "integrity",
}
_BIT_ERROR_RATIO = pynvml.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER
_NO_ERRORS_EXPONENT = 255
_FAR_END_KINDS = {
    pynvml.NVML_NVLINK_DEVICE_TYPE_IBMNPU: "cpu",
    pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH: "switch",
}
_NO_ADDRESS = "0000:00:00.0"


class NvLinks:
    """NVML says `inactive` of a failed link and of one with no peer alike, so no link here is `down`."""

    def __init__(self, itemized: bool) -> None:
        self._itemized = itemized
        self._count = 0
        # A link that goes down stops answering. Its last count stays in the sum, which would else seem reset.
        self._last_errors: dict[tuple[str, int], int] = {}

    def read(self, gpu: Queries) -> Links:
        # A count that fails to read, or falls with a link, must not hide that link.
        count = gpu.fields({"links": pynvml.NVML_FI_DEV_NVLINK_LINK_COUNT}).get("links")
        self._count = max(self._count, count or 0)
        states = gpu.fields(
            {link: (pynvml.NVML_FI_DEV_NVLINK_GET_STATE, link) for link in range(self._count)}
        )
        if not states:
            return Links(itemized=self._itemized, none_listed=True) if count == 0 else Links()
        return self._describe(gpu, {link: state in _CARRIES_TRAFFIC for link, state in states.items()})

    def _describe(self, gpu: Queries, is_up: Mapping[int, bool]) -> Links:
        up = [link for link in is_up if is_up[link]]
        counters = gpu.fields(
            {(field, link): (field, link) for link in up for field in (*_ERRORS, _BIT_ERROR_RATIO)},
            COSTLY_SECONDS,
        )
        each = [_link(gpu, link, counters) if is_up[link] else Link(link, "inactive") for link in is_up]
        if self._itemized:
            each = [
                replace(one, traffic_bytes=_traffic(gpu, one.index)) if is_up[one.index] else one
                for one in each
            ]
        return Links(
            states={"up": len(up), "down": 0},
            traffic_bytes=_traffic(gpu, _ALL_LINKS) if up else {},
            errors=self._error_sums(each),
            each=tuple(each),
            itemized=self._itemized,
        )

    def _error_sums(self, links: list[Link]) -> dict[str, int]:
        answered = {(kind, link.index): count for link in links for kind, count in link.errors.items()}
        self._last_errors.update(answered)
        sums: Counter[str] = Counter()
        for (kind, _), count in self._last_errors.items():
            sums[kind] += count
        return {kind: sums[kind] for kind, _ in answered}


def _link(gpu: Queries, link: int, counters: Mapping[tuple[int, int], int]) -> Link:
    return Link(
        index=link,
        state="up",
        far_end=_far_end(gpu, link),
        errors={kind: counters[field, link] for field, kind in _ERRORS.items() if (field, link) in counters},
        bit_error_ratio=_unpack_ratio(counters.get((_BIT_ERROR_RATIO, link))),
    )


def _far_end(gpu: Queries, link: int) -> str | None:
    """A switch in another machine, or outside a virtual one, has an address of all ones or all zeros."""
    remote = gpu.get("NvLinkRemotePciInfo", link, keep_seconds=CONSTANT)
    address = parse_address(remote.busId) if remote else None
    if address not in (None, _NO_ADDRESS):
        return address
    return _FAR_END_KINDS.get(gpu.get("NvLinkRemoteDeviceType", link, keep_seconds=CONSTANT))


def _unpack_ratio(packed: int | None) -> float | None:
    if packed is None:
        return None
    mantissa, exponent = (packed >> 8) & 0xF, packed & 0xFF
    return 0.0 if exponent == _NO_ERRORS_EXPONENT else float(f"{mantissa}e-{exponent}")


def _traffic(gpu: Queries, link: int) -> dict[str, int]:
    wanted = {direction: (field, link) for direction, field in _TRAFFIC_KIBIBYTES.items()}
    return {direction: size * 1024 for direction, size in gpu.fields(wanted).items()}
