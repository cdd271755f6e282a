"""Lists what users depend on in whichever hip_exporter is imported: its surface.

To record a release, run this file with PYTHONPATH set to that release's root and its tests folder, and keep
the output in tests/released/, less any JSON key that the manual does not show.
"""

import argparse
import contextlib
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import get_args
from unittest import mock

import yaml

import hip_exporter
from hip_exporter.cli.main import main
from hip_exporter.config.keys import KEYS
from hip_exporter.health.rules import RULES
from hip_exporter.metrics import catalogue
from hip_exporter.model.health import Verdict
from hip_exporter.model.probe import FailureReason, SkipReason
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.staged import Stage

ROOT = Path(hip_exporter.__file__).parents[1]
_ROUTES = ("/", "/metrics", "/-/healthy", "/-/ready")
# What lies deeper than these in a command's JSON is internal, and so is a file that builds another.
_PUBLIC_JSON = re.compile(r"JSON of \w+(\.(devices|steps|gpus(\.findings|\.evidence|\.skip)?))?")
_PUBLIC_FILES = (
    "container/Containerfile",
    "grafana/compose.yml",
    "grafana/dashboards/*",
    "helm/hip-exporter/Chart.yaml",
    "kubernetes/**/*.yaml",
    "kubernetes/**/*.json",
    "prometheus/*.yml",
    "slurm/*",
    "systemd/*",
)


def observe(folder):
    """Give a set of facts by subject, such as "flags of check" or "metric hip_gpu_up"."""
    facts = defaultdict(set)
    for source in (_command_line(), _settings(), _metrics(), _deploy(), _running(Path(folder))):
        for subject, found in source:
            facts[subject].update(map(str, found))
    return dict(facts)


def lost(recorded, facts):
    """Give what a release had and `facts` lacks."""
    gone = {subject: sorted(set(had) - facts.get(subject, set())) for subject, had in recorded.items()}
    return {subject: missing for subject, missing in gone.items() if missing}


def _subcommands(command):
    """A command's flags are added only when it is the one that is run."""
    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        with contextlib.suppress(SystemExit):
            main([command])
    return next(action.choices for action in parse.call_args.args[0]._actions if action.dest == "command")


def _command_line():
    yield "commands", _subcommands("serve")
    for command in _subcommands("serve"):
        actions = _subcommands(command)[command]._actions
        yield f"arguments of {command}", [sum(not one.option_strings for one in actions)]
        for action in actions:
            if action.dest not in KEYS or command == "serve":
                yield f"flags of {command}", action.option_strings
                subject = f"{command} {(action.option_strings or [action.dest])[0]}"
                yield subject, action.choices or ()
                if action.default not in (None, False, [], argparse.SUPPRESS):
                    yield subject, [f"default {action.default}"]


def _settings():
    yield "settings", [f"{key.name}={key.default}" for key in KEYS.values()]
    for key in KEYS.values():
        yield f"values of {key.name}", key.metavar.split("|") if "|" in key.metavar else ()


def _metrics():
    for family in catalogue.FAMILIES:
        yield f"metric {family.name}", [family.kind, *catalogue.label_names(family)]
    yield "rules", RULES
    for name, words in {"verdicts": Verdict, "skips": SkipReason, "failures": FailureReason}.items():
        yield name, get_args(words)


def _deploy():
    deploy = ROOT / "deploy"
    for pattern in _PUBLIC_FILES:
        for path in deploy.glob(pattern):
            yield f"files of {path.parent.relative_to(ROOT)}", [path.name]
    for path in (deploy / "prometheus").glob("*.yml"):
        yield f"rules of {path.name}", re.findall(r"- (?:alert|record): (\w+)\n", path.read_text())
    yield from _keys("chart values", yaml.safe_load((deploy / "helm/hip-exporter/values.yaml").read_text()))


def _keys(subject, value):
    if isinstance(value, dict):
        yield subject, value
        for key, inner in value.items():
            yield from _keys(f"{subject}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(subject, inner)


def _running(folder):
    tree, stage = AmdTree(folder / "sys", [MI300X]), Stage(folder)
    (gpu,) = tree.addresses
    daemon = stage.daemon(tree)

    def run(situation, command, *arguments):
        done = daemon.run(command, *arguments, "--json", "--web.listen-address=127.0.0.1:0")
        yield "exit codes", [f"{command} {situation}: {done.returncode}"]
        shapes = _keys(f"JSON of {command}", json.loads(done.stdout or "null"))
        yield from ((subject, keys) for subject, keys in shapes if _PUBLIC_JSON.fullmatch(subject))

    yield from run("of a healthy GPU", "info")
    yield from run("of a healthy GPU", "doctor")
    yield from run("with a bad flag", "check", "--no-such-flag")
    yield from run("with no daemon", "status")
    for act in ("pass", "all-alike", "error", "wrong"):
        stage.script(act)
        yield from run(f"with probes that are `{act}`", "check", f"--path.state={folder / act}")
    yield from run("of a faulty GPU", "doctor")

    with daemon:
        daemon.wait_for(lambda now: now.verdict(gpu) == "failed")
        yield "routes", [f"{path} {daemon.get(path)[0]}" for path in _ROUTES]
        yield from run("of a faulty GPU", "status")
        yield from run("of a faulty GPU", "report", gpu)
        stage.script("pass")
        yield from run("of a faulty GPU", "clear", gpu)
        daemon.wait_for(lambda now: now.verdict(gpu) == "ok")
        yield from run("of a healthy GPU", "drill", gpu, "wrong-answer")
        yield from run("of a healthy GPU", "status")
        yield from run("of a healthy GPU", "pause")
        yield from run("of a paused GPU", "resume")
    yield "exit codes", [f"serve on SIGTERM: {daemon.process.returncode}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        surface = {subject: sorted(found) for subject, found in observe(scratch).items() if found}
    print(yaml.safe_dump(surface, default_flow_style=None, width=110), end="")
