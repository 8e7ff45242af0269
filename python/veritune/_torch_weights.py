"""Copies of the tensors that were compiled as weights, which tell whether those have changed."""

import ctypes
from collections.abc import Sequence
from typing import Any

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def is_same(tensor: Any, copy: Any) -> bool:
    """Whether a CPU tensor holds the bytes of `copy`, which `clone` made and so has no gaps.

    PyTorch's version counter would be cheaper, but misses writes through `.data` or NumPy, and
    those of batch normalisation. `torch.equal` is slower, and takes a NaN for a change.
    """
    if tensor.dtype != copy.dtype or tensor.shape != copy.shape:
        return False
    if tensor.stride() != copy.stride() or tensor.is_neg():
        tensor = copy.clone().copy_(tensor.detach())
    return bool(_memcmp(tensor.data_ptr(), copy.data_ptr(), copy.nbytes) == 0)


class Snapshot:
    """The values that some tensors had."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.copies = [tensor.detach().clone() for tensor in tensors]

    def matches(self, tensors: Sequence[Any]) -> bool:
        return all(map(is_same, tensors, self.copies))
