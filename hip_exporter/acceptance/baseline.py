"""Reads the `--json` of an earlier `check` on a good node, and refuses one that cannot be compared."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hip_exporter.acceptance.norm import Norm
from hip_exporter.acceptance.rates import Kind, Rates, kind_name, medians, rates_of
from hip_exporter.acceptance.record import Record, read_record
from hip_exporter.errors import UserError
from hip_exporter.examining.examination import TargetReport
from hip_exporter.health.rules.comparisons import UNLIKE_BASELINE
from hip_exporter.kernels.source import device_source
from hip_exporter.model.device import Identity
from hip_exporter.model.probe import Level


class Baseline:
    """A good node's GPUs, which a later run is held against."""

    def __init__(self, record: Record) -> None:
        self.good = [gpu for gpu in record.gpus if gpu.verdict == "ok" and rates_of(gpu.probes)]
        self.peers = record.peers

    def judge_card(self, target: TargetReport) -> TargetReport:
        """Add a finding if the card is more worn than the baseline's, or is set up otherwise."""
        like = [one for one in self.good if (one.model, one.profile) == (target.model, target.profile)]
        cards = [one.card for one in like if one.card]
        if not cards or not target.card or not target.probes:
            return target
        if not (differences := "; ".join(Norm(cards, is_baseline=True).differences(target.card))):
            return target
        finding = UNLIKE_BASELINE.finding(UNLIKE_BASELINE.name, f"It has {differences}.", time.time())
        return target.with_findings([replace(finding, advice=UNLIKE_BASELINE.advice)])

    def rates(self) -> Mapping[Kind, Rates]:
        by_kind = defaultdict(list)
        for gpu in self.good:
            by_kind[gpu.model, gpu.profile].append(rates_of(gpu.probes))
        return {kind: medians(each) for kind, each in by_kind.items()}

    def require_models(self, identities: Sequence[Identity]) -> None:
        """A GPU that gives no model cannot be probed either, and its own verdict says so."""
        known = {(gpu.model, gpu.profile) for gpu in self.good}
        for identity in identities:
            kind = (identity.model, identity.partitions[0].profile)
            if identity.model and kind not in known:
                listed = ", ".join(sorted(repr(kind_name(*one)) for one in known))
                raise UserError(
                    f"the baseline is for {listed}, but {identity.address} is {kind_name(*kind)!r}"
                )


def kernels_release() -> str:
    """Rates can be compared only between runs of the very same kernels."""
    return hashlib.sha256(device_source().encode()).hexdigest()[:12]


def read_baseline(path: str, level: Level) -> Baseline:
    if level == "quick":
        raise UserError("--baseline needs --level standard or deep, since the quick level measures no rates")
    try:
        record = read_record(path)
    except UserError as error:
        raise UserError(f"the baseline {path!r} {error}") from None
    baseline = Baseline(record)
    if record.kernels != kernels_release():
        raise UserError(
            "the baseline was made with another release of the kernels: make it again with this one"
        )
    if record.level != level:
        raise UserError(f"the baseline is for the level {record.level!r}, and this run is for {level!r}")
    if not baseline.good:
        raise UserError("the baseline has no GPU that was `ok` and measured: make it on a good node")
    return baseline
