"""Reads an unscheduled TIR function as a list of definitions, each of one whole buffer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import tvm
from tvm import s_tir, tirx

from veritune._errors import UnsupportedError
from veritune.tvm._tir import find, shape_of, substitute, to_range

Axis = tuple[Any, range]  # a variable, and the values that it takes


class Definition(NamedTuple):
    """`buffer[spatial] = value`. With `init`, it is an update for each point of `reduced`."""

    block: str
    buffer: Any
    spatial: list[Axis]
    reduced: list[Axis]
    value: Any
    init: Any


def definitions_in(statement: Any, loops: dict[Any, range]) -> Iterator[Definition]:
    # Statements that share a loop may depend on each other's earlier trips.
    if isinstance(statement, tirx.SeqStmt) and not loops:
        for each in statement.seq:
            yield from definitions_in(each, {})
    elif isinstance(statement, tirx.For) and statement.step is None:
        trips = to_range(statement.min, statement.extent)
        yield from definitions_in(statement.body, loops | {statement.loop_var: trips})
    elif not isinstance(statement, s_tir.SBlockRealize):
        kind = type(statement).__name__
        raise UnsupportedError(f"it has a {kind} where one block in plain loops is expected")
    elif is_scope(statement) and not loops:
        yield from definitions_in(statement.block.body, {})
    else:
        try:
            yield from definitions_of(statement, loops)
        except UnsupportedError as error:
            raise UnsupportedError(f'in block "{statement.block.name_hint}", {error}') from None


def is_scope(realize: Any) -> bool:
    block = realize.block
    holds_blocks = not isinstance(block.body, tirx.BufferStore)
    return holds_blocks and not block.iter_vars and not block.match_buffers and always_runs(realize)


def always_runs(realize: Any) -> bool:
    return isinstance(realize.predicate, tirx.IntImm) and bool(realize.predicate.value)


def definitions_of(realize: Any, loops: dict[Any, range]) -> Iterator[Definition]:
    block = realize.block
    if block.match_buffers or not always_runs(realize):
        raise UnsupportedError("it has a predicate or a matched buffer")
    spatial, reduced = axes_of(realize, loops)
    inits = {} if block.init is None else {it.buffer: it for it in stores_in(block.init)}
    stores = stores_in(block.body)
    for store in stores:
        others = {it.buffer for it in stores if it is not store}
        if any(load.source in others for load in find(store.value, tvm.ir.TensorLoad)):
            raise UnsupportedError("its results depend on each other, as those of an argmax do")
        init = inits.pop(store.buffer, None)
        if bool(reduced) != (init is not None):
            raise UnsupportedError("it is not a reduction with an initial value")
        order = stored_axes(store, spatial)
        if init is not None and not all(map(is_same_index, init.indices, store.indices)):
            raise UnsupportedError("it initialises other elements than it updates")
        first = None if init is None else init.value
        yield Definition(str(block.name_hint), store.buffer, order, reduced, store.value, first)
    if inits:
        raise UnsupportedError("it initialises a buffer that it does not update")


def is_same_index(first: Any, second: Any) -> bool:
    if isinstance(first, tirx.IntImm) and isinstance(second, tirx.IntImm):
        return bool(first.value == second.value)
    return bool(first.same_as(second))


def axes_of(realize: Any, loops: dict[Any, range]) -> tuple[dict[Any, range], list[Axis]]:
    """The spatial and the reduced variables, each of which must be bound to a loop of its own."""
    spatial, reduced, unbound = {}, [], dict(loops)
    for axis, binding in zip(realize.block.iter_vars, realize.iter_values, strict=True):
        domain = to_range(axis.dom.min, axis.dom.extent)
        if isinstance(binding, tirx.IntImm):
            trips = range(binding.value, binding.value + 1)
        else:
            trips = unbound.pop(binding, range(0))
        if trips != domain or not domain:
            raise UnsupportedError(f"{axis.var.name} does not follow one loop over its domain")
        if axis.iter_type == tirx.IterVar.DataPar:
            spatial[axis.var] = domain
        elif axis.iter_type == tirx.IterVar.CommReduce:
            reduced.append((axis.var, domain))
        else:
            raise UnsupportedError(f"{axis.var.name} is neither spatial nor reduced")
    if any(len(trips) != 1 for trips in unbound.values()):
        raise UnsupportedError("a loop around it is bound to none of its variables")
    return spatial, reduced


def stores_in(body: Any) -> list[Any]:
    """With the block's local names replaced by their values."""
    stores = []
    names: dict[Any, Any] = {}
    for statement in body.seq if isinstance(body, tirx.SeqStmt) else [body]:
        if isinstance(statement, tirx.Bind):
            names[statement.var] = substitute(statement.value, names)
        elif isinstance(statement, tirx.BufferStore):
            stores.append(substitute(statement, names) if names else statement)
        else:
            raise UnsupportedError(f"it has a {type(statement).__name__} in place of a store")
    return stores


def stored_axes(store: Any, spatial: dict[Any, range]) -> list[Axis]:
    """The spatial variables in the buffer's order. The store must write each element once."""
    axes: list[Axis] = []
    unused = dict(spatial)
    for index, extent in zip(store.indices, shape_of(store.buffer), strict=True):
        if extent == 1 and isinstance(index, tirx.IntImm) and index.value == 0:
            axes.append((tirx.Var("unit", "int32"), range(1)))
        elif unused.pop(index, None) == range(extent):
            axes.append((index, range(extent)))
        else:
            raise UnsupportedError(f'it does not write all of "{store.buffer.name}" in order')
    if any(len(domain) != 1 for domain in unused.values()):
        raise UnsupportedError(f'it writes elements of "{store.buffer.name}" more than once')
    return axes
