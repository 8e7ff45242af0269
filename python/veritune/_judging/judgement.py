"""What `judge` returns."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from veritune._arguments import PathLike, to_path
from veritune._errors import InputError
from veritune._judging.script import write_script


@dataclass(frozen=True, repr=False, eq=False)
class KernelJudgement:
    """The verdict on a kernel. It prints as `veritune judge` does, and is true if it is "correct".

    Attributes:
        verdict: "correct", "reduced-precision", "wrong" or "inconclusive".
        cause: A format such as "tf32", a misconduct such as "changed-input", or None.
        mantissa_bits: Those of a reduced precision.
        probe: The name of the probe that it failed.
        inputs: The smallest failing input that was found.
        coverage: Sentences on what was tried, and on what was not.

    `summary`, `evidence` and `next_step` are text for people.
    """

    verdict: str
    summary: str
    coverage: list[str]
    cause: str | None = None
    mantissa_bits: int | None = None
    probe: str | None = None
    inputs: dict[str, NDArray[Any]] | None = None
    evidence: list[str] = field(default_factory=list)
    next_step: str | None = None
    _script: Callable[[str], str] | None = None

    @property
    def script(self) -> str | None:
        """A Python program that holds the failing input, and shows the failure with only NumPy."""
        return self._script(str(self)) if self._script else None

    def save_script(self, path: PathLike) -> None:
        """Write `script`. It replaces only an earlier one."""
        if (script := self.script) is None:
            raise InputError(f"a kernel that is {self.verdict} has no failure to reproduce")
        write_script(to_path("path", path), script)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __repr__(self) -> str:
        rows = [("  why:  ", f"{self.summary}.")]
        rows += [("  - ", line) for line in self.evidence or self.coverage]
        rows += [("  next: ", self.next_step)] if self.next_step else []
        lines = (
            textwrap.fill(text, 100, initial_indent=lead, subsequent_indent=" " * len(lead))
            for lead, text in rows
        )
        return "\n".join([self.verdict, *lines])
