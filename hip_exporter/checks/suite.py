"""Runs a probe's checks: builds their kernels, goes through a level, and hunts."""

import time
from collections.abc import Mapping

from hip_exporter.checks.harness.program import build_program, without_kernels
from hip_exporter.checks.harness.trial import DEPTHS, Report, Trial, applies, module_of
from hip_exporter.checks.harness.units import in_order, layout_of
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.model.checks import CHECK_NAMES, UNIT_CHECKS, checks_at
from hip_exporter.model.probe import COMPILING, OPENING, CheckResult, Coverage, ProbeRequest, Skip, Stage
from hip_exporter.vendors.runtime import CannotTestError, Runtime

_HUNT_SECONDS = 5.0
_CPU_HUNT_SECONDS = 0.5
_HUNT_STEPS = 20

# A probe imports this module while the driver starts, so the checks then cost it no time.
for _name in CHECK_NAMES:
    module_of(_name)


def build_and_run(runtime: Runtime, request: ProbeRequest, report: Report) -> None:
    """Compile and load the kernels, and run the request's checks."""
    report(Stage(COMPILING))
    try:
        program = build_program(runtime)
    except CannotTestError as error:
        # Only the host can copy with no module loaded, since it needs no context.
        if request.vendor != "cpu":
            raise
        if error.failure:
            report(error.failure)
        program = without_kernels(error.skip)
    if program.code is not None:
        report(Stage(OPENING))
        runtime.load(program.code)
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
    for trial in trials:
        report(Stage(trial.name))
        report(_run(trial, report))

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
    return _run(Trial(name, workspace, request, report), report)


def _run(trial: Trial, report: Report) -> CheckResult:
    if skip := trial.workspace.unbuilt.get(trial.name):
        return CheckResult(trial.name, "could_not_test", skip=skip)
    began = time.monotonic()
    try:
        module_of(trial.name).run(trial)
        if trial.name == trial.request.hunt != "sustained":  # that one is a hunt already
            _hunt(trial, began)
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


def _hunt(trial: Trial, began: float) -> None:
    """Repeat a check on new operands, to catch a fault that strikes seldom."""
    seconds = _CPU_HUNT_SECONDS if trial.workspace.properties.platform == "cpu" else _HUNT_SECONDS
    seconds = min(seconds, trial.request.timeout_seconds / 4)
    for step in range(1, _HUNT_STEPS + 1):
        while trial.clean and time.monotonic() - began < seconds * step / _HUNT_STEPS:
            trial.nested(trial.name, trial.request.level or "quick", DEPTHS["standard"])
        trial.progress(step / _HUNT_STEPS)
