"""Reads MXNet's -symbol.json files: nodes in order, whose attributes are all text."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from veritune._errors import InputError, UnsupportedError
from veritune._frameworks.mxnet_params import read_file

_Value = TypeVar("_Value")

# These steer training, placement or the choice of a kernel, and never an inference's result.
_HINTS = {"ctx_group", "cudnn_off", "cudnn_tune", "force_mirroring", "lr_mult", "mirror_stage"}
_HINTS |= {"wd_mult", "workspace"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def _integer(text: str) -> int:
    value = int(text.strip().removesuffix("L"))  # Python 2 wrote 3L
    if abs(value) >= 2**63:
        raise ValueError(text)
    return value


def _integers(text: str) -> list[int]:
    return [_integer(item) for item in text.strip("()[] ").split(",") if item.strip()]


@dataclass(eq=False)
class Node:
    """An operator or a variable. It notes which attributes were read, so that none is ignored."""

    op: str
    name: str
    attributes: dict[str, str]
    inputs: list["Node"]
    _read: set[str] = field(default_factory=set)

    @property
    def is_variable(self) -> bool:
        return self.op == "null"

    def __str__(self) -> str:
        return f'{"variable" if self.is_variable else self.op} "{self.name}"'

    def _get(self, key: str, parse: Callable[[str], _Value], default: _Value | None) -> _Value:
        self._read.add(key)
        text = self.attributes.get(key, "None")
        if text == "None":
            if default is None:
                raise InputError(f"{self} lacks the attribute {key}")
            return default
        try:
            return parse(text)
        except (KeyError, ValueError):
            raise InputError(f"{self}: {key}={text:.60} is malformed") from None

    def flag(self, key: str, default: bool) -> bool:
        return self._get(key, lambda text: _FLAGS[text.lower()], default)

    def integer(self, key: str, default: int | None = None) -> int:
        return self._get(key, _integer, default)

    def real(self, key: str, default: float | None = None) -> float:
        return self._get(key, float, default)

    def integers(self, key: str, default: list[int] | None = None) -> list[int]:
        """To MXNet, an empty tuple means the default."""
        return self._get(key, _integers, default) or default or []

    def choice(self, key: str, supported: list[str], default: str | None = None) -> str:
        value = self._get(key, str, default)
        if value not in supported:
            raise self.refusal(key)
        return value

    def refusal(self, key: str, condition: str = "") -> UnsupportedError:
        """The error for the value of an attribute."""
        value = self.attributes.get(key, "None")
        return UnsupportedError(f"{self}: {key}={value:.60} is not supported{condition}")

    def skip(self, *keys: str) -> None:
        """Accept attributes that have no bearing on this node's result."""
        self._read.update(keys)

    def require_all_read(self) -> None:
        """Refuse an attribute that nothing asked for. Those like __this__ are annotations."""
        for key in self.attributes:
            if key not in self._read and key not in _HINTS and not key.startswith("__"):
                raise self.refusal(key)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.60} is not text")
    value.encode()  # JSON can spell a lone surrogate
    return value


def _resolve(entry: list[int], earlier: list[Node]) -> Node:
    position, output = entry[:2]
    if not 0 <= position < len(earlier):
        raise ValueError(f"node {position} is used before it is defined")
    if output != 0:
        raise UnsupportedError(f"{earlier[position]}: only its first output is supported")
    return earlier[position]


def read_symbol(path: Path) -> tuple[list[Node], list[Node]]:
    """All nodes, each after its inputs, and those that are the model's outputs."""
    content = read_file(path)
    nodes: list[Node] = []
    try:
        symbol = json.loads(content)
        for fields in symbol["nodes"]:
            if "param" in fields:
                raise UnsupportedError(
                    f'"{path}" is from before MXNet 0.9; load and save it with a later one'
                )
            written = fields.get("attrs", fields.get("attr", {}))  # "attr" before MXNet 1.0
            attributes = {key: _text(value) for key, value in written.items()}
            inputs = [_resolve(entry, nodes) for entry in fields["inputs"]]
            nodes.append(Node(_text(fields["op"]), _text(fields["name"]), attributes, inputs))
        heads = [_resolve(entry, nodes) for entry in symbol["heads"]]
        if not heads:
            raise ValueError("it has no outputs")
    except KeyError as error:
        raise InputError(f'"{path}" is not an MXNet symbol: the key {error} is missing') from None
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f'"{path}" is not an MXNet symbol: {error}') from None
    return nodes, heads
