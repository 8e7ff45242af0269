"""What accepting frameworks' models involves, as far as it needs no framework."""

import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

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


def quantiser(factor=255):
    nodes = [node("Mul", "x,factor", "scaled"), node("Cast", "scaled", to=TensorProto.UINT8)]
    proto = model(nodes, {"x": [3]}, {"factor": np.float32(factor)})
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.UINT8
    return proto


def test_a_difference_that_onnx_leaves_open_is_reported():
    def original(x):
        scaled = x * np.float32(255)
        return np.where((scaled < 0) | (scaled > 255), 77, scaled).astype(np.uint8)

    compared(quantiser(), original, np.float32([0.9, 0.1, 0.5]))
    with pytest.warns(RuntimeWarning, match="ONNX leaves the result open.*the two agree"):
        compared(quantiser(), original, np.float32([1.2, -0.1, 0.5]))


def test_a_fault_does_not_hide_behind_what_onnx_leaves_open():
    def original(x):
        return (x * 255).clip(77, 200).astype(np.uint8)

    with pytest.raises(veritune.ExportError, match="converted the model wrongly") as caught:
        compared(quantiser(), original, np.float32([20, -30, 40]))
    assert "agrees_elsewhere" in [entry.name for entry in caught.traceback]


def test_a_comparison_that_is_always_excused_is_inconclusive():
    with pytest.warns(RuntimeWarning, match="ONNX leaves the result open.*inconclusive"):
        compared(quantiser(1e9), lambda x: np.full(3, 77, np.uint8), np.float32([1, 2, 3]))


def test_a_flipped_near_tie_is_reported():
    proto = model([node("Exp", "x", "e"), node("Floor", "e")], {"x": [64]})
    x = np.log(np.arange(2, 66)).astype(np.float32)
    with pytest.warns(RuntimeWarning, match="near-tie.*the two agree"):
        compared(proto, lambda x: np.floor(np.exp(x)), x)


@pytest.mark.parametrize("declared", [["b", "m", "n"], [None, None, None]])
@pytest.mark.parametrize("axis", [1, 2])
def test_each_open_dimension_is_compared_at_one(declared, axis):
    def refusing(x):
        if x.shape[axis] == 1:
            raise ValueError("too short")
        return -x

    proto, x = model([node("Neg", "x")], {"x": declared}), normal(2, 3, 4)
    compared(proto, refusing, x)
    with pytest.warns(RuntimeWarning, match=f"dimension {axis} of 'x' is 1") as caught:
        compared(proto, lambda x: -x if x.shape[axis] > 1 else x, x)
    assert len(caught) == 1


def test_names_that_are_taken_inside_the_graph_can_be_given_to_its_ports():
    proto = model(
        [node("Neg", "x", "input"), node("Add", "input,output")],
        {"x": [2]},
        {"output": np.float32([10, 20])},
    )
    name_ports(proto, {"input": (2,)}, ["output"], "an exporter")
    assert veritune.reference(proto, {"input": np.float32([1, 2])})["output"].tolist() == [9, 18]


def test_the_keras_extra_brings_a_backend():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    (extra,) = [line for line in project.splitlines() if line.startswith("keras = ")]
    assert '"tensorflow"' in extra
