"""What is usual among like cards, and how one card differs from that. The limits are ours."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low

from hip_exporter.examining.card import Card

# field: its name. A card must have the usual value.
SETUP = {"vbios_version": "VBIOS", "driver_version": "driver", "power_cap_watts": "cap"}
# field: its name, and a card may have up to this many times the median, and this many more.
WEAR = {
    "retired_pages": ("retired pages", 2, 8),
    "remapped_rows": ("remapped rows", 2, 2),
    "uncorrected_errors": ("uncorrectable errors", 1, 0),
    "corrected_errors": ("corrected errors", 10, 1000),
}
_EXPECTED_IF_KNOWN_OF = 2 / 3  # only one of an MI250's two dies has a power cap


def setup_of(card: Card, field: str) -> str | None:
    value = getattr(card, field)
    return f"{value:.0f} W" if field == "power_cap_watts" and value is not None else value


class Norm:
    """Any setup that a baseline has is usual. In a delivery, only one that is commoner than each other is."""

    def __init__(self, cards: Sequence[Card], *, is_baseline: bool = False) -> None:
        self._is_baseline = is_baseline
        self.setups = {
            field: Counter(filter(None, (setup_of(card, field) for card in cards))) for field in SETUP
        }
        known = {
            field: [value for card in cards if (value := getattr(card, field)) is not None]
            for field in (*SETUP, *WEAR)
        }
        self._commonest = {field: counts.most_common(2) for field, counts in self.setups.items()}
        self._medians = {field: median_low(known[field]) for field in WEAR if known[field]}
        self._expected = {
            field for field, values in known.items() if len(values) > _EXPECTED_IF_KNOWN_OF * len(cards)
        }

    def differences(self, card: Card) -> Iterator[str]:
        for field, (name, times, more) in WEAR.items():
            count, usual = getattr(card, field), self._medians.get(field, 0)
            if count is not None and count > times * usual + more:
                yield f"{count:,} {name} ({'baseline' if self._is_baseline else 'median'} {usual:,})"
        for field, name in SETUP.items():
            if (value := setup_of(card, field)) and (usual_setup := self._instead_of(field, value)):
                yield f"{name} {value} ({usual_setup})"
        names = SETUP | {field: name for field, (name, *_) in WEAR.items()}
        if unread := [names[one] for one in names if one in self._expected and getattr(card, one) is None]:
            yield f"{', '.join(unread)} not read"

    def _instead_of(self, field: str, value: str) -> str | None:
        counts = self.setups[field]
        other, count = next((one for one in self._commonest[field] if one[0] != value), (None, 0))
        if self._is_baseline:
            return f"baseline {other}" if other and value not in counts else None
        return (
            f"{count} {'other has' if count == 1 else 'others have'} {other}"
            if count >= counts[value]
            else None
        )
