"""Layers that build an ONNX graph and, in NumPy's float64, a bound for each of its elements.

The bounds are those of docs/semantics.md. An infinite one means that float32 may overflow there.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models import ints, model, node

ROUNDOFF = 2.0**-24
SUM = 97 * ROUNDOFF
PRODUCT = 321 * ROUNDOFF
LARGEST = float(np.finfo(np.float32).max)
TINY = float(np.finfo(np.float32).tiny)


class Bounded:
    def __init__(self, x):
        self.x = x
        self.value = x.astype(np.float64)
        self.error = np.zeros(x.shape)
        self.nodes = []
        self.weights = {}

    @property
    def shape(self):
        return self.value.shape

    def model(self):
        nodes = [*self.nodes, node("Identity", self._last())]
        return model(nodes, {"x": self.x.shape}, self.weights)

    def violations(self, actual):
        assert actual.shape == self.shape
        is_same = (actual == self.value) | (np.isnan(actual) & np.isnan(self.value))
        is_near = np.abs(actual - self.value) <= self.error
        return np.argwhere(~(is_same | is_near | np.isinf(self.error)))

    def convolve(self, weights, pads):
        def apply(x, w):
            padded = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
            windows = sliding_window_view(padded, w.shape[2:], (2, 3))
            return np.einsum("nchwij,kcij->nkhw", windows, w.astype(np.float64), optimize=True)

        self._add("Conv", weights, pads=pads)
        self._linear(lambda x: apply(x, weights), lambda x: apply(x, np.abs(weights)), PRODUCT)

    def multiply_by_matrix(self, weights):
        self._add("MatMul", weights)
        wide = weights.astype(np.float64)
        self._linear(lambda x: x @ wide, lambda x: x @ np.abs(wide), PRODUCT)

    def sum(self, axes):
        self._add("ReduceSum", ints(*axes))
        self._linear(*2 * [lambda x: x.sum(tuple(axes), keepdims=True)], SUM)

    def cumulate(self, axis):
        self._add("CumSum", np.int64(axis))
        self._linear(*2 * [lambda x: x.cumsum(axis)], SUM)

    def scale(self, factors):
        self._add("Mul", factors)
        self._linear(lambda x: x * factors, lambda x: x * np.abs(factors), 2 * ROUNDOFF)

    def relu(self):
        self._add("Relu")
        self.value = np.maximum(self.value, 0)

    def _last(self):
        return f"t{len(self.nodes)}" if self.nodes else "x"

    def _add(self, kind, *constants, **attributes):
        names = [self._last()]
        for constant in constants:
            names.append(f"w{len(self.weights)}")
            self.weights[names[-1]] = constant
        self.nodes.append(node(kind, ",".join(names), f"t{len(self.nodes) + 1}", **attributes))

    def _linear(self, apply, apply_to_sizes, growth):
        """An element that is open counts as huge, so that what it reaches is open too."""
        known = np.where(np.isinf(self.error), 1e200, self.error)
        sizes = np.where(np.isfinite(self.value), np.abs(self.value), 0) + known
        mass = apply_to_sizes(sizes)
        underflow = np.where(mass > 0, TINY, 0)
        error = apply_to_sizes(known) + growth * mass + underflow
        # A weight of zero turns an overflow into NaN, which the mass does not show.
        is_open = np.isnan(apply(np.where(np.isinf(self.error), np.nan, 0)))
        is_open |= mass * (1 + growth) > LARGEST
        self.value = apply(self.value)
        self.error = np.where(is_open, np.inf, error)
