"""How compiling grows with a model's nodes and its steps. Each starts from an empty store."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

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


def main() -> None:
    for count in (500, 1500, 5000):
        report_compile(f"{count} nodes", residual_layers(count))
    for steps in (10, 1000):
        report_compile(f"LSTM of {steps} steps", lstm(steps))


if __name__ == "__main__":
    main()
