"""How the dashboards query and word verdicts, findings and probes."""

from grafana_foundation_sdk.models import dashboard as models

from generate.dashboards.panels import Steps, value_names
from hip_exporter.health.rules import RULES

HOUR, DAY = 3600, 24 * 3600

VERDICTS = value_names(
    {"0": ("ok", "green"), "1": ("unknown", "blue"), "2": ("degraded", "orange"), "3": ("failed", "red")}
)

# A table of findings shows one of these when it cannot know, so that silence never reads as good news.
_SILENCES = {
    "exporter_down": "Exporter does not answer",
    "not_scraped": "No exporter is scraped",
    "no_such_job": "No such job in this range",
}
# What a job's table shows beside findings.
_SIGNS = {
    "job_stalled": "Most of its GPUs waited",
    "did_not_wait": "Did not wait with the others",
    "driver_event": "Xid or driver event",
    "slow_in_job": "Slower than its peers",
}
REASONS = value_names(
    {name: (rule.title, None) for name, rule in RULES.items()}
    | {silence: (reason, "red") for silence, reason in _SILENCES.items()}
    | {sign: (reason, None) for sign, reason in _SIGNS.items()}
)

# The age of a probe that never ran is counted from 1970.
NEVER = models.RangeMap(
    models.DashboardRangeMapOptions(1e9, 1e11, models.ValueMappingResult("never", "orange"))
)
AGE_COLOURS: Steps = ((None, "text"), (DAY, "orange"))
# A straggler's alert fires at 85% of the median.
MEDIAN_COLOURS: Steps = ((None, "red"), (0.85, "orange"), (0.95, "text"))


def verdict(selector: str) -> str:
    """Each GPU's verdict as a key of VERDICTS, so that the worst is the greatest."""
    weighted = (
        f'{weight} * hip_gpu_health_status{{{selector}, state="{state}"}}'
        for weight, state in enumerate(("unknown", "degraded", "failed"), 1)
    )
    return f"max by (instance, gpu) ({' or '.join(weighted)})"


def findings(selector: str) -> str:
    """1 for each finding. A stalled exporter makes none, so a GPU that is down for no reason is added."""
    down = f"hip_gpu_up{{{selector}}} == hip_gpu_paused{{{selector}}} == 0"
    return (
        f"(hip_gpu_health_finding{{{selector}}}"
        f' or on (instance, gpu) label_replace(1 + ({down}), "rule", "telemetry_lost", "", ""))'
    )


def as_finding(expression: str, name: str) -> str:
    return f'label_replace({expression}, "rule", "{name}", "", "")'


def silences(nodes: str) -> str:
    """A row for each node whose findings are not known, with the value of the verdict `unknown`."""
    up = f'up{{job="hip-exporter", {nodes}}}'
    return (
        f"{as_finding(f'1 + ({up} == 0)', 'exporter_down')} or {as_finding(f'absent({up})', 'not_scraped')}"
    )


def in_state(selector: str, states: str) -> str:
    return f'(hip_gpu_health_status{{{selector}, state=~"{states}"}} == 1)'


def probe_age(selector: str) -> str:
    """Seconds since each GPU's last probe, or after a restart since the pass that its exporter has stored.

    A divided GPU counts by the partition that has waited longest.
    """
    last = f'hip_check_last_run_timestamp_seconds{{{selector}, check="integer"}}'
    parts = f"{last} or ignoring (check) 0 * hip_probe_runs_total{{{selector}}}"
    stored = f"hip_gpu_last_proved_timestamp_seconds{{{selector}}} unless on (instance, gpu) {last}"
    known = " or on (instance, gpu) ".join((f"({stored})", f"({parts})", f"0 * hip_gpu_up{{{selector}}}"))
    return f"(time() - min by (instance, gpu) ({known}))"


def how_many(gpus: str, selector: str) -> str:
    """Count GPUs. That gives zero if none matches, and nothing if no GPU is reported at all."""
    return f"(count({gpus}) or 0 * count(hip_gpu_up{{{selector}}}))"


def proved(selector: str, seconds: int) -> str:
    """How many GPUs have had a probe within that time, have passed each check, and have not failed since."""
    wrong = f"hip_check_success{{{selector}}} == 0 or {in_state(selector, 'failed')}"
    return how_many(f"{probe_age(selector)} < {seconds} unless on (instance, gpu) ({wrong})", selector)


def described(expression: str, labels: str, selector: str) -> str:
    """Add labels of each GPU's identity, and `withdrawn`: `yes`, or `reported` by a node condition alone."""
    named = joined(expression, labels, f"hip_gpu_info{{{selector}}}")
    told = f"hip_gpu_withdrawn{{{selector}}} == 1"
    heeded = f'{told} and on (instance) hip_exporter_withdrawal_up{{method!="node_condition"}}'
    withdrawn = " or on (instance, gpu) ".join(
        f'label_replace({gpus}, "withdrawn", "{word}", "", "")'
        for gpus, word in ((heeded, "yes"), (told, "reported"))
    )
    return joined(named, "withdrawn", f"{withdrawn} or on (instance, gpu) hip_gpu_info{{{selector}}}")


def joined(expression: str, labels: str, info: str) -> str:
    """Add an info series' labels. topk leaves one a GPU, even while an old and a new one overlap."""
    return f"({expression}) * on (instance, gpu) group_left ({labels}) topk by (instance, gpu) (1, {info})"
