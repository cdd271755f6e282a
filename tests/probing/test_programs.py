"""Which generated program a probe gets, and what is said of a tensor path that it did not reach."""

import asyncio

import pytest
from msgspec.structs import replace

from hip_exporter.model.checks import program_of
from hip_exporter.model.device import Properties
from hip_exporter.model.probe import CheckResult, ProbeResult, Skip
from hip_exporter.model.programs import Built
from hip_exporter.model.snapshot import ProbeStatus
from hip_exporter.model.tensor_path import unreached_tensor_path
from hip_exporter.probing.programs import DailyPrograms
from hip_exporter.probing.repeats import Case
from hip_exporter.probing.tally import with_result

HOUR = 3600
HOPPER = Properties("cuda", "A card", "sm_90")
PASS = ProbeResult("gpu", None, "quick", 1, "pass", "", 0.0, properties=HOPPER)


class Days:
    """The clock and the builder of one DailyPrograms."""

    def __init__(self):
        self.now, self.is_usable, self.builds = 0.0, True, []
        self.programs = DailyPrograms(self, lambda: self.now)

    def start(self, worker, decoder, hear):
        self.ended = asyncio.get_running_loop().create_future()
        self.ended.set_result(None)
        self._hear = hear
        return self

    def send(self, request):
        self.builds.append(request.program)
        self._hear(Built(self.is_usable))

    def stop(self):
        pass

    def probe(self, hours_later, **changes):
        """Give the program that a probe runs."""

        async def take():
            self.programs.note(replace(PASS, seed=seed, **changes), "cache")
            if self.programs.building and not self.programs.building.done():
                await self.programs.building

        self.now += hours_later * HOUR
        seed = self.programs.seed_for(HOPPER)
        asyncio.run(take())
        return program_of(seed)


def test_one_program_is_built_each_day_and_runs_from_the_next_probe_on():
    days = Days()
    ran = [days.probe(hours) for hours in (0, *[1] * 50)]
    first, second, third = days.builds
    assert ran == [0, 0, *[first] * 24, *[second] * 24, third]
    assert program_of(days.programs.seed_for(Properties("cuda", "A card", "sm_80"))) == 0


def test_a_dropped_program_never_runs_and_another_is_tried_an_hour_later():
    days = Days()
    days.is_usable = False
    assert [days.probe(0.5) for _ in range(4)] == [0] * 4
    assert len(days.builds) == 2


@pytest.mark.parametrize(
    ("trouble", "stays"),
    [
        ({"outcome": "timeout", "stage": "mixed"}, False),
        ({"outcome": "inconclusive", "checks": (CheckResult("mixed", "inconclusive"),)}, False),
        ({"checks": (CheckResult("mixed", "could_not_test"),)}, False),
        ({"outcome": "wrong_answer", "checks": (CheckResult("mixed", "wrong_answer"),)}, True),
        ({"outcome": "interrupted", "stage": "mixed"}, True),
        ({"outcome": "timeout", "stage": "matrix"}, True),
    ],
)
def test_a_program_that_may_be_at_fault_is_given_up(trouble, stays):
    days = Days()
    days.probe(1)
    program = days.probe(1, **trouble)
    assert program
    assert days.probe(0) == (program if stays else 0)


@pytest.mark.parametrize(
    ("outcome", "stage", "program"),
    [("timeout", "mixed", 0), ("runtime_error", "mixed", 0), ("wrong_answer", None, 7), ("crash", "half", 7)],
)
def test_a_hang_in_a_generated_program_must_be_confirmed_without_it(outcome, stage, program):
    first = replace(PASS, seed=7 << 32 | 5, outcome=outcome, stage=stage)
    assert Case(first).attempt.seed == program << 32 | 5


def passed_on(architecture, *checks, library=None):
    platform = "cuda" if architecture.startswith("sm_") else "hip"
    return replace(
        PASS, properties=Properties(platform, "A card", architecture, matrix_library=library), checks=checks
    )


OLD_LIBRARY = CheckResult("library", "could_not_test", skip=Skip("unsupported", "It is too old."))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (passed_on("sm_90"), None),
        (passed_on("sm_120"), None),
        (passed_on("sm_100"), "`cublas` extra"),
        (passed_on("sm_103", library="lib"), "standard and deep"),
        (passed_on("sm_130", OLD_LIBRARY, library="lib"), "It is too old."),
        (passed_on("sm_100", CheckResult("library", "pass"), library="lib"), None),
        (passed_on("gfx1030"), None),
        (passed_on("gfx942", CheckResult("matrix", "pass")), None),
        (passed_on("gfx1170"), "no matrix kernels for gfx1170"),
    ],
)
def test_what_is_said_of_the_tensor_path(result, words):
    said = unreached_tensor_path(result)
    assert words in said if words else said is None


def test_a_path_that_was_reached_stays_so_through_quick_probes():
    quick = passed_on("sm_100", library="lib")
    standard = replace(quick, level="standard", checks=(CheckResult("library", "pass"),))
    status = with_result(ProbeStatus(), quick)
    assert not status.has_reached_tensor_path
    assert with_result(with_result(status, standard), quick).has_reached_tensor_path
