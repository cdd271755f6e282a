"""Runs a probe's checks: builds their kernels, goes through a level, hunts, and spends a budget."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hip_exporter.checks.harness.allowance import Allowance
from hip_exporter.checks.harness.program import build_program, without_kernels
from hip_exporter.checks.harness.trial import DEPTHS, Report, Trial, applies, module_of
from hip_exporter.checks.harness.units import in_order, layout_of
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.model.checks import CHECK_NAMES, UNIT_CHECKS, checks_at
from hip_exporter.model.probe import (
    COMPILING,
    OPENING,
    TURN_LEAD_SECONDS,
    WAITING,
    CheckResult,
    Coverage,
    ProbeRequest,
    Skip,
    Stage,
    Turn,
)
from hip_exporter.vendors.runtime import CannotTestError, Runtime

_HUNT_SECONDS = 5.0
_CPU_HUNT_SECONDS = 0.5
_HUNT_STEPS = 20
# Opening a context holds a tenant up too, so that keeps to the clock as well. A node's GPUs open in turn.
_OPENING_SECONDS = 3.0

# A probe imports this module while the driver starts, so the checks then cost it no time.
for _name in CHECK_NAMES:
    module_of(_name)


class _Cost(NamedTuple):
    """What one run of a check takes from a tenant."""

    seconds: float
    voted_seconds: float  # the part that grows when its votes go on


def build_and_run(runtime: Runtime, request: ProbeRequest, report: Report) -> None:
    """Compile and load the kernels, and run the request's checks."""
    report(Stage(COMPILING))
    try:
        program = build_program(runtime, request.seed)
    except CannotTestError as error:
        # Only the host can copy with no module loaded, since it needs no context.
        if request.vendor != "cpu":
            raise
        if error.failure:
            report(error.failure)
        program = without_kernels(error.skip)
    if program.code is not None:
        if request.turn:
            _await_instant(request.turn, report, early_seconds=_OPENING_SECONDS)
        report(Stage(OPENING))
        runtime.load(program.code, program.generated)
    run_checks(runtime, request, report, program.unbuilt)


def run_checks(
    runtime: Runtime, request: ProbeRequest, report: Report, unbuilt: Mapping[str, Skip] | None = None
) -> None:
    """Run the request's level on a runtime that has the kernels loaded.

    Each check is reported as a Stage and then a CheckResult, and Coverage comes last. A check that the target
    has no hardware for is left out. The runtime's errors pass through, except that CannotTestError within a
    check ends only that check. `unbuilt` names the checks whose kernels could not be built, and says why.
    """
    run_level(Workspace(runtime, unbuilt), request, report)


def run_level(workspace: Workspace, request: ProbeRequest, report: Report) -> None:
    """Do as `run_checks` does, in a process that probes more than once."""
    names = [name for name in checks_at(request.level or "quick") if name != request.hunt]
    if request.hunt in CHECK_NAMES:
        names.append(request.hunt)
    names = [name for name in names if applies(name, workspace.properties)]

    trials = [Trial(name, workspace, request, report) for name in names]
    if request.turn:
        _await_instant(request.turn, report)
        workspace.allowance = Allowance(request.turn.budget_seconds, workspace.properties)
        _run_within(workspace.allowance, trials, report)
    else:
        workspace.allowance = None
        for trial in trials:
            report(Stage(trial.name))
            report(_run(trial, report, _go_through))

    for verb, name in (
        ("inject into", request.injection and request.injection.check),
        ("hunt with", request.hunt),
    ):
        if name and name not in names:
            message = f"cannot {verb} {name!r}: this probe runs {', '.join(names)}"
            report(CheckResult(name, "could_not_test", skip=Skip("unsupported", message)))
    if reached := [trial.units_seen for trial in trials if trial.units_seen is not None]:
        expected = workspace.properties.multiprocessors if layout_of(workspace.properties) else None
        report(Coverage(in_order(set.intersection(*reached)), expected))


def run_check(workspace: Workspace, request: ProbeRequest, name: str, report: Report) -> CheckResult:
    """Run one check as the request's level would."""
    return _run(Trial(name, workspace, request, report), report, _go_through)


def _await_instant(turn: Turn, report: Report, early_seconds: float = 0.0) -> None:
    """Sleep until so long before the turn's next instant. If that is far off, the probe has missed one."""
    now = time.time()
    wait_seconds = turn.next_instant(now) - now
    if wait_seconds > TURN_LEAD_SECONDS:
        raise CannotTestError(
            "interrupted",
            "The probe was not ready at the instant when all GPUs are probed, so it sat that round out. "
            "If this repeats, give the exporter more CPU.",
        )
    report(Stage(WAITING))
    time.sleep(max(0, now + wait_seconds - early_seconds - time.time()))


def _run_within(allowance: Allowance, trials: Sequence[Trial], report: Report) -> None:
    """Run each check once, which shows what it costs. Then spend the rest of the allowance on new operands.

    A check under suspicion gets half of that, first. The others all grow by the same multiple.
    """
    costs: dict[Trial, _Cost] = {}
    for trial in trials:
        report(Stage(trial.name))
        left_seconds, allowance.voted_seconds = allowance.left_seconds, 0.0
        result = _run(trial, report, module_of(trial.name).run)
        if result.status == "pass" and (allowance.voted_seconds or trial.name == trial.request.hunt):
            costs[trial] = _Cost(left_seconds - allowance.left_seconds, allowance.voted_seconds)
        else:
            report(result)
    for trial in sorted(costs, key=lambda each: each.name != each.request.hunt):
        spend = partial(_spend_on_suspect if trial.name == trial.request.hunt else _spend, allowance, costs)
        trial.progress(0.5)
        report(_run(trial, report, spend))
        del costs[trial]


def _spend(allowance: Allowance, costs: Mapping[Trial, _Cost], trial: Trial) -> None:
    """Run a check again, with its share of what is left for all the checks in `costs`."""
    spare_seconds = allowance.left_seconds - sum(each.seconds for each in costs.values())
    if spare_seconds > 0:
        allowance.multiple = spare_seconds / sum(each.voted_seconds for each in costs.values())
        trial.nested(trial.name)


def _spend_on_suspect(allowance: Allowance, costs: Mapping[Trial, _Cost], trial: Trial) -> None:
    """A check with no vote cannot be made longer, so it is repeated."""
    cost, reserve_seconds = costs[trial], allowance.left_seconds / 2
    while trial.clean and (spare_seconds := allowance.left_seconds - reserve_seconds - cost.seconds) > 0:
        allowance.multiple = spare_seconds / cost.voted_seconds if cost.voted_seconds else 0.0
        trial.nested(trial.name)


def _run(trial: Trial, report: Report, work: Callable[[Trial], None]) -> CheckResult:
    if skip := trial.workspace.unbuilt.get(trial.name):
        return CheckResult(trial.name, "could_not_test", skip=skip)
    try:
        work(trial)
    except CannotTestError as error:
        if error.failure:
            report(error.failure)
        trial.runtime.wait()  # a copy still queued would land on the next check's inputs
        if trial.clean:
            return CheckResult(trial.name, "could_not_test", skip=error.skip)
    if trial.name in UNIT_CHECKS and trial.units_seen is None:
        message = f"The compiler built no {trial.name} kernel for this device. Install a newer one."
        return CheckResult(trial.name, "could_not_test", skip=Skip("unsupported", message))
    return trial.result()


def _go_through(trial: Trial) -> None:
    began = time.monotonic()
    module_of(trial.name).run(trial)
    if trial.name == trial.request.hunt != "sustained":  # that one is a hunt already
        _hunt(trial, began)


def _hunt(trial: Trial, began: float) -> None:
    """Repeat a check on new operands, to catch a fault that strikes seldom."""
    seconds = _CPU_HUNT_SECONDS if trial.workspace.properties.platform == "cpu" else _HUNT_SECONDS
    seconds = min(seconds, trial.request.timeout_seconds / 4)
    for step in range(1, _HUNT_STEPS + 1):
        while trial.clean and time.monotonic() - began < seconds * step / _HUNT_STEPS:
            trial.nested(trial.name, trial.request.level or "quick", DEPTHS["standard"])
        trial.progress(step / _HUNT_STEPS)
