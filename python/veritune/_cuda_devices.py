"""Finds CUDA devices by number, which is how ONNX and ONNX Runtime name them."""

import ctypes
import os
from functools import cache

from veritune._devices import devices


@cache
def _names(environment: frozenset[tuple[str, str]]) -> list[str]:
    """The environment decides what an agent sees, as with CUDA_VISIBLE_DEVICES."""
    return [device.name for device in devices() if device.target == "cuda"]


def cuda_device(number: int) -> str | None:
    """The name of that CUDA device, if this machine has it."""
    try:
        # A survey measures every device, which takes seconds, so first look for the driver.
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    names = _names(frozenset(os.environ.items()))
    return names[number] if 0 <= number < len(names) else None
