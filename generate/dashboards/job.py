"""One Slurm job, or some pods of one namespace, whether running or finished."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, TextBoxVariable

from generate.dashboards.frame import JOB_UID, any_of, frame, label_variable
from generate.dashboards.health import MEDIAN_COLOURS, REASONS, as_finding
from generate.dashboards.panels import Panel, counts, graph, number
from generate.dashboards.tables import HEIGHT, ROWS, listing
from hip_exporter.health.rules import RULES
from hip_exporter.jobs.history import AFTERMATH_SECONDS, HOST_WORKING, IDLE_BELOW
from hip_exporter.jobs.suspects import CLEAN_UP_XID

NODES = 'instance=~"$nodes"'
WHERE = {"instance": "Node", "gpu": "GPU"}
MOST_ROWS = 200


def _chosen(suffix: str, *more: str) -> str:
    """Select the job's series if one is named, and otherwise the pods'. A label that is absent matches ""."""
    matchers = ('job_id="$job"', 'namespace=~"$namespace|"', 'pod=~"$pod|"', *more)
    return f'{{__name__=~"hip_gpu_(slurm_job|pod)_{suffix}", {", ".join(matchers)}}}'


HELD = _chosen("info")


def _while_held(metric: str, *matchers: str) -> str:
    return f"({metric}{{{', '.join((NODES, *matchers))}}} and on (instance, gpu) {HELD})"


def _over_range(function: str, expression: str) -> str:
    return f"{function}_over_time(({expression})[$__range:])"


def _spread(expression: str) -> dict[str, str]:
    """Three lines, however many GPUs the job has."""
    return {
        "highest": f"max({expression})",
        "median": f"quantile(0.5, {expression})",
        "lowest": f"min({expression})",
    }


BUSY = _chosen("busy_ratio", NODES)
VRAM = _chosen("memory_used_bytes", NODES)
POWER = f"sum{_while_held('hip_gpu_power_watts')}"
CLOCK = _while_held("hip_gpu_clock_hertz", 'domain="core"')


def _lately_held(expression: str, seconds: int) -> str:
    return f"(({expression}) and on (instance, gpu) last_over_time({HELD}[{seconds}s]))"


def _events() -> str:
    """The rise of each Xid and amdgpu event, named in `event`. One that kills a job shows after its end."""
    xids = f'increase(hip_gpu_xid_errors_total{{{NODES}, code!="{CLEAN_UP_XID}"}}[2m]) > 0'
    events = f"increase(hip_gpu_driver_events_total{{{NODES}}}[2m]) > 0"
    named = (
        f'label_replace({xids}, "event", "Xid $1", "code", "(.+)") or '
        f'label_replace({events}, "event", "$1", "kind", "(.+)")'
    )
    return _lately_held(named, 120)


def _suspects() -> str:
    """What `hip-exporter job` weighs, with a row for each GPU and reason.

    A large job's list of nodes is long, so it is repeated only where it saves reading every GPU of the fleet.
    """
    of_probes = "|".join(name for name, rule in RULES.items() if rule.of_probe)
    real = 'hip_gpu_health_finding{drill=""}'
    lingering = f'{real[:-1]}, rule=~"{of_probes}"}} or {real} and hip_gpu_health_finding_failed == 1'
    # A node that goes silent takes the job's series with it, so this looks a little way back.
    up = 'up{job="hip-exporter"}'
    silent = f"{up} == 0 and on (instance) last_over_time({HELD}[5m])"
    gone = f"last_over_time({HELD}[3m]) unless on (instance) last_over_time({up}[2m])"
    share = f"avg_over_time(hip_gpu_waiting{{{NODES}}}[6m])"
    gpus = f"group by (instance, gpu) ({_chosen('info', NODES)})"
    stalled = f"count({share} >= 0.9 and on (instance, gpu) {HELD}) >= (count({gpus}) > 1) / 2"
    stalled += f" unless on () (({HOST_WORKING.replace('$nodes', NODES)}) and on (instance, gpu) {HELD})"
    differing = as_finding(f"{gpus} unless on (instance, gpu) {share} >= 0.5", "did_not_wait")
    straggling = f'ALERTS{{alertname="HipGpuJobStraggler"}} and on (instance, gpu) {HELD}'
    rows = (
        _lately_held(real, 60),
        _lately_held(lingering, AFTERMATH_SECONDS),
        as_finding(f"({silent}) or group by (instance) ({gone})", "exporter_down"),
        f"(({differing} or {as_finding('vector(1)', 'job_stalled')}) and on () ({stalled}))",
        as_finding(f"group by (instance, gpu) ({_events()})", "driver_event"),
        as_finding(straggling, "slow_in_job"),
    )
    found = _over_range("max", f"group by (instance, gpu, rule) ({' or '.join(rows)})")
    return f'({found} unless on (instance) up{{job="hip-exporter", instance!~"$nodes"}})'


def _summary() -> list[Panel]:
    ever_held = f"last_over_time({_chosen('info', NODES)}[$__range])"
    tensor = _while_held("hip_gpu_activity_ratio", 'resource="tensor"')
    kilowatt_hours = f"{_over_range('avg', f'{POWER} or vector(0)')} * $__range_s / 3.6e6 > 0"
    busy_clock = _over_range("avg", f"{CLOCK} and on (instance, gpu) hip_gpu_busy_ratio{{{NODES}}} >= 0.9")
    resting = {
        "waiting": f"sum{_while_held('hip_gpu_waiting')}",
        "idle": f"sum({_while_held('hip_gpu_busy_ratio')} < bool {IDLE_BELOW})",
    }
    return [
        number("GPUs", "GPUs that it held in this range.", f"count(group by (instance, gpu) ({ever_held}))"),
        number("Nodes", "Nodes that it ran on in this range.", f"count(group by (instance) ({ever_held}))"),
        number(
            "Busy", "Its mean share of its GPUs' time.", _over_range("avg", f"avg({BUSY})"), "percentunit"
        ),
        number(
            "Tensor",
            "Its GPUs' mean tensor activity. Only NVIDIA's, from Hopper on, give this.",
            _over_range("avg", f"avg{tensor}"),
            "percentunit",
            empty="not reported",
        ),
        number(
            "Peak VRAM", "The most that it held on all GPUs.", _over_range("max", f"sum({VRAM})"), "bytes"
        ),
        number(
            "Energy",
            "What its GPUs drew while it held them. A shared GPU counts whole.",
            kilowatt_hours,
            "kwatth",
        ),
        listing(
            "Findings while it ran",
            "Each finding, stall, Xid and silent node, and what probes found up to 10 minutes after the job. "
            "`hip-exporter job` ranks them.",
            f"{_suspects()} or {as_finding(f'absent({ever_held})', 'no_such_job')}",
            {**WHERE, "rule": "Why"},
            names={"rule": REASONS},
            empty="None seen in this range",
        ),
        listing(
            "Xids and driver events",
            "Those on a GPU while the job held it. One on every GPU points at the job's own code.",
            f"topk({MOST_ROWS}, {_over_range('max', _events())})",
            {**WHERE, "event": "Event"},
            empty="None reported",
        ),
        listing(
            "Slowest GPUs",
            "Each GPU's mean clock while busy, over the median of the job. Heavier work also lowers a clock.",
            f"bottomk({ROWS}, {busy_clock} / scalar(quantile(0.5, {busy_clock})))",
            {**WHERE, "Value": "Of median"},
            unit="percentunit",
            colours=MEDIAN_COLOURS,
            order=["Of median"],
            empty="None of its GPUs was 90% busy",
        )
        .decimals(0)
        .span(8),
        listing(
            "Least busy GPUs",
            "Each GPU's mean busy time while the job held it. In a stall, the others spin and look busy.",
            f"bottomk({ROWS}, {_over_range('avg', _while_held('hip_gpu_busy_ratio'))})",
            {**WHERE, "Value": "Busy"},
            unit="percentunit",
            order=["Busy"],
            empty="No readings",
        )
        .decimals(0)
        .span(8),
        counts(
            "GPUs waiting or idle",
            "A waiting GPU is fully busy and does no work. When most wait, suspect those that do not.",
            resting,
            empty="None reported",
        ).height(HEIGHT),
    ]


def _over_time() -> list[Panel]:
    activity = {"{{resource}}": f"avg by (resource) {_while_held('hip_gpu_activity_ratio')}"}
    memory = {
        "its own": f"sum({VRAM})",
        "in use on its GPUs": f"sum{_while_held('hip_gpu_memory_used_bytes')}",
    }
    size = {"size": f"sum{_while_held('hip_gpu_memory_size_bytes')}"}
    cap = {"cap": f"sum{_while_held('hip_gpu_power_cap_watts')}"}
    throttled = {"{{cause}}": f"sum by (cause) {_while_held('hip_gpu_throttled')}"}
    return [
        graph("Busy", "Its share of each GPU's time.", "percentunit", _spread(BUSY)),
        graph(
            "Activity",
            "The mean over its GPUs. A shared GPU counts whole.",
            "percentunit",
            activity,
            empty="Not reported. It needs Hopper, MI300 or later.",
        ),
        graph("VRAM (dashed: size)", "The sum over its GPUs.", "bytes", memory, limits=size),
        graph("Power (dashed: cap)", "The sum over its GPUs.", "watt", {"drawn": POWER}, limits=cap),
        graph("Core clock", "One GPU far below the rest may hold back all of them.", "hertz", _spread(CLOCK)),
        counts(
            "Throttled GPUs",
            "How many of its GPUs each limit slows. Power is routine.",
            throttled,
            empty="None reported",
        ),
    ]


def _gpus() -> list[Panel]:
    return [
        listing(
            "Its GPUs",
            f"The cards that it held in this range, {MOST_ROWS} at most.",
            f"topk({MOST_ROWS}, {_over_range('max', _while_held('hip_gpu_info'))})",
            {**WHERE, "model": "Model", "serial": "Serial"},
            empty="No such job in this range",
        ).span(24)
    ]


def _others() -> list[Panel]:
    def largest(metric: str, labels: str) -> str:
        return f"topk({MOST_ROWS}, count by ({labels}) (last_over_time({metric}[$__range])))"

    return [
        listing(
            "Slurm jobs",
            f"The {MOST_ROWS} largest in this range. Click one to choose it.",
            largest("hip_gpu_slurm_job_info", "job_id"),
            {"job_id": "Job", "Value": "GPUs"},
            order=["-GPUs"],
            empty="No Slurm job is reported in this range",
        ).span(8),
        listing(
            "Pods",
            f"The {MOST_ROWS} largest in this range. Click one to choose it.",
            largest("hip_gpu_pod_info", "namespace, pod"),
            {"namespace": "Namespace", "pod": "Pod", "Value": "GPUs"},
            order=["-GPUs"],
            empty="No pod is reported in this range",
        ).span(16),
    ]


def build() -> Dashboard:
    rows = {"Summary": _summary(), "Over time": _over_time()}
    # A site has too many job IDs for a menu.
    job = TextBoxVariable("job").label("Slurm job").description("A job's ID. Leave it empty to choose pods.")
    pods = label_variable("pod", "Pods", 'label_values(hip_gpu_pod_info{namespace="$namespace"}, pod)')
    # Here "All" lists the job's own nodes, so that no query reads the rest of the fleet.
    nodes = any_of(label_variable("nodes", "Nodes", f"label_values({HELD}, instance)"), pattern=False)
    return (
        frame(JOB_UID, rows, {"Its GPUs, with their serials": _gpus(), "Choose another": _others()})
        .with_variable(job.default_value(""))
        .with_variable(label_variable("namespace", "Namespace", "label_values(hip_gpu_pod_info, namespace)"))
        .with_variable(any_of(pods))
        .with_variable(nodes)
    )
