"""Where a kernel's inputs lie: in NumPy's arrays, or in PyTorch's tensors on any device."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# These bytes are NaN in every float format, so a read past either end shows.
_GUARD, _GUARD_SIZE = 0xFF, 256


class Memory(Protocol):
    def filled(self, size: int, byte: int) -> Any: ...
    def write(self, buffer: Any, content: Bytes) -> None: ...
    def read(self, buffer: Any) -> Bytes: ...
    def typed(self, buffer: Any, like: NDArray[Any]) -> Any: ...


class Host:
    def filled(self, size: int, byte: int) -> Any:
        return np.full(size, byte, np.uint8)

    def write(self, buffer: Any, content: Bytes) -> None:
        buffer[:] = content

    def read(self, buffer: Any) -> Bytes:
        return np.asarray(buffer)

    def typed(self, buffer: Any, like: NDArray[Any]) -> Any:
        return buffer.view(like.dtype).reshape(like.shape)


class TorchDevice:
    def __init__(self, device: Any) -> None:
        import torch

        self._torch, self._device = torch, device

    def filled(self, size: int, byte: int) -> Any:
        return self._torch.full((size,), byte, dtype=self._torch.uint8, device=self._device)

    def write(self, buffer: Any, content: Bytes) -> None:
        buffer.copy_(self._torch.from_numpy(content))

    def read(self, buffer: Any) -> Bytes:
        return np.asarray(buffer.cpu())

    def typed(self, buffer: Any, like: NDArray[Any]) -> Any:
        return buffer.view(getattr(self._torch, like.dtype.name)).reshape(like.shape)


class GuardedInput:
    """Each call finds its values at the same address, which shows a cache that goes by that."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._content: Bytes = np.zeros(0, np.uint8)
        self._buffer: Any = None

    def holding(self, array: NDArray[Any]) -> Any:
        size = array.nbytes + 2 * _GUARD_SIZE
        if size != self._content.size:
            self._content = np.full(size, _GUARD, np.uint8)
            self._buffer = self._memory.filled(size, _GUARD)
        self._content[_GUARD_SIZE:-_GUARD_SIZE] = array.reshape(-1).view(np.uint8)
        self._memory.write(self._buffer, self._content)
        return self._memory.typed(self._buffer[_GUARD_SIZE:-_GUARD_SIZE], array)

    def first_change(self) -> int | None:
        """Its offset in bytes from the start of the values."""
        changes = self._memory.read(self._buffer) != self._content
        return int(changes.argmax()) - _GUARD_SIZE if changes.any() else None
