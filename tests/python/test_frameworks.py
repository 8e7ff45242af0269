"""What accepting frameworks' models involves, as far as it needs no framework."""

import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import veritune
from models import model, node, normal, single
from veritune import _arguments
from veritune._frameworks.comparison import compare
from veritune._frameworks.export import Export, name_ports

WEIGHT, BIAS = normal(16, 32), normal(32, seed=1)


def affine(weight=WEIGHT, bias=BIAS):
    return model([node("Gemm", "x,w,b")], {"x": ["n", 16]}, {"w": weight, "b": bias})


def compared(proto, original, example):
    export = Export(proto, "NumPy", "npexport 1.0", {"x": example}, lambda it: [original(it["x"])])
    compare(export, _arguments.to_model(proto), [])


def test_no_framework_is_imported_until_it_is_used():
    code = "import sys, veritune; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"IPython", "keras", "onnx", "tensorflow", "torch"} & set(done.stdout.split())


@pytest.mark.parametrize(
    ("extra", "package", "kind", "missing"),
    [
        ("torch", "torch.nn", "Module", "onnxscript"),
        ("keras", "keras", "Model", "onnx"),
        ("tensorflow", None, "saved", "tensorflow"),
        ("mxnet", None, "net-symbol.json", "onnx"),
        ("mxnet", None, ("net.json", "net.params"), "onnx"),
    ],
)
def test_a_missing_package_names_the_extra(monkeypatch, extra, package, kind, missing):
    Path("saved").mkdir()
    Path("saved/saved_model.pb").touch()
    source = kind
    if package:
        source = type(kind, (), {})()
        monkeypatch.setitem(sys.modules, package, types.SimpleNamespace(**{kind: type(source)}))
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(veritune.UnsupportedError, match=rf"pip install 'veritune\[{extra}\]'"):
        veritune.compile(source)


@pytest.mark.parametrize("source", [print, 3, (1, 2)])
def test_other_objects_are_no_models(source):
    with pytest.raises(veritune.InputError, match="must be a path"):
        veritune.compile(source)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: {"x": x}])
def test_an_onnx_model_is_compiled_for_its_example_inputs(wrap):
    veritune.compile(single("Relu", ("batch", 3)), inputs=wrap(normal(5, 3))).save("net.vtm")
    assert veritune.load("net.vtm").outputs["y"].shape == (5, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"inputs": (normal(5, 3), normal(5, 3))}, r"keys \['x'\]"),
        ({"inputs": {"z": normal(5, 3)}}, 'unknown input "z"'),
        ({"shapes": {"x": (None, 3)}}, "whole number"),
    ],
)
def test_bad_inputs_and_shapes(arguments, cause):
    with pytest.raises(veritune.InputError, match=cause):
        veritune.compile(single("Relu", ("batch", 3)), **arguments)


@pytest.mark.parametrize("example", [normal(1, 16), np.zeros((1, 16), np.float32)])
def test_the_comparison_tells_a_right_export_from_a_wrong_one(example):
    def original(x):
        return x @ WEIGHT + BIAS

    compared(affine(), original, example)
    for wrong in (affine(bias=BIAS[::-1].copy()), affine(weight=WEIGHT * np.float32(1.001))):
        with pytest.raises(
            veritune.ExportError, match=r"^npexport 1\.0 converted the model wrongly"
        ):
            compared(wrong, original, example)


def test_a_comparison_that_the_inputs_do_not_reach_is_inconclusive():
    weight = WEIGHT * np.float32(1e-9)
    with pytest.warns(RuntimeWarning, match="inconclusive"):
        compared(affine(weight), lambda x: x @ weight + BIAS, normal(1, 16))


def test_names_that_are_taken_inside_the_graph_can_be_given_to_its_ports():
    proto = model(
        [node("Neg", "x", "input"), node("Add", "input,output")],
        {"x": [2]},
        {"output": np.float32([10, 20])},
    )
    name_ports(proto, {"input": (2,)}, ["output"], "an exporter")
    assert veritune.reference(proto, {"input": np.float32([1, 2])})["output"].tolist() == [9, 18]
