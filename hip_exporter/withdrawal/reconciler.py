"""The loop that keeps something in the API server as we want it, whoever else changes it."""

import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, TypeVar

from hip_exporter.withdrawal.api_server import ApiError

Wanted = TypeVar("Wanted")

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_CONFLICT_TRIES = 4


class Reconciler(ABC, Generic[Wanted]):
    """Runs on a thread of its own, so that an API server that is away delays nothing else."""

    def __init__(self, wanted: Wanted, on_change: Callable[[], None]) -> None:
        self.error: str | None = None
        self._wanted, self._on_change = wanted, on_change
        self._has_news = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._keep_in_step, name=type(self).__name__, daemon=True)

    def close(self) -> None:
        """Stop writing. What has been written stays, since a restart mends no GPU."""
        self._is_closed = True
        self._has_news.set()

    @abstractmethod
    def _reconcile(self) -> float:
        """Look, and write what differs from `_wanted`. Give the seconds to the next look. Raises ApiError."""

    @abstractmethod
    def _shown(self) -> object:
        """Give all that the daemon shows of it."""

    def _want(self, wanted: Wanted) -> None:
        if wanted != self._wanted:
            self._wanted = wanted
            self._has_news.set()
        if self._thread.ident is None:
            self._thread.start()

    def _keep_in_step(self) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        while not self._is_closed:
            self._has_news.clear()
            before = self._shown(), self.error
            try:
                wait_seconds = self._reconcile_past_conflicts()
                self.error, retry_seconds = None, _FIRST_RETRY_SECONDS
            except ApiError as error:
                self.error, wait_seconds = str(error), retry_seconds
                retry_seconds = min(2 * retry_seconds, _LONGEST_RETRY_SECONDS)
            if (self._shown(), self.error) != before:
                self._on_change()
            self._has_news.wait(wait_seconds * random.uniform(0.5, 1.0))  # so that a fleet drifts apart

    def _reconcile_past_conflicts(self) -> float:
        """The kubelet writes the same Node, and may come between our read and our write."""
        for _ in range(_CONFLICT_TRIES - 1):
            try:
                return self._reconcile()
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        return self._reconcile()
