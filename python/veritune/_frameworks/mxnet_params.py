"""Reads MXNet's .params files: a list of little-endian arrays, then a list of their names."""

import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veritune._errors import InputError, UnsupportedError

_LIST_MAGIC = 0x112
# Version 2 added the kind of storage. Version 3 follows NumPy, where rank 0 is a scalar.
_VERSION_1, _VERSION_2, _VERSION_3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DTYPES = ("<f4", "<f8", "<f2", "u1", "<i4", "i1", "<i8", "?")
_MAX_RANK = 32


def read_file(path: Path) -> bytes:
    """The content of one of a model's two files."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f'cannot read "{path}": {error.strerror}') from None


def dtype_of(flag: int, owner: str) -> np.dtype[Any]:
    """The dtype that MXNet gives this number."""
    if not 0 <= flag < len(_DTYPES):
        raise UnsupportedError(f"{owner} has MXNet's dtype number {flag}, which is not supported")
    return np.dtype(_DTYPES[flag])


def find_params(symbol: Path) -> Path | None:
    """PREFIX-EPOCH.params of the latest epoch, beside PREFIX-symbol.json."""
    pattern = re.compile(re.escape(prefix_of(symbol)) + r"-([0-9]+)\.params")
    epochs = {
        int(match[1]): path
        for path in sorted(symbol.parent.glob("*.params"))
        if (match := pattern.fullmatch(path.name))
    }
    return epochs[max(epochs)] if epochs else None


def prefix_of(symbol: Path) -> str:
    """The name that a model's files share."""
    return symbol.stem.removesuffix("-symbol")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rest = memoryview(read_file(path))

    def damaged(self, cause: str) -> InputError:
        return InputError(f'"{self.path}" is damaged: {cause}')

    def take(self, size: int, what: str) -> memoryview:
        if size > len(self.rest):
            raise self.damaged(f"it ends within {what}")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, code: str, what: str) -> int:
        return int(struct.unpack("<" + code, self.take(struct.calcsize("<" + code), what))[0])

    def array(self, what: str) -> NDArray[Any]:
        version = self.number("I", what)
        if version in (_VERSION_2, _VERSION_3) and self.number("i", what) != 0:
            raise UnsupportedError(f'{what} of "{self.path}" is sparse, which is not supported')
        # The oldest files have no version, and start with the rank.
        is_versioned = version in (_VERSION_1, _VERSION_2, _VERSION_3)
        rank = self.number("i", what) if is_versioned else version
        if not (0 if version == _VERSION_3 else 1) <= rank <= _MAX_RANK:
            raise self.damaged(f"{what} has rank {rank}")
        shape = [self.number("q" if is_versioned else "I", what) for _ in range(rank)]
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**48:
            raise self.damaged(f"{what} has the shape {shape}")
        self.take(8, what)  # the device that it was on
        dtype = dtype_of(self.number("i", what), f'{what} of "{self.path}"')
        content = self.take(math.prod(shape) * dtype.itemsize, what)
        return np.frombuffer(content, dtype).reshape(shape)

    def name(self) -> str:
        try:
            return str(self.take(self.number("Q", "the names"), "the names"), "utf-8")
        except UnicodeDecodeError:
            raise self.damaged("a name is not UTF-8") from None


def read_params(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays, by the names of the variables that they are for."""
    reader = _Reader(path)
    if reader.number("Q", "the header") != _LIST_MAGIC:
        raise InputError(f'"{path}" is not an MXNet .params file')
    reader.take(8, "the header")  # reserved
    arrays = [reader.array(f"array {i}") for i in range(reader.number("Q", "the header"))]
    if (count := reader.number("Q", "the names")) != len(arrays):
        raise reader.damaged(f"it has {len(arrays)} arrays and {count} names")
    named = {re.sub("^(arg|aux):", "", reader.name()): array for array in arrays}
    if len(named) != len(arrays):
        raise reader.damaged("two arrays have the same name")
    if reader.rest:
        raise reader.damaged(f"{len(reader.rest)} bytes follow its end")
    return named
