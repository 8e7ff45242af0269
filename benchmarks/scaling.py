"""How compiling grows with a model's nodes, its steps and its shapes: scaling.py [MINILM.onnx].

Every compile starts from an empty record store. The model is `Xenova/all-MiniLM-L6-v2`, or any
other whose inputs are all rows of tokens.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import veritune
from engines import THREADS
from startup import time_compile

RANDOM = np.random.default_rng(0)


def model_of(
    nodes: list[onnx.NodeProto], shape: list[int], weights: dict[str, NDArray[Any]]
) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        "scaling",
        [helper.make_tensor_value_info(nodes[0].input[0], onnx.TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def residual_layers(count: int, width: int = 64) -> onnx.ModelProto:
    """`count` nodes, in layers of five that share their kernels, as real layers do."""
    nodes = []
    weights = {}
    for i in range(count // 5):
        weights[f"up{i}"] = RANDOM.normal(0, 0.2, (16, width))
        weights[f"bias{i}"] = RANDOM.normal(0, 0.2, width)
        weights[f"down{i}"] = RANDOM.normal(0, 0.02 / width**0.5, (width, 16))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"up{i}"], [f"a{i}"]),
            helper.make_node("Add", [f"a{i}", f"bias{i}"], [f"b{i}"]),
            helper.make_node("Relu", [f"b{i}"], [f"c{i}"]),
            helper.make_node("MatMul", [f"c{i}", f"down{i}"], [f"d{i}"]),
            helper.make_node("Add", [f"d{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    return model_of(nodes, [4, 16], weights)


def lstm(steps: int, width: int = 128) -> onnx.ModelProto:
    weights = {name: RANDOM.normal(0, 0.1, (1, 4 * width, width)) for name in ("w", "r")}
    node = helper.make_node("LSTM", ["x", "w", "r"], ["y"], hidden_size=width)
    return model_of([node], [steps, 1, width], weights)


def report_compile(label: str, model: onnx.ModelProto) -> None:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        seconds, memory = time_compile(Path(folder, "model.onnx"), Path(folder, "model.vtm"))
    print(f"{label}: {seconds:.2f} s, {memory / 1e6:.0f} MB", flush=True)


def resident_megabytes() -> str:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    now, peak = (int(fields[name].split()[0]) / 1e3 for name in ("VmRSS", "VmHWM"))
    return f"{now:.0f} MB resident, {peak:.0f} MB at the peak"


def report_lengths(model: Path, db: Path) -> None:
    warnings.filterwarnings("ignore", ".*met new shapes")
    module = veritune.compile(model, threads=THREADS, db=db, strict=True)
    # In another process, whose memory does not count here.
    words = [f"--shape={name}=1x64" for name in module.inputs]
    words += ["--budget=15s", f"--threads={THREADS}", f"--db={db}"]
    subprocess.run(["veritune", "tune", str(model), *words], check=True, capture_output=True)
    seconds = {}
    for length in range(128, 28, -1):
        start = time.perf_counter()
        module.run({name: RANDOM.integers(0, 2, (1, length)) for name in module.inputs})
        seconds[length] = time.perf_counter() - start
        if len(seconds) in (1, 100):
            print(f"after {len(seconds)} lengths: {resident_megabytes()}", flush=True)
    slowest = max(seconds, key=seconds.__getitem__)
    middle = statistics.median(seconds.values())
    print(f"a new length: median {middle:.2f} s, at most {seconds[slowest]:.2f} s (for {slowest})")


def main(models: list[str]) -> None:
    for count in (500, 1500, 5000):
        report_compile(f"{count} nodes", residual_layers(count))
    for steps in (10, 1000):
        report_compile(f"LSTM of {steps} steps", lstm(steps))
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            report_lengths(Path(model), Path(folder, "records.db"))


if __name__ == "__main__":
    main(sys.argv[1:])
