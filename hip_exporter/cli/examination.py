"""Tests one GPU on request. It drives the daemon's own health engine, so both judge a probe alike."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.cli.admission import LOCKED, look_for_tenants, make_way_for_tenants, why_declined
from hip_exporter.cli.burn_in import Extremes
from hip_exporter.cli.daemon_link import DaemonLink
from hip_exporter.cli.survey import Survey
from hip_exporter.control.messages import Probed
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.probe_findings import lacks_fabric
from hip_exporter.health.rules import RULES
from hip_exporter.health.verdict import as_configured, findings_on, worst
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.probe import Injection, ProbeResult, Skip, Stage
from hip_exporter.model.sample import Reading
from hip_exporter.probing.probe import Probe, make_request
from hip_exporter.probing.repeats import Attempt, has_failed, has_tested
from hip_exporter.probing.schedule import tenants

_STOPPED = Skip("interrupted", "The burn-in was stopped.")
_STUCK = Skip("busy", "The probe of another partition is stuck in the driver.")
_MOST_PROBES_KEPT = 8
# A burn-in's load lasts long enough to heat a card through, and leaves time for the round's memory sweep.
_LONGEST_LOAD_SECONDS = 120.0
_SHORTEST_LOAD_SECONDS = 5.0
_SWEEP_SECONDS = 10.0


class Plan(Struct, frozen=True):
    """What a person has asked for."""

    attempt: Attempt = Attempt("quick")
    force: bool = False
    injection: Injection | None = None
    probe_only: bool = False
    strict: bool = False
    peers: bool = False
    duration_seconds: float = 0.0  # for which to go on probing


class TargetReport(Struct, frozen=True):
    """What came of testing one partition, or one whole GPU."""

    gpu: str
    partition: int | None
    model: str | None
    verdict: Verdict
    message: str
    injected: bool = False
    skip: Skip | None = None
    findings: tuple[Finding, ...] = ()
    probes: tuple[ProbeResult, ...] = ()
    evidence: Document | None = None
    profile: str | None = None  # how the card is divided
    rounds: int = 0  # of a burn-in, `probes` has only the first, the failures and the last few
    burn_in: Extremes | None = None

    def with_findings(self, findings: Sequence[Finding]) -> "TargetReport":
        """Add findings. One of a rule that it has already takes that one's place."""
        if not findings:
            return self
        every = {(one.rule, one.partition): one for one in (*self.findings, *findings)}
        messages = [finding.message for finding in every.values()]
        messages += [self.skip.message] if self.skip else []
        return replace(
            self,
            verdict=worst([self.verdict, *(finding.verdict for finding in findings)]),
            message=" ".join(dict.fromkeys(messages)),
            findings=tuple(every.values()),
        )


OnStage = Callable[[Identity, Partition, Stage], None]


class Examination:
    """Looks at a GPU, probes each partition, repeats what failed, and looks again."""

    def __init__(
        self, survey: Survey, identity: Identity, plan: Plan, daemon: DaemonLink, on_stage: OnStage
    ) -> None:
        self.identity = identity
        self.had_tenant = False  # so its rates are not its own
        self._survey, self._plan, self._daemon, self._on_stage = survey, plan, daemon, on_stage
        self._gpu: Gpu = survey.node.gpus[identity.address]
        self._results: defaultdict[int | None, list[ProbeResult]] = defaultdict(list)
        self._rounds: Counter[int | None] = Counter()
        self._refusals: dict[int | None, Skip] = {}
        self._end = 0.0
        self._running: Probe | None = None
        self._is_begun = self._is_stuck = self._is_stopped = False

    async def run(self) -> None:
        self._end = time.monotonic() + self._plan.duration_seconds
        self._survey.judge(self._gpu)
        if self._has_failed():
            return  # the driver's word is enough, and a probe could hang
        if why := self._survey.silence(self.identity):
            self._refusals[None] = Skip("no_runtime", f"The GPU gives no readings: {why}")
            return
        self._is_begun = True
        async with self._survey.lock(self.identity.address) as lock:
            attempt = self._plan.attempt
            while await self._round(attempt, lock) and time.monotonic() < self._end:
                attempt = replace(attempt, seed=None)
        if not self._plan.probe_only and not self._is_stopped:
            await look_for_tenants(self._survey, self.identity, may_linger=self._gpu.has_pending_finding)
        self._survey.judge(self._gpu)

    async def measure_again(self) -> None:
        """Run another round, whose rates take the place of the first's."""
        earlier = {partition: list(results) for partition, results in self._results.items()}
        async with self._survey.lock(self.identity.address) as lock:
            if await self._round(self._plan.attempt, lock):
                for partition, results in earlier.items():
                    self._results[partition][: len(results)] = filter(has_failed, results)
        self._survey.judge(self._gpu)

    def stop(self) -> None:
        self._is_stopped = True
        if self._running:
            self._running.interrupt(_STOPPED.message)

    def reports(self) -> list[TargetReport]:
        self._survey.judge(self._gpu)
        partitions = [partition.index for partition in self.identity.partitions] if self._is_begun else [None]
        return [self._report(partition) for partition in partitions]

    def _has_failed(self) -> bool:
        return any(finding.verdict == "failed" for finding in self._findings())

    async def _round(self, attempt: Attempt, lock: int | None) -> bool:
        """Test each partition once. Give whether all passed in the end, so that more would tell something."""
        for partition in self.identity.partitions:
            if lock is None:
                self._refusals[partition.index] = LOCKED
            else:
                await self._test(partition, attempt, lock)
        self._survey.read_kernel_log()
        latched = as_configured(
            (one.finding for one in self._gpu.card.episodes), self._survey.settings.health
        )
        is_latched = any(finding.verdict == "failed" for finding in latched)
        return not self._refusals and not is_latched and all(map(_has_passed, self._results.values()))

    async def _test(self, partition: Partition, attempt: Attempt, lock: int) -> None:
        """Probe a partition, and again for as long as a failure waits for its repeat."""
        results: list[ProbeResult] = []
        while True:
            reading = await look_for_tenants(self._survey, self.identity, may_linger=not self._plan.force)
            if refusal := self._refusal(partition, reading):
                self._refusals[partition.index] = refusal
                break
            self.had_tenant = self.had_tenant or tenants(reading) != frozenset()
            results.append(await self._probe(partition, attempt, lock))
            target = self._gpu.targets.get(partition.index)
            if target is None or target.waiting is None or not has_failed(results[-1]):
                break
            attempt = target.waiting.attempt
        self._rounds[partition.index] += _has_passed(results)
        await self._hand_over(results)

    def _keep(self, result: ProbeResult) -> None:
        """A burn-in of any length takes the same memory."""
        kept = self._results[result.partition]
        kept.append(result)
        if len(kept) > _MOST_PROBES_KEPT:
            kept.remove(next((one for one in kept[1:-2] if not has_failed(one)), kept[1]))

    async def _probe(self, partition: Partition, attempt: Attempt, lock: int) -> ProbeResult:
        settings, identity = self._survey.settings, self.identity
        request = make_request(
            settings,
            identity,
            partition,
            attempt.level,
            attempt.seed,
            self._plan.injection,
            hunt=attempt.hunt,
        )
        left = (self._end - time.monotonic()) / len(identity.partitions) - _SWEEP_SECONDS
        if left > _SHORTEST_LOAD_SECONDS:
            load = min(left, _LONGEST_LOAD_SECONDS)
            request = replace(request, load_seconds=load, timeout_seconds=request.timeout_seconds + load)
        probe = self._running = Probe(
            self._survey.supervisor, request, lock, lambda stage: self._on_stage(identity, partition, stage)
        )
        probe.beside_tenant = self.had_tenant
        watching = (
            None
            if self._plan.force
            else asyncio.create_task(make_way_for_tenants(self._survey, identity, probe))
        )
        result = await probe.result()
        if watching:
            watching.cancel()
        self._running = None
        self._keep(result)
        self._gpu.record_probe(result, self._last_reading().temperatures_celsius)
        if self._is_stopped:
            return result
        if probe.child:  # a driver can take many seconds to close a context
            await asyncio.wait([probe.child.reaped], timeout=settings.probe.timeout_seconds)
        self._is_stuck = probe.is_running
        self._gpu.note_stuck_probe(is_stuck=self._is_stuck)
        return result

    async def _hand_over(self, results: Sequence[ProbeResult]) -> None:
        """A skip may be this process's own trouble, and a rate beside a tenant is not the GPU's."""
        if self._plan.injection:
            return
        telling = [
            one for one in results if has_tested(one) or one.outcome == "inconclusive" or lacks_fabric(one)
        ]
        probed = Probed(
            identity=self.identity,
            results=tuple(map(_without_rates, telling) if self.had_tenant else telling),
            timeout_seconds=self._survey.settings.probe.timeout_seconds,
            temperatures_celsius=self._last_reading().temperatures_celsius,
            is_stuck=self._is_stuck,
        )
        await self._daemon.hand_over(probed)

    def _last_reading(self) -> Reading:
        return self._survey.samples[self.identity.address].reading or Reading()

    def _refusal(self, partition: Partition, reading: Reading | None) -> Skip | None:
        if self._is_stopped or self._is_stuck:
            return _STOPPED if self._is_stopped else _STUCK
        return why_declined(
            self._survey.settings.probe, self.identity, partition, reading, force=self._plan.force
        )

    def _findings(self) -> list[Finding]:
        return [one for one in self._gpu.findings if RULES[one.rule].of_probe or not self._plan.probe_only]

    def _report(self, partition: int | None) -> TargetReport:
        results, refusal = self._results.get(partition, []), self._refusals.get(partition)
        passed = (
            _has_passed(results) and not (refusal and self._plan.duration_seconds) and not self._is_stopped
        )
        skip = None if passed else (results[-1].skip if results else None) or refusal
        first_failure = next(filter(has_failed, results), None)
        told = first_failure or skip or (results[-1] if results else _STOPPED)
        message = told.message + (" A second probe passed." if passed and first_failure else "")
        findings = findings_on(partition, self._findings(), self.identity)
        episodes = (self._gpu.card.episode(finding.rule, finding.partition) for finding in findings)
        report = TargetReport(
            gpu=self.identity.address,
            partition=partition,
            model=self.identity.model,
            verdict="ok" if passed else "unknown",
            message=message,
            injected=bool(results and self._plan.injection),
            skip=skip,
            profile=self.identity.partitions[0].profile,
            rounds=self._rounds[partition],
            probes=tuple(results),
            evidence=next((episode.evidence for episode in episodes if episode and episode.evidence), None),
        )
        return report.with_findings(findings)


def _has_passed(results: Sequence[ProbeResult]) -> bool:
    return bool(results) and results[-1].outcome == "pass"


def _without_rates(result: ProbeResult) -> ProbeResult:
    checks = (
        replace(check, bytes_per_second={}, operations_per_second={}, slow_units={})
        for check in result.checks
    )
    return replace(result, checks=tuple(checks))
