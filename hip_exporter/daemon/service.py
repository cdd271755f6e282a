"""Starts the daemon, reloads it and stops it."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable
from typing import Any

from hip_exporter import __version__
from hip_exporter.config.keys import keep_until_restart
from hip_exporter.config.settings import Settings
from hip_exporter.daemon.background import Background
from hip_exporter.daemon.commands import Commands
from hip_exporter.daemon.control_socket import ControlSocket
from hip_exporter.daemon.monitor import Monitor
from hip_exporter.daemon.systemd import Notifier
from hip_exporter.errors import UserError
from hip_exporter.logs import ErrorLog, configure_logging, log
from hip_exporter.metrics.exposition import Exposition
from hip_exporter.supervisor import Supervisor
from hip_exporter.web.server import WebServer
from hip_exporter.withdrawal.withdrawer import Withdrawer

_RELOAD_GATHER_SECONDS = 0.1  # a storm of signals costs one reload in this time
_RELOAD_SECONDS = 10.0


def _add_withdrawal(monitor: Monitor) -> Callable[[], None]:
    """Pass each snapshot through withdrawal. Give the call that ends it."""
    withdrawer = Withdrawer(monitor.settings, monitor.changed_on_another_thread)
    monitor.withdraw = lambda snapshot: withdrawer.act(snapshot, monitor.settings)
    return withdrawer.close


class Service:
    def __init__(self, settings: Settings, load_settings: Callable[[], Settings]) -> None:
        """Raises UserError if the port cannot be had."""
        self._settings, self._load_settings = settings, load_settings
        self._notifier = Notifier()
        self._exposition = Exposition()
        self._errors = ErrorLog()
        self._reload_asked = asyncio.Event()
        self._web = WebServer(
            settings.web,
            snapshot=self._exposition.snapshot,
            metrics=self._exposition.body,
            on_config_change=self._exposition.note_web_config,
        )

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        loop.set_exception_handler(self._log_unexpected)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        async with Supervisor() as supervisor, contextlib.AsyncExitStack() as cleanup:
            monitor = Monitor(supervisor, self._settings, self._exposition.publish)
            # With a node's name alone, it removes the taints that have been turned off.
            if self._settings.withdraw.is_on or self._settings.withdraw.own_node:
                cleanup.callback(_add_withdrawal(monitor))
            loop.add_signal_handler(signal.SIGHUP, self._reload_asked.set)
            await monitor.start()
            control = ControlSocket(self._settings.path.control_socket_path, Commands(monitor).answer)
            await control.keep_open(lambda: monitor.settings.sample.interval_seconds)
            reloading = loop.create_task(self._reload_when_asked(monitor))
            log.info("listening", address=self._web.address, version=__version__)
            self._notifier.notify("READY=1")
            self._feed_watchdog()

            await stopping.wait()
            log.info("stopping")
            self._notifier.notify("STOPPING=1")
            reloading.cancel()
            self._web.close()
            monitor.stop()
            await control.close()

    def _feed_watchdog(self) -> None:
        if seconds := self._notifier.watchdog_seconds:
            self._notifier.notify("WATCHDOG=1")
            asyncio.get_running_loop().call_later(seconds / 3, self._feed_watchdog)

    async def _reload_when_asked(self, monitor: Monitor) -> None:
        files = Background("reload")
        while await self._reload_asked.wait():
            await asyncio.sleep(_RELOAD_GATHER_SECONDS)
            self._reload_asked.clear()
            self._notifier.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                self._apply(monitor, await files.call(self._read_settings, _RELOAD_SECONDS))
            except UserError as error:
                monitor.reload_successful = False
                self._errors.report("reload", f"{error} (the old settings stay)")
                monitor.changed()
            self._notifier.notify("READY=1")

    def _read_settings(self) -> Settings:
        settings = self._keep_fixed_keys(self._load_settings())
        self._web.reload(settings.web)
        return settings

    def _apply(self, monitor: Monitor, settings: Settings | None) -> None:
        if settings is None:
            raise UserError("the settings cannot be read, because the disk does not answer")
        monitor.reload_successful, monitor.settings = True, settings
        configure_logging(settings.log.level, settings.log.format)
        self._errors.report("reload", None)
        log.info("reloaded")
        monitor.cycle()

    def _keep_fixed_keys(self, new: Settings) -> Settings:
        kept, refused = keep_until_restart(self._settings, new)
        if refused:
            log.warning("these settings change only with a restart", settings=", ".join(refused))
        return kept

    def _log_unexpected(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """The loop goes on. Running out of descriptors is the machine's trouble, and needs no traceback."""
        error = context.get("exception")
        if isinstance(error, OSError):
            self._errors.report("system", str(error))
        else:
            log.error("unexpected error", message=context["message"], exc_info=error)
