"""MXNet's files, read without MXNet. tests/frameworks compares with the real one."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import veritune
from elsewhere import ROOT
from models import assert_same
from veritune import InputError, UnsupportedError
from veritune._frameworks.mxnet import to_onnx
from veritune._frameworks.mxnet_params import read_params

DATA = ROOT / "tests/data/mxnet"
SYMBOL, PARAMS = Path("tiny-symbol.json"), Path("tiny-0000.params")


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)


def edit(op, change):
    """Changes the first node of a kind."""
    symbol = json.loads(SYMBOL.read_text())
    change(next(node for node in symbol["nodes"] if node["op"] == op))
    SYMBOL.write_text(json.dumps(symbol))


def test_an_exported_model_gives_mxnets_output_in_any_batch():
    expected = dict(np.load("tiny.npz"))
    data = expected.pop("data")
    module = veritune.compile(SYMBOL)
    assert module.inputs == {"data": (np.float32, (None, 3, None, None))}
    assert_same(module.run({"data": data}), expected)
    doubled = {name: np.tile(array, (2, 1)) for name, array in expected.items()}
    assert_same(veritune.reference(SYMBOL, {"data": np.tile(data, (2, 1, 1, 1))}), doubled)


def test_a_declared_input_keeps_its_shape():
    edit("null", lambda node: node.update(attrs={"__shape__": "(0, 3, 8L, 8L)"}))
    dimensions = to_onnx(SYMBOL).graph.input[0].type.tensor_type.shape.dim
    assert [each.dim_value for each in dimensions] == [0, 3, 8, 8]


def test_inputs_keep_the_symbols_order_whichever_is_used_first():
    def entry(op, name, *inputs):
        return {"op": op, "name": name, "inputs": [[i, 0, 0] for i in inputs]}

    nodes = [entry("null", "a"), entry("null", "b"), entry("relu", "r", 1)]
    symbol = {"nodes": [*nodes, entry("elemwise_sub", "y", 0, 2)], "heads": [[3, 0, 0]]}
    Path("two-symbol.json").write_text(json.dumps(symbol))
    a, b = np.float32([5, -1]), np.float32([2, -3])
    assert veritune.reference("two-symbol.json", (a, b))["y_output"].tolist() == [3, -1]


def test_the_latest_epoch_is_taken_unless_a_file_is_named():
    model = to_onnx(SYMBOL)
    for other in ("tiny-9999.params", "tiny-large-20000.params"):
        Path(other).write_text("not weights")
    PARAMS.rename("tiny-10000.params")
    assert to_onnx(SYMBOL) == model
    with pytest.raises(InputError, match=r'tiny-9999.params" is not an MXNet .params file'):
        to_onnx(SYMBOL, Path("tiny-9999.params"))


def test_a_missing_weight_does_not_become_an_input():
    PARAMS.write_bytes(PARAMS.read_bytes().replace(b"dense0_bias", b"dense9_bias"))
    with pytest.raises(InputError, match=r'"dense0_bias", which "tiny-0000.params" lacks'):
        to_onnx(SYMBOL)
    PARAMS.unlink()
    with pytest.raises(InputError, match=r'there is no "tiny-0000.params"'):
        to_onnx(SYMBOL)


@pytest.mark.parametrize(
    ("op", "key", "value", "error"),
    [
        ("Convolution", "layout", "NHWC", UnsupportedError),
        ("Convolution", "invented", "1", UnsupportedError),
        ("BatchNorm", "axis", "3", UnsupportedError),
        ("BatchNorm", "output_mean_var", "True", UnsupportedError),
        ("Pooling", "pool_type", "lp", UnsupportedError),
        ("Pooling", "pooling_convention", "same", UnsupportedError),
        ("Dropout", "mode", "always", UnsupportedError),
        ("Activation", "act_type", "mish", UnsupportedError),
        ("Convolution", "kernel", "(3, x)", InputError),
        ("BatchNorm", "fix_gamma", "maybe", InputError),
    ],
)
def test_an_attribute_is_never_ignored(op, key, value, error):
    edit(op, lambda node: node["attrs"].update({key: value}))
    with pytest.raises(error) as raised:
        to_onnx(SYMBOL)
    assert str(raised.value).startswith(op) and f"{key}={value}" in str(raised.value)


@pytest.mark.parametrize(
    ("op", "change", "error", "message"),
    [
        ("Activation", lambda it: it.update(op="RNN"), UnsupportedError, "not supported: RNN"),
        ("Activation", lambda it: it.update(inputs=[[0, 1, 0]]), UnsupportedError, "first output"),
        ("Activation", lambda it: it.update(param={}), UnsupportedError, "before MXNet 0.9"),
        ("Pooling", lambda it: it["attrs"].update(pad="(2, 2)"), UnsupportedError, "exceeds"),
        ("Activation", lambda it: it.update(inputs=[[99, 0, 0]]), InputError, "node 99 is used"),
        ("Activation", lambda it: it.update(inputs=[]), InputError, "has 0 inputs, but takes 1"),
        ("Activation", lambda it: it.update(attrs={}), InputError, "lacks the attribute act_type"),
        ("Activation", lambda it: it.update(name=3), InputError, "3 is not text"),
        ("Activation", lambda it: it.pop("inputs"), InputError, "'inputs' is missing"),
        ("Convolution", lambda it: it["attrs"].update(num_filter="5"), InputError, "filter is 5"),
    ],
)
def test_a_bad_node_is_named(op, change, error, message):
    edit(op, change)
    with pytest.raises(error, match=message):
        to_onnx(SYMBOL)


def test_a_file_that_is_cut_anywhere_is_refused():
    content = PARAMS.read_bytes()
    for size in range(0, len(content), 7):
        PARAMS.write_bytes(content[:size])
        with pytest.raises(InputError, match="is damaged: it ends within"):
            read_params(PARAMS)
    SYMBOL.write_bytes(SYMBOL.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"not an MXNet symbol: .* line \d+"):
        to_onnx(SYMBOL)


@pytest.mark.parametrize(
    ("offset", "value", "error", "message"),
    [
        (28, 1, UnsupportedError, "is sparse"),
        (32, 1000, InputError, "array 0 has rank 1000"),
        (40, -1, InputError, "array 0 has the shape"),
        (36, 2**30, InputError, "ends within array 0"),
        (52, 12, UnsupportedError, "dtype number 12"),
    ],
)
def test_a_bad_array_is_named(offset, value, error, message):
    content = bytearray(PARAMS.read_bytes())
    struct.pack_into("<i", content, offset, value)
    PARAMS.write_bytes(content)
    with pytest.raises(error, match=message):
        to_onnx(SYMBOL)
