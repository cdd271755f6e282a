"""The short forms of benchmarks/endurance.py."""

import pytest

from rigs.bad_night import bad_night
from rigs.soak import soak

pytestmark = pytest.mark.endurance


def test_it_answers_stays_truthful_and_recovers_through_every_fault_in_a_seeded_order(tmp_path):
    assert bad_night(tmp_path, seed=1, rounds=1) > 0


def test_memory_threads_and_descriptors_stay_flat(tmp_path):
    warm, *_, last = soak(tmp_path, cycles=3000, probes=45, marks=3, limit_seconds=90)
    assert (last.threads, last.descriptors) == (warm.threads, warm.descriptors)
    assert last.anonymous_kib - warm.anonymous_kib < 1024
