"""How `hip-exporter compare --html` grows with a delivery: 640 simulated nodes against 64."""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from hip_exporter.cli.main import main
from rigs.delivery import planted_delivery, write_records


def least_cpu_seconds(nodes: int) -> float:
    """The best of five runs in this process, so that Python's start does not flatter the ratio."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        files, times = write_records(folder, planted_delivery(nodes)), []
        for _ in range(5):
            began = time.process_time()
            main(["compare", *files, "--html", f"{folder}/delivery.html"])
            times.append(time.process_time() - began)
    return min(times)


if __name__ == "__main__":
    few, many = least_cpu_seconds(64), least_cpu_seconds(640)
    print(f"64 nodes: {few:.3f} s. 640 nodes: {many:.3f} s, {many / few:.1f} times as long.")
