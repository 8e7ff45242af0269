"""TVM as a runner for `diagnose`."""

import sys

import numpy as np
import onnx.parser

import veritune

MODEL = """<ir_version: 9, opset_import: ["": 18]>
    net (float[n, 4] "1.x", float[3] bias, float[3] scale) => (float[n, 3] y, int64[2] size)
    <float[4, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}, float[3] bias = {0, 0, 0},
     float[3] scale = {1, 2, 3}> {
        sums = Gemm("1.x", w, bias)
        y = Mul(sums, scale)
        size = Shape(y)
    }"""
COMMAND = f"{sys.executable} -m veritune._peers tvm {{model}} {{inputs}} {{outputs}}"


def test_open_shapes_defaults_and_several_outputs():
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    inputs = {"bias": np.float32([1, 2, 3]), "1.x": x}
    diagnosis = veritune.diagnose(onnx.parser.parse_model(MODEL), inputs, {"tvm": COMMAND})
    assert diagnosis["tvm"].verdict == "correct", diagnosis


def test_an_operator_that_tvm_lacks_is_named():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        net (float[2, 2] x) => (float y) { y = Det(x) }""")
    diagnosis = veritune.diagnose(model, {"x": np.eye(2, dtype=np.float32)}, {"tvm": COMMAND})
    assert diagnosis["tvm"].verdict == "crash"
    assert "Det" in str(diagnosis)
