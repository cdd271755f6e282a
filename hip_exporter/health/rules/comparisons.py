"""What only `check` finds, by comparing GPUs and by testing them in pairs."""

from hip_exporter.health.rules.rule import RuleEntry

_HOST_FIRST = (
    "Over PCIe, suspect the host's IOMMU mode and ACS first. Else reseat the cards and their bridges."
)
_SEE_THE_LINKS = f"See the links in `hip-exporter info`, and dmesg. {_HOST_FIRST}"
_PAIR_PASSES = "`check --peers` no longer finds it"

SLOW = RuleEntry(
    "slow",
    "degraded",
    title="Slower than its like",
    starts="A measured rate is far below the other GPUs' median, or the baseline.",
    until="a run measures it as fast as its like",
    advice="Compare its clocks, power cap, cooling and PCIe link with those of a good GPU.",
    only_in_check=True,
)

UNLIKE_BASELINE = RuleEntry(
    "unlike_baseline",
    "degraded",
    title="Worn, or set up unlike the baseline",
    starts="With `--strict`: it is more worn than the baseline, or has another VBIOS, driver or power cap.",
    until="a run finds it like the baseline",
    advice="Give it the baseline's firmware, driver and power cap. Return a card whose memory is worn.",
    only_in_check=True,
)

PEER_CORRUPTION = RuleEntry(
    "peer_corruption",
    "failed",
    title="Data corrupted between GPUs",
    starts="Two probes of a pair fail, and at least one of them finds wrong data.",
    until=_PAIR_PASSES,
    advice=f"Run no job across these GPUs. {_HOST_FIRST}",
    only_in_check=True,
)

PEER_HANG = RuleEntry(
    "peer_hang",
    "failed",
    title="Transfer between GPUs hangs",
    starts="Two probes of a pair fail and the last times out, or one cannot be killed.",
    until=_PAIR_PASSES,
    advice=_SEE_THE_LINKS,
    only_in_check=True,
)

PEER_CRASH = RuleEntry(
    "peer_crash",
    "failed",
    title="Transfer between GPUs crashes",
    starts="Two probes of a pair fail, and the last crashes.",
    until=_PAIR_PASSES,
    advice=_SEE_THE_LINKS,
    only_in_check=True,
)

PEER_MISMATCH = RuleEntry(
    "peer_mismatch",
    "degraded",
    title="Data corrupted between GPUs, once",
    starts="One probe of a pair finds wrong data.",
    until=_PAIR_PASSES,
    advice="The repeat did not show it. Run `check --peers` a few more times.",
    only_in_check=True,
)

SLOW_PEER = RuleEntry(
    "slow_peer",
    "degraded",
    title="Slow pair of GPUs",
    starts="A pair is far slower than its like, or than the baseline.",
    until=_PAIR_PASSES,
    advice="Look in `hip-exporter info` for a link that is down, or lost PCIe lanes.",
    only_in_check=True,
)

NO_PEER_PATH = RuleEntry(
    "no_peer_path",
    "degraded",
    title="No path between GPUs",
    starts="A pair that should have peer access has none.",
    until=_PAIR_PASSES,
    advice="Look in `hip-exporter info` and dmesg for links that did not train, and check the bridges.",
    only_in_check=True,
)
