"""The optional rules that record the vendors' metric names, and their page."""

from collections.abc import Iterator, Mapping

from generate import ROOT
from generate.vendor_names.amd import AMD
from generate.vendor_names.dcgm import DCGM
from generate.vendor_names.names import Exporter, Name

_GPU = "on (job, instance, gpu)"
_HOST = '"$1", "instance", "(.*?)(:[0-9]+)?"'
_MADE_BY = "Made by `make docs` from generate/vendor_names/."


def _rule(record: str, lines: list[str], labels: Mapping[str, str] | None = None) -> str:
    pairs = ", ".join(f'{name}: "{value}"' for name, value in (labels or {}).items())
    head = [f"- record: {record}", *([f"  labels: {{{pairs}}}"] if pairs else []), "  expr: |"]
    return "".join(f"      {line}\n" for line in (*head, *(f"    {line}" for line in lines)))


def _labels_rule(record: str, exporter: Exporter, kept: str, labels: Mapping[str, str] | None = None) -> str:
    """A series of 1 with the vendor's labels for each holder of a whole GPU, or one if it has no holder."""
    copies = [f'"{theirs}", "$1", "{ours}", "(.*)"' for theirs, ours in exporter.identity.items()]
    hosts = ("hostname", "Hostname") if exporter is DCGM else ("hostname",)
    copies += (f'"{host}", {_HOST}' for host in hosts)
    jobs = 'hip_gpu_slurm_job_info{gpu_partition=""}'
    if exporter.job_label != "job_id":
        jobs = f'max without (job_id) (label_replace({jobs}, "{exporter.job_label}", "$1", "job_id", "(.*)"))'
    lines = [
        "(",
        '  hip_gpu_pod_info{gpu_partition=""}',
        f"  or {jobs}",
        f"  or {_GPU} hip_gpu_up ^ 0",
        ")",
        f"* {_GPU} group_left ({', '.join((*exporter.identity, *hosts))}, {kept})",
        "label_replace(" * len(copies),
        f'  topk by (job, instance, gpu) (1, hip_gpu_info{{vendor="{exporter.vendor}", index!=""}})',
        f"    * {_GPU} group_left (part_number, driver_version, vbios_version)",
        "    topk by (job, instance, gpu) (1, hip_gpu_version_info),",
        *(f"  {copy})," for copy in copies[:-1]),
        f"  {copies[-1]})",
    ]
    return "      # Always 1, with that exporter's labels.\n" + _rule(record, lines, labels)


def _joined(labelled: str, name: Name) -> str:
    selector = f"{labelled}{{{name.only}}}" if name.only else labelled
    return f"{selector} * {_GPU} group_left () ({name.query})"


def _file(group: str, purpose: str, rules: list[str]) -> str:
    head = f"# Optional. Records {purpose}: docs/prometheus.md.\n# {_MADE_BY}\n"
    return f"{head}groups:\n  - name: hip-exporter.{group}\n    rules:\n" + "\n".join(rules)


def dcgm_rules() -> str:
    labelled = "gpu:hip_dcgm_labels:info"
    rules = [_labels_rule(labelled, DCGM, kept="index")]
    for name in DCGM.names:
        # Its `gpu` is the index, so that label is replaced last.
        lines = ["label_replace(", f"  {_joined(labelled, name)},", '  "gpu", "$1", "index", "(.*)")']
        rules.append(_rule(name.record, lines))
    return _file("dcgm", "dcgm-exporter's names for NVIDIA GPUs", rules)


def amd_rules(prefix: str = "") -> str:
    variant = "amd_prefixed" if prefix else "amd"
    labelled, kept = f"gpu:hip_{variant}_labels:info", "architecture, driver_version, vbios_version"
    hosts = f'label_replace(hip_gpu_up == 1 and {_GPU} {labelled}, "hostname", {_HOST})'
    rules = [
        _labels_rule(labelled, AMD, kept, {"gpu_partition_id": "0", "card_vendor": "AMD"}),
        _rule(f"{prefix}gpu_nodes_total", [f"count without (gpu) ({hosts})"]),
        *(_rule(prefix + name.record, [_joined(labelled, name)], name.labels) for name in AMD.names),
    ]
    purpose = (
        f"the names of {AMD.title} for AMD GPUs, with {f'the prefix {prefix}' if prefix else 'no prefix'}"
    )
    return _file(variant.replace("_", "-"), purpose, rules)


def _section(exporter: Exporter, *more_rows: str) -> Iterator[str]:
    yield from (f"## {exporter.title}", "", "| Recorded | From |", "|---|---|", *more_rows)
    for name in exporter.names:
        labels = "".join(f'{{{label}="{value}"}}' for label, value in name.labels.items())
        yield f"| `{name.record}{labels}` | `{name.query}`{f', where `{name.only}`' if name.only else ''} |"
    yield from ("", "| Not recorded | Why |", "|---|---|")
    for names, reason in exporter.not_recorded.items():
        yield f"| {', '.join(f'`{name}`' for name in names)} | {reason} |"
    yield ""


def page() -> str:
    head = (
        f"# The vendors' metric names\n\n<!-- {_MADE_BY} -->\n\n"
        "Each default name of the vendors' exporters is here: with the query that records it, or with the\n"
        "reason why none does. A name is absent on a card that lacks the reading.\n"
        "[The manual](prometheus.md#moving-from-a-vendors-exporter) says how to load them.\n"
    )
    boards = "| `gpu_nodes_total` | The count of a node's boards with `hip_gpu_up` at 1 |"
    differences = (ROOT / "generate/vendor_names/differences.md").read_text()
    return "\n".join((head, differences, *_section(DCGM), *_section(AMD, boards)))


def files() -> dict[str, str]:
    return {
        "deploy/prometheus/compat-dcgm.yml": dcgm_rules(),
        "deploy/prometheus/compat-amd.yml": amd_rules(),
        "deploy/prometheus/compat-amd-prefixed.yml": amd_rules("amd_"),
        "docs/vendor-names.md": page(),
    }
