"""What the probes of one partition have shown so far."""

from collections.abc import Mapping

from msgspec.structs import replace

from hip_exporter.model.probe import COMPILING, OPENING, WAITING, ProbeResult, Skip
from hip_exporter.model.snapshot import CheckStatus, ProbeStatus
from hip_exporter.model.tensor_path import unreached_tensor_path
from hip_exporter.probing.repeats import has_failed, has_tested


def with_skip(status: ProbeStatus, skip: Skip) -> ProbeStatus:
    return replace(status, skip=skip, skips=_one_more(status.skips, skip.reason))


def counts_only(status: ProbeStatus) -> ProbeStatus:
    """Forget every result, and keep the counters, which must never fall."""
    return ProbeStatus(
        status.partition, status.runs, status.failures, status.skips, status.verified_operations
    )


def with_result(status: ProbeStatus, result: ProbeResult) -> ProbeStatus:
    status = replace(status, last=result, skip=None, properties=result.properties or status.properties)
    verified = sum(check.verified_operations for check in result.checks)
    status = replace(status, verified_operations=status.verified_operations + verified)
    if result.skip:
        status = with_skip(status, result.skip)
    if has_tested(result):
        status = replace(status, runs=status.runs + 1)
    if result.outcome == "pass" and not unreached_tensor_path(result):
        status = replace(status, has_reached_tensor_path=True)
    if has_failed(result):
        status = replace(status, failures=_one_more(status.failures, result.outcome))
    if has_tested(result) or result.checks:
        status = _with_checks(status, result)
    return status


def _with_checks(status: ProbeStatus, result: ProbeResult) -> ProbeStatus:
    """An earlier pass must not stand beside a probe that never got that far."""
    checks = {
        check.name: CheckStatus(check.status == "pass", result.finished_unix, check.duration_seconds)
        for check in result.checks
        if check.status in ("pass", "wrong_answer")
    }
    if has_failed(result) and result.stage and result.stage not in (OPENING, COMPILING, WAITING):
        checks.setdefault(result.stage, CheckStatus(False, result.finished_unix))
    latencies = (check.launch_latency_seconds for check in result.checks)
    status = replace(
        status,
        checks=checks,
        coverage=result.coverage,
        launch_latency_seconds=next(filter(None, latencies), None),
    )
    if result.level == "quick" or (result.outcome == "pass" and not _has_rates(result)):
        return status
    return replace(
        status,
        bytes_per_second={
            path: rate for check in result.checks for path, rate in check.bytes_per_second.items()
        },
        operations_per_second={
            kind: rate for check in result.checks for kind, rate in check.operations_per_second.items()
        },
        rates_unix=result.finished_unix,
    )


def _has_rates(result: ProbeResult) -> bool:
    return any(check.bytes_per_second or check.operations_per_second for check in result.checks)


def _one_more(counts: Mapping[str, int], key: str) -> dict[str, int]:
    return {**counts, key: counts.get(key, 0) + 1}
