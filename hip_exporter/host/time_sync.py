"""Whether something keeps the host's wall clock true. The daemon has no ctypes, so its samplers ask."""

import ctypes
import os

_UNSYNCHRONISED_MICROSECONDS = 16_000_000  # where the kernel's estimate of its error stops growing
_HARM = "so probes beside tenants may not coincide with other nodes', and a job on many nodes stops for each."


class _Timex(ctypes.Structure):
    """The start of struct timex. With no modes set, adjtimex only reads."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_long * 32),
    )


def why_clock_is_unsure() -> str | None:
    """Give the trouble and its cure, or None if the clock is synchronised.

    It judges as timedatectl does. The flag STA_UNSYNC would mislead: chrony may leave it set.
    """
    timex = _Timex()
    if ctypes.CDLL(None, use_errno=True).adjtimex(ctypes.byref(timex)) < 0:
        cause = os.strerror(ctypes.get_errno())
        return f"It cannot be told whether the clock is synchronised ({cause}), {_HARM} Allow adjtimex(2)."
    if timex.maxerror >= _UNSYNCHRONISED_MICROSECONDS:
        return f"The clock is not synchronised, {_HARM} Run chrony or another NTP or PTP client."
    return None
