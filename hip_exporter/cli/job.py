"""`hip-exporter job`: which GPU, port or node harmed a job."""

import argparse
import base64
import re
import ssl
from datetime import datetime, time, timedelta
from urllib.parse import unquote, urlsplit

from hip_exporter.cli.exit_codes import COULD_NOT_TELL, FAULT, HEALTHY
from hip_exporter.cli.output import plain, print_json
from hip_exporter.config import values
from hip_exporter.config.document import read_bytes
from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import Settings
from hip_exporter.errors import UserError
from hip_exporter.jobs.history import Job, Reader
from hip_exporter.jobs.prometheus import Prometheus
from hip_exporter.jobs.suspects import Reason, Report, Suspect, counted, report_on
from hip_exporter.jobs.timeline import Timeline

_JOB = re.compile(r"[0-9A-Za-z_.+-]{1,64}|[a-z0-9-]{1,63}/[a-z0-9.*?-]{1,253}")
_LABEL = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)")
_HEADER = re.compile(r"([A-Za-z0-9-]+): *([ -~]*)")
_CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?")
_MOST_SHOWN = 10


def add_arguments(command: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "job", metavar="ID", help="a Slurm job's ID, or pods as NAMESPACE/PATTERN, such as 'research/train-*'"
    )
    add("--prometheus", required=True, metavar="URL", help="the server that holds the exporters' metrics")
    add("--since", default="15d", metavar="TIME", help="how far back to look for the job; default: 15d")
    add("--until", metavar="DATE", help="judge the job as it was at this time: 14:00, or '2026-03-01 14:00'")
    add(
        "--label",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="only targets with this label; may repeat",
    )
    add("--token-file", metavar="PATH", help="a file that holds a bearer token")
    add("--user", metavar="NAME", help="the user, for basic auth")
    add("--password-file", metavar="PATH", help="a file that holds that user's password")
    add(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="such as Mimir's X-Scope-OrgID; may repeat",
    )
    add("--ca-file", metavar="PATH", help="the authority that signed the server's certificate")
    add("--cert-file", metavar="PATH", help="a client certificate")
    add("--key-file", metavar="PATH", help="its key, if that is a file of its own")
    add("--timeout", default="2m", metavar="TIME", help="how long the server may stay silent; default: 2m")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if not _JOB.fullmatch(name := arguments.job.strip()):
        raise UserError(
            f"{values.quoted(name)} is neither a Slurm job's ID, nor pods such as 'research/train-*'"
        )
    job = Job(name, dict(_pair(_LABEL, text, "--label", "NAME=VALUE") for text in arguments.label))
    since, until = _seconds("--since", arguments.since, "1m", "1y"), _unix(arguments.until)
    server = _server(arguments)
    reader = Reader(server, job, since, until)
    timeline = Timeline(reader.history())
    pace = reader.pace(*timeline.last_work_span)
    report = report_on(timeline, pace, server.warnings)
    if arguments.json:
        print_json(report)
    else:
        print(*map(plain, _lines(report)), sep="\n")
    if report.suspects:
        return FAULT
    return HEALTHY if report.is_complete and not report.stalled_unix else COULD_NOT_TELL


def _pair(pattern: re.Pattern[str], text: str, flag: str, form: str) -> tuple[str, str]:
    if not text.isprintable() or not (match := pattern.fullmatch(text.strip())):
        raise UserError(f"{flag}: write it as {form}")
    return match[1], match[2]


def _seconds(flag: str, text: str, least: str, most: str) -> float:
    try:
        return values.duration(least, most)(text)
    except UserError as error:
        raise UserError(f"{flag}: {error}") from None


def _unix(text: str | None) -> float | None:
    """A time with no date is the last such time."""
    try:
        if text and (clock := _CLOCK.fullmatch(text.strip())):
            now = datetime.now()
            today = datetime.combine(now, time(int(clock[1]), int(clock[2]), int(clock[3] or 0)))
            return (today - timedelta(days=today > now)).timestamp()
        return datetime.fromisoformat(text.strip().replace("Z", "+00:00")).timestamp() if text else None
    except (ValueError, OverflowError):
        raise UserError(
            f"--until: {values.quoted(text or '')} is no time; write one such as '2026-03-01 14:00'"
        ) from None


def _secret(path: str) -> str:
    return read_bytes(path).decode("utf-8-sig", "replace").strip()


def _server(arguments: argparse.Namespace) -> Prometheus:
    typed = arguments.prometheus.strip()
    try:
        url = urlsplit(typed if "://" in typed else f"http://{typed}")
        is_usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query
    except ValueError:
        is_usable = False
    if not is_usable or not re.fullmatch("[!-~]+", typed):
        raise UserError("--prometheus: give a URL with no query, such as https://prometheus.example:9090")
    headers = dict(_pair(_HEADER, text, "--header", "'NAME: VALUE'") for text in arguments.header)
    user = arguments.user or unquote(url.username or "")
    if user and arguments.token_file:
        raise UserError("give a token or a user, and not both")
    if user:
        password = (
            _secret(arguments.password_file) if arguments.password_file else unquote(url.password or "")
        )
        pair = f"{user}:{password}".encode(errors="surrogateescape")
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    elif arguments.password_file:
        raise UserError("--password-file needs --user")
    elif arguments.token_file:
        if not re.fullmatch("[!-~]+", token := _secret(arguments.token_file)):
            raise UserError(f"{arguments.token_file} must hold one token, and nothing else")
        headers["Authorization"] = f"Bearer {token}"
    address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    return Prometheus(address, headers, _tls(arguments), _seconds("--timeout", arguments.timeout, "1s", "1h"))


def _tls(arguments: argparse.Namespace) -> ssl.SSLContext:
    if arguments.key_file and not arguments.cert_file:
        raise UserError("--key-file needs --cert-file")
    files = arguments.ca_file
    try:
        context = ssl.create_default_context(cafile=arguments.ca_file)
        if files := arguments.cert_file:
            context.load_cert_chain(arguments.cert_file, arguments.key_file)
    except OSError as error:
        raise UserError(f"cannot use {files} for TLS: {error.strerror}") from None
    return context


def _clock(unix: float, report: Report) -> str:
    """Give a local time, with its date unless that is the one which the first line has."""
    when, day = datetime.fromtimestamp(unix), datetime.fromtimestamp(report.ended_unix or report.started_unix)
    return when.strftime("%H:%M:%S" if when.date() == day.date() else "%Y-%m-%d %H:%M:%S")


def _told(reason: Reason, report: Report) -> str:
    if reason.before_job:
        return f"{reason.text}, from before the job"
    if reason.seconds_after_job and reason.kind != "node_silent":
        return f"{reason.text}, {format_duration(reason.seconds_after_job)} after the job ended"
    return f"{reason.text}, {'from' if reason.kind == 'slow' else 'at'} {_clock(reason.unix, report)}"


def _name(suspect: Suspect) -> str:
    gpus = ", ".join(card.index or card.gpu for card in suspect.gpus)
    return f"{suspect.node} GPU{'s' * (len(suspect.gpus) > 1)} {gpus}" if gpus else suspect.node


def _lines(report: Report) -> list[str]:
    when = datetime.fromtimestamp(report.ended_unix or report.started_unix).strftime("%Y-%m-%d %H:%M:%S")
    parts = [counted(report.nodes, "node"), counted(report.gpus, "GPU")]
    parts += [f"ended {when}" if report.ended_unix else f"running since {when}"]
    parts += [f"stalled from {_clock(report.stalled_unix, report)}"] if report.stalled_unix else []
    verdict = "Suspects:" if report.suspects else "No suspect." if report.is_complete else "Cannot tell."
    lines = [f"{', '.join(parts)}. {verdict}"]
    shown = report.suspects[:_MOST_SHOWN]
    width = max((len(_name(suspect)) for suspect in shown), default=0)
    for rank, suspect in enumerate(shown, 1):
        reasons = "; ".join(_told(reason, report) for reason in suspect.reasons)
        lines.append(f"{rank}. {_name(suspect):{width}}  {reasons}")
    if more := len(report.suspects) - len(shown):
        lines.append(f"And {more:,} more, which --json lists.")
    lines += [*report.notes, f"Not proved since the job began: {counted(report.not_proved, 'GPU')}"]
    if not (report.suspects and report.is_complete):
        lines += ["It cannot see:", *(f"- {what}" for what in report.unseen)]
    return lines
