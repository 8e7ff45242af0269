"""Packs the weights that RewriteLayout lets a candidate take in a layout of its own."""

from typing import Any, NamedTuple

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import s_tir, tirx

from veritune._errors import UnsupportedError
from veritune.tvm._expressions import Expressions
from veritune.tvm._graph import Graph, Shape
from veritune.tvm._tir import entry_of, find, shape_of, to_range

Indices = tuple[NDArray[Any], ...]


class Packing(NamedTuple):
    """`packed[target] = weights[source]`, which the builder removes from the candidate."""

    shape: Shape
    target: Indices
    source: Indices

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        packed = np.zeros(self.shape, weights.dtype)
        packed[self.target] = weights[self.source]
        return packed


def packings_of(scheduled: Any) -> dict[int, Packing]:
    """By the position of the parameter."""
    function = entry_of(scheduled)
    positions = {buffer: position for position, buffer in enumerate(function.params)}
    packings = {}
    for block in find(function.body, s_tir.SBlock):
        if "meta_schedule.layout_rewrite_preproc" not in block.annotations:
            continue
        store = block.body
        copies = isinstance(store, tirx.BufferStore) and isinstance(store.value, tvm.ir.TensorLoad)
        if not copies or store.value.source not in positions:
            raise UnsupportedError(f'block "{block.name_hint}" packs weights in an unknown way')
        axes = [(axis.var, to_range(axis.dom.min, axis.dom.extent)) for axis in block.iter_vars]
        table = Expressions(Graph(), axes, {}).table
        target, source = (tuple(map(table, it.indices)) for it in (store, store.value))
        packings[positions[store.value.source]] = Packing(shape_of(store.buffer), target, source)
    return packings
