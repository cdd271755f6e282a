"""The command line: a table of commands, each in a module of its own.

A command's module has `run(arguments, settings)`, which gives the exit code, and
`add_arguments(command, parser)` if it takes more than `--json` and the settings. It is imported only when it
runs, which keeps the daemon small. Whatever needs a library is imported late, so that a broken installation
exits 2 like any other error.
"""

import argparse
import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from hip_exporter import __version__
from hip_exporter.cli.exit_codes import COULD_NOT_TELL
from hip_exporter.errors import UserError

_MANUAL = (
    "The manual begins at README.md, and docs/commands.md describes each command. "
    "The deb and the rpm put both under /opt/hip-exporter."
)

# name: its module, and what it does
_COMMANDS = {
    "serve": ("serve", "sample, probe and serve metrics (the default)"),
    "info": ("info", "list each device and its properties"),
    "check": (
        "check",
        "test the GPUs now, with or without a daemon; exits 0 healthy, 1 fault, 2 could not tell",
    ),
    "compare": ("compare", "judge a delivery by the `check --json` of each node; exits 0 if all is accepted"),
    "doctor": ("doctor", "find what keeps the exporter from working here, and give the cure"),
    "status": ("status", "show the daemon's verdicts; exits 0 healthy, 1 fault, 2 could not tell"),
    "report": ("report", "print all that is known of one card, for its vendor's return desk"),
    "pause": ("control", "take the daemon off the GPUs, and return once it holds no handle"),
    "resume": ("control", "end a pause"),
    "retest": ("retest", "prove a GPU after its repair; exits 0 back in service, 1 fault, 2 could not tell"),
    "clear": ("control", "say that a person has seen to a GPU's findings, or stop expecting a missing GPU"),
    "drill": ("control", "send a staged fault through to the alerts"),
    "job": ("job", "rank what may have harmed a job, from Prometheus; exits 0 no suspect, 1 suspects"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"hip_exporter.cli.{_COMMANDS[command][0]}")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    from hip_exporter.config.flags import add_settings_flags

    parser = _Parser(
        prog="hip-exporter",
        description="A Prometheus exporter that makes AMD and NVIDIA GPUs prove that they still compute.",
        epilog=f"With no command, it serves. `hip-exporter serve --help` lists the settings. {_MANUAL}",
    )
    parser.add_argument("--version", action="version", version=f"hip-exporter {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version")):
        argv = ["serve", *argv]
    for name, (_, summary) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=_MANUAL, allow_abbrev=False
        )
        if name == argv[0]:
            if name != "serve":
                command.add_argument("--json", action="store_true", help="print JSON")
            getattr(_module(name), "add_arguments", lambda *_: None)(name, command)
            add_settings_flags(command, listed=name == "serve")
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        commands.choices[arguments.command].error(_explain(unknown))
    return arguments


def _explain(unknown: Sequence[str]) -> str:
    import difflib

    from hip_exporter.config.flags import settings_flags

    message = f"unrecognized arguments: {' '.join(unknown)}"
    if _COMMANDS.keys() & unknown:
        return f"{message}. The command goes first, before any flag"
    near = difflib.get_close_matches(unknown[0].partition("=")[0], settings_flags(), n=1, cutoff=0.8)
    return f"{message}; did you mean {near[0]}?" if near else message


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 1 drains nodes, so no error of our own may ever give it."""
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except SystemExit:  # after --help or --version
        raise
    except UserError as error:
        _complain(f"hip-exporter: {error}\n")
    except KeyboardInterrupt:
        _complain("hip-exporter: interrupted\n")
    except BrokenPipeError:
        pass  # the reader has seen enough, as `head` has
    except BaseException:
        _complain(traceback.format_exc())
    finally:
        _drop_unwritable_output()
    return COULD_NOT_TELL


def _run(argv: Sequence[str]) -> int:
    from hip_exporter.config.loading import load_settings

    try:
        arguments = _parse(argv)
        exit_code: int = _module(arguments.command).run(arguments, load_settings(arguments))
        return exit_code
    finally:
        if sys.stdout:
            sys.stdout.flush()


def _complain(text: str) -> None:
    with contextlib.suppress(Exception):  # standard error is closed, full or gone
        sys.stderr.write(text)


def _drop_unwritable_output() -> None:
    """Or Python's last flush would fail too, and exit 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
