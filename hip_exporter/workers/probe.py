"""One probe of one GPU: `python -m hip_exporter.workers.probe FD`, with a ProbeRequest on stdin.

It has no deadline of its own. Its parent keeps the time, and knows what the host has cost it.
"""

import os
import sys
import threading
from collections.abc import Callable
from importlib import import_module

from hip_exporter.model.probe import (
    OPENING,
    Asking,
    Finished,
    Injection,
    Opened,
    ProbeMessage,
    ProbeRequest,
    Shortage,
    Skip,
    Stage,
)
from hip_exporter.vendors.opening import open_pair, open_runtime
from hip_exporter.vendors.runtime import CallError, CannotTestError
from hip_exporter.workers.channel import Channel
from hip_exporter.workers.headroom import find_shortage

Report = Callable[[ProbeMessage], None]


def main() -> None:
    """Run the probe that stdin asks for, report on it, and exit."""
    channel = Channel()
    request = channel.receive(ProbeRequest)
    leave = threading.Semaphore(0)

    def report(message: ProbeMessage) -> None:
        if isinstance(message, Stage) and not message.done_ratio:
            shortage = find_shortage(memory_only=message.name != OPENING)
            if shortage:
                channel.send(Shortage(shortage))
        channel.send(message)
        if isinstance(message, Asking):
            leave.acquire()
        if request.injection and isinstance(message, Stage) and message.name == request.injection.check:
            _stage_fault(request.injection)

    channel.send(_probe_to_the_end(request, report, leave))
    # The runtimes' exit handlers are slow, and wait for a hung device. The driver frees everything anyway.
    os._exit(0)


def _probe_to_the_end(request: ProbeRequest, report: Report, leave: threading.Semaphore) -> Finished:
    """Run the probe, and turn whatever ends it into its last message."""
    try:
        threading.Thread(target=_listen, args=[leave], daemon=True).start()
        _probe(request, report)
    except CannotTestError as error:
        if error.failure:
            report(error.failure)
        return Finished("could_not_test", error.skip)
    except CallError as error:
        report(error.failure)
        return Finished("runtime_error")
    except MemoryError:
        message = "The host ran out of memory. Free some, or raise this process's limit."
        return Finished("could_not_test", Skip("low_memory", message))
    except Exception as error:
        if shortage := find_shortage():
            return Finished("could_not_test", shortage)
        # To die here would look like a crash that the GPU caused.
        sys.excepthook(type(error), error, error.__traceback__)
        message = f"The probe itself failed, with {error!r}. Please report this as a bug in hip-exporter."
        return Finished("could_not_test", Skip("inconclusive", message))
    return Finished("complete")


def _probe(request: ProbeRequest, report: Report) -> None:
    report(Stage(OPENING))
    if request.peer is not None:
        from hip_exporter.checks.peers import run_pair

        run_pair(open_pair(request), request, report)
        return
    if request.level is not None:
        # A driver takes long to start and does not need the GIL, so the checks are imported meanwhile.
        threading.Thread(target=import_module, args=["hip_exporter.checks.suite"], daemon=True).start()
    runtime = open_runtime(request)
    report(Opened(runtime.properties))
    if request.level is not None:
        from hip_exporter.checks.suite import build_and_run

        build_and_run(runtime, request, report)


def _stage_fault(injection: Injection) -> None:
    """Do to this process what a bad GPU would. The checks plant a wrong answer themselves."""
    if injection.kind == "hang":
        threading.Event().wait()
    elif injection.kind == "crash":
        os.abort()


def _listen(leave: threading.Semaphore) -> None:
    """Pass on the parent's answers. Exit once it closes stdin, even if the main thread is stuck."""
    while said := os.read(sys.stdin.fileno(), 4096):
        for _ in range(said.count(b"\n")):
            leave.release()
    os._exit(0)


if __name__ == "__main__":
    main()
