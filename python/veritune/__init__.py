"""An auto-tuning tensor compiler that checks every kernel before it is trusted."""

from veritune import testing
from veritune._compile import TuneProgress, TuneResult, compile, load, reference, tune
from veritune._core import version as __version__
from veritune._devices import Device, devices
from veritune._diagnose import Diagnosis, Judgement, Reading, Reduction, diagnose, reduce
from veritune._errors import CheckError, DeviceError, Error, InputError, UnsupportedError
from veritune._module import Module
from veritune._ports import TensorType

__all__ = [
    "CheckError",
    "Device",
    "DeviceError",
    "Diagnosis",
    "Error",
    "InputError",
    "Judgement",
    "Module",
    "Reading",
    "Reduction",
    "TensorType",
    "TuneProgress",
    "TuneResult",
    "UnsupportedError",
    "__version__",
    "compile",
    "devices",
    "diagnose",
    "load",
    "reduce",
    "reference",
    "testing",
    "tune",
]
