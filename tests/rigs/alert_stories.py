"""For each alert, series that fire it and series that nearly do."""

from dataclasses import dataclass, field

from hip_exporter.health.rules import RULES
from rigs.rule_tests import GPU, of_gpu, of_node


@dataclass
class Story:
    """What happens to node `a`, which is otherwise healthy, and every alert that fires at `minute`."""

    name: str
    series: dict
    minute: int
    firing: list = field(default_factory=list)


def healthy(instance="a"):
    series = of_gpu("hip_gpu_up", 1, instance=instance) | of_gpu("hip_gpu_paused", 0, instance=instance)
    for name in ("up", "hip_exporter_build_info", "hip_gpus_expected", "hip_gpus_detected"):
        series |= of_node(name, 1, instance)
    return series


def alert(name, **labels):
    return {"alertname": name, "instance": "a", "gpu": GPU, **labels}


def node_alert(name, instance="a"):
    return {"alertname": name, "instance": instance}


def finding(rule, values=1, **labels):
    """A finding at its default verdict. Of a real one, the exporter also says whether it fails the GPU."""
    series = of_gpu("hip_gpu_health_finding", values, rule=rule, **labels)
    if "drill" not in labels and rule in RULES and RULES[rule].severity == "failed":
        series |= of_gpu("hip_gpu_health_finding_failed", values, rule=rule, **labels)
    return series


def merged(parts):
    return {name: values for part in parts for name, values in part.items()}


def until(minute, value=1):
    return f"{value}+0x{minute} stale"


PAUSED = of_gpu("hip_gpu_paused", 1) | of_gpu("hip_gpu_up", 0)

# Each finding's alert, and the minutes for which it must last.
FINDING_ALERTS = {
    name: (rule.alert.name, rule.alert.wait_minutes) for name, rule in RULES.items() if rule.alert
}

# The alerts that page or drain, unless a site says otherwise. Every other is a ticket.
_PAGES = ("HipGpuWrongAnswer", "HipManyNodesFailing", "HipManyExportersDown")
_DRAINS = (
    "HipNodeShortOfGpus",
    *(name for rule, (name, _) in FINDING_ALERTS.items() if RULES[rule].severity == "failed"),
)


def default_grade(name):
    return "page" if name in _PAGES else "drain" if name in _DRAINS else "ticket"


def _judged(rule, failed):
    """A real finding, with the exporter's word on whether it fails the GPU."""
    return finding(rule) | of_gpu("hip_gpu_health_finding_failed", int(failed), rule=rule)


def _finding_stories():
    for rule, (name, minutes) in FINDING_ALERTS.items():
        fails, fired = default_grade(name) != "ticket", [alert(name)]
        usual, changed = _judged(rule, fails), _judged(rule, not fails)
        regraded = [alert(name, severity="ticket" if fails else "drain")]
        late = max(minutes, 12)  # past the 10 minutes for which a finding is kept
        yield name, Story(rule, usual, minutes, fired)
        yield name, Story(f"{rule} while paused", usual | PAUSED, late, fired if fails else [])
        yield name, Story(f"{rule} at the site's severity", changed, minutes, regraded)
        yield (
            name,
            Story(f"{rule} at that severity, paused", changed | PAUSED, late, [] if fails else regraded),
        )
        yield name, Story(f"{rule} has ended", finding(rule, until(minutes)), minutes + 1)
        if minutes:
            yield name, Story(f"{rule} is too young", finding(rule), minutes - 1)
    for rule in ("wrong_answer", "hang", "crash"):
        name = FINDING_ALERTS[rule][0]
        drill = finding(rule, drill="true")
        yield name, Story("a drill", drill, 0, [alert(name, drill="true")])
        yield name, Story("a drill while paused", drill | PAUSED, 0)
        beside = [alert(name, drill="true"), alert(name, severity="ticket")]
        yield name, Story("a drill keeps its default grade", drill | _judged(rule, False), 0, beside)
        yield (
            name,
            Story("a drill and a fault", drill | finding(rule), 0, [alert(name, drill="true"), alert(name)]),
        )


def _gone_after(minute):
    return {name: until(minute, value) for name, value in healthy().items()} | of_node(
        "up", f"1x{minute} 0x200"
    )


def _wrong_answer():
    fired = [alert("HipGpuWrongAnswer")]
    yield Story("through a restart", _gone_after(2) | finding("wrong_answer", until(2)), 8, fired)
    yield Story("the node stays away", _gone_after(2) | finding("wrong_answer", until(2)), 14)
    yield Story("cleared before a restart", _gone_after(3) | finding("wrong_answer", until(1)), 5)
    starting = of_node("hip_gpus_detected", "1x2 stale _x3 1x9") | finding("wrong_answer", until(2))
    yield Story("restarted, with no sample yet", starting, 5, fired)
    yield Story("the first sample shows another card", starting, 8)
    neighbour = of_gpu("hip_gpu_paused", 1, gpu="0000:15:00.0")
    yield Story("its neighbour is paused", finding("wrong_answer") | neighbour, 0, fired)
    on_cpu = finding("wrong_answer", gpu="cpu", drill="true")
    yield Story("a drill on the cpu device", on_cpu, 0, [alert("HipGpuWrongAnswer", gpu="cpu", drill="true")])


def _fleet(size):
    return merged(of_node("hip_exporter_build_info", 1, f"n{number}") for number in range(size - 1))


def _many_nodes():
    def story(name, size, failing, minute, pages, **labels):
        nodes = [f"n{number}" for number in range(failing)]
        series = _fleet(size) | merged(finding("hang", instance=node, **labels) for node in nodes)
        firing = [alert("HipGpuHung", instance=node, **labels) for node in nodes]
        return Story(name, series, minute, firing + [{"alertname": "HipManyNodesFailing"}] * pages)

    yield story("three of ten", 10, 3, 0, True)
    yield story("two of ten", 10, 2, 0, False)
    yield story("2% in an hour", 200, 4, 0, True)
    yield story("under 2%", 201, 4, 0, False)
    yield story("2% that are old", 200, 4, 61, False)
    yield story("10% that are old", 40, 4, 61, True)
    yield story("drills", 10, 5, 0, False, drill="true")
    booting = merged(finding("driver_not_bound", instance=f"n{number}") for number in range(5))
    yield Story("drivers that are still loading", _fleet(10) | booting, 4)
    gpus = [f"0000:0{number}:00.0" for number in range(8)]
    one_node = _fleet(10) | merged(finding("hang", gpu=gpu) for gpu in gpus)
    yield Story("eight GPUs of one node", one_node, 0, [alert("HipGpuHung", gpu=gpu) for gpu in gpus])


def _short_of_gpus():
    short = of_node("hip_gpus_expected", 2)
    yield Story("one was never seen", short, 5, [node_alert("HipNodeShortOfGpus")])
    yield Story("its address is known", short | finding("missing"), 9, [alert("HipGpuMissing")])
    yield Story("a late driver", short | of_node("hip_gpus_detected", "0x4 2x9"), 6)
    yield Story("paused", short | PAUSED, 9)
    paused_later = of_gpu("hip_gpu_paused", "0x7 1x9")
    yield Story("paused after it fired", short | paused_later, 12, [node_alert("HipNodeShortOfGpus")])
    yield Story("its start-up failed", short | finding("driver_fault"), 9, [alert("HipGpuDriverFault")])
    waiting = short | finding("telemetry_lost")
    yield Story("a driver in its grace", waiting | of_node("hip_gpus_on_bus", 2), 9)
    off_the_bus = waiting | of_node("hip_gpus_on_bus", 1)
    yield Story("that, and one off the bus", off_the_bus, 9, [node_alert("HipNodeShortOfGpus")])


def _stale():
    down = of_gpu("hip_gpu_up", 0)
    yield Story("a stalled loop", down, 10, [alert("HipGpuDataStale")])
    yield Story("both signs", down | finding("telemetry_lost"), 10, [alert("HipGpuDataStale")])
    no_driver = (
        down | finding("telemetry_lost") | of_node("hip_gpus_detected", 0) | of_node("hip_gpus_on_bus", 1)
    )
    yield Story("a driver in its grace", no_driver, 19)
    yield Story("a driver that never answers", no_driver, 20, [alert("HipGpuDataStale")])
    yield Story("it is missing", down | finding("missing"), 20, [alert("HipGpuMissing")])


def _fabric():
    booting = _judged("fabric_down", False) | of_gpu("hip_gpu_health_status", 1, state="unknown")
    yield Story("the fabric manager is still starting", booting, 14)


def _cannot_run():
    def blocked(reason, **labels):
        return of_gpu("hip_probe_blocked", 1, reason=reason, **labels)

    for reason in ("no_runtime", "no_permission", "unsupported"):
        partitions = blocked(reason, gpu_partition="0") | blocked(reason, gpu_partition="1")
        yield Story(reason, partitions, 30, [alert("HipProbeCannotRun")])
    yield Story("left alone", merged(map(blocked, ("busy", "low_memory", "suspended", "exclusive"))), 60)
    yield Story("the cpu device", blocked("no_runtime", gpu="cpu"), 60)
    yield Story("no fabric", blocked("no_runtime") | finding("fabric_down"), 31, [alert("HipGpuFabricDown")])
    yield Story("paused", blocked("no_runtime") | PAUSED, 60)


def _cpu_device():
    yield Story("a hang is no drain", finding("hang", gpu="cpu"), 15, [alert("HipCpuDeviceFault", gpu="cpu")])
    yield Story("a short one", finding("hang", until(10), gpu="cpu"), 15)


def _bad_pages():
    def pages(values, state="retired"):
        return of_gpu("hip_gpu_bad_pages", values, state=state)

    fired = [alert("HipGpuBadPagesGrowing")]
    yield Story("the first page", pages("0x60 1x9"), 62, fired)
    yield Story("a row", of_gpu("hip_gpu_remapped_rows", "2x60 3x9", cause="corrected"), 62, fired)
    yield Story("hours ago", pages("4x1450 5x400"), 1800, fired)
    yield Story("over a day ago", pages("4x10 5x1500"), 1460)
    yield Story("many, and steady", pages(40), 90)
    yield Story("a pending page is retired", pages("3x60 4x30") | pages("1x60 0x30", "pending"), 70)
    yield Story("a new GPU with old pages", pages("_x60 40x30"), 70)
    yield Story("paused", pages("0x60 1x9") | PAUSED, 62)


def _rated(instance, rate, model="MI300X", measured="0+60x200", partitions=(), info=1):
    series = of_gpu("hip_gpu_info", info, instance=instance, vendor="amd", model=model)
    for partition in partitions or [None]:
        where = {"instance": instance} | ({"gpu_partition": partition} if partition else {})
        series |= of_gpu("hip_probe_bandwidth_bytes_per_second", rate, path="vram", **where)
        series |= of_gpu("hip_probe_operations_per_second", 7, kind="fp32", **where)
        series |= of_gpu("hip_probe_rates_timestamp_seconds", measured, **where)
        if partition:
            series |= of_gpu("hip_gpu_partition_info", 1, profile="CPX", **where)
    return series


def _stragglers():
    def peers(count, **options):
        return merged(_rated(f"n{number}", 100, **options) for number in range(count))

    fired, divided = [alert("HipGpuStraggler")], {"partitions": "01234567"}
    yield Story("15% slow", peers(4) | _rated("a", 85), 90, fired)
    yield Story("14% slow", peers(4) | _rated("a", 86), 99)
    yield Story("too few peers", peers(3) | _rated("a", 50), 99)
    yield Story("another model", peers(6) | _rated("a", 50, model="MI210"), 99)
    yield Story("slow once", peers(4) | _rated("a", "50x60 100x60"), 99)
    yield Story("an old rate", peers(6) | _rated("a", 50, measured=-86400), 99)
    yield Story("old peers", peers(6, measured=-86400) | _rated("a", 50), 99)
    yield Story("partitions among whole GPUs", peers(20) | _rated("a", 12, **divided), 99)
    yield Story("partitions among their like", peers(4, **divided) | _rated("a", 50, **divided), 90, fired)
    yield Story("two divided boards", peers(1, **divided) | _rated("a", 50, **divided), 99)
    renumbered = of_gpu("hip_gpu_info", "_x30 1x90", vendor="amd", model="MI300X", index="3")
    yield Story("two info series overlap", peers(4) | _rated("a", 50, info="1x30") | renumbered, 90, fired)
    yield Story("paused", peers(4) | _rated("a", 50) | PAUSED, 99)


def _rank(node, holder, *, megahertz=1700, busy=1, watts=700, cap=700, tensor=0.6, model="H100"):
    """One GPU of a job, by default hard at work at its power cap. `holder` is a job's ID or a pod's name."""
    where = {"instance": node}
    series = of_gpu("hip_gpu_info", 1, model=model, **where)
    if holder.isdigit():
        series |= of_gpu("hip_gpu_slurm_job_info", 1, job_id=holder, **where)
    else:
        series |= of_gpu("hip_gpu_pod_info", 1, namespace="team", pod=holder, container="main", **where)
    hertz = megahertz if isinstance(megahertz, str) else megahertz * 10**6
    series |= of_gpu("hip_gpu_clock_hertz", hertz, domain="core", **where)
    series |= of_gpu("hip_gpu_busy_ratio", busy, **where) | of_gpu("hip_gpu_power_watts", watts, **where)
    series |= of_gpu("hip_gpu_power_cap_watts", cap, **where)
    if tensor is not None:
        series |= of_gpu("hip_gpu_activity_ratio", tensor, resource="tensor", **where)
    return series


def _job_stragglers():
    def job(fires, name, ours, *, peers=7, holder="7", extra=None, **theirs):
        """Node `a` has the GPU in question. A pod's `holder` has a place for its index."""
        others = merged(_rank(f"n{rank}", holder.format(rank + 1), **theirs) for rank in range(peers))
        series = others | _rank("a", **{"holder": holder.format(0), **ours}) | (extra or {})
        return Story(name, series, 28, [alert("HipGpuJobStraggler")] * fires)

    locked, light = {"megahertz": 1200, "watts": 400}, {"megahertz": 1980, "watts": 450, "tensor": 0.3}
    heavy = {"megahertz": 1400, "tensor": 0.9}
    hot = of_gpu("hip_gpu_throttled", 1, cause="thermal")
    hot_memory = of_gpu("hip_gpu_throttled_seconds_total", "0+50x30", cause="thermal_memory")
    yield job(True, "locked clocks", locked)
    yield job(True, "15% slow", locked | {"megahertz": 1445})
    yield job(False, "14% slow", locked | {"megahertz": 1462})
    yield job(True, "a lower power cap", {"megahertz": 1200, "watts": 400, "cap": 400}, **light)
    yield job(True, "hot at the power cap", heavy, extra=hot, **light)
    yield job(True, "an MI300's hot memory", heavy | {"tensor": None}, extra=hot_memory, tensor=None)
    yield job(True, "the same work at the same power", {"megahertz": 1360, "tensor": 0.75})
    yield job(False, "a heavy pipeline stage", heavy, **light)
    yield job(False, "a heavy stage, with all at the cap", heavy)
    yield job(False, "a heavy stage, with no activity known", heavy | {"tensor": None}, tensor=None)
    yield job(False, "a heavy stage with bubbles", heavy | {"watts": "700 150 " * 15}, **light)
    yield job(False, "a stage that is heavy on memory", heavy | {"tensor": 0.1}, **light)
    yield job(False, "a light pipeline stage", light)
    yield job(False, "an idle rank", {"megahertz": 345, "busy": 0, "watts": 70, "tensor": 0})
    yield job(False, "a rank that often waits", locked | {"busy": 0.7})
    yield job(False, "idle peers at their top clock", locked, busy=0, **light)
    yield job(True, "five GPUs", locked, peers=4)
    yield job(False, "a small job", locked, peers=3)
    yield job(False, "another model", locked | {"model": "A100"})
    yield job(False, "another job", locked | {"holder": "8"})
    yield job(False, "a dip", locked | {"megahertz": "1200000000x8 1700000000x20"})
    yield job(False, "paused", locked, extra=of_gpu("hip_gpu_paused", 1))
    yield job(True, "pods of one set", locked, holder="train-worker-{}")
    yield job(True, "pods of an indexed Job", locked, holder="train-{}-x7k2p")
    yield job(False, "unrelated pods", locked, holder="user{}-notebook")
    yield job(False, "a word after a number", locked, holder="gpt-{}-train")
    slowed = job(False, "the exporter has found why", locked, extra=finding("slowed"))
    yield Story(slowed.name, slowed.series, 28, [alert("HipGpuSlowed")])


def _stalls():
    def job(fires, name, *ranks, minute=18, on_host=None, host="n0"):
        """Each rank is its values of hip_gpu_waiting from minute 10 on, or None if it is idle."""
        series = of_gpu("hip_gpu_host_working", f"_x10 {on_host}", instance=host) if on_host else {}
        for number, waiting in enumerate(ranks):
            where = {"instance": f"n{number}"}
            series |= _rank(f"n{number}", "7", busy=int(waiting is not None))
            series |= of_gpu("hip_gpu_waiting", f"0x9 {waiting or '0x70'}", **where)
        return Story(name, series, minute, [{"alertname": "HipJobStalled"}] * fires)

    waits, works = "1x30", "0x30"
    yield job(True, "one rank is idle", None, *[waits] * 7)
    yield job(True, "all wait", *[waits] * 8)
    yield job(True, "one of two", None, waits)
    yield job(False, "too young", None, *[waits] * 7, minute=15)
    for minute in (14, 16, 18):
        yield job(False, "a checkpoint of six minutes", None, *["1x5 0x30"] * 7, minute=minute)
    long_wait = (None, *["1x70"] * 7)
    yield job(False, "a compile of 40 minutes", *long_wait, minute=50, on_host="1 1 1 0 " * 12)
    yield job(True, "the idle rank sleeps", *long_wait, on_host="0x30")
    yield job(True, "it hangs in its checkpoint", *long_wait, minute=25, on_host="1x9 0x30")
    yield job(True, "another job saves", *long_wait, on_host="1x30", host="elsewhere")
    yield job(True, "at work on the host for an hour", *long_wait, minute=70, on_host="1x70")
    yield job(False, "pipeline bubbles", *["1 1 0 " * 10] * 8, minute=30)
    yield job(False, "half work", *[waits, works] * 4)
    yield job(False, "decoding", *[works] * 8)
    yield job(False, "one GPU", waits)


def _failed_elsewhere():
    def moved(rule="wrong_answer", serial="S1", there=None, **labels):
        series = of_gpu("hip_gpu_info", there or until(5), serial="S1", instance="b")
        series |= of_gpu("hip_gpu_up", there or until(5), instance="b")
        series |= finding(rule, until(5), instance="b", **labels)
        return series | of_gpu("hip_gpu_info", "_x59 1x90", serial=serial)

    yield Story("a card that has moved", moved(), 72, [alert("HipGpuFailedElsewhere")])
    yield Story("another card", moved(serial="S2"), 72)
    yield Story("a sound card that was pulled out", moved("missing"), 72)
    yield Story("a drill", moved(drill="true"), 72)
    yield Story("only degraded", moved("narrow_link"), 72)
    yield Story("a serial that many cards have", moved(there="1x90") | healthy("b"), 72)
    yield Story("it failed here", of_gpu("hip_gpu_info", 1, serial="S1") | finding("hang", until(5)), 72)


def _not_proved():
    week, fired = 7 * 1440, [alert("HipGpuNotProved")]
    probing = of_node("hip_exporter_probes_enabled", 1) | of_gpu("hip_gpu_info", 1, serial="S1")
    stale = probing | of_gpu("hip_gpu_last_proved_timestamp_seconds", -60 * week - 1)
    yield Story("a week ago", stale, 30, fired)
    yield Story("six days ago", probing | of_gpu("hip_gpu_last_proved_timestamp_seconds", -6 * 86400), 60)
    yield Story("probes are off", stale | of_node("hip_exporter_probes_enabled", 0), 60)
    yield Story("paused", stale | PAUSED, 60)
    yield Story("failed", stale | finding("hang"), 60, [alert("HipGpuHung")])
    blocked = of_gpu("hip_probe_blocked", 1, reason="no_runtime")
    yield Story("it cannot be probed", stale | blocked, 60, [alert("HipProbeCannotRun")])
    yield Story("never, for an hour", probing, 60)


def _exporter_down():
    maintenance = _gone_after(2) | of_gpu("hip_gpu_paused", until(2))
    yield Story("gone", _gone_after(0), 16, [node_alert("HipExporterDown")])
    yield Story("a reboot", of_node("up", "0x13 1x9"), 15)
    yield Story("paused first", maintenance, 60)
    yield Story("paused, and never back", maintenance, 80, [node_alert("HipExporterDown")])
    yield Story("another job", {'up{job="node",instance="a"}': 0}, 20)


def _many_down():
    def targets(down, size):
        return merged(of_node("up", int(number >= down), f"n{number}") for number in range(size - 1))

    yield Story("a quarter", targets(3, 12), 10, [{"alertname": "HipManyExportersDown"}])
    yield Story("under a quarter", targets(3, 13), 10)
    yield Story("two of three", targets(2, 3), 10)


def _not_scraped():
    yield Story("no target", of_node("up", until(0)), 16, [{"alertname": "HipExporterNotScraped"}])
    yield Story("back in time", of_node("up", "1 stale _x10 1x9"), 16)


def _flag(name, metric, bad=0, **labels):
    yield Story(metric, of_node(metric, bad, **labels), 15, [node_alert(name)])
    yield Story(f"{metric} is mended", of_node(metric, f"{bad}x13 {1 - bad}x9", **labels), 15)


def _not_withdrawn():
    def held(reason, values=1):
        return of_gpu("hip_gpu_withdrawal_held", values, reason=reason)

    for reason in ("undelivered", "software_suspected", "max_share"):
        yield Story(reason, held(reason), 15, [alert("HipGpuNotWithdrawn")])
    yield Story("on purpose", held("dry_run"), 30)
    yield Story("delivered late", held("undelivered", until(13)), 15)


_OTHER_STORIES = {
    "HipGpuWrongAnswer": _wrong_answer(),
    "HipManyNodesFailing": _many_nodes(),
    "HipNodeShortOfGpus": _short_of_gpus(),
    "HipGpuDataStale": _stale(),
    "HipGpuFabricDown": _fabric(),
    "HipProbeCannotRun": _cannot_run(),
    "HipCpuDeviceFault": _cpu_device(),
    "HipGpuBadPagesGrowing": _bad_pages(),
    "HipGpuStraggler": _stragglers(),
    "HipGpuJobStraggler": _job_stragglers(),
    "HipJobStalled": _stalls(),
    "HipGpuFailedElsewhere": _failed_elsewhere(),
    "HipGpuNotProved": _not_proved(),
    "HipExporterDown": _exporter_down(),
    "HipManyExportersDown": _many_down(),
    "HipExporterNotScraped": _not_scraped(),
    "HipExporterReloadFailed": _flag("HipExporterReloadFailed", "hip_exporter_config_last_reload_successful"),
    "HipExporterStateAtRisk": [
        *_flag("HipExporterStateAtRisk", "hip_exporter_state_last_write_successful"),
        *_flag("HipExporterStateAtRisk", "hip_exporter_state_files_set_aside", bad=1),
    ],
    "HipAttributionDown": _flag("HipAttributionDown", "hip_exporter_attribution_up", source="kubelet"),
    "HipWithdrawalDown": _flag("HipWithdrawalDown", "hip_exporter_withdrawal_up", method="amd_socket"),
    "HipGpuNotWithdrawn": _not_withdrawn(),
}

# (the alert that it is about, a story)
STORIES = [*_finding_stories(), *((name, one) for name, stories in _OTHER_STORIES.items() for one in stories)]
