"""TensorFlow's SavedModels and functions."""

from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf2onnx

import veritune
from models import normal

WEIGHT, BIAS = normal(16, 32), normal(32, seed=1)


class Affine(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(WEIGHT)
        self.bias = tf.Variable(BIAS)

    @tf.function(input_signature=[tf.TensorSpec([None, 16], name="rows"), tf.TensorSpec([])])
    def __call__(self, x, gain):
        hidden = x @ self.weight + self.bias
        return {"scaled": hidden * gain, "plain": hidden}


AFFINE = Affine()


@pytest.fixture
def plant(monkeypatch):
    """Makes the exporter apply a change to its graph."""
    convert = tf2onnx.convert.from_function

    def apply(change):
        def faulty(*arguments, **keywords):
            proto, storage = convert(*arguments, **keywords)
            change(proto.graph)
            return proto, storage

        monkeypatch.setattr(tf2onnx.convert, "from_function", faulty)

    return apply


def test_inception_v3(calibrated, images, assert_close):
    calibrated(keras.applications.InceptionV3, 299).export("inception", verbose=False)
    module = veritune.compile("inception")
    saved = tf.saved_model.load("inception")
    serve = saved.signatures["serving_default"]
    (name,) = serve.structured_input_signature[1]
    x = images(1, 299)
    expected, other = (serve(**{name: it})["output_0"] for it in (x, images(1, 299)))
    assert np.linalg.norm(expected - other) > 0.01 * np.linalg.norm(expected)
    assert_close(module.run({name: x})["output_0"], expected)


@pytest.mark.parametrize(
    "form",
    [
        lambda _: "saved",
        lambda loaded: loaded,
        lambda loaded: loaded.signatures["serving_default"],
        lambda loaded: loaded.__call__,
        lambda _: AFFINE.__call__,
    ],
    ids=["folder", "loaded", "signature", "restored function", "function"],
)
def test_each_form_has_the_signatures_names(form, assert_close):
    tf.saved_model.save(AFFINE, "saved", signatures=AFFINE.__call__)
    loaded = tf.saved_model.load("saved")
    module = veritune.compile(form(loaded))
    assert {name: it.shape for name, it in module.inputs.items()} == {
        "rows": (None, 16),
        "gain": (),
    }
    x = normal(3, 16)
    outputs = module.run({"rows": x, "gain": np.float32(3)})
    assert_close(outputs["plain"], x @ WEIGHT + BIAS)
    assert_close(outputs["scaled"], 3 * (x @ WEIGHT + BIAS))


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_saved_model_of_tensorflow_1(use_resource, assert_close):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, y, z = (v1.placeholder(tf.float32, [None, 16]) for _ in range(3))
        weight = v1.get_variable("weight", initializer=WEIGHT, use_resource=use_resource)
        session.run(v1.global_variables_initializer())
        outputs = {"logits": (x - y) @ weight, "half": z / 2, "mean": (x + z) / 2}
        v1.saved_model.simple_save(session, "saved", {"m": x, "z": y, "a": z}, outputs)
    x, y, z = (normal(3, 16, seed=seed) for seed in range(3))
    outputs = veritune.compile("saved").run({"m": x, "z": y, "a": z})
    assert_close(outputs["logits"], (x - y) @ WEIGHT)
    assert_close(outputs["half"], z / 2)


def test_a_function_without_a_signature_needs_examples(assert_close):
    weight = tf.constant(WEIGHT)

    @tf.function
    def function(x, unused, negate=False):
        return x, -(x @ weight) if negate else x @ weight

    with pytest.raises(veritune.InputError, match="pass inputs= or shapes="):
        veritune.compile(function)
    inputs = (tf.zeros((1, 16)), tf.zeros(2, tf.int32), True)
    module = veritune.compile(function, inputs=inputs, shapes={"x": ("batch", 16)})
    assert module.inputs["x"].shape == ("batch", 16)
    x = normal(3, 16)
    outputs = module.run({"x": x, "unused": np.int32([1, 2])})
    assert np.array_equal(outputs["output_0"], x)
    assert_close(outputs["output_1"], -x @ WEIGHT)


def test_a_function_that_branches_on_an_open_size_is_compared_as_it_would_be_called():
    function = tf.function(lambda x: x * 2 if x.shape[1] == 1 else x * 3)
    module = veritune.compile(function, inputs=normal(2, 5), shapes={"x": (2, "n")})
    with pytest.raises(veritune.InputError, match="dimension 1 of 'x' is 1"):
        module.run({"x": normal(2, 1)})
    assert function(tf.ones((2, 1))).numpy().tolist() == [[2], [2]]


def test_a_method_and_a_restored_function_may_have_open_sizes(assert_close):
    class Scale(tf.Module):
        def __init__(self):
            self.factor = tf.Variable(3.0)

        @tf.function
        def apply(self, x):
            return x * self.factor

    scale, x = Scale(), normal(3, 4)
    for shape in ([None, 4], [None]):
        scale.apply.get_concrete_function(tf.TensorSpec(shape))
    tf.saved_model.save(scale, "saved")
    loaded = tf.saved_model.load("saved")
    for function in (scale.apply, loaded.apply):
        module = veritune.compile(function, inputs=normal(2, 4), shapes={"x": ("n", 4)})
        assert_close(module.run({"x": x})["output"], x * 3)


def test_an_unknown_rank_comes_from_the_caller():
    function = tf.function(lambda x: x * x, input_signature=[tf.TensorSpec(None)])
    with pytest.raises(veritune.InputError, match="rank"):
        veritune.compile(function)
    assert veritune.reference(function, np.float32([2, 3]))["output"].tolist() == [4, 9]


def test_several_signatures_need_a_choice():
    tf.saved_model.save(AFFINE, "saved", signatures=dict.fromkeys("ab", AFFINE.__call__))
    with pytest.raises(veritune.InputError, match=r"signatures \['a', 'b'\]"):
        veritune.compile("saved")


def test_a_damaged_saved_model():
    Path("saved").mkdir()
    Path("saved/saved_model.pb").write_bytes(b"nonsense")
    with pytest.raises(veritune.InputError, match="TensorFlow cannot load 'saved'"):
        veritune.compile("saved")


@pytest.mark.parametrize("as_keras", [False, True])
def test_wrong_biases_are_reported_as_the_exporters(plant, as_keras):
    def drop_biases(graph):
        for tensor in graph.initializer:
            if list(tensor.dims) == [32]:
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.zeros_like(BIAS), tensor.name))

    plant(drop_biases)
    layer = keras.layers.Dense(32, bias_initializer="ones")
    model = keras.Sequential([keras.Input((16,)), layer]) if as_keras else AFFINE.__call__
    with pytest.raises(veritune.ExportError, match="The fault is the exporter's") as caught:
        veritune.compile(model)
    assert f"tf2onnx {tf2onnx.__version__} (TensorFlow {tf.__version__})" in str(caught.value)


def test_a_bug_that_only_a_larger_batch_shows(plant):
    def over_all_axes(graph):
        (node,) = (node for node in graph.node if node.op_type == "ReduceSum")
        del node.input[1:], node.attribute[:]

    plant(over_all_axes)
    function = tf.function(
        lambda x: x - tf.reduce_sum(x, 1, keepdims=True), input_signature=[tf.TensorSpec([None, 9])]
    )
    with pytest.raises(veritune.ExportError, match=r"wrongly.*\(2, 9\)"):
        veritune.compile(function)


def test_an_operation_that_tf2onnx_lacks_is_named():
    with pytest.raises(veritune.ExportError, match=r"tf2onnx .* has no conversion for Digamma"):
        veritune.compile(tf.function(lambda x: tf.math.digamma(x)), inputs=normal(4))


def test_tf32_is_off_during_the_comparison_and_back_afterwards(monkeypatch):
    is_enabled = tf.config.experimental.tensor_float_32_execution_enabled
    function, seen = AFFINE.__call__.get_concrete_function(), set()
    call = type(function).__call__

    def watching(self, *arguments, **keywords):
        if self is function and tf.executing_eagerly():
            seen.add(is_enabled())
        return call(self, *arguments, **keywords)

    monkeypatch.setattr(type(function), "__call__", watching)
    veritune.compile(function)
    assert seen == {False}
    assert is_enabled()
