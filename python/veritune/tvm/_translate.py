"""Translates a workload into a graph, so that its reference owes nothing to TVM's compiler."""

from typing import Any, NamedTuple

import tvm
from tvm import tirx

from veritune._errors import UnsupportedError
from veritune.tvm._blocks import Definition, definitions_in, is_same_index
from veritune.tvm._expressions import Expressions
from veritune.tvm._graph import NARROW, Access, Graph, Shape, Value, identity
from veritune.tvm._tir import dtype_of, entry_of, operator_of, shape_of

COMBINERS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Or": "max", "And": "min"}


class Parameter(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    is_output: bool


class Translation(NamedTuple):
    """The graph's inputs and outputs are in the order of the parameters."""

    graph: bytes
    parameters: list[Parameter]


def translate(workload: Any) -> Translation:
    """Takes an unscheduled function, or its module. UnsupportedError says why it cannot."""
    function = entry_of(workload)
    definitions = list(definitions_in(function.body, {}))
    parameters = parameters_of(function, {it.buffer for it in definitions})
    graph, buffers = Graph(), {}
    for buffer, (name, dtype, shape, is_output) in parameters.items():
        if not is_output:
            buffers[buffer] = graph.input(name, dtype, shape)
    for definition in definitions:
        try:
            buffers[definition.buffer] = define(graph, definition, buffers)
        except UnsupportedError as error:
            raise UnsupportedError(f'in block "{definition.block}", {error}') from None
    for buffer, parameter in parameters.items():
        if parameter.is_output:
            graph.output(parameter.name, buffers[buffer])
    return Translation(graph.text(), list(parameters.values()))


def parameters_of(function: Any, written: set[Any]) -> dict[Any, Parameter]:
    parameters: dict[Any, Parameter] = {}
    for buffer in function.params:
        if not isinstance(buffer.ty, tirx.BufferType) or buffer.ty.strides:
            raise UnsupportedError(f'its parameter "{buffer.name}" is not a dense tensor')
        name = str(buffer.name)
        while not name or any(name == it.name for it in parameters.values()):
            name += "_"
        parameters[buffer] = Parameter(name, dtype_of(buffer), shape_of(buffer), buffer in written)
    if not written & parameters.keys():
        raise UnsupportedError("it writes none of its parameters")
    return parameters


def define(graph: Graph, definition: Definition, buffers: dict[Any, Value]) -> Value:
    if definition.buffer in buffers:
        raise UnsupportedError(f'it overwrites "{definition.buffer.name}"')
    spatial = Expressions(graph, definition.spatial, buffers)
    if definition.init is None:
        value = spatial.value(definition.value)
    else:
        combiner, term = split_update(definition)
        value = reduce(graph, definition, buffers, combiner, term)
        starts_at_zero = isinstance(definition.init, tirx.IntImm | tirx.FloatImm) and (
            definition.init.value == 0
        )
        if not (combiner == "add" and starts_at_zero):
            value = graph.apply(combiner, spatial.value(definition.init), value)
    shape = shape_of(definition.buffer)
    if value.shape == shape:
        return value
    return graph.view(Access(value, identity(value.shape)), shape)


def split_update(definition: Definition) -> tuple[str, Any]:
    """The combiner and the term of `buffer[...] = combiner(buffer[...], term)`."""
    name, operands = operator_of(definition.value)
    if name in COMBINERS:
        for total, term in (operands, reversed(operands)):
            if is_own_element(total, definition):
                return COMBINERS[name], term
    raise UnsupportedError("it is not a sum, a product, a maximum or a minimum")


def is_own_element(load: Any, definition: Definition) -> bool:
    if not isinstance(load, tvm.ir.TensorLoad) or not load.source.same_as(definition.buffer):
        return False
    return all(
        len(domain) == 1 or is_same_index(index, variable)
        for index, (variable, domain) in zip(load.indices, definition.spatial, strict=True)
    )


def reduce(
    graph: Graph, definition: Definition, buffers: dict[Any, Value], combiner: str, term: Any
) -> Value:
    if combiner in ("add", "mul") and (dtype := dtype_of(definition.buffer)) in NARROW:
        raise UnsupportedError(f"it sums in {dtype}, so its result depends on the terms' order")
    spatial, reduced = definition.spatial, definition.reduced
    expressions = Expressions(graph, spatial + reduced, buffers)
    names = [f"i{n}" for n in range(len(spatial))] + [f"r{n}" for n in range(len(reduced))]
    is_contraction = combiner == "add" and isinstance(term, tirx.Mul)
    factors = [term.a, term.b] if is_contraction else [term]
    accesses = [expressions.access(factor, names) for factor in factors]
    accesses = [Access(graph.widen(value), indices) for value, indices in accesses]
    operation = (
        f"{'contract' if is_contraction else f'reduce {combiner}'} {', '.join(map(str, accesses))}"
        f" over {[len(domain) for _, domain in reduced]}"
    )
    total = graph.add(accesses[0].value.dtype, shape_of(definition.buffer), operation)
    return graph.cast(total, dtype_of(definition.buffer))
