"""What `check` shows: its progress, and its report."""

from collections.abc import Sequence

from msgspec import Struct

from hip_exporter.acceptance.rates import Rates, rate_text, rates_of
from hip_exporter.cli.output import plain, print_table, size, target_name
from hip_exporter.cli.peers_output import print_peers
from hip_exporter.cli.summary import name_findings
from hip_exporter.examining.burn_in import Extremes
from hip_exporter.examining.examination import TargetReport
from hip_exporter.model.health import Finding, Verdict
from hip_exporter.model.peers import PeerReport
from hip_exporter.model.probe import CheckResult, Level
from hip_exporter.probing.repeats import has_failed

_MOST_COLUMNS = 4


class CheckReport(Struct, frozen=True):
    verdict: Verdict
    message: str
    injected: bool
    gpus: Sequence[TargetReport]
    findings: Sequence[Finding]  # the daemon's, that no one GPU can carry
    daemon: str  # whether it has the results, and if not, why
    level: Level
    exporter_version: str
    kernels: str  # their release, which a baseline must share
    interrupted: bool
    kernel_log_error: str | None  # why the drivers' messages could not be read
    host: str
    finished_unix: float
    duration_seconds: float  # as asked for; 0 but for a burn-in
    probe_only: bool
    peers: PeerReport | None = None


def print_report(report: CheckReport) -> None:
    findings = [("node", finding) for finding in report.findings]
    findings += [(target.gpu, finding) for target in report.gpus for finding in target.findings]
    findings += report.peers.named_findings if report.peers else []
    named = name_findings(findings)
    print(f"{report.verdict}{' (injected)' if report.injected else ''}: {named or report.message}")
    if report.gpus:
        print()
        print_table(
            map(_row, report.gpus), ("GPU", "Model", "Verdict", "Checks", "Units", "GPU time", "Seed")
        )
    if len(report.gpus) == 1 and report.gpus[0].probes and report.gpus[0].probes[0].checks:
        print()
        print_table(
            map(_check_row, report.gpus[0].probes[0].checks), ("Check", "Result", "GPU time", "Notes")
        )
    _print_rates([(target, rates) for target in report.gpus if (rates := rates_of(target.probes))])
    if rows := [_burn_in_row(target, target.burn_in) for target in report.gpus if target.burn_in]:
        print()
        print_table(rows, ("GPU", "Rounds", "Hottest", "Most power", "Clock", "Throttled", "New errors"))
    for target in report.gpus:
        if target.verdict != "ok" or any(map(has_failed, target.probes)):
            print("\n" + plain(f"{target_name(target.gpu, target.partition)}: {target.message}"))
        for advice in dict.fromkeys(finding.advice for finding in target.findings if finding.advice):
            print(plain(advice))
        if target.evidence:
            print(plain(f"Replay: {target.evidence.get('replay_command')} (add --json for the evidence)"))
    for note in dict.fromkeys(filter(None, (target.unreached_tensor_path for target in report.gpus))):
        print("\n" + plain(note))
    if report.peers:
        print_peers(report.peers)
    if report.kernel_log_error and any(target.burn_in for target in report.gpus):
        print(
            "\n"
            + plain(f"Faults that only the kernel log shows were not looked for: {report.kernel_log_error}.")
        )
    print("", *(plain(finding.message) for finding in report.findings), plain(report.daemon), sep="\n")


def _row(target: TargetReport) -> tuple[object, ...]:
    verdict = f"{target.verdict} (injected)" if target.injected else target.verdict
    cells: tuple[object, ...] = (target_name(target.gpu, target.partition), target.model, verdict)
    if not target.probes or not (probe := target.probes[0]).checks:
        return (*cells, None, None, None, None)
    passed = sum(check.status == "pass" for check in probe.checks)
    units = probe.coverage and f"{len(probe.coverage.seen)}/{probe.coverage.expected or '?'}"
    seconds = sum(check.duration_seconds or 0 for check in probe.checks)
    return (*cells, f"{passed}/{len(probe.checks)}", units, _time(seconds), probe.seed)


def _check_row(check: CheckResult) -> tuple[object, ...]:
    variants = f"{len(check.variants)} patterns" if check.name == "memory" and check.variants else None
    notes = [
        *check.bad_units[:8],
        size(check.tested_bytes),
        variants or " ".join(check.variants),
    ]
    return check.name, check.status, _time(check.duration_seconds), ", ".join(filter(None, notes))


def _print_rates(measured: Sequence[tuple[TargetReport, Rates]]) -> None:
    """A row for each rate, with a column for each GPU, in as many tables as it takes."""
    names = dict.fromkeys(name for _, rates in measured for name in rates)
    for first in range(0, len(measured), _MOST_COLUMNS):
        some = measured[first : first + _MOST_COLUMNS]
        print()
        print_table(
            (
                [name, *(rate_text(name, rates[name]) if name in rates else None for _, rates in some)]
                for name in names
            ),
            ("Rate", *(target_name(target.gpu, target.partition) for target, _ in some)),
        )


def _burn_in_row(target: TargetReport, seen: Extremes) -> tuple[object, ...]:
    hottest = max(seen.hottest_celsius.values(), default=None)
    clocks = [
        f"{hertz / 1e6:.0f}" for hertz in (seen.lowest_busy_clock_hertz, seen.highest_clock_hertz) if hertz
    ]
    return (
        target_name(target.gpu, target.partition),
        f"{target.rounds} ({target.failed_rounds} with a failure)" if target.failed_rounds else target.rounds,
        hottest and f"{hottest:.0f} °C",
        seen.most_watts and f"{seen.most_watts:.0f} W",
        f"{' to '.join(clocks)} MHz" if clocks else None,
        ", ".join(f"{cause} {share:.0%}" for cause, share in seen.throttled_ratio.items()) or "none",
        ", ".join(f"{count} {name}" for name, count in seen.new_errors.items()) or "none",
    )


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds * 1000:,.2f} ms"
