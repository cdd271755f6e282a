"""Turns tested pairs into findings, and decides whom each blames."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from hip_exporter.health.peers.comparison import pathless_pairs, slow_pairs
from hip_exporter.health.peers.results import describe_failure
from hip_exporter.health.rules import ALL_RULES
from hip_exporter.health.verdict import worst
from hip_exporter.model.peers import Pair, PeerFinding, PeerReport
from hip_exporter.probing.repeats import has_failed


def judge_pairs(
    pairs: Sequence[Pair], wiring: Sequence[Pair], baseline: Sequence[Pair], now_unix: float
) -> PeerReport:
    """Give the report. `wiring` has every pair of the node, tested or not, and `baseline` a good node's."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for pair in pairs:
        if fault := _fault(pair):
            rule, found[rule][pair.name] = fault
    found["slow_peer"] = slow_pairs(pairs, baseline)
    found["no_peer_path"] = pathless_pairs(pairs, wiring, baseline)
    findings = [
        PeerFinding(blamed, names, replace(entry.finding(rule, message, now_unix), advice=entry.advice))
        for rule, entry in ALL_RULES.items()
        for blamed, names, message in _blame(found[rule], pairs)
    ]
    is_known = all(pair.outcome in ("pass", "no_access") for pair in pairs)
    verdict = worst([*(one.finding.verdict for one in findings), "ok" if is_known else "unknown"])
    report = PeerReport(verdict, "", tuple(findings), tuple(pairs))
    return replace(report, message=_summary(report))


def _fault(pair: Pair) -> tuple[str, str] | None:
    """Give a rule and its message. One hang or crash is no finding, unless its probe cannot be killed."""
    failures = list(filter(has_failed, pair.probes))
    wrong = [result for result in failures if result.outcome == "wrong_answer"]
    if len(failures) > 1:
        told = (wrong or failures)[-1]
        rule = "peer_corruption" if wrong else "peer_hang" if told.outcome == "timeout" else "peer_crash"
        return rule, f"{describe_failure(told)} {len(failures)} of {len(pair.probes)} probes failed."
    if pair.is_stuck:
        return "peer_hang", " ".join([*map(describe_failure, failures), "The probe cannot be killed."])
    return ("peer_mismatch", describe_failure(wrong[0])) if wrong else None


def _blame(messages: Mapping[str, str], pairs: Sequence[Pair]) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Blame the GPU that all bad pairs share, or the node if no pair is good, or else each pair."""
    bad = [pair for pair in pairs if pair.name in messages]
    shared = [
        gpu for gpu, count in Counter(gpu for pair in bad for gpu in pair.gpus).items() if count == len(bad)
    ]
    is_any_good = any(pair.outcome == "pass" and pair.name not in messages for pair in pairs)
    if len(bad) > 1 and (shared or not is_any_good):
        example = f"{len(bad)} pairs show it, such as {bad[0].name}: {messages[bad[0].name]}"
        yield shared[0] if shared else "node", tuple(messages), example
    else:
        yield from ((pair.name, (pair.name,), messages[pair.name]) for pair in bad)


def _summary(report: PeerReport) -> str:
    if not (pairs := report.pairs):
        return "There is no pair of GPUs to test."
    rest = Counter(pair.outcome for pair in report.unblamed_pairs)
    passed, no_access = rest.pop("pass", 0), rest.pop("no_access", 0)
    if no_access == len(pairs):
        return "There is no pair of GPUs with peer access."
    notes = {"without peer access": no_access, "not tested to the end": rest.total()}
    others = "".join(f", {count} {words}" for words, count in notes.items() if count)
    return f"{passed} of {len(pairs)} pairs passed{others}."
