"""torch.compile(backend="veritune"), and PyTorch's tensors through DLPack."""

import copy
import gc
import re
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import veritune
from models import parsed
from veritune import _torch_backend
from veritune._ports import bits_of


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.linear = nn.Linear(4, 5)

    def forward(self, x):
        return self.linear(self.norm(self.convolution(x)).relu().mean((2, 3)))


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    """Everything that the back end compiles."""
    made = []

    def recording(*arguments, **options):
        made.append(veritune.compile(*arguments, **options))
        return made[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(_torch_backend, "compile", recording)
    return made


def compiled(model, dynamic=None, **options):
    return torch.compile(model, backend="veritune", dynamic=dynamic, options=options)


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert (actual - expected).norm() <= 3e-5 * expected.norm()


def test_weights_are_compiled_in_and_options_arrive(modules):
    net, x = Net().eval().to(memory_format=torch.channels_last), torch.randn(2, 3, 8, 8)
    fast = compiled(net, threads=3, target="cpu")
    with torch.inference_mode():
        for data in (x * 2, -x):
            assert_close(fast(data), net(data))
    (module,) = modules
    assert module.threads == 3
    assert [port.shape for port in module.inputs.values()] == [(2, 3, 8, 8)]


@torch.no_grad()
def test_no_change_of_the_weights_is_missed(modules):
    net, x = Net().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(net)

    def check():
        assert_close(fast(x), net(x))

    check()
    net.load_state_dict(Net().state_dict())
    check()
    net.linear.bias.data[-1] += 1  # which no version counter sees
    check()
    net.norm.running_mean.numpy()[0] = -1
    with pytest.warns(RuntimeWarning, match="weights keep changing"):
        check()
    net.linear.weight = nn.Parameter(torch.randn(5, 4))
    check()
    net.load_state_dict(copy.deepcopy(net.state_dict()))
    check()
    assert len(modules) == 5


@torch.no_grad()
def test_frozen_weights_are_read_once():
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    fast, before = compiled(layer, frozen=True), layer(x)
    assert_close(fast(x), before)
    layer.bias += 1
    assert_close(fast(x), before)


@torch.no_grad()
def test_instances_of_a_class_each_keep_their_own_until_they_go(modules):
    nets, x = [Net().eval(), Net().eval()], torch.randn(2, 3, 8, 8)
    for net in nets * 2:
        assert_close(compiled(net)(x), net(x))
    alive = [weakref.ref(module) for module in modules]
    del net, nets[1], modules[:]
    gc.collect()
    assert [module() is not None for module in alive] == [True, False]


@torch.no_grad()
def test_a_frozen_module_goes_with_any_of_its_weights(modules):
    backbone, x = nn.Linear(3, 3), torch.randn(4, 3)

    def apply(first, second, x):
        return second(first(x))

    fast = compiled(apply, frozen=True)
    for _ in range(3):
        head = nn.Linear(3, 2)
        assert_close(fast(backbone, head, x), apply(backbone, head, x))
        alive = weakref.ref(modules.pop())
        del head
        gc.collect()
        assert alive() is None


@pytest.mark.parametrize("frozen", [False, True])
@torch.no_grad()
def test_a_weight_may_be_swapped(frozen):
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    fast, other = compiled(layer, frozen=frozen), nn.Parameter(torch.randn(2))
    assert_close(fast(x), layer(x))
    torch.utils.swap_tensors(layer.bias, other)
    assert_close(fast(x), layer(x))


@torch.no_grad()
def test_frozen_weights_may_be_views_of_one_buffer():
    flat, x = torch.randn(8, 2, 3), torch.randn(4, 3)
    fast = compiled(lambda weight, x: x @ weight.T, frozen=True)
    for part in flat:
        assert_close(fast(nn.Parameter(part), x), x @ part.T)


@torch.no_grad()
def test_sizes_and_numbers_may_become_symbolic(modules):
    def scaled(x, times, factor):
        return x.reshape(x.shape[0] * 2, -1) * times * factor, x.shape[0] + times

    fast = compiled(scaled)
    for rows, times, factor in [(2, 3, 0.5), (3, 4, 1.5), (3, 5, 2.5), (4, 4, 1.5), (3, 4, 1.5)]:
        x = torch.randn(rows, 4)
        (actual, count), (expected, _) = fast(x, times, factor), scaled(x, times, factor)
        assert_close(actual, expected)
        assert count == rows + times
    assert len(modules) == 4


@torch.no_grad()
def test_a_graph_break_sees_the_layout_that_pytorch_gives(modules):
    def broken(x):
        y = (x + 1).permute(2, 0, 1)
        torch._dynamo.graph_break()
        return y.permute(1, 2, 0).view(-1) * 2

    x = torch.randn(2, 3, 4)
    assert_close(compiled(broken)(x), broken(x))
    assert len(modules) == 2


@torch.no_grad()
def test_a_graph_may_have_no_input_or_an_unused_one(modules):
    layer = nn.Linear(3, 2)

    def function(x):
        return layer.weight * 2 + x.shape[0]

    x = torch.randn(4)
    for dynamic in (False, True):
        assert_close(compiled(function, dynamic)(x), function(x))
    assert len(modules) == 2


@torch.no_grad()
def test_dynamic_sizes_are_exported_once(modules):
    net = Net().eval()
    fast = compiled(lambda x: net(x).reshape(x.shape[0], -1) * x.shape[2], dynamic=True)
    for shape in ((2, 3, 8, 9), (5, 3, 11, 6), (4, 3, 20, 31)):
        x = torch.randn(shape)
        assert_close(fast(x), net(x) * shape[2])
    assert len(modules) == 1


@torch.no_grad()
def test_a_range_opens_a_dimension_of_a_module():
    layer = nn.Linear(3, 2)
    veritune.compile(layer, shapes={"input": (range(1, 9), 3)}).save("layer.vtm")
    for rows in (1, 8):
        x = torch.randn(rows, 3)
        (result,) = veritune.load("layer.vtm").run({"input": x}).values()
        assert_close(torch.from_numpy(result), layer(x))


def test_gradients_are_left_to_pytorch(modules):
    net, x = Net().eval(), torch.randn(2, 3, 8, 8)
    (expected,) = torch.autograd.grad(net(x).sum(), net.linear.weight)
    with pytest.warns(RuntimeWarning, match="needs gradients"):
        compiled(net)(x).sum().backward()
    assert torch.equal(net.linear.weight.grad, expected) and not modules
    with pytest.raises(veritune.UnsupportedError, match="needs gradients"):
        compiled(net, strict=True)(x)


@torch.no_grad()
def test_training_mode_updates_the_buffers_once():
    net, x = Net(), torch.randn(2, 3, 8, 8)
    twin = copy.deepcopy(net)
    with pytest.warns(RuntimeWarning, match="writes to an input or a buffer"):
        assert torch.equal(compiled(net)(x), twin(x))
    assert all(map(torch.equal, net.buffers(), twin.buffers()))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.clamp_(-100, 100) + 1, "writes to an input"),
        (lambda x: x.mul_(2) + 1, "writes to an input"),
        (lambda x: nn.functional.dropout(x), "random numbers"),
        (lambda x: x.t(), "shares its memory"),
        (lambda x: x.as_strided((2,), (3,)) + 1, "as_strided"),
        (lambda x: torch.fft.fft(x), "complex"),
        (lambda x: torch.linalg.eigvalsh(x), "torch.onnx.export"),
    ],
)
def test_what_cannot_be_compiled_runs_in_pytorch(function, reason):
    x = torch.randn(4, 4)
    with torch.inference_mode():
        ours, theirs = x.clone(), x.clone()
        torch.manual_seed(1)
        with pytest.warns(RuntimeWarning, match=reason):
            actual = compiled(function)(ours)
        torch.manual_seed(1)
        assert torch.equal(actual, function(theirs)) and torch.equal(ours, theirs)


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match=r"unknown options \['thread'\]"):
        compiled(torch.neg, thread=2)(torch.ones(2))


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", torch.float32), ("bfloat16", torch.bfloat16)]
)
def test_tensors_go_in_without_a_copy(name, dtype):
    text = f"g ({name}[2, 3] x) => (float[2, 3] y) {{ y = Cast<to = 1>(x) }}"
    module = veritune.compile(parsed(text))
    x = torch.randn(2, 3, dtype=dtype, requires_grad=True)
    assert bits_of("x", x)[1].ctypes.data == x.data_ptr()
    for tensor in (x, torch.randn(3, 2, dtype=dtype).t(), x[:1].expand(2, 3), x._neg_view()):
        y = module.run({"x": tensor})["y"]
        shared = torch.from_dlpack(y)
        assert torch.equal(shared, tensor.float())
        assert shared.data_ptr() == y.ctypes.data != x.data_ptr()
    with pytest.raises(veritune.InputError, match=r"input 'x' .*meta"):
        module.run({"x": torch.empty(2, 3, device="meta")})


def test_bools_and_scalars_go_in():
    text = "g (bool[2] keep, int64 n) => (int64[2] y) { m = Neg(n) y = Where(keep, n, m) }"
    feeds = {"keep": torch.tensor([True, False]), "n": torch.tensor(7)}
    np.testing.assert_array_equal(veritune.compile(parsed(text)).run(feeds)["y"], [7, -7])


def block_of(page, containing):
    text = (Path(__file__).parents[2] / page).read_text()
    (block,) = [it for it in re.findall("```python\n(.*?)```", text, re.DOTALL) if containing in it]
    return block


def test_the_examples_in_the_readme_and_of_dlpack(modules):
    names = {}
    exec(block_of("README.md", "import torch"), names)
    network, x = names["network"], names["x"]
    expected = network(x).detach()
    assert len(modules) == 1
    assert_close(names["y"], expected)
    assert_close(torch.from_numpy(names["module"].run({"input": x})["output"]), expected)

    names = {"torch": torch, "module": veritune.compile(Net().eval(), shapes={"x": (1, 3, 4, 4)})}
    names["tensor"] = torch.randn(1, 3, 4, 4)
    exec(block_of("docs/frameworks.md", "from_dlpack"), names)
    assert names["y"].shape == (1, 5)
