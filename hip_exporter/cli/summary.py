"""How the commands tell of findings."""

from collections.abc import Iterable

from hip_exporter.cli.output import local_time, plain
from hip_exporter.model.health import Finding


def name_findings(findings: Iterable[tuple[str, Finding]]) -> str:
    """For a first line, which Slurm and node-problem-detector keep as the reason. The worst go first."""
    real = [(gpu, finding) for gpu, finding in findings if not finding.drill]
    real.sort(key=lambda named: named[1].verdict != "failed")
    return ", ".join(
        dict.fromkeys(" ".join([gpu, finding.rule, *finding.units[:1]]) for gpu, finding in real)
    )


def describe_finding(where: str, finding: Finding) -> list[str]:
    """What has happened, what to do, and what ends it, a line each."""
    rule = f"{finding.rule} (drill)" if finding.drill else finding.rule
    lines = [
        f"{where} {rule} since {local_time(finding.started_unix)}: {finding.message}",
        finding.advice and f"  {finding.advice}",
        f"  It ends {finding.ends}.",
    ]
    return [plain(line) for line in lines if line]
