"""veritune.backend, under ONNX's own runner and called directly."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import numpy_helper

import veritune
import veritune.backend
from models import node, normal, parsed

NODE_TESTS = ["add_bcast", "gemm_all_attributes", "top_k", "identity_sequence", "identity_opt"]

# The runner generates every operator's cases when it starts, which is slow, from the modules that
# it finds. It is shown only a few. Its model tests, which download, are never selected.
STOCK_RUNNER = """
import importlib, sys, unittest
import onnx.backend.test, onnx.backend.test.case.node as cases
import veritune.backend

for name in ("add", "gemm", "identity", "topk"):
    importlib.import_module(f"{cases.__name__}.{name}")
cases.__path__ = []
runner = onnx.backend.test.BackendTest(veritune.backend, __name__)
tests = runner.test_cases["OnnxBackendNodeModelTest"]
suite = unittest.TestSuite(tests(f"test_{name}_cpu") for name in sys.argv[1:])
unittest.TextTestRunner().run(suite)
"""


def test_the_stock_runner_passes():
    command = [sys.executable, "-c", STOCK_RUNNER, *NODE_TESTS]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f"Ran {len(NODE_TESTS)} tests" in report and report.endswith("\nOK\n"), report


def test_inputs_come_as_a_list_a_dict_or_one_array():
    model = parsed("g (float[2] w, float[2] x) => (float[2] y) { y = Sub(x, w) }")
    w, x = normal(2), normal(2, seed=1)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    prepared = veritune.backend.prepare(model, threads=1)
    assert prepared.module.threads == 1
    for inputs in (x, [x], {"x": x}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs, [x - w])
        assert outputs["y"] is outputs[0]
    np.testing.assert_array_equal(veritune.backend.run_model(model, [2 * w, x]).y, x - 2 * w)
    with pytest.raises(veritune.InputError, match="3 inputs were given"):
        prepared.run([x, x, x])


def test_a_node_runs_by_the_opset_given():
    x = np.zeros((1, 2, 2), np.float32)
    softmax = node("Softmax", "x", axis=1)
    assert (veritune.backend.run_node(softmax, [x])[0] == 0.5).all()
    assert (veritune.backend.run_node(softmax, [x], opset_version=11)[0] == 0.25).all()
    (clipped,) = veritune.backend.run_node(node("Clip", "x,,high"), [x, np.float32(-1)])
    assert (clipped == -1).all()
    (longer,) = veritune.backend.run_node(node("SequenceInsert", "s,x"), [[x], x + 1])
    np.testing.assert_array_equal(longer, [x, x + 1])
    with pytest.raises(veritune.UnsupportedError, match="Absent"):
        veritune.backend.run_node(node("Absent", "x"), [x])


def test_only_devices_that_exist_are_supported():
    assert veritune.backend.supports_device("CPU")
    assert not any(map(veritune.backend.supports_device, ["TPU", "CUDA:99", "CUDA:x"]))
    with pytest.raises(veritune.InputError, match="no device 'TPU'"):
        veritune.backend.run_node(node("Relu", "x"), [normal(2)], "TPU")
