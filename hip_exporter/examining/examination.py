"""Tests one GPU on request. It drives the daemon's own health engine, so both judge a probe alike."""

import asyncio
import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.control.messages import Probed
from hip_exporter.examining.admission import STOPPED, STUCK, OnRequest
from hip_exporter.examining.burn_in import Extremes
from hip_exporter.examining.card import Card, describe_card
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.survey import Survey
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.rules import RULES
from hip_exporter.health.verdict import as_configured, findings_on, worst
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.health import Document, Finding, Verdict
from hip_exporter.model.probe import Injection, ProbeRequest, ProbeResult, Skip, Stage
from hip_exporter.model.sample import Reading, tenants
from hip_exporter.model.tensor_path import unreached_tensor_path
from hip_exporter.probing.probe import request_for
from hip_exporter.probing.programs import build_new_program, new_seed
from hip_exporter.probing.repeats import Attempt, Case, has_failed, has_tested
from hip_exporter.probing.schedule import LINGER_SECONDS

_MOST_PROBES_KEPT = 8
# A burn-in's load lasts long enough to heat a card through, and leaves time for the round's memory sweep.
_LONGEST_LOAD_SECONDS = 120.0
_SHORTEST_LOAD_SECONDS = 5.0
_SWEEP_SECONDS = 10.0
_LONGEST_BUILD_SECONDS = 60.0
_BUILD_TRIES = 3
# About one start in a thousand fails for no reason. This many, in so few rounds each, have one.
_LEAST_LONE_FAILURES = 3
_ROUNDS_A_LONE_FAILURE = 50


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
    failed_rounds: int = 0  # those in which a probe failed, though its repeat may have passed
    burn_in: Extremes | None = None
    unreached_tensor_path: str | None = None  # why, and the cure
    card: Card | None = None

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
        self._failed_rounds: Counter[int | None] = Counter()
        self._lone_failures: Counter[int | None] = Counter()
        self._earlier_findings: dict[tuple[str, int | None], Finding] = {}  # a later round may end them
        self._policy = OnRequest(survey, daemon, force=plan.force)
        self._runner = self._policy.runner(identity)
        self._end = 0.0
        self._is_begun = self._is_finished = False

    async def run(self, attempts: Sequence[Attempt] = ()) -> None:
        """Run these attempts, or else the plan's. If it is cancelled, `reports` tells what it had found."""
        self._end = time.monotonic() + self._plan.duration_seconds
        self._survey.judge(self._gpu)
        if self._has_failed():
            return  # the driver's word is enough, and a probe could hang
        if why := self._survey.silence(self.identity):
            self._refusals[None] = Skip("no_runtime", f"The GPU gives no readings: {why}")
            return
        self._is_begun = True
        await self._run_rounds(attempts or self._planned_attempts())
        if not self._plan.probe_only:
            await self._survey.look(self.identity.address)
            if self._gpu.has_pending_finding and tenants(self._gpu.reading) != frozenset():
                await asyncio.sleep(LINGER_SECONDS)  # our own probe may still be listed
                await self._survey.look(self.identity.address)
        self._is_finished = True

    async def measure_again(self) -> None:
        """Run another round, whose rates take the place of the first's."""
        earlier = {partition: list(results) for partition, results in self._results.items()}
        self._is_finished = False
        if await self._run_rounds([self._plan.attempt]):
            for partition, results in earlier.items():
                self._results[partition][: len(results)] = filter(has_failed, results)
        self._is_finished = True

    def reports(self) -> list[TargetReport]:
        self._survey.judge(self._gpu)
        partitions = [partition.index for partition in self.identity.partitions] if self._is_begun else [None]
        return [self._report(partition) for partition in partitions]

    def _has_failed(self) -> bool:
        return any(finding.verdict == "failed" for finding in self._findings())

    def _planned_attempts(self) -> Iterator[Attempt]:
        """One, or for a burn-in as many as there is time for."""
        attempt = self._plan.attempt
        while True:
            left = (self._end - time.monotonic()) / len(self.identity.partitions) - _SWEEP_SECONDS
            load = min(left, _LONGEST_LOAD_SECONDS) if left > _SHORTEST_LOAD_SECONDS else None
            yield replace(attempt, load_seconds=load or attempt.load_seconds)
            if time.monotonic() >= self._end:
                return
            attempt = replace(attempt, seed=None)

    async def _run_rounds(self, attempts: Iterable[Attempt]) -> bool:
        """Give whether all passed in the end. After one that did not, more would tell nothing."""
        async with self._runner.locked() as refusal:
            for planned in attempts:
                attempt = await self._with_new_program(planned)
                for partition in self.identity.partitions:
                    if skip := refusal or await self._test(partition, attempt):
                        self._refusals[partition.index] = skip
                self._survey.read_kernel_log()
                episodes = self._gpu.card.episodes
                found = as_configured((one.finding for one in episodes), self._survey.settings.health)
                if self._refusals or any(finding.verdict == "failed" for finding in found):
                    return False
                if not all(map(_has_passed, self._results.values())):
                    return False
                self._remember(finding for finding in found if RULES[finding.rule].of_probe)
        return True

    async def _with_new_program(self, attempt: Attempt) -> Attempt:
        """A burn-in's first round runs program 0, and shows what to build the later rounds' programs for."""
        properties = next((results[-1].properties for results in self._results.values() if results), None)
        cache = str(self._survey.settings.path.cache_directory.absolute())
        end = min(self._end, time.monotonic() + _LONGEST_BUILD_SECONDS)
        for _ in range(_BUILD_TRIES):
            seconds = end - time.monotonic()
            if properties is None or attempt.seed is not None or seconds <= 0:
                break
            if program := await build_new_program(self._survey.supervisor, properties, cache, seconds):
                return replace(attempt, seed=new_seed(program))
        return attempt

    async def _test(self, partition: Partition, attempt: Attempt) -> Skip | None:
        """Probe a partition, and again for as long as a failure waits for its repeat."""
        results: list[ProbeResult] = []

        def admit() -> ProbeRequest | Skip:
            return self._policy.why_declined(self.identity, partition) or request_for(
                self._survey.settings, self.identity, partition, attempt, self._plan.injection
            )

        def take(result: ProbeResult, is_beside_tenant: bool) -> None:
            self.had_tenant = self.had_tenant or is_beside_tenant
            results.append(result)
            self._keep(result)
            self._gpu.record_probe(result, self._temperatures())
            # A skip may be this process's own trouble, and a rate beside a tenant is not the GPU's.
            if (
                has_tested(result)
                or result.outcome == "inconclusive"
                or (result.skip and result.skip.obstacle not in (None, "shortage"))
            ):
                told = _without_rates(result) if self.had_tenant else result
                timeout = self._survey.settings.probe.timeout_seconds
                probed = Probed(self.identity, (told,), timeout, self._temperatures())
                self._hand_over(replace(probed, bears_on_a_fault=not _has_passed(results[:1])))

        try:
            while not self._runner.probe:
                on_stage = functools.partial(self._on_stage, self.identity, partition)
                if refusal := await self._runner.run(admit, take, on_stage):
                    return refusal
                self._gpu.note_stuck_probe(is_stuck=self._runner.probe is not None)
                if self._runner.probe:
                    self._hand_over(Probed(self.identity, (), self._policy.exit_seconds, is_stuck=True))
                target = self._gpu.targets.get(partition.index)
                if target is None or target.waiting is None or not Case(results[-1]).awaits_repeat:
                    return None
                attempt = target.waiting.attempt
            return STUCK
        finally:
            self._count_round(partition.index, results)

    def _count_round(self, partition: int | None, results: Sequence[ProbeResult]) -> None:
        """The engine looks back over its last few probes, and a burn-in answers for them all."""
        self._rounds[partition] += _has_passed(results)
        self._failed_rounds[partition] += any(map(has_failed, results))
        if _has_passed(results) and results[0].outcome not in ("pass", "wrong_answer", "inconclusive"):
            self._lone_failures[partition] += 1
            failures, rounds = self._lone_failures[partition], self._rounds[partition]
            if failures >= max(_LEAST_LONE_FAILURES, rounds / _ROUNDS_A_LONE_FAILURE):
                message = f"{failures} of {rounds} rounds hung or crashed, and passed when repeated."
                finding = RULES["recurring"].finding("recurring", message, time.time())
                self._remember(as_configured([finding], self._survey.settings.health))

    def _remember(self, findings: Iterable[Finding]) -> None:
        if self._plan.duration_seconds:
            self._earlier_findings |= {(finding.rule, finding.partition): finding for finding in findings}

    def _keep(self, result: ProbeResult) -> None:
        """A burn-in of any length takes the same memory."""
        kept = self._results[result.partition]
        kept.append(result)
        if len(kept) > _MOST_PROBES_KEPT:
            kept.remove(next((one for one in kept[1:-2] if not has_failed(one)), kept[1]))

    def _hand_over(self, probed: Probed) -> None:
        if not self._plan.injection:
            self._daemon.hand_over(probed)

    def _temperatures(self) -> Mapping[str, float]:
        return (self._survey.samples[self.identity.address].reading or Reading()).temperatures_celsius

    def _findings(self) -> list[Finding]:
        now = [one for one in self._gpu.findings if RULES[one.rule].of_probe or not self._plan.probe_only]
        if any(finding.verdict == "failed" for finding in now):
            return now
        return list((self._earlier_findings | {(one.rule, one.partition): one for one in now}).values())

    def _report(self, partition: int | None) -> TargetReport:
        results, refusal = self._results.get(partition, []), self._refusals.get(partition)
        passed = _has_passed(results) and self._is_finished and not refusal
        skip = None if passed else (results[-1].skip if results else None) or refusal
        first_failure = next(filter(has_failed, results), None)
        told = first_failure or skip or (results[-1] if results and self._is_finished else STOPPED)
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
            failed_rounds=self._failed_rounds[partition],
            probes=tuple(results),
            unreached_tensor_path=unreached_tensor_path(results[-1]) if results else None,
            card=describe_card(self.identity, self._gpu.last_reading),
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
