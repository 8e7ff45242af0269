"""`torch.compile(model, backend="veritune")`, for inference.

Dynamo hands over a graph whose arguments are the inputs, the weights and any symbolic sizes. It is
compiled when it is called, for the weights of that call, and for its sizes unless they are dynamic.
"""

import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from veritune._compile import compile
from veritune._errors import ExportError, InputError, UnsupportedError
from veritune._torch_sizes import DynamicSizes
from veritune._torch_trial import try_eagerly
from veritune._torch_weights import Snapshot

_Function = Callable[[Sequence[Any]], Sequence[Any]]

# The others describe the model or an artifact, which is Dynamo's business here.
_OPTIONS = inspect.signature(compile).parameters.keys() - {"model", "inputs", "shapes"}
_OPTIONS = (_OPTIONS - {"triple", "cpu"}) | {"frozen"}
# Each holds its own packed weights.
_MOST_VARIANTS = 16
_CHANGES_BEFORE_WARNING = 3


def _is_weight(node: Any, example: Any) -> bool:
    """Dynamo marks the buffers of modules, though not in public."""
    marks = node.meta.get("tensor_dict", {})
    return isinstance(example, torch.nn.Parameter) or "_dynamo_static_input_type" in marks


def _is_wrapped_number(node: Any) -> bool:
    """With `dynamic=True`, Dynamo passes a float as a tensor, which the graph then unwraps."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and all(user.target == "item" for user in node.users)


def _to_tensor(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _laid_out(tensor: Any, order: Sequence[int]) -> Any:
    """With its axes in that order in memory, which a later `view` may count on."""
    if list(order) == sorted(order):
        return tensor
    return tensor.permute(*order).contiguous().permute(*map(order.index, range(len(order))))


class _Bound(torch.nn.Module):  # type: ignore[misc]
    """A graph as a function of its inputs alone, which returns just its tensors.

    `inputs` has each input's order of axes, `sizes` the input and the axis behind each size that is
    an argument, and `fixed` the other arguments, all by position.
    """

    def __init__(
        self,
        graph: Any,
        fixed: Mapping[int, Any],
        inputs: Mapping[int, Sequence[int]],
        sizes: Mapping[int, tuple[int, int]],
    ) -> None:
        super().__init__()
        self.graph = graph
        self.inputs = inputs
        self.sizes = sizes
        self.fixed = list(fixed)
        for position, value in fixed.items():
            hold = self.register_buffer if torch.is_tensor(value) else self.__setattr__
            hold(f"argument{position}", value)

    def forward(self, *tensors: Any) -> list[Any]:
        arguments = {position: getattr(self, f"argument{position}") for position in self.fixed}
        arguments |= dict(
            zip(self.inputs, map(_laid_out, tensors, self.inputs.values()), strict=True)
        )
        arguments |= {i: arguments[of].shape[axis] for i, (of, axis) in self.sizes.items()}
        results = self.graph(*(arguments[position] for position in sorted(arguments)))
        return [result for result in results if torch.is_tensor(result)]


def _addresses(weights: Sequence[Any]) -> list[int]:
    return [weight.data_ptr() for weight in weights]


class _Instance:
    """What has been compiled for one module's weights, by the sizes of the other arguments."""

    def __init__(self, weights: Sequence[Any], changes: int) -> None:
        self.snapshot = Snapshot(weights)
        self.addresses = _addresses(weights)
        self.changes = changes
        self.watchers: list[weakref.ref[Any]] = []
        self.variants: dict[tuple[Any, ...], _Function] = {}


class _Graph:
    """Stands for one captured graph, which Dynamo shares between all modules of a class."""

    def __init__(self, graph: Any, examples: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._graph = graph
        self._options = dict(options)
        self._is_frozen = self._options.pop("frozen", False)
        nodes = graph.graph.find_nodes(op="placeholder")
        self._numbers = {i for i, node in enumerate(nodes) if _is_wrapped_number(node)}
        kinds = [
            i not in self._numbers and _is_weight(it, examples[i]) for i, it in enumerate(nodes)
        ]
        self._weights = [i for i, is_weight in enumerate(kinds) if is_weight]
        self._others = [i for i, is_weight in enumerate(kinds) if not is_weight]
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._dynamic = DynamicSizes.of(graph, [i for i in self._others if i not in self._numbers])
        self._is_eager = False
        self._lock = threading.Lock()

    def __call__(self, *given: Any) -> Sequence[Any]:
        # NumPy's scalars have `item` too, and an export takes them for constants.
        arguments = [it.numpy()[()] if i in self._numbers else it for i, it in enumerate(given)]
        with self._lock:
            function = None if self._is_eager else self._function_for(arguments)
            is_dynamic = self._dynamic is not None
        try:
            results: Sequence[Any] = function(arguments) if function else self._graph(*arguments)
        except InputError:
            if not is_dynamic:
                raise
            # The export may hold for fewer sizes than the graph. If not, this raises again.
            with self._lock:
                function = self._function_for(arguments, is_fixed=True)
            results = function(arguments) if function else self._graph(*arguments)
        return results

    def _function_for(self, arguments: Sequence[Any], is_fixed: bool = False) -> _Function | None:
        dynamic = None if is_fixed else self._dynamic
        open_sizes: dict[int, Any] = {**dynamic.shapes, **dynamic.arguments} if dynamic else {}
        others = (open_sizes.get(i, arguments[i]) for i in self._others)
        # As text, 0.0 and -0.0 differ, and a NaN equals itself.
        sizes = tuple(it.shape if torch.is_tensor(it) else repr(it) for it in others)
        try:
            instance = self._instance_for([arguments[i] for i in self._weights])
            function = instance.variants.pop(sizes, None)
            function = function or self._compile(arguments, instance, dynamic)
        except (ExportError, UnsupportedError) as error:
            if dynamic:
                self._dynamic = None
                return self._function_for(arguments)
            if self._options.get("strict"):
                raise
            message = f"Veritune leaves a graph to PyTorch, uncompiled: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._is_eager = True
            self._instances.clear()
            return None
        instance.variants[sizes] = function  # the most recent is the last
        if len(instance.variants) > _MOST_VARIANTS:
            del instance.variants[next(iter(instance.variants))]
        return function

    def _instance_for(self, weights: Sequence[Any]) -> _Instance:
        """Identity only picks the snapshot to compare with. The values decide."""
        key = tuple(map(id, weights))
        known = self._instances.get(key)
        if known and self._is_frozen and known.addresses == _addresses(weights):
            return known
        if known and known.snapshot.matches(weights):
            return known
        instance = self._instances[key] = _Instance(weights, known.changes + 1 if known else 0)
        # Modules may share some weights, and the address of any that goes may be used again.
        # A weak reference to a tensor itself would make `torch.utils.swap_tensors` refuse it.
        instance.watchers = [
            weakref.ref(weight.untyped_storage(), lambda _: self._instances.pop(key, None))
            for weight in weights
        ]
        if instance.changes == _CHANGES_BEFORE_WARNING:
            message = "a model's weights keep changing, and Veritune compiles it anew each time"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return instance

    def _compile(
        self, arguments: Sequence[Any], instance: _Instance, dynamic: DynamicSizes | None
    ) -> _Function:
        results = try_eagerly(self._graph, arguments)
        # Dynamo's guards fix each result's rank, and `sizes` the numbers among them.
        orders = {i: it.dim_order() for i, it in enumerate(results) if torch.is_tensor(it)}
        numbers = [None if i in orders else it for i, it in enumerate(results)]
        if not orders:
            return lambda _: numbers
        inputs = {
            i: arguments[i].dim_order() for i in self._others if torch.is_tensor(arguments[i])
        }
        sizes = dynamic.arguments if dynamic else {}
        fixed = {i: arguments[i] for i in self._others if i not in inputs and i not in sizes}
        fixed |= dict(zip(self._weights, instance.snapshot.copies, strict=True))
        examples = tuple(arguments[i].detach() for i in inputs)
        shapes = dynamic and {f"tensors_{n}": dynamic.shapes[i] for n, i in enumerate(inputs)}
        bound = _Bound(self._graph, fixed, inputs, sizes)
        module = compile(bound, inputs=examples, shapes=shapes or None, **self._options)
        names = list(module.inputs)

        def run(arguments: Sequence[Any]) -> Sequence[Any]:
            feeds = {name: arguments[i] for name, i in zip(names, inputs, strict=True)}
            results = list(numbers)
            for (i, order), array in zip(orders.items(), module.run(feeds).values(), strict=True):
                results[i] = _laid_out(_to_tensor(array), order)
            return results

        return run


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    """The back end that `torch.compile` knows as "veritune".

    `options` are arguments of `veritune.compile`, such as `target` and `threads`. A graph that
    trains, or that cannot be compiled, runs in PyTorch with a warning; with `strict` it raises.
    Each call compares the weights with those compiled, unless `frozen` promises that they stay.
    """
    if mode not in (None, "default"):
        raise InputError(f"Veritune has no mode {mode!r}; it takes `options`")
    if unknown := sorted((options or {}).keys() - _OPTIONS):
        raise InputError(f"unknown options {unknown}; Veritune takes {sorted(_OPTIONS)}")
    return _Graph(graph, example_inputs, options or {}).__call__
