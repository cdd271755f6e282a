"""`check --peers` probes every two GPUs. It stores nothing, and tells neither the daemon nor the engine."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from hip_exporter.examining.admission import STOPPED, STUCK, OnRequest
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.examination import Plan
from hip_exporter.examining.rounds import Stop
from hip_exporter.examining.survey import Survey
from hip_exporter.health.peers.comparison import slow_pairs
from hip_exporter.health.peers.findings import judge_pairs
from hip_exporter.health.peers.results import declined, with_probe
from hip_exporter.model.device import Identity
from hip_exporter.model.peers import Pair, PeerReport
from hip_exporter.model.probe import ProbeRequest, ProbeResult, Skip
from hip_exporter.probing.probe import make_request
from hip_exporter.probing.repeats import has_failed


async def examine_peers(
    survey: Survey,
    identities: Sequence[Identity],
    plan: Plan,
    daemon: DaemonLink,
    baseline: PeerReport | None,
    stop: Stop,
    count: Callable[[Sequence[str]], Iterable[str]],
) -> PeerReport:
    """Test the pairs among these GPUs. They go one at a time, so that none takes another's bandwidth."""
    # The GPUs that were not asked for still show how the node is meant to be wired.
    known = {address: sample.identity for address, sample in survey.samples.items()}
    known |= {identity.address: identity for identity in identities}
    wiring = [
        Pair(gpus, (_model(known[gpus[0]]), _model(known[gpus[1]])), route)
        for gpus, route in survey.routes(list(known.values())).items()
    ]
    chosen = {identity.address for identity in identities}
    pairs = {pair.name: pair for pair in wiring if chosen.issuperset(pair.gpus)}
    good = baseline.unblamed_pairs if baseline else ()
    prober = _PairProber(survey, known, OnRequest(survey, daemon, force=plan.force), plan.attempt.seed, stop)

    for name in count(list(pairs)):
        pairs[name] = await prober.test(pairs[name])
    measured_twice: set[str] = set()
    while doubted := slow_pairs(list(pairs.values()), good).keys() - measured_twice:
        measured_twice.add(name := min(doubted))
        pairs[name] = await prober.test(pairs[name])
    return judge_pairs(list(pairs.values()), wiring, good, time.time())


def _model(identity: Identity) -> str:
    return " ".join(filter(None, (identity.model or identity.architecture, identity.partitions[0].profile)))


class _PairProber:
    """Probes a pair under both locks, on the first partition of each card."""

    def __init__(
        self, survey: Survey, gpus: dict[str, Identity], policy: OnRequest, seed: int | None, stop: Stop
    ) -> None:
        self._survey, self._gpus, self._policy, self._seed, self._stop = survey, gpus, policy, seed, stop
        self._stuck: set[str] = set()

    async def test(self, pair: Pair) -> Pair:
        """Probe it, and again with the same seed if that fails."""
        if skip := self._obstacle(pair):
            return declined(pair, skip)
        gpus = [self._gpus[address] for address in pair.gpus]
        runner = self._policy.runner(*gpus)

        def take(result: ProbeResult, is_beside_tenant: bool) -> None:
            nonlocal pair
            pair = with_probe(pair, result, beside_tenant=is_beside_tenant)

        async def probe() -> None:
            nonlocal pair
            async with runner.locked() as refusal:
                skip = refusal or await runner.run(lambda: self._admit(gpus, self._seed), take)
                if not skip and has_failed(pair.probes[-1]) and not runner.probe:
                    skip = await runner.run(lambda: self._admit(gpus, pair.probes[-1].seed), take)
            if skip:
                pair = declined(pair, skip)

        if await self._stop.cuts_short(probe()):
            return declined(pair, STOPPED)
        if runner.probe:
            self._stuck.update(pair.gpus)
        return replace(pair, is_stuck=runner.probe is not None)

    def _obstacle(self, pair: Pair) -> Skip | None:
        for address in pair.gpus:
            if address in self._stuck:
                return _of(address, STUCK)
            if why := self._survey.silence(self._gpus[address]):
                return _of(address, Skip("no_runtime", f"The GPU gives no readings: {why}"))
        return STOPPED if self._stop.is_set() else None

    def _admit(self, gpus: Sequence[Identity], seed: int | None) -> ProbeRequest | Skip:
        for gpu in gpus:
            if skip := self._policy.why_declined(gpu, gpu.partitions[0]):
                return _of(gpu.address, skip)
        settings = self._survey.settings
        first, second = (make_request(settings, gpu, gpu.partitions[0], "standard", seed) for gpu in gpus)
        return replace(first, peer=second)


def _of(address: str, skip: Skip) -> Skip:
    return replace(skip, message=f"{address} was declined. {skip.message}")
