"""The tiles of a library's product vote, and a library's own ways fail no GPU."""

import pytest

from hip_exporter.checks import library
from hip_exporter.vendors.runtime import CannotTestError
from rigs.checks import wrong_answer
from rigs.matrix_library import ROW_BYTES, SIDE, HostLibrary

NAMES = tuple(each.name for each in library.DATA_TYPES)
ANCHOR, RANDOM, EXACT = range(3)  # the products of one data type, in order


@pytest.fixture(autouse=True)
def _small_products(monkeypatch):
    monkeypatch.setattr(library, "SIDE", SIDE)
    monkeypatch.setattr(library, "ROW_BYTES", ROW_BYTES)


def test_every_type_that_is_offered_runs_and_agrees_with_the_host():
    result = HostLibrary().run()
    assert (result.status, result.variants) == ("pass", NAMES)
    assert HostLibrary(["fp16", "int8"]).run().variants == ("fp16", "int8")


@pytest.mark.parametrize("data_type", library.DATA_TYPES, ids=NAMES)
def test_one_wrong_bit_is_found_in_each_type(monkeypatch, data_type):
    monkeypatch.setattr(library, "DATA_TYPES", (data_type,))
    result = HostLibrary().run(injection=wrong_answer("library"))
    assert (result.status, result.mismatch_count, result.bad_units) == ("wrong_answer", 1, ())
    assert result.mismatches[0].detail.startswith(f"{data_type.name}, exact sums")


@pytest.mark.parametrize(("product", "voted"), [(ANCHOR, False), (RANDOM, True), (EXACT, False)])
def test_a_fault_that_strikes_once_names_its_tile(product, voted):
    result = HostLibrary(["fp16"], spoiled=lambda call: [300] * (call == product)).run()
    assert (result.status, result.voted) == ("wrong_answer", voted)
    assert [each.detail[-6:] for each in result.mismatches] == ["tile 2"]


def test_a_library_that_sums_tiles_in_different_orders_passes():
    host = HostLibrary(["fp64"], backwards_rows=SIDE // 2)
    assert host.run().status == "pass"
    assert host.calls == 4, "the random product's tiles differed, so it was repeated"


def test_a_sum_that_is_wrong_in_every_tile_blames_nobody():
    result = HostLibrary(["bf16"], bias=1).run()
    assert (result.status, result.mismatches[0].detail) == ("inconclusive", "bf16, alike in every tile")


@pytest.mark.parametrize("host", [{"offered": []}, {"offered": ["e2m1"], "bias": 1}], ids=["none", "untried"])
def test_with_no_type_that_works_nothing_has_passed(host):
    result = HostLibrary(**host).run()
    assert (result.status, result.skip.reason) == ("could_not_test", "unsupported")
    assert "libhost.so" in result.skip.message


def test_a_library_that_lacks_memory_costs_only_its_own_check():
    def refuse(*_):
        raise CannotTestError("low_memory", "no room")

    host = HostLibrary()
    host.prepare = refuse
    skip = host.run().skip
    assert (skip.reason, skip.message) == ("unsupported", "no room")
