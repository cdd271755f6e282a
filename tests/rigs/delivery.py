"""The records of a simulated delivery, as `check --level deep --json` would write them."""

import json
import random
from pathlib import Path

RATES = {
    "bytes_per_second": {"vram": 4.3e12, "host_to_device": 55e9, "device_to_host": 54e9},
    "operations_per_second": {"fp32": 1.3e14, "fp64": 6.5e13, "bf16": 6.2e14, "fp8": 1.2e15, "int8": 1.3e15},
}


def node_record(number, gpus=8, noise=0.02):
    """`noise` is each rate's standard deviation. Sound cards have a little wear too."""
    chance = random.Random(number)

    def gpu(index):
        address = f"0000:{5 + 16 * index:02x}:00.0"
        rates = {
            key: {name: rate * chance.gauss(1, noise) for name, rate in some.items()}
            for key, some in RATES.items()
        }
        check = {"type": "CheckResult", "name": "sustained", "status": "pass", **rates}
        probe = {"address": address, "partition": None, "level": "deep", "seed": 1, "outcome": "pass"}
        return {
            "gpu": address,
            "model": "AMD Instinct MI300X OAM",
            "profile": "SPX",
            "verdict": "ok",
            "probes": [{**probe, "message": "Every check passed.", "finished_unix": 1e9, "checks": [check]}],
            "card": {
                "index": index,
                "serial": f"6924{number:04}{index:02}",
                "uuid": f"GPU-5eed{number:08x}{index:04x}",
                "vbios_version": "113-M3000100-102",
                "driver_version": "6.12.12",
                "power_cap_watts": 750.0,
                "retired_pages": chance.choice([0, 0, 0, 0, 1, 3]),
                "corrected_errors": chance.choice([0, 0, 0, 40]),
                "uncorrected_errors": 0,
            },
        }

    test = {"level": "deep", "duration_seconds": 1800, "kernels": "0123456789ab", "finished_unix": 1e9}
    return {"verdict": "ok", "host": f"n{number}", **test, "gpus": [gpu(index) for index in range(gpus)]}


def scale_rate(gpu, name, factor):
    for rates in (gpu["probes"][0]["checks"][0][key] for key in RATES):
        if name in rates:
            rates[name] *= factor


def write_records(folder, records):
    """A record that is bytes is written as it is."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = [Path(folder, f"{number}.json") for number in range(len(records))]
    for file, record in zip(files, records, strict=True):
        file.write_bytes(record if isinstance(record, bytes) else json.dumps(record, indent=2).encode())
    return list(map(str, files))


def planted_delivery(nodes=64):
    """Five cards, and all of n12, are unlike the rest."""
    records = [node_record(number) for number in range(nodes)]
    records[41]["gpus"][6]["card"] |= {"retired_pages": 200, "power_cap_watts": 500.0}
    records[3]["gpus"][0]["card"]["uncorrected_errors"] = 3
    records[20]["gpus"][7]["card"]["corrected_errors"] = 90_000
    scale_rate(records[7]["gpus"][2], "bf16", 0.82)
    scale_rate(records[55]["gpus"][4], "host_to_device", 0.5)
    for gpu in records[12]["gpus"]:
        gpu["card"]["vbios_version"] = "113-M3000100-099"
    return records
