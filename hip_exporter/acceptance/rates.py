"""Judges each GPU's measured rates against those of its like in the same run, and of a baseline."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from hip_exporter.examining.examination import TargetReport
from hip_exporter.health.rules.comparisons import SLOW
from hip_exporter.model.health import Finding
from hip_exporter.model.probe import ProbeResult

Rates = Mapping[str, float]
Kind = tuple[str | None, str | None]  # a model, and how it is divided

# A rate below this share of its reference is slow. GPUs that copy to the host at once share its bandwidth.
_LEAST_SHARE = 0.85
PEER_RATE = "to_peers"
_LEAST_SHARES = {"host_to_device": 0.6, "device_to_host": 0.6, PEER_RATE: 0.6}
_MOST_SENTENCES = 3


def least_share(name: str) -> float:
    return _LEAST_SHARES.get(name, _LEAST_SHARE)


def rate_text(name: str, rate: float) -> str:
    """Spell one of a probe's rates. The cpu device's are small, and keep three digits."""
    if name in ("vram", "host_to_device", "device_to_host", PEER_RATE):
        return f"{rate / 1e9:,.1f} GB/s"
    return f"{rate / 1e12:{',.1f' if rate >= 1e13 else '.3g'}} {'TOP/s' if 'int' in name else 'TFLOP/s'}"


def kind_name(model: str | None, profile: str | None) -> str:
    return f"{model} in {profile}" if profile else str(model)


def rates_of(probes: Iterable[ProbeResult]) -> Rates:
    """The median of each rate over the probes that passed."""
    checks = (check for probe in probes if probe.outcome == "pass" for check in probe.checks)
    return medians({**check.bytes_per_second, **check.operations_per_second} for check in checks)


def medians(each: Iterable[Rates]) -> Rates:
    values: dict[str, list[float]] = defaultdict(list)
    for rates in each:
        for name, rate in rates.items():
            values[name].append(rate)
    return {name: statistics.median(rates) for name, rates in values.items()}


def find_slow(
    targets: Sequence[TargetReport], baseline: Mapping[Kind, Rates]
) -> dict[tuple[str, int | None], Finding]:
    """Give a finding for each slow GPU or partition."""
    measured = [(one, (one.model, one.profile), rates_of(one.probes)) for one in targets]
    findings = {}
    for target, kind, rates in measured:
        like = medians(theirs for one, its, theirs in measured if its == kind and one.gpu != target.gpu)
        references = (("the baseline", baseline.get(kind, {})), ("the other GPUs' median", like))
        sentences = {name: told for source in references[::-1] for name, told in _short(rates, *source)}
        if sentences:
            findings[target.gpu, target.partition] = _finding(list(sentences.values()), target.partition)
    return findings


def _short(rates: Rates, source: str, reference: Rates) -> Iterable[tuple[str, str]]:
    for name, rate in rates.items():
        if rate < least_share(name) * reference.get(name, 0):
            share, theirs = rate / reference[name], rate_text(name, reference[name])
            yield name, f"Its {name} rate is {rate_text(name, rate)}, {share:.0%} of {source}, {theirs}."


def _finding(sentences: Sequence[str], partition: int | None) -> Finding:
    rest = len(sentences) - _MOST_SENTENCES
    message = " ".join(sentences[:_MOST_SENTENCES]) + (f" {rest} more rates are low." if rest > 0 else "")
    return replace(SLOW.finding(SLOW.name, message, time.time(), partition), advice=SLOW.advice)
