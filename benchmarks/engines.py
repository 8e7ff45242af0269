"""Veritune and its closest peers behind one interface. Each is imported only where it is used."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Runner = Callable[[Feeds], NDArray[Any]]  # gives the first output

THREADS = 2  # of every benchmark that has no option for them


def open_veritune(path: Path, threads: int) -> Runner:
    import veritune

    module = veritune.load(path, threads)
    return lambda feeds: next(iter(module.run(feeds).values()))


def open_onnxruntime(path: Path, threads: int, saturates: bool = True) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    if not saturates:
        settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, settings)
    return lambda feeds: np.asarray(session.run(None, feeds)[0])


def open_openvino(path: Path, threads: int) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = openvino.compile_model(path, "CPU", settings)
    return lambda feeds: np.asarray(compiled(feeds)[0])
