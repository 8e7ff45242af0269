"""Write a MobileNet v1 with random weights, and an input for it: mobilenet.py FOLDER.

It needs only numpy and onnx. The weights are scaled so that the output depends on the input,
which a check of the whole model needs in order to mean anything.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# Each block's channels and stride.
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]
BLOCKS += [(512, 1)] * 5 + [(1024, 2), (1024, 1)]


class Network:
    """Appends layers, each of which reads the one before."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.last = "data"
        self.channels = 3

    def add(self, kind: str, *weights: NDArray[np.float64], **attributes: int | list[int]) -> None:
        name = f"{kind.lower()}{len(self.nodes)}"
        names = [f"{name}.{index}" for index in range(len(weights))]
        for weight, weight_name in zip(weights, names, strict=True):
            self.weights.append(numpy_helper.from_array(weight.astype(np.float32), weight_name))
        node = helper.make_node(kind, [self.last, *names], [name], name)
        node.attribute.extend(helper.make_attribute(*entry) for entry in attributes.items())
        self.nodes.append(node)
        self.last = name

    def filters(self, *shape: int) -> NDArray[np.float64]:
        """Filters of unit length, which keep the scale of what passes through."""
        weights = self.random.standard_normal(shape)
        lengths = np.sqrt(np.square(weights).sum(tuple(range(1, len(shape))), keepdims=True))
        return np.asarray(weights / lengths)

    def convolve(self, channels: int, size: int, stride: int = 1, groups: int = 1) -> None:
        weights = self.filters(channels, self.channels // groups, size, size)
        self.add("Conv", weights, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        scale, variance = self.random.uniform([[1.2], [0.8]], [[1.6], [1.2]], (2, channels))
        shift, mean = self.random.normal(0, 0.05, (2, channels))
        self.add("BatchNormalization", scale, shift, mean, variance)
        self.add("Relu")
        self.channels = channels


def mobilenet(
    size: int = 224, width: float = 1, classes: int = 1000, blocks: int = len(BLOCKS)
) -> onnx.ModelProto:
    network = Network()
    network.convolve(int(32 * width), 3, stride=2)
    for channels, stride in BLOCKS[:blocks]:
        network.convolve(network.channels, 3, stride, groups=network.channels)
        network.convolve(int(channels * width), 1)
    network.add("GlobalAveragePool")
    network.add("Flatten")
    network.add("Gemm", network.filters(classes, network.channels), transB=1)
    network.add("Softmax")
    network.nodes[-1].output[0] = "probabilities"
    graph = helper.make_graph(
        network.nodes,
        "mobilenet",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 3, size, size])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [1, classes])],
        network.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(mobilenet(), folder / "mobilenet.onnx")
    data = np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    np.savez(folder / "inputs.npz", data=data)
    print(f"wrote {folder / 'mobilenet.onnx'} and {folder / 'inputs.npz'}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
