"""`job` and the job dashboard, on a real Prometheus that holds made-up jobs of realistic length."""

import json
import re
import time

import pytest

from hip_exporter.cli.main import main
from rigs import dashboards
from rigs.job_histories import IDLE, WAITING, PastJob, address, remembering

pytestmark = pytest.mark.tools

CULPRIT = (1, 1)  # its node, and its index


def stall(start, end=60, culprit=IDLE, **others):
    def happens(minute, *place):
        if start <= minute < end:
            return culprit if place == CULPRIT else WAITING | others
        return None

    return happens


def on_culprit(start, end=99_999, **state):
    return lambda minute, *place: state if place == CULPRIT and start <= minute < end else None


def on_node(start, end=99_999, **state):
    return lambda minute, node, _: state if node == CULPRIT[0] and start <= minute < end else None


def on_all(start, end=99_999, **state):
    return lambda minute, *_: state if start <= minute < end else None


def both(*histories):
    return lambda *when: {key: value for one in histories for key, value in (one(*when) or {}).items()}


WRONG = {"wrong_answer": True}
SAVING = IDLE | {"host_working": 1}
ASLEEP = IDLE | {"host_working": 0}
UNTOLD = on_all(-99, waiting=None)

# Each job, with the start of the line of its one suspect.
HARMED = [
    (PastJob("hung", stall(50)), "GPU 1  went idle first, at 50"),
    (PastJob("team/hung", stall(50)), "GPU 1  went idle first, at 50"),
    (
        PastJob("hung-saving", both(stall(40, culprit=ASLEEP), on_culprit(40, 45, **SAVING))),
        "GPU 1  went idle first, at 40",
    ),
    (
        PastJob("core-dumps", both(stall(45, 57, culprit=ASLEEP), on_all(57, 60, **SAVING))),
        "GPU 1  went idle first, at 45",
    ),
    (
        PastJob("dumped", both(stall(20, culprit=ASLEEP), on_culprit(57, 60, **SAVING))),
        "GPU 1  went idle first, at 20",
    ),
    (
        PastJob(
            "reused",
            both(
                stall(45, culprit=ASLEEP),
                lambda minute, node, _: SAVING | {"held": False} if minute >= 30 and node == 2 else None,
            ),
        ),
        "GPU 1  went idle first, at 45",
    ),
    (PastJob("spinning", stall(50, culprit={})), "GPU 1  did not wait as the others did, at 50"),
    (PastJob("pair", stall(50), nodes=2), "GPU 1  went idle first, at 50"),
    (
        PastJob("long", stall(2870, 2880), minutes=2880, nodes=2, scrape_seconds=60),
        "GPU 1  went idle first, at 2870",
    ),
    (
        PastJob("overnight", stall(100, 600), minutes=600, nodes=2, scrape_seconds=60),
        "GPU 1  went idle first, at 100",
    ),
    (
        PastJob(
            "torn-down", both(stall(45, 57), on_all(57, 57.5, busy=0.5, waiting=0), on_all(57.5, **IDLE))
        ),
        "GPU 1  went idle first, at 45",
    ),
    (PastJob("untold", both(stall(50), UNTOLD)), "GPU 1  went idle first, at 50"),
    (
        PastJob(
            "crashed",
            both(
                stall(58),
                on_culprit(58, xids={13: 1}),
                on_all(60, xids={45: 1, 13: 0}),
                on_culprit(60, xids={13: 1, 45: 1}),
            ),
        ),
        "GPU 1  Xid 13, at 58; went idle first, at 58",
    ),
    (PastJob("epilog", on_culprit(60.2, findings=WRONG)), "GPU 1  wrong_answer, "),
    (PastJob("probed-later", on_culprit(66, findings=WRONG)), "GPU 1  wrong_answer, 6m"),
    (
        PastJob(
            "blip", on_culprit(200, 202, findings={"hang": True}), minutes=600, nodes=2, scrape_seconds=60
        ),
        "GPU 1  hang, at 200",
    ),
    (
        PastJob("narrow", on_culprit(-99, findings={"narrow_link": False})),
        "GPU 1  narrow_link, from before the job",
    ),
    (
        PastJob("port", both(stall(50, culprit=WAITING), on_node(50, findings={"nic_errors": False}))),
        "GPUs 0, 1  nic_errors (mlx5_0 port 1), at 50",
    ),
    (
        PastJob("locked", on_culprit(0, 60, megahertz=1200, watts=400)),
        "GPU 1  ran at 71% of its peers' clock, below",
    ),
    (
        PastJob("hot", on_culprit(0, 60, megahertz=1200, hot=1, tensor=0.95)),
        "GPU 1  ran at 71% of its peers' clock, throttled",
    ),
    (
        PastJob("weak", on_culprit(0, 60, megahertz=1360, tensor=0.75)),
        "GPU 1  ran at 80% of its peers' clock, with no more",
    ),
    (PastJob("dead", both(stall(50), on_node(50, up=0))), " stopped answering, at 50"),
    (PastJob("deleted", both(stall(50), on_node(50, up=None))), " stopped answering, at 50"),
    (PastJob("rebooted", both(on_node(50, 55, up=0), on_node(50, held=False))), " stopped answering, at 50"),
]
SOUND = [
    PastJob("sound"),
    PastJob("one-gpu", on_all(30, 60, **WAITING), nodes=1, gpus=1),
    PastJob("compile", stall(1, 15)),
    PastJob("checkpoint", stall(30, 34)),
    PastJob("last-checkpoint", stall(56)),
    PastJob("long-checkpoint", stall(40, culprit=SAVING)),
    PastJob("saved-and-ended", both(stall(40, 58, culprit=SAVING), on_all(58, 60, **ASLEEP))),
    PastJob("finished-early", on_culprit(20, **IDLE)),
    PastJob("heavy-stage", on_culprit(0, 60, megahertz=1400, tensor=0.9)),
    PastJob("own-bug", on_all(59, xids={13: 1})),
    PastJob("drill", on_culprit(20, 25, findings={"wrong_answer": "drill"})),
    PastJob("mended", on_culprit(-9, -3, findings={"hang": True})),
    PastJob("next-job", on_culprit(65, findings={"overheated": False}, xids={13: 1})),
    PastJob("much-later", on_culprit(75, findings=WRONG)),
    PastJob("no-ecc", on_all(-99, findings={"ecc_disabled": False})),
    PastJob("restarted", on_node(20, 22, up=0)),
    PastJob("scaled-down", on_node(65, up=None)),
]
UNCLEAR = [
    (PastJob("deadlock", stall(50, culprit=WAITING)), "No GPU differed"),
    (PastJob("blackout", on_all(50, up=0)), "all its nodes fell silent"),
    (PastJob("unwatched", on_all(50, up=None), nodes=1), "all its nodes fell silent"),
]
OTHERS = [
    PastJob(
        "two",
        both(
            stall(50),
            on_culprit(50, xids={13: 1}),
            lambda minute, *place: {"findings": WRONG} if place == (0, 0) and minute > 60 else None,
        ),
    ),
    PastJob(
        "team/again",
        both(on_all(30, 300, held=False), on_culprit(10, 20, findings=WRONG)),
        minutes=360,
        scrape_seconds=60,
    ),
    PastJob("team/restarted", both(stall(30, 40), on_all(40, 42, **IDLE, held=False))),
    PastJob("proved", on_node(61, proved=time.time())),
    PastJob("twin", labels=',cluster="east"'),
    PastJob("twin", stall(50), labels=',cluster="west"'),
]


@pytest.fixture(scope="module", params=[2, 3])
def past(request, tmp_path_factory):
    jobs = [*(job for job, _ in HARMED + UNCLEAR), *SOUND, *OTHERS]
    with remembering(tmp_path_factory.mktemp("past"), jobs, request.param) as remembered:
        yield remembered


@pytest.fixture
def ask(past, capsys):
    def ask(name, *flags):
        code = main(["job", name + "-*" * ("/" in name), f"--prometheus={past[0].url}", *flags])
        said = capsys.readouterr()
        return code, said.out + said.err

    return ask


def named(value):
    return value.id if isinstance(value, PastJob) else ""


@pytest.mark.parametrize(("job", "expected"), HARMED, ids=named)
def test_the_planted_cause_is_the_only_suspect_and_is_dated(past, ask, job, expected):
    code, text = ask(job.id)
    (line,) = re.findall(r"(?m)^\d+\. .*", text)
    undated = re.sub(r"at ([\d-]+ )?\d\d:\d\d:\d\d", "at", line)
    assert undated.startswith(f"1. {job.node(1)} {re.sub(r'at [0-9]+(?![%0-9])', 'at', expected)}"), text
    assert code == 1
    reasons = json.loads(ask(job.id, "--json")[1])["suspects"][0]["reasons"]
    for reason, minute in zip(reasons, re.findall(r", at (\d+)", expected), strict=False):
        late = reason["unix"] - (past[1] - 60 * (job.minutes - int(minute)))
        is_in_the_last_hour = job.minutes - int(minute) < 60
        assert 0 <= late <= (2 * job.scrape_seconds if is_in_the_last_hour else 60 * job.minutes / 48)


@pytest.mark.parametrize("job", SOUND, ids=named)
def test_a_sound_job_has_no_suspect_and_hears_what_cannot_be_seen(ask, job):
    code, text = ask(job.id)
    assert (code, "No suspect." in text, "It cannot see:" in text) == (0, True, True), text


@pytest.mark.parametrize(("job", "why"), UNCLEAR, ids=named)
def test_trouble_that_blames_nobody_is_no_all_clear(ask, job, why):
    code, text = ask(job.id)
    assert (code, why in text) == (2, True), text


def test_a_wait_that_may_be_a_checkpoint_still_names_the_gpu_that_differs(ask):
    assert "Those that did not: last-checkpoint-n1:10942 GPU 1.\n" in ask("last-checkpoint")[1]


def test_a_long_wait_says_which_rank_worked_on_the_host(ask):
    assert "while long-checkpoint-n1:10942 GPU 1 worked on the host" in ask("long-checkpoint")[1]


def test_two_signs_outweigh_a_fault_that_was_found_afterwards(past, ask):
    report = json.loads(ask("two", "--json")[1])
    assert [
        (one["node"], one["gpus"], [why["kind"] for why in one["reasons"]]) for one in report["suspects"]
    ] == [
        (
            "two-n1:10942",
            [{"gpu": address(1), "index": "1", "serial": "S11"}],
            ["idle_first", "driver_event"],
        ),
        ("two-n0:10942", [{"gpu": address(0), "index": "0", "serial": "S00"}], ["finding"]),
    ]
    assert (report["nodes"], report["gpus"], report["not_proved"]) == (3, 6, 6)
    assert report["ended_unix"] == pytest.approx(past[1], abs=30)
    assert report["stalled_unix"] == pytest.approx(past[1] - 600, abs=60)


def test_only_the_last_run_of_a_name_is_judged_unless_an_earlier_is_chosen(past, ask):
    code, text = ask("team/again")
    assert (code, "--until" in text) == (0, True), text
    code, text = ask(
        "team/again", time.strftime("--until=%Y-%m-%d %H:%M", time.localtime(past[1] - 3 * 3600))
    )
    assert (code, "wrong_answer" in text) == (1, True), text


def test_a_stall_before_a_restart_is_pointed_out_and_can_be_judged(ask):
    (until,) = re.findall(r"waited for 10m, and then it went on.* --until '(.*)'", ask("team/restarted")[1])
    for typed in (until, until.split()[1]):
        code, text = ask("team/restarted", f"--until={typed}")
        assert (code, "1. team-restarted-n1:10942 GPU 1  went idle first" in text) == (1, True), text


def test_a_short_search_gives_the_same_answer_or_says_what_it_missed(past, ask):
    until = time.strftime("--until=%Y-%m-%d %H:%M", time.localtime(past[1] + 900))
    assert ask("hung", until, "--since=90m") == ask("hung")
    code, text = ask("sound", until, "--since=30m")
    assert (code, "further back than --since" in text) == (2, True), text


def test_gpus_that_passed_a_probe_afterwards_are_proved(ask):
    assert "Not proved since the job began: 4 GPUs\n" in ask("proved")[1]


def test_one_id_in_two_clusters_is_never_mixed(ask):
    code, text = ask("twin")
    assert (code, "--label cluster=NAME" in text) == (2, True)
    assert [ask("twin", f"--label=cluster={name}")[0] for name in ("east", "west")] == [0, 1]


@pytest.mark.parametrize(
    "arguments", [("1",), ("team/h.ng",), ("hung", "--since=1h"), ("hung", '--label=a="} or up{b="')]
)
def test_no_data_is_no_all_clear(ask, arguments):
    code, text = ask(*arguments)
    assert (code, "nothing is known of it" in text) == (2, True), text


def rows(past, title, job):
    server, end_unix = past
    (panel,) = (panel for panel in dashboards.panels("job") if panel["title"] == title)
    namespace, slash, pods = job.id.partition("/")
    chosen = {"namespace": namespace, "pod": f"{pods}.*"} if slash else {"job": job.id}
    nodes = "|".join(map(job.node, range(job.nodes)))
    query = dashboards.expression(panel["targets"][0], **chosen, nodes=nodes, __range=f"{job.minutes + 30}m")
    return [
        (one["metric"], float(one["value"][1]))
        for one in server.api("query", query=query, time=end_unix + 1200)["result"]
    ]


# The dashboard needs `hip_gpu_waiting`, and leaves the judging of a slow GPU to its alert.
ON_THE_DASHBOARD = [job for job, line in HARMED if job.id != "untold" and "clock" not in line]


@pytest.mark.parametrize("job", ON_THE_DASHBOARD, ids=named)
def test_the_dashboard_names_the_same_node(past, job):
    found = rows(past, "Findings while it ran", job)
    assert {labels.get("instance") for labels, _ in found} - {None} == {job.node(1)}


@pytest.mark.parametrize(
    "name",
    [
        "sound",
        "one-gpu",
        "checkpoint",
        "last-checkpoint",
        "long-checkpoint",
        "drill",
        "next-job",
        "much-later",
    ],
)
def test_the_dashboard_lists_nothing_for_a_sound_job(past, name):
    assert rows(past, "Findings while it ran", next(job for job in SOUND if job.id == name)) == []


def test_the_dashboard_shows_the_xid_and_the_least_busy_gpu(past):
    job = next(job for job, _ in HARMED if job.id == "crashed")
    where = {"instance": job.node(1), "gpu": address(1)}
    assert [labels for labels, _ in rows(past, "Xids and driver events", job)] == [
        where | {"event": "Xid 13"}
    ]
    assert min(rows(past, "Least busy GPUs", job), key=lambda row: row[1])[0] == where
