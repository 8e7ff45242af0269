"""Makes one graph of a model's traces, which picks one by the sizes and refuses all others."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import count
from typing import Any

from veritune._errors import InputError
from veritune._frameworks.examples import Sizes, distinct
from veritune._frameworks.export import Export, Trace, rename, tensor_names
from veritune._frameworks.guards import Guard, GuardNodes, all_of, any_of, holds, text_of

Refusals = dict[Guard, str]  # what to say if each fails


def trace_for(traces: Sequence[Trace], sizes: Sizes) -> Trace | None:
    """The one that the graph takes: the last that holds."""
    return next((it for it in reversed(traces) if holds(all_of(it.guards), sizes)), None)


def refusals_of(export: Export) -> Refusals:
    """Where no trace holds, a message names the guard of the first that fails."""
    if not export.traces:
        return {}
    first, *others = export.traces
    return {
        any_of([guard, *(all_of(other.guards) for other in others)]): (
            f"{export.framework}'s trace of the model holds only if {text_of(guard)}. Convert it "
            "for these sizes; a torch.nn.Module is traced for all that shapes= lists"
        )
        for guard in first.guards
    }


def _unused_prefix(graph: Any, word: str) -> str:
    names = tensor_names(graph)
    prefixes = (f"{word}{number}_" for number in count())
    return next(it for it in prefixes if not any(name.startswith(it) for name in names))


def add_refusals(graph: Any, refusals: Refusals) -> None:
    """They come first, since other nodes may fail less clearly."""
    tests = GuardNodes(_unused_prefix(graph, "guard"))
    for guard, message in refusals.items():
        tests.require(guard, message)
    for position, node in enumerate(tests.nodes):
        graph.node.insert(position, node)


def _content(tensor: Any) -> tuple[Any, ...]:
    from onnx.numpy_helper import to_array

    return tensor.data_type, tuple(tensor.dims), sha256(to_array(tensor).tobytes()).digest()


def _as_branch(graph: Any, name: str) -> Any:
    """Its nodes, as a subgraph that finds the inputs and the weights outside."""
    from onnx import helper

    results = distinct([f"{name}result"] * len(graph.output), tensor_names(graph))
    pairs = list(zip(graph.output, results, strict=True))
    copies = [helper.make_node("Identity", [output.name], [it]) for output, it in pairs]
    outputs = [helper.make_value_info(it, output.type) for output, it in pairs]
    return helper.make_graph([*graph.node, *copies], name, [], outputs)


def _widen(declared: Any, other: Any) -> None:
    """Make an output's type fit another trace's too. A named dimension may be fixed there."""
    if len(declared.shape.dim) != len(other.shape.dim):
        declared.ClearField("shape")
        return
    for own, theirs in zip(declared.shape.dim, other.shape.dim, strict=True):
        if own.HasField("dim_value") and own != theirs:
            own.Clear()


def add_branch(graph: Any, other: Any, trace: Trace) -> None:
    """Make `graph` compute as `other` does where that trace holds. Equal weights are shared."""
    from onnx import helper

    pairs = [
        (own.type.tensor_type, theirs.type.tensor_type)
        for own, theirs in zip(graph.output, other.output, strict=True)
    ]
    if any(own.elem_type != theirs.elem_type for own, theirs in pairs):
        raise InputError(f"for {trace.sizes}, the model's outputs have other dtypes")
    prefix = _unused_prefix(graph, "trace")
    tests = GuardNodes(f"{prefix}guard_")
    condition = tests.condition(all_of(trace.guards))

    inner = tensor_names(other) - {value.name for value in other.input}
    rename(other, {name: f"{prefix}then_{name}" for name in inner})
    known = {_content(weight): weight.name for weight in graph.initializer}
    shared = {it.name: known[key] for it in other.initializer if (key := _content(it)) in known}
    graph.initializer.extend(it for it in other.initializer if it.name not in shared)
    rename(other, shared)

    outputs = [value.name for value in graph.output]
    rename(graph, {name: f"{prefix}else_{name}" for name in outputs})
    branches = {
        "then_branch": _as_branch(other, f"{prefix}then"),
        "else_branch": _as_branch(graph, f"{prefix}else"),
    }
    del graph.node[:]
    graph.node.extend([*tests.nodes, helper.make_node("If", [condition], outputs, **branches)])
    for value, name, (own, theirs) in zip(graph.output, outputs, pairs, strict=True):
        value.name = name
        _widen(own, theirs)
