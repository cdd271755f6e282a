"""Repeats the daemon's last answer to AMD's device plugin while the daemon is away.

Run as `python -m hip_exporter.withdrawal.standby SOCKET`. A new standby takes over from a running one.
"""

import asyncio
import signal
import sys

from hip_exporter.withdrawal.health_service import HealthService, unhealthy
from hip_exporter.withdrawal.socket_files import SocketFiles

_LOOK_SECONDS = 0.5


async def _serve(files: SocketFiles) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    service = await HealthService(files.listen(files.standby), lambda: unhealthy(files.read_answer())).start()
    while not stopping.is_set():
        # A daemon that was killed has not handed over.
        if files.read_answer() and files.is_free:
            files.hand_over()
        await asyncio.sleep(_LOOK_SECONDS)
    await service.close()


if __name__ == "__main__":
    try:
        asyncio.run(_serve(SocketFiles(sys.argv[1])))
    except OSError as error:
        sys.exit(f"cannot stand by at {sys.argv[1]}: {error}")
