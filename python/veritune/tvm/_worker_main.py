"""Loads and runs candidates, so that a crash or a hang ends only this process: DESCRIPTOR."""

import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray

from veritune.tvm._translate import Parameter
from veritune.tvm._worker import CandidateError

# These bytes are NaN in every float format. They fill the outputs, and surround each tensor.
POISON, MARGIN, ALIGNMENT = 0xFF, 4096, 64


class Argument:
    def __init__(self, parameter: Parameter, content: NDArray[Any] | None, device: Any) -> None:
        self.parameter, self._content = parameter, content
        shape = parameter.shape if content is None else content.shape
        dtype = np.dtype(parameter.dtype)
        size = int(np.prod(shape)) * dtype.itemsize
        memory = np.full(size + 2 * MARGIN + ALIGNMENT, POISON, np.uint8)
        start = MARGIN + -memory.ctypes.data % ALIGNMENT
        self._margins = memory[:start], memory[start + size :]
        array = memory[start : start + size].view(dtype).reshape(shape)
        if content is not None:
            array[...] = content
        if device == tvm.cpu() and dtype.kind in "biuf":
            self.tensor = tvm.runtime.from_dlpack(array)
        else:
            self.tensor = tvm.runtime.tensor(array, device)

    def read(self) -> NDArray[Any]:
        """After a run."""
        name, array = self.parameter.name, np.asarray(self.tensor.numpy())
        if any((margin != POISON).any() for margin in self._margins):
            raise CandidateError("wrong", "out-of-bounds", f"it writes outside {name!r}")
        if self._content is not None and array.tobytes() != self._content.tobytes():
            raise CandidateError("wrong", "changed-input", f"it changes its input {name!r}")
        return array.view(np.uint8) != 0 if array.dtype == bool else array


class Candidate:
    def __init__(self, path: str, device_type: str, parameters: list[Parameter]) -> None:
        self._device, self._parameters = tvm.runtime.device(device_type, 0), parameters
        if not self._device.exist:
            raise CandidateError("unjudged", "device", f"this machine has no {device_type} device")
        self._module = tvm.runtime.load_module(path)

    def run(self, inputs: dict[int, NDArray[Any]]) -> list[NDArray[Any]]:
        arguments = [
            Argument(parameter, inputs.get(position), self._device)
            for position, parameter in enumerate(self._parameters)
        ]
        self._module[self._module.entry_name](*(it.tensor for it in arguments))
        self._device.sync()
        arrays = [(it.parameter, it.read()) for it in arguments]
        return [array for parameter, array in arrays if parameter.is_output]


def serve(connection: Connection) -> None:
    # The alarm's default action ends a hang in native code, even if the parent is gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    while True:
        request, arguments, time_limit = connection.recv()
        signal.setitimer(signal.ITIMER_REAL, time_limit)
        reply: Any = None
        try:
            if request == "load":
                candidate = Candidate(*arguments)
            else:
                reply = candidate.run(*arguments)
        except CandidateError as error:
            reply = error
        except Exception as error:  # TVM's errors share no base class
            words = " ".join(str(error).split())[-300:]
            reply = CandidateError("wrong", "crash", f"it raised {type(error).__name__}: {words}")
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send(reply)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
