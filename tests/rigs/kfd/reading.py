"""What the product says of an emulated machine."""

import json

from rigs.kfd.cards import target


def unit_name(card, unit):
    """The name by which an operator would know it."""
    if target(card) in ("gfx942", "gfx950"):
        return f"xcc{unit.xcc}/se{unit.engine}/cu{unit.index}"
    if target(card).startswith("gfx9"):
        return f"se{unit.engine}/sh{unit.array}/cu{unit.index}"
    return f"se{unit.engine}/sa{unit.array}/wgp{unit.index}"


def counted(metrics, name, label="reason", **labels):
    """The series of a family that are above zero, by one label."""
    return {key: value for key, value in metrics.by(label, name, **labels).items() if value}


def probed(daemon, *addresses, runs=1):
    """Wait until so many probes have passed or failed on each GPU, and give that scrape."""

    def done(metrics):
        return all((metrics.value("hip_probe_runs_total", gpu=address) or 0) >= runs for address in addresses)

    return daemon.wait_for(done, timeout=120)


def skipped(daemon, address, reason):
    """Wait until a probe of the GPU is skipped for this reason, and give that scrape."""
    return daemon.wait_for(lambda one: one.value("hip_probe_skips_total", gpu=address, reason=reason), 120)


def status_of(daemon, address):
    report = daemon.status()
    return next(gpu for gpu in report["gpus"] if gpu["gpu"] == address)


def check(machine, *flags):
    """Run `hip-exporter check`, and give its exit code and what it says of each GPU."""
    result = machine.run("check", "--json", "--probe.timeout=2m", *flags)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)["gpus"]


def not_passed(probe):
    return {one["name"]: one for one in probe["checks"] if one["status"] != "pass"}
