"""Operators that are not plain products, each alone on one thread, beside ONNX Runtime."""

import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

import veritune
from engines import Feeds, open_onnxruntime

RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> NDArray[Any]:
    return RANDOM.standard_normal(shape, np.float32)


def cases() -> Iterator[tuple[str, str, Feeds, Feeds]]:
    """A name, the node in ONNX's text form, its inputs and its constants."""
    top_k = "y, i = TopK(x, k)"
    yield "TopK, 10 of 50,000 in 8 rows", top_k, {"x": normal(8, 50000)}, {"k": np.array([10])}
    yield "TopK, 300 of 8,400", top_k, {"x": normal(1, 8400)}, {"k": np.array([300])}
    yield "TopK, 2 of 8 in 4,096 rows", top_k, {"x": normal(4096, 8)}, {"k": np.array([2])}
    corners = RANDOM.random((1, 3000, 2), np.float32) * 600
    suppression = "y = NonMaxSuppression(b, s, m, i, t)"
    limits = {"m": np.array([100]), "i": np.array([0.5], "f"), "t": np.array([0.3], "f")}
    found = {"b": np.dstack([corners, corners + 50]), "s": RANDOM.random((1, 4, 3000), np.float32)}
    yield "NonMaxSuppression, most of 3,000 pass in 4 classes", suppression, found, limits
    # As from a detector: ten boxes pass for each of 30 objects, which are of 3 classes.
    corners = np.repeat(RANDOM.random((1, 840, 2), np.float32) * 600, 10, 1) + normal(1, 8400, 2)
    scores = np.zeros((1, 80, 8400), np.float32)
    scores[0, np.arange(300) // 100, np.arange(300)] = 0.4 + RANDOM.random(300) / 2
    found = {"b": np.dstack([corners, corners + 50]), "s": scores}
    yield "NonMaxSuppression, 300 of 8,400 pass in 80 classes", suppression, found, limits
    tokens = {"i": RANDOM.integers(0, 30000, (16, 96))}
    yield "Gather, 1,536 embeddings", "y = Gather(w, i)", tokens, {"w": normal(30000, 384)}
    picks = {"x": normal(256, 1000), "i": RANDOM.integers(0, 1000, (256, 1000))}
    yield "GatherElements, 256,000", "y = GatherElements<axis = 1>(x, i)", picks, {}
    rows = {"x": normal(5000, 256), "i": RANDOM.permutation(5000)[:1000, None]}
    rows["u"] = normal(1000, 256)
    yield "ScatterND, 1,000 of 5,000 rows", "y = ScatterND(x, i, u)", rows, {}
    for cell, gates in [("LSTM", 4), ("GRU", 3)]:
        weights = {name: normal(1, gates * 256, 256) / 20 for name in "wu"}
        node = f"y = {cell}<hidden_size = 256>(x, w, u)"
        yield f"{cell}, 100 steps of 256", node, {"x": normal(100, 1, 256)}, weights
    for name, node, x, w in [
        (
            "Conv, 7 taps over 12,000",
            "Conv<dilations = [3], pads = [9, 9]>",
            (64, 12000),
            (64, 64, 7),
        ),
        ("Conv, 32 groups", "Conv<group = 32, pads = [1, 1, 1, 1]>", (256, 28, 28), (256, 8, 3, 3)),
        ("ConvTranspose, 1-D", "ConvTranspose<strides = [8]>", (256, 400), (256, 128, 16)),
        ("ConvTranspose, 2-D", "ConvTranspose<strides = [2, 2]>", (64, 56, 56), (64, 32, 4, 4)),
    ]:
        yield name, f"y = {node}(x, w)", {"x": normal(1, *x)}, {"w": normal(*w)}
    node, doubling = 'y = Resize<mode = "linear">(x, , s)', {"s": np.array([1, 1, 2, 2], "f")}
    yield "Resize, linear", node, {"x": normal(1, 64, 80, 80)}, doubling


def model_of(node: str, feeds: Feeds, constants: Feeds, outputs: str = "y") -> onnx.ModelProto:
    inputs = ", ".join(
        f"{'float' if it.dtype == np.float32 else 'int64'}{list(it.shape)} {name}"
        for name, it in feeds.items()
    )
    header = '<ir_version: 10, opset_import: ["": 20]>'
    model = onnx.parser.parse_model(f"{header} one ({inputs}) => ({outputs}) {{ {node} }}")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
    return model


def main(folder: Path) -> None:
    print("| Operator | ONNX Runtime | Veritune |\n|---|--:|--:|")
    for name, node, feeds, constants in cases():
        onnx.save(model_of(node, feeds, constants), folder / "model.onnx")
        module = veritune.compile(folder / "model.onnx", threads=1)
        peer = open_onnxruntime(folder / "model.onnx", 1)
        np.testing.assert_allclose(module.run(feeds)["y"], peer(feeds), atol=1e-3)
        times = [
            min(timeit.repeat(partial(run, feeds), number=1, repeat=30))
            for run in (peer, module.run)
        ]
        print(f"| {name} | {times[0] * 1e3:.2f} | {times[1] * 1e3:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
