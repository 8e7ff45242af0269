"""Attention gives what PyTorch gives, also where a mask hides every key."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

import veritune


class Attention(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, query, key, value, mask=None):
        return scaled_dot_product_attention(query, key, value, mask, **self.options)


class Padded(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer = layer
        self.call = call

    def forward(self, x, padding):
        return self.call(self.layer, x, padding)


@pytest.fixture(autouse=True)
def seeded():
    torch.compiler.reset()
    torch.manual_seed(0)


def as_function(module):
    def function(*tensors):
        (output,) = module.run(dict(zip(module.inputs, tensors, strict=True))).values()
        return torch.from_numpy(output)

    return function


def through_module(model, example):
    return as_function(veritune.compile(model, inputs=example))


def through_program(model, example):
    return as_function(veritune.compile(torch.export.export(model, example)))


def through_decomposed_program(model, example):
    return as_function(veritune.compile(torch.export.export(model, example).run_decompositions()))


def through_dynamo(model, example):
    fast = torch.no_grad()(torch.compile(model, backend="veritune", options={"strict": True}))
    fast(*example)
    return fast


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected.detach(), equal_nan=True)


def additive(visible):
    return torch.randn(visible.shape).masked_fill(~visible, -math.inf)


def visible_keys():
    """Query 1 of the first sample sees nothing, nor does any of the second."""
    visible = torch.rand(2, 1, 5, 7) < 0.7
    visible[0, :, 1] = visible[1] = False
    return visible


@pytest.mark.parametrize(
    "route", [through_module, through_program, through_decomposed_program, through_dynamo]
)
@pytest.mark.parametrize("form", [torch.clone, additive], ids=["bool", "float"])
def test_a_query_that_sees_no_key_gives_zeros(route, form):
    model, mask = Attention(), form(visible_keys())
    tensors = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 7, 8), torch.randn(2, 3, 7, 8)
    function = route(model, (*tensors, form(torch.rand(2, 1, 5, 7) < 0.9)))
    actual = function(*tensors, mask)
    assert_close(actual, model(*tensors, mask))
    assert not actual[1].any() and not actual[0, :, 1].any()

    for sample, tensor in enumerate(tensors):
        tensor[:, sample, 1, 0] = math.nan
    assert_close(function(*tensors, mask), model(*tensors, mask))


@pytest.mark.parametrize(
    ("options", "query", "key", "mask"),
    [
        ({}, (2, 5, 8), (2, 7, 8), lambda: visible_keys()[:, 0]),
        ({"scale": -0.3}, (2, 3, 5, 8), (2, 3, 7, 8), lambda: visible_keys()[0, 0]),
        ({"enable_gqa": True}, (2, 6, 5, 8), (2, 2, 7, 8), visible_keys),
        ({}, (2, 3, 5, 8), (2, 3, 7, 8), lambda: visible_keys()[..., :1]),
        ({}, (2, 3, 5, 8), (2, 3, 7, 8), lambda: ~visible_keys() * -1e4),
        ({"is_causal": True}, (2, 3, 5, 8), (2, 3, 7, 8), None),
    ],
    ids=["no heads", "scale", "grouped", "mask of queries", "finite mask", "causal"],
)
def test_other_forms(options, query, key, mask):
    model = Attention(**options)
    tensors = [torch.randn(shape, dtype=torch.float64) for shape in (query, key, key)]
    if mask:
        given = mask()
        tensors.append(given.double() if given.is_floating_point() else given)
    assert_close(through_module(model, tuple(tensors))(*tensors), model(*tensors))


def test_the_lowest_float16_does_not_overflow():
    query = torch.full((1, 1, 2, 4), -4.0).half()
    key, value = torch.rand(2, 1, 1, 3, 4).half() + 4
    tensors = query, key, value, torch.full((2, 3), torch.finfo(torch.float16).min).half()
    assert_close(through_module(Attention(), tensors)(*tensors), Attention()(*tensors))


def test_dropout_is_refused():
    with pytest.raises(veritune.UnsupportedError, match="training mode"):
        veritune.compile(Attention(dropout_p=0.1), inputs=tuple(torch.randn(3, 1, 2, 4, 8)))


def multihead(need_weights):
    return Padded(
        nn.MultiheadAttention(8, 2, batch_first=True),
        lambda layer, x, padding: layer(x, x, x, padding, need_weights=need_weights)[0],
    )


def encoder():
    layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)
    return Padded(layers, lambda layer, x, padding: layer(x, src_key_padding_mask=padding))


def padded_batch(*lengths):
    padding = torch.arange(max(lengths)) >= torch.tensor(lengths)[:, None]
    return torch.randn(*padding.shape, 8), padding


@pytest.mark.parametrize("route", [through_module, through_dynamo])
@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention_on_a_sample_that_is_all_padding(route, need_weights):
    model, batch = multihead(need_weights).eval(), padded_batch(4, 0, 2)
    expected = model(*batch)
    assert expected[1].isnan().all() == need_weights
    assert_close(route(model, padded_batch(4, 3, 1))(*batch), expected)


def test_an_encoder_of_any_size_on_a_sample_that_is_all_padding():
    model, shapes = encoder().eval(), {"x": ("b", "n", 8), "padding": ("b", "n")}
    function = as_function(veritune.compile(model, inputs=padded_batch(4, 3), shapes=shapes))
    assert torch.backends.mha.get_fastpath_enabled()
    for lengths in [(5, 0, 2), (3,), (1, 0), (1,)]:
        batch = padded_batch(*lengths)
        assert_close(function(*batch), model(*batch))


@torch.no_grad()
def test_an_encoders_fast_path_is_left_to_pytorch():
    model, batch = encoder().eval(), padded_batch(4, 0, 2)
    expected = torch.compile(model, backend="eager")(*batch)
    torch.compiler.reset()
    with pytest.warns(RuntimeWarning, match="leaves a graph to PyTorch"):
        assert_close(torch.compile(model, backend="veritune")(*batch), expected)


def test_a_scale_comes_before_the_product_overflows():
    x = torch.full((1, 2, 16, 64), 4e18)
    module = veritune.compile(Attention(), inputs=tuple(torch.randn_like(x) for _ in range(3)))
    torch.testing.assert_close(as_function(module)(x, x, x), x)
