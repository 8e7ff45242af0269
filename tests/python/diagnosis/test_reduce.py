"""Shrinking a model to a bug report."""

import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import planted
import veritune
from mobilenet import mobilenet
from models import ints, model, node, normal, single, typed_model
from planted import buried, distorted, narrowed, run, with_fusion_fault

NET = mobilenet(size=32, width=0.25, classes=200, blocks=4)
FEEDS = {"data": normal(1, 3, 32, 32)}


def reduced(folder):
    small = onnx.load(Path(folder) / "model.onnx")
    onnx.checker.check_model(small, full_check=True)
    arrays = [dict(np.load(Path(folder) / f"{name}.npz")) for name in ("inputs", "expected")]
    return small, *arrays


def kinds_in(source):
    return [node.op_type for node in source.graph.node]


def test_a_fusion_fault_shrinks_to_its_two_nodes():
    runtime = with_fusion_fault("conv9")
    reduction = veritune.reduce(NET, FEEDS, "bug", runner=runtime)
    small, feeds, expected = reduced("bug")
    assert kinds_in(small) == ["Conv", "BatchNormalization"]
    assert reduction.complete
    assert reduction.calls <= 60
    assert sum(array.size for array in feeds.values()) <= 16
    ((name, right),) = expected.items()
    np.testing.assert_allclose(run(small, feeds)[name], right, 1e-5)
    assert not np.allclose(runtime("bug/model.onnx", feeds)[name], right, 1e-3)
    report = Path("bug/report.md").read_text()
    assert '"conv9" = Conv<' in report
    assert len(report.splitlines()) < 50


def test_a_fault_among_100_nodes_shrinks_to_its_own():
    nodes = [node("Transpose", "x", "turned"), node("MatMul", "turned,v")]
    source = buried(model(nodes, {"x": [5, 5], "v": [5]}), 100)
    feeds = {"x": normal(5, 5), "v": normal(5)}
    assert len(source.graph.node) == 100
    veritune.reduce(source, feeds, "bug", runner=with_fusion_fault("turned"))
    assert kinds_in(reduced("bug")[0]) == ["Transpose", "MatMul"]


def test_it_does_not_drift_to_another_fault():
    """Small tensors meet a second fault, which a reducer that asks only "is it wrong?" follows."""

    def runtime(path, inputs):
        (name, result), *_ = run(onnx.load(path), inputs).items()
        if result.shape[-1] < 8:
            return {name: result + 100}
        result[..., -1] *= 1.5
        return {name: result}

    veritune.reduce(single("Exp", [6, 64]), {"x": normal(6, 64)}, "bug", runner=runtime)
    _, feeds, expected = reduced("bug")
    assert feeds["x"].shape == (1, 8)
    assert np.load("bug/actual.npz")["y"][0, -1] == pytest.approx(1.5 * expected["y"][0, -1])


def test_a_crash_on_a_part_is_not_the_wrong_result():
    def runtime(path, inputs):
        source = onnx.load(path)
        if len(source.graph.node) < 2:
            raise ValueError("too short")
        return run(distorted(source, "conv6", times=1.1), inputs)

    assert veritune.reduce(NET, FEEDS, "bug", runner=runtime).finding.verdict == "wrong"
    assert len(reduced("bug")[0].graph.node) == 2


def test_a_wrong_inner_shape_is_followed_to_its_node():
    def runtime(path, inputs):
        source = onnx.load(path)
        for attribute in (it for step in source.graph.node for it in step.attribute):
            attribute.ints[:] = [0] * 4  # the pads
        for output in source.graph.output:
            output.type.tensor_type.ClearField("shape")
        return run(source, inputs)

    nodes = [node("Conv", "x,w", "c", pads=[1] * 4), node("Relu", "c", "r")]
    nodes.append(node("GlobalAveragePool", "r"))
    source = model(nodes, {"x": [1, 2, 8, 8]}, {"w": normal(40, 2, 3, 3)})
    veritune.reduce(source, {"x": normal(1, 2, 8, 8)}, "bug", runner=runtime)
    assert kinds_in(reduced("bug")[0]) == ["Conv"]


def test_a_runner_that_fails_on_anything_is_bad_usage():
    runner = shlex.quote(sys.executable) + " mistyped.py {model} {inputs} {outputs}"
    with pytest.raises(veritune.InputError, match=r"lone Relu too.*mistyped\.py"):
        veritune.reduce(NET, FEEDS, "bug", runner=runner)
    assert not Path("bug").exists()


def test_a_precision_stays_that_precision():
    reduction = veritune.reduce(
        NET, FEEDS, "bug", runner=lambda path, inputs: run(narrowed(onnx.load(path), 10), inputs)
    )
    assert (reduction.finding.verdict, reduction.finding.mantissa_bits) == ("reduced-precision", 10)
    assert kinds_in(reduced("bug")[0]) == ["Conv"]


def test_a_hazard_comes_down_to_the_shift(cli):
    nodes = [
        node("Add", "x,one", "counts"),
        node("Transpose", "counts", "turned"),
        node("Reshape", "turned,flat", "row"),
        node("BitShift", "row,row", "shifted", direction="LEFT"),
        node("BitwiseXor", "shifted,row", "mixed"),
        node("Concat", "mixed,row", axis=0),
    ]
    constants = {"one": np.uint32(1), "flat": ints(200)}
    onnx.save(typed_model(nodes, {"x": (np.uint32, [10, 20])}, constants), "net.onnx")
    np.savez("in.npz", x=np.arange(200, dtype=np.uint32).reshape(10, 20))
    found = cli("reduce", "net.onnx", "--inputs", "in.npz", "-o", "bug", "--json")
    assert found["finding"]["verdict"] == "undefined-behavior"
    small, feeds, expected = reduced("bug")
    assert kinds_in(small) == ["BitShift"]
    assert feeds["row"].size == 1
    assert feeds["row"].item() >= 32
    assert expected["shifted"].item() == 0


def test_a_command_is_reduced_within_its_calls(cli):
    onnx.save(NET, "net.onnx")
    np.savez("in.npz", **FEEDS)
    Path("runtime.py").write_text(
        f"import sys; sys.path.append({str(Path(planted.__file__).parent)!r})\n"
        "import numpy as np, planted\n"
        "print(file=open('calls', 'a'))\n"
        "outputs = planted.with_fusion_fault('conv9')(sys.argv[1], dict(np.load(sys.argv[2])))\n"
        "np.savez(sys.argv[3], **outputs)\n"
    )
    runner = shlex.quote(sys.executable) + " runtime.py {model} {inputs} {outputs}"
    words = ["reduce", "net.onnx", "--inputs", "in.npz", "--runner", runner, "-o", "bug"]
    found = cli(*words, "--calls", 4, "--json")
    assert (found["calls"], found["complete"]) == (4, False)
    assert len(Path("calls").read_text()) == 4
    assert len(reduced("bug")[0].graph.node) == found["nodes"] < len(NET.graph.node)


def test_ctrl_c_keeps_the_best_so_far():
    calls = []

    def runtime(path, inputs):
        calls.append(path)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return with_fusion_fault("conv9")(path, inputs)

    with pytest.raises(KeyboardInterrupt):
        veritune.reduce(NET, FEEDS, "bug", runner=runtime)
    assert len(reduced("bug")[0].graph.node) < len(NET.graph.node)


def test_a_correct_runner_leaves_nothing_to_reduce():
    with pytest.raises(veritune.InputError, match="nothing to reduce"):
        veritune.reduce(NET, FEEDS, "bug", runner=lambda path, inputs: run(onnx.load(path), inputs))
    assert not Path("bug").exists()


def test_a_users_files_are_never_replaced(cli):
    source = model([node("Cast", "x", to=onnx.TensorProto.UINT8)], {"x": [1]})
    onnx.save(source, "model.onnx")
    np.savez("in.npz", x=np.float32([300]))
    Path("other").mkdir()
    Path("other/report.md").write_text("my notes")
    words = ["reduce", "model.onnx", "--inputs", "in.npz", "-o"]
    assert "which it reads" in cli(*words, ".", status=2).stderr
    assert "no earlier reduction" in cli(*words, "other", status=2).stderr
    assert (onnx.load("model.onnx"), Path("other/report.md").read_text()) == (source, "my notes")
