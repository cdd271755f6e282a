"""`hip-exporter check`: its verdict is the worst of its probes, the readings and the daemon's findings."""

import argparse
import asyncio
import contextlib
import functools
import time
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from hip_exporter import __version__
from hip_exporter.acceptance.baseline import Baseline, kernels_release, read_baseline
from hip_exporter.acceptance.rates import find_slow
from hip_exporter.cli.arguments import add_gpus, duration
from hip_exporter.cli.check_output import CheckReport, print_report
from hip_exporter.cli.exit_codes import COULD_NOT_TELL, FAULT, HEALTHY
from hip_exporter.cli.output import print_json
from hip_exporter.cli.progress import Progress
from hip_exporter.config.settings import Settings
from hip_exporter.errors import UserError
from hip_exporter.examining.card import describe_card
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.examination import Examination, Plan, TargetReport
from hip_exporter.examining.peers import examine_peers
from hip_exporter.examining.rounds import FindSlow, Stop, burn_in, examine_once
from hip_exporter.examining.survey import Survey
from hip_exporter.health.rules import RULES
from hip_exporter.health.verdict import worst
from hip_exporter.host.gpu_ids import device_file_vendor, find_gpu
from hip_exporter.host.name import host_name
from hip_exporter.model.checks import CHECK_NAMES
from hip_exporter.model.device import CPU_ADDRESS, Identity
from hip_exporter.model.probe import FaultKind, Injection, Level
from hip_exporter.probing.repeats import Attempt
from hip_exporter.supervisor import Supervisor


def add_arguments(_: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_gpus(parser)
    levels = "standard adds rates, and deep all free memory and a sustained load"
    add("--level", choices=get_args(Level), help=f"{levels}; default: quick, or deep with --duration")
    add("--duration", type=duration, metavar="TIME", help="burn in: go on testing for this long")
    add("--strict", action="store_true", help="exit 1 for a degraded GPU too, or fewer than gpus.expected")
    add("--peers", action="store_true", help="also send data between every two GPUs, verified and timed")
    add("--baseline", metavar="FILE", help="judge by the --json of a run on a good node")
    add("--seed", type=_seed, metavar="N", help="replay an earlier probe")
    add("--hunt", choices=CHECK_NAMES, metavar="NAME", help="also run this check again and again")
    add("--probe-only", action="store_true", help="leave readings and the daemon out of the verdict")
    add("--force", action="store_true", help="test a GPU even though a process is using it")
    add("--inject", choices=get_args(FaultKind), help="make a fault on purpose, to see it found")
    add("--inject-check", choices=CHECK_NAMES, metavar="NAME", help="in this check; default: integer")
    add("--inject-unit", metavar="UNIT", help="on this unit, such as sm17; default: the seed picks one")


def _seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 20 or int(text) >= 2**64:
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number below 2^64")
    return int(text)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    plan = _plan(arguments)
    baseline = (
        read_baseline(arguments.baseline, plan.attempt.level) if arguments.baseline is not None else None
    )
    with Progress() as progress:
        report = asyncio.run(_check(settings, arguments.gpu, plan, baseline, progress))
    if arguments.json:
        print_json(report)
    else:
        print_report(report)
    if report.verdict == "failed" or (plan.strict and report.verdict == "degraded"):
        return FAULT
    return HEALTHY if report.verdict == "ok" else COULD_NOT_TELL


def _plan(arguments: argparse.Namespace) -> Plan:
    if not arguments.inject and (arguments.inject_check or arguments.inject_unit):
        raise UserError("--inject-check and --inject-unit need --inject")
    check = arguments.inject_check or "integer"
    level: Level = arguments.level or ("deep" if arguments.duration else "quick")
    # Only the deep level has a sustained load of its own.
    hunt = arguments.hunt or ("sustained" if arguments.duration and level != "deep" else None)
    return Plan(
        attempt=Attempt(level, arguments.seed, hunt),
        force=arguments.force,
        injection=Injection(arguments.inject, check, arguments.inject_unit) if arguments.inject else None,
        probe_only=arguments.probe_only,
        strict=arguments.strict,
        peers=arguments.peers,
        duration_seconds=arguments.duration or 0.0,
    )


async def _check(
    settings: Settings, names: Sequence[str], plan: Plan, baseline: Baseline | None, progress: Progress
) -> CheckReport:
    stop = Stop()
    async with Supervisor() as supervisor, DaemonLink(settings) as daemon:
        survey = Survey(supervisor, settings)
        looking = asyncio.gather(survey.take(), daemon.refresh())
        if await stop.cuts_short(looking):
            raise UserError("interrupted")
        found, _ = looking.result()
        if not plan.probe_only:
            await stop.cuts_short(daemon.stand_in_if_away(supervisor))
        settings = survey.settings = daemon.settings_in_force()
        gone = [] if plan.probe_only else daemon.missing_gpus(found)
        chosen = _choose(found, gone, names)
        present = [identity for identity in chosen if identity not in gone]
        if baseline:
            baseline.require_models(present)
        slow = functools.partial(find_slow, baseline=baseline.rates() if baseline else {})
        judge_rates: FindSlow = (lambda _: {}) if plan.probe_only else slow
        if plan.duration_seconds:
            targets = await burn_in(survey, present, plan, daemon, judge_rates, stop, progress.say)
        else:
            progress.expect(present)
            examinations = [Examination(survey, one, plan, daemon, progress.show) for one in present]
            targets = await examine_once(examinations, judge_rates, stop)
        if baseline and plan.strict and not plan.probe_only:
            targets = [baseline.judge_card(target) for target in targets]
        peers = None
        if plan.peers:
            # A GPU that has failed could hang each of its pairs, and they would tell nothing new.
            failed = {target.gpu for target in targets if target.verdict == "failed"}
            sound = [identity for identity in present if identity.address not in failed]
            good = baseline.peers if baseline else None
            peers = await examine_peers(survey, sound, plan, daemon, good, stop, progress.count_pairs)
        await stop.cuts_short(daemon.flush(is_stopping=False))
        if not plan.probe_only:
            await stop.cuts_short(daemon.refresh())  # our own results may have begun or ended a finding
            if not names:  # it may not have answered at first
                gone = daemon.missing_gpus(found)
                chosen = [*present, *gone]
    targets += [_not_found(identity) for identity in chosen if identity in gone]
    findings = []
    if not plan.probe_only:
        identities = {identity.address: identity for identity in chosen}
        targets = [_with_daemons(target, identities[target.gpu], daemon) for target in targets]
        findings = [] if names else daemon.node_findings()

    verdicts = [target.verdict for target in targets]
    message = f"{verdicts.count('ok')} of {len(targets)} passed the {plan.attempt.level} level."
    if not targets:
        hint = "`--gpu cpu` tests the host." if found else "Run `hip-exporter doctor`."
        message = f"There is no GPU to test. {hint}"
    if peers:
        verdicts, message = [*(verdicts or ["unknown"]), peers.verdict], f"{message} {peers.message}"
    if stop.is_set():
        verdicts.append("unknown")
        message = f"The {'burn-in' if plan.duration_seconds else 'test'} was stopped early."
    if daemon.silence and not plan.probe_only:
        verdicts, message = [*verdicts, "unknown"], f"{message} The daemon does not answer."
    elif daemon.unread:
        verdicts, message = [*verdicts, "unknown"], f"{message} The daemon's stored findings cannot be read."
    answering = sum(not survey.silence(identity) for identity in present)
    if not names and answering < (survey.machine.expected or 0):
        shortfall = f"gpus.expected is {settings.gpus.expected}, and only {answering} are found."
        verdicts, message = [*verdicts, "unknown"], f"{message} {shortfall}"
        if plan.strict and not findings and "missing" not in settings.health.disabled_rules:
            findings = [RULES["missing"].finding("missing", shortfall, time.time())]
    return CheckReport(
        verdict=worst([*verdicts, *(finding.verdict for finding in findings)]),
        message=message,
        injected=plan.injection is not None,
        gpus=targets,
        findings=findings,
        kernel_log_error=survey.kernel_log_error,
        daemon="An injected fault is never handed to the daemon." if plan.injection else daemon.note,
        level=plan.attempt.level,
        exporter_version=__version__,
        kernels=kernels_release(),
        interrupted=stop.is_set(),
        host=host_name(),
        finished_unix=time.time(),
        duration_seconds=plan.duration_seconds,
        probe_only=plan.probe_only,
        peers=peers,
    )


def _choose(found: Sequence[Identity], gone: Sequence[Identity], names: Sequence[str]) -> list[Identity]:
    """The cpu device has an index too, but `--gpu 0` must not pass a node that has lost its GPUs."""
    chosen = dict.fromkeys(one for name in names for one in _find(found, gone, name)) or [*found, *gone]
    wants_cpu = any(name.strip().lower() == CPU_ADDRESS for name in names)
    return [identity for identity in chosen if wants_cpu or identity.address != CPU_ADDRESS]


def _find(found: Sequence[Identity], gone: Sequence[Identity], name: str) -> list[Identity]:
    """A GPU that is here may have taken the device file of one that has gone.

    A GPU that gives no readings has not said which device file is its own, so it may be the one meant.
    """
    for candidates in (found, [*found, *gone]):
        with contextlib.suppress(UserError):
            return [find_gpu(candidates, name)]
    vendor = device_file_vendor(name)
    unnamed = [one for one in found if one.vendor == vendor and one.model is None]
    return unnamed or [find_gpu([*found, *gone], name)]


def _not_found(identity: Identity) -> TargetReport:
    card = describe_card(identity, None)
    return TargetReport(
        identity.address, None, identity.model, "unknown", "The GPU cannot be found.", card=card
    )


def _with_daemons(target: TargetReport, identity: Identity, daemon: DaemonLink) -> TargetReport:
    findings, evidence = daemon.findings_on(identity, target.partition)
    return replace(target.with_findings(findings), evidence=target.evidence or evidence)
