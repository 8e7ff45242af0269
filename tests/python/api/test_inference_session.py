"""InferenceSession, side by side with ONNX Runtime's."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import veritune
from backends import CUDA
from models import normal, parsed

CPU = "CPUExecutionProvider"
RELU = parsed("g (float[3] x) => (float[3] y) { y = Relu(x) }").SerializeToString()


def embedding():
    model = parsed("""lookup (int64[batch, length] ids, float[4] scale)
        => (float[batch, length, 4] rows, int64[batch, length] best) {
        found = Gather(table, ids)
        rows = Mul(found, scale)
        best = ArgMax<axis = 2, keepdims = 0>(found)
    }""")
    for name, array in {"table": normal(9, 4), "scale": normal(4)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def both(source):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    kinds = (veritune.InferenceSession, onnxruntime.InferenceSession)
    return [kind(source, sess_options=options, providers=[CPU]) for kind in kinds]


def described(session):
    groups = (session.get_inputs(), session.get_outputs(), session.get_overridable_initializers())
    return [[(port.name, port.type, port.shape) for port in group] for group in groups]


def assert_equal(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_runs_agree_as_batch_and_length_change():
    ours, theirs = both(embedding().SerializeToString())
    ids = np.arange(6).reshape(2, 3)
    for names, feed in [
        (None, {"ids": ids}),
        (["best", "rows"], {"ids": ids[:1, :2]}),
        (["rows"], {"ids": ids, "scale": normal(4, seed=1)}),
        ([], {"ids": ids.tolist()}),
    ]:
        assert_equal(ours.run(names, feed), theirs.run(names, feed))
    assert described(ours) == described(theirs)


def test_a_file_is_described_alike(tmp_path):
    model = embedding()
    model.producer_name, model.domain, model.model_version = "maker", "org.example", -300
    model.doc_string, model.graph.doc_string = "größe " * 40, "of the graph"
    helper.set_model_props(model, {"labels": "cat,dog", "empty": ""})
    onnx.save(model, "net.onnx", save_as_external_data=True, size_threshold=100)
    for path in ("net.onnx", tmp_path / "net.onnx"):
        ours, theirs = both(path)
        assert described(ours) == described(theirs)
        assert ours.get_providers() == theirs.get_providers()
        for field, value in vars(ours.get_modelmeta()).items():
            assert value == getattr(theirs.get_modelmeta(), field) and value


def test_every_type_has_its_name():
    kinds = ["float", "double", "float16", "bfloat16", "bool", "int8", "uint8", "int32", "uint64"]
    types = [f"{kind}[n, ?, 2]" for kind in kinds]
    types += ["float", "seq(float[2])", "optional(float[2])", "optional(seq(int64[2]))"]
    inputs, outputs = (", ".join(f"{t} {c}{i}" for i, t in enumerate(types)) for c in "xy")
    body = " ".join(f"y{i} = Identity(x{i})" for i in range(len(types)))
    ours, theirs = both(parsed(f"g ({inputs}) => ({outputs}) {{ {body} }}").SerializeToString())
    assert described(ours) == described(theirs)


def test_sequences_and_undeclared_shapes():
    model = parsed("""g (float[2] x) => (seq(float[2]) s, float[] y) {
        s = SequenceConstruct(x, x)
        y = Neg(x)
    }""")
    ours, theirs = both(model.SerializeToString())
    assert described(ours) == described(theirs)
    assert_equal(ours.run(None, {"x": normal(2)}), theirs.run(None, {"x": normal(2)}))


def test_options_are_followed_or_warned_of():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    assert veritune.InferenceSession(RELU, options, disabled_optimizers=[]).module.threads == 3
    assert veritune.InferenceSession(RELU, options, threads=1).module.threads == 1
    options.optimized_model_filepath = "optimized.onnx"
    with pytest.warns(RuntimeWarning, match="optimized_model_filepath is ignored"):
        veritune.InferenceSession(RELU, options)
    with pytest.warns(RuntimeWarning, match="CoreMLExecutionProvider is not available"):
        session = veritune.InferenceSession(RELU, providers=["CoreMLExecutionProvider", CPU])
    assert session.get_providers() == [CPU]


def test_the_cuda_provider_takes_the_numbered_device(setenv):
    CUDA.select(setenv)
    # No OpenCL or Vulkan driver, since the search would measure their devices too.
    setenv({"OCL_ICD_VENDORS": "none", "VK_DRIVER_FILES": "none"})
    cuda = "CUDAExecutionProvider"
    session = veritune.InferenceSession(RELU, providers=[(cuda, {"device_id": "0"}), CPU])
    assert session.get_providers() == [cuda, CPU]
    assert session.run(None, {"x": [-1, 2, 3]})[0].tolist() == [0, 2, 3]
    with pytest.warns(RuntimeWarning, match=f"{cuda} is not available"):
        session = veritune.InferenceSession(RELU, None, [cuda, CPU], [{"device_id": 99}, {}])
    assert session.get_providers() == [CPU]


def test_mistakes_are_named():
    session = veritune.InferenceSession(RELU)
    for call, message in [
        (lambda: session.run(["z"], {"x": normal(3)}), "no output 'z'"),
        (lambda: session.run(None, {}), '"x"'),
        (lambda: session.run(None, {"x": [[1], []]}), "not an array of float32"),
        (lambda: session.run(None, [normal(3)]), "must be a dict"),
        (lambda: veritune.InferenceSession("absent.onnx"), "absent.onnx"),
        (lambda: veritune.InferenceSession(3), "path or bytes"),
        (lambda: veritune.InferenceSession(RELU, providers=CPU), "must be a list"),
        (lambda: veritune.InferenceSession(RELU, None, [CPU], []), "one entry for each"),
    ]:
        with pytest.raises(veritune.InputError, match=message):
            call()


def test_it_needs_neither_onnx_nor_onnxruntime(tmp_path):
    onnx.save(embedding(), "net.onnx")
    script = """import sys
sys.modules.update(onnx=None, onnxruntime=None)
import veritune
print(veritune.InferenceSession("net.onnx").get_modelmeta().graph_name)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "lookup\n"
