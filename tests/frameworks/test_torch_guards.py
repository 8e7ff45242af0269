"""A trace is used only for the sizes that it holds for."""

import onnxruntime
import pytest
import torch
from torch import nn
from torch.export import Dim

import veritune


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Binary(Function):
    def forward(self, x, y):
        return self.function(x, y)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def feeds(*shapes):
    return {name: torch.randn(shape) for name, shape in zip("xy", shapes, strict=False)}


def assert_same(module, model, *shapes):
    inputs = feeds(*shapes)
    (actual,) = module.run(inputs).values()
    torch.testing.assert_close(torch.from_numpy(actual), model(**inputs).detach())


def assert_refused(module, *shapes, cause=""):
    with pytest.raises(veritune.InputError, match=f"holds only if .*{cause}"):
        module.run(feeds(*shapes))


def reloaded(program):
    torch.export.save(program, "program.pt2")
    return torch.export.load("program.pt2")


@pytest.mark.parametrize(
    ("condition", "same", "other"),
    [
        (lambda b, n: b <= 4, (4, 9), (5, 6)),
        (lambda b, n: n > 3, (7, 4), (2, 3)),
        (lambda b, n: n % 2 == 0, (3, 10), (2, 7)),
        (lambda b, n: n == 11, (2, 12), (2, 11)),
        (lambda b, n: b < n, (8, 9), (9, 9)),
        (lambda b, n: b * n > 100, (10, 10), (17, 6)),
        (lambda b, n: n**0.5 > 3.1, (2, 9), (2, 10)),
        (lambda b, n: b * n == 0, (5, 5), (0, 6)),
    ],
    ids=["at most", "above", "even", "unequal", "relation", "product", "root", "empty"],
)
def test_the_branch_that_was_not_traced_is_refused(condition, same, other):
    model = Function(lambda x: x + 1 if condition(*x.shape) else x - 1)
    module = veritune.compile(model, inputs=torch.randn(2, 6), shapes={"x": ("b", "n")})
    assert_refused(module, other, cause=r"x\.shape")
    assert_same(module, model, same)


def test_listed_shapes_are_traced_too_and_saved():
    linear = nn.Linear(8, 8)
    model = Function(lambda x: linear(x) + 1 if x.shape[0] <= 4 else linear(x)[:, :3].sum(0))
    model.linear = linear
    module = veritune.compile(model, shapes=[{"x": (2, 8)}, {"x": (6, 8)}])
    for rows in (1, 4, 5, 9):
        assert_same(module, model, (rows, 8))
    module.save("model.vtm")
    for rows in (2, 6):
        assert_same(veritune.load("model.vtm"), model, (rows, 8))


def test_a_refused_shape_is_not_saved():
    model = Function(lambda x: x + 1 if x.shape[0] <= 4 else x - 1)
    module = veritune.compile(model, inputs=torch.randn(2), shapes={"x": (None,)})
    assert_refused(module, (5,), cause=r"x\.shape\[0\] <= 4")
    module.save("model.vtm")
    with pytest.raises(veritune.InputError, match=r"\[5\]"):
        veritune.load("model.vtm").run(feeds((5,)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[1] > 1 else x * 3,
        lambda x: x * 2 if x.shape[0] == 1 and x.shape[1] == 1 else x * 3,
        lambda x: x * (1 + x.squeeze().dim()),
    ],
    ids=["one size", "both", "squeeze"],
)
def test_sizes_of_one_get_their_own_traces(function):
    model = Function(function)
    module = veritune.compile(model, inputs=torch.randn(2, 5), shapes={"x": ("b", "n")})
    for shape in [(1, 1), (1, 4), (3, 1), (3, 4)]:
        assert_same(module, model, shape)


def test_a_branch_behind_a_size_of_one_is_guarded_too():
    model = Function(lambda x: x * 2 if x.shape[0] == 1 and x.shape[1] > 8 else x * 3)
    module = veritune.compile(model, inputs=torch.randn(1, 5), shapes={"x": ("b", "n")})
    assert_same(module, model, (1, 8))
    assert_same(module, model, (2, 9))
    assert_refused(module, (1, 9))


def test_an_empty_size_may_be_listed():
    model = Function(lambda x: x.sum(0) if x.shape[0] > 0 else x.new_ones(3))
    module = veritune.compile(model, shapes=[{"x": (2, 3)}, {"x": (0, 3)}])
    for rows in (0, 1, 4):
        assert_same(module, model, (rows, 3))


def test_a_branch_that_is_in_the_graph_needs_no_guard():
    model = Function(lambda x: torch.cond(x.shape[0] > 4, torch.sin, torch.cos, (x,)))
    module = veritune.compile(model, inputs=torch.randn(2), shapes={"x": ("n",)})
    for size in (1, 3, 6):
        assert_same(module, model, size)


def test_sizes_that_were_equal_must_stay_so():
    model = Binary(lambda x, y: x * 2 if x.shape[0] == y.shape[0] else x * y.sum())
    module = veritune.compile(model, inputs=feeds(3, 3), shapes={"x": (None,), "y": (None,)})
    assert_same(module, model, 5, 5)
    assert_refused(module, 5, 4, cause=r"y\.shape\[0\] == x\.shape\[0\]")


@pytest.mark.parametrize(
    ("other", "cause"),
    [(lambda x: {"b": x * 2}, "returns"), (lambda x: {"a": x.double()}, "other dtypes")],
)
def test_branches_must_give_the_same_outputs(other, cause):
    model = Function(lambda x: {"a": x * 2} if x.shape[0] > 1 else other(x))
    assert_refused(veritune.compile(model, inputs=torch.randn(3), shapes={"x": ("n",)}), 1)
    with pytest.raises(veritune.InputError, match=cause):
        veritune.compile(model, shapes=[{"x": (3,)}, {"x": (1,)}])


@pytest.mark.parametrize("stored", [lambda it: it, reloaded], ids=["in memory", "from a file"])
class TestExportedProgram:
    def test_ranges(self, stored):
        model = Function(lambda x: x * 2 if 3 <= x.shape[0] <= 8 else x * 3)
        shapes = ({0: Dim("b", min=3, max=8)},)
        program = stored(torch.export.export(model, (torch.randn(4),), dynamic_shapes=shapes))
        module = veritune.compile(program)
        assert_same(module, model, 3)
        assert_same(module, model, 8)
        assert_refused(module, 2, cause=">= 3")
        assert_refused(module, 9, cause="<= 8")
        with pytest.raises(veritune.InputError):
            veritune.compile(program, shapes={"x": (9,)})

    def test_a_range_may_leave_out_one(self, stored):
        model = Function(lambda x: x * 2 if x.shape[0] > 1 else x * 3)
        shapes = ({0: Dim.AUTO, 1: Dim("n")},)
        program = stored(torch.export.export(model, (torch.randn(4, 4),), dynamic_shapes=shapes))
        module = veritune.compile(program)
        assert_same(module, model, (2, 1))
        assert_refused(module, (1, 4), cause=">= 2")
        with pytest.raises(veritune.InputError, match=">= 2"):
            veritune.reference(program, torch.randn(1, 4))

    def test_shared_dimensions(self, stored):
        model, n = Binary(lambda x, y: x * y.sum() / y.shape[0]), Dim("n")
        example, shapes = tuple(feeds(3, 3).values()), ({0: n}, {0: n})
        program = stored(torch.export.export(model, example, dynamic_shapes=shapes))
        module = veritune.compile(program)
        assert_same(module, model, 4, 4)
        assert_refused(module, 4, 5)

    @pytest.mark.parametrize(
        "options", [{}, {"strict": True}, {"prefer_deferred_runtime_asserts_over_guards": True}]
    )
    def test_guards_that_are_no_ranges(self, stored, options):
        model = Binary(lambda x, y: x * 2 if x.shape[0] % 2 == 0 and x.numel() < y.numel() else -x)
        shapes, example = ({0: Dim.AUTO},) * 2, tuple(feeds(4, 7).values())
        program = torch.export.export(model, example, dynamic_shapes=shapes, **options)
        module = veritune.compile(stored(program))
        assert_same(module, model, 6, 7)
        assert_refused(module, 5, 7)
        assert_refused(module, 8, 7)


def test_derived_dimensions():
    model, half = Binary(lambda x, y: x[::2] * y.sum()), Dim("half", max=9)
    example, shapes = tuple(feeds(4, 7).values()), ({0: 2 * half}, {0: 3 * half + 1})
    module = veritune.compile(torch.export.export(model, example, dynamic_shapes=shapes))
    assert_same(module, model, 6, 10)
    for sizes in [(7, 10), (6, 7), (20, 31)]:
        assert_refused(module, *sizes)


def test_a_stored_programs_guards_find_nested_and_starred_inputs():
    class Starred(nn.Module):
        def forward(self, *rest):
            first, second = rest[0], rest[1]["y"]
            return first * 2 if first.shape[0] % 2 == 0 and second.shape[0] != 5 else -first

    x, y, shapes = torch.randn(4), torch.randn(7), torch.export.ShapesCollection()
    shapes[x] = shapes[y] = {0: Dim.AUTO}
    program = torch.export.export(Starred(), (x, {"y": y}), dynamic_shapes=shapes)
    module = veritune.compile(reloaded(program))
    for sizes in [(3, 7), (4, 5)]:
        with pytest.raises(veritune.InputError, match="holds only if"):
            module.run(dict(zip(module.inputs, map(torch.randn, sizes), strict=True)))


def test_another_runtime_takes_the_guarded_graph():
    model, x = Function(lambda x: x * 2), torch.randn(4)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: Dim("b", max=8)},))

    def runner(path, inputs):
        (output,) = onnxruntime.InferenceSession(path).run(None, inputs)
        return {"output": output * 2}

    assert veritune.reduce(program, x, "bug", runner=runner).nodes == 1
