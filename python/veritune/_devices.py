from typing import NamedTuple

from veritune import _core


class Device(NamedTuple):
    """Somewhere to run a model. The CPU has no platform or driver."""

    target: str
    name: str
    platform: str
    driver: str
    peak_gflops: float
    is_default: bool


def devices() -> list[Device]:
    """The CPU and every OpenCL device, each with its measured peak, or 0 if that failed."""
    return [Device(*fields) for fields in _core.devices()]
