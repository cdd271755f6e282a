"""`hip-exporter serve`"""

import argparse
import asyncio
import signal

from hip_exporter.cli.exit_codes import HEALTHY
from hip_exporter.config.loading import load_settings
from hip_exporter.config.settings import Settings
from hip_exporter.daemon.service import Service
from hip_exporter.logs import configure_logging
from hip_exporter.web.server import check_web_config


def add_arguments(_: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config.check", dest="config_check", action="store_true", help="validate the settings and exit"
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.config_check:
        check_web_config(settings.web)
        print("The settings are valid.")
        return HEALTHY
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the loop takes it over
    configure_logging(settings.log.level, settings.log.format)
    asyncio.run(Service(settings, lambda: load_settings(arguments)).run())
    return HEALTHY
