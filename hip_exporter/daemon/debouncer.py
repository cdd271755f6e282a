"""Changes come in bursts, one a GPU. A burst is acted on once."""

import asyncio
from collections.abc import Callable

_LONGEST_SECONDS = 1.0


class Debouncer:
    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._began = 0.0
        self._end: asyncio.TimerHandle | None = None

    def note_change(self, patience_seconds: float) -> None:
        """Wait this long for another change that is due. It may never come, as from a blocked GPU."""
        now = self._loop.time()
        if self._end is None:
            self._began = now
        self.cancel()
        end = min(now + patience_seconds, self._began + _LONGEST_SECONDS)
        self._end = self._loop.call_at(end, self._finish)

    def cancel(self) -> None:
        if self._end:
            self._end.cancel()
            self._end = None

    def _finish(self) -> None:
        self._end = None
        self._on_end()
