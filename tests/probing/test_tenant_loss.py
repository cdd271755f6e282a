"""The arithmetic by which the benchmarks find what a tenant lost."""

import itertools

import pytest

from rigs import tools


@pytest.mark.parametrize(
    ("steps_ms", "windows", "expected_ms"),
    [
        ([40] * 10, [(0, 1)], (0, 0, 40)),
        ([40, 40, 55, 47, 40, 40, 40], [(0, 1)], (22, 22, 55)),
        ([40, 40, 40, 90, 40], [(0, 0.13)], (0, 0, 40)),  # the slow step ends after the window
        ([40, 50, 40, 40, 70, 40, 40, 52, 40], [(0, 0.14), (0.14, 0.29), (0.29, 1)], (12, 30, 70)),
    ],
)
def test_a_loss_is_the_time_by_which_steps_overran(monkeypatch, steps_ms, windows, expected_ms):
    monkeypatch.syspath_prepend(tools.REPOSITORY / "benchmarks")
    from probe_rows.tenants import delays

    ends = [milliseconds / 1e3 for milliseconds in itertools.accumulate(steps_ms, initial=0)]
    assert delays(ends, windows) == pytest.approx(expected_ms, abs=1e-6)


@pytest.mark.parametrize(
    ("trace", "how", "stalls"),
    [
        ([(0.025, 0.003)], {}, 1),
        ([(0.0, 0.003)], {}, 2),  # the clocks' error puts it in either of two steps
        ([(0.025, 0.003)], {"on_the_clock": False}, 16),
        ([(-2.9875, 0.003)], {"opening_seconds": 0.125}, 8),
    ],
)
def test_a_modelled_job_pays_once_for_stalls_that_coincide(monkeypatch, trace, how, stalls):
    monkeypatch.syspath_prepend(tools.REPOSITORY / "benchmarks")
    from lockstep import lost_share

    assert lost_share([trace], 16, 0.05, **how) == pytest.approx(stalls * 0.003 / 300)
