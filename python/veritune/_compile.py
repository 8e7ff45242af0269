import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from veritune import _core
from veritune._arguments import (
    Model,
    PathLike,
    Shapes,
    name_of,
    to_count,
    to_model,
    to_options,
    to_path,
    to_variants,
)
from veritune._errors import InputError
from veritune._module import Module
from veritune._ports import Inputs, Outputs, from_bits, to_bits, to_ports


@dataclass(frozen=True)
class TuneProgress:
    """Where tuning stands. A latency is the sum of the kernels' seconds, or 0 until measured."""

    seconds: float
    fraction: float
    trials: int
    earlier_trials: int
    rejected: dict[str, int]
    initial_latency: float
    latency: float


@dataclass(frozen=True)
class TuneResult(TuneProgress):
    """How tuning ended, the model with the best schedules, and each miscompile's folder."""

    module: Module
    reproducers: list[Path]


def compile(
    model: Model,
    target: str = "cpu",
    threads: int | None = None,
    db: PathLike | None = None,
    strict: bool = False,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    device: str | None = None,
    reproducers: PathLike | None = None,
    winograd: bool = True,
    reproducible: bool = False,
    triple: str | None = None,
    cpu: str | None = None,
) -> Module:
    """Compile a model, and check each kernel and then the whole.

    Args:
        model: An ONNX model or a graph's text form, as a path, bytes or an `onnx.ModelProto`.
        target: What to generate code for: "cpu", "opencl", "cuda" or "vulkan".
        threads: How many threads to run on; by default one for each available processor.
        db: The record store with tuned schedules; by default one in the user's cache folder.
        strict: Raise CheckError, instead of warning, if a kernel fails and is replaced.
        shapes: Shapes by input name, or a list of such, to compile now. Any others that the model
            takes are compiled when a run meets them.
        device: Another machine, as "ssh://HOST", "adb://SERIAL", "exec:COMMAND" or "pool:KEY".
            After a "#", or alone, a part of an accelerator's name; by default the best.
        reproducers: Where each miscompile gets a folder; by default beside the record store.
        winograd: Allow Winograd's convolution, which spreads a NaN or an infinity over its tile.
        reproducible: Give the same bits with any threads, schedules and processor.
        triple: Make `save` write code for another platform, such as "aarch64-linux-android". The
            module itself runs the same schedules here.
        cpu: The processor of that platform; by default any.
    """
    options = to_options(
        target, threads, db, strict, device, reproducers, winograd, reproducible, triple, cpu
    )
    return Module(_core.compile(to_model(model), to_variants(shapes), options))


def reference(model: Model, inputs: Inputs, *, wide: bool = False) -> Outputs:
    """Evaluate a model plainly and slowly, with nothing compiled. This defines its result.

    With `wide`, what the model computes in float32 is computed and returned in float64.
    """
    source = to_model(model)
    results = source.reference(to_bits(inputs, to_ports(source.inputs)), bool(wide))
    return from_bits(results, to_ports(source.outputs))


def load(
    path: PathLike,
    threads: int | None = None,
    *,
    strict: bool = False,
    device: str | None = None,
    db: PathLike | None = None,
    reproducers: PathLike | None = None,
) -> Module:
    """Load a .vtm artifact. It holds native code: load only what you would trust as a library.

    On a processor, device or driver that it is new to, it first tests itself, and replaces the
    kernels that fail. CheckError says if that is not enough. The arguments are those of `compile`.
    """
    options = to_options("cpu", threads, db, strict, device, reproducers)
    return Module(_core.load(to_path("path", path), options))


def tune(
    model: Model,
    budget: float | None = None,
    *,
    trials: int | None = None,
    target: str = "cpu",
    threads: int | None = None,
    db: PathLike | None = None,
    strict: bool = False,
    shapes: Shapes | Sequence[Shapes] | None = None,
    device: str | None = None,
    reproducers: PathLike | None = None,
    winograd: bool = True,
    reproducible: bool = False,
    inputs: Inputs | None = None,
    seed: int | None = None,
    progress: Callable[[TuneProgress], object] | None = None,
    report: PathLike | None = None,
) -> TuneResult:
    """Search for faster, checked kernels, and record them where `compile` finds them.

    Tuning ends after `budget` seconds or `trials` trials, whichever comes first, and with neither
    after 60 seconds. `progress` is called after each trial. An exception from it, or Ctrl-C, ends
    the run, and the next call resumes. A model whose shapes depend on values needs sample
    `inputs`. `report` names an HTML page to write. The other arguments are those of `compile`.
    """

    def show(fields: dict[str, Any]) -> None:
        if progress is not None:
            progress(TuneProgress(**fields))

    if not isinstance(budget, Real | None) or abs(budget or 0) > sys.float_info.max:
        raise InputError(f"budget must be a number of seconds, not {budget!r:.60}")
    if not (progress is None or callable(progress)):
        raise InputError(f"progress must be a function, not {progress!r:.60}")
    options = to_options(target, threads, db, strict, device, reproducers, winograd, reproducible)
    source = to_model(model)
    page_path = None if report is None else to_path("report", report)
    if page_path is not None:
        _core.require_replaceable(page_path)
    native, fields, folders, page = _core.tune(
        source,
        to_variants(shapes),
        None if inputs is None else to_bits(inputs, to_ports(source.inputs)),
        options,
        None if budget is None else float(budget),
        None if trials is None else to_count("trials", trials),
        None if seed is None else to_count("seed", seed),
        show,
        None if report is None else name_of(model),
    )
    if page_path is not None:
        _core.write_page(page_path, page)
    return TuneResult(**fields, module=Module(native), reproducers=folders)
