"""PyTorch's modules and exported programs."""

import collections
import types

import numpy as np
import onnxscript
import pytest
import torch
import torchvision
from torch import nn

import veritune
from models import normal
from veritune.testing import assert_correct


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 16)

    def forward(self, left, right, double=False):
        hidden = self.linear(left) * (2 if double else 1)
        return {"total": hidden + right, "parts": (hidden, None, hidden), "left": left}


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, tokens, mask):
        return self.layer(self.embedding(tokens), src_key_padding_mask=mask == 0)


def block():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Conv2d(8, 4, 1)]
    return nn.Sequential(*layers)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def plant(monkeypatch):
    """Makes the exporter apply a change to each of the model's weights of some rank."""
    export = torch.onnx.export

    def apply(change, rank):
        def faulty(*arguments, **keywords):
            program = export(*arguments, **keywords)
            for value in program.model.graph.initializers.values():
                array = value.const_value.numpy()
                if array.ndim == rank and array.dtype.kind == "f":
                    value.const_value = onnxscript.ir.tensor(change(array), name=value.name)
            return program

        monkeypatch.setattr(torch.onnx, "export", faulty)

    return apply


def test_mnasnet(images, assert_close):
    def batch(count):
        return torch.from_numpy(images(count, 224)).permute(0, 3, 1, 2)

    model = torchvision.models.mnasnet0_5()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None  # a plain average
            layer.bias.data.uniform_(0.5, 1)  # most units active, so rounding errors stay small
    with torch.no_grad():
        model(batch(8))
        module = veritune.compile(model, inputs=torch.zeros(1, 3, 224, 224))
        x = batch(1)
        expected, other = model.eval()(x), model(batch(1))
    assert torch.dist(expected, other) > 0.01 * expected.norm()
    assert_close(module.run({"x": x.numpy()})["output"], expected)


def test_names_come_from_forward_and_its_result(assert_close):
    model, left, right = Pair(), torch.randn(2, 8), torch.randn(2, 16)
    module = veritune.compile(model, inputs={"right": right, "double": True, "left": left})
    assert list(module.inputs) == ["left", "right"]
    assert list(module.outputs) == ["total", "parts_0", "parts_2", "left_1"]
    outputs = module.run({"left": left.numpy(), "right": right.numpy()})
    assert_close(outputs["total"], model(left, right, True)["total"].detach())
    assert np.array_equal(outputs["parts_0"], outputs["parts_2"])
    assert np.array_equal(outputs["left_1"], left)


def test_nested_inputs_named_outputs_and_an_unused_input():
    result = collections.namedtuple("result", "low high")
    model = Function(lambda x: result(x["a"] - x["b"][0], x["a"] + x["b"][0]))
    one = torch.ones(3)
    module = veritune.compile(model, inputs=({"a": one, "b": [one, one]},))
    outputs = module.run({"x_a": np.float32([5, 6, 7]), "x_b_0": one, "x_b_1": one})
    assert {name: list(it) for name, it in outputs.items()} == {"low": [4, 5, 6], "high": [6, 7, 8]}


@pytest.mark.parametrize(
    ("shapes", "declared"),
    [
        ({"input": ("batch", 3, 8, 8)}, "batch"),
        ([{"input": (1, 3, 8, 8)}, {"input": (3, 3, 8, 8)}], None),
    ],
)
def test_shapes_open_the_batch(shapes, declared, assert_close):
    model = block().eval()
    module = veritune.compile(model, shapes=shapes)
    assert module.inputs["input"].shape == (declared, 3, 8, 8)
    x = torch.randn(5, 3, 8, 8)
    assert_close(module.run({"input": x.numpy()})["output"], model(x).detach())


def test_a_convolutions_least_size_is_no_reason_to_refuse(assert_close):
    model, x = nn.Conv2d(3, 4, 5), torch.randn(1, 3, 6, 11)
    module = veritune.compile(model, shapes={"input": (1, 3, "height", "width")})
    assert_close(module.run({"input": x.numpy()})["output"], model(x).detach())


def test_a_dimension_that_cannot_be_open_is_refused():
    with pytest.raises(veritune.ExportError, match=r"torch\.onnx\.export"):
        veritune.compile(nn.Linear(8, 4), inputs=torch.randn(2, 8), shapes={"input": (2, "n")})


def test_an_exported_program_knows_its_shapes(assert_close):
    model, batch = Pair().eval(), torch.export.Dim("batch")
    program = torch.export.export(
        model,
        (torch.zeros(3, 8), torch.zeros(3, 16)),
        {"double": True},
        dynamic_shapes=({0: batch}, {0: batch}, None),
    )
    module = veritune.compile(program)
    assert {name: it.shape for name, it in module.inputs.items()} == {
        "left": (None, 8),
        "right": (None, 16),
    }
    left, right = torch.randn(5, 8), torch.randn(5, 16)
    outputs = module.run({"left": left.numpy(), "right": right.numpy()})
    assert_close(outputs["total"], model(left, right, True)["total"].detach())


def test_the_model_and_its_inputs_are_left_as_they_were(assert_close):
    model = nn.Sequential(nn.ReLU(inplace=True), block())
    model[1][0].eval()
    modes = [part.training for part in model.modules()]
    state = {name: value.clone() for name, value in model.state_dict().items()}
    x = torch.randn(2, 3, 8, 8, requires_grad=True)
    module = veritune.compile(model, inputs=x)
    assert [part.training for part in model.modules()] == modes
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert x.min() < 0
    assert_close(module.run({"input": x.detach()})["output"], model.eval()(x.clone()).detach())


def refusing_state():
    return pytest.raises(veritune.UnsupportedError, match="depend on its earlier runs")


def test_state_is_restored_and_refused():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(()))

        def forward(self, x):
            self.count += 1
            return x + self.count

    model = Counter()
    for source in (model, torch.export.export(Counter(), (torch.randn(4),))):
        with pytest.warns(RuntimeWarning, match="changes 'count'"), refusing_state():
            veritune.compile(source, inputs=torch.randn(4))
    assert model.count == 0


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.hidden = torch.ones(2)
        self.bias = nn.Parameter(torch.ones(2))
        self.register_buffer("first", None)
        self.register_buffer("total", torch.ones(2))
        self.calls = 0
        self.memory = types.SimpleNamespace(past=[])

    def forward(self, x):
        return self.step(self, x)

    def state(self):
        values = (
            self.hidden.tolist(),
            self.total.tolist(),
            self.bias.tolist(),
            self.first,
            self.calls,
        )
        return *values, len(self.memory.past), self.bias.data_ptr(), sorted(vars(self))


def assigning(self, x):
    self.hidden = self.hidden * 0.5 + x
    return self.hidden


def accumulating(self, x):
    return self.total.add_(x)


def caching(self, x):
    if self.first is None:
        self.first = x.mean()
    return x - self.first


def counting(self, x):
    self.calls += 1
    return x * self.calls


def appending(self, x):
    self.memory.past.append(x * 2)
    return sum(self.memory.past)


def initialising(self, x):
    self.bias.data = -x
    self.is_initialised = True
    return x * self.bias


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (assigning, "hidden"),
        (accumulating, "total"),
        (caching, "first"),
        (counting, "calls"),
        (appending, "memory"),
    ],
)
def test_state_of_any_kind_is_not_compiled_in(step, name, assert_close):
    model, x = Stateful(step), torch.randn(2)
    before = model.state()
    with pytest.warns(RuntimeWarning, match=f"changes '{name}'"):
        outputs = veritune.reference(model, x)
    with pytest.warns(RuntimeWarning, match=f"changes '{name}'"), refusing_state():
        veritune.compile(model, inputs=x)
    assert model.state() == before
    assert_close(outputs["output"], model(x))


def test_state_that_reaches_no_output_is_no_reason_to_refuse(assert_close):
    def tallying(self, x):
        self.calls += 1
        return x * self.bias

    model, x = Stateful(tallying), torch.randn(2)
    with pytest.warns(RuntimeWarning, match="changes 'calls'"):
        module = veritune.compile(model, inputs=x)
    assert_close(module.run({"x": x})["output"], model(x).detach())


def test_changed_parameters_are_restored_and_reported():
    model = Stateful(initialising)
    before = model.state()
    with pytest.raises(RuntimeWarning, match="changes 'bias'"):
        veritune.reference(model, torch.randn(2))
    assert model.state() == before
    embedding = nn.Embedding(4, 3, max_norm=0.1)
    weight = embedding.weight.detach().clone()
    with pytest.raises(RuntimeWarning, match="changes 'weight'"):
        veritune.reference(embedding, torch.tensor([0, 1]))
    assert torch.equal(embedding.weight, weight)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_attribute_that_is_recomputed_is_no_state(assert_close):
    model, x = nn.utils.weight_norm(nn.Linear(4, 4)), torch.randn(2, 4)
    assert_close(veritune.reference(model, x)["output"], model(x).detach())


def test_narrow_arithmetic_is_off_during_the_comparison_and_back_afterwards():
    def settings():
        backends = torch.backends
        kinds = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul]
        return (*(kind.fp32_precision for kind in kinds), torch.is_autocast_enabled("cpu"))

    seen = set()
    model = nn.Linear(64, 64)
    model.register_forward_hook(
        lambda *_: None if torch.compiler.is_exporting() else seen.add(settings())
    )
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            module = veritune.compile(model, inputs=torch.randn(64, 64))
            assert settings() == ("tf32", "tf32", "bf16", True)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("ieee", "ieee", "ieee", False)}
    assert module.outputs["output"].dtype == np.float32


@pytest.mark.parametrize(
    ("change", "rank"),
    [(np.zeros_like, 1), (lambda w: w.astype(np.float16).astype(np.float32), 2)],
    ids=["wrong biases", "weights rounded as by TF32"],
)
def test_an_exporters_bug_is_reported_as_its_own(plant, change, rank):
    plant(change, rank)
    with pytest.raises(veritune.ExportError, match="The fault is the exporter's") as caught:
        veritune.compile(nn.Linear(64, 64), inputs=torch.randn(4, 64))
    assert f"torch {torch.__version__}, onnxscript {onnxscript.__version__}" in str(caught.value)


def test_float64_hides_no_bug(plant):
    plant(lambda bias: bias * 1.001, 1)
    with pytest.raises(veritune.ExportError, match="converted the model wrongly"):
        veritune.compile(nn.Linear(8, 8).double(), inputs=torch.randn(4, 8).double())


def test_an_example_of_zeros_does_not_hide_wrong_weights(plant):
    plant(np.negative, 2)
    with pytest.raises(veritune.ExportError, match="converted the model wrongly"):
        veritune.compile(nn.Linear(8, 8), inputs=torch.zeros(1, 8))


def test_a_model_of_positive_inputs_is_not_compared_on_nan(plant):
    plant(np.negative, 2)
    model = nn.Sequential(Function(torch.log), nn.Linear(32, 8))
    with pytest.raises(veritune.ExportError, match="converted the model wrongly"):
        veritune.compile(model, shapes={"input": (1, 32)})


def test_a_cast_out_of_range_is_reported():
    model = Function(lambda x: (x * 255).to(torch.uint8))
    with pytest.warns(RuntimeWarning, match="ONNX leaves the result open.*the two agree"):
        veritune.compile(model, inputs=torch.tensor([1.2, -0.1, 0.5]))


def test_the_ties_in_an_example_of_zeros_accuse_nobody():
    veritune.compile(Function(lambda x: x.topk(5)), inputs=torch.zeros(2, 40))


def test_tokens_and_a_mask_of_ones(assert_close):
    model, ones = Encoder(), torch.ones(1, 6, dtype=torch.int64)
    shapes = dict.fromkeys(["tokens", "mask"], ("batch", "length"))
    module = veritune.compile(model, inputs=(ones, ones), shapes=shapes)
    tokens, mask = torch.randint(50, (2, 9)), (torch.arange(9) < torch.tensor([[9], [4]])).long()
    outputs = module.run({"tokens": tokens.numpy(), "mask": mask.numpy()})
    assert_close(outputs["output"], model.eval()(tokens, mask).detach())


def test_outputs_that_ignore_the_input_make_the_comparison_inconclusive():
    model = nn.Linear(8, 8)
    model.weight.data *= 1e-9
    with pytest.warns(RuntimeWarning, match="exported graph with PyTorch is inconclusive"):
        veritune.reference(model, torch.randn(2, 8))


def test_randomness_is_not_the_exporters_fault():
    model = Function(lambda x: nn.functional.dropout(x, training=True))
    with pytest.raises(veritune.UnsupportedError, match=r"Dropout .* training mode"):
        veritune.compile(model, inputs=torch.randn(4, 64))
    rng = np.random.default_rng(0)
    model = Function(lambda x: x * rng.uniform())
    with pytest.raises(veritune.InputError, match="other outputs each time"):
        veritune.compile(model, inputs=torch.randn(4, 64))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_accuse_nobody(dtype):
    model = nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 32))
    outputs = veritune.reference(model.to(dtype), torch.randn(4, 32, dtype=dtype))
    assert f"torch.{outputs['output'].dtype}" == str(dtype)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, r"pass inputs= or shapes= for \['input'\]"),
        ({"inputs": {"data": normal(1, 8)}}, r"takes \['input'\].*'data'"),
        ({"inputs": normal(1, 8), "shapes": {"data": (1, 8)}}, "unknown input 'data'"),
        ({"inputs": normal(1, 7)}, "PyTorch cannot run the model on these inputs"),
    ],
)
def test_mistakes(arguments, cause):
    model = nn.Linear(8, 4)
    with pytest.raises(veritune.InputError, match=cause):
        veritune.compile(model, **arguments)
    assert model.training


def test_what_cannot_be_exported_names_the_exporter():
    model = Function(lambda x: x if x.sum() > 0 else -x)
    with pytest.raises(veritune.ExportError, match=r"onnxscript .* cannot convert the model"):
        veritune.compile(model, inputs=torch.randn(4))


def test_complex_results_are_unsupported():
    with pytest.raises(veritune.UnsupportedError, match="complex"):
        veritune.compile(Function(torch.fft.fft), inputs=torch.randn(8))


def test_tune_diagnose_and_reduce():
    model, x = nn.Linear(32, 32), torch.randn(4, 32)
    assert veritune.tune(model, trials=2, inputs=x).module.outputs["output"].shape == (4, 32)
    diagnosis = veritune.diagnose(model, x, {"good": model(x), "bad": model(x) * 1.5})
    assert [judgement.verdict for judgement in diagnosis.values()] == ["correct", "wrong"]
    assert_correct(model, {"input": x}, actual="cpu")

    def doubling(path, inputs):
        return {name: 2 * it for name, it in veritune.reference(path, inputs).items()}

    assert veritune.reduce(model, x, "bug", runner=doubling).nodes == 1
