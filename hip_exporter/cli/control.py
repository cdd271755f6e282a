"""`hip-exporter pause`, `resume`, `clear` and `drill`"""

import argparse
from typing import get_args

from hip_exporter.cli.arguments import GPU_ID, add_gpus, duration
from hip_exporter.cli.exit_codes import HEALTHY
from hip_exporter.cli.output import plain, print_json
from hip_exporter.config.settings import Settings
from hip_exporter.control.client import ask
from hip_exporter.control.messages import Clear, Drill, Pause, Request, Resume, StopDrill
from hip_exporter.model.probe import FaultKind

_TIMEOUT_SECONDS = 20.0


def add_arguments(command: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    if command in ("pause", "resume"):
        add_gpus(parser)
    if command == "clear":
        add("gpu", metavar="ID", help=f"{GPU_ID}, or `node` to accept the node's GPUs and state as they are")
        add("--rule", action="append", default=[], metavar="NAME", help="only this finding; may repeat")
        add("--forget", action="store_true", help="also forget the links and sensors that it used to have")
    if command == "drill":
        add("gpu", metavar="ID", help=GPU_ID)
        add("kind", choices=(*get_args(FaultKind), "stop"), help="the fault to stage, or `stop` to end it")
    if default := {"pause": "30m", "drill": "5m"}.get(command):
        lasts = f"how long it lasts; default: {default}"
        add("--for", dest="seconds", type=duration, default=default, metavar="TIME", help=lasts)


def _request(arguments: argparse.Namespace) -> Request:
    match arguments.command:
        case "pause":
            return Pause(tuple(arguments.gpu), arguments.seconds)
        case "resume":
            return Resume(tuple(arguments.gpu))
        case "clear":
            return Clear(arguments.gpu, tuple(arguments.rule), arguments.forget)
        case _ if arguments.kind == "stop":
            return StopDrill(arguments.gpu)
        case _:
            return Drill(arguments.gpu, arguments.kind, arguments.seconds)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    message = ask(settings.path, _request(arguments), _TIMEOUT_SECONDS).message
    if arguments.json:
        print_json({"message": message})
    else:
        print(plain(message))
    return HEALTHY
