"""What a record of a test says of the card itself."""

from collections.abc import Mapping

from msgspec import Struct

from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading


class Card(Struct, frozen=True):
    """Who a card is, how it is set up, and what it has been through. None is unknown."""

    index: int | None = None
    serial: str | None = None
    uuid: str | None = None
    part_number: str | None = None
    vbios_version: str | None = None
    driver_version: str | None = None
    power_cap_watts: float | None = None
    retired_pages: int | None = None
    remapped_rows: int | None = None
    # NVIDIA counts these over a card's life, and AMD since its driver was loaded.
    corrected_errors: int | None = None
    uncorrected_errors: int | None = None


def describe_card(identity: Identity, reading: Reading | None) -> Card:
    reading = reading or Reading()
    memory = reading.reliability

    def errors(kind: str, since_load: int | None) -> int | None:
        return max((n for n in (memory.lifetime_errors.get(kind), since_load) if n is not None), default=None)

    return Card(
        index=identity.index,
        serial=identity.serial,
        uuid=identity.uuid,
        part_number=identity.part_number,
        vbios_version=identity.vbios_version,
        driver_version=identity.driver_version,
        power_cap_watts=reading.power_cap_watts,
        retired_pages=_total(memory.bad_pages),
        remapped_rows=_total(memory.remapped_rows),
        corrected_errors=errors("corrected", _total(memory.corrected)),
        uncorrected_errors=errors("uncorrected", _total(memory.uncorrected)),
    )


def _total(counts: Mapping[str, int]) -> int | None:
    return sum(counts.values()) if counts else None
