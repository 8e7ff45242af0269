"""Compares an exported graph with the framework's own output, since exporters have bugs too."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veritune import _core
from veritune._arguments import to_options
from veritune._errors import ExportError, InputError, UnsupportedError
from veritune._frameworks.examples import (
    Arrays,
    Sizes,
    Variants,
    above_one,
    at_one,
    choices_of,
    guessed,
    open_dimensions,
    resized,
    sizes_for,
    to_array,
)
from veritune._frameworks.export import Export, require_fit, trying_inputs
from veritune._frameworks.guards import all_of, any_of, holds, size_of
from veritune._frameworks.traces import Refusals, refusals_of, trace_for
from veritune._ports import bits_of, to_bits, to_ports, types_of
from veritune._suspects import to_running

# The rest are the exporter's. With TF32 off, that includes an error that only looks like TF32's.
_EXCUSES = ("unstable", "undefined-behavior")
_NOBODYS_FAULT = ("correct", *_EXCUSES)
_FLOAT32_OVER_FLOAT64 = 2.0**29  # the ratio of their ULPs
# Tried in turn for an open length or image size, if the caller gave none.
_EXTENTS = (32, 256)
# Tried in turn for floats, to get away from a near-tie or from what ONNX leaves open.
_RANGES = ((-1, 1), (0.1, 1), (0.01, 0.1))


class Findings(NamedTuple):
    """Where the exported graph is not the model, through no fault of the exporter's."""

    refusals: Refusals  # of the sizes at which they differ
    has_state: bool  # whether a run changes what the next one gives


class _Judged(NamedTuple):
    allowed: list[float]  # how far each output was allowed to be
    excuse: str | None  # why a larger difference was let pass


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _shapes_of(arrays: Arrays) -> Sizes:
    return {name: array.shape for name, array in arrays.items()}


def _is_float(array: NDArray[Any]) -> bool:
    return array.dtype.kind not in "biu"


def _varied(array: NDArray[Any], rng: np.random.Generator, is_signed: bool) -> NDArray[Any]:
    """The array, unless it is constant: zeros hide wrong weights, and tie every comparison."""
    if array.size == 0 or (array != array.flat[0]).any():
        return array
    if _is_float(array):
        if array.size == 1 and array.flat[0] != 0:
            return array
        return rng.uniform(-1 if is_signed else 0.1, 1, array.shape).astype(array.dtype)
    if array.dtype == np.uint8 and array.ndim > 2:
        return rng.integers(0, 256, array.shape, np.uint8)
    # Valid as tokens, as segments, and as a mask that pads the end.
    result = array.copy()
    if array.ndim > 0:
        result[..., (array.shape[-1] + 1) // 2 :] = array.flat[0] == 0
    return result


def _disturbed(array: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Other values within about the same range."""
    shuffled = rng.permutation(array.ravel()).reshape(array.shape)
    if _is_float(array):
        return np.asarray(shuffled * rng.uniform(0.25, 1, array.shape)).astype(array.dtype)
    return np.asarray(array == 0, array.dtype) if np.array_equal(shuffled, array) else shuffled


def _is_excused(reading: Mapping[str, Any], output: NDArray[Any]) -> bool:
    """ONNX keeps an epsilon or a slope as float32, so a float64 model gets float32's noise."""
    if reading["verdict"] in _NOBODYS_FAULT:
        return True
    if output.dtype != np.float64 or None in (reading["error"], reading["allowed"]):
        return False
    return bool(reading["error"] <= reading["allowed"] * _FLOAT32_OVER_FLOAT64)


class _Comparison:
    def __init__(self, export: Export, graph: _core.Model) -> None:
        self.export = export
        self.graph = graph
        self.types = types_of(to_ports(graph.inputs))
        self.declared = {name: it.shape or () for name, it in self.types.items()}
        self.refusals = refusals_of(export)
        self.rng = np.random.default_rng(0)
        self.given: Arrays = {}
        examples = export.examples if export.inputs is None else export.inputs
        if examples is not None:
            given = {name: to_array(tensor) for name, tensor in examples.items()}
            require_fit(_shapes_of(given), self.declared)
            if missing := [name for name in self.types if name not in given]:
                raise InputError(f"the inputs lack {missing}")
            self.given = {name: given[name].astype(it.dtype) for name, it in self.types.items()}

    def shapes_for(self, variant: Mapping[str, Any], extent: int) -> Sizes:
        """The variant's extents, else the example's, else a batch of one with `extent`."""
        guess = {name: guessed(shape, extent) for name, shape in self.declared.items()}
        return sizes_for(variant, _shapes_of(self.given) or guess)

    def in_other_batch(self, inputs: Arrays) -> Sizes:
        shapes = _shapes_of(inputs)
        for name, declared in self.types.items():
            if declared.shape and not isinstance(declared.shape[0], int):
                shapes[name] = (2 if shapes[name][0] == 1 else 1, *shapes[name][1:])
        return shapes

    def run(self, inputs: Arrays) -> list[NDArray[Any]]:
        """The framework's outputs. InputError if it refuses the inputs, or the graph would."""
        with trying_inputs(self.export.framework, bool(self.given)):
            outputs = [to_array(output) for output in self.export.run(inputs)]
        for guard, message in self.refusals.items():
            if not holds(guard, _shapes_of(inputs)):
                raise InputError(f"the inputs have the shapes {_shapes_of(inputs)}, but {message}")
        return outputs

    def candidates(self, shapes: Sizes) -> Iterator[Arrays]:
        plain = {
            name: resized(self.given[name], shapes[name])
            if self.given
            else np.ones(shapes[name], declared.dtype)
            for name, declared in self.types.items()
        }
        for is_signed in (True, False):
            varied = {name: _varied(array, self.rng, is_signed) for name, array in plain.items()}
            if any(varied[name] is not plain[name] for name in plain):
                yield varied
        yield plain

    def sample(self, choices: Sequence[Sizes]) -> tuple[Arrays, list[NDArray[Any]]]:
        """Inputs that the framework takes, and its outputs, which are finite if they can be."""
        taken, refusals = [], []
        for shapes in choices:
            for inputs in self.candidates(shapes):
                try:
                    taken.append((inputs, self.run(inputs)))
                except InputError as error:
                    refusals.append(error)
                    continue
                if all(np.isfinite(output).all() for output in taken[-1][1]):
                    return taken[-1]
            if taken:
                return min(taken, key=lambda it: sum(np.isnan(output).sum() for output in it[1]))
        raise refusals[-1]

    def judge(self, inputs: Arrays, outputs: list[NDArray[Any]]) -> _Judged:
        """Raise unless the outputs are the graph's, or differ through nobody's fault."""
        framework, exporter = self.export.framework, self.export.exporter
        names = [port.name for port in to_ports(self.graph.outputs)]
        result = {name: bits_of(name, it) for name, it in zip(names, outputs, strict=True)}
        bits = to_bits(inputs, to_ports(self.graph.inputs))
        running = to_running(to_options("cpu", None, None, False, None, None), None)
        try:
            fields, _, _ = _core.diagnose(self.graph, bits, {framework: result}, running, "")
        except InputError as error:
            detail = str(error)
        else:
            judgement = json.loads(fields)["results"][framework]
            readings = {it["tensor"]: it for it in judgement["outputs"]}
            if judgement["verdict"] in _NOBODYS_FAULT or all(
                _is_excused(readings[name], it) for name, it in zip(names, outputs, strict=True)
            ):
                has_excuse = any(
                    it["verdict"] in _EXCUSES for it in [judgement, *readings.values()]
                )
                allowed = [readings[name]["allowed"] or 0 for name in names]
                return _Judged(allowed, judgement["summary"] if has_excuse else None)
            detail = " ".join(judgement["evidence"][:1]) or judgement["summary"]
        again = zip(outputs, self.run(inputs), strict=True)
        if any(_distance(first, second) > 1e-3 for first, second in again):
            raise InputError(
                f"{framework} gives other outputs each time that it runs the model on the same "
                "inputs. Turn off dropout and sampling, or make the random values an input."
            )
        shapes = _shapes_of(inputs)
        raise ExportError(
            f"{exporter} converted the model wrongly. The fault is the exporter's: nothing has "
            f"been compiled. On inputs of the shapes {shapes}, with TF32 off, {framework}'s own "
            f"result is not what the exported graph computes: {detail}\n"
            "Try another version of the exporter, or export to ONNX yourself and pass that."
        )

    def responds(self, inputs: Arrays, outputs: list[NDArray[Any]], allowed: list[float]) -> bool:
        """Whether other inputs move some output by more than the comparison lets pass."""
        for attempt in range(4):
            # Integers are often shapes or lengths, so at first they stay.
            other = {
                name: _disturbed(array, self.rng) if attempt or _is_float(array) else array
                for name, array in inputs.items()
            }
            with suppress(InputError):
                if _exceeds(outputs, self.run(other), allowed):
                    return True
        return False

    def alternatives(self, inputs: Arrays) -> Iterator[Arrays]:
        """Other values in the same shapes: first like the present ones, then ever tamer."""
        yield {name: _disturbed(array, self.rng) for name, array in inputs.items()}
        for low, high in _RANGES:
            yield {
                name: self.rng.uniform(low, high, it.shape).astype(it.dtype)
                if _is_float(it)
                else it
                for name, it in inputs.items()
            }

    def agrees_elsewhere(self, inputs: Arrays) -> bool:
        """Whether other values pass with no excuse, behind which a fault could hide."""
        for other in self.alternatives(inputs):
            try:
                outputs = self.run(other)
            except InputError:
                continue
            allowed, excuse = self.judge(other, outputs)
            if excuse is None and self.responds(other, outputs, allowed):
                return True
        return False

    def check(self, inputs: Arrays, outputs: list[NDArray[Any]]) -> _Judged:
        """As `judge`, but an excuse is reported, and is not taken for agreement."""
        judged = self.judge(inputs, outputs)
        if judged.excuse is not None:
            outcome = (
                "On other values the two agree"
                if self.agrees_elsewhere(inputs)
                else "No other values that were tried settle it, so the comparison is inconclusive"
            )
            _warn(
                f"on inputs of the shapes {_shapes_of(inputs)}, {self.export.framework}'s result "
                f"is not the exported graph's: {judged.excuse}. {outcome}."
            )
        return judged

    def check_sizes_of_one(self, shapes: Sizes, seen: list[Sizes]) -> None:
        """A trace may take an open size to be above 1, and not record that it has."""
        dimensions = open_dimensions(self.declared)
        for chosen in choices_of(dimensions):
            choices = [at_one(above_one(shapes, dimensions), chosen), at_one(shapes, chosen)]
            if choices[0] in seen:
                continue
            try:
                inputs, outputs = self.sample(choices)
            except InputError:
                continue
            # Where a window does not fit, TensorFlow may return nothing rather than refuse.
            if _shapes_of(inputs) in seen or not any(output.size for output in outputs):
                continue
            seen.append(_shapes_of(inputs))
            try:
                with suppress(UnsupportedError):  # which compiling for that size would say too
                    self.check(inputs, outputs)
            except ExportError:
                guard = any_of(all_of(f"{size_of(*it)} != 1" for it in axes) for axes in chosen)
                places = " and ".join(f"dimension {it[0][1]} of {it[0][0]!r} is 1" for it in chosen)
                self.refusals[guard] = (
                    f"the converted model differs from {self.export.framework}'s when {places}, as "
                    "after a branch on that size or a squeeze. Convert it separately for that size"
                )

    def has_state(self, inputs: Arrays, outputs: list[NDArray[Any]], allowed: list[float]) -> bool:
        """Whether an earlier run moves some output by more than the comparison lets pass."""
        if self.export.run_after is None:
            return False
        for earlier in (next(self.alternatives(inputs)), inputs):
            with suppress(InputError), trying_inputs(self.export.framework, True):
                later = [to_array(output) for output in self.export.run_after(earlier, inputs)]
                return len(later) != len(outputs) or _exceeds(outputs, later, allowed)
        return True  # since it cannot even run twice


def _distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Relative L2, over the elements that are finite in both."""
    if first.shape != second.shape:
        return np.inf
    finite = np.isfinite(first) & np.isfinite(second)
    a, b = first[finite].astype(np.float64), second[finite].astype(np.float64)
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.linalg.norm(a - b) / np.linalg.norm(a)))


def _exceeds(first: list[NDArray[Any]], second: list[NDArray[Any]], allowed: list[float]) -> bool:
    return any(_distance(a, b) > most for a, b, most in zip(first, second, allowed, strict=True))


def compare(export: Export, graph: _core.Model, variants: Variants) -> Findings:
    """Raise ExportError unless the framework's outputs are within the graph's rounding noise."""
    comparison = _Comparison(export, graph)
    for variant in variants:
        require_fit(variant, comparison.declared)
    samples: list[tuple[Arrays, list[NDArray[Any]]]] = []
    seen: list[Sizes] = []
    for variant in [{}, *variants] if comparison.given or not variants else variants:
        choices = [comparison.shapes_for(variant, extent) for extent in _EXTENTS]
        if choices[0] not in seen:
            seen.append(choices[0])
            choices = choices[:1] if choices[0] == choices[1] else choices
            if not comparison.given:  # and the guesses may be sizes that no trace holds for
                choices += [sizes_for(variant, trace.sizes) for trace in export.traces[:1]]
            samples.append(comparison.sample(choices))
    # An exporter may take the size that it traced for a constant.
    inputs, outputs = samples[0]
    other_batch = comparison.in_other_batch(inputs)
    if len(samples) == 1 and any(other_batch[name] != inputs[name].shape for name in inputs):
        with suppress(InputError):
            samples.append(comparison.sample([other_batch]))
    for trace in export.traces:
        if trace not in [trace_for(export.traces, _shapes_of(it)) for it, _ in samples]:
            with suppress(InputError):
                samples.append(comparison.sample([trace.sizes]))
    judged = [comparison.check(*sample) for sample in samples]
    comparison.check_sizes_of_one(_shapes_of(inputs), [_shapes_of(it) for it, _ in samples])
    allowed, excuse = judged[0]
    is_empty = not any(array.size for array in inputs.values())
    if not is_empty and excuse is None and not comparison.responds(inputs, outputs, allowed):
        _warn(
            f"the comparison of the exported graph with {export.framework} is inconclusive: the "
            "outputs hardly depend on the inputs, as with an untrained network"
        )
    return Findings(comparison.refusals, comparison.has_state(inputs, outputs, allowed))
