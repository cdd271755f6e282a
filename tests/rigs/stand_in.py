"""Takes a child's place and misbehaves as told: `stand_in.py FOLDER -m WORKER FD`. See staged.py."""

import fcntl
import json
import os
import sys
import time
from pathlib import Path

FOLDER, WORKER, REPORTS = Path(sys.argv[1]), sys.argv[3].rpartition(".")[2], int(sys.argv[4])


def next_act():
    """Each child takes one act from its script. The last one repeats."""
    script = FOLDER / f"{WORKER}.acts"
    with (FOLDER / "turn").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # the probes of several GPUs start at once
        act, *rest = script.read_text().split()
        if rest:
            draft = FOLDER / "rest"  # a test may kill this process at any moment
            draft.write_text(" ".join(rest))
            draft.replace(script)
    return act


def send(kind, **fields):
    os.write(REPORTS, json.dumps({"type": kind, **fields}).encode() + b"\n")


def probe(act):
    request = json.loads(sys.stdin.readline())
    send("Stage", name="open")
    platform, architecture = ("cuda", "sm_100") if act == "blackwell" else ("hip", "gfx942")
    send("Opened", properties={"platform": platform, "name": "Staged", "architecture": architecture})
    send("Stage", name="compile" if act == "compiler-crash" else "integer")
    # Only now, so that a test which finds this probe and kills it has killed one that was at work.
    with (FOLDER / "probes.jsonl").open("a") as record:
        print(json.dumps({**request, "act": act, "pid": os.getpid(), "at": time.monotonic()}), file=record)
    if act == "slow-compile":
        send("Stage", name="compile")
        while not (FOLDER / "gate").exists():
            time.sleep(0.02)
        (FOLDER / "compiled").touch()
        send("Stage", name="open")
        sys.stdin.read()
    if request.get("asks_for_memory"):  # 0.2 is staged too, for a rollback
        ask_for_memory(act)
    if act == "gated":
        while not (FOLDER / "gate").exists():
            time.sleep(0.02)
    misbehave(act)
    if act == "error":
        failure = {"call": "hipEventQuery", "code": 719, "name": "hipErrorLaunchFailure"}
        send("CallFailure", **failure, description="failed", site="runtime.py:1", device=request["address"])
        send("Finished", ending="runtime_error")
        return
    if act in ("wrong", "all-alike") and request["level"]:
        mismatch = {"expected": "0x1", "actual": "0x3", "unit": "se0/cu1"}
        status = "wrong_answer" if act == "wrong" else "inconclusive"
        units = ["se0/cu1"] if act == "wrong" else ["se0/cu0", "se0/cu1"]
        send("CheckResult", name="integer", status=status, mismatches=[mismatch], bad_units=units)
    else:
        rates = {"fp32": 0.7e12 if act == "slow" else 1e12} if request["level"] != "quick" else {}
        send("CheckResult", name="integer", status="pass", duration_seconds=1e-4, operations_per_second=rates)
    send("Coverage", seen=["se0/cu0", "se0/cu1"], expected=2)
    send("Finished", ending="complete")


def ask_for_memory(act):
    while act == "gated" and not (FOLDER / "gate").exists():
        time.sleep(0.02)
    send("Asking")
    if sys.stdin.readline():
        (FOLDER / "took-memory").touch()


def misbehave(act):
    if act in ("crash", "compiler-crash"):
        os.abort()
    if act == "garbage":
        os.write(REPORTS, b"\xff\x00 not JSON\n")
    while act == "endless-line":
        os.write(REPORTS, b"x" * 65536)
    while act == "flood":
        os.write(2, b"noise\n" * 10000)
    if act in ("hang", "garbage"):
        sys.stdin.read()
        sys.exit()


if WORKER == "builder":
    sys.stdin.readline()
    if (crash := FOLDER / "crash-next-build").exists():
        crash.unlink()
        os.abort()
    os.write(REPORTS, b'{"is_usable": true}\n')
elif (act := next_act()) == "real":
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
elif WORKER == "probe":
    probe(act)
else:
    misbehave(act)
