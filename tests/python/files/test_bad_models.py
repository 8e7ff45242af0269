"""A model that cannot be compiled gets an error that names the cause."""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import veritune
from models import assert_same, ints, model, node, normal, parsed, run_onnxruntime, single

IMAGE = (1, 3, 8, 8)

INVALID = {
    'Conv "it": weight has 4 input channels, "x" has 3': single("Conv", IMAGE, normal(2, 4, 3, 3)),
    "kernel_shape is [2, 2]": single("Conv", IMAGE, normal(2, 3, 3, 3), kernel_shape=[2, 2]),
    "strides [0, 1] must be from 1": single("Conv", IMAGE, normal(2, 3, 3, 3), strides=[0, 1]),
    "pads [1, 1] must have 4 values": single("Conv", IMAGE, normal(2, 3, 3, 3), pads=[1, 1]),
    "one value for each channel": single("Conv", IMAGE, normal(2, 3, 3, 3), normal(3)),
    "does not fit": single("MaxPool", IMAGE, kernel_shape=[9, 9]),
    '"kernel_shape" is missing': single("MaxPool", IMAGE),
    '"axis" has the wrong type': single("Softmax", IMAGE, axis=1.0),
    "axis 4 is out of range": single("Softmax", IMAGE, axis=4),
    "which do not join along axis 0": single("Concat", (2, 3), normal(2, 4), axis=0),
    "do not broadcast": single("Add", IMAGE, normal(5)),
    "must have one dtype": single("Add", IMAGE, ints(1)),
    "cannot multiply": single("Gemm", (2, 3), normal(4, 5)),
    "cannot reshape": single("Reshape", IMAGE, ints(5, -1)),
    "takes at most 1": single("Relu", IMAGE, normal(1)),
    '"z" is used before it is defined': model([node("Relu", "z")], {"x": [1]}),
    '"y" is defined twice': model([node("Relu", "x")] * 2, {"x": [1]}),
}

UNSUPPORTED = {
    'attribute "gain" is not understood': single("Relu", IMAGE, gain=2.0),
    'attribute "axes" is not understood in opset 20': single("ReduceMean", IMAGE, axes=[1]),
    "opset 6 gives it another meaning": single("Dropout", IMAGE, opset=6),
    'attribute "broadcast" is not understood': single(
        "Add", IMAGE, normal(8), opset=6, broadcast=1
    ),
    "opset 99": single("Relu", IMAGE, opset=99),
    "13 dimensions; the limit is 12": single("Relu", (1,) * 13),
    "more than 1073741824 elements": single("Expand", (1,), ints(2**20, 2**20)),
    '"StringConcat" (2 nodes), "StringSplit" (1 node), "my.Relu" (1 node)': model(
        [
            node("StringConcat", "x", "a"),
            node("StringSplit", "a", "b"),
            node("StringConcat", "b", "c"),
            node("Relu", "c", domain="my"),
        ],
        {"x": [2, 2]},
    ),
}


@pytest.mark.parametrize("cause", INVALID)
def test_invalid_model(cause):
    with pytest.raises(veritune.InputError, match=re.escape(cause)):
        veritune.compile(INVALID[cause])


@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_unsupported_model(cause):
    with pytest.raises(veritune.UnsupportedError, match=re.escape(cause)):
        veritune.compile(UNSUPPORTED[cause])


def test_declared_output_shape_is_validated():
    proto = single("Relu", (2, 3))
    proto.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 4])
    )
    with pytest.warns(RuntimeWarning, match=re.escape("declared as float32[2, 4]")):
        assert veritune.compile(proto).outputs["y"].shape == (2, 3)
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32
    with pytest.raises(veritune.InputError, match="declared as int32"):
        veritune.compile(proto)


def test_every_truncation_is_refused():
    whole = single("Conv", IMAGE, normal(2, 3, 1, 1), normal(2)).SerializeToString()
    for size in range(len(whole)):
        with pytest.raises(veritune.InputError, match="truncated"):
            veritune.compile(whole[:size])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_model_is_refused_or_compiled_but_never_a_bug():
    whole = single("Conv", IMAGE, normal(2, 3, 1, 1), pads=[1] * 4, group=1).SerializeToString()
    generator = random.Random(0)
    refused = 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            veritune.compile(damaged, strict=True)
        except (veritune.InputError, veritune.UnsupportedError):
            refused += 1
    assert refused > 75


@pytest.fixture
def external():
    """A model in a folder of its own, with its weights in weights.bin."""
    Path("folder").mkdir()
    proto = single("Conv", IMAGE, normal(4, 3, 3, 3), normal(4))
    path = Path("folder/net.onnx")
    onnx.save(proto, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def relocate(path, location):
    proto = onnx.load(path, load_external_data=False)
    for tensor in proto.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    path.write_bytes(proto.SerializeToString())


def test_external_data_is_read_from_beside_the_model(external):
    feeds = {"x": normal(*IMAGE)}
    assert_same(veritune.compile(external).run(feeds), run_onnxruntime(external, feeds))
    with pytest.raises(veritune.InputError, match="pass the model by its path"):
        veritune.compile(external.read_bytes())


def test_missing_or_short_external_data(external):
    data = external.with_name("weights.bin")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(veritune.InputError, match=r'"weights\.bin" is truncated'):
        veritune.compile(external)
    data.unlink()
    with pytest.raises(veritune.InputError, match=r'"weights\.bin" is missing'):
        veritune.compile(external)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_may_not_leave_the_folder(external, way):
    outside = external.with_name("weights.bin").rename("weights.bin").absolute()
    external.with_name("link.bin").symlink_to(outside)
    relocate(
        external, {"parent": "../weights.bin", "absolute": str(outside), "link": "link.bin"}[way]
    )
    with pytest.raises(veritune.InputError, match="outside the model's folder"):
        veritune.compile(external)


def test_weights_in_typed_fields():
    proto = single("Add", (3,), normal(3))
    proto.graph.initializer[0].CopyFrom(
        onnx.helper.make_tensor("w0", TensorProto.FLOAT, [3], [1, 2, 3])
    )
    assert veritune.compile(proto).run({"x": np.ones(3, np.float32)})["y"].tolist() == [2, 3, 4]
    proto.graph.initializer[0].float_data.pop()
    with pytest.raises(veritune.InputError, match='"w0": it has 2 elements'):
        veritune.compile(proto)


def nested_functions(depth, calls):
    """Each function calls the one below it so many times."""
    header = '<domain: "f", opset_import: ["": 17, "f": 1]>'
    text = f"g (float x) => (float y) {{ y = f.F{depth} (x) }}"
    text += f" {header} F0 (x0) => (y) {{ y = Neg (x0) }}"
    for level in range(1, depth + 1):
        body = "\n".join(f"x{i + 1} = f.F{level - 1} (x{i})" for i in range(calls))
        text += f" {header} F{level} (x0) => (x{calls}) {{ {body} }}"
    return parsed(text)


@pytest.mark.parametrize(("depth", "calls", "limit"), [(70, 1, "64 deep"), (40, 2, "200000 nodes")])
def test_functions_are_inlined_up_to_a_limit(depth, calls, limit):
    with pytest.raises(veritune.UnsupportedError, match=f"over {limit}"):
        veritune.compile(nested_functions(depth, calls))
