"""Models that MXNet itself builds, runs and exports. scripts/install-mxnet installs it."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import veritune
from veritune._frameworks.mxnet_operators import OPERATORS

PYTHON = Path(__file__).parents[2] / "build/mxnet/bin/python"
# With small images, where the last pooling allows them.
FAMILIES = [
    "alexnet:64",
    "densenet121:224",
    "inceptionv3:299",
    "mobilenetv2_0.5:64",
    "resnet18_v2:64",
    "resnet50_v1:64",
    "squeezenet1.1:224",
    "vgg11_bn:32",
]


def export(folder, request):
    """The symbol's path, the inputs, and MXNet's outputs."""
    assert PYTHON.exists(), "run scripts/install-mxnet first"
    script = Path(__file__).with_name("export_mxnet.py")
    # Its own NumPy must not give way to one on PYTHONPATH.
    subprocess.run([PYTHON, "-E", script, folder, request], check=True)
    name = request.partition(":")[0]
    outputs = dict(np.load(folder / f"{name}.npz"))
    return folder / f"{name}-symbol.json", {"data": outputs.pop("data")}, outputs


def distance(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def check_network(folder, request):
    symbol, inputs, expected = export(folder, request)
    module = veritune.compile(symbol, strict=True)
    assert module.inputs == {"data": (np.float32, (None, 3, None, None))}
    ((name, logits),) = expected.items()
    error = distance(module.run(inputs)[name], logits)
    print(f"{request}: {error:.2g}")
    assert error < 3e-5
    # Otherwise the last biases alone would pass the test.
    assert distance(module.run({"data": -inputs["data"]})[name], logits) > 3e-3


def test_gluons_mobilenet_compiles_in_one_call(tmp_path):
    check_network(tmp_path, "mobilenet1.0:224")


@pytest.mark.parametrize("network", FAMILIES)
def test_each_other_family_matches(tmp_path, network):
    check_network(tmp_path, network)


def test_every_operator_matches(tmp_path, monkeypatch):
    # With oneDNN, SoftmaxOutput takes the last axis, against MXNet's own kernel and its manual.
    monkeypatch.setenv("MXNET_MKLDNN_ENABLED", "0")
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "NONE")
    symbol, inputs, expected = export(tmp_path, "operators")
    assert {node["op"] for node in json.loads(symbol.read_text())["nodes"]} == {"null", *OPERATORS}
    actual = veritune.reference(symbol, inputs)
    assert list(actual) == list(expected)
    assert [name for name in expected if not distance(actual[name], expected[name]) < 1e-6] == []
