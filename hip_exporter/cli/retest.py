"""`hip-exporter retest`: the way back after a repair."""

import argparse
import asyncio

import msgspec
from msgspec import Struct

from hip_exporter.cli.arguments import GPU_ID
from hip_exporter.cli.exit_codes import COULD_NOT_TELL, FAULT, HEALTHY
from hip_exporter.cli.output import plain, print_json
from hip_exporter.cli.progress import Progress
from hip_exporter.cli.summary import describe_finding, name_findings
from hip_exporter.config.settings import Settings
from hip_exporter.control.client import ask
from hip_exporter.control.messages import Retest, RetestPlan
from hip_exporter.errors import UserError
from hip_exporter.examining.rounds import prove
from hip_exporter.health.verdict import worst
from hip_exporter.model.health import Finding, Verdict
from hip_exporter.probing.repeats import Attempt

_TIMEOUT_SECONDS = 20.0


class RetestReport(Struct, frozen=True):
    gpu: str
    verdict: Verdict
    message: str  # what came of the probes
    ended: tuple[str, ...]  # rules
    remaining: tuple[Finding, ...]
    passed: bool = False  # every probe that was to run


def add_arguments(_: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gpu", metavar="ID", help=GPU_ID)
    parser.add_argument("--force", action="store_true", help="test it even though a process is using it")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    plan = ask(settings.path, Retest(arguments.gpu), _TIMEOUT_SECONDS).retest
    assert plan
    report = _retest(plan, settings, force=arguments.force)
    if arguments.json:
        print_json(report)
    else:
        named = name_findings((report.gpu, finding) for finding in report.remaining)
        print(plain(f"{report.verdict}: {named or report.gpu}"), plain(report.message), sep="\n")
        print(f"Ended: {', '.join(report.ended) or 'nothing'}.")
        print("Remaining:" if report.remaining else "Nothing remains.")
        for finding in report.remaining:
            print(*describe_finding(report.gpu, finding), sep="\n")
    verdicts = {report.verdict, *(finding.verdict for finding in report.remaining)}
    if "failed" in verdicts:
        return FAULT
    return HEALTHY if report.passed and "unknown" not in verdicts else COULD_NOT_TELL


def _retest(plan: RetestPlan, settings: Settings, *, force: bool) -> RetestReport:
    if any(finding.rule == "missing" for finding in plan.findings):
        return RetestReport(plan.gpu, "failed", "It cannot be probed, since it has gone.", (), plan.findings)
    attempts = msgspec.convert(plan.attempts, list[Attempt]) or [Attempt("quick")]
    with Progress() as progress:
        progress.say(f"Running {' and '.join(attempt.in_words for attempt in attempts)} on {plan.gpu}.")
        targets, daemon = asyncio.run(prove(settings, plan.gpu, attempts, progress.show, force=force))
    gpu = next((one for one in daemon.report.gpus if one.gpu == plan.gpu), None) if daemon.report else None
    if gpu is None or daemon.silence:
        raise UserError(f"the daemon has not said what became of {plan.gpu}. {daemon.note}")
    remaining = tuple(finding for finding in gpu.findings if not finding.drill)
    left = {rule for finding in remaining for rule in (finding.rule, *finding.awaited)}
    had = (rule for finding in plan.findings for rule in (finding.rule, *finding.awaited))
    return RetestReport(
        gpu=plan.gpu,
        verdict=worst([gpu.verdict, *(target.verdict for target in targets)]),
        message=" ".join(dict.fromkeys(target.message for target in targets)),
        ended=tuple(rule for rule in dict.fromkeys(had) if rule not in left),
        remaining=remaining,
        passed=all(one.probes and one.probes[-1].outcome == "pass" and not one.skip for one in targets),
    )
