"""What each framework's route to ONNX hands back, and the steps that the routes share."""

import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from veritune._arguments import Shape
from veritune._errors import Error, ExportError, InputError, UnsupportedError
from veritune._frameworks.examples import Arrays, Sizes, distinct
from veritune._frameworks.guards import Guard


class Trace(NamedTuple):
    """One path through a model, as an exporter saw it."""

    sizes: Sizes  # at which it was taken
    guards: Sequence[Guard]


@dataclass(frozen=True)
class Export:
    """A model as ONNX, with what is needed to compare it with the original."""

    proto: Any
    framework: str
    exporter: str  # with its version
    inputs: Mapping[str, Any] | None  # the caller's, by the graph's names
    run: Callable[[Arrays], Sequence[Any]]  # the original, with TF32 off; outputs in order
    examples: Mapping[str, Any] | None = None  # those that the model carries, failing the caller's
    traces: Sequence[Trace] = ()  # if there are any, `proto` holds only where one of them does
    # As `run` on its second argument, but in the state that a run on the first has left.
    run_after: Callable[[Arrays, Arrays], Sequence[Any]] | None = None


def require(extra: str, *packages: str) -> list[Any]:
    """Import what an extra installs."""
    try:
        return [importlib.import_module(package) for package in packages]
    except ImportError as error:
        raise UnsupportedError(
            f"this model needs {' and '.join(packages)} ({error}): pip install 'veritune[{extra}]'"
        ) from error


def gist(error: BaseException) -> str:
    """The start of the error that began a chain. Frameworks wrap theirs in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


@contextmanager
def blaming(exporter: str) -> Iterator[None]:
    """Report any failure as the exporter's."""
    try:
        yield
    except (Error, MemoryError, Warning):
        raise
    except Exception as error:
        raise ExportError(f"{exporter} cannot convert the model. {gist(error)}") from error


@contextmanager
def trying_inputs(framework: str, is_given: bool) -> Iterator[None]:
    """Report a failure of the original model as the inputs'."""
    try:
        yield
    except (Error, MemoryError, Warning):
        raise
    except Exception as error:
        inputs = "these inputs" if is_given else "generated inputs, so pass examples as inputs="
        raise InputError(f"{framework} cannot run the model on {inputs}. {gist(error)}") from error


def require_fit(shapes: Mapping[str, Shape], declared: Mapping[str, Shape]) -> None:
    for name, shape in shapes.items():
        if name not in declared:
            raise InputError(f"unknown input {name!r}; the model takes {list(declared)}")
        own = declared[name]
        if len(own) != len(shape) or any(
            isinstance(a, int) and a != b for a, b in zip(own, shape, strict=True)
        ):
            raise InputError(f"input {name!r} has the shape {tuple(shape)}, but must have {own}")


def warn_of_state(what: str) -> None:
    warnings.warn(
        f"the model changes {what} when it runs, but the converted model starts from the "
        "present state; make that an input and an output",
        RuntimeWarning,
        stacklevel=2,
    )


def _graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs_in(attribute.g)


def _nodes_and_values(graph: Any) -> tuple[list[Any], list[Any]]:
    graphs = list(_graphs_in(graph))
    nodes = [node for each in graphs for node in each.node]
    values = [
        value
        for each in graphs
        for value in (*each.input, *each.output, *each.initializer, *each.value_info)
    ]
    return nodes, values


def tensor_names(graph: Any) -> set[str]:
    nodes, values = _nodes_and_values(graph)
    return {value.name for value in values} | {it for node in nodes for it in node.output if it}


def rename(graph: Any, names: Mapping[str, str]) -> None:
    """Rename tensors, and move aside any others that have the new names."""
    nodes, values = _nodes_and_values(graph)
    present = tensor_names(graph)
    in_the_way = sorted(present.intersection(names.values()).difference(names))
    aside = distinct(in_the_way, present.union(names.values()))
    changes = dict(zip(in_the_way, aside, strict=True)) | dict(names)
    for value in values:
        value.name = changes.get(value.name, value.name)
    for node in nodes:
        node.input[:] = [changes.get(name, name) for name in node.input]
        node.output[:] = [changes.get(name, name) for name in node.output]


def _declare(graph: Any, shapes: Mapping[str, Shape], exporter: str) -> None:
    """Give open dimensions the caller's names, or none, in place of "s77" and "unk__612"."""
    symbols = {}
    for value in graph.input:
        dimensions = value.type.tensor_type.shape.dim
        if len(dimensions) != len(shapes[value.name]):
            raise ExportError(f"{exporter} changed the rank of {value.name!r}")
        for axis, (own, extent) in enumerate(zip(dimensions, shapes[value.name], strict=True)):
            if isinstance(extent, int):
                own.dim_value = extent
                continue
            if own.HasField("dim_value"):
                raise ExportError(
                    f"{exporter} cannot leave dimension {axis} of {value.name!r} open: "
                    f"it found that the model needs {own.dim_value}"
                )
            if extent and own.dim_param:
                symbols[own.dim_param] = extent
            own.Clear()
            if extent:
                own.dim_param = extent
    for value in graph.output:
        for own in value.type.tensor_type.shape.dim:
            if own.dim_param in symbols:
                own.dim_param = symbols[own.dim_param]
            elif own.HasField("dim_param"):
                own.Clear()
    del graph.value_info[:]


def name_ports(
    proto: Any, inputs: Mapping[str, Shape], outputs: Sequence[str], exporter: str
) -> None:
    """Give a graph's inputs and outputs, in order, the names that the model's author chose."""
    import onnx

    graph = proto.graph
    if (len(graph.input), len(graph.output)) != (len(inputs), len(outputs)):
        raise ExportError(
            f"{exporter} made a graph of {len(graph.input)} inputs and {len(graph.output)} "
            f"outputs from a model of {len(inputs)} and {len(outputs)}"
        )
    # tf2onnx leaves what it cannot convert in the graph.
    nodes = [node for each in _graphs_in(graph) for node in each.node if not node.domain]
    if unknown := sorted({node.op_type for node in nodes if not onnx.defs.has(node.op_type)}):
        raise ExportError(f"{exporter} has no conversion for {', '.join(unknown)}")
    names = dict(zip([value.name for value in graph.input], inputs, strict=True))
    wanted = distinct(outputs, inputs)
    for value, name in zip(graph.output, wanted, strict=True):
        if value.name in names:  # an input, or returned twice, so it needs a second name
            (alias,) = distinct([f"{value.name} as {name}"], names)
            graph.node.append(onnx.helper.make_node("Identity", [value.name], [alias]))
            value.name = alias
        names[value.name] = name
    rename(graph, names)
    _declare(graph, inputs, exporter)
