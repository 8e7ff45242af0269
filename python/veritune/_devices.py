from typing import NamedTuple

from veritune import _core
from veritune._arguments import to_options


class Device(NamedTuple):
    """Somewhere to run a model. The CPU has no platform or driver."""

    target: str
    name: str
    platform: str
    driver: str
    peak_gflops: float
    is_default: bool
    is_gpu: bool


def devices(device: str | None = None) -> list[Device]:
    """The CPU and every accelerator, each with its measured peak, or 0 if that failed.

    They are this machine's, unless `device` names another, as for `compile`.
    """
    options = to_options("cpu", None, None, False, device, None)
    return [Device(*fields) for fields in _core.devices(options)]
