"""Reads what an ONNX file says about itself, skipping its weights, without the package onnx."""

import mmap
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from veritune._errors import InputError

_Content = bytes | mmap.mmap
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself, under ONNX Runtime's names."""

    producer_name: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Message:
    """One level of a protobuf message. Fields are asked for by their numbers in onnx.proto."""

    def __init__(self, content: _Content, *spans: slice) -> None:
        self._content = content
        self._numbers: dict[int, int] = {}
        self._spans: dict[int, list[slice]] = defaultdict(list)
        for span in spans:
            self._scan(span.start, span.stop)

    def _varint(self, start: int) -> tuple[int, int]:
        value = 0
        for i, byte in enumerate(self._content[start : start + 10]):
            value |= (byte & 0x7F) << 7 * i
            if byte < 0x80:
                return value, start + i + 1
        raise InputError("the model is not an ONNX file")

    def _scan(self, position: int, end: int) -> None:
        while position < end:
            tag, position = self._varint(position)
            key, kind = divmod(tag, 8)
            if kind == _VARINT:
                self._numbers[key], position = self._varint(position)
            elif kind == _SIZED:
                size, position = self._varint(position)
                self._spans[key].append(slice(position, position + size))
                position += size
            elif kind in _FIXED_SIZES:
                position += _FIXED_SIZES[kind]
            else:
                raise InputError("the model is not an ONNX file")

    def number(self, key: int) -> int:
        return (self._numbers.get(key, 0) + 2**63) % 2**64 - 2**63

    def text(self, key: int) -> str:
        spans = self._spans[key]
        return self._content[spans[-1]].decode(errors="backslashreplace") if spans else ""

    def message(self, key: int) -> "_Message":
        return _Message(self._content, *self._spans[key])

    def messages(self, key: int) -> list["_Message"]:
        return [_Message(self._content, span) for span in self._spans[key]]


def _parse(content: _Content) -> tuple[ModelMetadata, set[str]]:
    model = _Message(content, slice(0, len(content)))
    graph = model.message(7)
    metadata = ModelMetadata(
        producer_name=model.text(2),
        domain=model.text(4),
        version=model.number(5),
        description=model.text(6),
        graph_name=graph.text(2),
        graph_description=graph.text(10),
        custom_metadata_map={entry.text(1): entry.text(2) for entry in model.messages(14)},
    )
    return metadata, {initializer.text(8) for initializer in graph.messages(5)}


def read_header(model: Path | bytes) -> tuple[ModelMetadata, set[str]]:
    """The metadata and the initializers' names, of a model that the importer has accepted."""
    if isinstance(model, bytes):
        return _parse(model)
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _parse(content)
