"""Learns what a card has when it is well, so that the loss of a sensor or a link can be seen."""

import re
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from hip_exporter.health.record import Card
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Links, Reading

_ADD_IN_CARD = re.compile(r"PCIE|\bNVL\b|[GR]TX|QUADRO|TITAN|\b(?:A[1-4]0?|L\d+S?|T4)\b", re.IGNORECASE)


def is_an_add_in_card(model: str) -> bool:
    """It is on no NVSwitch. A bridge is optional, so one such card may have links and the next none."""
    return _ADD_IN_CARD.search(model) is not None


def sensors_of(reading: Reading) -> set[str]:
    """The load is not among them, since MIG takes it away by design."""
    names = {f"{sensor} temperature" for sensor in reading.temperatures_celsius}
    names.update(f"{clock} clock" for clock in reading.clocks_hertz)
    return names if reading.power_watts is None else {*names, "power"}


def after_reading(card: Card, identity: Identity, reading: Reading) -> Card:
    """`identity` is the one that came with the reading. Another driver may offer other sensors."""
    is_same_driver = identity.driver_version in (None, card.identity.driver_version)
    sensors = (card.sensors if is_same_driver else frozenset()) | sensors_of(reading)
    links = {
        link.index: link.far_end or card.links.get(link.index)
        for link in reading.links.each
        if link.state == "up"
    }
    if sensors == card.sensors and links.items() <= card.links.items():
        return card
    return replace(card, sensors=sensors, links={**card.links, **links})


def short_of_their_peers(gpus: Mapping[str, tuple[Identity, Links]]) -> dict[str, list[int]]:
    """The links that a GPU should have, where it lacks some and most others of its model have all up."""
    by_model = defaultdict[str, dict[str, Links]](dict)
    for address, (identity, links) in gpus.items():
        if identity.model and (links.each or links.none_listed):
            by_model[identity.model][address] = links
    short: dict[str, list[int]] = {}
    for model, like in by_model.items():
        doubtful = [address for address, links in like.items() if _lacks_some(links)]
        if doubtful and not is_an_add_in_card(model):
            whole = [links for links in like.values() if _is_fully_meshed(links)]
            if 2 * len(whole) >= len(like):
                short |= {one: [link.index for link in like[one].each or whole[0].each] for one in doubtful}
    return short


def _lacks_some(links: Links) -> bool:
    return links.none_listed or any(link.state == "inactive" for link in links.each)


def _is_fully_meshed(links: Links) -> bool:
    """Links that all lead to one other GPU are a bridge between a pair, and say nothing of a third."""
    ends = {link.far_end for link in links.each}
    is_pair = len(ends) == 1 and ends.isdisjoint((None, "switch"))
    return {link.state for link in links.each} == {"up"} and not is_pair
