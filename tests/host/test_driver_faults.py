from typing import get_args

import pytest

from hip_exporter.host.driver_faults import meaning
from hip_exporter.model.sample import DriverEventKind

XIDS = {
    "reset": {46, 48, 62, 64, 74, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158, 175},
    "reboot": {79, 151},
    "inspect": {54},
}


@pytest.mark.parametrize("fault_class", XIDS)
def test_only_the_catalogues_codes_are_faults(fault_class):
    assert {code for code in range(999) if meaning("xid", code).fault_class == fault_class} == XIDS[
        fault_class
    ]


def test_a_jobs_own_errors_are_the_tenants():
    assert {meaning("xid", code).fault_class for code in (8, 13, 31, 32, 43, 68, 69, 94)} == {"tenant"}


@pytest.mark.parametrize(
    ("kind", "code", "text", "is_fault"),
    [
        ("xid", 149, "149, NETIR_LINK_EVT Fatal XC0 i0 Link 08", True),
        ("xid", 145, "145, RLW_REMAP Nonfatal XC0 i0 Link 00", False),
        ("xid", 145, "145, pid=7, name=Fatal, RLW_REMAP Nonfatal XC0 i0 Link 00", False),
        ("xid", 149, "", False),
        ("xid", 13, "13, pid=7, name=Fatal, Graphics Exception", False),
        ("sxid", 20034, "20034, Fatal, Link 30 LTSSM Fault Up", True),
        ("sxid", 12028, "12028, Non-fatal, Link 32 egress non-posted PRIV error", False),
        ("sxid", 23001, "23001, ingress SRC-VC buffer overflow", True),
    ],
)
def test_a_links_error_is_a_fault_when_the_driver_calls_it_fatal(kind, code, text, is_fault):
    assert meaning(kind, code, text).is_fault == is_fault


def test_what_amdgpu_recovers_from_is_no_fault():
    harmless = {kind for kind in get_args(DriverEventKind) if not meaning(kind).is_fault}
    assert harmless == {"reset", "ring_timeout", "mes_timeout", "page_fault"}
