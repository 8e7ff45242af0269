"""An auto-tuning tensor compiler that checks every kernel before it is trusted."""

from veritune import testing
from veritune._compile import TuneResult, compile, load, reference, tune
from veritune._core import version as __version__
from veritune._decoding.decoder import Decoder
from veritune._decoding.divergence import Divergence
from veritune._devices import Device, devices
from veritune._diagnose import Diagnosis, Judgement, Reading, Reduction, diagnose, reduce
from veritune._errors import (
    CancelledError,
    CheckError,
    DeviceError,
    Error,
    ExportError,
    InputError,
    UnsupportedError,
)
from veritune._inference_session import InferenceSession, ModelMetadata, NodeArg
from veritune._judging.judge import judge
from veritune._judging.judgement import KernelJudgement
from veritune._module import Module
from veritune._ports import GpuArray, TensorType
from veritune._progress import TuneProgress
from veritune._run_options import RunOptions
from veritune._state import State

__all__ = [
    "CancelledError",
    "CheckError",
    "Decoder",
    "Device",
    "DeviceError",
    "Diagnosis",
    "Divergence",
    "Error",
    "ExportError",
    "GpuArray",
    "InferenceSession",
    "InputError",
    "Judgement",
    "KernelJudgement",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "Reading",
    "Reduction",
    "RunOptions",
    "State",
    "TensorType",
    "TuneProgress",
    "TuneResult",
    "UnsupportedError",
    "__version__",
    "compile",
    "devices",
    "diagnose",
    "judge",
    "load",
    "reduce",
    "reference",
    "testing",
    "tune",
]
