"""What the stand-in GPU has counted in this process."""

import ctypes


class Counters(ctypes.Structure):
    """As in driver.cpp."""

    _fields_ = tuple(
        (name, ctypes.c_long)
        for name in (
            "host_syncs",
            "pageable_copies",
            "illegal_calls",
            "captures",
            "replays",
            "pinned_bytes",
            "capturing",
        )
    )


counters = Counters.in_dll(ctypes.CDLL("libcuda.so.1"), "standin_counters")
cudnn_plans = set()
"""The shapes of cuDNN's attention calls, for each of which it would build a plan."""
