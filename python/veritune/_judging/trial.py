"""The reference's answer to one set of inputs, against which results are held."""

import json
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veritune import _core
from veritune._diagnose import Judgement, to_judgement
from veritune._errors import InputError
from veritune._frameworks.examples import Arrays
from veritune._judging.domain import is_float
from veritune._judging.reference import Reference
from veritune._ports import Bits, arrays_from, bits_of
from veritune._suspects import result_bits

Mask = NDArray[np.bool_]
# Where a result has to be NaN: wherever the reference is; wherever that follows from a NaN on which
# it depends; or there, and it may be elsewhere too.
NanRule = Literal["exact", "follows", "spreads"]


class Expected(NamedTuple):
    right: NDArray[Any]
    limits: NDArray[np.float64]  # infinite where the element is not judged
    allowed: float  # the L2 norm of all errors, relative to `scale`
    scale: float


class Trial:
    """Making one raises InputError if the inputs are no fair test."""

    def __init__(self, reference: Reference, inputs: Arrays, nan_rule: NanRule = "follows") -> None:
        self.reference, self.inputs, self.nan_rule = reference, inputs, nan_rule
        self._case = _core.ProbeCase.of(reference.model, reference.bits(inputs), True)
        if self._case.can_trap():
            raise InputError("it divides an integer by zero")
        has_halves = any(it == np.float16 for it in reference.dtypes.values())
        self._narrowed: dict[str, Bits | None] = {}
        in_halves = self.narrowed("fp16") if has_halves else None
        if in_halves and self._case.severity(in_halves) == np.inf:
            raise InputError("a tensor of the model overflows float16")
        self.expected = {
            name: Expected(right.view(dtype), limits.view(np.float64), allowed, scale)
            for name, (dtype, right, limits, allowed, scale) in self._case.expected().items()
        }
        self._leave_nan_open()
        self._has_met_original = reference.export is None
        self.is_disputed = False  # a framework's model and its export differ on these inputs

    def _leave_nan_open(self) -> None:
        """An honest kernel may skip the product of a zero and an infinity, or of a masked NaN."""
        lost = {n: np.isnan(it) for n, it in self.inputs.items() if is_float(it.dtype)}
        depends = self._dependence_on(lost) if any(it.any() for it in lost.values()) else {}
        for name, (right, limits, _, _) in self.expected.items():
            is_reached = depends.get(name, np.False_)
            if right.dtype.kind == "f" and self.nan_rule != "exact":
                limits[np.isnan(right) & ~is_reached] = np.inf
            elif right.dtype.kind in "iu":  # ONNX does not say where a NaN ranks
                limits[is_reached] = np.inf

    def _dependence_on(self, lost: dict[str, Mask]) -> dict[str, Mask]:
        runs = []
        for value in (64, 0.5, -64):
            inputs = self.inputs | {
                name: np.where(mask, value, self.inputs[name]).astype(self.inputs[name].dtype)
                for name, mask in lost.items()
            }
            bits = self.reference.model.reference(self.reference.bits(inputs), False, 0)
            runs.append(arrays_from(bits))
        if any(run[n].shape != it.right.shape for run in runs for n, it in self.expected.items()):
            raise InputError("a NaN decides a shape")
        with np.errstate(invalid="ignore"):
            return {
                name: np.any([(run[name] < own) | (run[name] > own) for run in runs[1:]], axis=0)
                for name, own in runs[0].items()
            }

    def narrowed(self, name: str) -> Bits | None:
        """The reference's outputs with every tensor in that format."""
        if name not in self._narrowed:
            self._narrowed[name] = self._case.narrowed(name)
        return self._narrowed[name]

    @cached_property
    def loose(self) -> _core.ProbeCase:
        """With no bounds but those of the noise."""
        return _core.ProbeCase.of(self.reference.model, self.reference.bits(self.inputs), False)

    @property
    def byte_count(self) -> int:
        arrays = [*self.inputs.values(), *(it.right for it in self.expected.values())]
        return 2 * sum(array.nbytes for array in arrays)

    def judged_part(self, result: Arrays) -> Bits:
        """The result, with the right value in each element that is not judged."""
        mended = {}
        for name, own in result.items():
            right, limits, _, _ = self.expected[name]
            # A compensated sum makes NaN of an infinity.
            may_be_nan = np.isinf(right) | (self.nan_rule == "spreads")
            is_open = np.isinf(limits) | (may_be_nan & (own != own))
            if is_open.any():
                with np.errstate(invalid="ignore"):
                    own = np.where(is_open, right, own.astype(right.dtype))
            mended[name] = bits_of(name, own, "result")
        return mended

    def errors(self, result: Arrays) -> dict[str, NDArray[np.float64]]:
        """A misplaced NaN or infinity gives an infinity."""
        errors = {}
        for name, own in arrays_from(self.judged_part(result)).items():
            right = self.expected[name].right.astype(np.float64)
            with np.errstate(all="ignore"):
                values = own.astype(np.float64)
                is_same = (values == right) | (np.isnan(values) & np.isnan(right))
                gaps = np.nan_to_num(values - right, nan=np.inf, posinf=np.inf, neginf=np.inf)
            errors[name] = np.where(is_same, 0, gaps)
        return errors

    def offending(self, result: Arrays) -> dict[str, Mask]:
        """The elements that are off. Many small errors can depart together."""
        errors = self.errors(result)
        with np.errstate(all="ignore"):
            excess = {
                n: np.nan_to_num(abs(it) / self.expected[n].limits) for n, it in errors.items()
            }
        worst = max(it.max(initial=0) for it in excess.values())
        return {name: np.asarray(it > min(worst / 4, 1)) for name, it in excess.items()}

    def judgement(self, result: Arrays, seeks_causes: bool = False) -> Judgement:
        return to_judgement(json.loads(self._case.judge(self.judged_part(result), seeks_causes)))

    def _departs(self, result: Arrays) -> bool:
        return (
            self._case.severity(self.judged_part(result)) > 1
            and self.judgement(result).verdict == "wrong"
        )

    def is_failed_by(self, result: Arrays) -> bool:
        if not self._departs(result):
            return False
        if not self._has_met_original:
            self._has_met_original = True
            self.is_disputed = not self._leave_disagreements_open()
            return not self.is_disputed and self._departs(result)
        return not self.is_disputed

    def _leave_disagreements_open(self) -> bool:
        """ONNX fixes some of what a framework leaves open, such as the order of ties."""
        assert self.reference.export is not None
        try:
            outputs = list(self.reference.export.run(self.inputs))
        except Exception:  # a framework's errors share no base class
            return False
        result = arrays_from(result_bits(outputs, list(self.expected), self.reference.outputs))
        if any(result[name].shape != it.right.shape for name, it in self.expected.items()):
            return False
        for name, errors in self.errors(result).items():
            limits = self.expected[name].limits
            limits[abs(errors) > limits] = np.inf
        return not self._departs(result)
