"""Over 90% of every unit's register file holds values that change each round, and are summed each round."""

import re

from hip_exporter.checks.harness.movement import filling_each_unit, is_rdna, movement_job, shares_its_units
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.checks.harness.vote import vote
from hip_exporter.model.device import Properties
from hip_exporter.vendors.runtime import CannotTestError

_ROUNDS = 24
_CDNA = re.compile(r"gfx90[8a]|gfx94[012]|gfx950")


def applies_to(properties: Properties) -> bool:
    """A CPU would keep these values on its stack."""
    return properties.platform != "cpu"


def live_registers(properties: Properties) -> int:
    """Give the kernel's LIVE_REGISTERS."""
    return 464 if _CDNA.fullmatch(properties.architecture) else 232


def run(trial: Trial) -> None:
    if shares_its_units(trial):
        raise CannotTestError("unsupported", "The registers check needs an idle GPU on AMD.")
    properties = trial.workspace.properties
    blocks_per_unit = 3 if is_rdna(properties) else 1
    job = movement_job("unit_registers", _ROUNDS, live_registers(properties), blocks_per_unit=blocks_per_unit)
    if properties.architecture == "gfx1151":
        # Its save area may hold only two blocks a unit (see harness/sweep.py), so leave no LDS for a third.
        job = filling_each_unit(trial, job)
    vote(trial, {"wrong bits, then a sum": job})
