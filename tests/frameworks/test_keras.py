"""Keras 3 models. scripts/test-frameworks runs this on each of Keras's backends."""

import keras
import numpy as np
import pytest
from keras import layers

import veritune
from models import normal


class Subclass(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(4)
        self.dropout = layers.Dropout(0.5)

    def call(self, features, training=True):
        return self.dropout(self.dense(features), training=training)


def predicted(model, inputs):
    return keras.tree.map_structure(keras.ops.convert_to_numpy, model(inputs, training=False))


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def test_mobilenet(calibrated, images, assert_close):
    model = calibrated(keras.applications.MobileNet, 224)
    module = veritune.compile(model)
    x = images(1, 224)
    expected, other = predicted(model, x), predicted(model, images(1, 224))
    assert np.linalg.norm(expected - other) > 0.01 * np.linalg.norm(expected)
    assert_close(module.run({model.layers[0].name: x})["predictions"], expected)


def test_lists_take_the_layers_names_and_the_batch_is_open(assert_close):
    tokens, extra = keras.Input((6,), dtype="int32", name="tokens"), keras.Input((8,), name="extra")
    hidden = layers.GlobalAveragePooling1D()(layers.Embedding(20, 8)(tokens)) + extra
    heads = [layers.Dense(3, name="z")(hidden), layers.Dense(5, name="a")(hidden)]
    model = keras.Model([tokens, extra], heads)
    module = veritune.compile(model)
    assert list(module.inputs.items()) == [
        ("tokens", (np.int32, (None, 6))),
        ("extra", (np.float32, (None, 8))),
    ]
    assert list(module.outputs) == ["z", "a"]
    inputs = [np.arange(18, dtype=np.int32).reshape(3, 6), normal(3, 8)]
    outputs = module.run(dict(zip(module.inputs, inputs, strict=True)))
    for actual, expected in zip(outputs.values(), predicted(model, inputs), strict=True):
        assert_close(actual, expected)


def test_dicts_take_their_keys(assert_close):
    b, a = keras.Input((4,), name="b"), keras.Input((4,), name="a")
    model = keras.Model({"b": b, "a": a}, {"less": b - a, "both": b + 2 * a})
    inputs = {"a": normal(2, 4), "b": normal(2, 4, seed=1)}
    outputs = veritune.compile(model, inputs=inputs).run(inputs)
    assert_close(outputs["less"], inputs["b"] - inputs["a"])
    assert_close(outputs["both"], inputs["b"] + 2 * inputs["a"])


def test_outputs_in_a_nested_dict_keep_their_own_names(assert_close):
    source, x = keras.Input((4,), name="x"), normal(2, 4)
    factors = {"twice": 2.0, "tenfold": 10.0, "hundredfold": 100.0}
    first, z, a = (layers.Rescaling(it, name=name)(source) for name, it in factors.items())
    outputs = veritune.reference(keras.Model(source, [first, {"z": z, "a": a}]), x)
    for name, factor in factors.items():
        assert_close(outputs[name], x * factor)


def test_a_sequential_model_of_any_image_size(assert_close):
    model = keras.Sequential(
        [
            keras.Input((None, None, 3), name="image"),
            layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]),
            layers.Conv2D(4, 3, activation="gelu"),
            layers.BatchNormalization(),
            layers.Dropout(0.5, name="features"),
        ]
    )
    before = model.get_weights()
    module = veritune.compile(model)
    assert all(map(np.array_equal, before, model.get_weights()))
    x = normal(3, 9, 7, 3)
    assert_close(module.run({"image": x})["features"], predicted(model, x))


def test_a_subclass_is_exported_for_inference(assert_close):
    model, x = Subclass(), normal(3, 8)
    with pytest.raises(veritune.InputError, match="no weights yet"):
        veritune.compile(model, inputs=x)
    expected = predicted(model, x)
    for module in (veritune.compile(model), veritune.compile(model, inputs=x)):
        assert_close(module.run({"features": x})["output"], expected)


def test_a_recurrent_layers_state_is_restored_and_refused():
    layer = layers.SimpleRNN(4, stateful=True)
    model = keras.Sequential([keras.Input((3, 8), batch_size=2), layer])
    refusal = pytest.raises(veritune.UnsupportedError, match="depend on its earlier runs")
    with pytest.warns(RuntimeWarning, match="the model changes"), refusal:
        veritune.compile(model)
    assert not layer.states[0].numpy().any()


def test_a_branch_on_a_size_of_one_gives_no_wrong_answer(assert_close):
    class Branch(layers.Layer):
        def call(self, x):
            return x * 2 if x.shape[1] == 1 else x * 3

    model = keras.Sequential([keras.Input((None,), name="x"), Branch(name="y")])
    module, x = veritune.compile(model), normal(2, 5)
    assert_close(module.run({"x": x})["y"], x * 3)
    if keras.backend.backend() == "torch":
        assert_close(module.run({"x": x[:, :1]})["y"], x[:, :1] * 2)
    else:
        with pytest.raises(veritune.InputError, match="dimension 1 of 'x' is 1"):
            module.run({"x": x[:, :1]})


def test_batches_that_differ_give_no_wrong_answer(assert_close):
    a, b = keras.Input((2, 3), name="a"), keras.Input((2, 3), name="b")
    heads = [layers.Flatten(name="p")(a), layers.Flatten(name="q")(b)]
    module = veritune.compile(keras.Model([a, b], heads))
    inputs = {"a": normal(2, 2, 3), "b": normal(4, 2, 3)}
    if keras.backend.backend() == "jax":
        with pytest.raises(veritune.InputError, match=r"b\.shape\[0\] == a\.shape\[0\]"):
            module.run(inputs)
    else:
        assert_close(module.run(inputs)["q"], inputs["b"].reshape(4, 6))


def test_tune_and_diagnose():
    model, x = keras.Sequential([keras.Input((32,), name="x"), layers.Dense(32)]), normal(4, 32)
    assert veritune.tune(model, trials=2, shapes={"x": (4, 32)}).trials > 0
    diagnosis = veritune.diagnose(model, x, {"good": model(x), "bad": model(x) * 1.5})
    assert [judgement.verdict for judgement in diagnosis.values()] == ["correct", "wrong"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"inputs": {"data": normal(1, 8)}}, "unknown input 'data'"),
        ({"inputs": normal(1, 7)}, r"must have \(None, 8\)"),
        ({"shapes": {"x": (8,)}}, r"must have \(None, 8\)"),
    ],
)
def test_mistakes(arguments, cause):
    model = keras.Sequential([keras.Input((8,), name="x"), layers.Dense(4)])
    with pytest.raises(veritune.InputError, match=cause):
        veritune.compile(model, **arguments)
