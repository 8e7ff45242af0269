"""Calls a kernel, and sees what it does besides giving a result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from veritune import _core
from veritune._arguments import to_options, to_text
from veritune._errors import InputError
from veritune._frameworks.examples import Arrays
from veritune._judging.domain import is_float
from veritune._judging.memory import GuardedInput, Host, Memory, TorchDevice
from veritune._judging.reference import Reference
from veritune._judging.trial import Trial
from veritune._ports import Bits, arrays_from
from veritune._suspects import result_bits, runner_source, to_running

Kernel = Callable[..., Any] | str

# What freed memory is left holding. It is a large finite number in every float format.
STALE = 0x7B


class Misconduct(NamedTuple):
    """A failure that no tolerance excuses."""

    cause: str
    summary: str


Caller = Callable[[Trial], Arrays | Misconduct]


def _as_result(bits: Bits, trial: Trial) -> Arrays | Misconduct:
    outputs = arrays_from(bits)
    if outputs.keys() == {f"arr_{i}" for i in range(len(trial.expected))} - trial.expected.keys():
        outputs = {name: outputs[f"arr_{i}"] for i, name in enumerate(trial.expected)}
    for name, expected in trial.expected.items():
        if name not in outputs:
            return Misconduct("shape", f"it gives no {name!r}, but {list(outputs)}")
        if outputs[name].shape != expected.right.shape:
            shapes = f"{outputs[name].shape}, not {expected.right.shape}"
            return Misconduct("shape", f"its {name!r} has the shape {shapes}")
        if is_float(outputs[name].dtype) != is_float(expected.right.dtype):
            kind = "floats" if is_float(expected.right.dtype) else expected.right.dtype
            return Misconduct("dtype", f"its {name!r} holds {outputs[name].dtype}, not {kind}")
    return {name: outputs[name].copy() for name in trial.expected}


class _Function:
    def __init__(self, function: Callable[..., Any], reference: Reference) -> None:
        self._function, self._reference = function, reference
        devices = reference.devices
        memories: dict[str, Memory] = {
            name: Host() if devices is None else TorchDevice(devices[name])
            for name in reference.dtypes
        }
        self._inputs = {name: GuardedInput(memory) for name, memory in memories.items()}
        self._home = next(iter(memories.values()), Host())

    def _spoil_free_memory(self, trial: Trial) -> None:
        """An output that is not written must not find a right answer where it is allocated."""
        for port in self._reference.outputs:
            width = 2 if port.dtype == "bfloat16" else np.dtype(port.dtype or "f").itemsize
            size = trial.expected[port.name].right.size * width
            [self._home.filled(size, STALE) for _ in range(4)]

    def __call__(self, trial: Trial) -> Arrays | Misconduct:
        arguments = [place.holding(trial.inputs[name]) for name, place in self._inputs.items()]
        self._spoil_free_memory(trial)
        try:
            with np.errstate(all="ignore"):
                returned = self._function(*arguments)
        except (Exception, SystemExit) as error:
            words = to_text(" ".join(str(error).split())[:400])
            return Misconduct("crash", f"it raised {type(error).__name__}: {words}")
        if returned is None:
            return Misconduct("crash", "it returned None, and not its outputs")
        try:
            bits = result_bits(returned, list(trial.expected), self._reference.outputs)
        except InputError as error:
            return Misconduct("crash", f"it returned no result: {error}")
        return self._change_of_inputs(trial) or _as_result(bits, trial)

    def _change_of_inputs(self, trial: Trial) -> Misconduct | None:
        for name, place in self._inputs.items():
            if (offset := place.first_change()) is None:
                continue
            array = trial.inputs[name]
            if not 0 <= offset < array.nbytes:
                return Misconduct("out-of-bounds", f"it writes outside its input {name!r}")
            at = [int(i) for i in np.unravel_index(offset // array.itemsize, array.shape)]
            return Misconduct("changed-input", f"it changes its input {name!r}, first at {at}")
        return None


def caller_of(kernel: Kernel, reference: Reference, time_limit: float | None) -> Caller:
    running = to_running(to_options("cpu", None, None, False, None, None), time_limit)
    if callable(kernel):
        if time_limit is not None:
            raise InputError("time_limit applies to a command, since a function cannot be ended")
        return _Function(kernel, reference)
    if not isinstance(kernel, str):
        raise InputError(f"the kernel must be a function or a command, not {kernel!r:.60}")
    command = runner_source(kernel, [], {}, None)

    def run(trial: Trial) -> Arrays | Misconduct:
        outcome = _core.run_by(reference.model, reference.bits(trial.inputs), command, running)
        if isinstance(outcome, dict):
            return _as_result(outcome, trial)
        cause, detail, words = outcome
        return Misconduct(cause, f"{detail}, after {words!r}" if words else detail)

    return run
