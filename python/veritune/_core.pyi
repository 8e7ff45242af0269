from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

version: str

_Bits = dict[str, tuple[str, NDArray[Any]]]
_Variants = Sequence[Mapping[str, Sequence[int]]]

class Model:
    @staticmethod
    def read(model: bytes | Path, /) -> Model: ...
    def reference(self, inputs: _Bits, wide: bool, /) -> _Bits: ...
    def read_result(self, path: Path, /) -> _Bits: ...
    @property
    def inputs(self) -> list[Any]: ...
    @property
    def outputs(self) -> list[Any]: ...

class Options:
    def __init__(
        self,
        target: str,
        threads: int,
        db: Path | None,
        strict: bool,
        device: str | None,
        reproducers: Path | None,
        winograd: bool,
        reproducible: bool,
        triple: str,
        cpu: str,
        python: str,
        /,
    ) -> None: ...

class Session:
    def run(self, inputs: _Bits, /) -> _Bits: ...
    def save(self, path: Path, /) -> None: ...
    @property
    def inputs(self) -> list[Any]: ...
    @property
    def outputs(self) -> list[Any]: ...
    @property
    def declared_inputs(self) -> list[Any]: ...
    @property
    def declared_outputs(self) -> list[Any]: ...
    @property
    def threads(self) -> int: ...
    @property
    def target(self) -> str: ...
    @property
    def device(self) -> str: ...

def compile(model: Model, variants: _Variants, options: Options, /) -> Session: ...
def load(path: Path, options: Options, /) -> Session: ...
def devices(options: Options, /) -> list[tuple[str, str, str, str, float, bool, bool]]: ...
def cuda_names(options: Options, /) -> list[str]: ...
def tune(
    model: Model,
    variants: _Variants,
    inputs: _Bits | None,
    options: Options,
    budget: float | None,
    trials: int | None,
    seed: int | None,
    on_progress: Callable[[dict[str, Any]], None],
    page_name: str | None,
    /,
) -> tuple[Session, dict[str, Any], list[Path], str]: ...
def require_replaceable(path: Path, /) -> None: ...
def write_page(path: Path, page: str, /) -> None: ...

_Running = tuple[Options, float]

def diagnose(
    model: Model, inputs: _Bits, sources: dict[str, Any], running: _Running, name: str, /
) -> tuple[str, str, str]: ...
def reduce(
    model: Model, inputs: _Bits, runner: Any, running: _Running, folder: Path, calls: int | None, /
) -> str: ...
