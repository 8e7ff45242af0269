from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

version: str

class Graph:
    @staticmethod
    def read(model: bytes | Path, shapes: Mapping[str, Sequence[int]], /) -> Graph: ...

class Options:
    def __init__(
        self,
        target: str,
        threads: int,
        db: Path | None,
        strict: bool,
        device: str | None,
        reproducers: Path | None,
        /,
    ) -> None: ...

class Module:
    def run(self, inputs: Mapping[str, NDArray[Any]], /) -> dict[str, NDArray[Any]]: ...
    def save(self, path: Path, /) -> None: ...
    @property
    def inputs(self) -> list[tuple[str, str, list[int]]]: ...
    @property
    def outputs(self) -> list[tuple[str, str, list[int]]]: ...
    @property
    def threads(self) -> int: ...
    @property
    def target(self) -> str: ...
    @property
    def device(self) -> str: ...

def compile(graph: Graph, options: Options, /) -> Module: ...
def load(path: Path, options: Options, /) -> Module: ...
def devices() -> list[tuple[str, str, str, str, float, bool]]: ...
def tune(
    graph: Graph,
    options: Options,
    budget: float | None,
    trials: int | None,
    seed: int | None,
    on_progress: Callable[[dict[str, Any]], None],
    /,
) -> tuple[Module, dict[str, Any], list[Path]]: ...
