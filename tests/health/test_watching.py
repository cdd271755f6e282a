"""One history is played to a daemon that watches throughout, and to one that is stopped and delayed.

Both are held against a model that knows only which cures each fault needs.
"""

import random

import pytest

from hip_exporter.health.record import NodeRecord
from hip_exporter.model.probe import CheckResult, ProbeResult
from hip_exporter.model.sample import KernelEvent
from hip_exporter.state.codec import decode_state, encode_state
from rigs.engine import DAY, A, Bench, reliability

RESETS, REBOOT, PERSON = {"reset", "reboot", "clear"}, {"reboot", "clear"}, {"clear"}
XIDS = {119: RESETS, 48: RESETS, 79: REBOOT, 54: PERSON, 13: None, 9999: None}
LEVELS = ("quick", "standard")


class Daemon:
    """While it is away, the kernel's log and the spool fill."""

    def __init__(self):
        self.bench = Bench(disabled_rules=("recurring",))
        self.log, self.spool, self.stored = [], [], None

    def stop(self):
        self.stored = self.stored or encode_state(self.bench.node.record(None))

    def look(self, *, reads_state_slowly=False):
        bench = self.bench
        if self.stored:
            record, self.stored = decode_state(self.stored)[0], None
            bench.start(NodeRecord() if reads_state_slowly else record)
            bench.node.unread_state = None
            assert bench.cycle(seconds=1).verdict() != "ok"
            if reads_state_slowly:
                bench.node.absorb(record)
            bench.node.unread_state = {}
            bench.cycle(seconds=1).node.replay(self.log, is_counted=True)
        else:
            bench.clock.now += 2
            for event in self.log:
                bench.node.take_kernel_event(event)
        for result in self.spool * 2:
            if not bench.node.has_taken(result):
                bench.node.take_result(bench.identity(A), result, {})
        self.log, self.spool = [], []
        bench.cycle(seconds=1)

    def latched(self):
        card = self.bench.node.gpus[A].card
        return {(one.finding.rule, cause) for one in card.episodes if one.has_failed for cause in one.causes}


class History:
    def __init__(self, seed):
        self.random, self.watcher, self.absentee = random.Random(seed), Daemon(), Daemon()
        self.daemons = (self.watcher, self.absentee)
        self.faults, self.owed = {}, None  # the cures that each fault takes, and the level to pass
        self.errors, self.loads, self.results = 0, 1, 0
        self.has_unseen_count = False
        self.set_machine()
        self.catch_up()

    def set_machine(self):
        for one in self.daemons:
            one.bench.inventory = {"driver_load_ids": {"nvidia": self.loads}}
            one.bench.readings["card-0"] = reliability(uncorrected={"umc": self.errors})

    def play(self, step):
        step(self)
        self.watcher.look()
        assert self.watcher.bench.verdict() == ("failed" if self.faults else "unknown" if self.owed else "ok")
        self.absentee.bench.clock.now = self.watcher.bench.clock.now
        if self.random.random() < 0.3:
            self.catch_up()
        else:
            self.absentee.stop()

    def catch_up(self):
        self.watcher.look()
        self.absentee.look(reads_state_slowly=self.random.random() < 0.5)
        self.has_unseen_count = False
        assert self.absentee.latched() == self.watcher.latched()
        assert self.absentee.bench.verdict() == self.watcher.bench.verdict()

    def kernel_says(self, kind, code=None):
        for one in self.daemons:
            one.log.append(KernelEvent(A, kind, code, one.bench.clock.now, ""))

    def fail(self, name, cures, level="quick"):
        self.faults[name] = cures, max(level, self.faults.get(name, (None, level))[1], key=LEVELS.index)

    def cure(self, cure):
        for name, (cures, level) in list(self.faults.items()):
            if cure in cures:
                del self.faults[name]
                self.owed = max(level, self.owed or level, key=LEVELS.index)

    def see_count_first(self):
        """A count has no date, so nothing tells whether it rose before or after what came meanwhile."""
        if self.has_unseen_count:
            self.catch_up()

    def hand_over(self, outcome, level, seed=0):
        self.results += 1
        checks = (CheckResult("fp32", outcome, bad_units=("sm1",) * (outcome != "pass")),)
        for one in self.daemons:
            clock, boot = one.bench.clock, f"boot-{one.bench.boots}"
            clock.now += 1
            when = {"id": str(self.results), "boot_id": boot, "started_monotonic": clock.now}
            one.spool.append(
                ProbeResult(A, None, level, seed, outcome, "", clock.unix(), checks=checks, **when)
            )

    # The steps

    def xid(self):
        code = self.random.choice(list(XIDS))
        self.kernel_says("xid", code)
        if XIDS[code]:
            self.fail(code, XIDS[code])

    def uncorrectable_error(self):
        self.errors, self.has_unseen_count = self.errors + 1, True
        self.set_machine()
        self.fail("count", RESETS)

    def wrong_answer(self):
        level, seed = self.random.choice(LEVELS), self.random.getrandbits(32)
        self.hand_over("wrong_answer", level, seed)
        self.hand_over("wrong_answer", level, seed)
        self.fail("wrong", PERSON, level)

    def reset(self):
        self.see_count_first()
        self.kernel_says("recovered")
        self.cure("reset")

    def reload_driver(self):
        self.see_count_first()
        self.errors, self.loads = 0, self.loads + 1
        self.set_machine()
        self.kernel_says("started")
        self.cure("reset")

    def reboot(self):
        self.catch_up()  # as at SIGTERM, since the log does not outlive the boot
        self.errors = 0
        self.set_machine()
        for one in self.daemons:
            one.stop()
            one.bench.boots, one.bench.clock.offset = one.bench.boots + 1, one.bench.clock.unix()
            one.bench.clock.now = 30.0
        self.cure("reboot")

    def clear(self):
        self.catch_up()
        for one in self.daemons:
            one.bench.node.gpus[A].clear()
        self.cure("clear")

    def probe_passes(self):
        self.catch_up()
        level = self.random.choice(LEVELS)
        self.hand_over("pass", level)
        self.owed = None if level == "standard" or self.owed == "quick" else self.owed

    def clock_steps(self):
        seconds = self.random.choice([-30 * DAY, 30 * DAY])
        for one in self.daemons:
            one.bench.clock.offset += seconds


STEPS = [
    *[History.xid, History.probe_passes] * 3,
    History.uncorrectable_error,
    History.wrong_answer,
    History.reset,
    History.reload_driver,
    History.reboot,
    History.clear,
    History.clock_steps,
]


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(seed, marks=pytest.mark.endurance) for seed in range(25, 100, 25))]
)
def test_the_verdict_does_not_depend_on_when_we_looked(first_seed):
    for seed in range(first_seed, first_seed + 25):
        history = History(seed)
        steps = history.random.choices(STEPS, k=25)
        print(seed, *(step.__name__ for step in steps))
        for step in steps:
            history.play(step)
        history.catch_up()
