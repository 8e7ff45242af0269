"""What accepting frameworks' models involves, as far as it needs no framework."""

import math
import random
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import veritune
from elsewhere import ROOT
from models import model, node, normal, single
from veritune import _arguments, _frameworks
from veritune._frameworks.comparison import compare
from veritune._frameworks.export import Export, Trace, name_ports
from veritune._frameworks.guards import holds, size_of
from veritune._frameworks.traces import add_branch, add_refusals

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


@pytest.fixture
def converted(monkeypatch):
    """Compiles a graph as if a framework had exported it from a function."""

    def convert(proto, original, example, **more):
        def run(arrays):
            return [original(arrays["x"])]

        export = Export(proto, "NumPy", "npexport 1.0", {"x": example}, run, **more)
        monkeypatch.setattr(_frameworks, "_exported", lambda *_: (export, []))
        return veritune.compile(original)

    return convert


@pytest.mark.filterwarnings("ignore:.*met new shapes")
@pytest.mark.parametrize("declared", [["b", "m", "n"], [None, None, None]])
@pytest.mark.parametrize("axes", [[1], [2], [1, 2], [0, 1, 2]])
def test_sizes_of_one_at_which_the_graph_differs_are_refused(converted, declared, axes):
    def is_special(x):
        return all(x.shape[axis] == 1 for axis in axes)

    def refusing(x):
        if is_special(x):
            raise ValueError("too short")
        return -x

    proto, x = model([node("Neg", "x")], {"x": declared}), normal(2, 3, 4)
    compared(proto, refusing, x)
    module = converted(proto, lambda x: x if is_special(x) else -x, x)
    for shape in np.ndindex(2, 2, 2):
        x = normal(*(1 + 4 * n for n in shape))
        if is_special(x):
            with pytest.raises(veritune.InputError, match=f"dimension {axes[-1]} of 'x' is 1"):
                module.run({"x": x})
        else:
            assert np.array_equal(module.run({"x": x})["y"], -x)


def test_the_sizes_pick_a_trace_and_weights_are_shared(converted):
    def original(x):
        return x @ WEIGHT + (BIAS if len(x) < 4 else -BIAS)

    rows, proto = size_of("x", 0), affine()
    traces = [Trace({"x": (2, 16)}, [f"{rows} < 4"]), Trace({"x": (7, 16)}, [f"{rows} > 5"])]
    add_branch(proto.graph, affine(bias=-BIAS).graph, traces[1])
    assert len(proto.graph.initializer) == 3
    module = converted(proto, original, normal(2, 16), traces=traces)
    for x in (normal(3, 16), normal(6, 16)):
        np.testing.assert_allclose(module.run({"x": x})["y"], original(x), atol=1e-5)
    with pytest.raises(veritune.InputError, match=r"holds only if x\.shape\[0\] < 4.*\[5, 16\]"):
        module.run({"x": normal(5, 16)})


def test_each_trace_is_compared(converted):
    rows, proto = size_of("x", 0), affine()
    traces = [Trace({"x": (2, 16)}, [f"{rows} < 4"]), Trace({"x": (7, 16)}, [f"{rows} >= 4"])]
    add_branch(proto.graph, affine(bias=-BIAS).graph, traces[1])
    with pytest.raises(veritune.ExportError, match=r"wrongly.*\(7, 16\)"):
        converted(proto, lambda x: x @ WEIGHT + BIAS, normal(2, 16), traces=traces)


def random_guard(rng, depth=2):
    def number(depth):
        if depth == 0:
            return rng.choice([size_of("x", 0), size_of("x", 1), str(rng.randint(-9, 9))])
        forms = (
            "{} + {}; {} - {}; {} * {}; -{}; {} // (abs({}) + 1); {} % (-1 - abs({})); "
            "max({}, {}); min({}, 3, {}); round({} / 2); math.trunc({} / 3); math.ceil({} * 0.3); "
            "math.floor(abs({}) ** 0.5)"
        )
        return f"({rng.choice(forms.split('; ')).format(number(depth - 1), number(depth - 1))})"

    if depth == 0:
        relation = rng.choice(["==", "!=", "<", "<=", ">", ">="])
        return f"{size_of('x', 0)} + {number(2)} {relation} {number(1)}"
    form = rng.choice(["({}) and ({})", "({}) or ({})", "not ({})", "{}"])
    return form.format(random_guard(rng, depth - 1), random_guard(rng, depth - 1))


def test_a_guard_means_in_the_graph_what_it_means_in_python():
    rng = random.Random(0)
    for _ in range(300):
        guard, shapes = random_guard(rng), {"x": (rng.randint(0, 9), rng.randint(0, 9))}
        expected = eval(guard, {"math": math, "shapes": shapes})
        assert holds(guard, shapes) == expected, guard
        proto, x = single("Relu", ("m", "n")), normal(*shapes["x"])
        add_refusals(proto.graph, {guard: "it fails"})
        if expected:
            assert veritune.reference(proto, x)["y"].shape == x.shape
        else:
            with pytest.raises(veritune.InputError, match="it fails"):
                veritune.reference(proto, x)


@pytest.mark.parametrize("guard", ["n > 1", "1 & 2", "print(1)", "abs(1, 2)", "1 < 2 < 3", "1 +"])
def test_a_guard_that_cannot_be_tested_is_refused(guard):
    with pytest.raises(veritune.UnsupportedError, match="cannot test"):
        holds(guard, {})


def test_names_that_are_taken_inside_the_graph_can_be_given_to_its_ports():
    proto = model(
        [node("Neg", "x", "input"), node("Add", "input,output")],
        {"x": [2]},
        {"output": np.float32([10, 20])},
    )
    name_ports(proto, {"input": (2,)}, ["output"], "an exporter")
    assert veritune.reference(proto, {"input": np.float32([1, 2])})["output"].tolist() == [9, 18]


def test_the_keras_extra_brings_a_backend():
    project = (ROOT / "pyproject.toml").read_text()
    (extra,) = [line for line in project.splitlines() if line.startswith("keras = ")]
    assert '"tensorflow"' in extra
